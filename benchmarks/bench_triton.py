"""The block sizes of docs/embedding.md, beside the largest that Triton-Ascend's compiler takes.

It is optional: it needs the packages triton-ascend and ascendnpu-ir, but no CANN and no NPU.
"""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure

DTYPES = ("float16", "float32")
COUNT, ROWS = 4096 * 11008, 8192


@tc.operator
def swiglu(gate: Any, up: Any) -> Any:
    return gate / (1 + np.exp(-gate)) * up


def figures() -> Iterator[Figure]:
    if not (find_spec("triton") and find_spec("ascendnpuir")):
        print("triton: skipped, since it needs triton-ascend and ascendnpu-ir", file=sys.stderr)
        return
    chip = tc.hardware("ascend910b", ub_reserved_bytes=16384)
    for (op, inputs), dtype in product((("exp", 1), ("add", 2), (swiglu, 2)), DTYPES):
        tiling = tc.tile(op, [(COUNT,)] * inputs, dtype, hw=chip, strategy="elementwise")
        yield _judged(tiling, dtype, tiling.data.tiled_cnt, "elements")
    for op, width, dtype in product(("softmax", "rms_norm"), (128, 1024, 4096), DTYPES):
        shapes = [(ROWS, width)] + [(width,)] * (op == "rms_norm")
        tiling = tc.tile(op, shapes, dtype, hw=chip)
        yield _judged(tiling, dtype, tiling.config["tile_rows"], "rows", WIDTH=width)


def _judged(tiling: tc.Tiling, dtype: str, size: int, unit: str, **constants: int) -> Figure:
    from benchmarks.triton_kernels import fits

    ours = largest = 1 << (size.bit_length() - 1)
    while largest and not fits(dtype, OP=tiling.op, BLOCK=largest, **constants):
        largest //= 2
    while largest >= ours and fits(dtype, OP=tiling.op, BLOCK=2 * largest, **constants):
        largest *= 2
    name = f"Triton block of {tiling.op}, {dtype} {tiling.inputs[0]}"
    return Figure(name, ours, unit, "the compiler's largest", largest, 1, relative=True)
