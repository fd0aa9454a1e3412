"""One case of a sweep, and the space of cases that an operator allows."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import attrs

from tilecore.engine.engine import Chip, Engine
from tilecore.engine.problem import Problem
from tilecore.engine.tiling import Tiling
from tilecore.graph.operator import Operator
from tilecore.values.errors import PluginError, TilecoreError
from tilecore.values.frozen import FrozenMap, plain
from tilecore.values.shapes import Shape

Holder = int | str  # of a shape: an input by its position, or an attribute by its name
Site = tuple[Holder, int]  # one size of one shape
_LARGEST_AXIS_OR_STRIDE = 8


@attrs.frozen
class Trial:
    """The arguments of one call of `tile`. `hw_set` changes keys of the chip `hw`."""

    op: Operator
    inputs: tuple[Shape | None, ...]
    dtype: str | tuple[str, ...] | None = None
    hw: Chip = attrs.field(default="default", hash=False)
    hw_set: FrozenMap[Any] = attrs.field(default=FrozenMap(), hash=False)
    config: FrozenMap[Any] = attrs.field(default=FrozenMap(), hash=False)
    strategy: str | None = None
    attrs: FrozenMap[Any] = FrozenMap()  # last, since it hides the module

    @property
    def chip(self) -> Chip:
        return {"base": self.hw, **self.hw_set} if self.hw_set else self.hw

    def tile(self, engine: Engine) -> Tiling:
        return engine.tile(
            self.op, self.inputs, self.dtype, self.chip, self.attrs, self.config, self.strategy
        )

    def to_dict(self) -> dict[str, Any]:
        """A line of a case file."""
        chip = self.hw.to_dict() if hasattr(self.hw, "to_dict") else self.hw
        chip = chip if isinstance(chip, Mapping) else str(chip)
        case: dict[str, Any] = {
            "op": self.op.name,
            "inputs": self.inputs,
            "dtype": self.dtype,
            "attrs": self.attrs,
            "hw": {"base": chip, **self.hw_set} if self.hw_set else chip,
            "strategy": self.strategy,
            "config": self.config,
        }
        while case["inputs"][-1] is None:
            case["inputs"] = case["inputs"][:-1]
        return {key: plain(value) for key, value in case.items() if value}


class Space:
    """The calls that an operator accepts. What `pinned` gives, shapes apart, never varies."""

    def __init__(self, engine: Engine, pinned: Trial, start: Trial) -> None:
        self.engine, self.pinned, self.operator = engine, pinned, pinned.op
        self.free_attrs = [name for name in self.operator.defaults if name not in pinned.attrs]
        # Such an attribute is the shape of something, and varies as an input's does.
        self.shape_attrs = [
            name
            for name in self.free_attrs
            if isinstance(value := start.attrs.get(name), tuple)
            and all(type(size) is int for size in value)
            and max(value, default=0) > _LARGEST_AXIS_OR_STRIDE
        ]
        self.outcome = lru_cache(maxsize=64)(self._outcome)

    def problem(self, trial: Trial) -> Problem | None:
        """None if the operator refuses the call, in whatever way."""
        try:
            return self.engine._pose(trial.op, trial.inputs, trial.dtype, trial.attrs)
        except Exception:
            return None

    def accepts(self, trial: Trial) -> bool:
        return self.problem(trial) is not None

    def _outcome(self, trial: Trial) -> Tiling | Exception:
        try:
            return trial.tile(self.engine)
        except Exception as error:
            return error

    def is_refused(self, trial: Trial) -> bool:
        """A refusal with a reason is no finding. A crash is."""
        if not self.accepts(trial):
            return True
        outcome = self.outcome(trial)
        return isinstance(outcome, TilecoreError) and not isinstance(outcome, PluginError)

    def shapes(self, trial: Trial) -> dict[Holder, Shape]:
        found: dict[Holder, Shape] = {
            position: shape for position, shape in enumerate(trial.inputs) if shape is not None
        }
        return found | {name: trial.attrs[name] for name in self.shape_attrs}

    def sizes(self, trial: Trial) -> dict[Site, int]:
        return {
            (holder, axis): size
            for holder, shape in self.shapes(trial).items()
            for axis, size in enumerate(shape)
        }

    def reshaped(self, trial: Trial, shapes: Mapping[Holder, Shape | None]) -> Trial:
        inputs = tuple(shapes.get(position, shape) for position, shape in enumerate(trial.inputs))
        named = {name: shape for name, shape in shapes.items() if isinstance(name, str)}
        return attrs.evolve(trial, inputs=inputs, attrs=FrozenMap(trial.attrs | named))

    def resized(self, trial: Trial, sizes: Mapping[Site, int]) -> Trial:
        shapes = {
            holder: tuple(sizes.get((holder, axis), size) for axis, size in enumerate(shape))
            for holder, shape in self.shapes(trial).items()
        }
        return self.reshaped(trial, shapes)

    def with_attr(self, trial: Trial, name: str, value: Any) -> Trial:
        values = trial.attrs | {name: value}
        if value == self.operator.defaults[name]:
            del values[name]
        return attrs.evolve(trial, attrs=FrozenMap(values))

    def starts(self, trial: Trial) -> Iterator[Trial]:
        """The trial in each dtype that it may have, the usual one first."""
        yield trial
        if self.pinned.dtype is None:
            names = self.operator.dtypes or self.engine.hardware(trial.chip).dtypes
            yield from (attrs.evolve(trial, dtype=name) for name in names)
