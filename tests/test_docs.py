"""Every example in the manual runs, and every link leads somewhere.

A page's blocks run in order, in one folder: `python` ones in one namespace, the `$ tilecore`
lines of `console` ones, and one fenced as `toml file=NAME` is written to that file.
"""

import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

from tests.support import ROOT

README, CHINESE = ROOT / "README.md", ROOT / "README.zh-CN.md"
PAGES = sorted([README, *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ tilecore (.*?)(?: > (\S+))?(?: +# (?:exit (\d))?.*)?$", re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each(PAGES)
def test_examples_run(page, cli, capsys, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("build"))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "ops", raising=False)  # another page's
    module = ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)
    for language, file, text in BLOCK.findall(page.read_text()):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text)
        elif language == "python":
            Path("block.py").write_text(text)
            exec(compile(text, Path("block.py").absolute(), "exec"), vars(module))
            capsys.readouterr()
        elif language == "console":
            for line, target, status in COMMAND.findall(text.replace("\\\n", " ")):
                done = cli(line)
                assert done.status == int(status or 0), (line, done.out, done.err)
                if target:
                    Path(target).write_text(done.out)


def test_the_chinese_examples_are_the_ones_that_run():
    def code(page):
        return BLOCK.findall(re.sub(r"  +# .*", "", page.read_text(encoding="utf-8")))

    assert code(CHINESE) == code(README)[:4]


@each([*PAGES, CHINESE])
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"`[^`]*`", "", prose)):
        assert (page.parent / target).exists(), target
