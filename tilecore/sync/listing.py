"""A kernel as its pipes see it: steps on buffers, in loops, and the signals that order them."""

from collections.abc import Callable, Iterator
from typing import Literal

import attrs

from tilecore.device.ordering import Use, core_of
from tilecore.values.frozen import FrozenMap

KEYWORDS = (
    *("load", "store", "read", "next", "barrier", "set", "wait", "lock", "unlock"),
    *("loop", "maybe", "end", "once", "copies", "workspace"),
)


@attrs.frozen
class Statement:
    line: int = attrs.field(default=0, eq=False, kw_only=True)  # in a user's file


@attrs.frozen
class Step(Statement):
    """Work on one pipe. Where a block has several vector cores, `V@1` is the second one's V."""

    pipe: str
    text: str
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    indices: tuple[str, ...] = ()  # the scalar pipe reads them, to issue the step

    def uses(self, place: int = 0) -> list[Use]:
        scalar = f"S@{core_of(self.pipe)}".removesuffix("@")
        return [
            *(Use(place, self.pipe, name, "write") for name in self.writes),
            *(
                Use(place, self.pipe, each, "read")
                for each in self.reads
                if each not in self.writes
            ),
            *(Use(place, scalar, name, "read") for name in self.indices),
        ]

    def __str__(self) -> str:
        usual = usual_pipe(self.text)
        return self.text if self.pipe == usual else f"{self.pipe}: {self.text}"


def usual_pipe(text: str) -> str:
    """The pipe of a step that names none."""
    return {"load": "MTE2", "store": "MTE3", "read": "S"}.get(text.partition(" ")[0], "V")


@attrs.frozen
class Next(Statement):
    """From here on, a buffer's name means its next copy."""

    buffer: str

    def __str__(self) -> str:
        return f"next {self.buffer}"


@attrs.frozen
class Barrier(Statement):
    """A pipe finishes its work before it starts more. With no `pipe`, they all do."""

    pipe: str = ""

    def __str__(self) -> str:
        return f"barrier {self.pipe}".rstrip()


@attrs.frozen
class Signal(Statement):
    """One end of a flag from `source` to `target`, or "both" ends at once.

    Its `ids` are used in turn. A wait is left out of the first `skip` passes of its loop, and a set
    of the last. The two ends of a derived flag share their `number`.
    """

    action: Literal["set", "wait", "both"]
    source: str
    target: str
    ids: range | None = None
    skip: int = 0
    number: int = attrs.field(default=0, eq=False)
    queue: str = ""  # in a C++ kernel, the buffer whose queue keeps the flag

    @property
    def kind(self) -> str:
        return f"{self.source}_{self.target}"

    @property
    def name(self) -> str:
        if self.ids is None:
            return self.kind
        return f"{self.kind} {self.ids[0]}" + f"-{self.ids[-1]}" * (len(self.ids) > 1)

    def __str__(self) -> str:
        text = f"|{self.name}" if self.action == "both" else f"{self.action} {self.name}"
        if not self.skip:
            return text + f"  # the queue of {self.queue}" * bool(self.queue)
        passes = "iteration" if self.skip == 1 else f"{self.skip} iterations"
        return f"{text} (not in the {'first' if self.action == 'wait' else 'last'} {passes})"


@attrs.frozen
class Lock(Statement):
    """A pipe takes or releases a lock. One that is named after a buffer has one for each copy."""

    action: Literal["lock", "unlock"]
    pipe: str
    name: str

    def __str__(self) -> str:
        return f"{self.action} {self.pipe} {self.name}"


@attrs.frozen
class Block(Statement):
    """A "loop" runs its items once or more, and a "maybe" once or not at all."""

    kind: Literal["loop", "maybe"]
    items: tuple[Statement, ...]
    source: str = attrs.field(default="", eq=False)  # the kernel's line

    def __str__(self) -> str:
        return f"{self.kind}  # {self.source}" if self.source else self.kind


@attrs.frozen
class Listing:
    """What every block of a launch runs. `str` gives the text that `tilecore hazards` reads."""

    items: tuple[Statement, ...]
    copies: FrozenMap[int] = attrs.Factory(FrozenMap)  # of the buffers that have several
    workspace: tuple[str, ...] = ()  # global tensors that are ordered like buffers

    def __str__(self) -> str:
        lines = [f"workspace {', '.join(self.workspace)}"] * bool(self.workspace)
        for count in sorted(set(self.copies.values())):
            names = (name for name, its in self.copies.items() if its == count)
            lines.append(f"copies {count} of {', '.join(names)}")
        if self.items and not has_loop(self.items):
            lines.append("once")
        return "\n".join([*lines, *_lines(self.items, "")])

    @property
    def flags(self) -> tuple[Signal, ...]:
        """Each flag, by the statement that sets it."""
        signals = (each for each in walk(self.items) if isinstance(each, Signal))
        return tuple(each for each in signals if each.action != "wait")

    def without(self, unwanted: Callable[[Statement], bool]) -> "Listing":
        return attrs.evolve(self, items=_without(self.items, unwanted))


def walk(items: tuple[Statement, ...]) -> Iterator[Statement]:
    """Every statement at any depth, in the order of the text."""
    for item in items:
        yield item
        if isinstance(item, Block):
            yield from walk(item.items)


def has_loop(items: tuple[Statement, ...]) -> bool:
    return any(isinstance(each, Block) and each.kind == "loop" for each in walk(items))


def _lines(items: tuple[Statement, ...], indent: str) -> Iterator[str]:
    for item in items:
        yield f"{indent}{item}"
        if isinstance(item, Block):
            yield from _lines(item.items, indent + "  ")
            yield f"{indent}end"


def _without(
    items: tuple[Statement, ...], unwanted: Callable[[Statement], bool]
) -> tuple[Statement, ...]:
    return tuple(
        attrs.evolve(item, items=_without(item.items, unwanted))
        if isinstance(item, Block)
        else item
        for item in items
        if not unwanted(item)
    )
