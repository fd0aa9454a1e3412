"""The record and the settings of the matmul family."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import Settings, c_field, setting

BATCH_AXES = 6
MOST_SLICES = 4096
WIDEST_BAND = 65535
RESIDENTS = ("none", "a", "b")
NO_BIAS, BY_TABLE, BY_PRODUCT = range(3)
NEITHER, A_RESIDENT, B_RESIDENT = range(3)


def key_for(slices: int, resident: int) -> int:
    """Bit 0 says that K is split, and the bits above it which operand stays in L1."""
    return int(slices > 1) + 2 * resident


@attrs.frozen
class MatmulTilingData:
    """The fields up to `dbL0C` mean what those of the vendor's TCubeTiling do."""

    M: int = c_field("int64", doc="rows of the product, with any batch that is merged into them")
    N: int = c_field("int64", doc="columns of the product")
    Ka: int = c_field("int64", doc="the inner size in A")
    Kb: int = c_field("int64", doc="the inner size in B")
    singleCoreM: int = c_field("int64", doc="rows of the largest work item")
    singleCoreN: int = c_field("int64", doc="columns of the largest work item")
    singleCoreK: int = c_field("int64", doc="the inner size of the largest work item")
    BatchNum: int = c_field("int64", doc="products in the batch")
    usedCoreNum: int = c_field("int32", doc="blocks")
    baseM: int = c_field("int32", doc="rows of a tile: bm")
    baseN: int = c_field("int32", doc="columns of a tile: bn")
    baseK: int = c_field("int32", doc="the inner size of a block in L0: bk0")
    depthA1: int = c_field("int32", doc="L0 blocks of A that L1 holds, in all copies")
    depthB1: int = c_field("int32", doc="L0 blocks of B that L1 holds, in all copies")
    stepKa: int = c_field("int32", doc="L0 blocks in one load of A; the last may be short")
    stepKb: int = c_field("int32", doc="L0 blocks in one load of B")
    isBias: int = c_field("int32", doc="a bias starts the sums: 1 by the table, 2 by a product")
    iterateOrder: int = c_field("int32", doc="0: bands of rows, along M first; 1: of columns")
    dbL0A: int = c_field("int32", doc="copies of the buffer in L0A")
    dbL0B: int = c_field("int32", doc="copies of the buffer in L0B")
    dbL0C: int = c_field("int32", doc="copies of the buffer in L0C")
    l1K: int = c_field("int32", doc="the inner size of a load into L1: bk")
    splitK: int = c_field("int32", doc="slices of the inner axis")
    swizzle: int = c_field("int32", doc="tiles across a band")
    resident: int = c_field("int32", doc="what stays in L1 whole: 0 neither, 1 A, 2 B")
    ubM: int = c_field("int32", doc="rows that a vector core takes at once; 0 if it has no work")
    ubN: int = c_field("int32", doc="columns that it takes at once")
    batchDims: Sequence[int] = c_field("int64", BATCH_AXES, doc="the batch, with like axes joined")
    inputDims: Sequence[Sequence[int]] = c_field(
        "int64",
        "inputs",
        BATCH_AXES + 2,
        doc="the sizes of A, B and the epilogue's tensors along the batch, M and N; 1 to broadcast",
    )


@attrs.frozen
class FusedMatmulTilingData:
    """The axes are those of the batch, M, N, and the inner axis as groups of equal size."""

    dims: Sequence[Sequence[int]] = c_field(
        "int64", "products", BATCH_AXES + 4, doc="the sizes of each product"
    )
    offsets: Sequence[int] = c_field(
        "int64", "accesses", doc="where the inputs of each product start, and then its outputs"
    )
    strides: Sequence[Sequence[int]] = c_field(
        "int64", "accesses", BATCH_AXES + 4, doc="their strides; 0 to broadcast"
    )
    usedCoreNum: int = c_field("int32", doc="blocks")
    baseM: int = c_field("int32", doc="rows of a tile: bm")
    baseN: int = c_field("int32", doc="columns of a tile: bn")
    baseK: int = c_field("int32", doc="the inner size of a block in L0: bk0")
    l1K: int = c_field("int32", doc="the inner size of a load into L1: bk")
    splitK: int = c_field("int32", doc="slices of the inner axis")
    dbL0C: int = c_field("int32", doc="copies of the buffer in L0C")
    iterateOrder: int = c_field("int32", doc="0: bands of rows, along M first; 1: of columns")
    swizzle: int = c_field("int32", doc="tiles across a band")
    resident: int = c_field("int32", doc="what stays in L1 whole: 0 neither, 1 A, 2 B")
    isBias: int = c_field("int32", doc="a bias starts the sums: 1 by the table, 2 by a product")
    computeFirst: int = c_field("int32", doc="1 if prologues fill workspace, before a barrier")
    transA: int = c_field("int32", doc="1 if A is loaded along M")
    transB: int = c_field("int32", doc="1 if B is loaded along K")
    ubM: int = c_field("int32", doc="rows that a vector core takes at once; 0 if it has no work")
    ubN: int = c_field("int32", doc="columns that it takes at once")


AnyRecord = MatmulTilingData | FusedMatmulTilingData


@attrs.frozen
class MatmulSettings(Settings):
    bm: int | None = setting(None, "rows of a tile, in L1 and L0C")
    bn: int | None = setting(None, "columns of a tile, in L1 and L0C")
    bk: int | None = setting(None, "the inner size of a load into L1")
    bk0: int | None = setting(None, "the inner size of a block in L0A and L0B")
    split_k: int | None = setting(
        None, "slices of the inner axis, summed in order", high=MOST_SLICES
    )
    use_double_buffer: bool | None = setting(
        None, "two copies of each buffer; on, unless no blocks would then fit", kind=bool
    )
    swizzle: int | None = setting(
        None,
        "tiles across a band of the grid; 0 or 1 walks it line by line",
        low=0,
        high=WIDEST_BAND,
    )
    resident: str | None = setting(None, "the operand that stays in L1 whole", choices=RESIDENTS)
