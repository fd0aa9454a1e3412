"""How long after one access to a tile the next one comes, as a share of the launch's time.

Every block is taken to move its bytes at a steady pace. A large launch is measured on a sample of
its offsets, with all the accesses to each: those with one remainder, when divided by some number.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tilecore.cost.work import Move
from tilecore.device.log import Batch, Log, Loop, Step, numbered
from tilecore.values.arith import ceil_div
from tilecore.values.dtypes import Array

_MOST_ACCESSES = 200_000


class _Times(NamedTuple):
    """For each entry of a batch: its start, its length, and the time to its stretch's next pass."""

    begins: Array
    lengths: Array
    paces: Array | None = None


def reuse_gaps(log: Log, moves: Mapping[int, Move]) -> dict[str, tuple[Array, Array]]:
    """For each tensor, the gap before each repeated access and its bytes. `moves` is by step id."""
    divisor = _divisor(log, moves)
    found = defaultdict(list)
    for step, batch, place, times, share in _Progress(log).accesses():
        if move := moves.get(id(step)):
            share = np.broadcast_to(share, times.begins.shape)
            for offsets, entries, numbers in _sampled(batch, place, divisor):
                at = times.begins[entries] + share[entries] * times.lengths[entries]
                if times.paces is not None:
                    at += numbers * times.paces[entries]
                sizes = np.full(len(at), float(move.bytes * divisor))
                found[move.tensor].append((offsets, at, sizes))
    gaps = {}
    for name, parts in found.items():
        offsets, at, sizes = (np.concatenate(column) for column in zip(*parts))
        order = np.lexsort((at, offsets))
        repeats = np.diff(offsets[order]) == 0
        if repeats.any():
            gaps[name] = np.diff(at[order])[repeats], sizes[order][1:][repeats]
    return gaps


def _divisor(log: Log, moves: Mapping[int, Move]) -> int:
    """It shares no factor with a size or a stride, so the offsets spread over all remainders."""
    total, sizes = 0, set[int]()
    for step, batch, place in log.steps():
        if step.transfer and id(step) in moves:
            total += batch.passes
            sizes.update(*step.transfer.box, [log.tensors[step.transfer.tensor].size])
            sizes.update([batch.onward[place].slope] if place in batch.onward else ())
    common = math.lcm(*filter(None, sizes))
    return next(n for n in count(max(1, total // _MOST_ACCESSES)) if math.gcd(n, common) == 1)


def _sampled(batch: Batch, place: int, divisor: int) -> Iterator[tuple[Array, Array, Array | int]]:
    """The passes whose offset is in the sample: that offset, the entry, and the number in it."""
    cycle, slope = batch.cycle_at(place)
    for first, offsets in enumerate(cycle):
        rests = _remainder(offsets, divisor)
        if slope and batch.repeats is not None:
            steps = (divisor // 2 - np.arange(divisor)) * pow(slope, -1, divisor) % divisor
            firsts, period = steps.take(rests), divisor
            entries = np.flatnonzero(firsts < batch.repeats)
            numbers = firsts[entries]
        else:
            entries, period = np.flatnonzero(rests == divisor // 2), len(cycle)
            numbers = np.full(len(entries), first)
        if batch.repeats is not None:
            kept, later = numbered(-((numbers - batch.repeats[entries]) // period))
            entries, numbers = entries[kept], numbers[kept] + later * period
        yield offsets[entries] + slope * numbers, entries, numbers


def _remainder(values: Array, divisor: int) -> Array:
    """Several times quicker than `%`."""
    rests: Array = values - values // divisor * divisor
    return rests


# A transfer, with the share of its pass that comes before it.
_Access = tuple[Step, Batch, int, _Times, Array | float]


class _Progress:
    """When each transfer happens, from 0 to 1."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._loop_bytes: dict[Loop, Array] = {}

    def accesses(self) -> Iterator[_Access]:
        launch = self._log.launch
        waves = ceil_div(launch.block_dim, launch.cores)
        for batch in self._log.blocks.batches:
            begins = batch.values // launch.cores / waves
            yield from self._within(batch, _Times(begins, np.full(len(begins), 1 / waves)))

    def _within(self, batch: Batch, times: _Times) -> Iterator[_Access]:
        weights = self._bytes(batch)
        whole = np.maximum(sum(weights), 1)
        before: Any = 0.0
        for place, (item, weight) in enumerate(zip(batch.items, weights)):
            if isinstance(item, Loop) and np.any(weight):
                begins = times.begins + times.lengths * (before / whole)
                lengths = times.lengths * (weight / whole)
                yield from self._loop(item, _Times(begins, lengths, times.paces))
            elif isinstance(item, Step) and weight:
                yield item, batch, place, times, before / whole
            before = before + weight

    def _loop(self, loop: Loop, times: _Times) -> Iterator[_Access]:
        size = len(times.begins)
        counts, firsts = np.zeros(size), np.full(size, np.iinfo(np.int64).max)
        for each in loop.batches:
            counts += np.bincount(each.parents, each.repeats if each.is_stretched else None, size)
            np.minimum.at(firsts, each.parents, each.values)
        each_pass = times.lengths / counts
        for each in loop.batches:
            lengths = each_pass[each.parents]
            begins = times.begins[each.parents] + (each.values - firsts[each.parents]) * lengths
            paces = None if times.paces is None else times.paces[each.parents]
            yield from self._within(
                each, _Times(begins, lengths, lengths if each.is_stretched else paces)
            )

    def _bytes(self, batch: Batch) -> list[Array | int]:
        """What each item moves in one pass of each entry."""
        found: list[Array | int] = []
        for item in batch.items:
            if isinstance(item, Step):
                moved = item.transfer
                found.append(moved.rows * moved.row_bytes if moved else 0)
                continue
            if item not in self._loop_bytes:
                total = self._loop_bytes[item] = np.zeros(len(batch.values))
                for each in item.batches:
                    passes: Any = each.repeats if each.is_stretched else np.ones(len(each.values))
                    total += np.bincount(each.parents, passes * sum(self._bytes(each)), len(total))
            found.append(self._loop_bytes[item])
        return found
