"""A sparse matrix in compressed rows, times a dense one."""

from collections.abc import Iterator

import attrs
import numpy as np

from tilecore.operators.irregular import CSR_MATMUL
from tilecore.plugin import (
    Decline,
    Graph,
    Hardware,
    Plan,
    Shapes,
    ceil_div,
    itemsize,
    widened,
)
from tilecore.strategies.agreement import at_least, equal, within
from tilecore.strategies.gather.csr.kernel import csr_kernel
from tilecore.strategies.gather.csr.planner import CsrFacts, CsrMatmulData, csr_sizes, plan_csr
from tilecore.strategies.gather.sums import fuse_sums
from tilecore.strategies.gather.tiles import (
    Indexed,
    RowSettings,
    buffers_of,
    indexed_anchor,
    strip_contradictions,
)
from tilecore.strategies.matrix_tiles import (
    Fuser,
)


class SparseRows(Indexed[CsrFacts, RowSettings, CsrMatmulData]):
    """Equal shares of nonzeros and row ends, so that empty and very long rows keep the balance.

    validate the offsets; clear the sums
    barrier
    search the offsets for where this core's share begins
    for tile of the path in this core's share:       # the last may be short
        find the row of each nonzero
        for strip of columns: load the dense rows; scale them; add each to its row's sums
    barrier
    add each core's share of its first row to that row, in order
    barrier
    load the sums; store
    """

    name = "gather.csr"
    record = CsrMatmulData
    settings = RowSettings
    plan = staticmethod(plan_csr)
    kernel = staticmethod(csr_kernel)

    def match(self, graph: Graph, hw: Hardware, config: RowSettings) -> CsrFacts:
        anchor = indexed_anchor(graph, CSR_MATMUL)
        fuser = Fuser(graph, hw, config.compute, np.less_equal, np.where, staged=True)
        values, columns, offsets, dense = anchor.operands
        if offsets.kind != "input":
            raise Decline(f"the offsets must be an input, not the result of {offsets.op.name}")
        if offsets.dtype not in ("int32", "int64"):
            raise Decline(f"offsets must be int32 or int64, not {offsets.dtype}")
        size, sum_bytes = itemsize(anchor.dtype), itemsize(widened(anchor.dtype))
        of_steps = [("column block", itemsize(columns.dtype), True), ("weights", sum_bytes, False)]
        factors = fuser.before(values, values.dtype, "value", ("value block", size, True))
        picks = fuser.before(columns, columns.dtype, "column", *of_steps)
        rows, after = fuser.before(dense, dense.dtype, "dense"), fuse_sums(fuser, anchor)
        return CsrFacts(
            values=factors,
            columns=picks,
            dense=rows,
            after=after,
            loads=fuser.loads,
            buffers=buffers_of([rows, after], [factors, picks]),
            offsets=offsets,
            offsets_at=graph.inputs.index(offsets),
            offset_bytes=itemsize(offsets.dtype),
            element_bytes=size,
            sum_bytes=sum_bytes,
        )

    def contradictions(self, plan: Plan[CsrMatmulData], facts: CsrFacts) -> Iterator[str]:
        r = plan.data
        yield from strip_contradictions(plan)
        yield from at_least(r, flat_run=1)
        yield from equal(r, tiles=ceil_div(r.rows + r.nonzeros, r.tile_indices))
        yield from within(r, path_cores=(min(1, r.tiles), min(r.tiles, r.used_cores)))

    def expected_sizes(self, shapes: Shapes, facts: CsrFacts) -> dict[str, object]:
        return attrs.asdict(csr_sizes(shapes, facts))

    def describe(self, r: CsrMatmulData, facts: CsrFacts) -> Iterator[str]:
        yield (
            f"{r.nonzeros} nonzeros and {r.rows} row ends make {r.tiles} tiles of "
            f"{r.tile_indices} steps, on {r.path_cores} cores"
        )
        yield f"dense rows of {r.inner} are taken in strips of {r.tile_columns}"
        yield "workspace holds the sums, and a carry for each core"
