import json
import os
import shlex

import attrs
import pytest
from hypothesis import HealthCheck, settings

from tests.support import ROOT
from tilecore.cli.app import run

os.environ.setdefault("TILECORE_CACHE", str(ROOT / ".tilecore_cache"))  # not in the home folder
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
# `pytest --hypothesis-profile=deep` hunts for longer, on fresh examples.
settings.register_profile(
    "deep", settings.get_profile("seeded"), derandomize=False, max_examples=1000
)
settings.load_profile("seeded")


@attrs.frozen
class Finished:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a `tilecore` command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        status = run([*shlex.split(line), *map(str, more)])
        return Finished(status, *capsys.readouterr())

    return call
