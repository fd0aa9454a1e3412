"""A tiling of several launches."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import attrs

from tilecore.engine.problem import Problem
from tilecore.engine.selection import Refusal
from tilecore.engine.tiling import Tiling, call_entries, one_kernel_only, origin_of
from tilecore.engine.workspace import Slot, placed
from tilecore.graph.parts.whole import Part, Whole
from tilecore.values.arith import product
from tilecore.values.dtypes import itemsize
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware

STRATEGY = "pipeline"


@attrs.frozen(eq=False)
class Launches:
    """How a call was cut. `cut` and `tilings` go together."""

    problem: Problem
    whole: Whole
    cut: tuple[Part, ...]
    tilings: tuple[Tiling, ...]
    refusals: tuple[Refusal, ...] = ()  # of the call as one kernel
    rank: int = 0  # of its cut, from the most promising

    def slots(self, every_part: bool = False) -> Iterator[Slot]:
        """What needs workspace, not yet placed."""
        last = {node: at for at, part in enumerate(self.cut) for node in part.reads}
        for at, (part, tiling) in enumerate(zip(self.cut, self.tilings)):
            for node, shape in zip(part.writes, tiling.outputs):
                if node not in self.whole.graph.outputs:
                    size = product(shape) * itemsize(part.dtype(node))
                    yield Slot(self.whole.names[node], size, at, last.get(node, at))
            if tiling.workspace_bytes or every_part:
                yield Slot(own_workspace(at), tiling.workspace_bytes, at, at)


def own_workspace(index: int) -> str:
    return f"part{index}.workspace"


def _of_one_kernel(name: str) -> Any:
    def refuse(self: "Pipeline") -> NoReturn:
        raise one_kernel_only(self, name)

    return property(refuse)


class Pipeline(Tiling):
    """Its parts run one after another, on one stream. `slots` says what lies where in workspace."""

    __slots__ = ("launches", "slots")
    launches: Launches
    slots: tuple[Slot, ...]

    def __init__(
        self, launches: Launches, slots: Sequence[Slot] | None = None, room: int | None = None
    ) -> None:
        slots = placed(list(launches.slots())) if slots is None else tuple(slots)
        room = max((slot.end for slot in slots), default=0) if room is None else room
        for name, value in (("launches", launches), ("slots", slots), ("workspace_bytes", room)):
            object.__setattr__(self, name, value)

    data = _of_one_kernel("TilingData")
    block_dim = _of_one_kernel("block_dim")
    tiling_key = _of_one_kernel("tiling_key")
    schedule_mode = _of_one_kernel("schedule_mode")
    buffers = _of_one_kernel("list of buffers")
    _origin = _of_one_kernel("TilingData")

    @property
    def _problem(self) -> Problem:
        return self.launches.problem

    @property
    def parts(self) -> tuple[Tiling, ...]:
        return self.launches.tilings

    @property
    def hw(self) -> Hardware:
        return self.parts[0].hw

    @property
    def strategy(self) -> str:
        return STRATEGY

    @property
    def config(self) -> Mapping[str, Any]:
        """The settings that all parts have alike."""
        first, *others = (part.config for part in self.parts)
        return FrozenMap(
            {k: v for k, v in first.items() if all((k, v) in x.items() for x in others)}
        )

    def with_parts(self, tilings: Sequence[Tiling]) -> "Pipeline":
        return Pipeline(attrs.evolve(self.launches, tilings=tuple(tilings)))

    def to_dict(self) -> dict[str, Any]:
        return {
            **call_entries(self),
            "workspace_bytes": self.workspace_bytes,
            "workspace": [
                {"name": slot.name, "offset": slot.offset, "bytes": slot.bytes}
                for slot in self.slots
            ],
            "parts": [part.to_dict() for part in self.parts],
        }

    def _identity(self) -> tuple[Any, ...]:
        call = (self.op, self.inputs, self.dtype, self.attrs)
        return (*call, self.parts, self.slots, self.workspace_bytes)

    def __repr__(self) -> str:
        strategies = ", ".join(part.strategy for part in self.parts)
        call = f"{self.op} of {list(self.inputs)} on {self.hw.name}"
        return f"Tiling({call}: {STRATEGY} of {strategies})"


def tensor_names(part: Tiling) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What a part reads and writes, as its pipeline names them."""
    operator = origin_of(part).problem.signature.operator
    return operator.inputs, operator.outputs
