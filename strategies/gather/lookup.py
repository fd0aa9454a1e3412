"""What both strategies for `np.take` share.

They see the table as (outer, rows, inner), and the output as (outer, count, inner).
"""

from collections.abc import Iterator
from typing import TypeVar

import attrs

from tilecore.plugin import (
    TAKE,
    Graph,
    Hardware,
    Shapes,
    c_field,
    itemsize,
    product,
)
from tilecore.strategies.gather.tiles import (
    Indexed,
    IndexedFacts,
    IndexedSettings,
    buffers_of,
    fuse_indices,
    indexed_anchor,
    require_whole,
)
from tilecore.strategies.matrix_tiles import Fused, Fuser, MatrixData, broadcast_runs, output_shape


@attrs.frozen
class LookupData(MatrixData):
    outer: int = c_field("int64", doc="tables: the product of the axes before the indexed one")
    rows: int = c_field("int64", doc="rows of a table")
    inner: int = c_field("int64", doc="elements in a row")
    count: int = c_field("int64", doc="indices")
    used_cores: int = c_field("uint32")
    n_buffer_num: int = c_field("uint32", doc="copies of each buffer that is loaded or stored")
    tile_indices: int = c_field("uint32", doc="indices in a tile")
    pitch: int = c_field("uint32", doc="elements from one row of a tile to the next, in UB")


@attrs.frozen
class LookupFacts(IndexedFacts):
    table: Fused
    after: Fused


@attrs.frozen
class LookupSizes:
    outer: int
    rows: int
    inner: int
    count: int
    broadcast_runs: list[list[int]]


def lookup_sizes(shapes: Shapes, facts: LookupFacts) -> LookupSizes:
    table, indices = facts.table.shape(shapes), facts.indices.shape(shapes)
    outer, inner = product(table[: facts.start]), product(table[facts.stop :])
    rows, count = product(table[facts.start : facts.stop]), product(indices)
    fulls = [table, indices, output_shape(shapes, outer * count * inner)]
    runs: list[list[int]] = []
    if facts.loads > 0:
        require_whole(shapes, facts.table, outer * rows * inner)
        runs = broadcast_runs(shapes, [facts.table, facts.indices, facts.after], fulls)
    return LookupSizes(outer, rows, inner, count, runs)


S = TypeVar("S", bound=IndexedSettings)
R = TypeVar("R", bound=LookupData)


class Lookup(Indexed[LookupFacts, S, R]):
    picks_in_ub = False

    def match(self, graph: Graph, hw: Hardware, config: S) -> LookupFacts:
        anchor, fuser = (
            indexed_anchor(graph, TAKE),
            Fuser(graph, hw, config.compute, staged=self.picks_in_ub),
        )
        table, indices = anchor.operands
        size = itemsize(table.dtype)
        picked = fuser.before(table, table.dtype, "table", ("picked rows", size, True))
        block, after = fuse_indices(fuser, indices), fuser.after(anchor, anchor.dtype)
        return LookupFacts(
            table=picked,
            indices=block,
            after=after,
            loads=fuser.loads,
            buffers=buffers_of([picked, after], [block]),
            start=anchor.params["start"],
            stop=anchor.params["stop"],
            element_bytes=size,
        )

    def expected_sizes(self, shapes: Shapes, facts: LookupFacts) -> dict[str, object]:
        return attrs.asdict(lookup_sizes(shapes, facts))

    def describe(self, r: R, facts: LookupFacts) -> Iterator[str]:
        yield f"{r.count} indices pick from a table of {[r.outer, r.rows, r.inner]}, along axis 1"
