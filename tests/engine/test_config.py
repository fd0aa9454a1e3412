import json
import pickle

import numpy as np
import pytest

import tilecore as tc


@tc.operator(
    alg_config={"elementwise": {"max_cores": 9}, "ascend910b": {"elementwise": {"MAX_CORES": 8}}}
)
def layered(x):
    return np.exp(x)


PROJECT = """format = 1

[[entry]]
op = "layered"
hw = "ascend910b"
inputs = [[50000]]
elementwise = { max_cores = 6 }

[[entry]]
op = "layered"
hw = "ascend910b2"
elementwise = { max_cores = 7 }

[[entry]]
op = "relu"
prefer = ["broadcast"]
"""


def test_later_layers_win(tmp_path):
    (tmp_path / "project.toml").write_text(PROJECT)
    project = tc.Engine([layered], config_file=tmp_path / "project.toml")
    found = [
        tc.tile(layered, [(50000,)]),
        tc.tile(layered, [(50000,)], hw="ascend910b"),
        project.tile(layered, [(60000,)], hw="ascend910b"),
        project.tile(layered, [(50000,)], hw="ascend910b"),
        project.tile(layered, [(50000,)], hw="ascend910b", config={"max_cores": 5}),
    ]
    assert [tiling.block_dim for tiling in found] == [9, 8, 7, 6, 5]
    assert project.tile("relu", [(64,)]).strategy == "broadcast.single_split"


def test_a_familys_settings_touch_no_other_and_the_calls_rule_strategies_out():
    tiling = tc.tile(layered, [(10**6,)], config={"fill_cores": True})
    assert (tiling.strategy, tiling.block_dim) == ("broadcast.single_split", 56)


def test_a_setting_may_reserve_more_buffers_but_never_fewer():
    shapes = [(100, 1000), (1000,)]
    assert tc.tile("add", shapes, config={"phys_nodes": 6}).config["phys_nodes"] == 6
    with pytest.raises(tc.TilecoreError, match="phys_nodes is 1, but the schedule needs 2"):
        tc.tile("add", shapes, config={"phys_nodes": 1})


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"op": "ad"}, "input", "did you mean 'add'"),
        ({"inputs": [(4, 8), (4, 3)]}, "input", r"\[4, 8\] and \[4, 3\] do not broadcast"),
        ({"inputs": [(-1,), (1,)]}, "input", "negative size -1"),
        ({"inputs": [(1.5,), (1,)]}, "input", "whole number"),
        ({"inputs": [(8,)]}, "input", "takes 2 inputs"),
        ({"inputs": [(1,) * 33, ()]}, "limit", "rank 33"),
        ({"inputs": [(2**40, 1), (2**40,)]}, "limit", "2\\^80"),
        ({"dtype": "float61"}, "input", "did you mean 'float"),
        ({"op": "addcmul", "inputs": [()] * 3, "attrs": {"valeu": 2}}, "input", "mean 'value'"),
        ({"hw": "ascend905"}, "hardware", "did you mean 'ascend9"),
        ({"hw": {"base": "ascend950", "ub_bytes": 64}}, "no_tiling", "64"),
        ({"config": {"tiled_count": 64}}, "config", "did you mean 'tiled_cnt'"),
        ({"config": {"n_buffer_num": 3}}, "config", "from 1 to 2"),
        ({"strategy": "elementwize"}, "config", "did you mean 'elementwise'"),
    ],
)
def test_bad_input_names_its_cause(change, kind, words):
    with pytest.raises(tc.TilecoreError, match=words) as refusal:
        tc.tile(**{"op": "add", "inputs": [(8,), (8,)]} | change)
    assert refusal.value.kind == kind
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


@pytest.mark.parametrize("name", ["fp16", "half", "DT_FLOAT16", np.float16, np.dtype("f2")])
def test_dtype_names(name):
    assert tc.tile("exp", [(8,)], name).to_dict()["dtype"] == "float16"


def test_a_tiling_survives_json_and_stands_alone(tmp_path):
    profile = tmp_path / "board.toml"
    profile.write_text('base = "ascend910b"\nvector_cores = 3')
    tiling = tc.tile("where", [(5, 1), (5, 70), ()], "float16", profile)
    profile.unlink()
    restored = tc.Tiling.from_dict(json.loads(json.dumps(tiling.to_dict())))
    assert restored == tiling and hash(restored) == hash(tiling)
    assert restored.pack() == tiling.pack() and tc.check(restored).ok


def test_an_entrys_axis_is_as_good_as_a_list_of_it(tmp_path):
    path = tmp_path / "project.toml"
    path.write_text('[[entry]]\nop = "reduce_sum"\nattrs = {axes = 1}\nreduction = {max_cores = 3}')
    tiling = tc.Engine(config_file=path).tile("reduce_sum", [(999, 999)], attrs={"axes": [1]})
    assert tiling.block_dim == 3


def test_a_slip_in_an_entrys_chip_is_pointed_out(cli, tmp_path):
    (tmp_path / "project.toml").write_text('[[entry]]\nop = "exp"\nhw = "ascend95"')
    assert "did you mean 'ascend950'" in cli("tile exp --config-file project.toml").err
