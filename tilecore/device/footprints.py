"""Which regions and transfers share a byte. Ranges that only interleave by stride do not."""

from collections.abc import Container, Sequence
from functools import lru_cache

import numpy as np

from tilecore.device.boxes import Box, Rows, canonical, rows_at
from tilecore.device.log import Region
from tilecore.values.dtypes import itemsize


def byte_range(region: Region) -> tuple[int, int]:
    """Its first byte within its buffer, and one past its last."""
    width = itemsize(region.dtype)
    return region.lowest * width, region.stop * width


def byte_rows(region: Region, owner: int = 0) -> Rows:
    """Its runs of bytes within its memory, with `owner` in place of a core."""
    width = itemsize(region.dtype)
    box: Box = tuple((size, abs(by) * width) for size, by in zip(region.shape, region.strides))
    start = region.address + region.lowest * width
    return rows_at(canonical((*box, (width, 1))), np.array([start]), np.array([owner]))


@lru_cache(maxsize=4096)
def meet(one: Region, other: Region) -> bool:
    """Whether two regions of one buffer share a byte."""
    (start, stop), (low, high) = byte_range(one), byte_range(other)
    if start == low or not max(start, low) < min(stop, high):
        return start == low
    rows = byte_rows(one)
    return bool(byte_rows(other).overlap(rows.starts, rows.stops).any())


def meetings(parts: Sequence[Rows], writers: Container[int]) -> set[tuple[int, int]]:
    """Each pair of different owners whose rows overlap, and one of whom writes. The lower first."""
    columns = zip(*((each.starts, each.stops, each.cores) for each in parts))
    starts, stops, owners = map(np.concatenate, columns)
    order = np.argsort(starts, kind="stable")
    starts, stops, owners = starts[order], stops[order], owners[order]
    # Most rows of a tensor touch no other, and need no turn of the loop below.
    touching = np.append(starts[1:] < stops[:-1], False)
    touching[1:] |= starts[1:] < np.maximum.accumulate(stops)[:-1]
    pairs: set[tuple[int, int]] = set()
    reach: dict[int, int] = {}  # where the open rows of each owner end
    for start, stop, owner in zip(*(each[touching].tolist() for each in (starts, stops, owners))):
        reach = {other: end for other, end in reach.items() if end > start}
        rivals = reach if owner in writers else filter(writers.__contains__, reach)
        pairs.update((min(other, owner), max(other, owner)) for other in rivals if other != owner)
        reach[owner] = max(stop, reach.get(owner, 0))
    return pairs
