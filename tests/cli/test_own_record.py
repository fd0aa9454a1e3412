import struct
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.support import rules

EXP = "exp --shape 100000"
PLUGIN = """
import attrs
import numpy as np
from tilecore.plugin import Strategy, c_field, hookimpl

@attrs.frozen
class AbsTiling:
    total: int = c_field("int64")
    cores: int = c_field("int32")
    tile: int = c_field("int32")

class Mine(Strategy):
    name, record = "mine", AbsTiling

    def kernel(self, core, r, graph):
        x = core.alloc("x", "ub", (r.tile,), "float32", 2)
        for at in range(core.index * r.tile, r.total, r.cores * r.tile):
            n = min(r.tile, r.total - at)
            core.load(x[:n], "x", at)
            core.map(np.exp, x[:n], x[:n])
            core.store("out0", at, x[:n])

@hookimpl
def tilecore_strategies():
    return [Mine()]
"""


def words(raw):
    return "".join(
        f"{word} " for word in struct.unpack(f"<{len(raw) // 8}q", raw[: len(raw) // 8 * 8])
    )


@pytest.fixture
def ours():
    return tc.tile("exp", [(100000,)])


def changed(tiling, **fields):
    return attrs.evolve(tiling, data=attrs.evolve(tiling.data, **fields)).pack()


@pytest.mark.parametrize("verb", ["check", "audit"])
def test_bytes_and_words_are_checked(cli, ours, verb):
    wrong = changed(ours, tail_elem_cnt=ours.data.tail_elem_cnt + 1)
    for raw, status in ((ours.pack(), 0), (wrong, 1)):
        Path("r.bin").write_bytes(raw)
        assert cli(f"{verb} {EXP} --record r.bin").status == status
        assert cli(f"{verb} {EXP} --record", words(raw)).status == status


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_words_as_people_paste_them(cli, ours, encoding):
    first, *rest = words(ours.pack() + bytes(4)).split()
    Path("w.txt").write_text(f'"{first} "\r\n  "{", ".join(rest)} ";\r\n', encoding)
    (line,) = cli(f"decode {EXP} --record w.txt --json").lines
    assert line["data"] == ours.to_dict()["data"]
    assert line["ours"] == {} and line["notes"] == []


def test_decode_shows_the_differences(cli, ours):
    Path("r.bin").write_bytes(changed(ours, tiled_cnt=64))
    done = cli(f"decode {EXP} --record r.bin")
    assert done.status == 0 and "1 of 7 fields differ" in done.out
    assert any("tiled_cnt" in row and "ours is 416" in row for row in done.out.splitlines())
    (line,) = cli(f"decode {EXP} --json --record", words(ours.pack())).lines
    assert "n_buffer_num" in line["notes"][0]


@pytest.mark.parametrize("verb", ["check", "audit"])
def test_another_struct_of_the_same_length(cli, ours, verb):
    theirs = "8192 70368744177672 1065353216 1065353216 "
    done = cli(f"{verb} exp --shape 1,64,2,64 --record", theirs)
    assert done.status == 1 and "another struct" in done.out and "--plugin" in done.out
    slip = cli(f"{verb} {EXP} --record", words(changed(ours, tail_elem_cnt=1)))
    assert slip.status == 1 and "another struct" not in slip.out
    sound = tc.tile("exp", [(100000,)], config={"max_cores": 3})
    assert "another struct" not in cli(f"{verb} {EXP} --record", words(sound.pack())).out


def test_another_launch(cli):
    theirs = tc.tile("exp", [(100000,)], config={"max_cores": 3})
    wider = tc.tile("exp", [(100000,)], hw="ascend950pr_9599")
    assert cli(f"check {EXP} --block-dim 3 --record", words(theirs.pack())).status == 0
    done = cli(f"audit {EXP} --record", words(wider.pack()))
    assert done.status == 1 and "--block-dim" in done.out
    assert cli(f"audit {EXP} --block-dim 2").status == 1
    assert tc.check(theirs.with_data(wider.pack(), block_dim=wider.block_dim)).ok


def test_another_tiling_key(cli):
    shapes, off = [(2, 3, 4, 5, 6), (6,)], {"merge_axes": False}
    Path("r.bin").write_bytes(tc.tile("add", shapes, config=off).pack())
    line = "check add --shape 2,3,4,5,6 --shape 6 --record r.bin"
    assert "tiling key 0" in cli(line).err
    assert cli(f"{line} --tiling-key 1").status == 0


def test_a_record_for_a_size_that_our_planner_declines(cli):
    wrapped = words(tc.tile("exp", [(5,)]).pack() + bytes(4))
    line = f"audit exp --shape {2**32 + 5} --strategy elementwise --block-dim 1 --json --record"
    assert {fault["rule"] for fault in cli(line, wrapped).lines[0]["faults"]} == {"coverage"}


def test_a_struct_of_ones_own_needs_no_planner(cli):
    Path("mine.py").write_text(PLUGIN)
    raw = struct.pack("<qii", 8192, 4, 1000)
    line = f"exp --shape 8192 --plugin mine.py --strategy mine --record '{words(raw)}'"
    assert cli(f"decode {line} --json").lines[0]["data"] == {
        "total": 8192,
        "cores": 4,
        "tile": 1000,
    }
    assert "--block-dim" in cli(f"check {line}").err
    assert cli(f"check {line} --block-dim 4").status == 0
    assert cli(f"check {line} --block-dim 3").status == 1
    engine = tc.Engine(["mine.py"])
    call = {"op": "exp", "inputs": [[8192]], "hw": "ascend950", "strategy": "mine", "block_dim": 4}
    for data in (raw, words(raw)):
        tiling = tc.Tiling.from_dict(call | {"data": data}, engine)
        assert tiling.pack() == raw and tc.check(tiling).ok
    assert rules(tc.audit(tiling.with_data(struct.pack("<qii", 8191, 4, 1000)))) == {"coverage"}


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ("1 2", "takes 28 bytes, but 2 words (16 bytes)"),
        ("1 2 3 -1", "data up to byte 32"),
        (f"1 2 {2**64}", "neither a file nor"),
        ("missing.bin", "neither a file nor"),
        ("short.bin", "takes 28 bytes, but 24"),
        ("slip.txt", "'1O' is not an int64 word"),
        (".", "cannot read"),
    ],
)
def test_bad_records_are_refused(cli, record, said):
    Path("short.bin").write_bytes(bytes(24))
    Path("slip.txt").write_text("1 1O 3\n")
    done = cli(f"check {EXP} --record", record)
    assert done.status == 2 and said in done.err


def test_trace_follows_one_core(cli, ours):
    (line,) = cli(f"check {EXP} --trace --core 1 --json").lines
    loads = [row for row in line["trace"] if row["kind"] == "load"]
    assert line["ok"] and len(loads) == 5
    assert loads[0]["text"].startswith(f"x[{5 * ours.data.tiled_cnt}]")
    assert [row["step"] for row in cli(f"check {EXP} --steps 2:4 --json").lines[0]["trace"]] == [
        2,
        3,
        4,
    ]


def test_dumps_hold_the_buffers_values(cli):
    x = np.linspace(-1, 1, 100, dtype=np.float32)
    np.save("x.npy", x)
    assert cli("check exp --input x.npy --set tiled_cnt=64 --dump out0 --dump-dir d").status == 0
    assert sorted(path.name for path in Path("d").iterdir()) == [
        f"core0_step{step}_out0.npy" for step in (1, 2, 4, 5)
    ]
    np.testing.assert_array_equal(np.load("d/core0_step4_out0.npy"), np.exp(x[64:]))


def test_a_faulty_tiling_is_traced_as_far_as_it_runs(cli):
    small = tc.tile("exp", [(100,)])
    Path("r.bin").write_bytes(changed(small, tail_elem_cnt=9, total_cnt=105))
    done = cli("check exp --shape 100 --record r.bin --trace")
    assert done.status == 1 and "x[96]" in done.out and "the trace stopped" in done.out


def test_a_wrong_number_is_traced_to_its_core_and_tile(cli):
    Path("mine.py").write_text(
        PLUGIN.replace('"x", at)', '"x", 0 if at == 3000 else at)').replace(
            "for at in range(core.index * r.tile, r.total, r.cores * r.tile):",
            "for tile in core.loop(2 * core.index, 2 * core.index + 2):\n"
            "            at = tile * r.tile",
        )
    )
    record = words(struct.pack("<qii", 6000, 3, 1000))
    done = cli(
        "check exp --shape 6000 --plugin mine.py --strategy mine --block-dim 3 --record", record
    )
    assert "the first is [3000]" in done.out and "core 1 wrote it, in tile 3" in done.out


@pytest.mark.parametrize(
    ("more", "said"),
    [("--core 56", "no core 56"), ("--dump y", "unknown buffer"), ("--steps 5:1", "FIRST:LAST")],
)
def test_bad_trace_options(cli, more, said):
    done = cli(f"check {EXP} --trace {more}")
    assert done.status == 2 and said in done.err
