import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import ROOT


def passes_its_own_tests(folder):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_a_new_plugin_passes_at_once(cli):
    assert cli("new-plugin My-Ops 'a folder'").status == 0
    project = tomllib.loads(Path("a folder/pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"tilecore": {"my_ops": "my_ops"}}
    done = cli("check my_ops_softsign --hw my_ops_chip --plugin 'a folder/my_ops'")
    assert done.status == 0 and "my_ops, block_dim 16" in done.out
    passes_its_own_tests("a folder")


def test_the_example_plugin_passes():
    passes_its_own_tests(ROOT / "examples" / "cumsum")


def test_nothing_is_overwritten(cli):
    Path("README.md").write_text("mine")
    done = cli("new-plugin fresh .")
    assert done.status == 2 and "README.md" in done.err
    assert [path.name for path in Path().iterdir()] == ["README.md"]
    assert "cannot make" in cli("new-plugin fresh README.md").err


@pytest.mark.parametrize("name", ["../up", "1st", "a b", "json", "class", "tilecore", "matmul", ""])
def test_bad_names_are_refused(cli, name):
    assert cli("new-plugin", name, "out").status == 2
    assert not Path("out").exists()
