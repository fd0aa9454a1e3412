"""The command line: start-up, and a hundred thousand cases."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, side_by_side

# An installed package has its bytecode cached.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}


def figures() -> Iterator[Figure]:
    tile = ["-m", "tilecore", "tile", "add", "--shape", "4096,4096", "--shape", "4096"]
    ours, theirs = side_by_side(
        lambda: _python(tile), lambda: _python(["-c", "import numpy, typer"]), rounds=15
    )
    baseline = "`import numpy, typer`"
    yield Figure("one `tilecore tile` process", ours, "s", baseline, theirs, 2.5, relative=True)
    (slow, large), (quick, small) = _tile_cases(100_000), _tile_cases(10_000)
    name = "100,000 cases, `--jobs 2 --json`"
    yield Figure(name, slow, "s", "10,000", quick, 30)
    yield Figure(f"{name}, largest process", large, "MB", "10,000", small, 1.5, relative=True)


def _python(arguments: list[str]) -> tuple[float, float]:
    """The seconds and the peak megabytes of one process that succeeds."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def _tile_cases(count: int) -> tuple[float, float]:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.jsonl")
        with path.open("w") as file:
            for _ in range(count):
                print(json.dumps(_case(rng)), file=file)
        return _python(["-m", "tilecore", "tile", "--cases", str(path), "--jobs", "2", "--json"])


def _case(rng: random.Random) -> dict[str, object]:
    shape = [rng.randint(1, 600) for _ in range(rng.randint(1, 3))]
    calls = [
        {"op": "exp", "inputs": [shape]},
        {"op": "add", "inputs": [shape, shape[rng.randrange(len(shape)) :]]},
        {"op": "reduce_sum", "inputs": [shape], "attrs": {"axes": [rng.randrange(len(shape))]}},
        {"op": "reduce_max", "inputs": [shape], "attrs": {"axes": [-1]}},
    ]
    return rng.choice(calls) | {"dtype": rng.choice(["float16", "float32"])}
