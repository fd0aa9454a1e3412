"""Which of a step's many transfers the audit needs. Those left out cannot change its verdict."""

from collections.abc import Sequence

import numpy as np

from tilecore.device.log import Batch
from tilecore.kernel.launch import Tensor
from tilecore.values.dtypes import Array

_FEW_PASSES = 256


def deciding(batch: Batch, place: int, tensor: Tensor) -> tuple[Array, Array]:
    """Their offsets and their blocks.

    An input has only bounds to keep. A block may touch its workspace as often as it likes, but
    every store to an output counts.
    """
    if tensor.role == "output" or (batch.repeats is None and len(batch.cores) < _FEW_PASSES):
        return batch.transfers(place)
    return (_outermost if tensor.role == "input" else _distinct)(batch, place)


def _outermost(batch: Batch, place: int) -> tuple[Array, Array]:
    """The transfers at the lowest and the highest offsets, with their blocks."""
    cycle, slope = batch.cycle_at(place)
    if batch.repeats is not None:
        last = [cycle[0] + slope * (batch.repeats - 1)] if slope else []
        cycle = (*_reached(cycle, batch.repeats), *last)
    ends = [(each[at], at) for each in cycle for at in (each.argmin(), each.argmax())]
    offsets, entries = np.array(ends).T
    return offsets, batch.cores[entries]


def _distinct(batch: Batch, place: int) -> tuple[Array, Array]:
    """The transfers, but each only once for a block that repeats it."""
    cycle, slope = batch.cycle_at(place)
    if slope or batch.repeats is None:
        return _once(*batch.transfers(place))
    parts = [_once(each, batch.cores) for each in _reached(cycle, batch.repeats)]
    return _once(*map(np.concatenate, zip(*parts)))


def _reached(cycle: Sequence[Array], repeats: Array) -> list[Array]:
    """A stretch that ends before some offset of its cycle has its first offset there."""
    return [cycle[0], *(np.where(repeats > n, x, cycle[0]) for n, x in enumerate(cycle[1:], 1))]


def _once(offsets: Array, cores: Array) -> tuple[Array, Array]:
    for is_sorted in (False, True):  # most repeats follow each other, and need no sorting
        if is_sorted:
            order = np.lexsort((offsets, cores))
            offsets, cores = offsets[order], cores[order]
        changes = (offsets[1:] != offsets[:-1]) | (cores[1:] != cores[:-1])
        fresh = np.flatnonzero(np.append(True, changes))
        offsets, cores = offsets[fresh], cores[fresh]
    return offsets, cores
