"""Time and memory at ten times the usual size, for one operator of each family."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import tilecore as tc
from benchmarks.harness import Figure, passing, peak_megabytes, seconds

# Ten times the work, and a fifth more for noise and for data that no longer fits the CPU's cache.
MOST_GROWTH = 12
CASES: dict[str, Callable[[int], list[Any]]] = {
    "add": lambda n: [(512 * n, 4096), (4096,)],
    "reduce_sum": lambda n: [(512 * n, 4096)],
    "softmax": lambda n: [(512 * n, 4096)],
    "matmul": lambda n: [(1024 * n, 1024), (1024, 1024)],
    "flash_attention": lambda n: [(n, 8, 512, 64)] * 3,
    "conv2d": lambda n: [(2 * n, 32, 56, 56), (32, 32, 3, 3)],
    "gather": lambda n: [(8000, 1024), (2048 * n,)],
    "fft": lambda n: [(256 * n, 1024)],
}


def figures() -> Iterator[Figure]:
    for op, shapes in CASES.items():
        checks = [partial(_check, op, shapes(n)) for n in (10, 1)]
        name, baseline = f"`check`, {op}, ten times the size", "the usual size"
        checks[1]()  # the imports and the trace, which belong to neither size
        large, small = map(peak_megabytes, checks)  # also the warm-up
        slow, quick = seconds(checks[0]), median(seconds(checks[1]) for _ in range(3))
        yield Figure(name, slow, "s", baseline, quick, MOST_GROWTH, relative=True)
        yield Figure(f"{name}, memory", large, "MB", baseline, small, MOST_GROWTH, relative=True)


def _check(op: str, shapes: list[Any]) -> None:
    passing(tc.check, tc.tile(op, shapes, "complex64" if op == "fft" else "float32"))
