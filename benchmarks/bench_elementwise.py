"""`tile`, `run` and `audit` on elementwise and broadcast operators."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import tilecore as tc
from benchmarks.harness import (
    Figure,
    passing,
    peak_megabytes,
    run_against_numpy,
    side_by_side,
    tile_time,
)
from tilecore.operators.elementwise import adam_apply_one_assign


def figures() -> Iterator[Figure]:
    yield tile_time("add, same shapes", "add", lambda n: [(n, 4096), (n, 4096)])
    yield tile_time("add, broadcast", "add", lambda n: [(n, 4096), (4096,)])
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 2**24), np.float32)
    yield run_against_numpy("add of 2^24", tc.tile("add", [a, b]), np.add, [a, b], 2)
    adam = adam_apply_one_assign
    arrays = [np.asarray(rng.random(shape, np.float32)) for shape in adam.example]
    yield run_against_numpy("Adam of (7,13,203,200)", tc.tile(adam, arrays), adam, arrays, 3)
    yield from _audit()


def _audit() -> Iterator[Figure]:
    huge, tenth = (tc.tile("add", [(size,)] * 2, "float16") for size in (10**10, 10**9))
    name, baseline = "`audit`, float16 add of 10^10", "of 10^9"
    slow, quick = side_by_side(lambda: tc.audit(huge), lambda: tc.audit(tenth))
    yield Figure(name, slow, "s", baseline, quick, 1)
    large, small = (peak_megabytes(partial(passing, tc.audit, tiling)) for tiling in (huge, tenth))
    yield Figure(f"{name}, peak memory", large, "MB", baseline, small, 1000)
