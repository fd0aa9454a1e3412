"""The commands, on a function of several launches."""

import json
from pathlib import Path

import pytest

from tests.support import ROOT, needs_compiler, within

PLUGIN = """
import numpy as np
import tilecore as tc

@tc.operator(example=[(40, 64)], dtypes=["float32"])
def both_ways(x):
    y = x - x.max(0, keepdims=True)
    return y.sum(-1)

@tc.operator(example=[(6, 4)], dtypes=["float32"])
def refolded(x):
    return x.T.reshape(x.shape) + x

@tc.operator
def gated(x, w):
    return np.sort(np.tanh(x @ w) @ w.T)

@tc.operator
def ranked(x, *, shift=1.0):
    return np.sort(x.max(-1)) / x.shape[-1] + shift
"""


@pytest.fixture
def ours(cli):
    Path("ops.py").write_text(PLUGIN)
    return lambda line: cli(f"{line} --plugin ops.py")


@pytest.mark.parametrize("verb", ["tile", "check", "audit", "estimate", "explain", "hazards"])
def test_a_stored_pipeline_goes_through_each_command(ours, verb):
    Path("t.json").write_text(ours("tile both_ways --json").out)
    for form in ("", "--json", "--csv -"):
        done = ours(f"{verb} --tiling t.json {form}")
        assert done.status == 0 and done.out, done.err


def test_what_is_for_one_kernel_is_refused(ours):
    for line in ("check both_ways --trace", "audit both_ways --block-dim 2"):
        done = ours(line)
        assert done.status == 2 and "parts" in done.err


def test_explain_tells_why_and_lays_the_launches_end_to_end(ours, monkeypatch):
    monkeypatch.setattr("tilecore.report.writing.pictures_of", lambda study: [])  # they are slow
    assert ours("explain both_ways --out e.md --trace t.json").status == 0
    assert "Why one kernel is not enough" in Path("e.md").read_text()
    spans = [x for x in json.loads(Path("t.json").read_text())["traceEvents"] if "ts" in x]
    whole = ours("estimate both_ways --json").lines[0]["time_us"]
    assert whole / 2 < max(x["ts"] for x in spans) < whole


def test_explain_gives_every_reason_of_a_refusal(ours):
    short, long = (ours(f"{x} both_ways --strategy reduction").err for x in ("tile", "explain"))
    assert short.count("\n") == 2 < long.count("\n") and long.startswith(short)


def test_what_tune_saves_is_what_tile_then_gives(ours):
    call = "both_ways --shape 3000,500 --json"
    tuned = ours(f"tune {call} --budget 3 --save p.toml").lines[0]
    estimates = tuned.pop("estimates")
    assert estimates["time_us"] <= estimates["default"]["time_us"]
    assert ours(f"tile {call} --config-file p.toml").lines[0] == tuned


def test_a_sweep_finds_nothing(ours):
    assert ours("sweep both_ways --budget 12").status == 0


@needs_compiler
def test_the_exported_header_agrees_with_python(ours):
    cases = [{"op": "both_ways", "inputs": [shape]} for shape in ([40, 64], [3000, 500])]
    Path("cases.json").write_text(json.dumps(cases))
    done = ours("export --cases cases.json --out out --table --verify --random 0 --json")
    assert done.status == 0, done.err
    assert all(line["ok"] and len(line["parts"]) == 2 for line in done.lines)


@needs_compiler
def test_a_generated_pipeline_is_a_source(ours):
    assert ours("generate refolded --out ops").status == 0
    written, stored = Path("ops/refolded/launches.json"), ROOT / "tests/data/format1/launches.json"
    assert within(json.loads(stored.read_text()), json.loads(written.read_text()))
    listed = json.loads(written.read_text())
    assert (listed["inputs"], listed["attrs"]) == ([[6, 4]], {})
    assert "0 < x.shape[0]" in listed["requires"]
    written.write_text(stored.read_text())
    Path("t.json").write_text(ours("tile refolded --source ops/refolded --json").out)
    parts = json.loads(Path("t.json").read_text())["parts"]
    assert [part["strategy"] for part in parts] == ["source"] * 2
    assert ours("check --tiling t.json --strict").status == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("--shape 30,80", "requires x.shape[1] == 70"),
        ("--shape 2,30,70", "ranks of [[30, 70]] are compiled in"),
        ("--shape 30,70 --attr shift=2.0", "{'shift': 1.0} are compiled in"),
    ],
)
def test_a_generated_pipeline_refuses_what_its_parts_cannot_see(ours, call, words):
    listed = {"format": 1, "launches": [{"folder": "."}], "inputs": [[30, 70]]}
    Path("launches.json").write_text(json.dumps(listed | {"attrs": {"shift": 1.0}}))
    result = ours(f"tile ranked {call} --source .")
    assert result.status == 2 and words in result.err


def test_no_part_is_generated_unless_all_are(ours):
    case = {"op": "gated", "inputs": [[32, 64], [64, 48]], "dtype": "float16"}
    Path("cases.jsonl").write_text(json.dumps(case))
    result = ours("generate --cases cases.jsonl --max-kernels 0 --out ops --json")
    assert result.status == 2 and "needs both" in result.out and not Path("ops").exists()
