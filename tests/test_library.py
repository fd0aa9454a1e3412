"""The operators that tables name, and how they are loaded."""

import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tilecore as tc
from tilecore.operators.library import OPERATORS
from tilecore.plugin import Library, hookimpl

NAMED = {op.name: op for op in OPERATORS}


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_each_tiles_by_its_name_and_passes_check(op):
    dtype = (op.dtypes or ["float32"])[0]
    tiling = tc.tile(op.name, op.example, dtype=dtype, attrs=op.example_attrs)
    report = tc.check(tiling)
    assert report.ok, str(report)


def test_it_is_imported_only_when_a_name_is_not_found():
    program = """if 1:
        import sys, tilecore as tc
        tc.tile("add", [(8,), (8,)])
        assert "tilecore.operators.library" not in sys.modules
        tc.tile("abs", [(8,)])
        assert "tilecore.operators.library" in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[1])


def test_ops_lists_it_on_request(cli):
    assert "bias_add" not in {op["name"] for op in cli("ops --json").lines}
    assert {"add", "bias_add"} <= {op["name"] for op in cli("ops --all --json").lines}


def test_no_built_in_operator_hides_one_of_it():
    assert not NAMED.keys() & tc.Engine(installed=False)._registry.operators.keys()
    assert len(NAMED) == len(OPERATORS)


def test_a_plugin_keeps_its_name():
    @tc.operator
    def cumsum(x):
        return x + 1

    engine = tc.Engine(plugins=[cumsum], installed=False)
    assert engine._registry.operator("abs") is NAMED["abs"]
    assert engine._registry.operator("cumsum") is cumsum
    assert not engine._registry.problems


def test_a_plugin_may_have_a_library_and_a_faulty_one_spoils_no_other(monkeypatch):
    own = tc.operator(name="neg")(lambda x: 0 - x)
    monkeypatch.setitem(sys.modules, "own_library", SimpleNamespace(OPERATORS=[own]))

    class Plugin:
        @hookimpl
        def tilecore_operators(self):
            return [Library("own_library"), Library("no_such_library")]

    registry = tc.Engine(plugins=[Plugin()], installed=False)._registry
    assert not registry.problems
    assert registry.operator("neg") is own
    assert registry.operator("abs") is NAMED["abs"]
    assert "no_such_library" in registry.problems[0]


def test_an_operator_named_like_a_python_built_in_reaches_other_processes():
    assert pickle.loads(pickle.dumps(NAMED["abs"])) is NAMED["abs"]


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "op", "attrs"),
    [
        ("RmsNorm", "4,8;8", "4,8;4,1", "rms_norm_with_rstd", {}),
        ("RmsNorm", "4,8;8", "4,8", "rms_norm", {}),
        ("AddRmsNorm", "4,8;4,8;8", "4,8;4,1;4,8", "add_rms_norm_with_rstd", {}),
        ("LayerNormV3", "4,8;8;8", "4,8;4,1;4,1", "layer_norm_with_rstd", {"axis": -1}),
        ("LayerNorm", "4,8;8;8", "4,8;4,1;4,1", "layer_norm_with_variance", {}),
        ("Transpose", "2,3,4;3", "3,2,4", "transpose", {"perm": [1, 0, 2]}),
        ("Transpose", "5,5;2", "5,5", "transpose", {"perm": [1, 0]}),
        ("ConcatD", "4,8;4,3;4,1", "4,12", "concat_d", {"concat_dim": 1}),
        ("Slice", "4,8;2;2", "4,3", "slice", {"size": [4, 3]}),
        ("Tile", "4,8;2", "8,8", "tile", {"multiples": [2, 1]}),
        ("BiasAdd", "2,3,4,5;3", "2,3,4,5", "bias_add", {"data_format": "NCHW"}),
        ("Muls", "4,8", "4,8", "muls", {}),
    ],
)
def test_a_profile_is_served_with_all_its_outputs(cli, name, inputs, outputs, op, attrs):
    Path("op_summary.csv").write_text(
        "OP Type,Input Shapes,Input Data Types,Output Shapes,Output Data Types\n"
        f'{name},"{inputs}",FLOAT,"{outputs}",FLOAT\n'
    )
    (tiling,) = cli("tile --json --cases op_summary.csv").lines
    assert tiling["op"] == op
    assert attrs.items() <= tiling["attrs"].items()
    assert ";".join(",".join(map(str, shape)) for shape in tiling["outputs"]) == outputs


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("cumsum", [[1, 2, 3]], {"exclusive": True, "reverse": True}, [5, 3, 0]),
        ("mod", [[-7, 7], [2, -2]], {}, [-1, 1]),
        ("floor_mod", [[-7, 7], [2, -2]], {}, [1, -1]),
        ("clip_by_value", [[0], [2], [1]], {}, [2]),
        ("clip_by_value_v2", [[0], [2], [1]], {}, [1]),
        ("pad", [[1, 2, 3]], {"paddings": (-1, 1), "constant_values": 9}, [2, 3, 9]),
        ("ascend_quant", [[1e6]], {"scale": 1, "offset": 0, "dst_type": "float8_e5m2"}, [57344]),
        (
            "space_to_depth",
            [np.arange(8).reshape(1, 2, 2, 2)],
            {"block_size": 2, "data_format": "NCHW"},
            list(range(8)),
        ),
    ],
)
def test_meanings_that_are_easy_to_mistake(name, inputs, attrs, expected):
    result = NAMED[name](*(np.array(each, np.float32) for each in inputs), **attrs)
    assert result.astype(np.float32).ravel().tolist() == expected
