import json
from pathlib import Path

import pytest

from tests.support import VECTORS
from tilecore.values import limits

CASES = [
    {"op": "exp", "inputs": [[5000]], "id": "第一", "expect": {"block_dim": 9}},
    {"op": "add", "inputs": [[4, 8], [8]], "dtype": "half", "hw": "ascend910b"},
]
LINES = [json.dumps(case, ensure_ascii=False) for case in CASES]


@pytest.mark.parametrize(
    "raw",
    [
        "\r\n\r\n".join(LINES).encode("utf-8-sig"),
        "\n".join(["# cases", *LINES]).encode("gbk"),
        "\r".join(LINES).encode("utf-16"),
        "\n".join(LINES).replace('"op"', '" OP"').encode(),
        json.dumps(CASES).encode(),
        "\n".join(LINES).replace("5000", "5000.0").replace("[8]", '["8"]').encode(),
        "\n".join(LINES).replace('"id"', '"time_us": NaN, "id"').encode(),
        json.dumps(CASES, indent=2).encode(),
        ("[\n" + ",\n".join(LINES) + "\n]").encode(),
        "\n".join(json.dumps(case, indent=1) for case in CASES).encode(),
    ],
)
def test_any_way_of_saving_reads_alike(cli, raw):
    Path("clean.jsonl").write_text("\n".join(LINES))
    Path("saved.json").write_bytes(raw)
    clean, saved = (cli(f"tile --json --cases {name}") for name in ("clean.jsonl", "saved.json"))
    assert saved == clean and clean.status == 0 and clean.lines[0]["id"] == "第一"


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ('{"op": "exp", "inputs": [[8]', "input"),
        ('{"op": "exp"}', "input"),
        ('{"op": "exp", "inputs": [[8]], "dtpye": "half"}', "input"),
        ('{"op": "exp", "inputs": [[8]], "time_us": -1}', "input"),
        ('{"op": "exp", "inputs": [[8]], "hw": 5}', "hardware"),
        ('{"op": "exp", "inputs": [[8]], "config": {"tiled_cnt": 999999}}', "no_tiling"),
        ('{"op": "exp", "inputs": [[8]], "config": []}', "config"),
        ('{"op": "exp", "inputs": [[8.5]]}', "input"),
        ('{"op": "exp", "inputs": [[8]], "time_us": "12,345"}', "input"),
        ("[1, 2]", "input"),
        pytest.param('{"op": ' + "[" * 100000, "input", id="deep"),
    ],
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_bad_case_spoils_no_other(cli, line, kind, place):
    Path("cases.jsonl").write_text("\n".join([*LINES[:place], line, *LINES[place:]]))
    done = cli("tile --json --cases cases.jsonl")
    results = done.lines
    assert results.pop(place)["error"]["kind"] == kind
    assert done.status == 2 and [each["op"] for each in results] == ["exp", "add"]


def test_an_unmet_expectation_is_status_1_and_is_named(cli):
    case = CASES[0] | {"expect": {"block_dim": 8, "data": {"total_cnt": 5000, "tiles": 1}}}
    Path("cases.jsonl").write_text(json.dumps(case))
    done = cli("tile --cases cases.jsonl")
    assert done.status == 1
    assert "block_dim is 9, expected 8" in done.out and "unknown key 'tiles'" in done.out


def test_options_fill_in_what_a_case_leaves_open(cli):
    Path("cases.jsonl").write_text("\n".join(LINES))
    found = cli("tile --json --cases cases.jsonl --hw ascend310p --hw-set vector_cores=3").lines
    chips = [(each["hw"]["name"], each["hw"]["vector_cores"]) for each in found]
    assert chips == [("ascend310p3", 3), ("ascend910b2", 3)]


def test_a_list_that_is_cut_short_keeps_its_first_cases(cli):
    Path("cases.json").write_text(json.dumps(CASES, indent=1)[:-20])
    first, rest = cli("tile --json --cases cases.json").lines
    assert first["op"] == "exp" and "not valid JSON" in rest["error"]["message"]


def test_empty_and_endless_files_are_refused(cli):
    Path("empty.jsonl").write_text("\n")
    Path("long.jsonl").write_text("{" + " " * limits.FILE_BYTES)
    assert "holds no cases" in cli("tile --cases empty.jsonl").err
    assert cli("tile --json --cases long.jsonl").lines[0]["error"]["kind"] == "limit"


def test_processes_give_the_same_results_in_the_same_order(cli):
    Path("cases.jsonl").write_text((VECTORS / "elementwise.jsonl").read_text() + "oops\n")
    alone, shared = (cli(f"tile --json --cases cases.jsonl --jobs {jobs}") for jobs in (1, 2))
    assert shared == alone and alone.err.endswith("301 cases: 300 ok, 1 error\n")
