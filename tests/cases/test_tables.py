import csv
from pathlib import Path

import pytest

PLAIN = [
    ["id", "op", "shapes", "dtype", "attrs"],
    ["加法", "add", "[[4, 8], [8]]", "float16", ""],
    ["b", "addcmul", "4x8;8;scalar", "float32", "value=2"],
]


def text_of(rows, delimiter=","):
    quoted = ([f'"{cell}"' if delimiter in cell else cell for cell in row] for row in rows)
    return "".join(delimiter.join(row) + "\n" for row in quoted)


def tile_rows(cli, *rows):
    with Path("cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return cli("tile --json --cases cases.csv")


def calls(done):
    return [line.get("error") or (line["op"], line["inputs"], line["dtype"]) for line in done.lines]


@pytest.mark.parametrize(
    "raw",
    [
        text_of(PLAIN).replace("\n", "\r\n").encode("utf-8-sig"),
        text_of(PLAIN).encode("gbk"),
        text_of(PLAIN, "\t").encode("utf-16"),
        ("sep=;\n" + text_of(PLAIN, ";")).encode(),
        ("Layer 3, all ops\n\n" + text_of(PLAIN).replace("\n", "\n,,,\n")).encode(),
        text_of([[f" {cell} " for cell in row] for row in PLAIN]).encode(),
        text_of(
            [["ID", "Op", "SHAPES", "DType", "Attrs"], ["加法", "ADD", "4x8, 8", "FP16"], PLAIN[2]]
        ).encode(),
    ],
)
def test_any_way_of_saving_reads_alike(cli, raw):
    clean = tile_rows(cli, *PLAIN)
    Path("saved.csv").write_bytes(raw)
    assert cli("tile --json --cases saved.csv") == clean
    assert calls(clean) == [
        ("add", [[4, 8], [8]], "float16"),
        ("addcmul", [[4, 8], [8], []], "float32"),
    ]
    assert clean.lines[1]["attrs"] == {"value": 2}


def test_a_ttk_table(cli):
    done = tile_rows(
        cli,
        [
            "testcase_name",
            "op_name",
            "input_shapes",
            "input_dtypes",
            "input_formats",
            "attributes",
            "is_enabled",
        ],
        ["a", "real_div", "((3, 5), (5,))", "('bf16', 'float')", "('ND',)", "{}", "True"],
        ["b", "cast", "((7,),)", "('float32',)", "('ND',)", "{'dst_type': 1}", "True"],
        ["c", "add", "((3,), (3,))", "('complex32',)", "('ND',)", "{}", "True"],
        ["d", "add", "((3,), (3,))", "('half',)", "('FRACTAL_NZ',)", "{}", "True"],
        ["e", "add", "((3,), (3,))", "('half',)", "('ND',)", "{'fused': inf}", "True"],
        ["f", "add", "((3,), (3,))", "('half',)", "('ND',)", "{}", "False"],
        ["g", "add", "(((3,), (3,)),)", "('half',)", "('ND',)", "{}", "True"],
        ["h", "adden", "((3,),)", "('half',)", "('ND',)", "{}", "True"],
    )
    divided, cast, *skipped = done.lines
    assert done.status == 0 and divided["dtype"] == ["bfloat16", "float32"]
    assert cast["attrs"] == {"to": "float16"}
    reasons = ("complex32", "FRACTAL_NZ", "'fused'", "disables", "list of tensors", "'adden'")
    for line, words in zip(skipped, reasons, strict=True):
        assert line["error"]["kind"] == "unsupported" and words in line["error"]["message"]


def test_a_cann_bench_table(cli):
    plain, scaled = tile_rows(
        cli,
        ["operator", "case_id", "input_shape", "dtype", "attrs", "value_range"],
        ["Exp", "1", "[[64]]", '["float16"]', '{"base": -1.0, "scale": 1.0}', "[-1, 1]"],
        ["Exp", "2", "[[64]]", '["float16"]', '{"base": -1.0, "scale": 1.5}', "[-1, 1]"],
    ).lines
    assert (plain["op"], plain["id"]) == ("exp", "1")
    assert "scale = 1, not 1.5" in scaled["error"]["message"]


def test_an_msprof_table(cli):
    done = tile_rows(
        cli,
        ["Op Name", "OP Type", "Input Shapes", "Input Data Types", "Output Shapes"],
        ["first", "Mul", '"16,3;"', "FLOAT16;FLOAT16", '"16,3"'],
        ["second", "BroadcastTo", '"1,3;2"', "DT_BF16;INT64", '"16,3"'],
        ["third", "Add", '"16,3;3"', "FLOAT;FLOAT", '"16"'],
    )
    assert calls(done)[:2] == [
        ("mul", [[16, 3], []], "float16"),
        ("broadcast_to", [[1, 3]], "bfloat16"),
    ]
    assert "output is [16]" in done.lines[2]["error"]["message"]


def test_a_column_may_hold_an_attribute(cli):
    done = tile_rows(cli, ["op", "shape", "Approximate", "owner"], ["gelu", "8", "tanh", "me"])
    assert done.lines[0]["attrs"] == {"approximate": "tanh"} and "'owner'" in done.err


def test_nothing_in_a_cell_is_evaluated(cli):
    code = "[open('ran', 'w')]"
    done = tile_rows(
        cli, ["op", "shapes", "attrs"], ["exp", code, ""], ["exp", "8", f"{{1: {code}}}"]
    )
    assert [line["error"]["kind"] for line in done.lines] == ["input", "input"]
    assert not Path("ran").exists()


def test_unquoted_commas_and_open_quotes_lose_no_row_in_silence(cli):
    Path("cases.csv").write_text('op,shapes,note\nexp,4,8,x\nexp,8,\nexp,8,"open\nexp,9,\n')
    long, good, rest = cli("tile --json --cases cases.csv").lines
    assert "4 cells" in long["error"]["message"] and good["inputs"] == [[8]]
    assert "line 4: a quote is never closed" in rest["error"]["message"]


def test_results_keep_users_text_as_text(cli):
    tile_rows(cli, ["id", "op", "shapes"], ["=1+1", "exp", "8"], ["@x", "-nope", "8"])
    assert cli("tile --cases cases.csv --csv out.csv").status == 0
    tiled, skipped = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert (tiled["id"], tiled["block_dim"], tiled["status"]) == ("'=1+1", "1", "ok")
    assert (skipped["id"], skipped["status"]) == ("'@x", "skipped")
    assert cli("tile --cases cases.csv --csv").out.splitlines()[1].startswith("'=1+1,exp")


def test_results_never_replace_the_cases_or_half_a_file(cli):
    tile_rows(cli, ["op", "shapes"], ["exp", "8"])
    assert "overwrite" in cli("tile --cases cases.csv --csv cases.csv").err
    Path("out.csv").write_text("kept")
    assert cli("tile --cases missing.csv --csv out.csv").status == 2
    assert Path("out.csv").read_text() == "kept"
