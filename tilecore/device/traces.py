"""Each different order of steps that the blocks take, with the bytes that those steps share."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import attrs
import numpy as np

from tilecore.device.boxes import Box, canonical, rows_at
from tilecore.device.footprints import byte_rows, meetings
from tilecore.device.log import Batch, Log, Region, Step
from tilecore.device.ordering import Use
from tilecore.values.dtypes import Array

_Overlaps = list[tuple[Hashable, Hashable]]


@attrs.frozen(cache_hash=True)
class Range:
    """What one transfer touches in global memory."""

    tensor: str
    box: Box
    offset: int


@attrs.frozen(eq=False)
class Trace:
    """A class of blocks. The buffer of a use is a `Region` or a `Range`."""

    block: int  # the first of them
    steps: list[Step]  # a transfer comes once more for each range that another step touches too
    order: list[int]  # places in `steps`
    uses: list[Use]
    overlaps: _Overlaps


def traces(log: Log) -> Iterator[Trace]:
    unroller = _Unroller(log)
    seen = set()
    for batch in log.blocks.batches:
        for blocks, order, offsets in unroller.blocks(batch):
            places, sequence = np.flatnonzero(unroller.hands_over[order]), order.tobytes()
            # Blocks whose transfers are only shifted have the same overlaps.
            _, firsts, tensors = np.unique(unroller.tensors[order[places]], True, True)
            for block, own in zip(blocks, offsets):
                if (key := (sequence, (own - own[firsts[tensors]]).tobytes())) not in seen:
                    seen.add(key)
                    yield _trace(block, list(unroller.steps), order, places, own)


class _Unroller:
    """Equal steps get one number. A step hands over if it moves a tensor that some step writes."""

    def __init__(self, log: Log) -> None:
        self._log = log
        numbers: dict[Step, int] = {}
        self._numbers = {id(s): numbers.setdefault(s, len(numbers)) for s, _, _ in log.steps()}
        self.steps = list(numbers)
        moves = [each.transfer for each in self.steps]
        written = list({move.tensor: None for move in moves if move and move.mode != "read"})
        places = {name: at for at, name in enumerate(written)}
        self.tensors = np.array([places.get(m.tensor, -1) if m else -1 for m in moves], np.int64)
        self.hands_over = self.tensors >= 0

    def blocks(self, batch: Batch) -> Iterator[tuple[list[int], Array, Array]]:
        """Blocks that take the same steps, those steps, and each block's offsets that hand over."""
        if found := self._evenly(batch):
            yield batch.values.tolist(), *found
            return
        for block in batch.values.tolist():
            taken = [(self._numbers[id(e.step)], e.offset or 0) for e in self._log.replay(block)]
            order, offsets = np.array(taken, np.int64).T
            yield [block], order, offsets[None, self.hands_over[order]]

    def _evenly(self, batch: Batch) -> tuple[Array, Array] | None:
        """The same for all passes at once, if each loop repeats one body equally often."""
        passes = len(batch.values)
        orders: list[Array | list[int]] = [np.zeros(0, np.int64)]
        offsets = [np.zeros((passes, 0), np.int64)]
        for place, item in enumerate(batch.items):
            if isinstance(item, Step):
                orders.append([number := self._numbers[id(item)]])
                if self.hands_over[number]:
                    offsets.append(batch.offsets_at(place)[:, None])
                continue
            counts = np.bincount(item.batches[0].parents, minlength=passes)
            if len(item.batches) > 1 or np.ptp(counts) or not (body := self._evenly(*item.batches)):
                return None
            orders.append(np.tile(body[0], counts[0]))
            offsets.append(body[1].reshape(passes, body[1].size // passes))
        return np.concatenate(orders), np.hstack(offsets)


def _trace(block: int, steps: list[Step], order: Array, places: Array, offsets: Array) -> Trace:
    order = order.copy()
    moves, which, counts = np.unique(
        np.stack([order[places], offsets], 1), axis=0, return_inverse=True, return_counts=True
    )
    pairs = _meeting_moves(steps, moves)
    ranges: dict[int, Range] = {}
    uses, renumbered = [], moves[:, 0].copy()
    for at in sorted({*np.flatnonzero(counts > 1).tolist()}.union(*pairs)):
        number, offset = moves[at].tolist()
        step, renumbered[at] = steps[number], len(steps)
        assert step.transfer is not None
        ranges[at] = Range(step.transfer.tensor, canonical(step.transfer.box), offset)
        uses.append(Use(len(steps), step.pipe, ranges[at], step.transfer.mode))
        steps.append(step)
    order[places] = renumbered[which.ravel()]
    local = [use for at in np.unique(order).tolist() for use in _uses(at, steps[at])]
    overlaps = _meeting_regions(local)
    overlaps += [(ranges[one], ranges[other]) for one, other in pairs]
    return Trace(block, steps, order.tolist(), local + uses, overlaps)


def _uses(place: int, step: Step) -> Iterator[Use]:
    for region in dict.fromkeys(step.writes + step.reads):
        if region.memory != "reg" and all(region.shape):
            yield Use(place, step.pipe, region, "write" if region in step.writes else "read")


def _meeting_moves(steps: list[Step], moves: Array) -> list[tuple[int, int]]:
    """`moves` has a row for each different step and offset."""
    rows, writers = defaultdict(list), set[int]()
    for number in np.unique(moves[:, 0]).tolist():
        transfer, own = steps[number].transfer, np.flatnonzero(moves[:, 0] == number)
        if transfer and all(size for size, _ in transfer.box):
            rows[transfer.tensor].append(rows_at(canonical(transfer.box), moves[own, 1], own))
            writers.update(own.tolist() if transfer.mode != "read" else ())
    return [pair for parts in rows.values() for pair in meetings(parts, writers)]


def _meeting_regions(uses: list[Use]) -> _Overlaps:
    regions = list({use.buffer: None for use in uses if isinstance(use.buffer, Region)})
    written = {use.buffer for use in uses if use.mode == "write"}
    writers = {at for at, region in enumerate(regions) if region in written}
    # Two buffers can overlap only in a memory where the log gives addresses.
    placed = {each.memory for each in regions if each.address}
    rows = defaultdict(list)
    for at, region in enumerate(regions):
        name = "" if region.memory in placed else region.buffer
        rows[region.memory, region.unit, name].append(byte_rows(region, at))
    pairs = (pair for parts in rows.values() for pair in meetings(parts, writers))
    return [(regions[one], regions[other]) for one, other in pairs]
