"""A quicker reading with data, for large launches of vector kernels.

The kernel's Python runs once for each class of passes, and its steps go on a tape. Each block then
plays its own passes, in their order and tile by tile, with the steps of `RunningCore`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, repeat
from operator import index as as_int
from typing import Any, NoReturn

import numpy as np

from tilecore.device.lending import Lender, Operand
from tilecore.device.log import Batch, Loop
from tilecore.device.looper import Looper
from tilecore.device.passes import Frame, Passes
from tilecore.device.running import (
    Memory,
    RunningCore,
    drops_imaginary,
    fold_into,
    function_for,
    strided,
)
from tilecore.kernel.core import Barrier
from tilecore.kernel.launch import Launch
from tilecore.kernel.view import Allocation, View
from tilecore.values.arith import dense_strides, offset_of
from tilecore.values.dtypes import Array
from tilecore.values.errors import LimitError

Play = Callable[[Any], object]  # one step, given the offset of its transfer


class _NotTaped(Exception):
    """The kernel takes a step that a tape cannot hold."""


def taped(launch: Launch, memory: Memory) -> Callable[[int], Iterator[Barrier]] | None:
    """What runs each block from barrier to barrier, or None if the kernel must run itself."""
    looper, blocks, cores = Looper(batched=True), Loop(), []
    try:
        for index in looper.blocks(launch.block_dim, blocks):
            cores.append(core := _TapingCore(launch, index, memory, looper))
            for _ in launch.kernel(core) or ():
                core.end_phase()
    except (_NotTaped, LimitError):
        return None
    players: dict[int, Iterator[Barrier]] = {}
    for core, batch in zip(cores, blocks.batches):
        tape = _Tape(batch)
        players |= {x: core.blocks_run(tape, at) for at, x in enumerate(batch.values.tolist())}
    return players.__getitem__


class _Tape:
    """A batch, whose items are plays, loops and barriers. `phases` has the plays between those."""

    def __init__(self, batch: Batch) -> None:
        count = len(batch.cores)
        self.phases: list[list[tuple[Play, Sequence[Any]]]] = [[]]
        items: list[Any] = batch.items
        for place, item in enumerate(items):
            if isinstance(item, Barrier):
                self.phases.append([])
            elif isinstance(item, Loop):
                self.phases[-1].append((_play_passes, _passes(item, count)))
            else:
                offsets = batch.offsets_at(place).tolist() if place in batch.offsets else None
                self.phases[-1].append((item, offsets or range(count)))


def _passes(loop: Loop, parents: int) -> list[list[tuple[Any, ...]]]:
    """For each enclosing pass, the passes of the loop in their order."""
    found: list[list[tuple[Any, ...]]] = [[] for _ in range(parents)]
    for batch in loop.batches:
        (plays,), (entries, numbers) = _Tape(batch).phases, batch.each_pass()
        values = batch.values[entries] + numbers * batch.is_stretched
        passes = list(zip(values.tolist(), repeat(plays), entries.tolist()))
        ends = batch.parents[entries].searchsorted(np.arange(parents + 1)).tolist()
        for own, (start, stop) in zip(found, pairwise(ends)):
            own += passes[start:stop]
    return [sorted(each) for each in found]


def _play_passes(passes: list[tuple[Any, ...]]) -> None:
    for _, plays, at in passes:
        for play, offsets in plays:
            play(offsets[at])


class _TapingCore(RunningCore):
    """A class of blocks. They use the same buffers, one after another."""

    def __init__(self, launch: Launch, index: int, memory: Memory, looper: Looper) -> None:
        super().__init__(launch, index, memory)
        self._looper, self._lender = looper, Lender()
        self._phase = 0
        self._written: dict[Frame, set[int]] = defaultdict(set)  # in this phase, by `Operand.key`
        self._carried: set[Allocation] = set()  # they may hold data across a barrier
        self._last: tuple[Play, Operand, Callable[[Array], Play]] | None = None  # of `_compute`
        tensors = launch.tensors.values()
        in_place = {name for x in tensors if x.same_as for name in (x.name, x.same_as)}
        self._roles = {x.name: x.role for x in tensors if x.name not in in_place}

    def end_phase(self) -> None:
        self._add(Barrier())
        self._phase += 1
        self._written.clear()

    def blocks_run(self, tape: _Tape, at: int) -> Iterator[Barrier]:
        planes = [plane for buffer in self._carried for plane in buffer.planes.values()]
        for phase, plays in enumerate(tape.phases):
            _play_passes([(0, plays, at)])
            self._lender.settle(self._carried)
            if phase < self._phase:
                kept = [plane.copy() for plane in planes]
                yield Barrier()
                for plane, values in zip(planes, kept):
                    plane[...] = values

    def loop(self, start: int, stop: int) -> Iterator[int]:
        return self._looper.loop(start, stop)

    def load(
        self,
        view: View,
        tensor: str,
        offset: int,
        strides: Sequence[int] | None = None,
        *,
        split: bool = True,
    ) -> None:
        if not view.size:
            return
        target, tiles = self._target(view), self._tiles(tensor, view, strides)

        def load(at: int) -> None:
            target.to_write()[...] = tiles[at]

        if self._can_stand_for(view, tensor, tiles, "input"):
            self._add(lambda at: target.borrow(tiles, at), offset)
        else:
            self._add(load, offset)

    def store(
        self,
        tensor: str,
        offset: int,
        view: View,
        strides: Sequence[int] | None = None,
        *,
        accumulate: bool = False,
        split: bool = True,
        relu: bool = False,
    ) -> None:
        if accumulate or relu:
            raise _NotTaped
        if not view.size:
            return
        source, tiles = self._source(view), self._tiles(tensor, view, strides)
        items: list[Any] = self._looper.frames[-1].batch.items

        def store(at: int) -> None:
            tiles[at] = source.to_read()

        if self._last and items and self._can_stand_for(view, tensor, tiles, "output"):
            play, target, step = self._last
            if play is items[-1] and target is source:
                items.pop()  # that step now writes to the output
                self._add(step(tiles), offset)
                return
        self._add(store, offset)

    def gather(
        self, view: View, tensor: str, indices: View, rows: int, pitch: int, offset: int = 0
    ) -> None:
        _require_constant(rows, pitch, offset)
        if view.size:
            self._compute(partial(self._take_rows, tensor, rows, pitch, offset), view, indices)

    def map(self, op: Any, dst: View, *srcs: Any) -> None:
        function = function_for(op, dst)

        def apply(*values: Any, out: Array) -> None:
            out[...] = function(*values)

        self._compute(function if type(function) is np.ufunc else apply, dst, *srcs)

    def fold(
        self,
        op: Any,
        dst: View,
        src: View,
        axis: int | tuple[int, ...],
        weights: View | None = None,
    ) -> None:
        source, factors = self._source(src), self._source(weights) if weights else None
        target = self._target(dst)
        # In all other cases the order of numpy's sums depends on where the terms lie.
        may_borrow = weights is None and (isinstance(axis, int) or len(axis) == 1)
        read = source.to_read if may_borrow else source.in_buffer

        def play(_: object) -> None:
            fold_into(op, read(), axis, factors.in_buffer() if factors else None, target.to_write())

        self._add(play)

    def copy(self, dst: View, src: View) -> None:
        self.map(np.real if drops_imaginary(dst, src) else np.asarray, dst, src)

    def fill(self, dst: View, value: complex) -> None:
        self.map(lambda number: number, dst, value)

    def _compute(self, function: Callable[..., object], dst: View, *srcs: Any) -> None:
        """A step that calls `function` on its sources, with its result as `out`."""
        _require_constant(*srcs)
        reads = [self._source(x).to_read if type(x) is View else repeat(x).__next__ for x in srcs]
        target = self._target(dst)
        step = partial(_step, function, reads, target)
        self._last = step(None), target, step
        self._add(self._last[0])

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _NotTaped

    scatter = take = mmad = copy_scaled = iota = read = _refuse

    def _add(self, item: Any, offset: Any = None) -> None:
        batch = self._looper.frames[-1].batch
        if offset is not None:
            batch.offsets[len(batch.items)] = self._looper.each_pass(offset)
        batch.items.append(item)

    def _tiles(self, tensor: str, view: View, strides: Sequence[int] | None) -> Array:
        """The tile at every offset of the tensor. It is a view, which takes no memory."""
        steps = dense_strides(view.shape) if strides is None else list(map(as_int, strides))
        flat, last = self._arrays[tensor], offset_of([size - 1 for size in view.shape], steps)
        return strided(flat, 0, (len(flat) - last, *view.shape), (1, *steps))

    def _can_stand_for(self, view: View, tensor: str, tiles: Array, role: str) -> bool:
        """An input never changes, and nor does an output's element once it is written."""
        has_dense_rows = tiles[0].squeeze().strides[-1:] == (tiles.itemsize,)
        is_alike = tiles.dtype == view._array.dtype
        return self._roles.get(tensor) == role and is_alike and has_dense_rows

    def _source(self, view: View) -> Operand:
        operand = self._lender.operand(view)
        if self._phase and not any(operand.key in self._written[x] for x in self._looper.frames):
            self._carried.add(view._buffer)
        return operand

    def _target(self, view: View) -> Operand:
        operand = self._lender.operand(view)
        self._written[self._looper.frames[-1]].add(operand.key)
        return operand


def _step(
    function: Callable[..., object],
    reads: Sequence[Callable[[], Any]],
    target: Operand,
    tiles: Array | None,
) -> Play:
    """With `tiles`, its result goes straight to the one at the offset of its store."""
    if type(function) is np.ufunc and len(reads) == 2:  # the commonest step: no unpacking
        (a, b), borrow = reads, target.borrow
        if tiles is None:
            return lambda _: function(a(), b(), out=target.to_write(), casting="unsafe")
        return lambda at: function(a(), b(), out=borrow(tiles, at), casting="unsafe")
    if type(function) is np.ufunc:
        function = partial(function, casting="unsafe")
    if tiles is None:
        return lambda _: function(*[read() for read in reads], out=target.to_write())
    return lambda at: function(*[read() for read in reads], out=target.borrow(tiles, at))


def _require_constant(*values: Any) -> None:
    if any(isinstance(value, Passes) for value in values):
        raise _NotTaped
