"""Reading and writing with arrays of indices gives what numpy gives."""

import numpy as np
import pytest

import tilecore as tc
from tests.support import BIG_CHIPS
from tilecore.plugin import InputError, hookimpl

X, IJ = (6, 7, 5), (3, 4)
READS = {
    "along the last axis": lambda x, i: np.take_along_axis(x[:3, 0], i, -1),
    "along a middle axis": lambda x, i: np.take_along_axis(x[:3], i[:, :, None], 1),
    "along, for all rows": lambda x, i: np.take_along_axis(x, i.reshape(1, 1, -1), 2),
    "along no axis": lambda x, i: np.take_along_axis(x, i.ravel(), None),
    "with positions": lambda x, i: x[np.arange(4), i],
    "two tensors": lambda x, i: x[:, i[0], i],
    "apart": lambda x, i: x[i, :, i[0]],
    "apart, behind an axis": lambda x, i: x[None, i, ..., 2],
    "after a number": lambda x, i: x[-2, i],
    "between slices": lambda x, i: x[::-2, i, 1:3],
    "computed": lambda x, i: x[i // 3 + 1],
    "looked up": lambda x, i: x[i.ravel()[i[0]]],
    "constants": lambda x, i: x[[0, -1, 2], :, [[1], [3]]],
    "a constant mask": lambda x, i: x[:, np.arange(7) % 3 == 0],
    "clipped": lambda x, i: np.take(x, i * 9, 1, mode="clip"),
    "wrapped": lambda x, i: np.take(x, i * 99, mode="wrap"),
    "a fold after it": lambda x, i: (x[i] * 2).sum(1),
}


def agreeing(function, *arrays, hw="ascend950"):
    """The tiling, once it has given numpy's result, and passed `check` on its own data."""
    tiling, before = tc.tile(tc.operator(function), arrays, hw=hw), [x.copy() for x in arrays]
    expected = function(*(x.copy() for x in arrays))
    expected = expected if isinstance(expected, tuple) else (expected,)
    for got, want in zip(tc.run(tiling, *arrays), expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got.astype(float), want.astype(float), 1e-5, 1e-5)
    assert all(map(np.array_equal, arrays, before))
    assert tc.check(tiling).faults == ()
    return tiling


def drawn(dtype="int32"):
    rng = np.random.default_rng(0)
    low = 0 if dtype[0] == "u" else -5
    return rng.normal(size=X).astype("float32"), rng.integers(low, 5, IJ).astype(dtype)


@pytest.mark.parametrize("name", READS)
def test_a_read_is_numpys(name):
    agreeing(READS[name], *drawn())


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint32", "int64"])
def test_indices_have_any_integer_dtype(dtype):
    agreeing(READS["two tensors"], *drawn(dtype))


@pytest.mark.parametrize("index", [7, -8, 2**32])
def test_an_index_beyond_its_own_axis_is_an_input_error(index):
    x, i = drawn("int64")
    i[0, 1] = index
    tiling = tc.tile(tc.operator(READS["with positions"]), [x, i])
    with pytest.raises(InputError, match=f"index {index} is out of bounds for axis 1"):
        tc.run(tiling, x, i)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: x[i, [9]], "index 9 is out of range for the 7 rows of axis 1"),
        (lambda x, i: x[i, i.T], r"\[3, 4\] and \[4, 3\] do not broadcast"),
        (lambda x, i: x[i, i * 0.5], "must be integers"),
        (lambda x, i: x[x > 0], "would depend on the data"),
        (lambda x, i: x[np.ones(4, bool)], "a mask of 4 does not match an axis of 6"),
    ],
)
def test_a_wrong_key_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        tc.tile(tc.operator(function), drawn())


def written(write, copy=False):
    def function(x, i):
        x = x.copy() if copy else x
        write(x, i, np.sin(i.astype("float32")))
        return x

    return function


WRITES = {
    "rows": lambda x, i, v: x.__setitem__(i, v[..., None, None]),
    "a middle axis": lambda x, i, v: x.__setitem__((slice(None), i), v[..., None]),
    "elements": lambda x, i, v: x.__setitem__((i, 2, i[0]), v),
    "apart": lambda x, i, v: x.__setitem__((i, slice(1, 4), i[0]), v[..., None]),
    "a number": lambda x, i, v: x.__setitem__((..., i), 3),
    "constants": lambda x, i, v: x.__setitem__([1, 4, 1], np.arange(15).reshape(3, 1, 5)),
    "joined axes": lambda x, i, v: x.reshape(-1, 5).__setitem__(i * 8, v[..., None]),
    "flat": lambda x, i, v: np.put(x, i * 30, v),
    "added once": lambda x, i, v: x.__setitem__(i, x[i] + 1),
    "along an axis": lambda x, i, v: np.put_along_axis(x, i.reshape(6, 1, 2), v[0, 0], 2),
    "in each table": lambda x, i, v: x.__setitem__((np.arange(6), i.reshape(2, 6)[0]), v[0, 0]),
    "each table, apart": lambda x, i, v: np.add.at(x, (np.arange(6)[:, None], ..., i[0]), 1),
    "some tables": lambda x, i, v: x.__setitem__((np.arange(4), i[0]), v[0, :, None]),
    "each table, combined": lambda x, i, v: np.minimum.at(x, (range(6), i.ravel()[:6], 1), -0.5),
    "add": lambda x, i, v: np.add.at(x, i, v[..., None, None]),
    "subtract": lambda x, i, v: np.subtract.at(x, (i, i[0]), 2),
    "maximum": lambda x, i, v: np.maximum.at(x, (slice(None), i), v[..., None]),
    "multiply": lambda x, i, v: np.multiply.at(x, i, v[..., None, None]),
}


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_numpys(name, copy):
    tiling = agreeing(written(WRITES[name], copy), *drawn())
    assert tiling.to_dict().get("in_place") == (None if copy else {"out0": "x"})


def test_tables_with_their_own_indices_share_the_cores():
    def penalised(logits, seen):
        np.put_along_axis(logits, seen, -np.inf, -1)
        return logits

    tiling = tc.tile(tc.operator(penalised), [(64, 151936), (64, 2048)], ["float32", "int32"])
    assert tiling.parts[-1].block_dim == tiling.hw.vector_cores


def test_a_million_rows_that_are_read_back_can_be_audited():
    def largest(table, ids, values):
        np.maximum.at(table, ids, values)
        return table

    shapes = [(1000, 8), (10**6,), (10**6, 8)]
    assert tc.audit(tc.tile(tc.operator(largest), shapes, ["float32", "int32", "float32"])).ok


def valid_rows(x, i, v, m):
    x[i[m]] = v[m][:, None, None]
    return x


def valid_maxima(x, i, v, m):
    np.maximum.at(x, (i[m], i[m]), v[m][:, None])
    return x


def valid_sums(x, i, v, m):
    np.add.at(x, i[m], 2.5)
    return x


def one_expert(x, i, v, m):
    token, slot = np.where(m)
    out = np.zeros_like(v)
    np.add.at(out, token, v[token, slot, None] * (x[token, 0] @ x[:5, 1, :4]))
    return out


MASKED = {
    "rows": valid_rows,
    "maxima": valid_maxima,
    "sums": valid_sums,
    "positions": one_expert,
    "a lookup": lambda x, i, v, m: x[:3, :4][m, i[m]].sum(),
    "along": lambda x, i, v, m: np.take_along_axis(x[:3, :4][m], i[m][:, None], 1).sum(),
    "a search": lambda x, i, v, m: (x[:3, :4][m].argmax(1) == i[m]).sum(),
    "halves": lambda x, i, v, m: np.multiply(*np.split(x[:3, :4, 1:][m], 2, -1)).sum(0),
    "a row's size": lambda x, i, v, m: (y := x[:3, :4][m])[..., : y.shape[1] // 2].sum(0),
    "counts": lambda x, i, v, m: np.bincount(abs(i[m]), minlength=6),
}


@pytest.mark.parametrize("name", MASKED)
def test_what_a_mask_picks_serves_as_indices(name):
    (x, i), function = drawn(), MASKED[name]
    v, some = x[:3, :4, 0] * 3, np.arange(12).reshape(IJ) % 3 == 1
    tiling = tc.tile(tc.operator(function), [x, i, v, some])
    assert ("in_place" in tiling.to_dict()) == function.__name__.startswith("valid")
    for m in (some, np.zeros_like(some)):
        arrays = x, np.where(m, i, 99), v, m  # an index that is left out may be anything
        expected = function(*(each.copy() for each in arrays))
        np.testing.assert_allclose(tc.run(tiling, *arrays)[0], expected, 1e-5, 1e-5)


def test_a_mask_takes_as_many_rows_as_it_picks():
    def merged(x, is_image, images):
        x[is_image] = images
        return x

    x, is_image = drawn()[0], np.arange(42).reshape(6, 7) % 9 == 2
    tiling = tc.tile(tc.operator(merged), [x, is_image, x[0, :5]])
    assert np.array_equal(
        tc.run(tiling, x, is_image, x[0, :5])[0], merged(x + 0, is_image, x[0, :5])
    )
    with pytest.raises(InputError, match=r"cannot assign|mismatch"):
        tc.run(tiling, x, ~is_image, x[0, :5])


def test_returned_positions_are_refused_at_their_line():
    def positions(x):
        rows, _ = np.nonzero(x)
        return rows

    line = positions.__code__.co_firstlineno + 1
    with pytest.raises(InputError, match=rf"depend on the data.*py:{line}\)"):
        tc.tile(tc.operator(positions), [(3, 4)])


def test_check_leaves_the_callers_array_unchanged():
    x, i = drawn()
    assert tc.check(tc.tile(tc.operator(written(WRITES["add"])), [x, i]), [x, i]).ok
    assert np.array_equal(x, drawn()[0])


def test_an_input_whose_old_values_are_needed_is_copied():
    def function(x, i):
        old = x * 2
        x[i] = 0
        return x, old

    assert "in_place" not in agreeing(function, *drawn()).to_dict()


def test_a_cache_is_not_copied_and_the_last_write_wins():
    def write(cache, new, slots):
        cache[slots] = new
        return cache

    operator, dtypes = tc.operator(write), ["float16", "float16", "int32"]
    tiling = tc.tile(operator, [(2**18, 1024), (64, 1024), (64,)], dtypes, "ascend950")
    assert "'cache' is updated in place" in " ".join(tc.audit(tiling, strict=True).notes)
    assert tc.estimate(tiling).time_us < 3 * tiling.hw.costs.launch_us
    arrays = np.zeros((9, 512), "f2"), np.ones((40, 512), "f2").cumsum(0), np.arange(40) % 3 - 3
    tiling = tc.tile(operator, arrays, hw="ascend950")
    (cache,) = tc.run(tiling, *arrays, core_order=range(tiling.block_dim)[::-1])
    assert tiling.block_dim > 1 and (cache.T == [0] * 6 + [40, 38, 39]).all()


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
@pytest.mark.parametrize(
    ("bins", "span"), [(10, (-1, 2.3)), (300, (0.1, 9.7)), ([-1, 0.1, 0.3, 4], None)]
)
def test_a_value_on_an_edge_is_counted_as_in_numpy(bins, span, dtype):
    edges = np.histogram_bin_edges(np.empty(0, dtype), bins, span).astype(dtype)
    near = [edges + 1] if dtype == "int32" else [np.nextafter(edges, to) for to in edges[[0, -1]]]
    x = np.concatenate([edges, *near, edges * 9])
    agreeing(lambda x: np.histogram(x, bins, span)[0], x)


def test_bincount_counts_and_weighs():
    def counted(i, w):
        return np.bincount(i, minlength=9), np.bincount(i, w, 9)

    i, w = np.arange(50) % 7, np.ones(50, "float32").cumsum()
    tiling = agreeing(counted, i, w)
    for wrong in (i - 1, i + 3):
        with pytest.raises(InputError, match=r"negative|out of range"):
            tc.run(tiling, wrong, w)
    with pytest.raises(InputError, match="would depend on the data"):
        tc.tile(tc.operator(lambda i: np.bincount(i)), [i])


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i, w: (x[i] * w[..., None]).sum(1),
        lambda x, i, w: np.tanh(x[i].mean(1, keepdims=True)),
        lambda x, i, w: (x * 2)[i // 2].max(-2),
    ],
)
def test_a_fold_after_a_lookup_is_one_kernel(function, hw):
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype("float32") for shape in [(9, 2100), (13, 5)])
    tiling = agreeing(function, x, rng.integers(-9, 9, w.shape, "int32"), w, hw=hw)
    assert tiling.strategy == "gather.bags"
    assert tc.audit(tiling, strict=True).faults == ()


@pytest.mark.parametrize(
    ("key", "in_place"),
    [
        (np.s_[2:4], True),
        (np.s_[:, 2:4], True),
        (np.s_[:, -1], True),
        (np.s_[4, ::-3], True),
        (np.s_[::-1, 5], True),
        (np.s_[1:], False),
        (np.s_[..., 2], False),
    ],
)
def test_a_few_rows_of_an_input_are_written_in_place(key, in_place):
    def write(x, new):
        x[key] = new
        return x

    x, _ = drawn()
    tiling = agreeing(write, x, x[key] * 2)
    assert ("in_place" in tiling.to_dict()) == in_place and len(tiling.parts) == 1


@pytest.mark.parametrize(
    ("value", "launches"),
    [
        (lambda k, w: k / np.sqrt((k * k).mean(-1, keepdims=True)), 1),
        (lambda k, w: np.concatenate([-k[..., 8:], k[..., :8]], -1), 1),
        (lambda k, w: (k.reshape(-1, 16) @ w).reshape(k.shape), 2),
        (lambda k, w: np.sort(k), 2),
    ],
)
def test_work_goes_into_a_slice_that_is_read_again(value, launches):
    def append(cache, k, w):
        cache[:, :, 5:7, 16:] = value(k, w)
        return cache

    rng = np.random.default_rng(0)
    arrays = [rng.random(x, "float32") for x in [(2, 3, 9, 32), (2, 3, 2, 16), (16, 16)]]
    tiling = agreeing(append, *arrays)
    assert "in_place" in tiling.to_dict() and len(tiling.parts) <= launches
    assert tc.estimate(tiling).time_us > 0
    tiling = agreeing(lambda c, k, w: (append(c, k, w).sum(2), c), *arrays)
    assert tiling.to_dict()["in_place"] == {"out1": "c"}


def test_a_tiling_without_the_rewrite_opens_without_its_fingerprint():
    @tc.operator
    def write(x, new):
        x[:2] = new
        return x

    class Plugin:
        @hookimpl
        def tilecore_operators(self):
            return [write]

    engine = tc.Engine(plugins=[Plugin()])
    tiling = engine.tile(write, [(8, 3, 8), (2, 3, 8)], strategy="view")
    stored = tiling.to_dict()
    del stored["fingerprint"]
    assert tc.Tiling.from_dict(stored, engine) == tiling


@pytest.mark.parametrize("copy", [False, True])
def test_computed_updates_round_before_they_are_added(copy):
    def combine(total, i, x, w):
        total = np.zeros_like(total) if copy else total
        np.add.at(total, i, x * w[:, None])
        return total

    dtypes = ["float16", "int32", "float16", "float16"]
    assert tc.check(tc.tile(tc.operator(combine), [(9, 64), (30,), (30, 64), (30,)], dtypes)).ok
