"""Fitting constants to the times of a board, here one that the model itself stands in for."""

import json

import pytest

import tilecore as tc

BOARD = {"base": "ascend910b2", "costs.hbm_gb_per_s": 700, "costs.launch_us": 3}
CASES = [{"op": op, "inputs": [[10**n]]} for op in ("relu", "exp") for n in range(2, 9)]


def board_us(case, hw=BOARD):
    return tc.estimate(tc.tile(**case, hw=hw)).time_us


@pytest.fixture
def times(tmp_path):
    cases = [case | {"time_us": board_us(case)} for case in CASES]
    cases.append(CASES[5] | {"time_us": 20 * board_us(CASES[5])})  # a poor kernel
    (tmp_path / "times.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    return tmp_path / "times.jsonl"


def test_the_profile_predicts_the_board_in_spite_of_an_outlier(cli, times, tmp_path):
    (report,) = cli("calibrate times.jsonl --hw ascend910b --out board.toml --folds 2 --json").lines
    assert report["held_out"]["median_error"] < 0.2 < report["before"]["median_error"]
    unseen, profile = {"op": "add", "inputs": [[3 * 10**6]] * 2}, tmp_path / "board.toml"
    assert board_us(unseen, profile) == pytest.approx(board_us(unseen), rel=0.15)
    assert "measured on board" in tc.estimate(tc.tile(**unseen, hw=profile)).basis


def test_an_existing_profile_keeps_all_but_its_costs(cli, times, tmp_path):
    mine = '# Our card\nbase = "ascend910b2"\nvector_cores = 40  # eight are off\n'
    (tmp_path / "card.toml").write_text(mine)
    assert cli("calibrate times.jsonl --hw card.toml --out card.toml").status == 0
    assert (tmp_path / "card.toml").read_text().startswith(mine)
    assert tc.hardware(tmp_path / "card.toml").costs.hbm_gb_per_s < 900
    done = cli("calibrate times.jsonl --hw ascend950 --out card.toml")
    assert done.status == 2 and "unlike ascend950" in done.err


def test_a_changed_chip_is_written_whole(cli, times, tmp_path):
    done = cli("calibrate times.jsonl --hw ascend910b --hw-set vector_cores=30")
    (tmp_path / "printed.toml").write_text(done.out)
    assert tc.hardware(tmp_path / "printed.toml").vector_cores == 30


def test_cases_that_cannot_be_used(cli, times):
    times.write_text('{"op": "exp", "inputs": [[9]]}\n')
    assert "1 without time_us" in cli("calibrate times.jsonl").err
    line = '{"op": "%s", "inputs": [[9]], "hw": "%s", "time_us": 2}\n'
    times.write_text(line % ("exp", "ascend950") + line % ("exp", "ascend310p"))
    assert "choose one with --hw" in cli("calibrate times.jsonl").err
    times.write_text(line % ("exp", "ascend950") + line % ("no_such", "ascend950"))
    done = cli("calibrate times.jsonl")
    assert done.status == 2 and "line 2" in done.err and "[costs]" in done.out


def test_estimate_sets_a_measured_time_beside_its_own(cli, times):
    first = cli("estimate --cases times.jsonl --hw ascend910b --json").lines[0]
    assert first["measured_us"] == board_us(CASES[0]) > first["time_us"] >= first["bound_us"]
    assert "estimate " in cli("estimate exp --shape 100").out


def test_a_case_or_a_profile_says_that_its_kernel_ran_within_a_model(cli, tmp_path):
    tiling = tc.tile("exp", [(10**5,)])
    alone, within = (tc.estimate(tiling, in_model=each).time_us for each in (False, True))
    case = {"op": "exp", "inputs": [[10**5]], "time_us": 7}
    files = {
        "plain.jsonl": json.dumps(case),
        "said.jsonl": json.dumps(case | {"in_model": True}),
        "sheet.csv": "op,shapes,In Model\nexp,100000,TRUE",
        "op_summary.csv": "OP Type,Task Duration(us),Input Shapes\nExp,7,100000",
        "kernel_details.csv": "Type,Duration(us),Input Shapes,Input Data Types\nExp,7,100000,FLOAT",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        done = cli(f"estimate --cases {name} --json")
        assert done.lines[0]["time_us"] == (alone if name == "plain.jsonl" else within)
        assert ("--in-model" in done.err) == (name == "plain.jsonl")
    assert cli("estimate --cases plain.jsonl --json --in-model").lines[0]["time_us"] == within
    assert cli("estimate --cases op_summary.csv --json --alone").lines[0]["time_us"] == alone
    (tmp_path / "bad.jsonl").write_text(json.dumps(case | {"in_model": "warm"}))
    assert "true or false" in cli("estimate --cases bad.jsonl --json").lines[0]["error"]["message"]
