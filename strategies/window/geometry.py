"""Where the windows of pooling, filtering and convolution lie. Planners and kernels share it.

All three see their input as (batch, groups, channels, height, width) and their output as
(batch, groups, filters, height, width). Pooling and filtering have a group for each channel.
"""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Shapes,
    align_up,
    broadcast_shape,
    c_field,
    ceil_div,
    product,
    with_rank,
)

BATCH, GROUPS, FILTERS, HEIGHT, WIDTH = range(5)
TOO_LARGE = 2**31  # more elements than any on-chip memory holds


@attrs.frozen
class WindowTilingData:
    """The fields that the records of these strategies begin with."""

    input_shape: tuple[int, ...] = c_field(
        "int64", 5, doc="batch, groups, channels in a group, height, width"
    )
    output_shape: tuple[int, ...] = c_field(
        "int64", 5, doc="batch, groups, filters in a group, height, width"
    )
    kernel_shape: tuple[int, ...] = c_field("int64", 2, doc="taps down and across a window")
    tile_shape: tuple[int, ...] = c_field("int64", 5, doc="a full tile of the output")
    operand_shapes: Sequence[Sequence[int]] = c_field(
        "int64", "operands", 4, doc="NCHW, for each tensor that is fused", when="operands"
    )
    input_cnt: int = c_field("int64", doc="elements in the input")
    taps: int = c_field("int64", doc="taps in a window")
    total_tiles: int = c_field("int64", doc="tiles; each core takes consecutive ones")
    block_num: int = c_field("int32", doc="cores used")
    n_buffer_num: int = c_field("int32", doc="copies of each buffer that is loaded or stored")


@attrs.frozen(kw_only=True)
class Geometry:
    """An operator's attributes, and the positions of its tensors among the inputs."""

    images: tuple[int, ...]  # what the image is made from
    weights: int  # -1 for pooling
    operands: tuple[int, ...]  # of the epilogue
    image_operands: tuple[int, ...]  # of a prologue that reads several tensors
    kernel: tuple[int, ...]  # of pooling; weights bring their own
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]  # top, left, bottom, right
    ceil_mode: bool
    causal: bool  # a filter: one row of taps, flipped, that all channels share
    groups: int  # 0 for one to each channel


@attrs.frozen
class Slide:
    """A window's way along one axis of `size` elements, which has pads `before` and `after`."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int


@attrs.frozen
class Sizes:
    """One problem, in the five axes."""

    source: tuple[int, ...]
    result: tuple[int, ...]
    down: Slide
    across: Slide


def span(slide: Slide, outputs: int, taps: int) -> int:
    """The input elements under so many neighbouring outputs and taps."""
    return (outputs - 1) * slide.stride + (taps - 1) * slide.dilation + 1


def slide_along(axis: int, size: int, taps: int, geometry: Geometry) -> Slide:
    before = taps - 1 if geometry.causal else geometry.pads[axis]
    after = geometry.pads[2 + axis]
    return Slide(size, taps, geometry.strides[axis], geometry.dilations[axis], before, after)


def places(slide: Slide, ceil_mode: bool) -> int:
    """The outputs along an axis. In `ceil_mode` the last may overhang, but not start in the pad."""
    slack = slide.before + slide.size + slide.after - span(slide, 1, slide.taps)
    if not ceil_mode:
        return slack // slide.stride + 1
    last = ceil_div(slack, slide.stride)
    return last if last * slide.stride >= slide.before + slide.size else last + 1


def sizes_from(
    source: Sequence[int], filters: int, kernel: Sequence[int], geometry: Geometry
) -> Sizes:
    down = slide_along(0, source[HEIGHT], kernel[0], geometry)
    across = slide_along(1, source[WIDTH], kernel[1], geometry)
    height = places(down, geometry.ceil_mode)
    width = places(across, geometry.ceil_mode)
    result = [source[BATCH], source[GROUPS], filters, height, width]
    return Sizes(tuple(source), tuple(result), down, across)


def sizes_of(shapes: Shapes, geometry: Geometry) -> Sizes:
    """Raises `Decline` if the epilogue broadcasts the windows' results to a larger shape."""
    image = as_nchw(broadcast_shape([shapes.inputs[position] for position in geometry.images]))
    kernel = list(geometry.kernel)
    groups = image[1]
    channels = 1
    filters = 1
    if geometry.weights >= 0:
        weights = with_rank(shapes.inputs[geometry.weights], 4)
        kernel = [weights[2], weights[3]]
        if geometry.groups > 0:
            groups = geometry.groups
            channels = weights[1]
            filters = weights[0] // groups
    source = [image[0], groups, channels, image[2], image[3]]
    sizes = sizes_from(source, filters, kernel, geometry)
    for shape in shapes.outputs:
        if product(shape) != product(sizes.result):
            raise Decline(
                f"the windows give {product(sizes.result)} elements, "
                f"and it cannot fuse an output of {product(shape)}"
            )
    return sizes


def as_nchw(shape: Sequence[int]) -> list[int]:
    """Four axes, of which the first stands for all before the last three."""
    full = with_rank(shape, 4)
    return [product(full[: len(full) - 3]), *full[len(full) - 3 :]]


def operand_shapes(shapes: Shapes, geometry: Geometry, sizes: Sizes) -> list[list[int]]:
    found = [as_nchw(shapes.inputs[position]) for position in geometry.operands]
    found += [as_nchw(shapes.inputs[position]) for position in geometry.image_operands]
    for shape in found:
        if shape[0] != 1 and shape[0] != sizes.result[BATCH]:
            raise Decline("before the last three axes, an operand broadcasts along all or none")
    return found


def clipped(tile: Sequence[int], sizes: Sizes) -> list[int]:
    """A tile that is no larger than the output, and not empty."""
    return [max(1, min(tile[axis], sizes.result[axis])) for axis in range(5)]


def times(a: int, b: int) -> int:
    """A buffer's size. It stops at `TOO_LARGE`, so that every budget fits int64."""
    if a < TOO_LARGE and b < TOO_LARGE and a * b < TOO_LARGE:
        return a * b
    return min(TOO_LARGE, min(a, TOO_LARGE) * min(b, TOO_LARGE))


def pitches_of(shape: Sequence[int], strides: Sequence[int], lanes: int) -> list[int]:
    """The strides in UB for a box of a tensor: dense where the tensor is, then on whole blocks."""
    pitches = [0] * len(shape)
    pitch = 1
    dense = True
    for axis in range(len(shape) - 1, -1, -1):
        if dense and shape[axis] > 1 and strides[axis] != pitch:
            dense = False
            pitch = align_up(pitch, lanes)
        pitches[axis] = pitch
        pitch *= shape[axis]
    return pitches


def room_for(shape: Sequence[int], strides: Sequence[int], lanes: int) -> int:
    """The elements that such a box takes."""
    return align_up(shape[0] * pitches_of(shape, strides, lanes)[0], lanes)
