"""Which core and tile each pixel of a tensor's picture belongs to, for any number of tiles."""

from collections.abc import Sequence

import attrs
import numpy as np

from tilecore.device.boxes import Access
from tilecore.values.arith import product
from tilecore.values.dtypes import Array

_MOST_RUNS = 2_000_000
_PIXELS = (400, 900)


@attrs.frozen(eq=False)
class Runs:
    """Contiguous runs of a tensor, by their starts. They are all that lie before `limit`."""

    starts: Array
    stops: Array
    cores: Array
    tiles: Array
    limit: int

    def raster(self, rows: int, columns: int, pitch: int) -> tuple[Array, Array]:
        """The core and the tile at points spread over a corner of the tensor; -1 for none."""
        down, across = (
            ((np.arange(pixels) + 0.5) * (size / pixels)).astype(np.int64)
            for size, pixels in zip((rows, columns), _PIXELS)
        )
        elements = np.add.outer(down * pitch, across)
        at = np.searchsorted(self.starts, elements, "right") - 1
        inside = (at >= 0) & (elements < self.stops[at])
        return np.where(inside, self.cores[at], -1), np.where(inside, self.tiles[at], -1)


def runs_of(accesses: Sequence[Access], size: int) -> Runs:
    """The runs of the whole tensor, or of as much of its beginning as is quick to list."""
    limit = size
    while limit > 1 and sum(_count(access, limit) for access in accesses) > _MOST_RUNS:
        limit //= 2
    parts, numbered = [], 0
    for access in accesses:
        outer, length = _clipped(access, limit)
        chosen = np.flatnonzero(access.offsets < limit)
        starts = access.offsets[chosen]
        for count, stride in outer:
            starts = np.add.outer(starts, np.arange(count) * stride).ravel()
        tiles = np.repeat(chosen, product([count for count, _ in outer]))
        parts.append((starts, starts + length, access.cores[tiles], tiles + numbered))
        numbered += len(access.offsets)
    columns = [np.concatenate(column) for column in zip(*parts)]
    order = np.argsort(columns[0], kind="stable")
    starts, stops, cores, tiles = (column[order] for column in columns)
    return Runs(starts, stops, cores, tiles, limit)


def _clipped(access: Access, limit: int) -> tuple[list[tuple[int, int]], int]:
    """A box's outer axes, as far as they reach below `limit`, and the length of its runs."""
    axes = [axis for axis in access.box if axis[1]]
    length = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
    return [(min(count, limit // stride + 1), stride) for count, stride in axes], length


def _count(access: Access, limit: int) -> int:
    outer, _ = _clipped(access, limit)
    return int(np.count_nonzero(access.offsets < limit)) * product([count for count, _ in outer])
