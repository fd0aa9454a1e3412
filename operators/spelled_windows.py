"""The rewrites of convolution and pooling that are written with sliding windows.

What they leave, such as the gradient of a filter, tiles as views, products and folds.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilecore.operators.window import avg_pool2d, conv2d, max_pool2d
from tilecore.plugin import FLOATS, Node, Rewrite, Site, neutral

_MOST_TAPS = 256  # a larger window is an image itself, as in the gradient of a filter
Loops = Sequence[Any]  # of `Site.loops`


class Slide(NamedTuple):
    """How the window moves along one axis, and what it covers there."""

    places: int = 1
    stride: int = 1
    taps: int = 1
    dilation: int = 1


class Bias(NamedTuple):
    node: Node
    loops: Loops  # of the product, along which it varies


def _slides(rank: int, outer: Loops, inner: Loops) -> list[Slide] | None:
    """For each axis of the image, from the loops of the result and those that are folded."""
    by_axis = [{loop.axis: (loop.passes, loop.step) for loop in own} for own in (outer, inner)]
    if sum(map(len, by_axis)) < len(outer) + len(inner):
        return None
    slides = [Slide(*by_axis[0].get(n, (1, 1)), *by_axis[1].get(n, (1, 1))) for n in range(rank)]
    return slides if all(min(each) > 0 for each in slides) else None


def _sliding_axes(slides: Sequence[Slide]) -> list[int]:
    return [axis for axis, each in enumerate(slides) if each.places > 1 and each.taps > 1]


def _image(
    site: Site, view: Any, slides: Sequence[Slide], plane: Sequence[int], pad: float
) -> tuple[Any, dict[str, Any]]:
    """The part of the image that is read, without a border of `pad`, and the attributes."""
    base, before = view.base, [0] * len(slides)
    if base.op.name == "pad" and (base.params["mode"], base.params["value"]) == ("constant", pad):
        widths = base.params["widths"]
        is_inside = all(site.shape(base.operands[0])) and all(
            view.start[axis] < widths[axis][0] + site.shape(base.operands[0])[axis]
            for axis in plane
        )
        if is_inside and not any(
            any(pair) for axis, pair in enumerate(widths) if axis not in plane
        ):
            base, before = base.operands[0], [pair[0] for pair in widths]
    key, pads = [], {}
    for axis, (size, each) in enumerate(zip(site.shape(base), slides)):
        low = view.start[axis] - before[axis]
        high = low + (each.places - 1) * each.stride + (each.taps - 1) * each.dilation + 1
        if axis in plane:
            pads[axis] = max(0, -low), max(0, high - size)
            key.append(slice(max(0, low), max(1, high) if high + each.stride <= size else None))
        else:
            step = each.stride if each.taps == 1 else each.dilation if each.places == 1 else 1
            key.append(slice(low, high if high < size else None, step))
    rows = [(slides[axis], pads[axis]) for axis in plane]
    rows = [(Slide(), (0, 0))] * (2 - len(rows)) + rows
    return site.tensor(base)[tuple(key)], {
        "kernel_shape": tuple(each.taps for each, _ in rows),
        "strides": tuple(each.stride for each, _ in rows),
        "dilations": tuple(each.dilation for each, _ in rows),
        "pads": tuple(pair[end] for end in (0, 1) for _, pair in rows),
    }


def _grouped(x: Any, names: Sequence[Any], groups: Sequence[Sequence[Any]]) -> Any:
    """`x`, whose axes have `names`, with one axis for each group. Those in none have size 1."""
    sizes = dict(zip(names, x.shape))
    listed = [name for group in groups for name in group if name in sizes]
    order = [*listed, *(name for name in names if name not in listed)]
    shape = [math.prod(sizes.get(name, 1) for name in group) for group in groups]
    return x.transpose([names.index(name) for name in order]).reshape(shape)


def _as_convolution(site: Site, product: Node | None = None, bias: Bias | None = None) -> Any:
    product = product or site.node
    if product.dtype not in FLOATS or min(each.rank for each in product.operands) < 2:
        return None
    result = _convolution(site, product, bias, swapped=False)
    return _convolution(site, product, bias, swapped=True) if result is None else result


def _with_bias(site: Site) -> Any:
    """A view of a convolution, plus one number for each filter."""
    node = site.node
    for view, addend in permutations(node.operands) if len(node.operands) == 2 else ():
        product = view
        views: list[Node] = []
        while product.op.name in ("transpose", "reshape", "expand_dims"):
            product, views = product.operands[0], [product, *views]
        if product.op.name != "matmul" or not product.dtype == addend.dtype == node.dtype:
            continue
        axes = [at for at, size in enumerate(site.shape(addend), -addend.rank) if size != 1]
        own = site.loops(view)
        if len(axes) == 1 and addend.rank <= view.rank and own.base is product:
            y = _as_convolution(site, product, Bias(addend, own.axes[axes[0]]))
            if y is not None and site.alone_needs(product):
                return reduce(lambda x, each: each.op(x, **each.params), views, y)
    return None


def _convolution(site: Site, product: Node, bias: Bias | None, swapped: bool) -> Any:
    """The windows are the product's left operand, or if `swapped` its right one."""
    windows, weights = product.operands[:: -1 if swapped else 1]
    view, w, rank = site.loops(windows), site.tensor(weights), product.rank
    *batch, rows, inner = [()] * (rank - windows.rank) + list(view.axes)
    *counts, depth, filters = [1] * (rank - weights.rank) + list(site.shape(weights))
    if swapped:
        rows, inner, depth, filters = inner, rows, filters, depth
    paired = [own for own, count in zip(batch, counts) if count > 1]
    groups = [loop for own in paired for loop in own]
    outer = [loop for own in (*batch, rows) for loop in own]
    slides = _slides(view.base.rank, [x for x in outer if x not in groups], inner)
    if slides is None or len(groups) != len(paired) or len(groups) > 1 or not depth * filters:
        return None
    plane = _sliding_axes(slides)
    if len(plane) not in (1, 2, 3) or math.prod(slides[n].taps for n in plane) > _MOST_TAPS:
        return None
    deep = [plane.pop(0)] if len(plane) == 3 else []  # its places are images, and its taps channels
    if len(plane) == 1 and plane[0] >= 3 and slides[plane[0] - 1].taps == 1:
        plane.insert(0, plane[0] - 1)  # a window of one row
    channels = [axis for axis, each in enumerate(slides) if each.taps > 1 and axis not in plane]
    count = 1
    for count, axis, step in groups:
        if slides[axis] != Slide(taps=step) or {*channels} - {axis} or axis in plane:
            return None
        slides[axis], channels = Slide(taps=count * step), [axis]
    along = [
        (n, axis, 1) for axis, n in (*enumerate(counts), (rank - 1 - swapped, filters)) if n > 1
    ]
    if bias and list(bias.loops) != along:
        return None
    images = [
        axis for axis in range(len(slides)) if axis in deep or axis not in (*plane, *channels)
    ]
    x, sliding = _image(site, view, slides, plane, 0)
    del sliding["kernel_shape"]
    height, width = ([], *([axis] for axis in plane))[-2:]
    for axis in deep:
        _, stride, taps, dilation = slides[axis]
        x = sliding_window_view(x, (taps - 1) * dilation + 1, axis)[..., ::dilation]
        x = x[(*[slice(None)] * axis, slice(None, None, stride))]
    depths = [len(slides) if axis in deep else axis for axis in channels]
    x = _grouped(x, range(x.ndim), [images, depths, height, width])
    w = (w if swapped else w.mT).reshape(count * filters, *(loop.passes for loop in inner))
    w = _grouped(w, ["filter", *(x.axis for x in inner)], [["filter"], channels, height, width])
    y = conv2d(x, w, bias and site.tensor(bias.node).ravel(), group=count, **sliding)

    def sizes(axes: Sequence[int]) -> list[int]:
        return [slides[axis].places for axis in axes]

    def names(loops: Loops) -> list[Any]:
        return ["group" if loop in groups else loop.axis for loop in loops]

    y = y.reshape(*sizes(images), count, filters, *sizes(plane))
    last = [["filter"], names(rows)] if swapped else [names(rows), ["filter"]]
    return _grouped(y, [*images, "group", "filter", *plane], [*map(names, batch), *last])


def _as_depthwise(site: Site) -> Any:
    """A sum of windows times weights that differ from channel to channel."""
    node, product = site.node, site.node.operands[0]
    if product.op.name != "multiply" or len(product.operands) < 2 or node.dtype not in FLOATS:
        return None
    for windows, weights in permutations(product.operands):
        if windows.rank == product.rank > 4 and windows.dtype == weights.dtype == node.dtype:
            y = _depthwise(site, windows, weights)
            if y is not None and site.alone_needs(product):
                return y
    return None


def _depthwise(site: Site, windows: Node, weights: Node) -> Any:
    view, folded = site.loops(windows), site.node.params["axes"]
    outer, inner = _kept_and_folded(view, folded)
    if (
        slides := _slides(view.base.rank, outer, inner)
    ) is None or view.base.dtype != windows.dtype:
        return None
    plane, shape = _sliding_axes(slides), site.shape(windows)
    sizes = [1] * (windows.rank - weights.rank) + list(site.shape(weights))
    own = [
        axis for axis, size in enumerate(sizes) if size > 1 or (axis in folded and shape[axis] > 1)
    ]
    loops = [loop for axis in own for loop in view.axes[axis]]
    channels = [loop for loop in loops if loop not in inner]
    if not len(plane) == len(inner) == 2 or math.prod(x.passes for x in inner) > _MOST_TAPS:
        return None
    if len(channels) != 1 or channels[0].axis in plane or any(sizes[n] != shape[n] for n in own):
        return None
    (count, channel, _), groups = channels[0], [[axis] for axis in plane]
    images = [axis for axis in range(len(slides)) if axis not in (channel, *plane)]
    x, sliding = _image(site, view, slides, plane, 0)
    del sliding["kernel_shape"]
    x = _grouped(x, range(x.ndim), [images, [channel], *groups])
    w = site.tensor(weights).reshape([loop.passes for loop in loops])
    w = _grouped(w, [loop.axis for loop in loops], [[channel], [], *groups])
    names = [*images, channel, *plane]
    y = conv2d(x, w, group=count, **sliding).reshape([slides[axis].places for axis in names])
    return _grouped(y, names, [[loop.axis] for loop in outer]).reshape(site.shape(site.node))


def _kept_and_folded(view: Any, axes: Sequence[int]) -> list[Loops]:
    return [
        [loop for axis, own in enumerate(view.axes) if (axis in axes) == folded for loop in own]
        for folded in (False, True)
    ]


def _terms(node: Any, name: str) -> list[Any]:
    """What a tree of one operation combines, unless that is more than any window."""
    found: list[Any] = []
    pending = [node]
    while pending and len(found) + len(pending) <= _MOST_TAPS:
        each = pending.pop()
        if isinstance(each, Node) and each.op.name == name:
            pending += each.args
        elif isinstance(each, Node) or name != "add" or each != 0:  # Python's `sum` starts at 0
            found.append(each)
    return [] if pending else found


def _unrolled_pool(site: Site) -> Any:
    """Slices with steps, one for each element of the window. Stencils serve those without steps."""
    node, name = site.node, site.node.op.name
    terms = _terms(node.args[0], "add") if name == "divide" else _terms(node, name)
    if len(terms) < 3 or not all(isinstance(x, Node) and x.dtype == node.dtype for x in terms):
        return None
    if name == "divide" and node.args[1] != len(terms):
        return None
    first, *others = views = [site.loops(each) for each in terms]
    outer = [loop for own in first.axes for loop in own]
    if any((x.base, x.axes) != (first.base, first.axes) for x in others):
        return None
    starts = [sorted(set(column)) for column in zip(*(each.start for each in views))]
    gaps = [{b - a for a, b in pairwise(own)} for own in starts]
    is_grid = math.prod(map(len, starts)) == len({each.start for each in views}) == len(views)
    slides = _slides(len(starts), outer, ())
    if not is_grid or slides is None or any(len(own) > 1 for own in gaps):
        return None
    slides = [
        each._replace(taps=len(own), dilation=min(gap, default=1))
        for each, own, gap in zip(slides, starts, gaps)
    ]
    if all(each.stride == 1 for each in slides if each.taps > 1):
        return None
    view = first._replace(start=tuple(own[0] for own in starts))
    return _pool(site, view, outer, slides, {"maximum": "max", "add": "sum"}.get(name, "mean"))


def _folded_pool(site: Site) -> Any:
    """A fold of windows that overlap. Others are a reshape, which any fold serves."""
    node = site.node
    view = site.loops(node.operands[0])
    outer, inner = _kept_and_folded(view, node.params["axes"])
    slides = _slides(view.base.rank, outer, inner)
    if slides is None or view.base.dtype != node.dtype:
        return None
    sliding = [slides[axis] for axis in _sliding_axes(slides)]
    overlaps = any(
        x.stride < x.taps * x.dilation and x.dilation < x.places * x.stride for x in sliding
    )
    return _pool(site, view, outer, slides, node.op.name) if overlaps else None


def _pool(site: Site, view: Any, outer: Loops, slides: Sequence[Slide], fold: str) -> Any:
    """With channels last, folds and views have long rows already, and need no transposition."""
    rank, dtype = len(slides), site.node.dtype
    plane = [axis for axis in range(rank)[-2:] if axis == rank - 1 or slides[axis].taps > 1]
    if any(each.taps > 1 for each in slides[:-2]) or slides[-1].taps == 1:
        return None
    if dtype not in (max_pool2d if fold == "max" else avg_pool2d).dtypes:  # type: ignore[operator]
        return None
    x, window = _image(
        site, view, slides, plane, neutral(np.maximum, dtype) if fold == "max" else 0
    )
    lead = range(plane[0])
    x = _grouped(x, range(rank), [lead[:-1], lead[-1:], plane[:-1], plane[-1:]])
    y = (
        max_pool2d(x, **window)
        if fold == "max"
        else avg_pool2d(x, **window, count_include_pad=True)
    )
    y = y * math.prod(window["kernel_shape"]) if fold == "sum" else y
    y = _grouped(
        y.reshape([each.places for each in slides]), range(rank), [[x.axis] for x in outer]
    )
    return y.reshape(site.shape(site.node))


REWRITES = (
    Rewrite("convolution", ("matmul",), _as_convolution),
    Rewrite("convolution with a bias", ("add",), _with_bias),
    Rewrite("depthwise convolution", ("sum",), _as_depthwise),
    Rewrite("pooling by slices", ("maximum", "add", "divide"), _unrolled_pool),
    Rewrite("pooling", ("max", "mean", "sum"), _folded_pool),
)
