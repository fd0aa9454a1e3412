"""What the data-free reading records: every step of every pass, held by class of passes."""

from collections.abc import Iterator, Mapping
from typing import Literal

import attrs
import numpy as np

from tilecore.graph.primitive import Primitive
from tilecore.kernel.launch import Launch, Source, Tensor
from tilecore.values import limits
from tilecore.values.dtypes import Array
from tilecore.values.errors import LimitError
from tilecore.values.report import Fault

Pipe = Literal["S", "MTE2", "MTE1", "M", "FIX", "V", "MTE3"]
ORDERING = ("barrier", "pipe_barrier", "set", "wait", "lock", "unlock")  # kinds that do no work


@attrs.frozen(cache_hash=True)
class Region:
    """The part of a buffer that a step touches. `start` and `strides` count elements."""

    buffer: str
    memory: str
    unit: int
    copies: int
    dtype: str
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int = 0  # of its buffer, in bytes, where a kernel places buffers itself

    @property
    def place(self) -> tuple[str, str, int]:
        """What tells its buffer from the others."""
        return self.buffer, self.memory, self.unit

    @property
    def lowest(self) -> int:
        """The first element touched. It is before `start` if a stride is negative."""
        return self.start + sum((n - 1) * by for n, by in zip(self.shape, self.strides) if by < 0)

    @property
    def stop(self) -> int:
        """One past the last element touched."""
        pairs = zip(self.shape, self.strides)
        return self.start + sum((n - 1) * by for n, by in pairs if by > 0) + 1


@attrs.frozen
class Transfer:
    """The global side of a load or a store, but for its offset."""

    tensor: str
    mode: Literal["read", "write", "accumulate"]
    box: tuple[tuple[int, int], ...]  # (size, stride) of what it may touch, outermost first
    rows: int  # contiguous runs that it moves
    row_bytes: int
    instructions: int
    indexed: bool = False  # a gather or a scatter, whose box is every row that it could reach


@attrs.frozen
class Flag:
    """An event from one pipe to another, or with both pipes the same, a lock."""

    source: Pipe
    target: Pipe
    id: int
    queue: str = ""  # the buffer, if its queue keeps the flag; the id is then none of the chip's


@attrs.frozen
class Step:
    """One call of a `Core` method, or of Ascend C.

    A kernel that synchronises itself also has the kinds "set", "wait", "lock" and "unlock", each
    with its `flag`, and "pipe_barrier", which on pipe S stands for all pipes.
    """

    kind: str  # the method's name
    pipe: Pipe
    phase: int  # the barriers before it
    source: Source
    reads: tuple[Region, ...] = ()
    writes: tuple[Region, ...] = ()
    # The buffer that it writes first moves on to its next copy. The class of passes decides that.
    turns: bool = attrs.field(default=False, eq=False, kw_only=True)
    op: Primitive | None = None
    transfer: Transfer | None = None
    flag: Flag | None = None
    repeats: int = 1  # the instructions that it stands for, such as a scalar loop's
    numbers: tuple[
        tuple[int, str], ...
    ] = ()  # a map's sources that are numbers: position and dtype
    axes: tuple[int, ...] = ()  # that a fold removes
    call: str = ""  # its name in Ascend C, if a source kernel made it


@attrs.define(eq=False)
class Loop:
    """The passes of one `core.loop`, by class."""

    batches: list["Batch"] = attrs.Factory(list)
    source: Source | None = None  # None for the loop over blocks


@attrs.frozen(eq=False)
class Onward:
    """How an offset goes on within a stretch: by `slope` in each pass, or round a cycle."""

    slope: int = 0
    cycle: tuple[Array, ...] = ()  # the offsets between the first one and its return


_STAYS, _ALL = Onward(), slice(None)


def numbered(counts: Array) -> tuple[Array, Array]:
    """Each position `i` with each number below `counts[i]`, as two columns."""
    entries = np.repeat(np.arange(len(counts)), counts)
    return entries, np.arange(len(entries)) - np.repeat(np.cumsum(counts) - counts, counts)


@attrs.define(eq=False)
class Batch:
    """Passes that take the same steps. At the top, a pass is a whole block.

    The arrays have an entry for each pass: its loop value, which pass of the enclosing batch it
    belongs to, and its block. `offsets` holds the offset of the transfer at each place of `items`.

    In and inside a long loop an entry is the first of `repeats` passes, one for each pass of a
    stretch of that loop. Their offsets stay the same, but for those in `onward`.
    """

    values: Array
    parents: Array
    cores: Array
    items: list[Step | Loop] = attrs.Factory(list)
    offsets: dict[int, Array | int] = attrs.Factory(dict)
    repeats: Array | None = None
    onward: dict[int, Onward] = attrs.Factory(dict)
    is_stretched: bool = False  # the long loop is its own, so its value rises within an entry

    @property
    def passes(self) -> int:
        return len(self.cores) if self.repeats is None else int(self.repeats.sum())

    def passes_by_block(self) -> Array:
        return np.bincount(self.cores, self.repeats).astype(np.int64)

    def spans(self, entries: Array | slice = _ALL) -> Array | int:
        """How many values of its own loop each entry covers."""
        return self.repeats[entries] if self.is_stretched and self.repeats is not None else 1

    def offsets_at(self, place: int) -> Array:
        """The offset of each entry's first pass."""
        offsets = self.offsets[place]
        return np.full(len(self.cores), offsets) if isinstance(offsets, int) else offsets

    def cycle_at(self, place: int) -> tuple[tuple[Array, ...], int]:
        """Pass `n` of each entry has the offset `cycle[n % len(cycle)] + slope * n`."""
        onward = self.onward.get(place, _STAYS)
        return (self.offsets_at(place), *onward.cycle), onward.slope

    def each_pass(self) -> tuple[Array, Array]:
        """For every pass: its entry, and its number within that."""
        if self.repeats is None:
            return np.arange(len(self.cores)), np.zeros(len(self.cores), np.int64)
        if self.passes > limits.LOOP_PASSES:
            raise LimitError(
                f"a loop of the kernel makes {self.passes} iterations; "
                f"the limit without data is {limits.LOOP_PASSES}"
            )
        return numbered(self.repeats)

    def transfers(self, place: int) -> tuple[Array, Array]:
        """The offset and the block of every pass."""
        if self.repeats is None:
            return self.offsets_at(place), self.cores
        (entries, numbers), (cycle, slope) = self.each_pass(), self.cycle_at(place)
        offsets = np.stack(cycle)[numbers % len(cycle), entries] + slope * numbers
        return offsets, self.cores[entries]

    def stretch(self, repeats: Array, is_own: bool = True) -> None:
        """Make each entry the first of so many passes, with all that it encloses."""
        if repeats.max() > 1:
            self.repeats, self.is_stretched = repeats, is_own
        elif self.repeats is None:  # else a loop within is the long one
            self.onward.clear()
        for loop in self.items:
            if isinstance(loop, Loop):
                for inner in loop.batches:
                    inner.stretch(repeats[inner.parents], False)

    def keep(self, chosen: Array) -> None:
        """Drop the passes where `chosen` is false, with all that they enclose."""
        if chosen.all():
            return
        self.values, self.parents = self.values[chosen], self.parents[chosen]
        self.cores = self.cores[chosen]
        for place, offsets in self.offsets.items():
            if not isinstance(offsets, int):
                self.offsets[place] = offsets[chosen]
        for place, onward in self.onward.items():
            self.onward[place] = Onward(onward.slope, tuple(x[chosen] for x in onward.cycle))
        if self.repeats is not None:
            self.repeats = self.repeats[chosen]
        for loop in self.items:
            if isinstance(loop, Loop):
                renumbered = np.cumsum(chosen) - 1
                for inner in loop.batches:
                    inner.keep(chosen[inner.parents])
                    inner.parents = renumbered[inner.parents]
                loop.batches = [inner for inner in loop.batches if len(inner.values)]


@attrs.frozen
class Event:
    """One step of one pass."""

    step: Step
    passes: tuple[int, ...]  # the value of each enclosing loop
    offset: int | None


@attrs.frozen(eq=False)
class Log:
    """A whole launch. It is `complete` unless a fault stopped a kernel."""

    launch: Launch
    blocks: Loop
    tensors: Mapping[str, Tensor]  # with the parts of workspace
    faults: tuple[Fault, ...]
    notes: tuple[str, ...]
    complete: bool
    cautions: tuple[Fault, ...] = ()  # notes by default, and faults when strict
    synchronised: bool = False  # the kernel brings its own flags, and nothing else orders its pipes
    # Where a Python kernel allocates: the most bytes in each (memory, unit), with all copies, and
    # the fewest in one copy of each buffer, by `Region.place`.
    allocated: Mapping[tuple[str, int], int] = attrs.Factory(dict)
    buffer_bytes: Mapping[tuple[str, str, int], int] = attrs.Factory(dict)

    def steps(self) -> Iterator[tuple[Step, Batch, int]]:
        """Each step once for each class of passes, with its batch and its place there."""
        return _steps(self.blocks)

    def replay(self, core: int) -> Iterator[Event]:
        """One block's steps, pass by pass, in the order in which it takes them."""
        for batch in self.blocks.batches:
            for member in np.flatnonzero(batch.values == core).tolist():
                yield from _events(batch, member, (), 0)


def _steps(loop: Loop) -> Iterator[tuple[Step, Batch, int]]:
    for batch in loop.batches:
        for place, item in enumerate(batch.items):
            if isinstance(item, Loop):
                yield from _steps(item)
            else:
                yield item, batch, place


def _events(batch: Batch, member: int, passes: tuple[int, ...], number: int) -> Iterator[Event]:
    """`number` is that of the pass within its stretch."""
    for place, item in enumerate(batch.items):
        if isinstance(item, Step):
            offsets = batch.offsets.get(place)
            offset = int(offsets[member]) if isinstance(offsets, np.ndarray) else offsets
            if number and place in batch.onward:
                cycle, slope = batch.cycle_at(place)
                offset = int(cycle[number % len(cycle)][member]) + slope * number
            yield Event(item, passes, offset)
            continue
        found = []
        for index, inner in enumerate(item.batches):
            first, last = np.searchsorted(inner.parents, (member, member + 1)).tolist()
            values = inner.values[first:last].tolist()
            found += [(value, index, at) for at, value in enumerate(values, first)]
        for value, index, at in sorted(found):
            inner = item.batches[index]
            if inner.is_stretched and inner.repeats is not None:
                for later in range(inner.repeats[at]):
                    yield from _events(inner, at, (*passes, value + later), later)
            else:
                yield from _events(inner, at, (*passes, value), number)
