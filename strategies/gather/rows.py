"""Tiles of rows that each have an index: the settings and the budget that the family shares."""

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    VectorSettings,
    align_down,
    align_up,
    ceil_div,
    setting,
)

LONG_ROW = 2048  # bytes; a transfer of this much runs near full speed
TRANSFER_COST = 512  # bytes that could move in the time that one transfer takes to start


@attrs.frozen
class IndexedSettings(VectorSettings):
    tile_indices: int | None = setting(None, "indices in a tile")
    n_buffer_num: int = setting(2, "copies of each buffer that is loaded or stored", high=2)


@attrs.frozen
class RowSettings(IndexedSettings):
    tile_columns: int | None = setting(None, "elements of a row in a tile")


@attrs.frozen
class Budget:
    """What a tile costs in UB, with every copy of every buffer."""

    ub_bytes: int
    lanes: int  # elements that fill whole blocks in every buffer of rows
    element_bytes: int
    index_lanes: int  # the same two for the buffers that have an entry for each index
    index_bytes: int
    fixed_bytes: int


def lanes_of(hw: Hardware, element_bytes: int) -> int:
    return max(1, hw.block_bytes // element_bytes)


def tile_bytes(budget: Budget, indices: int, elements: int) -> int:
    return (
        align_up(elements, budget.lanes) * budget.element_bytes
        + align_up(indices, budget.index_lanes) * budget.index_bytes
        + budget.fixed_bytes
    )


def most_elements(budget: Budget, indices: int) -> int:
    """How many elements fit beside these indices, in whole blocks."""
    spare = max(0, budget.ub_bytes - tile_bytes(budget, indices, 0))
    return align_down(spare // budget.element_bytes, budget.lanes)


def most_indices(budget: Budget, pitch: int) -> int:
    """How many indices fit, each with a row of `pitch` elements."""
    spare = max(0, budget.ub_bytes - budget.fixed_bytes)
    indices = spare // (pitch * budget.element_bytes + budget.index_bytes)
    while indices > 0 and tile_bytes(budget, indices, indices * pitch) > budget.ub_bytes:
        indices -= 1
    return indices


def strip_width(budget: Budget, columns: int, strips: int, config: RowSettings) -> int:
    """The width that cuts `columns` evenly into `strips`, or into more if a tile would not fit."""
    if config.tile_columns is not None:
        return config.tile_columns
    indices = 1 if config.tile_indices is None else config.tile_indices
    widest = max(budget.lanes, align_down(most_elements(budget, indices) // indices, budget.lanes))
    pieces = align_up(max(1, ceil_div(columns, widest)), strips)
    return max(1, min(columns, align_up(ceil_div(columns, pieces), budget.lanes)))


def require_fit(budget: Budget, indices: int, pitch: int) -> None:
    if indices > most_indices(budget, pitch):
        if most_indices(budget, pitch) > 0:
            raise Decline(
                f"tile_indices is {indices}, but with rows of {pitch} elements the most that fit "
                f"{budget.ub_bytes} bytes of UB is {most_indices(budget, pitch)}"
            )
        raise Decline(
            f"one row of {pitch} elements needs {tile_bytes(budget, 1, pitch)} bytes of UB, but "
            f"there are {budget.ub_bytes}; the longest that fits has {most_elements(budget, 1)}"
        )
