import shutil
from pathlib import Path

import pytest

from tests.support import ROOT


def test_a_file_with_a_race(cli):
    shutil.copy(ROOT / "examples" / "adam_loop.txt", "adam.txt")
    done = cli("hazards adam.txt --json")
    assert done.status == 1
    assert [(each["kind"], each["lines"]) for each in done.lines[0]["hazards"]] == [
        ("race", [5, 6])
    ]


@pytest.mark.parametrize("more", ["", "--locks"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_derived_text_reads_back(cli, more, encoding):
    text = cli(f"hazards sinh --shape 1000000 {more}").out
    assert ("lock MTE2" in text) == bool(more) != ("MTE2_V" in text)
    Path("loop.txt").write_text(text, encoding, newline="\r\n")
    verdict, assumes = cli("hazards loop.txt --strict").out.splitlines()
    assert verdict == "ok: no hazards" and assumes.startswith("assumes: the chip is")


def test_strict_turns_a_note_into_a_hazard(cli):
    Path("own.txt").write_text("once; a = fill(1); d = a + a")
    lenient, strict = cli("hazards own.txt --json"), cli("hazards own.txt --json --strict")
    assert (lenient.status, strict.status) == (0, 1)
    assert "barrier V" in lenient.lines[0]["notes"][0]
    assert "auto-sync" in lenient.lines[0]["assumes"][0]


def test_the_chip_sets_the_limit_on_ids(cli):
    Path("ids.txt").write_text("once; load x -> a |MTE2_V 5; b = a + slip")
    assert "'slip' is read but never written" in cli("hazards ids.txt").out
    assert [cli(f"hazards ids.txt --hw {hw}").status for hw in ("ascend950", "ascend910")] == [0, 1]


@pytest.mark.parametrize("line", ["", "missing.txt", "bad.txt", "bad.txt --locks", "add --shape 1"])
def test_bad_input(cli, line):
    Path("bad.txt").write_text("load")
    done = cli(f"hazards {line}")
    assert done.status == 2 and "unexpected" not in done.err
