"""`check`, `run`, `audit` and `tile` on lookups, scatters, sparse rows and Fourier transforms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, passing, run_against_numpy, seconds, side_by_side, tile_time

CHECK_SECONDS = 20
REAL_SIZES = [
    ("4096 rows from (32000, 4096)", "gather", [(32000, 4096), (4096,)], "float32"),
    (
        "8192 rows into (4096, 1024)",
        "scatter_add",
        [(4096, 1024), (8192,), (8192, 1024)],
        "float16",
    ),
    (
        "200,000 nonzeros",
        "csr_matmul",
        [(200_000,), (200_000,), (10_001,), (10_000, 64)],
        "float32",
    ),
    ("2^20 points", "fft", [(2**20,)], "complex64"),
    ("1000 points", "fft", [(1000,)], "complex64"),
    ("10007 points", "fft", [(10007,)], "complex64"),
]


def figures() -> Iterator[Figure]:
    for case in REAL_SIZES:
        yield _check(*case)
    yield tile_time("gather", "gather", lambda n: [(32000, 4096), (n,)])
    yield tile_time("fft", "fft", lambda n: [(n, 1000)])
    rng = np.random.default_rng(0)
    table, ids = rng.random((32000, 1024), np.float32), rng.integers(32000, size=16384)
    lookup = tc.tile("gather", [table, ids])
    yield run_against_numpy("16384 rows of 1024", lookup, lambda x, at: x[at], [table, ids], 5)
    x = rng.random(2**20, np.float32).astype(np.complex64)
    yield run_against_numpy("fft of 2^20", tc.tile("fft", [x]), np.fft.fft, [x], 20)
    huge, tenth = (tc.tile("gather", [(10**7, 1000), (n,)], "float16") for n in (10**7, 10**6))
    slow, quick = side_by_side(lambda: tc.audit(huge), lambda: tc.audit(tenth))
    yield Figure("`audit`, gather of 10^10 elements", slow, "s", "of 10^9", quick, 1)


def _check(name: str, op: str, shapes: list[Any], dtype: str) -> Figure:
    tiling = tc.tile(op, shapes, dtype)
    audit = seconds(lambda: tc.audit(tiling))
    check = seconds(lambda: passing(tc.check, tiling))
    return Figure(f"`check`, {op}, {name}", check, "s", "`audit`", audit, CHECK_SECONDS)
