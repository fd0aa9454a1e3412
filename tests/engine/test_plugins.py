import pytest

import tilecore as tc
from tests.support import ROOT

GOOD = """
import tilecore as tc
from tilecore.plugin import hookimpl

@tc.operator(example=[(8,)])
def twice(x):
    return x + x

@hookimpl
def tilecore_operators():
    yield twice

@hookimpl
def tilecore_hardware():
    yield {"name": "tiny", "base": "ascend950", "vector_cores": 2}
"""
HEAD = "import tilecore as tc\nfrom tilecore.plugin import Strategy, hookimpl\n"
FAULTY = {
    "No module named 'missing_module'": "import missing_module",
    "SyntaxError": "def",
    "SystemExit": "raise SystemExit(3)",
    "'add' is already in use": "@tc.operator\ndef add(a, b):\n    return a - b",
    "did you mean 'tilecore_operators'": "@hookimpl\ndef tilecore_operator():\n    return []",
    "must be marked": "def tilecore_operators():\n    return []",
    "'ascend950' is already in use": (
        "@hookimpl\ndef tilecore_hardware():\n    yield {'name': 'ascend950', 'base': 'ascend910'}"
    ),
    "'fft.resident' is already in use": (
        "from tilecore.strategies.fft import STRATEGIES\n"
        "@hookimpl\ndef tilecore_strategies():\n    yield type(STRATEGIES[0])()"
    ),
    "has no kernel": (
        "class Idle(Strategy):\n    name = 'idle'\n"
        "@hookimpl\ndef tilecore_strategies():\n    yield Idle()"
    ),
}


def test_a_plugin_joins_one_engine_alone(tmp_path):
    (tmp_path / "good.py").write_text(GOOD)
    engine = tc.Engine([tmp_path / "good.py"])
    tiling = engine.tile("twice", [(9000,)], hw="tiny")
    assert tiling.block_dim == 2 and engine.check(tiling).ok
    assert tc.Tiling.from_dict(tiling.to_dict(), engine) == tiling
    with pytest.raises(tc.TilecoreError, match="unknown operator"):
        tc.tile("twice", [(8,)])


@pytest.mark.parametrize("words", FAULTY)
def test_a_faulty_plugin_is_named_and_the_rest_keep_working(tmp_path, words):
    (tmp_path / "good.py").write_text(GOOD)
    (tmp_path / "bad.py").write_text(HEAD + FAULTY[words])
    engine = tc.Engine([tmp_path / "bad.py", tmp_path / "good.py"])
    (problem,) = engine.plugin_errors
    assert "bad.py" in problem and words in problem
    assert engine.tile("add", [(8,), (8,)]) == tc.tile("add", [(8,), (8,)])
    assert engine.tile("twice", [(8,)]).op == "twice"


def test_an_installed_package_joins_through_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "installed_twice.py").write_text(GOOD)
    info = tmp_path / "twice-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: twice\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tilecore]\ntwice = installed_twice\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert tc.Engine().hardware("tiny").vector_cores == 2
    with pytest.raises(tc.TilecoreError, match="unknown chip"):
        tc.Engine(installed=False).hardware("tiny")


def test_a_family_is_imported_only_in_its_turn_and_its_faults_are_named(tmp_path):
    hook = "@hookimpl\ndef tilecore_strategies():\n    yield Family('late', 95, 'missing_module')"
    (tmp_path / "late.py").write_text(f"from tilecore.plugin import Family, hookimpl\n{hook}")
    engine = tc.Engine([tmp_path / "late.py"])
    assert engine.tile("exp", [(8,)]).strategy == "elementwise" and not engine.plugin_errors
    assert engine.tile("add", [(8, 8), (8,)]).strategy == "broadcast.single_split"
    assert "missing_module" in engine.plugin_errors[0]


def test_the_built_in_families_load_whole_and_in_order_of_priority():
    engine = tc.Engine(installed=False)
    strategies = list(engine._registry.catalogue)
    folders = {path.parent.name for path in (ROOT / "strategies").glob("*/__init__.py")}
    assert not engine.plugin_errors and {each.family for each in strategies} == folders
    assert strategies == sorted(strategies, key=lambda each: (-each.priority, each.name))


def test_a_files_operators_register_beside_its_other_hooks(cli, tmp_path):
    (tmp_path / "both.py").write_text(
        "import tilecore as tc\n"
        "from tilecore.plugin import hookimpl\n"
        "inc = tc.operator(name='inc')(lambda x: x + 1)\n"
        "tilecore_hardware = hookimpl(lambda: [{'name': 'edge3', 'base': 'ascend310b'}])\n"
    )
    assert cli("check inc --shape 99 --hw edge3 --plugin both.py").status == 0


def test_a_plugin_file_that_is_not_there_is_bad_input(cli):
    done = cli("tile exp --plugin nope.py")
    assert done.status == 2 and "no file nope.py" in done.err
