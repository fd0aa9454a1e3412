"""Scans and sorts, on tiles so small that every path is taken: the values are numpy's."""

import importlib

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.support import BIG_CHIPS, ROOT, assert_right
from tilecore.plugin import hookimpl

SMALL = attrs.evolve(tc.hardware("ascend950"), ub_bytes=24576, vector_cores=5)
CHIPS = [SMALL, "ascend910b", SMALL, "ascend950"]
SHAPES = [(1,), (1100,), (2, 700), (300, 9), (5, 1, 33), (2, 70, 3), (0, 4), (2, 3, 4, 5)]


def drawn(seed, dtypes):
    """Few values, so that there are many ties, and some lines are mostly NaN or infinite."""
    rng = np.random.default_rng(seed)
    shape, dtype = SHAPES[seed % len(SHAPES)], dtypes[rng.integers(len(dtypes))]
    x = rng.integers(-20, 20, shape).astype(dtype)
    axis = int(np.argmax(shape)) if rng.random() < 0.7 else int(rng.integers(len(shape)))
    return rng, x, axis, CHIPS[rng.integers(len(CHIPS))]


def spoiled(rng, x):
    if x.dtype.kind == "f":
        odd = rng.choice([np.nan, np.nan, np.inf, -np.inf, -0.0][: rng.integers(2, 6)], x.shape)
        x = np.where(rng.random(x.shape) < rng.choice([0, 0.003, 0.5, 0.999]), odd, x).astype(
            x.dtype
        )
    return x


def assert_like_numpy(function, x, hw):
    tiling = tc.tile(tc.operator(function, name="f"), [x], hw=hw)
    with np.errstate(all="ignore"):
        expected = function(x)
    for got, want in zip(tc.run(tiling, x), expected, strict=True):
        np.testing.assert_array_equal(got, want.astype(got.dtype), strict=True)
    assert tc.check(tiling, [x]).faults == ()
    return tiling


@pytest.mark.parametrize("seed", range(32))
def test_random_scans(seed):
    rng, x, axis, hw = drawn(seed, ["float32", "int32", "int8", "bool"])
    scans = [
        lambda x: np.cumsum(x, axis) + x,
        lambda x: x.cumsum(),
        lambda x: np.flip(np.cumsum(np.flip(x, axis), axis), axis),
        lambda x: np.cumprod(np.where(x > 15, -1.0, 1.0), axis),
        lambda x: np.maximum.accumulate(x.T, -1 - axis),
        lambda x: np.minimum.accumulate(x, axis),
        lambda x: np.logical_xor.accumulate(x, axis),
        lambda x: np.logical_and.accumulate(x, axis),
        lambda x: np.cumulative_sum(x, axis=axis, include_initial=True),
    ]
    assert_like_numpy(lambda x: [scans[seed % len(scans)](x)], spoiled(rng, x), hw)


@pytest.mark.parametrize("seed", range(24))
def test_random_sorts(seed):
    rng, x, axis, hw = drawn(seed, ["float32", "float16", "float32", "int8", "int64", "bool"])
    k = int(rng.choice([1, 2, 3, 40]))
    keys = [
        np.s_[:],
        np.s_[:k],
        np.s_[::-1],
        np.s_[: -k - 1 : -1],
        np.s_[-k:],
        np.s_[1:k:2],
        np.s_[:k],
    ]
    key = (*[slice(None)] * axis, keys[seed % len(keys)])

    def function(x):
        return np.sort(x, axis)[key], np.argsort(x, axis, stable=True)[key]

    assert_like_numpy(function, spoiled(rng, x), hw)


@pytest.mark.parametrize("key", [np.s_[:, :3], np.s_[:, :-4:-1]])
def test_the_best_groups_hold_the_best_elements(key):
    x = np.full((4, 1500), np.nan, np.float32)
    x[0, [700, 1499]], x[1], x[2, 64:], x[3, ::7] = np.inf, 1, np.arange(1436) // 100, -np.inf
    tiling = assert_like_numpy(lambda x: [np.argsort(x, stable=True)[key]], x, SMALL)
    assert tiling.strategy == "sort.select"


def test_many_results_of_a_long_line_come_from_the_network():
    x = np.random.default_rng(0).integers(500, size=(1, 60000)).astype("float32")
    roomy = attrs.evolve(SMALL, ub_bytes=2**19)
    tiling = assert_like_numpy(lambda x: [np.argsort(x, stable=True)[:, :100]], x, roomy)
    assert tiling.strategy == "sort.select"


def test_a_scan_down_many_columns_reads_them_once():
    tiling = tc.tile(tc.operator(lambda x: x.cumsum(0)), [(4096, 4096)], hw="ascend950")
    assert tiling.data.parts == 1 and tiling.block_dim > 40


@pytest.mark.parametrize(
    ("function", "dtype", "words"),
    [(np.cumsum, "int4", "cast it first"), (np.sort, "complex64", "complex numbers")],
)
def test_what_has_no_meaning_here_is_refused(function, dtype, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile(tc.operator(lambda x: function(x), name="f"), [(9,)], dtype)


def top_k(x):
    best = np.take(np.flip(np.argsort(x, -1, kind="stable"), -1), np.arange(5), -1)
    return np.take_along_axis(x, best, -1), best


def test_top_k_is_one_launch_near_its_roofline():
    estimate = tc.estimate(tiling := tc.tile(tc.operator(top_k), [(64, 151936)], hw="ascend950"))
    assert tiling.strategy == "sort.select" and estimate.time_us < 3 * estimate.bound_us


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize(
    "function", [top_k, lambda x: np.argsort(x * 0.3), lambda x: np.cumsum(np.exp(x), -1) - x]
)
def test_rounded_operands_pass_check_and_every_step_has_instructions(function, hw):
    tiling = tc.tile(tc.operator(function, name="f"), [(3, 900)], "float16", hw)
    assert tc.check(tiling, strict=True).faults == ()


def test_a_long_sum_of_equal_terms_stays_within_its_bound():
    x = np.full((6000, 40), 0.1, np.float32)
    tiling = tc.tile(tc.operator(lambda x: x.cumsum(0)), [x], hw=SMALL, config={"max_cores": 1})
    assert tc.check(tiling, [x]).faults == ()


def test_check_notices_a_lost_carry(monkeypatch):
    tiling = tc.tile(tc.operator(lambda x: x.cumsum()), [(20000,)], "float16", SMALL)
    monkeypatch.setattr(
        "tilecore.device.running.RunningCore.fold", lambda _, op, dst, *a, **k: dst._array.fill(0)
    )
    assert [fault.rule for fault in tc.check(tiling).faults] == ["numeric"]


def test_a_plugin_keeps_the_names_that_it_has(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "cumsum")
    example = importlib.import_module("tilecore_cumsum")

    class Plugin:
        @hookimpl
        def tilecore_strategies(self):
            names = ("sort", "view.strided")
            return [type("Own", (example.Scan,), {"name": x, "priority": -1}) for x in names]

    engine = tc.Engine([example, Plugin()])
    for name in ("scan", "sort", "view.strided"):
        tiling = engine.tile("cumsum", [(3, 50)], strategy=name, config={"split": False})
        assert tiling.strategy == name
    ours = tc.operator(lambda x: x.cumsum(), alg_config={"scan": {"split": False}})
    tiling = engine.tile(ours, [(50,)])
    assert tiling.strategy == "scan.carry"
    assert_right(tiling)
    assert engine._registry.problems == []
