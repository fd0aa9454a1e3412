"""`tilecore export`: its files, and the files that it must leave alone."""

import json

import numpy as np
import pytest

import tilecore as tc
from tests.support import needs_compiler
from tilecore.export.case_files import expected_string

PLUGIN = """
from tilecore.plugin import hookimpl
from tilecore.strategies.elementwise import Elementwise

class Sorting(Elementwise):
    name = "sorting"
    priority = 1000

    def plan(self, shapes, facts, hw, config):
        sorted(shapes.inputs)
        return Elementwise.plan(shapes, facts, hw, config)

@hookimpl
def tilecore_strategies():
    return [Sorting()]
"""


ADD = "export add --out out --table --shape 100 --shape 100"
LARGER = ADD.replace("100", "5000")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_expected_string_is_the_vendors():
    record = np.array([8192, 0, 4, 32768, 7], "<i4").tobytes()
    assert expected_string(record) == "8192 140737488355332 "


def test_the_request_keeps_the_dma_fields_that_no_planner_reads(cli, tmp_path):
    assert cli("export gather --shape 90,70 --shape 33 --out out").status == 0
    header = (tmp_path / "out/gather_tiling.h").read_text()
    for member in ("Int max_rows;", "bool compact_rows = false;", "Int nddma_axes;"):
        assert member in header


def test_a_case_gets_its_record_its_expectations_and_its_data(cli, tmp_path):
    assert cli(f"{ADD} --data --dtype float16").status == 0
    case, tiling = tmp_path / "out/add_tiling_cases/case0", tc.tile("add", [[100]] * 2, "float16")
    assert (case / "tiling_data.bin").read_bytes() == tiling.pack()
    expected = (case / "expected.inc").read_text()
    assert f'"{expected_string(tiling.pack())}"' in expected
    assert f"expectWorkspaces = {{{tiling.hw.system_workspace_bytes}}}" in expected
    a, b, y = (
        np.fromfile(case / f"{x}.bin", "float16") for x in ("input_a", "input_b", "golden_out0")
    )
    assert a.any() and np.array_equal(y, a + b)


def test_it_replaces_and_removes_only_its_own_files(cli, tmp_path):
    assert cli(f"{ADD} --data").status == 0
    (tmp_path / "out/notes.txt").write_text("mine")
    edited = tmp_path / "out/add_tiling_cases/case0/input_a.bin"
    edited.write_text("mine too")
    assert cli("export exp --out out --table").status == cli(LARGER).status == 0
    names = {path.name for path in contents(tmp_path / "out")}
    assert {"notes.txt", "input_a.bin", "exp_tiling.cpp"} <= names and "input_b.bin" not in names


@pytest.mark.parametrize("exported_before", [False, True])
def test_a_file_that_it_did_not_write_stops_it_before_any_change(cli, tmp_path, exported_before):
    (tmp_path / "out").mkdir()
    assert not exported_before or cli(ADD).status == 0
    (tmp_path / "out/add_tiling.cpp").write_text("// by hand")
    before = contents(tmp_path)
    done = cli(LARGER)
    assert contents(tmp_path) == before
    assert done.status == 2 and "add_tiling.cpp was " in done.err


def test_a_list_of_files_cannot_reach_outside_the_folder(cli, tmp_path):
    (tmp_path / "out").mkdir()
    listed = {"format": 1, "files": {"../precious": ["add_tiling", "0"]}}
    (tmp_path / "out/tilecore_export.json").write_text(json.dumps(listed))
    assert cli(ADD).status == 2


def test_ids_become_safe_folders_and_a_bad_case_stops_no_other(cli, tmp_path):
    cases = [{"op": "exp", "inputs": [[64]], "id": name} for name in ("../up", "UP", "")]
    cases.insert(1, {"op": "exp", "inputs": [[-1]]})
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    done = cli("export --cases cases.json --out out --json --table")
    lines = done.lines
    assert done.status == 2 and lines.pop(1)["error"]["kind"] == "input"
    assert [line["folder"].rpartition("/")[2] for line in lines] == ["up", "UP_1", "case2"]


def test_a_planner_outside_the_subset_is_an_error_with_its_line(cli, tmp_path):
    (tmp_path / "sorting_plugin.py").write_text(PLUGIN)
    done = cli("export exp --out out --plugin sorting_plugin.py")
    assert done.status == 2 and "sorting_plugin.py:10: sorted() is outside" in done.err
    assert not (tmp_path / "out").exists()
    assert cli("export exp --out out --plugin sorting_plugin.py --table").status == 0


def test_a_size_that_becomes_a_constant_is_listed_as_compiled_in(cli, tmp_path):
    (tmp_path / "sized.py").write_text(
        "import tilecore\n@tilecore.operator\ndef scaled(x):\n    return x / x.shape[-1]\n"
    )
    done = cli("export scaled --shape 8,64 --out out --plugin sized.py")
    assert done.status == 0 and "reads .shape or uses views" in done.err
    assert "x.shape[1]" in done.out and "x.shape[0]" not in done.out


@needs_compiler
def test_an_edited_record_is_exported_as_it_is_and_verified(cli, tmp_path):
    stored = tc.tile("exp", [[4096]]).to_dict()
    stored["data"]["tiled_cnt"] = 96
    (tmp_path / "tiling.json").write_text(json.dumps(stored))
    (result,) = cli("export --tiling tiling.json --out out --verify --random 100 --json").lines
    assert result["ok"] and result["verified"]["equal"] > 20
    assert result["expected"] == expected_string(tc.Tiling.from_dict(stored).pack())


def test_verify_says_when_there_is_no_compiler(cli, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    done = cli(f"{ADD} --verify")
    assert done.status == 2 and "no C++ compiler" in done.err
