"""Signals, workers that die, writes that fail, and runs that share a file."""

import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tilecore as tc
from tests.support import ROOT
from tilecore.export.folder import MANIFEST, write_files
from tilecore.tuning.saving import entries_for, save_entries

PLUGIN = """
import os, pathlib, signal, sys, time
import tilecore as tc
from tilecore.strategies.elementwise import STRATEGIES
from tilecore.plugin import hookimpl

@tc.operator(example=[(8,)])
def quits(x):
    sys.exit(0)

@tc.operator(sample=lambda *_: sys.exit(0))
def bad_sample(x):
    return x + 1

@tc.operator
def dies(x):
    os._exit(0)

@tc.operator
def slow(x):
    pathlib.Path(f"busy{os.getpid()}").touch()
    time.sleep(600)

@tc.operator
def deaf(x):
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # as in one long call of numpy
    slow(x)

class BadPlan(type(STRATEGIES[0])):
    name, priority = "bad_plan", -99
    plan = staticmethod(lambda *_: sys.exit(0))

class BadKernel(type(STRATEGIES[0])):
    name, priority = "bad_kernel", -99
    kernel = staticmethod(lambda *_: sys.exit(0))

@hookimpl
def tilecore_strategies():
    return [BadPlan(), BadKernel()]
"""
CASES = "--cases cases.jsonl --plugin ops.py"


def write_cases(*cases):
    Path("ops.py").write_text(PLUGIN)
    lines = [{"op": "exp", "inputs": [[8]]} | case for case in cases]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, lines)))


def names_in(folder="."):
    return {each.name for each in Path(folder).iterdir()}


def start(line, **streams):
    return subprocess.Popen(
        [sys.executable, "-m", "tilecore", *line.split()],
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    )


@pytest.mark.parametrize(
    ("op", "jobs", "send", "number"),
    [
        ("slow", 2, os.killpg, signal.SIGINT),
        ("slow", 2, os.kill, signal.SIGTERM),
        ("deaf", 1, os.kill, signal.SIGINT),
    ],
)
def test_a_signal_stops_everything_and_leaves_nothing(cli, op, jobs, send, number):
    write_cases(*[{"op": op}] * 6)
    with start(f"check {CASES} --jobs {jobs} --csv out.csv") as process:
        try:
            while len(list(Path().glob("busy*"))) < jobs and process.poll() is None:
                time.sleep(0.05)
            send(process.pid, number)
            # The pipes end only when the workers have ended too.
            assert process.communicate(timeout=60) == ("", "")
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert {name for name in names_in() if "busy" not in name} == {"cases.jsonl", "ops.py"}


def test_a_worker_that_dies_costs_one_case(cli):
    write_cases(*[{}] * 40, {"op": "dies", "id": "it"}, *[{}] * 9)
    done = cli(f"tile {CASES} --jobs 2 --json")
    assert done.status == 2 and "50 cases: 49 ok, 1 error" in done.err
    assert done.lines[40]["id"] == "it" and "died" in done.lines[40]["error"]["message"]


@pytest.mark.parametrize(
    "case",
    [{"op": "quits"}, {"op": "bad_sample"}, {"strategy": "bad_plan"}, {"strategy": "bad_kernel"}],
)
def test_sys_exit_in_a_plugin_is_that_cases_error(cli, case):
    write_cases({}, case, {})
    done = cli(f"check {CASES} --json")
    assert done.status == 2 and ["error" in each for each in done.lines] == [False, True, False]


def test_sys_exit_is_no_success_in_other_commands(cli):
    write_cases({"strategy": "bad_plan"}, {"op": "quits"}, {})
    assert cli(f"export {CASES} --out out").status == 2 and Path("out", MANIFEST).exists()
    assert cli("sweep quits --plugin ops.py").status == 2
    assert cli("sweep exp --strategy bad_kernel --plugin ops.py --budget 1").status == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it stands for a full disk")
@pytest.mark.parametrize("line", ["tile exp --json", "tile exp --csv", "hw list --json", "--help"])
def test_a_full_disk_is_one_message(cli, line):
    with Path("/dev/full").open("w") as full:
        process = start(line, stdout=full)
    assert process.communicate()[1] == "error: cannot write the output: No space left on device\n"
    assert process.returncode == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it stands for a full disk")
def test_a_full_disk_under_the_messages(cli):
    write_cases({})
    with Path("/dev/full").open("w") as full:
        process = start("tile --cases cases.jsonl", stderr=full)
    assert "exp" in process.communicate()[0] and process.returncode == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("explain --out a.md", "at most 100 cases"),
        ("explain --trace a.json", "at most 100 cases"),
        ("explain --out no/a.html", "cannot write no/a.html"),
        ("explain --out a.pdf", ".md or an .html"),
        ("explain --trace no/a.json", "cannot write"),
        ("tune --save no/a.toml", "cannot write"),
        ("tune --save .", "not a regular file"),
        ("check --csv cases.jsonl", "overwrite"),
        ("calibrate --out no/a.toml", "cannot write"),
        ("export --out ops.py/out", "is a file"),
    ],
)
def test_what_can_be_refused_is_refused_before_the_work(cli, monkeypatch, line, words):
    write_cases(*[{"time_us": 3}] * 101)
    tiled = []
    monkeypatch.setattr(tc.Engine, "_pose", lambda *call: tiled.append(call))
    done = cli(f"{line} --cases cases.jsonl")
    assert (done.status, done.out, tiled) == (2, "", []) and words in done.err
    assert names_in() == {"cases.jsonl", "ops.py"}


@pytest.mark.parametrize("line", ["explain --trace a.csv", "tune --save a.json", "tile --csv a.md"])
def test_a_name_of_another_format_is_written_with_a_warning(cli, line):
    done = cli(f"{line} exp --shape 64")
    assert done.status == 0 and "warning" in done.err and line.split()[-1] in names_in()


def test_saves_at_once_all_stay(tmp_path):
    engine, path = tc.Engine(), tmp_path / "project.toml"
    path.write_text("".join(f'[[entry]]\nop = "relu"\ninputs = [[{n}]]\n' for n in range(30)))
    entries = [entries_for(engine.tile("exp", [(n,)])) for n in range(1, 13)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda each: save_entries(path, each, engine._registry), entries))
    assert len(tomllib.loads(path.read_text())["entry"]) == 42
    assert names_in(tmp_path) == {"project.toml"}


def test_exports_at_once_all_stay_in_the_manifest(tmp_path):
    names = [f"op{n}" for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: write_files(tmp_path, [(name, name, b"")]), names))
    assert set(json.loads((tmp_path / MANIFEST).read_text())["files"]) == set(names)
    assert names_in(tmp_path) == {*names, MANIFEST}
