"""Softmax and the norms: their meaning, their regimes, their settings and their records."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import CHIPS, ROOT, assert_right, edited, rules
from tilecore.device.dry import record
from tilecore.engine.tiling import launch_of, origin_of
from tilecore.strategies.rowwise.budget import Choice, ub_bytes
from tilecore.strategies.rowwise.record import RowwiseSettings
from tilecore.strategies.rowwise.space import space_of

NAMES = ["softmax", "log_softmax", "layer_norm", "rms_norm", "add_rms_norm"]
REGIMES = {
    "resident": {},
    "streamed": {"chunk": 256},
    "split": {"chunk": 256, "splits": 3},
}
rng = np.random.default_rng(0)


def inputs_of(name, shape):
    row = shape[-1:]
    extra = {"layer_norm": [row, row], "rms_norm": [row], "add_rms_norm": [shape, row]}
    return [shape, *extra.get(name, [])]


def tile(name, shape, *args, **options):
    return tc.tile(name, inputs_of(name, shape), *args, **options)


def in_regime(regime, op, inputs, **options):
    return tc.tile(op, inputs, strategy=f"rowwise.{regime}", config=REGIMES[regime], **options)


def loaded(tiling):
    """The elements that all cores load from each tensor."""
    counts = Counter()
    for step, batch, _ in record(launch_of(tiling)).steps():
        if step.kind == "load":
            counts[step.transfer.tensor] += len(batch.cores) * np.prod(step.writes[0].shape)
    return counts


@pytest.mark.parametrize("regime", REGIMES)
def test_the_operators_mean_what_onnx_says(regime):
    x, residual = rng.standard_normal((2, 3, 4, 800), np.float32)
    gamma, beta = rng.standard_normal((2, 4, 800), np.float32)

    def run(op, *inputs, **attrs):
        return tc.run(in_regime(regime, op, inputs, attrs=attrs), *inputs)

    def close(got, want):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)

    powers, row = np.exp(x), {"axis": -1, "keepdims": True}
    close(run("softmax", x), [powers / powers.sum(**row)])
    close(run("log_softmax", x), [x - np.log(powers.sum(**row))])
    close(run("rms_norm", x, gamma), [x / np.sqrt((x**2).mean(**row) + 1e-5) * gamma])
    y = x + residual
    norm = y / np.sqrt((y**2).mean(**row) + 0.5) * gamma[0]
    close(run("add_rms_norm", x, residual, gamma[0], epsilon=0.5), [norm, y])
    normal = (x - x.mean(**row)) / np.sqrt(x.var(**row) + 1e-5)
    close(run("layer_norm", x), [normal])
    close(run("layer_norm", x, None, beta), [normal + beta])
    plane = {"axis": (1, 2), "keepdims": True}
    normal = (x - x.mean(**plane)) / np.sqrt(x.var(**plane) + 1e-5)
    if regime == "resident":
        close(run("layer_norm", x, gamma, beta, axis=1), [normal * gamma + beta])


@pytest.mark.parametrize("name", NAMES)
def test_each_is_sound_on_every_chip(name):
    for path in sorted((ROOT / "hw_profiles").glob("*.toml")):
        assert tc.audit(tile(name, (300, 1001), "float16", path.stem)).ok


@given(
    st.sampled_from(NAMES),
    st.tuples(st.integers(1, 3), st.integers(1, 24), st.integers(1, 150)),
    st.sampled_from(["float32", "float16"]),
    st.sampled_from(CHIPS),
    st.sampled_from([1024, 4096, 16384]),
    st.sampled_from([{}, {}, {"n_buffer_num": 1}, {"max_cores": 3}, {"compute": "native"}]),
    st.integers(-3, 2),
)
def test_any_shape_on_a_tiny_ub(name, shape, dtype, chip, ub, config, axis):
    attrs = None if name == "add_rms_norm" else {"axis": axis}
    call = (name, shape, dtype, tc.hardware(chip, ub_bytes=ub, ub_reserved_bytes=0), attrs)
    tiling = tile(*call, config, "rowwise")
    assert_right(tiling)
    assert tile(*call, tiling.config, tiling.strategy) == tiling

    origin, used = origin_of(tiling), tiling.config
    facts = origin.match.facts
    keys = ("tile_rows", "chunk", "splits", "n_buffer_num", "keep_parameters")
    space = space_of(origin.problem.shapes, facts, tiling.hw, RowwiseSettings())
    planned = ub_bytes(space, facts, Choice(*map(used.get, keys)))
    assert planned == sum(each.bytes * each.count for each in tiling.buffers)


@pytest.mark.parametrize(
    ("name", "shape", "attrs", "regime", "reads"),
    [
        ("softmax", (100000, 7), None, "transposed", 1),
        ("layer_norm", (4096, 1024), None, "resident", 1),
        ("softmax", (560, 20000), None, "resident", 1),
        ("softmax", (64, 21, 4096), {"axis": 1}, "resident", 1),
        ("softmax", (560, 100000), None, "streamed", 2),
        ("layer_norm", (560, 100000), None, "streamed", 2),
        ("log_softmax", (8, 5000, 4096), {"axis": 1}, "streamed", 2),
        ("softmax", (1, 151936), None, "split", 1),
        ("softmax", (100000, 64), {"axis": 0}, "split", 2),
    ],
)
def test_regimes_and_how_often_they_read_x(name, shape, attrs, regime, reads):
    tiling = tile(name, shape, attrs=attrs)
    assert tiling.strategy == f"rowwise.{regime}"
    assert tiling.block_dim > tiling.hw.vector_cores / 2
    assert loaded(tiling)["x"] == reads * np.prod(shape)
    assert tc.audit(tiling).ok


@pytest.mark.parametrize(("length", "regime"), [(4096, "resident"), (30000, "streamed")])
def test_gamma_and_beta_are_loaded_once_by_each_core_when_they_fit(length, regime):
    tiling = tile("layer_norm", (560, length), "float16")
    assert tiling.strategy == f"rowwise.{regime}"
    counts = loaded(tiling)
    assert counts["gamma"] == counts["beta"] == tiling.block_dim * length


def test_gamma_and_beta_are_streamed_when_they_do_not_fit():
    for config in ({}, {"splits": 1}):
        tiling = tile("layer_norm", (1, 5408396), "float16", config=config)
        assert not tiling.data.keep_parameters
        assert tc.audit(tiling).ok


def test_rows_per_tile_never_reach_zero_at_the_edge_of_fitting():
    for length in [*range(4000, 30000, 499), 24319]:
        tiling = tile("layer_norm", (500, length), "float16", "ascend910b")
        assert min(tiling.data.tile) >= 1
        assert sum(b.bytes * b.count for b in tiling.buffers) <= tiling.hw.usable_ub_bytes


def test_a_barrier_has_its_launch_mode_and_a_workspace_slot_for_each_core():
    tiling = tile("softmax", (1, 151936), hw="ascend950pr_9599")
    assert (tiling.block_dim, tiling.schedule_mode) == (72, 1)
    assert tiling.workspace_bytes == 72 * 2 * 32
    assert_right(tiling)
    assert rules(tc.audit(edited(tiling, schedule_mode=0))) == {"launch"}
    assert rules(tc.audit(edited(tiling, workspace_bytes=64 * 2 * 32))) == {"workspace"}


@pytest.mark.parametrize("shape", [(2**20, 10**4), (3, 2**32 + 5), (2**30, 4)])
def test_huge_tensors_audit(shape):
    report = tc.audit(tile("rms_norm", shape))
    assert report.ok
    assert any("64 bits" in note for note in report.notes)


@pytest.mark.parametrize("shape", [(0, 8), (8, 0), (0, 10**6), (2**40, 0), (1,), (7, 1)])
@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_empty_and_unit_rows(name, shape):
    tiling = tile(name, shape)
    assert tc.audit(tiling).ok if max(shape) > 10**6 else tc.check(tiling).ok


@pytest.mark.parametrize(
    ("shape", "config"),
    [((3, 9000), {}), ((3, 9000), REGIMES["split"]), ((1, 2**20), {"splits": 1, "chunk": 512})],
)
def test_layer_norm_is_accurate_far_from_zero(shape, config):
    x = rng.normal(1000.05, 1, shape).astype(np.float32)
    (y,) = tc.run(tc.tile("layer_norm", [x], config=config), x)
    wide = x.astype(np.float64)
    exact = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    assert np.abs(y - exact).max() < 5e-4


@pytest.mark.parametrize("compute", ["float32", "native"])
@pytest.mark.parametrize("regime", REGIMES)
def test_statistics_are_float32(regime, compute):
    x = np.full((2, 4096), 20, np.float16)  # in float16, its sum and sum of squares overflow
    config = REGIMES[regime] | {"compute": compute}
    (y,) = tc.run(tc.tile("rms_norm", [x, x[0]], config=config), x, x[0])
    np.testing.assert_allclose(y, 20, rtol=1e-3)


def test_float32_parameters_keep_the_dtype_of_x():
    tiling = tile("layer_norm", (9, 100), ["bfloat16", "float32", "float32"])
    assert_right(tiling)
    x, gamma = np.ones((9, 100), "bfloat16"), np.ones(100, np.float32)
    assert tc.run(tiling, x, gamma, gamma)[0].dtype == x.dtype


@pytest.mark.parametrize("compute", ["float32", "native"])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("regime", REGIMES)
def test_rows_that_hold_infinities(regime, name, compute):
    x = rng.standard_normal((7, 1500)).astype(np.float16)
    x[0, ::3] = x[1, :1024] = x[2, 256:] = x[3, :-1] = x[4] = -np.inf
    x[5, 700], x[6, 1400] = np.inf, np.nan
    tiling = tc.tile(name, [x], config=REGIMES[regime] | {"compute": compute})
    (y,) = tc.run(tiling, x)
    with np.errstate(all="ignore"):
        shifted = x.astype(np.float64) - x.max(-1, keepdims=True)
        exact = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    np.testing.assert_allclose(y, np.exp(exact) if name == "softmax" else exact, 1e-2, 1e-6)
    assert_right(tiling, [x])


def test_a_constant_row_passes_the_check():
    x = np.full((40, 3), 1.1, np.float32) * np.arange(40, dtype=np.float32)[:, None]
    assert_right(tc.tile(tc.operator(lambda x: (x * 3).var(-1)), [x]), [x])


def test_a_variance_about_a_whole_mean_passes_the_check_on_integers():
    op = tc.operator(lambda x: ((x - x.mean()) ** 2).sum())
    tiling = tc.tile(op, [(12,)], config={"chunk": 5})
    assert all(tc.check(tiling, seed=seed).ok for seed in range(16))


@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_shared_rows_give_the_same_bits_in_any_core_order(name):
    x = rng.standard_normal((2, 60000), np.float32)
    tiling = tc.tile(name, [x])
    assert tiling.strategy == "rowwise.split"
    order = rng.permutation(tiling.block_dim).tolist()
    assert tc.run(tiling, x)[0].tobytes() == tc.run(tiling, x, core_order=order)[0].tobytes()


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("softmax", [(4, 8)], {"axis": 2}, "axis 2 is out of range for rank 2"),
        ("softmax", [(4, 8)], {"axis": [1, -1]}, "name axis 1 twice"),
        ("softmax", [()], None, "x is a scalar"),
        ("layer_norm", [(4, 8)], {"axis": -3}, "axis -3 is out of range"),
        ("layer_norm", [(4, 8)], {"axis": [0, 1]}, "axis must be one whole number"),
        ("layer_norm", [(4, 8)], {"epsilon": -1}, "epsilon must be finite and not negative"),
        ("layer_norm", [(4, 8), (4,)], None, r"gamma has shape \[4\].* x of \[4, 8\]"),
        ("layer_norm", [(4, 1), (1,), (8,)], None, r"beta has shape \[8\]"),
        ("rms_norm", [(4, 8), (2, 4, 8)], None, r"gamma has shape \[2, 4, 8\]"),
        ("add_rms_norm", [(4, 8), (5, 8), (8,)], None, r"residual has shape \[5, 8\]"),
    ],
)
def test_bad_input(name, inputs, attrs, message):
    with pytest.raises(tc.TilecoreError, match=message):
        tc.tile(name, inputs, attrs=attrs)


@pytest.mark.parametrize(
    ("regime", "shape", "key"),
    [("resident", (40960, 1000), "tile_rows"), ("streamed", (560, 10**6), "chunk")],
)
def test_a_tile_that_does_not_fit_is_refused_with_the_largest_that_does(regime, shape, key):
    def pinned(value):
        return tile("layer_norm", shape, strategy=f"rowwise.{regime}", config={key: value})

    with pytest.raises(tc.TilecoreError) as refusal:
        pinned(30000)
    most = int(re.search(rf"the largest {key} that does is (\d+)", str(refusal.value))[1])
    assert pinned(most).config[key] == most
    with pytest.raises(tc.TilecoreError):
        pinned(most + 1)


@pytest.mark.parametrize(
    ("shape", "config", "message"),
    [
        ((4, 5000), {"splits": 57}, "allow 2 to 56"),
        ((40, 5000), {"splits": 8, "tile_rows": 1}, "tile_rows must be at least 6"),
        ((4, 5000), {"splits": 8, "chunk": 1000}, "only 5 chunks"),
        ((4, 10**6), {"keep_parameters": True}, "keep_parameters"),
    ],
)
def test_settings_that_cannot_be_kept(shape, config, message):
    with pytest.raises(tc.TilecoreError, match=message):
        tile("layer_norm", shape, config=config)


def test_a_tile_that_would_cut_two_axes_is_refused():
    with pytest.raises(tc.TilecoreError, match="the nearest below is 10"):
        tile("softmax", (9, 30, 5), attrs={"axis": 1}, config={"tile_rows": 12})


@pytest.mark.parametrize("regime", REGIMES)
def test_a_wrong_field_fails_the_audit(regime):
    tiling = in_regime(regime, "rms_norm", [(10, 1000), (1000,)])
    data = tiling.to_dict()["data"]
    changes = [{name: data[name] + 2} for name in data if isinstance(data[name], int)]
    changes += [{name: data[name] - 1} for name in ("rows", "row_length", "row_tiles", "chunks")]
    for name in ("folded", "tile", "shape"):
        for axis, value in ((0, 7), (1, 0), (2, 5)):
            changes.append({name: [*data[name][:axis], value, *data[name][axis + 1 :]]})
    for tensor, axis in ((0, 0), (0, 1), (1, 1), (2, 0), (2, 1)):
        shapes = [list(shape) for shape in data["tensor_shapes"]]
        shapes[tensor][axis] = 1
        changes.append({"tensor_shapes": shapes})
    assert [change for change in changes if tc.audit(edited(tiling, **change)).ok] == []


def test_tune_finds_a_sound_tiling_that_is_no_slower():
    tuned = tc.tune("softmax", [(3, 20000)], budget=6)
    assert tc.estimate(tuned).time_us <= tc.estimate(tile("softmax", (3, 20000))).time_us
    assert_right(tuned)


def test_a_row_that_fits_only_without_scratch_is_resident_only_when_that_is_asked_for():
    call = ("sum_and_square_sum", [(3, 63456)], "uint16", "ascend950", {"axes": 1})
    assert tc.tile(*call, strategy="rowwise.resident").config["tile_rows"] == 1
    assert tc.tile(*call, strategy="rowwise").strategy != "rowwise.resident"
