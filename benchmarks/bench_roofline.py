"""The estimate of one large call of each family on the 950, beside its roofline."""

from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure

MEDIAN, WORST = 1.25, 3


@tc.operator
def layer_norm_backward(dy: Any, x: Any, mean: Any, rstd: Any, w: Any) -> Any:
    n, g = (x - mean) * rstd, dy * w
    dx = rstd * (g - g.mean(-1, keepdims=True) - n * (g * n).mean(-1, keepdims=True))
    return dx, (dy * n).sum(0), dy.sum(0)


@tc.operator
def top_five(x: Any) -> Any:
    best = np.flip(np.argsort(x, -1, stable=True), -1)[:, :5]
    return np.take_along_axis(x, best, -1), best


class Case(NamedTuple):
    name: str
    op: Any
    shapes: list[tuple[int, ...]]
    dtype: str
    attrs: dict[str, Any] | None = None


def _named(name: str, function: Any) -> tuple[str, Any]:
    return name, tc.operator(function, name=name)


HIDDEN, TOKENS, HEADS = (4096, 4096), (16384, 4096), (4, 32, 4096, 128)
POOL = {"kernel_shape": 3, "strides": 2, "pads": 1}
FAMILIES = [
    Case("gelu", "gelu", [TOKENS], "bfloat16"),
    Case("a bias", "add", [TOKENS, (4096,)], "bfloat16"),
    Case("a sum of rows", "reduce_sum", [TOKENS], "float16", {"axes": [1]}),
    Case("rms_norm", "rms_norm", [TOKENS, (4096,)], "bfloat16"),
    Case(
        "the backward of layer_norm",
        layer_norm_backward,
        [HIDDEN, HIDDEN, (4096, 1), (4096, 1), (4096,)],
        "float32",
    ),
    Case("matmul", "matmul", [HIDDEN, HIDDEN], "bfloat16"),
    Case("attention", "flash_attention", [HEADS] * 3, "bfloat16"),
    Case("ResNet's max pooling", "max_pool2d", [(32, 64, 112, 112)], "float16", POOL),
    Case("an embedding", "gather", [(32000, 4096), (8192,)], "float16"),
    Case("fft", "fft", [(4096, 1024)], "complex64"),
    Case(*_named("cumsum", lambda x: np.cumsum(x, -1)), [HIDDEN], "float32"),
    Case("the top 5 of a vocabulary", top_five, [(64, 151936)], "float32"),
    Case(*_named("swapaxes", lambda x: x.swapaxes(1, 2)), [HEADS], "bfloat16"),
]
# Other work of the same families. The manual says why most of it is further from its roofline.
OTHERS = [
    Case("a stencil", "edge", [(4320, 7680)], "float32"),
    Case("argmax", "argmax", [(1024, 151936)], "float16", {"axis": 1}),
    Case("average pooling", "avg_pool2d", [(32, 256, 56, 56)], "float16", POOL | {"strides": 1}),
    Case(
        "a depthwise convolution",
        "conv2d",
        [(32, 144, 56, 56), (144, 1, 3, 3)],
        "float16",
        {"pads": 1, "group": 144},
    ),
    Case("scatter_add", "scatter_add", [(32000, 4096), (8192,), (8192, 4096)], "float32"),
    Case("scatter_add", "scatter_add", [(10**5, 128), (10**5,), (10**5, 128)], "float32"),
    Case(
        "csr_matmul",
        "csr_matmul",
        [(2_000_000,), (2_000_000,), (170_001,), (170_000, 256)],
        "float32",
    ),
    Case(*_named("histogram", lambda x: np.histogram(x, 16, (-3, 3))[0]), [HIDDEN], "float32"),
    Case(*_named("sort", lambda x: np.sort(x, -1)), [HIDDEN], "float32"),
]


def figures() -> Iterator[Figure]:
    families = [_figure(case, WORST) for case in FAMILIES]
    yield from families
    ratios, name = [each.ratio for each in families], f"over the {len(families)} families"
    yield Figure(f"the median {name}", median(ratios), "x", "the roofline", 1, MEDIAN, True)
    yield Figure(f"the worst {name}", max(ratios), "x", "the roofline", 1, WORST, True)
    yield from (_figure(case, None) for case in OTHERS)


def _figure(case: Case, most: float | None) -> Figure:
    tiling = tc.tile(case.op, case.shapes, case.dtype, "ascend950", case.attrs)
    found = tc.estimate(tiling)
    name = f"estimate, {case.name} of {case.shapes[0]} in {case.dtype}, by `{tiling.strategy}`"
    return Figure(name, found.time_us, "us", "its roofline", found.bound_us, most, relative=True)
