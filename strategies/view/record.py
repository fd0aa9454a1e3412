"""The record, settings and facts of `view.strided`."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import FusedRegion, VectorSettings, c_field, setting

RANKS = (4, 8, 16, 32)  # of the record's arrays, by tiling key


@attrs.frozen
class ViewTilingData:
    """Accesses are listed section by section: its loads, its scalars and then its stores."""

    used_cores: int = c_field("int64")
    n_buffer_num: int = c_field("int64", doc="copies of each buffer that is loaded or stored")
    buffer_elements: int = c_field("int64", doc="elements in each buffer of the schedule")
    in_bytes: int = c_field("int64", doc="the buffer that windows are loaded into")
    out_bytes: int = c_field("int64", doc="the buffer that windows are stored from")
    shapes: Sequence[Sequence[int]] = c_field("int64", "sections", "axes", doc="on merged axes")
    tiles: Sequence[Sequence[int]] = c_field("int64", "sections", "axes")
    row_axes: Sequence[int] = c_field("int64", "sections", doc="the first axis of a row in UB")
    first_cores: Sequence[int] = c_field("int64", "sections", doc="the core of the first tile")
    offsets: Sequence[int] = c_field("int64", "accesses")
    strides: Sequence[Sequence[int]] = c_field("int64", "accesses", "axes")
    widths: Sequence[int] = c_field(
        "int64", "accesses", doc="elements that its window holds for each index; 0 if it has none"
    )
    leads: Sequence[int] = c_field(
        "int64", "accesses", doc="which of those is its own; the access with 0 moves the window"
    )
    run_strides: Sequence[int] = c_field(
        "int64", "accesses", doc="the longest stride within a row of its window"
    )
    pitches: Sequence[Sequence[int]] = c_field(
        "int64", "accesses", "axes", doc="its strides within its window"
    )
    places: Sequence[int] = c_field(
        "int64", "accesses", doc="the element of the buffer at which its window starts"
    )


@attrs.frozen
class ViewSettings(VectorSettings):
    tile_elements: int | None = setting(None, "the most elements in a tile")
    n_buffer_num: int = setting(2, "copies of each buffer that is loaded or stored", high=2)


@attrs.frozen
class Operand:
    """An access as one section uses it."""

    position: int  # among the graph's inputs, or among its outputs
    tensor: int  # equal for accesses of one tensor
    dtype: str
    element_bytes: int
    is_output: bool
    is_scalar: bool


@attrs.frozen
class Section:
    """Outputs of one shape, and the work that ends in them."""

    region: FusedRegion
    start: int  # its part of `ViewFacts.operands`, and of the record's accesses
    stop: int


@attrs.frozen
class ViewFacts:
    sections: tuple[Section, ...]
    operands: tuple[Operand, ...]
    shared: FusedRegion  # has buffers that are enough for any section
    block_bytes: int
    followers: tuple[int, ...]  # the stores that go to the same tensor as the store before them
    planes: int  # the most stores of a section that has one of those

    def operands_of(self, section: Section) -> tuple[Operand, ...]:
        return self.operands[section.start : section.stop]
