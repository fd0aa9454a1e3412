import io
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from tilecore.cases import lines
from tilecore.cases.lines import read_lines
from tilecore.values.files import read_text

UNICODE = ["utf-8", "utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be"))]
NOTES = [
    *((note, each) for note in ("加", "卷积①", "é", "→ ✓ 😀") for each in UNICODE),
    *((note, "gbk") for note in ("加", "卷积①", "模型", "注意\uff1a尾块不对齐")),
    *((note, "cp1252") for note in ("café", "€5 €", "à", "20°", "“ok”")),
    ("é \x81", "latin-1"),
    ("# coding: latin-1 é", "utf-8"),
]


@pytest.mark.parametrize(("note", "encoding"), NOTES)
def test_one_word_in_a_short_file_keeps_its_text(tmp_path, note, encoding):
    path = tmp_path / "file"
    for form in ("op,shapes,note\nexp,8,%s\n", '{"op":"exp","id":"%s"}', "# %s\nx = 1\n"):
        path.write_bytes((form % note).encode(encoding))
        assert read_text(path) == "".join(read_lines(path)) == form % note


@pytest.mark.parametrize("encoding", [*UNICODE, "gb18030"])
@pytest.mark.parametrize("is_given", [False, True])
def test_no_character_or_line_end_is_cut_between_blocks(tmp_path, monkeypatch, encoding, is_given):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 256)
    rows = [f"exp,{n},{'尾块不对齐' * (n % 4) * (n > 60)}\n" for n in range(300)]
    path = tmp_path / "file"
    path.write_bytes("".join(rows).replace("\n", "\r\n").encode(encoding))
    assert list(read_lines(path, encoding if is_given else None)) == rows


def test_a_big_file_streams(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(("x," * 500 + "加\n").encode("gbk") * 30_000)
    tracemalloc.start()
    count = sum(line.endswith("加\n") for line in read_lines(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 30_000 and peak < path.stat().st_size / 2


@pytest.mark.parametrize(("note", "encoding"), [("Größe", "cp1252"), ("メモ", "shift_jis")])
def test_the_option_settles_what_is_ambiguous(cli, note, encoding):
    Path("cases.csv").write_bytes(f"op,shapes,note\nexp,8,{note}\n".encode(encoding))
    assert cli("tile --json --cases cases.csv --encoding", encoding).lines[0]["note"] == note
    for wrong, words in (
        ("utf-8", "not utf-8 text"),
        ("utf-9", "not an enc"),
        ("hex", "not an enc"),
    ):
        done = cli("tile --cases cases.csv --encoding", wrong)
        assert done.status == 2 and words in done.err


@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig", "utf-16", "utf-16-be"])
def test_standard_input_reads_as_a_file_does(cli, monkeypatch, encoding):
    def piped(text, line):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
        return cli(line)

    case = json.dumps({"op": "exp", "inputs": [[8]], "id": "第一"}, ensure_ascii=False)
    assert piped(case, "tile --json --cases -").lines[0]["id"] == "第一"
    listing = Path(__file__).parents[2] / "examples" / "adam_loop.txt"
    text = f"# 注释\n{listing.read_text()}"
    Path("listing.txt").write_text(text, "utf-8")
    assert piped(text, "hazards - --json") == cli("hazards listing.txt --json")


def test_built_in_profiles_need_no_detection():
    code = "import sys, tilecore; tilecore.tile('exp', [[8]]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "tilecore" in done.stdout and "charset_normalizer" not in done.stdout
