"""Fitting a chip's constants to measured times.

The fit is in logarithms, so every time counts by its relative error. A time that the model cannot
explain, such as that of a poor kernel, loses its weight (Cauchy's loss), and each constant is held
to its starting value as firmly as its `doubt` says, so few times move few constants.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from tilecore.cost.model import Model
from tilecore.cost.vector.tally import Compute
from tilecore.values.costs import Costs
from tilecore.values.dtypes import Array
from tilecore.values.frozen import FrozenMap

# Errors, as logs, at which a time's weight halves. Starting wide finds a chip that is far off.
_SCALES = (2.0, 0.5, 0.25, 0.25)
_STEPS = 6  # for each scale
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


def held_out_errors(
    samples: Sequence[Sample], start: Costs, folds: Sequence[object]
) -> list[float]:
    """Each sample's error under a fit to the samples of all other folds."""
    fits = {
        fold: fit([sample for sample, its in zip(samples, folds) if its != fold], start)
        for fold in dict.fromkeys(folds)
    }
    return [abs(sample.ratio(fits[fold]) - 1) for sample, fold in zip(samples, folds)]


def fit(samples: Sequence[Sample], start: Costs) -> Costs:
    """The constants near `start` that best explain the samples, to three digits."""
    space = _Space(samples, start)
    shifts = np.zeros(len(space.doubts))
    for scale in _SCALES:
        shifts = _descend(space, shifts, scale)
    return space.costs(shifts, digits=3)


class _Space:
    """The constants that are fitted, each as the log of its ratio to where it starts."""

    def __init__(self, samples: Sequence[Sample], start: Costs) -> None:
        self._samples, self._start = samples, start
        works = [order.work for sample in samples for order in sample.model.orders.distinct]
        # The plainest instructions are the unit of the others.
        used = {w.op: w.cost for w in works if isinstance(w, Compute) and w.op and w.cost > 2}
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


def _descend(space: _Space, shifts: Array, scale: float) -> Array:
    """Reweighted Gauss-Newton steps. Slopes are dear, so they are taken once and then corrected."""

    def loss(shifts: Array, misses: Array) -> float:
        data = (scale / _NOISE) ** 2 * np.log1p((misses / scale) ** 2).sum()
        return float(data + ((shifts / space.doubts) ** 2).sum()) / 2

    misses, reach = space.misses(shifts), 1.0
    nudged = shifts + _NUDGE * np.eye(len(shifts))
    slopes = np.array([space.misses(each) - misses for each in nudged]) / _NUDGE
    for _ in range(_STEPS):
        weighted = slopes / (1 + (misses / scale) ** 2) / _NOISE**2
        curvature = weighted @ slopes.T + np.diag(space.doubts**-2)
        step = -np.linalg.solve(curvature, weighted @ misses + shifts / space.doubts**2)
        if (length := np.abs(step).max()) < _NUDGE:
            break
        step *= min(1, reach / length)
        found = space.misses(shifts + step)
        slopes += np.outer(step, found - misses - step @ slopes) / (step @ step)  # Broyden's update
        if loss(shifts + step, found) < loss(shifts, misses):
            shifts, misses = shifts + step, found
        else:
            reach = min(reach, length) / 2
    return shifts
