"""Operator repos compile a host with -O2 -Wall -Werror."""

import subprocess

from tests.support import needs_compiler
from tilecore.emulator.compiler import compiler
from tilecore.export.cpp import runtime_text

USE = """
struct Floats { double alpha; };
double Alpha() { return tilecore::Fail<Floats>(tilecore::Status::kBadAttribute, "").alpha; }
"""


@needs_compiler
def test_a_failed_call_returns_nothing_uninitialised(tmp_path):
    source = tmp_path / "host.cpp"
    source.write_text(runtime_text() + USE, encoding="utf-8")
    flags = ["-std=c++17", "-O2", "-Wall", "-Werror", "-S", "-o", tmp_path / "host.s"]
    done = subprocess.run(
        [*compiler(), *flags, source], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
