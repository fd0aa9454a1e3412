"""A journal as the `Log` that `Core` writes: blocks by class, and repeats as loops."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from tilecore.device.log import Batch, Flag, Log, Loop, Region, Step, Transfer
from tilecore.emulator.journal import Journal, line_of
from tilecore.graph.maps import MAPS, MUL_ADD
from tilecore.graph.primitive import Primitive
from tilecore.kernel.launch import Tensor
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.dtypes import Array, itemsize
from tilecore.values.errors import LimitError

_PERIODS_TRIED = 6
_CUBE_MEMORIES = ("l1", "l0a", "l0b", "l0c")


def log_of(journal: Journal) -> Log:
    entries = journal.entries
    is_step = np.array([step[0] not in ("alloc", "reset") for step in journal.steps], np.bool_)
    entries = entries[is_step[entries["step"]]]
    entries = entries[np.argsort(entries["block"], kind="stable")]
    tensors = _as_addressed(journal, entries)
    steps = [_step(journal, tensors, *each) for each in journal.steps]
    widths = {each.name: itemsize(each.dtype) for each in tensors.values()}
    width = np.array([widths[s.transfer.tensor] if s.transfer else 1 for s in steps], np.int64)
    launch = journal.launch
    numbers = np.ascontiguousarray(entries["step"])
    roller = _Roller(steps, entries["offset"] // width[numbers], launch.limit_divisor)
    edges = np.searchsorted(entries["block"], np.arange(launch.block_dim + 1))
    classes: dict[bytes, list[int]] = {}
    for block, (start, stop) in enumerate(pairwise(edges.tolist())):
        classes.setdefault(numbers[start:stop].tobytes(), []).append(block)
    blocks = Loop()
    for sequence, members in classes.items():
        cores = np.array(members)
        batch = Batch(cores, np.zeros_like(cores), cores)
        roller.phase = 0
        roller.fill(batch, np.frombuffer(sequence, np.int32), edges[cores])
        blocks.batches.append(batch)
    uses_cube = any(each.memory in _CUBE_MEMORIES for each in journal.buffers)
    return Log(
        attrs.evolve(launch, uses_cube=launch.uses_cube or uses_cube),
        blocks,
        {each.name: each for each in tensors.values()},
        journal.faults,
        journal.notes,
        journal.is_complete,
        cautions=journal.cautions,
        synchronised=True,
    )


def _as_addressed(journal: Journal, entries: Array) -> dict[int, Tensor]:
    """Each tensor, counted in bytes if the kernel moves parts of its elements."""
    tensors = dict(enumerate(journal.tensors))
    bits = np.zeros(len(journal.steps), np.int64)
    np.bitwise_or.at(bits, entries["step"], entries["offset"])
    for step, offsets in zip(journal.steps, bits.tolist()):
        for _, number, _, width, axes in (x for x in step[5:-1] if x[0] == "transfer"):
            tensor = tensors.setdefault(number, Tensor(f"<list {number}>", 2**20, "uint8", "input"))
            *outer, (row, _) = _box(width, axes)
            if any(n % itemsize(tensor.dtype) for n in (offsets, row, *(s for _, s in outer))):
                size = tensor.size * itemsize(tensor.dtype)
                tensors[number] = attrs.evolve(tensor, size=size, dtype="uint8")
    return tensors


def _box(width: int, axes: Sequence[int]) -> list[tuple[int, int]]:
    """In bytes. The last axis is one contiguous row."""
    outer = [(size, stride * width) for size, stride in zip(axes[::2], axes[1::2]) if size != 1]
    row = outer.pop()[0] * width if outer and outer[-1][1] == width else width
    return [*outer, (row, 1)]


def _step(
    journal: Journal,
    tensors: dict[int, Tensor],
    kind: str,
    pipe: Any,
    op: str,
    file: str,
    line: int,
    *rest: Any,
) -> Step:
    *parts, repeats = rest
    found: dict[str, Any] = {"reads": (), "writes": ()}
    for role, *words in parts:
        if role == "flag":
            source, target, number, buffer = words
            queue = journal.buffers[buffer].title if buffer >= 0 else ""
            found[role] = None if kind.endswith("barrier") else Flag(source, target, number, queue)
        elif role == "call":
            found[role] = words[0]
        elif role == "transfer":
            found[role] = _transfer(tensors[words[0]], repeats, *words[1:])
        else:
            found[role] += (_region(journal, *words),)
    primitive = _primitive(op) if op else None
    return Step(kind, pipe, 0, line_of(file, line), op=primitive, repeats=repeats, **found)


def _region(journal: Journal, number: int, dtype: str, start: int, axes: Sequence[int]) -> Region:
    buffer, shape, strides = journal.buffers[number], tuple(axes[::2]), tuple(axes[1::2])
    first = start // itemsize(dtype)
    return Region(buffer.title, buffer.memory, 0, 1, dtype, first, shape, strides, buffer.address)


def _transfer(tensor: Tensor, repeats: int, mode: Any, width: int, axes: Sequence[int]) -> Transfer:
    *outer, (row, _) = _box(width, axes)
    unit = itemsize(tensor.dtype)
    box = (*((size, stride // unit) for size, stride in outer), (row // unit, 1))
    return Transfer(tensor.name, mode, box, product([size for size, _ in outer]), row, repeats)


@cache
def _primitive(name: str) -> Primitive:
    """Only its name and its cost are read."""
    known = {each.name: each for each in (*MAPS.values(), MUL_ADD)}
    return known.get(name) or Primitive(name, np.positive)


class _Roller:
    """Fills batches from a sequence of step numbers, with a loop wherever a stretch repeats."""

    def __init__(self, steps: Sequence[Step], offsets: Array, limit_divisor: int) -> None:
        self.phase = 0
        self._steps, self._offsets = steps, offsets
        self._room = self._most = limits.LOGGED_STEPS // limit_divisor
        self._is_barrier = np.array([step.kind == "barrier" for step in steps], np.bool_)

    def fill(self, batch: Batch, numbers: Array, starts: Array) -> None:
        """`starts` is where each pass of the batch begins among all entries."""
        for at, period, count in self._stretches(numbers):
            if count > 1:
                parents = np.repeat(np.arange(len(starts)), count)
                values = np.tile(np.arange(count), len(starts))
                inner = Batch(values, parents, batch.cores[parents])
                self.fill(inner, numbers[at : at + period], starts[parents] + at + values * period)
                batch.items.append(Loop([inner], self._steps[numbers[at]].source))
                continue
            if (room := self._room - 1) < 0:
                raise LimitError(
                    f"the kernel takes more than {self._most} distinct steps, the limit"
                )
            step = attrs.evolve(self._steps[numbers[at]], phase=self.phase)
            self._room, self.phase = room, self.phase + (step.kind == "barrier")
            if step.transfer:
                batch.offsets[len(batch.items)] = self._offsets[starts + at]
            batch.items.append(step)

    def _stretches(self, numbers: Array) -> Iterator[tuple[int, int, int]]:
        """The start, period and count of each. No loop holds a barrier."""
        order = np.argsort(numbers, kind="stable")
        following = np.full(len(numbers), len(numbers))
        again = numbers[order[1:]] == numbers[order[:-1]]
        following[order[:-1][again]] = order[1:][again]
        raw, width = numbers.tobytes(), numbers.itemsize
        at = 0
        for end in [*np.flatnonzero(self._is_barrier[numbers]).tolist(), len(numbers)]:
            while at < end:
                best, other = (1, 1), at
                for _ in range(_PERIODS_TRIED):
                    other = int(following[other])
                    if 2 * other - at > end:
                        break
                    body, count = memoryview(raw)[at * width : other * width], 1
                    while raw.startswith(body, at * width + count * len(body), end * width):
                        count += 1
                    if count > 1 and count * (other - at) > best[0] * best[1]:
                        best = other - at, count
                yield at, *best
                at += best[0] * best[1]
            if end < len(numbers):
                yield end, 1, 1
                at += 1
