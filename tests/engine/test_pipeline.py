"""Functions that take several launches."""

import copy
import json
import pickle

import numpy as np
import pytest

import tilecore as tc
from tilecore.engine import cutting, execution
from tilecore.engine.tiling import problem_of
from tilecore.engine.workspace import Slot, misplaced, placed
from tilecore.plugin import Primitive
from tilecore.values import limits

SHAPES = [(40, 64), (64, 96), (48, 32)]


@tc.operator
def gated(x, w, v):
    gate, up = np.split(np.tanh(x @ w), 2, -1)
    h = gate * up
    return (h - h.mean(0)) @ v, h.max(1)


@tc.operator
def balanced(x, *, turns=4):
    for axis in (0, 1) * turns:
        x = x / np.abs(x).sum(axis, keepdims=True)
    return x


@pytest.fixture(scope="module")
def engine():
    return tc.Engine([gated, balanced])


@pytest.fixture(scope="module")
def pipeline(engine):
    return engine.tile(gated, SHAPES, "float16")


def stored(tiling):
    return json.loads(json.dumps(tiling.to_dict()))


def test_one_kernel_is_its_own_part():
    tiling = tc.tile("softmax", [(4, 9)])
    assert tiling.parts == (tiling,) and "parts" not in tiling.to_dict()


def test_every_verb_takes_it_whole(pipeline):
    assert pipeline.strategy == "pipeline" and pipeline.outputs == ((40, 32), (40,))
    assert tc.check(pipeline).ok and tc.audit(pipeline).ok
    found = tc.estimate(pipeline)
    assert found.time_us == pytest.approx(sum(tc.estimate(x).time_us for x in pipeline.parts))
    assert found.bound_us < found.time_us


def test_each_part_is_an_ordinary_tiling(engine, pipeline):
    for part in pipeline.parts:
        assert tc.check(part).ok and part.with_data(part.pack()) == part
        assert tc.Tiling.from_dict(stored(part), engine) == part == pickle.loads(pickle.dumps(part))


@pytest.mark.parametrize("what", ["pack()", "with_data(b'')", "data", "block_dim", "buffers"])
def test_what_only_a_kernel_has_points_to_the_parts(pipeline, what):
    with pytest.raises(tc.TilecoreError, match="`parts`"):
        eval(f"t.{what}", {"t": pipeline})


def test_it_is_stored_and_pickled(engine, pipeline):
    for again in (
        tc.Tiling.from_dict(stored(pipeline), engine),
        pickle.loads(pickle.dumps(pipeline)),
    ):
        assert again == pipeline and hash(again) == hash(pipeline)
        assert again.to_dict() == pipeline.to_dict()
    assert copy.deepcopy(pipeline) is pipeline


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda d: d["parts"].pop(), "no part writes the output"),
        (lambda d: d["parts"].reverse(), "no earlier part writes"),
        (lambda d: d["parts"].append(d["parts"][0]), "a second time"),
        (lambda d: d["parts"][1]["part_of"].update(reads={"tmp999": "float16"}), "unknown tensor"),
        (lambda d: d["parts"][0].pop("data"), "part 0: the tiling lacks data"),
        (lambda d: d.update(parts=[]), "1 to 256 tilings"),
        (lambda d: d.update(workspace=[]), "the offset of"),
    ],
)
def test_parts_that_do_not_add_up_are_refused(engine, pipeline, edit, words):
    edit(given := stored(pipeline))
    with pytest.raises(tc.TilecoreError, match=words):
        tc.Tiling.from_dict(given, engine)


def test_an_edited_pipeline_fails_its_audit(engine, pipeline):
    given = stored(pipeline)
    for slot in given["workspace"]:
        slot["offset"] = 0
    given["parts"][1]["block_dim"] = 0
    edited = tc.Tiling.from_dict(given, engine)
    faults = tc.audit(edited).faults
    assert faults[0].rule == "workspace" and faults[-1].message.startswith("part 1: ")
    assert tc.check(edited).faults == faults
    with pytest.raises(tc.TilecoreError, match="share bytes"):
        tc.estimate(edited)


def test_workspace_is_reused(engine):
    tiling = engine.tile(balanced, [(256, 256)], attrs={"turns": 11})
    assert len(tiling.parts) == 12 and tiling.workspace_bytes < 3 * 256 * 256 * 4


def test_the_turns_of_a_loop_get_what_each_would_alone(engine):
    for part in engine.tile(balanced, [(300, 5000)]).parts:
        alone = engine.tile(problem_of(part).signature.operator, part.inputs, part.dtype)
        assert alone == part


def test_slots_that_live_together_never_overlap():
    rng = np.random.default_rng(0)
    for _ in range(50):
        drawn = zip(rng.integers(0, 3000, 9), rng.integers(0, 6, 9), rng.integers(0, 3, 9))
        slots = placed([Slot(str(at), n, a, a + b) for at, (n, a, b) in enumerate(drawn)])
        assert not list(misplaced(slots, max(slot.end for slot in slots), 32))


def test_new_shapes_need_no_search_and_no_call_changes_the_next(engine, pipeline, monkeypatch):
    shapes = [(4000, 640), (640, 960), (480, 320)]
    fresh = tc.Engine().tile(gated, shapes, "float16")
    monkeypatch.delattr(cutting, "cuts_of")
    assert engine.tile(gated, shapes, "float16") == fresh


def test_check_compares_each_part_where_the_whole_has_no_useful_bound(engine, monkeypatch):
    tiling = engine.tile(balanced, [(9, 7)], attrs={"turns": 12})
    assert tc.check(tiling).ok

    def slightly_off(part, *args, real=execution.outputs_of, **options):
        scale = np.float32(1.01 if part is tiling.parts[-2] else 1)
        return tuple(each * scale for each in real(part, *args, **options))

    monkeypatch.setattr(execution, "outputs_of", slightly_off)
    faults = tc.check(tiling).faults
    assert {fault.message.partition(":")[0] for fault in faults} == {
        f"part {len(tiling.parts) - 2}"
    }


def test_a_cut_rounds_no_more_than_one_kernel_would():
    def ties(x):
        y = np.exp(x)
        top = y.max(0)
        return top, (y == top).sum(1), (y * 6e4).sum(0).max() / 6e4

    x = np.random.default_rng(0).random((50, 30)).astype("float16")
    _, counts, total = tc.run(tc.tile(tc.operator(ties), [x]), x)
    wide = ties(x.astype(float))
    assert np.array_equal(counts, wide[1]) and total == pytest.approx(wide[2], 1e-3)


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: x.T.reshape(6, 4) + x, 2),
        (lambda x: np.concatenate([x, x * x], 1).sum(1), 2),
        (lambda x: np.fft.fft(x)[:, ::2], 2),
        (lambda x: (x.sum(0), x.sum(1), x), 2),
        (lambda x: np.maximum(x @ x.T, 0) @ x, 2),
    ],
)
def test_it_takes_the_fewest_launches(function, count):
    tiling = tc.tile(tc.operator(function), [(6, 4)])
    assert len(tiling.parts) <= count and tc.check(tiling).ok


def test_a_product_is_fused_only_where_that_pays():
    def excited(x, w):
        return x * np.tanh(x.mean((2, 3)) @ w)[:, :, None, None]

    def three(a, b):
        s = np.exp(a @ b.T)
        return s @ b, s.T @ a

    for function, shapes in ((excited, [(32, 64, 56, 56), (64, 64)]), (three, [(4096, 128)] * 2)):
        for part in tc.tile(tc.operator(function), shapes, "float16").parts:
            found = tc.estimate(part)
            assert found.time_us < 3 * found.bound_us, part


def test_a_call_that_names_a_strategy_is_not_cut(engine):
    with pytest.raises(tc.TilecoreError, match="different axes"):
        engine.tile(balanced, [(9, 7)], strategy="rowwise")


def test_each_part_takes_the_settings_that_it_has(engine):
    tiling = engine.tile(gated, SHAPES, config={"max_cores": 1, "bm": 16})
    assert {part.block_dim for part in tiling.parts} == {1} and tiling.parts[0].config["bm"] == 16
    with pytest.raises(tc.TilecoreError, match="no part has the setting bm"):
        engine.tile(balanced, [(9, 7)], config={"bm": 16})


def test_a_refusal_has_one_reason_and_the_users_line():
    mystery = Primitive("mystery", np.sort, lambda shape: shape)

    def function(x):
        y = x - x.mean(0)
        return mystery(y).sum(1)

    with pytest.raises(tc.TilecoreError) as caught:
        tc.tile(tc.operator(function), [(6, 4)])
    line = function.__code__.co_firstlineno + 2
    assert str(caught.value).split("\n")[1:] == [
        f"  none supports mystery (test_pipeline.py:{line})"
    ]
    assert any("elementwise" in note for note in caught.value.__notes__)


def test_the_limit_on_parts(monkeypatch):
    monkeypatch.setattr(limits, "PARTS", 4)
    with pytest.raises(tc.TilecoreError, match="needs 5 launches; the limit is 4"):
        tc.Engine().tile(balanced, [(9, 7)])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x[x > 0], "depend on the data"),
        (lambda x: np.nonzero(x), "depend on the data"),
        (lambda x: np.unique(x), "depend on the data"),
        (lambda x: np.where(x > 0), "depend on the data"),
    ],
)
def test_what_is_out_of_reach_says_so(function, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile(tc.operator(function), [(6,)])


def test_a_list_of_tensors_is_out_of_reach():
    with pytest.raises(tc.TilecoreError, match="list of tensors"):
        tc.tile("exp", [[(4, 5), (6, 7)]])


def test_a_part_whose_names_mean_other_values_is_refused():
    def stored_and_engine(first):
        operator = tc.operator(name="steps")(lambda x: np.sort(np.cumsum(first(x), 0), 1))
        engine = tc.Engine([operator], installed=False)
        return engine.tile("steps", [(8, 40)]).to_dict(), engine

    (stored, _), (now, engine) = map(stored_and_engine, (np.exp, np.tanh))
    # As if a later release had traced the same source to another graph.
    stored["fingerprint"] |= {
        "call": "of an earlier release",
        "source": now["fingerprint"]["source"],
    }
    for part in stored["parts"]:
        part["part_of"]["fingerprint"] = stored["fingerprint"]
    with pytest.raises(tc.TilecoreError, match="stood for other values; tile the call again"):
        tc.Tiling.from_dict(stored, engine)
