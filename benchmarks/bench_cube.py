"""The cube's families: how quickly they tile, run and audit, and what dequantising costs."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, side_by_side

VENDOR_CASES = Path(__file__).parents[1] / "tests" / "data" / "vectors" / "matmul_vendor.jsonl"


def figures() -> Iterator[Figure]:
    yield from _tile()
    yield _run()
    yield from _audit()
    yield from _dequantised()


def _tile() -> Iterator[Figure]:
    chosen, pinned = [], []
    for line in VENDOR_CASES.read_text().splitlines():
        case = json.loads(line)
        tile = partial(tc.tile, *(case[key] for key in ("op", "inputs", "dtype", "hw", "attrs")))
        free, given = side_by_side(tile, partial(tile, config=case["config"]), rounds=3)
        chosen.append(1e3 * free)
        pinned.append(1e3 * given)
    baseline = "with the vendor's blocks pinned"
    name = f"tile a matmul, {len(chosen)} shapes"
    yield Figure(f"{name}: median", median(chosen), "ms", baseline, median(pinned), most=1)
    yield Figure(f"{name}: slowest", max(chosen), "ms", baseline, max(pinned))


def _run() -> Figure:
    a, b = np.random.default_rng(0).random((2, 1024, 1024), np.float32)
    tiling = tc.tile("matmul", [a, b])
    ours, numpy = side_by_side(lambda: tc.run(tiling, a, b), lambda: a @ b)
    name = "run a float32 matmul of 1024^3"
    return Figure(name, 1e3 * ours, "ms", "numpy", 1e3 * numpy, most=5, relative=True)


def _audit() -> Iterator[Figure]:
    for name, op, large, small, attrs, most in (
        ("matmul of 8192^3", "matmul", [(8192, 8192)] * 2, [(1024, 1024)] * 2, {}, 1),
        (
            "causal attention of (1,32,32768,128)",
            "flash_attention",
            [(1, 32, 32768, 128)] * 3,
            [(1, 32, 4096, 128)] * 3,
            {"causal": True},
            None,
        ),
    ):
        tilings = [tc.tile(op, shapes, "float16", attrs=attrs) for shapes in (large, small)]
        whole, eighth = side_by_side(*(partial(tc.audit, each) for each in tilings), rounds=3)
        yield Figure(f"audit a float16 {name}", whole, "s", "an eighth as long", eighth, most)


def _dequantised() -> Iterator[Figure]:
    @tc.operator
    def int8_weights(x, w, scale, offset):
        return x @ ((w.astype(x.dtype) + offset) * scale)

    for hw, rows in product(("ascend950", "ascend910b"), (32, 4096)):
        shapes, dtypes = [(rows, 4096), (4096, 4096)], ["float16", "int8", "float16", "float16"]
        ours = tc.estimate(tc.tile(int8_weights, [*shapes, (4096,), (4096,)], dtypes, hw)).time_us
        plain = tc.estimate(tc.tile("matmul", shapes, "float16", hw)).time_us
        name = f"estimated time of {rows} rows by int8 weights, {hw}"
        yield Figure(name, ours, "us", "float16 weights", plain, most=1.2, relative=True)
