"""The memory that all cores share: which bytes come from HBM, and which from L2.

L2 starts cold. It keeps what was touched within some span of time, the longest span whose data
fits (Denning's working set), so a tile that is read again later than that comes from HBM again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import attrs
import numpy as np

from tilecore.cost.orders import Orders
from tilecore.cost.work import Move
from tilecore.device.log import Batch, Log, Loop, Step
from tilecore.values.dtypes import Array, itemsize
from tilecore.values.hardware import Hardware

_MOST_ACCESSES = 200_000  # beyond this, reuse is measured on a sample of the offsets
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


@attrs.frozen
class Traffic:
    """What all cores move between two barriers."""

    us: float
    hbm_bytes: float
    waste_us: float  # the part that is due to short and unaligned rows
    missed: Mapping[str, float]  # the share of each tensor's reads that come from HBM


def spilled_share(footprint: float, capacity: float) -> float:
    """The share of the data that a kernel touches which is no longer in L2 at its end."""
    return max(0.0, 1 - capacity / footprint) if footprint else 0.0


def memory_us(moved: float, missed: float, hw: Hardware) -> float:
    """The time for `moved` bytes, of which `missed` reach HBM."""
    hbm, l2 = hw.costs.hbm_gb_per_s, max(hw.costs.l2_gb_per_s, hw.costs.hbm_gb_per_s)
    return (missed / hbm + max(0.0, moved - missed) / l2) / 1000


class Memory:
    def __init__(self, log: Log, orders: Orders) -> None:
        self._log, self._orders = log, orders
        self._moves: Counter[tuple[int, Move]] = Counter()
        self.read: Counter[str] = Counter()
        self.written: Counter[str] = Counter()
        self._indexed: set[str] = set()
        for step, batch, _ in log.steps():
            if step.transfer and (move := self._move(step)):
                name, count = step.transfer.tensor, len(batch.cores)
                self._moves[step.phase, move] += count
                (self.read if move.reads else self.written)[name] += count * move.bytes
                if step.transfer.indexed:
                    self._indexed.add(name)
        self._distinct = {}
        for name, tensor in log.tensors.items():
            size, touched = (
                tensor.size * itemsize(tensor.dtype),
                self.read[name] + self.written[name],
            )
            whole = tensor.read_whole and name not in self._indexed
            self._distinct[name] = size if whole else min(size, touched)

    def _misses(self, hw: Hardware) -> tuple[dict[str, float], dict[str, float]]:
        """For each tensor, the shares of its reads and of its writes that reach HBM."""
        capacity = hw.l2_bytes * hw.costs.l2_share
        spilled = spilled_share(sum(self._distinct.values()), capacity)
        late = self._missed_again(capacity) if spilled else {}
        reads = {}
        for name, total in self.read.items():
            cold = 0 if name in self.written else self._distinct[name]
            share = spilled if name in self._indexed else late.get(name, 0)
            reads[name] = (cold + max(0, total - cold) * share) / total
        written = self.written.items()
        return reads, {name: self._distinct[name] * spilled / total for name, total in written}

    def traffic(self, hw: Hardware, phases: int) -> list[Traffic]:
        reads, writes = self._misses(hw)
        totals = [[0.0] * 3 for _ in range(phases)]
        for (phase, move), count in self._moves.items():
            missed = (reads if move.reads else writes)[move.tensor]
            each_us, bus_bytes = count * memory_us(1, missed, hw), move.bus_bytes(hw.costs)
            totals[phase][0] += each_us * bus_bytes
            totals[phase][1] += count * move.bytes * missed
            totals[phase][2] += each_us * (bus_bytes - move.bytes)
        return [Traffic(us, hbm_bytes, waste_us, reads) for us, hbm_bytes, waste_us in totals]

    def _move(self, step: Step) -> Move | None:
        work = self._orders[step].work if step.transfer else None
        return work if isinstance(work, Move) and work.bytes else None

    def _missed_again(self, capacity: float) -> dict[str, float]:
        """For each tensor, the share of its repeated accesses that come too late for L2."""
        if not self._gaps:
            return {}
        gaps, sizes = (np.concatenate(column) for column in zip(*self._gaps.values()))
        order = np.argsort(gaps)
        gaps, sizes = gaps[order], sizes[order]
        # Each access keeps its bytes in L2 until the next one to them, or for the span at most.
        longer = sum(self._distinct.values()) + sizes.sum() - np.cumsum(sizes)
        held = np.cumsum(sizes * gaps) + longer * gaps
        span = gaps[held <= capacity].max(initial=0)
        return {name: float(s[g > span].sum() / s.sum()) for name, (g, s) in self._gaps.items()}

    @cached_property
    def _gaps(self) -> dict[str, tuple[Array, Array]]:
        """For each access to an offset that was touched before: how long ago, and its bytes."""
        reused = {
            name
            for name, distinct in self._distinct.items()
            if self.read[name] + self.written[name] > distinct and name not in self._indexed
        }
        if not reused:
            return {}
        found = defaultdict(list)
        total = sum(count for (_, move), count in self._moves.items() if move.tensor in reused)
        thinning = max(1, total // _MOST_ACCESSES)
        for step, offsets, times in _Progress(self._log).accesses():
            if step.transfer and step.transfer.tensor in reused and (move := self._move(step)):
                if thinning > 1:
                    kept = offsets.astype(np.uint64) * _SCATTER <= np.uint64(2**64 // thinning)
                    offsets, times = offsets[kept], times[kept]
                sizes = np.full(len(times), float(move.bytes * thinning))
                found[step.transfer.tensor].append((offsets, times, sizes))
        gaps = {}
        for name, parts in found.items():
            offsets, times, sizes = (np.concatenate(column) for column in zip(*parts))
            order = np.lexsort((times, offsets))
            repeats = np.diff(offsets[order]) == 0
            if repeats.any():
                gaps[name] = np.diff(times[order])[repeats], sizes[order][1:][repeats]
        return gaps


class _Progress:
    """When each transfer happens, from 0 to 1, if every block moves its bytes at a steady pace."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._loop_bytes: dict[Loop, float] = {}

    def accesses(self) -> Iterator[tuple[Step, Array, Array]]:
        launch = self._log.launch
        waves = -(-launch.block_dim // launch.cores)
        for batch in self._log.blocks.batches:
            begins = batch.values // launch.cores / waves
            yield from self._within(batch, begins, np.full(len(begins), 1 / waves))

    def _within(self, batch: Batch, at: Array, spans: Array) -> Iterator[tuple[Step, Array, Array]]:
        weights = [self._bytes(item, len(batch.cores)) for item in batch.items]
        whole = sum(weights)
        for place, (item, weight) in enumerate(zip(batch.items, weights)):
            if not weight:
                continue
            lengths = spans * (weight / whole)
            if isinstance(item, Step):
                yield item, batch.offsets_at(place), at
            else:
                yield from self._loop(item, at, lengths)
            at = at + lengths

    def _loop(self, loop: Loop, at: Array, spans: Array) -> Iterator[tuple[Step, Array, Array]]:
        counts = sum(np.bincount(each.parents, minlength=len(at)) for each in loop.batches)
        firsts = np.full(len(at), np.iinfo(np.int64).max)
        for each in loop.batches:
            np.minimum.at(firsts, each.parents, each.values)
        for each in loop.batches:
            lengths = (spans / counts)[each.parents]
            begins = at[each.parents] + (each.values - firsts[each.parents]) * lengths
            yield from self._within(each, begins, lengths)

    def _bytes(self, item: Step | Loop, passes: int) -> float:
        """What an item moves in all the passes of its batch."""
        if isinstance(item, Step):
            return passes * item.transfer.rows * item.transfer.row_bytes if item.transfer else 0
        if item not in self._loop_bytes:
            self._loop_bytes[item] = sum(
                self._bytes(inner, len(each.cores)) for each in item.batches for inner in each.items
            )
        return self._loop_bytes[item]
