"""When a buffer with several copies turns to the next one. Nothing else decides that.

It turns when the kernel refills it: when a step that does not read the buffer writes over what
another pipe has read. The refill began with the first write since the buffer was last read, so that
step is marked in the log. Like `AllocTensor`, a turn promises nothing about the copy's contents.
So a kernel that passes its audit gives the same values with one copy, and `run` keeps only one.
"""

from collections import defaultdict
from collections.abc import Mapping

import attrs

from tilecore.device.footprints import meet
from tilecore.device.log import Batch, Pipe, Region, Step
from tilecore.device.masks import mark
from tilecore.kernel.launch import Source
from tilecore.kernel.view import Allocation, View
from tilecore.values.dtypes import Array

_Write = tuple[View, Region, Array | bool]  # with the lanes that it defines


class Copies:
    """The uses of one buffer's current copy, in the reading without data."""

    def __init__(self, buffer: Allocation) -> None:
        self._buffer = buffer
        self._read: dict[Pipe, set[Region]] = defaultdict(set)
        self._writes: list[_Write] = []  # to this copy
        self._refill: tuple[Batch, int, int] | None = None  # its step's place, and its first write
        self._left_behind: dict[str, Array] = {}  # the masks as they were before `_writes`
        self._is_new = True
        self.turned_at: Source | None = None  # the latest turn that left something behind

    def read(self, pipe: Pipe, region: Region) -> None:
        self._read[pipe].add(region)
        self._refill = None

    def write(self, batch: Batch, step: Step, write: _Write) -> None:
        """Follow the batch's last step, before its write is marked."""
        region = write[1]
        others = (each for pipe, read in self._read.items() if pipe != step.pipe for each in read)
        overwrites = any(meet(region, each) for each in others)
        if overwrites:
            self._read.clear()
        if all(each.place != region.place for each in step.reads):
            self._refill = self._refill or (batch, len(batch.items) - 1, len(self._writes))
            if overwrites or self._is_new:
                self._turn(*self._refill)
        self._writes.append(write)

    def jump(self) -> None:
        """The next class of passes does not follow the last in time, so no loss is certain."""
        self._take_back()
        self._refill = self.turned_at = None

    def _turn(self, batch: Batch, place: int, first: int) -> None:
        step = batch.items[place]
        assert isinstance(step, Step)
        batch.items[place] = attrs.evolve(step, turns=True)
        if self._is_new:
            self._is_new = False
            return
        self._take_back()
        self._writes, self._refill = self._writes[first:], (batch, place, 0)
        self._left_behind = {dtype: mask.copy() for dtype, mask in self._buffer.planes.items()}
        self.turned_at = step.source
        self._remark({})

    def _take_back(self) -> None:
        """Make the masks those of a buffer with one copy."""
        if self._left_behind:
            self._remark(self._left_behind)
            self._left_behind = {}

    def _remark(self, start: Mapping[str, Array]) -> None:
        for dtype, mask in self._buffer.planes.items():
            mask[...] = start.get(dtype, False)
        for write in self._writes:
            mark(*write)
