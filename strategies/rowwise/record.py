"""The record, the settings and the compile-time facts that the row-wise strategies share."""

from collections.abc import Mapping, Sequence

import attrs

from tilecore.plugin import VectorSettings, c_field, setting
from tilecore.strategies.rowwise.steps import Sweep

MAX_RANK = 8  # after alike axes are joined


@attrs.frozen
class RowwiseTilingData:
    rows: int = c_field("int64", doc="rows in all: the product of the axes that are kept")
    row_length: int = c_field("int64", doc="elements in a row: the product of the reduced axes")
    row_tiles: int = c_field("int64", doc="tiles that the rows are cut into")
    chunks: int = c_field("int64", doc="chunks that a row is cut into")
    splits: int = c_field("int32", doc="cores that share each tile of rows")
    used_cores: int = c_field("int32", doc="cores used")
    n_buffer_num: int = c_field("int32", doc="copies of each buffer that is loaded or stored")
    keep_parameters: int = c_field("int32", doc="1 if inputs that all rows share stay whole in UB")
    rank: int = c_field("int32", doc="axes in use")
    folded: Sequence[int] = c_field("uint8", MAX_RANK, doc="1 for an axis that is reduced")
    tile: Sequence[int] = c_field("int32", MAX_RANK, doc="the shape of a full tile")
    shape: Sequence[int] = c_field("int64", MAX_RANK, doc="the shape that is tiled")
    tensor_shapes: Sequence[Sequence[int]] = c_field(
        "int64", "tensors", MAX_RANK, doc="each input's and output's shape, on the same axes"
    )
    tensor_offsets: Sequence[int] = c_field(
        "int64", "tensors", doc="where each of those starts in its tensor", when="views"
    )
    tensor_strides: Sequence[Sequence[int]] = c_field(
        "int64", "tensors", MAX_RANK, doc="and its strides there", when="views"
    )
    staging_bytes: int = c_field(
        "int32", doc="UB for transfers that rearrange a tile", when="views"
    )


@attrs.frozen
class RowwiseSettings(VectorSettings):
    tile_rows: int | None = setting(None, "rows in a tile")
    chunk: int | None = setting(None, "elements of each row in a tile")
    splits: int | None = setting(None, "cores that share each row", high=65535)
    n_buffer_num: int | None = setting(
        None, "copies of each buffer that is loaded or stored; 2 where they fit", high=2
    )
    keep_parameters: bool | None = setting(
        None, "hold inputs that all rows share, such as gamma, whole in UB", kind=bool
    )


@attrs.frozen(eq=False)
class RowwiseFacts:
    """Tensors are listed with the inputs first. The kernel alone reads the last four fields."""

    folded: tuple[int, ...]  # 1 for each folded axis, at the graph's rank
    inputs: int
    main: int  # the input that is likeliest to have the whole shape
    tensor_bytes: tuple[int, ...]  # of an element; 0 for an input whose values nothing uses
    dropped: tuple[int, ...]  # 1 for a tensor whose shape leaves the folded axes out
    single: tuple[int, ...]  # the positions of the inputs that must have one element
    feeds: tuple[int, ...]  # for each fold, and in it each input: 1 if it makes the fold's terms
    temp_bytes: tuple[int, ...]  # an element of each buffer for tile-sized values
    statistic_bytes: tuple[int, ...]  # of each for per-row values
    partial_bytes: tuple[int, ...]  # and of each for partial results
    shared_bytes: tuple[int, ...]  # of those partial results that cores exchange
    row_bytes: int  # the least UB that an element of a tile takes
    least_scratch: int  # bytes without which the chip cannot take some step
    ample_scratch: int  # and with which the steps go at full speed
    in_chunks: bool
    has_views: bool
    loose: tuple[int, ...]  # 1 for a tensor whose work meets no fold, so it may lie either way
    tensor_order: int  # how the buffers that are loaded or stored hold a tile
    temp_order: int  # and how the other tile-sized ones do
    block_bytes: int
    narrowest: int  # bytes of the smallest element that is loaded or stored
    lanes: int  # such elements in a block
    tensors: Mapping[str, str]  # dtypes, by name; several views of a tensor have marks
    buffers: Mapping[str, int]  # how each holds a tile, by name
    partials: Mapping[str, str]
    sweeps: tuple[Sweep, ...]
