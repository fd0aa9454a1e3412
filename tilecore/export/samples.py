"""The cases that an export is made for."""

from collections.abc import Mapping
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.problem import Problem
from tilecore.engine.selection import Request
from tilecore.engine.tiling import Tiling, origin_of
from tilecore.graph.operator import Operator
from tilecore.graph.primitive import Spec
from tilecore.values.errors import ConfigError, TilecoreError
from tilecore.values.files import lower_keys
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware
from tilecore.values.settings import declared, keys_of
from tilecore.values.shapes import Shape


@attrs.frozen
class Call:
    """The arguments of `tile`, each in one spelling. There is an entry for every input."""

    op: Operator
    inputs: tuple[Shape | None, ...]
    dtype: tuple[str | None, ...]
    hw: Hardware
    attrs: FrozenMap[Any]
    config: FrozenMap[Any]
    strategy: str | None

    def tile(self, engine: Engine) -> Tiling:
        return engine.tile(
            self.op, self.inputs, self.dtype, self.hw, self.attrs, self.config, self.strategy
        )

    def as_one_kernel(self, engine: Engine) -> Tiling:
        """Raises where `tile` would search for several launches, which takes long."""
        return engine._as_one_kernel(
            self.pose(engine), Request(self.hw, self.strategy, self.config)
        )

    def pose(self, engine: Engine) -> Problem:
        return engine._pose(self.op, self.inputs, self.dtype, self.attrs)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(shape for shape in self.inputs if shape is not None)

    @property
    def specs(self) -> list[Spec | None]:
        return [None if x is None else Spec(x, str(d)) for x, d in zip(self.inputs, self.dtype)]

    def with_shapes(self, shapes: tuple[Shape, ...], **changes: Any) -> "Call":
        """With other shapes for the inputs that are present."""
        rest = iter(shapes)
        inputs = tuple(None if each is None else next(rest) for each in self.inputs)
        return attrs.evolve(self, inputs=inputs, **changes)


@attrs.frozen
class Sample:
    """A call with its tiling. One that was `edited` is not what the planner would give."""

    call: Call
    tiling: Tiling
    name: str | None = None
    edited: bool = False


def sample_of(
    engine: Engine, tiling: Tiling, given: Mapping[str, Any], name: object = None
) -> Sample:
    """`given` are the arguments of `tile` that led to the tiling."""
    signature = origin_of(tiling).problem.signature
    absent = (None,) * (len(signature.operator.inputs) - len(tiling.inputs))
    strategy = given.get("strategy")
    call = Call(
        signature.operator,
        tiling.inputs + absent,
        signature.dtypes + absent,
        tiling.hw,
        signature.attrs,
        _settings(tiling, given.get("config") or {}),
        strategy and str(strategy).strip().lower(),
    )
    edited = not gives(engine, call, tiling)
    return Sample(call, tiling, None if name is None else str(name), edited)


def gives(engine: Engine, call: Call, tiling: Tiling) -> bool:
    try:
        return outcome_of(call.tile(engine)) == outcome_of(tiling)
    except TilecoreError:
        return False


def outcome_of(tiling: Tiling) -> tuple[Any, ...]:
    """All that a generated tiler hands back."""
    launch = (tiling.tiling_key, tiling.block_dim, tiling.workspace_bytes, tiling.schedule_mode)
    return (tiling.strategy, *launch, tiling.outputs, tiling.pack())


def _settings(tiling: Tiling, given: Mapping[str, Any]) -> FrozenMap[Any]:
    """The strategy that served has every setting of the call, and so can spell them."""
    settings = origin_of(tiling).match.strategy.settings
    found = {}
    for key, value in lower_keys(given, "config", ConfigError).items():
        if value is not None:
            name = keys_of(settings)[key]
            found[name] = declared(settings)[name].parse(key, value)
    return FrozenMap(found)
