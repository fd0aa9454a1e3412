"""Fitting a chip's constants to measured times.

The fit is in logarithms, so every time counts by its relative error. A time that the model cannot
explain, such as that of a poor kernel, loses its weight (Cauchy's loss), and each constant is held
to its starting value as firmly as its `doubt` says, so few times move few constants.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from tilecore.cost.model import Model
from tilecore.cost.vector.tally import Compute
from tilecore.values.costs import Costs
from tilecore.values.dtypes import Array
from tilecore.values.frozen import FrozenMap

# Errors, as logs, at which a time's weight halves. Starting wide finds a chip that is far off.
_SCALES = (2.0, 0.35, 0.2)
_STEPS = 6  # for each scale
_FOLD_STEPS = 3
_REWEIGHTINGS = 8
_NOISE = 0.15
_INSTRUCTION_DOUBT = 0.3
_NUDGE = 0.02

_FITTED = {field.name: field for field in attrs.fields(Costs) if field.metadata.get("doubt")}


@attrs.frozen
class Sample:
    model: Model
    measured_us: float

    def ratio(self, costs: Costs) -> float:
        """The estimate under these constants, over the measured time."""
        hw = attrs.evolve(self.model.log.launch.hw, costs=costs)
        return max(self.model.time_us(hw), 1e-9) / self.measured_us


def unfitted(costs: Costs) -> Costs:
    """The constants with all that a fit moves put back to their round defaults."""
    defaults: dict[str, Any] = {name: field.default for name, field in _FITTED.items()}
    return attrs.evolve(costs, **defaults, instructions=FrozenMap(), measured_on="")


def errors(samples: Sequence[Sample], costs: Costs) -> list[float]:
    return [abs(sample.ratio(costs) - 1) for sample in samples]


class Fit:
    """`costs` are the constants near `start` that best explain the samples, to three digits.

    Slopes are expensive, so each set of them serves several steps, and the last serves all folds.
    """

    def __init__(self, samples: Sequence[Sample], start: Costs) -> None:
        self._space = _Space(samples, start)
        shifts = np.zeros(len(self._space.doubts))
        self._point = _Point(shifts, self._space.misses(shifts), np.empty(0))
        for scale in _SCALES:
            shifts, misses, _ = self._point
            nudged = shifts + _NUDGE * np.eye(len(shifts))
            slopes = np.array([self._space.misses(each) - misses for each in nudged]) / _NUDGE
            everything = np.ones(len(samples), np.bool_)
            self._point = self._descend(_Point(shifts, misses, slopes), scale, everything, _STEPS)
        self.costs = self._space.costs(self._point.shifts, digits=3)

    def held_out_errors(self, folds: Sequence[object]) -> list[float]:
        """Each sample's error when the fit goes on without the samples of its fold."""
        found = np.zeros(len(folds))
        for fold in dict.fromkeys(folds):
            seen = np.array([its != fold for its in folds])
            misses = self._descend(self._point, _SCALES[-1], seen, _FOLD_STEPS).misses
            found[~seen] = np.abs(np.expm1(misses[~seen]))
        return found.tolist()

    def _descend(self, point: "_Point", scale: float, seen: Array, steps: int) -> "_Point":
        """Reweighted Gauss-Newton steps, on the samples that are `seen`."""
        doubts, reach = self._space.doubts, 1.0

        def loss(shifts: Array, misses: Array) -> float:
            data = (scale / _NOISE) ** 2 * np.log1p((misses[seen] / scale) ** 2).sum()
            return float(data + ((shifts / doubts) ** 2).sum())

        shifts, misses, slopes = point
        for _ in range(steps):
            step = np.zeros(len(shifts))
            for _ in range(_REWEIGHTINGS):
                weighted = slopes * seen / (1 + ((misses + step @ slopes) / scale) ** 2) / _NOISE**2
                curvature = weighted @ slopes.T + np.diag(doubts**-2)
                step = -np.linalg.solve(curvature, weighted @ misses + shifts / doubts**2)
            if (length := np.abs(step).max()) < _NUDGE:
                break
            step *= min(1, reach / length)
            found = self._space.misses(shifts + step)
            surprise = found - misses - step @ slopes
            slopes = slopes + np.outer(step, surprise) / (step @ step)  # Broyden's update
            if loss(shifts + step, found) < loss(shifts, misses):
                shifts, misses = shifts + step, found
            else:
                reach = min(reach, length) / 2
        return _Point(shifts, misses, slopes)


class _Point(NamedTuple):
    shifts: Array
    misses: Array  # of each sample, as a log
    slopes: Array  # of each miss, by each shift


class _Space:
    """The constants that are fitted, each as the log of its ratio to where it starts."""

    def __init__(self, samples: Sequence[Sample], start: Costs) -> None:
        self._samples, self._start = samples, start
        works = [order.work for sample in samples for order in sample.model.orders.distinct]
        used = {w.op: w.cost for w in works if isinstance(w, Compute) and w.op and w.is_library}
        self._primitives = sorted(used)
        values = [getattr(start, name) for name in _FITTED]
        values += [start.instructions.get(name, used[name]) for name in self._primitives]
        fields = [field.metadata for field in _FITTED.values()]
        self._values = np.array(values, np.float64)
        self._ranges = np.array([each["range"] for each in fields] + [(1, 1e9)] * len(used))
        self.doubts = np.array(
            [each["doubt"] for each in fields] + [_INSTRUCTION_DOUBT] * len(used)
        )

    def costs(self, shifts: Array, digits: int = 17) -> Costs:
        moved = np.clip(self._values * np.exp(shifts), *self._ranges.T)
        values = [float(f"{value:.{digits}g}") for value in moved]
        fitted = dict(zip(self._primitives, values[len(_FITTED) :]))
        table = FrozenMap(self._start.instructions | fitted)
        changes: dict[str, Any] = dict(zip(_FITTED, values))
        return attrs.evolve(self._start, **changes, instructions=table)

    def misses(self, shifts: Array) -> Array:
        costs = self.costs(shifts)
        return np.log([sample.ratio(costs) for sample in self._samples])
