"""The command line: start-up, and a hundred thousand cases."""

import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Process, python, side_by_side


def figures() -> Iterator[Figure]:
    tile = ["-m", "tilecore", "tile", "add", "--shape", "4096,4096", "--shape", "4096"]
    baseline = "import numpy, typer"
    ours, theirs = side_by_side(lambda: python(*tile), lambda: python("-c", baseline), rounds=11)
    yield Figure("one `tilecore tile` process", ours, "s", f"`{baseline}`", theirs, 2.3, True)
    many, few = _tile_cases(100_000), _tile_cases(10_000)
    name = "100,000 cases, `--jobs 2 --json`"
    yield Figure(name, many.seconds, "s", "10,000", few.seconds, 30)
    yield Figure(f"{name}, memory", many.megabytes, "MB", "10,000", few.megabytes, 1.5, True)


def _tile_cases(count: int) -> Process:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.jsonl")
        with path.open("w") as file:
            for _ in range(count):
                print(json.dumps(_case(rng)), file=file)
        return python("-m", "tilecore", "tile", "--cases", path, "--jobs", "2", "--json")


def _case(rng: random.Random) -> dict[str, object]:
    shape = [rng.randint(1, 600) for _ in range(rng.randint(1, 3))]
    calls = [
        {"op": "exp", "inputs": [shape]},
        {"op": "add", "inputs": [shape, shape[rng.randrange(len(shape)) :]]},
        {"op": "reduce_sum", "inputs": [shape], "attrs": {"axes": [rng.randrange(len(shape))]}},
        {"op": "reduce_max", "inputs": [shape], "attrs": {"axes": [-1]}},
    ]
    return rng.choice(calls) | {"dtype": rng.choice(["float16", "float32"])}
