"""One case of a sweep, and the space of cases that an operator allows."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import attrs

from tilecore.engine.engine import Chip, Engine, Source
from tilecore.engine.problem import Problem
from tilecore.engine.tiling import Tiling
from tilecore.graph.operator import Operator
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.errors import InputError, PluginError, TilecoreError, Unsupported
from tilecore.values.frozen import FrozenMap, plain
from tilecore.values.report import SourceError
from tilecore.values.shapes import Shape

Holder = int | str  # of a shape: an input by its position, or an attribute by its name
Site = tuple[Holder, int]  # one size of one shape
_LARGEST_AXIS_OR_STRIDE = 8
SOURCE_ELEMENTS = 2**21  # in one tensor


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
    source: Source | None = attrs.field(default=None, hash=False)
    attrs: FrozenMap[Any] = FrozenMap()  # last, since it hides the module

    @property
    def chip(self) -> Chip:
        return {"base": self.hw, **self.hw_set} if self.hw_set else self.hw

    def tile(self, engine: Engine) -> Tiling:
        call = (self.op, self.inputs, self.dtype, self.chip, self.attrs, self.config, self.strategy)
        return engine.tile(*call, self.source)

    @property
    def has_one_source(self) -> bool:
        """Whether it runs one operator's own code, and not tilecore's kernels or a pipeline."""
        if self.source is None:
            return False
        from tilecore.engine.source_parts import launches_file

        return launches_file(self.source) is None

    def pose(self, engine: Engine) -> Problem:
        if not self.has_one_source:
            return engine._pose(self.op, self.inputs, self.dtype, self.attrs)
        from tilecore.engine.source import code_from, source_problem

        source = engine._problems, code_from(self.source), engine.hardware(self.chip)
        return source_problem(*source, self.op, self.inputs, self.dtype, self.attrs)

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
            "source": self.source if isinstance(self.source, Mapping | None) else str(self.source),
        }
        while case["inputs"][-1] is None:
            case["inputs"] = case["inputs"][:-1]
        return {key: plain(value) for key, value in case.items() if value}


def largest_of(problem: Problem) -> int:
    return max(map(product, problem.present + problem.outputs))


class Space:
    """The calls that an operator accepts. What `pinned` gives, shapes apart, never varies."""

    def __init__(self, engine: Engine, pinned: Trial, start: Trial) -> None:
        self.engine, self.pinned, self.operator = engine, pinned, pinned.op
        self._start = start
        self._unbuilt: dict[Any, Exception] = {}  # each try would cost a compilation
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
        if trial.source is not None and not self._suits_source(trial):
            return None
        try:
            problem = trial.pose(self.engine)
        except Exception:
            return None
        return problem if trial.source is None or largest_of(problem) <= self._most else None

    @cached_property
    def _most(self) -> int:
        """Elements in one tensor of a source, since C++ runs with data."""
        return max(SOURCE_ELEMENTS, 2 * largest_of(self._start.pose(self.engine)))

    def _suits_source(self, trial: Trial) -> bool:
        """Its caller broadcasts, and skips empty tensors, before it."""
        first, now = self._start.inputs, trial.inputs
        sizes = [product(shape) for shape in now if shape is not None]
        given = [product(shape) for shape in first if shape is not None]
        pairs = combinations([(a, b) for a, b in zip(first, now) if b is not None], 2)
        most_rank = max(limits.OPERATOR_RANK, *(len(shape or ()) for shape in first))
        return (
            all(len(shape or ()) <= most_rank for shape in now)
            and max(sizes) <= self._most  # before a function that cannot be traced is called
            and (all(sizes) or not all(given))
            and all(one[1] == other[1] for one, other in pairs if one[0] == other[0])
        )

    def accepts(self, trial: Trial) -> bool:
        return self.problem(trial) is not None

    def _outcome(self, trial: Trial) -> Tiling | Exception:
        try:
            return self._unbuilt.get((trial.dtype, str(trial.hw))) or trial.tile(self.engine)
        except Exception as error:
            if trial.has_one_source and isinstance(error, InputError | Unsupported):
                self._unbuilt[trial.dtype, str(trial.hw)] = error
            return error

    def is_refused(self, trial: Trial) -> bool:
        """A refusal with a reason is no finding. A crash is."""
        if not self.accepts(trial):
            return True
        outcome = self.outcome(trial)
        return isinstance(outcome, TilecoreError) and not isinstance(
            outcome, PluginError | SourceError
        )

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
