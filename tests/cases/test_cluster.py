"""A real Dask scheduler and workers, on loopback."""

from pathlib import Path

import pytest

from tests.support import VECTORS

distributed = pytest.importorskip("distributed")

FATAL = """
import os, pathlib
import tilecore as tc

@tc.operator
def fatal(x):
    mark = pathlib.Path(__file__).with_name("died")
    if not mark.exists():
        mark.touch()
        os._exit(1)
    return x + 1
"""


def test_results_are_the_same_even_if_a_worker_dies(cli):
    lines = (VECTORS / "elementwise.jsonl").read_text().splitlines()[:80]
    lines.insert(40, '{"op": "fatal", "inputs": [[8]]}')
    Path("cases.jsonl").write_text("\n".join([*lines, "oops"]))
    Path("fatal.py").write_text(FATAL)
    line = "tile --json --cases cases.jsonl --plugin fatal.py"
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        spread = cli(f"{line} --scheduler {cluster.scheduler_address}")
    assert Path("died").exists()
    alone = cli(line)
    assert (spread.status, spread.out) == (alone.status, alone.out)
    assert alone.lines[40]["op"] == "fatal"
