"""A stored or pickled tiling runs the function that was tiled, or none."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilecore as tc
from tests.support import ROOT
from tests.surface import TILINGS
from tilecore.engine import fingerprint

SCALED = """
import tilecore as tc
SCALE = 2

def helper(x):
    return x * SCALE

@tc.operator(sample=lambda rng, specs, attrs: [None])
def scaled(x, *, shift=1):
    return helper(x) + shift
"""


def scaled_tiling(folder, text=SCALED):
    path = folder / f"ops{len(list(folder.iterdir()))}.py"
    path.write_text(text)
    engine = tc.Engine([path])
    return engine.tile("scaled", [(300,)]), engine


def test_a_users_add_that_subtracts_never_becomes_the_built_in():
    mine = tc.tile(tc.operator(name="add")(lambda a, b: a - b), [(64,)] * 2)
    built_in = tc.tile("add", [(64,)] * 2)
    assert mine.pack() == built_in.pack() and mine != built_in
    with pytest.raises(tc.TilecoreError, match="built-in of that name is another function"):
        tc.Tiling.from_dict(mine.to_dict())
    assert "fingerprint" not in built_in.to_dict()


@pytest.mark.parametrize("later_release", [False, True])
@pytest.mark.parametrize("edit", [("= 2", "= 3"), ("x * SCALE", "x / SCALE"), (") + s", ") - s")])
def test_an_edited_operator_is_refused(tmp_path, monkeypatch, edit, later_release):
    tiling, _ = scaled_tiling(tmp_path)
    stored = json.loads(json.dumps(tiling.to_dict()))
    other, engine = scaled_tiling(tmp_path, SCALED.replace(*edit))
    if later_release:
        monkeypatch.setattr(fingerprint, "VERSION", "99")
    assert other != tiling
    with pytest.raises(tc.TilecoreError, match="was edited"):
        tc.Tiling.from_dict(stored, engine)
    del stored["fingerprint"]
    assert tc.Tiling.from_dict(stored, engine) == other


def test_what_changes_no_meaning_keeps_a_tiling_open(tmp_path, monkeypatch):
    tiling, _ = scaled_tiling(tmp_path)
    stored = tiling.to_dict()
    renamed = scaled_tiling(tmp_path, SCALED.replace("helper", "times"))[1]
    assert tc.Tiling.from_dict(stored, renamed) == tiling
    same = scaled_tiling(tmp_path)[1]
    assert tc.Tiling.from_dict(stored | {"attrs": {"shift": 5}}, same).attrs["shift"] == 5
    monkeypatch.setattr(fingerprint, "VERSION", "99")
    monkeypatch.setattr(fingerprint, "graph_digest", lambda graph: "traced another way")
    assert tc.Tiling.from_dict(stored, same) == tiling


def test_a_function_may_refer_to_itself_and_to_anything():
    ring = [object(), np.arange(3), {"a", "b"}]
    ring.append(ring)

    def power(x, *, n=3):
        return x if n == 1 or not ring else x * power(x, n=n - 1)

    mine = tc.operator(power)
    tiling = tc.tile(mine, [(8,)])
    assert tc.Tiling.from_dict(tiling.to_dict(), tc.Engine([mine])) == tiling


def test_a_tiling_of_every_strategy_pickles():
    tilings = [tc.Tiling.from_dict(json.loads(x)) for x in TILINGS.read_text().splitlines()]
    for tiling in [*tilings, tc.tile("softmax", [(8, 100)])]:
        back = pickle.loads(pickle.dumps(tiling))
        assert back == tiling == copy.deepcopy(tiling) and hash(back) == hash(tiling)
        assert back.to_dict() == tiling.to_dict()


def test_the_other_values_pickle():
    tiling = tc.tile("exp", [(5000,)])
    broken = tiling.with_data(tiling.pack(), block_dim=70000)
    operator = tc.Engine()._registry.operator("softmax")
    for value in (operator, tc.audit(broken), tc.estimate(tiling), tiling.hw, broken, tiling.data):
        assert pickle.loads(pickle.dumps(value)) == value == copy.deepcopy(value)
    for refused in (lambda: tc.estimate(broken), lambda: tc.hardware("none")):
        with pytest.raises(tc.TilecoreError) as caught:
            refused()
        error = caught.value
        back = pickle.loads(pickle.dumps(error))
        assert (type(back), str(back)) == (type(error), str(error))


def test_plugin_files_pickle_to_another_process(tmp_path):
    package = ROOT / "examples" / "cumsum" / "tilecore_cumsum"
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(package.parent)
        own_strategy = tc.Engine([package]).tile("cumsum", [(4, 300)])
        (tmp_path / "sent").write_bytes(pickle.dumps([scaled_tiling(tmp_path)[0], own_strategy]))
    program = f"""
import pickle, sys, numpy as np, tilecore as tc
sys.path.append({str(package.parent)!r})
for t in pickle.load(open({str(tmp_path / "sent")!r}, "rb")):
    print(tc.run(t, np.ones(t.inputs[0], "float32"))[0].max())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["3.0", "300.0"], done.stderr


def test_cloudpickle_still_sends_a_scripts_operator_whole(monkeypatch):
    cloudpickle = pytest.importorskip("cloudpickle")
    space = {"__name__": "__main__"}
    exec(compile(SCALED, Path("script.py"), "exec"), space)
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["__main__"], "scaled", space["scaled"], raising=False)
        sent = cloudpickle.dumps(tc.tile(space["scaled"], [(8,)]))
    assert tc.run(pickle.loads(sent), np.ones(8, "float32"))[0].tolist() == [3] * 8
