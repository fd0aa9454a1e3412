"""How a transfer maps to the chip's copy instructions, and which memories are linked."""

from collections.abc import Sequence
from typing import Literal

import attrs

from tilecore.device.log import Pipe, Region, Transfer
from tilecore.values.arith import ceil_div, product
from tilecore.values.dtypes import itemsize, stored_bytes
from tilecore.values.hardware import Dma, Hardware

GLOBAL = "global"
Mode = Literal["read", "write", "accumulate"]


@attrs.frozen
class Axis:
    size: int
    stride: int  # in the tensor
    pitch: int  # in the buffer


def fill_pipe(memory: str) -> Pipe:
    """The pipe that fills a buffer in this memory."""
    pipes: dict[str, Pipe] = {"ub": "V", "reg": "S", "l1": "MTE2", "l0c": "M"}
    return pipes.get(memory, "MTE1")


def pipe_between(source: str, target: str, dma: Dma) -> Pipe | None:
    """The pipe that copies from one memory to another, if the chip has one."""
    links: dict[tuple[str, str], Pipe] = {
        (GLOBAL, "ub"): "MTE2",
        (GLOBAL, "l1"): "MTE2",
        (GLOBAL, "reg"): "S",
        ("ub", GLOBAL): "MTE3",
        ("ub", "ub"): "V",
        ("reg", "ub"): "V",
        ("ub", "reg"): "S",
        ("l1", "l0a"): "MTE1",
        ("l1", "l0b"): "MTE1",
        ("l1", "bias"): "MTE1",
        ("bias", "l0c"): "M",
    }
    if dma.l0c_to_global:
        links |= {("l0c", GLOBAL): "FIX", ("l0c", "l1"): "FIX"}
    if dma.cube_ub_link:
        links |= {("l0c", "ub"): "FIX" if dma.l0c_to_global else "V", ("ub", "l1"): "MTE3"}
    if dma.cube_ub_link and not dma.l0c_to_global:
        links["ub", "l0c"] = "V"
    return links.get((source, target))


def merged_axes(region: Region, strides: Sequence[int]) -> list[Axis]:
    """The walk, with neighbours joined where both sides are contiguous. The last is one row."""
    axes = [Axis(1, 1, 1)]
    for size, stride, pitch in reversed(list(zip(region.shape, strides, region.strides))):
        inner = axes[-1]
        if size == 1:
            continue
        if (stride, pitch) == (inner.size * inner.stride, inner.size * inner.pitch):
            axes[-1] = Axis(size * inner.size, inner.stride, inner.pitch)
        else:
            axes.append(Axis(size, stride, pitch))
    return axes[::-1]


def rows_aligned(axes: Sequence[Axis], region: Region, hw: Hardware) -> bool:
    """Whether every row begins on a block of the buffer."""
    width = itemsize(region.dtype)
    return all(axis.pitch * width % hw.block_bytes == 0 for axis in axes[:-1])


def misalignment(axes: Sequence[Axis], region: Region, mode: Mode, hw: Hardware) -> str | None:
    """Why the chip cannot address this side of a transfer, if it cannot."""
    if region.memory == "reg":
        return None
    start = stored_bytes(region.start, region.dtype, region.memory)
    if start % hw.block_bytes:
        return f"starts at byte {start}, which is not a multiple of {hw.block_bytes}"
    if region.memory != "ub" or rows_aligned(axes, region, hw):
        return None
    is_dense = region.stop - region.start == product(region.shape)
    if (mode == "read" and hw.dma.nddma_axes) or (hw.dma.compact_rows and is_dense):
        return None
    pitches = [axis.pitch * itemsize(region.dtype) for axis in axes[:-1]]
    return f"has rows {pitches} bytes apart, but each must start on {hw.block_bytes} bytes"


def describe(
    tensor: str, width: int, mode: Mode, axes: Sequence[Axis], region: Region, hw: Hardware
) -> tuple[Transfer, str | None]:
    """The transfer of `width`-byte elements, and the DMA limit that makes it split, if one does."""
    dma, outer, row_bytes = hw.dma, axes[:-1], axes[-1].size * width
    rows = product([axis.size for axis in outer])
    instructions, excess = ceil_div(row_bytes, dma.max_row_bytes), None
    if instructions > 1:
        excess = f"a row of {row_bytes} bytes exceeds the limit of {dma.max_row_bytes}"
    plain = rows_aligned(axes, region, hw) and len(outer) < 2 and all(a.stride for a in outer)
    if mode == "read" and dma.nddma_axes and region.memory == "ub" and not plain:
        instructions *= product([axis.size for axis in axes[: -dma.nddma_axes]])
    elif outer:
        # One instruction walks the longest axis; the kernel loops over the others.
        longest = max(outer, key=lambda axis: axis.size)
        gap = longest.stride * width - row_bytes
        at_once = dma.max_rows
        if longest.size > at_once:
            excess = f"{longest.size} rows exceed the limit of {dma.max_rows}"
        if gap > dma.max_gap_bytes:
            excess = f"a gap of {gap} bytes exceeds the limit of {dma.max_gap_bytes}"
        if gap > dma.max_gap_bytes or (gap < 0 and not dma.nddma_axes):
            at_once = 1
        instructions *= rows // longest.size * ceil_div(longest.size, at_once)
    box = tuple((axis.size, axis.stride) for axis in axes)
    return Transfer(tensor, mode, box, rows, row_bytes, instructions), excess
