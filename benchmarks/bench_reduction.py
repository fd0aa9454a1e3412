"""`tile`, `run` and `audit` on the reductions."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, run_against_numpy, side_by_side, tile_time


def figures() -> Iterator[Figure]:
    for op, axis in (("reduce_sum", 0), ("reduce_sum", 1), ("euclidean_norm", 1)):
        yield tile_time(f"{op}, axis {axis}", op, lambda n: [(n, 4096)], attrs={"axes": axis})
    yield tile_time("argmax, axis 1", "argmax", lambda n: [(n, 4096)], attrs={"axis": 1})
    x = np.random.default_rng(0).random((4096, 4096), np.float32)
    for axis in (0, 1):
        name, plain = f"reduce_sum of (4096,4096), axis {axis}", partial(np.sum, axis=axis)
        tiling = tc.tile("reduce_sum", [x], attrs={"axes": axis})
        yield run_against_numpy(name, tiling, plain, [x], 4)
    huge, tenth = (
        tc.tile("reduce_sum", [(size, 96, 4096, 4096)], "float16", attrs={"axes": [0, 2]})
        for size in (60, 6)
    )
    slow, quick = side_by_side(partial(tc.audit, huge), partial(tc.audit, tenth), rounds=1)
    yield Figure("`audit`, float16 reduce_sum of 10^11", slow, "s", "of 10^10", quick)
