"""The time of one call of a generated C++ tiler, on the vendor's own cases, beside Python's."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import tilecore as tc
from benchmarks.harness import Figure, side_by_side
from tilecore.emulator.compiler import compiler
from tilecore.export.compiled import Compiled
from tilecore.export.samples import sample_of
from tilecore.export.tiler import Tiler, tiler_for

VECTORS = Path(__file__).parents[1] / "tests" / "data" / "vectors"
TARGETS = {"reduction": 1.0, "broadcast": 2.0}  # microseconds
REPEATS = 500


def figures() -> Iterator[Figure]:
    if compiler() is None:
        return
    engine = tc.Engine()
    tilers = [_tiler(engine, name) for name in TARGETS]
    with tempfile.TemporaryDirectory() as scratch:
        program = Compiled(tilers, Path(scratch), ["-O2"])
        for tiler, most in zip(tilers, TARGETS.values()):
            calls = [sample.call for sample in tiler.samples]
            rounds = [program.nanoseconds(tiler, calls, REPEATS) for _ in range(9)]
            times = [min(column) / 1000 for column in zip(*rounds)]
            (python,) = side_by_side(lambda calls=calls: [call.tile(engine) for call in calls])
            name = f"C++ tiler of {calls[0].op.name}, median of {len(calls)} cases"
            yield Figure(name, median(times), "us", "Python", python / len(calls) * 1e6, most)


def _tiler(engine: tc.Engine, vectors: str) -> Tiler:
    samples = []
    for line in (VECTORS / f"{vectors}.jsonl").read_text().splitlines():
        call = {key: value for key, value in json.loads(line).items() if key != "expect"}
        if call["dtype"] == "float32" and "config" not in call:
            call.pop("note", None)
            samples.append(sample_of(engine, engine.tile(**call), call))
    return tiler_for(engine, samples)
