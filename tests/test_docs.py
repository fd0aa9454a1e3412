"""Every example in the manual runs, and every link leads somewhere.

A page's blocks run in order, in one folder: `python` ones in one namespace, the `$ tilecore`
lines of `console` ones, and one fenced as `toml file=NAME` is written to that file. The lines
shown under a command must be among those that it prints, in order; `...` stands for any text.
"""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from tests.support import ROOT

README, CHINESE = ROOT / "README.md", ROOT / "README.zh-CN.md"
PAGES = sorted([README, *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(
    r"^\$ tilecore (.*?)(?: > (\S+))?(?: +# (?:exit (\d))?.*)?\n((?:[^$].*\n)*)", re.MULTILINE
)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each(PAGES)
def test_examples_run(page, cli, capsys, monkeypatch):
    Path("examples").symlink_to(ROOT / "examples")  # so that all tests share their C++ builds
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
            for line, target, status, shown in COMMAND.findall(text.replace("\\\n", " ")):
                done = cli(line)
                assert done.status == int(status or 0), (line, done.out, done.err)
                printed = iter((done.out + done.err).splitlines())
                for wanted in shown.splitlines():
                    pattern = ".*".join(map(re.escape, wanted.split("...")))
                    assert any(re.fullmatch(pattern, x) for x in printed), (wanted, done.out)
                if target:
                    Path(target).write_text(done.out)


def test_the_chinese_examples_are_the_ones_that_run():
    def code(page):
        return BLOCK.findall(re.sub(r"  +# .*", "", page.read_text(encoding="utf-8")))

    assert code(CHINESE) == code(README)


def test_the_chinese_figures_are_the_same():
    def figures(page):
        table = page.read_text(encoding="utf-8").split("\n## ")[2]
        return [sorted(re.findall(r"\d+(?:\.\d+)?", row)) for row in table.splitlines()]

    assert figures(CHINESE) == figures(README) and any(figures(README))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@each([*PAGES, CHINESE])
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    prose = re.sub(r"`[^`]*`", "", prose)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", prose):
        path = page.parent / (target or page.name)
        assert path.exists() and (not anchor or anchor in anchors(path)), (target, anchor)
