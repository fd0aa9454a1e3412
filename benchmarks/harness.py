"""What every benchmark shares: a figure, and how it is timed."""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from importlib import import_module
from statistics import median
from typing import Any

import attrs
import numpy as np

import tilecore as tc

# With these, glibc keeps the memory that is freed. Page faults would else take most of numpy's time
# for a large result, which flatters every ratio to it.
STEADY = {
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
    "OPENBLAS_NUM_THREADS": "1",
}


@attrs.frozen
class Figure:
    """One measurement beside its baseline from the same run.

    `most` is the target: for `value / baseline` if `relative`, else for the value itself.
    """

    name: str
    value: float
    unit: str
    baseline_name: str
    baseline: float
    most: float | None = None
    relative: bool = False

    @property
    def ratio(self) -> float:
        return self.value / self.baseline

    @property
    def met(self) -> bool:
        return self.most is None or (self.ratio if self.relative else self.value) <= self.most


def figures_of(topic: str) -> list[Figure]:
    return list(import_module(f"benchmarks.bench_{topic}").figures())


@attrs.frozen
class Process:
    seconds: float
    megabytes: float  # its largest resident size
    output: bytes


def python(*arguments: str | os.PathLike[str], **variables: str) -> Process:
    """A process that succeeds. It runs as a user's does: with cached bytecode, and not `STEADY`."""
    dropped = {"PYTHONDONTWRITEBYTECODE", *STEADY} - {"OPENBLAS_NUM_THREADS"}
    env = {key: value for key, value in os.environ.items() if key not in dropped} | variables
    command, start = [sys.executable, *arguments], time.perf_counter()
    with tempfile.TemporaryFile() as out:
        with subprocess.Popen(command, env=env, stdout=out, stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        took = time.perf_counter() - start
        assert status == 0, command
        out.seek(0)
        return Process(took, usage.ru_maxrss / 1e3, out.read(1000))


def seconds(work: Callable[[], object]) -> float:
    """Elapsed time, or processor time if that is less, as it is when others use the machine."""
    before = _clocks()
    work()
    return min(now - then for now, then in zip(_clocks(), before))


def _clocks() -> tuple[float, float]:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime


def passing(verb: Callable[[tc.Tiling], tc.Report], tiling: tc.Tiling) -> None:
    """`check` or `audit`. One that fails stops early, so its figure would mean nothing."""
    report = verb(tiling)
    if not report.ok:
        raise RuntimeError(f"{tiling} fails: {report.faults[0].message}")


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def side_by_side(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The median seconds of each, after one warm-up. They take turns, so noise hits all alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:])]


def tile_time(
    name: str, op: Any, shapes: Callable[[int], list[Any]], most_us: float = 100, **options: Any
) -> Figure:
    """One `tile` of a shape that it has not seen, beside numpy's check of one shape."""
    sizes, calls = itertools.count(1000), 300

    def tile() -> None:
        for size in itertools.islice(sizes, calls):
            tc.tile(op, shapes(size), **options)

    def baseline() -> None:
        for size in range(calls):
            np.broadcast_shapes((size, 4096), (4096,))

    ours, theirs = (each / calls * 1e6 for each in side_by_side(tile, baseline))
    return Figure(f"`tile`, {name}", ours, "us", "`np.broadcast_shapes`", theirs, most_us)


def run_against_numpy(
    name: str, tiling: tc.Tiling, plain: Callable[..., object], arrays: list[Any], most: float
) -> Figure:
    """`run`, its audit included, beside the same work in plain numpy."""
    # A tiling is audited only before its first run, so each round takes a new copy.
    ours, theirs = side_by_side(
        lambda: tc.run(attrs.evolve(tiling), *arrays), lambda: plain(*arrays)
    )
    return Figure(f"`run`, {name}", ours * 1e3, "ms", "numpy", theirs * 1e3, most, relative=True)
