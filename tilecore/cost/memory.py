"""The memory that all cores share: which bytes come from HBM, and which from L2.

L2 starts cold, unless the kernel runs within a model. It keeps what was touched within some span of
time, the longest span whose data fits (Denning's working set), so a tile that is read again later
than that comes from HBM again.
"""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import attrs
import numpy as np

from tilecore.cost.orders import Orders
from tilecore.cost.reuse import reuse_gaps
from tilecore.cost.work import Move
from tilecore.device.log import Log, Step
from tilecore.values.dtypes import Array, stored_bytes
from tilecore.values.hardware import Hardware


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


def cold_share(footprint: float, hw: Hardware) -> float:
    """Within a model, the share of a kernel's data that is not in L2 when it starts.

    The kernels before it have left their results there. So the smaller its inputs, the more of them
    are still there, and what it writes to other addresses pushes as much out to HBM.
    """
    return min(1.0, footprint / max(1.0, hw.l2_bytes * hw.costs.warm_share))


def memory_us(moved: float, missed: float, hw: Hardware) -> float:
    """The time for `moved` bytes, of which `missed` reach HBM."""
    hbm, l2 = hw.costs.hbm_gb_per_s, max(hw.costs.l2_gb_per_s, hw.costs.hbm_gb_per_s)
    return (missed / hbm + max(0.0, moved - missed) / l2) / 1000


class Memory:
    def __init__(self, log: Log, orders: Orders, in_model: bool) -> None:
        self._log, self._orders, self._in_model = log, orders, in_model
        self._moves: Counter[tuple[int, Move]] = Counter()
        self.read: Counter[str] = Counter()
        self.written: Counter[str] = Counter()
        self._indexed: set[str] = set()
        for step, batch, _ in log.steps():
            if step.transfer and (move := self._move(step)):
                name, count = step.transfer.tensor, batch.passes
                self._moves[step.phase, move] += count
                (self.read if move.reads else self.written)[name] += count * move.bytes
                if step.transfer.indexed:
                    self._indexed.add(name)
        self._distinct = {}
        for name, tensor in log.tensors.items():
            size, touched = (
                stored_bytes(tensor.size, tensor.dtype),
                self.read[name] + self.written[name],
            )
            # A source's log does not say which of its loads go by indices.
            whole = tensor.read_whole and name not in self._indexed and not log.synchronised
            self._distinct[name] = size if whole else min(size, touched)

    def _misses(self, hw: Hardware) -> tuple[dict[str, float], dict[str, float]]:
        """For each tensor, the shares of its reads and of its writes that reach HBM."""
        capacity = hw.l2_bytes * hw.costs.l2_share
        footprint = sum(self._distinct.values())
        spilled = spilled_share(footprint, capacity)
        absent = cold_share(footprint, hw) if self._in_model else 1
        evicted = max(spilled, absent * self._in_model)
        late = self._missed_again(capacity) if spilled else {}
        reads = {}
        for name, total in self.read.items():
            cold = 0 if name in self.written else self._distinct[name]
            share = spilled if name in self._indexed else late.get(name, 0)
            first = 1 if self._in_model and name in self._weights else absent
            reads[name] = (cold * first + max(0, total - cold) * share) / total
        written = self.written.items()
        return reads, {name: self._distinct[name] * evicted / total for name, total in written}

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

    @cached_property
    def _weights(self) -> set[str]:
        """What no recent kernel has touched: a table, or a weight or a KV cache for the cube."""
        if not self._log.launch.uses_cube:
            return self._indexed
        steps = [step for step, _, _ in self._log.steps() if step.writes]
        left, right = (
            {each.place for x in steps if x.writes[0].memory == memory for each in x.reads}
            for memory in ("l0a", "l0b")
        )
        loaded = (x for x in steps if x.writes[0].place in left - right)
        return self.read.keys() - {x.transfer.tensor for x in loaded if x.transfer}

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
        moves = {
            id(step): move
            for step, _, _ in (self._log.steps() if reused else ())
            if (move := self._move(step)) and move.tensor in reused
        }
        return reuse_gaps(self._log, moves) if moves else {}
