"""The search, and saving what it finds."""

import itertools
import tomllib

import pytest

import tilecore as tc
from tests.support import assert_right
from tilecore.strategies.elementwise import Elementwise

SMALL = ("add", [(512, 51), (512, 51)], "float32", "ascend910b")
ADD = "tune add --shape 512,51 --shape 512,51 --hw ascend910b"


def us(tiling):
    return tc.estimate(tiling).time_us


def offering(offers):
    class Offering(Elementwise):
        name = "offering"

        def candidates(self, shapes, facts, hw, config):
            return offers()

    return tc.Engine([Offering()], installed=False)


@pytest.mark.parametrize(
    "call",
    [
        SMALL,
        ("swiglu", [(63, 2604), (63, 1)], "float16"),
        ("exp", [(0, 5)]),
        ("euclidean_norm", [(8, 30000)]),
        ("softmax", [(40, 3000)], "float16", "ascend310p"),
        ("matmul", [(100, 700), (700, 300)], "float16"),
    ],
)
def test_the_best_is_right_repeatable_and_no_worse_than_the_default(call):
    best = tc.tune(*call)
    assert us(best) <= us(tc.tile(*call))
    assert best == tc.tune(*call) == tc.tile(*call, strategy=best.strategy, config=best.config)
    assert_right(best)


def test_it_gains_on_the_vendors_rule_within_its_budget():
    assert us(tc.tune(*SMALL)) < 0.9 * us(tc.tile(*SMALL))
    assert tc.tune(*SMALL, budget=0) == tc.tile(*SMALL)
    with pytest.raises(tc.TilecoreError, match="budget is -1"):
        tc.tune(*SMALL, budget=-1)


def test_it_keeps_the_calls_settings_but_not_the_operators():
    best = tc.tune(*SMALL, config={"BLOCK_SIZE": 64, "max_cores": 40})
    assert (best.config["tiled_cnt"], best.config["max_cores"]) == (64, 40)
    adam = ("adam_apply_one_assign", [(64, 900)] * 4 + [()] * 6)
    best = tc.tune(*adam)
    assert best.config["fill_cores"] and not tc.tile(*adam).config["fill_cores"]
    assert best.config["compute"] == "native"


def test_a_candidate_may_serve_where_the_default_does_not():
    call = {"hw": {"base": "ascend950", "ub_bytes": 300}, "strategy": "elementwise"}
    with pytest.raises(tc.TilecoreError, match="no strategy"):
        tc.tile("exp", [(50,)], **call)
    assert tc.tune("exp", [(50,)], **call).config["n_buffer_num"] == 1
    with pytest.raises(tc.TilecoreError, match="no strategy"):
        tc.tune("exp", [(50,)], **call, config={"n_buffer_num": 2})


def test_a_plugins_candidates_may_be_endless_but_not_wrong():
    endless = offering(lambda: itertools.repeat({"max_cores": 16}))
    assert endless.tune(*SMALL, strategy="offering").block_dim == 16
    with pytest.raises(tc.TilecoreError, match="did you mean 'max_cores'"):
        offering(lambda: [{"max_core": 2}]).tune(*SMALL, strategy="offering")
    with pytest.raises(tc.TilecoreError, match="candidates of offering failed"):
        offering(lambda: 1 / 0).tune(*SMALL, strategy="offering")


def test_the_command_prints_a_tiling_that_the_others_read(cli, tmp_path):
    text = cli(ADD).out
    assert "default" in text and "best" in text and "estimated" in text
    done = cli(f"{ADD} --json")
    (tmp_path / "best.json").write_text(done.out)
    (found,), times = cli("estimate --tiling best.json --json").lines, done.lines[0]["estimates"]
    assert found["time_us"] == times["time_us"] < times["default"]["time_us"]
    assert cli("tune --tiling best.json --json").lines[0]["data"] == done.lines[0]["data"]


MINE = """# Our settings
format = 1

[[Entry]]  # stays
op = "exp"
elementwise.max_cores = 4

[[Entry]]
op = "ADD"  # is taken over
hw = "ascend910b"
inputs = [[512, 51], [512, 51]]
dtype = "fp32"
prefer = "elementwise"
elementwise.BLOCK_SIZE = 64
"""


@pytest.mark.parametrize(
    ("before", "entries"),
    [(None, 1), ("", 1), (MINE, 2), (MINE.replace("\n", "\r\n"), 2), ('entry = [{op = "exp"}]', 2)],
)
def test_saving_keeps_the_rest_of_the_file(cli, tmp_path, before, entries):
    path = tmp_path / "project.toml"
    if before is not None:
        path.write_bytes(before.encode())
    (best,) = cli(f"{ADD} --json --save project.toml").lines
    saved = path.read_text()
    assert cli(f"{ADD} --save project.toml").status == 0 and path.read_text() == saved
    assert tc.Engine(config_file=path).tile(*SMALL) == tc.Tiling.from_dict(best)
    assert len(tomllib.loads(saved.lower())["entry"]) == entries
    assert all(line in saved for line in (before or "").splitlines() if "#" in line)


def test_saving_many_cases_with_attributes_and_absent_inputs(cli, tmp_path):
    (tmp_path / "cases.jsonl").write_text(
        '{"op": "reduce_sum", "inputs": [[3, 19793]], "attrs": {"axes": [1]}}\n'
        '{"op": "reduce_sum", "inputs": [[3, 19793]]}\n'
        '{"op": "matmul", "inputs": [[9, 700], [700, 90], null], "dtype": "float16"}\n'
        '{"op": "where", "inputs": [[9000], [9000], []]}\n'
    )
    tuned = cli("tune --cases cases.jsonl --json --save project.toml").lines
    tiled = cli("tile --cases cases.jsonl --json --config-file project.toml").lines
    assert [{k: v for k, v in each.items() if k != "estimates"} for each in tuned] == tiled


def test_an_entry_without_an_attribute_leaves_calls_with_it_alone(cli, tmp_path):
    cli("tune reduce_sum --shape 3,19793 --set max_cores=2 --save project.toml")
    engine, call = tc.Engine(config_file=tmp_path / "project.toml"), ("reduce_sum", [(3, 19793)])
    assert engine.tile(*call).config["max_cores"] == 2
    assert engine.tile(*call, attrs={"axes": [1]}) == tc.tile(*call, attrs={"axes": [1]})


def test_a_faulty_file_is_left_alone(cli, tmp_path):
    (tmp_path / "project.toml").write_text("[[entry]\n")
    done = cli(f"{ADD} --save project.toml")
    assert done.status == 2 and "not valid TOML" in done.err and not done.out
    assert (tmp_path / "project.toml").read_text() == "[[entry]\n"


def test_settings_for_a_changed_chip_are_not_saved_for_the_real_one(cli, tmp_path):
    line = "tune exp --shape 100000 --hw-set vector_cores=8 --hw-set cube_cores=4 --save p.toml"
    assert cli(line).status == 2 and not (tmp_path / "p.toml").exists()
    assert cli(f"{line} --hw-set name=mine").status == 0
    assert 'hw = "mine"' in (tmp_path / "p.toml").read_text()


def test_an_axis_in_either_spelling_updates_one_entry(cli, tmp_path):
    for axes in ("[1]", "1"):
        assert cli(f"tune reduce_sum --shape 3,999 --attr axes={axes} --save p.toml").status == 0
    text = (tmp_path / "p.toml").read_text()
    assert text.count("[[entry]]") == 1 and "axes = [1]" in text
