import json
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilecore as tc
from tests.support import CHIPS, ROOT
from tilecore.values.errors import singular

ADD = "add --shape 4096,4096 --shape 4096 --dtype float16"


@pytest.mark.parametrize("chip", CHIPS)
def test_every_operators_example_tiles(cli, chip):
    tiled = cli(f"tile --hw {chip} --json")
    skipped = [line["error"]["message"] for line in tiled.lines if "error" in line]
    assert tiled.status == 0 and len(tiled.lines) == len(cli("ops --json").lines)
    assert all("has no" in reason and chip != "ascend950" for reason in skipped), skipped


def test_the_table_of_all_examples_fits_a_screen(cli):
    lines = cli("tile --hw ascend950").out.splitlines()
    assert max(map(len, lines)) <= 120 and "ascend950pr_9579" in lines[-1]
    names = sorted(each["name"] for each in cli("ops --json").lines)
    assert [line.split()[0] for line in lines[1:-2]] == names
    assert " ...  " in lines[1] and "4096x4096, 4096x4096  " in lines[2]


def test_one_of_a_thing_is_not_plural(cli):
    assert "1 row of 100:" in cli("tile softmax --shape 1,100").out
    assert "exp takes 1 input (x)" in cli("tile exp --shape 1 --shape 1").err
    kept = "21 rows, 0.1 bytes, 4 x 1 tiles, 0 to 1 cores"
    assert singular(kept) == kept


def test_a_person_sees_the_strategy_why_the_budget_and_the_record(cli):
    out = cli(f"tile {ADD}").out
    for words in ("broadcast.single_split", "declined  elementwise", "of 56", "UB:", "ub_factor"):
        assert words in out


def test_json_is_the_python_result(cli):
    line = "tile addcmul --shape 8x100 --shape 100 --shape scalar --attr value=0.5 --json"
    found = cli(f"{line} --set Fill_Cores=false --hw-set vector_cores=64 --dtype fp16,fp16,float")
    expected = tc.tile(
        "addcmul",
        [(8, 100), (100,), ()],
        ["float16", "float16", "float32"],
        tc.hardware("ascend950", vector_cores=64),
        {"value": 0.5},
        {"fill_cores": False},
    )
    assert found.lines == [expected.to_dict()]


@pytest.mark.parametrize("command", ["check", "audit"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_edited_tiling_fails(cli, command, indent):
    (stored,) = cli("tile add --shape 300,70 --shape 70 --json").lines
    Path("t.json").write_text(json.dumps(stored, indent=indent))
    assert cli(f"{command} --tiling t.json").status == 0
    stored["data"]["ub_tail"] -= 1
    Path("t.json").write_text(json.dumps(stored, indent=indent))
    failed = cli(f"{command} --tiling t.json --json")
    assert failed.status == 1 and failed.lines[0]["faults"][0]["rule"] == "coverage"


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_check_takes_the_users_own_arrays(cli, dtype):
    np.save("a.npy", np.arange(6).reshape(2, 3).astype(dtype))
    np.save("b.npy", np.ones(3, dtype))
    checked = cli("check add --input a.npy --input b.npy")
    assert checked.status == 0 and f"add(2x3, 3) in {np.dtype(dtype).name}" in checked.out
    assert "but the tiling is for" in cli("check exp --shape 7 --input a.npy").err


def test_a_pickle_is_never_loaded(cli):
    np.save("a.npy", np.array([{}]), allow_pickle=True)
    refused = cli("check exp --input a.npy")
    assert refused.status == 2 and "not a .npy file of numbers" in refused.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tile add --shape 4,8 --shape 4,3", "do not broadcast"),
        ("tile exp --shape=-4", "negative size"),
        ("tile exp --shape 4,eight", "not a shape"),
        ("tile exp --shape 1,024", "not a shape"),
        ("tile exp --set max_cores", "key=value"),
        ("tile --hw ascend905", "did you mean"),
        ("tile --shape 8", "needs an operator"),
        ("tile max_norm --shape 8", "--plugin FILE"),
        ("tile exp --tiling t.json", "whole problem"),
        ("tile --cases missing.jsonl", "cannot read missing.jsonl"),
        ("tile exp --config-file missing.toml", "cannot read"),
        ("check exp --shape 100000,100000", "audit"),
        ("hw show ascend905", "did you mean"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, line, words):
    refused = cli(line)
    assert (refused.status, refused.out) == (2, "")
    assert words in refused.err and refused.err.count("\n") == 1
    assert words in cli(f"{line} --json").lines[0]["error"]["message"]


def test_only_debug_shows_a_traceback(cli):
    with pytest.raises(tc.TilecoreError):
        cli("tile ad --debug")


def test_a_shown_profile_reads_back(cli):
    Path("mine.toml").write_text(cli("hw show ascend910b3 --hw-set dma.max_rows=7").out)
    (mine,), (theirs,) = (
        cli(f"hw show {chip} --json").lines for chip in ("mine.toml", "ascend910b3")
    )
    assert mine == theirs | {"base": None, "dma": theirs["dma"] | {"max_rows": 7}}


def test_listings(cli):
    Path("broken.py").write_text("1 / 0")
    assert len(cli("hw list --json").lines) == 62
    assert "tiled_cnt" in cli("strategies elementwise").out
    assert "x, t1, t2; value" in cli("ops addcmul").out
    assert "ZeroDivisionError" in cli("plugins --plugin broken.py").out
    tiled = cli("--plugin broken.py tile exp")
    assert tiled.status == 0 and "broken.py" in tiled.err
    assert cli("--version").out == f"tilecore {tc.__version__}\n"


def test_tile_imports_nothing_slow():
    slow = {"networkx", "ml_dtypes", "rich", "matplotlib", "tomlkit", "tilecore.strategies.fft"}
    script = (
        "import sys; from tilecore.cli.app import run; "
        f"run('tile {ADD}'.replace('float16', 'bf16').split()); print({slow} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.endswith("set()\n"), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("undecorated", "'undecorated'; `tilecore ops --all` lists them (mark your own function"),
        ("RmsNorm", "did you mean 'rms_norm'?"),
        ("xent --plugin folder", "(plugin folder: there is no file folder/__init__.py; give"),
    ],
)
def test_an_unknown_operator_gets_short_advice(cli, arguments, words):
    Path("folder").mkdir()
    done = cli(f"tile {arguments}")
    assert done.status == 2 and words in done.err and len(done.err) < 400


@pytest.mark.parametrize(
    ("code", "words"),
    [("import no_such_torch", "No module named 'no_such_torch'"), ("", "the function 'g'")],
)
def test_a_golden_that_does_not_load_is_not_replaced_by_ours(cli, code, words):
    Path("golden.py").write_text(f'__golden__ = {{"kernel": {{"exp": "g"}}}}\n{code}')
    done = cli("check exp --shape 8 --golden golden.py")
    assert done.status == 2 and words in done.err and not done.out
