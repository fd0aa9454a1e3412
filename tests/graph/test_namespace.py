"""The rest of numpy's namespace, masks, and the arrays that a function makes for itself."""

import math

import numpy as np
import pytest

import tilecore as tc
from tests.graph.spelled import agreeing
from tilecore.graph.primitive import Spec
from tilecore.graph.reference import Evaluation

RNG = np.random.default_rng(0)
INPUTS = {
    "x": RNG.normal(size=(4, 6)).astype("float32"),
    "v": RNG.normal(size=20).astype("float32"),
    "i": RNG.integers(0, 3, (4, 6), "int32"),
    "n": np.where(RNG.random((4, 6)) < 0.3, np.nan, RNG.normal(size=(4, 6))).astype("float32"),
}
LEVELS = np.array([0.5, -1, 4], np.float32)

# Each line is a function's body. Its last statement is the result.
BODIES = """
np.partition(x, 2)[:, 2], np.argpartition(v, -3)[-3]
np.lexsort((x, i)), np.lexsort(i, axis=0)
np.cov(x), np.cov(x, x * x, rowvar=False, ddof=2), np.cov(v), np.corrcoef(v, v**3)
np.nanvar(n, 0, ddof=1), np.nanstd(n), np.nanargmax(n, 1), np.nanargmin(n)
np.nanmedian(n, 0), np.nanpercentile(n, [10, 100], axis=1, keepdims=True)
*np.gradient(x, 2.0, 0.5), np.gradient(i, axis=-1)
np.interp(x, [-1, 0, 0, 1], [3, 1, 2, 5], left=9), np.interp(x, np.sort(v), v, right=7)
np.interp(np.linspace(-2, 22, 9), np.arange(20), v)
np.interp(v, np.arange(20) / 9, np.arange(20) ** 2)
np.unwrap(x * 4), np.unwrap(v, period=1.5), np.array_equal(n, n, equal_nan=True)
np.delete(x, 1, 0), np.delete(v, np.s_[::2]), np.delete(x, [0, -1])
np.insert(x, 1, 7, 1), np.insert(x, 2, v[:4], 1)
np.insert(v, [3, 0], x[0, :2]), np.insert(x, [1], v[:4, None], 1)
np.resize(v, (7, 5)), np.block([[x, i], [v[:11], 1]]), np.append(i, 2), np.hstack([0, v])
*np.meshgrid(v, [1, 2]), *np.meshgrid(v, v[:2], x[0], indexing="ij", sparse=True)
x[np.ix_(i[0], [1, 2])], np.rollaxis(x[None], 2), np.rollaxis(x[None], 0, 2)
np.choose(i, [x, 1.0, -x]), np.choose(i + 1, [5, 6, 7], mode="wrap"), i.choose([v[:6], x, x * 2])
np.piecewise(x, [x < -1, x > 0], [5, np.sqrt, lambda t: t * t])
np.copyto(x, v[:6], where=i > 0); np.putmask(v, v < 0, [1, 2, 3]); x, v
np.fill_diagonal(i, [7, 8]); i
np.apply_along_axis(lambda t: np.outer(t, t[:2]), 0, x), np.apply_along_axis(np.ptp, 1, x)
*np.unravel_index(i * 5, (3, 2, 2)), np.ravel_multi_index((i, i * 2), (3, 4), mode="clip")
np.linalg.det(x[:, :4]), np.linalg.inv(x.reshape(6, 2, 2)), np.linalg.solve(x[:3, :3], v[:3])
np.linalg.matrix_power(x[:, :4], 5), np.linalg.matrix_power(i[:, :4], 0), np.vander(v, 3)
[np.linalg.norm(x, p) for p in (1, -1, np.inf)] + [np.linalg.norm(x, p, 0) for p in (0, 3, -np.inf)]
np.fft.rfft(x), np.fft.rfft(x, 9, 0, "ortho"), np.fft.fft(v, 7), np.fft.fft2(x), np.fft.rfftn(x)
np.fft.irfft(x + 1j * i), np.fft.irfft(v, 7), np.fft.irfft2(x * 1j + i, (5, 8)), np.fft.ifftn(x)
np.logaddexp.accumulate(x * 90, 1)
np.logaddexp.reduce(np.where(i > 0, x, -np.inf)), np.fmax.accumulate(n)
np.bitwise_xor.reduce(i[:3], (0, 1)), np.bitwise_or.accumulate(i, 1)
np.fmin.reduce(n), np.logical_xor.reduce(x > 0)
np.add.reduceat(v, [2, 5, 5, 19]), np.maximum.reduceat(x, np.sort(i[0]) * 2, 1)
np.packbits(i), np.packbits(x > 0, 0, "little")
np.unpackbits((i * 99).astype("uint8"), 1, count=-3)
*np.frexp(x * i), *np.frexp(n), np.ldexp(x, i - 9), np.ldexp(v, 3)
np.pad(x, 1, constant_values=((1, 2), (3, 4))), np.pad(x, (2, 0), "maximum"), np.pad(i, 1, "mean")
*np.histogram(v, 4), np.histogram(x, np.sort(v), weights=x)[0]
np.histogram(i * 0.0, 3, density=True)[0]
x.sum(0, where=i > 0), x.mean(where=i[0] > 0)
x.std(1, where=i < 2), i.max(0, where=x > 0, initial=-1)
np.divide(x, i, out=np.ones_like(x), where=i > 0)
np.sum(x, 0, out=v[:6]), v, np.add(i, 1, dtype="float32")
x[x < 0] *= 2; m = i > 0; n[m] = np.exp(x[m]) + i[m]; x, n
x[i > 0].mean(), np.max(x[x < 0]), x[v[:4] > -1].var(0), (x[v[:4] < 1].sum(1) ** 2).sum()
m = v[:4] > 0; x[m, :] = x[m] / x[m].max(-1, keepdims=True) * v[:6]; x
y = np.zeros((4, 8)); y[:, 1:7] = x; y[0] += v[:8]; y
y = np.full(3, -np.inf); z = y[1:]; np.maximum.at(y, i, x); y, z
t = u = np.zeros(()); t += x.sum(); x + u
y = np.arange(6.0) * 2; y[i[0, :1]] = v[0]; y
np.eye(3)[i], LEVELS[i], np.take(LEVELS, i), np.array([[1, 2], [3, 4], [5, 6]])[i, 1]
np.asarray(i, dtype=np.float32), np.array([[x.min(), 0], [1, v[0]]])
np.full((2, 3), v[1]), np.float32(i)
np.linalg.cholesky(x @ x.T), np.eye(4, dtype=bool)[i - 2]
w = np.lib.stride_tricks.sliding_window_view(np.tile(v, 20), 300)[::50]; (w * w + 1).std(1)
np.logaddexp.accumulate(np.tile(v * 70, 15) + np.arange(300))
y = np.zeros(6); y.reshape(2, 3)[0] = v[:3]; y[4:].fill(v[5]); y.put([3], v[:1]); y
y = np.zeros_like(LEVELS); y[i[0, :1]] = 2; y, LEVELS.searchsorted(i + 9)
y = np.ascontiguousarray(x.T); y += 1; z = np.asarray(v); z += 1; x, y, v
m = x > 0; p = x[m]; x *= 2; x[m] = p - p.mean(); x
x[:, v[:6] > 0] = 0; i[..., v[:6] < 0] = 7; n[v[:4] > 0] = v[:6]; x, i, n
x + (x.dtype.type is np.float32) + (type(1.0) is float) + LEVELS[i]
np.mean([x, x * 2], 0), np.maximum.reduce([x, -x]), np.sqrt([x.max(), 1]), np.exp([1, 2, 3])[i]
[np.quantile(t, 0.3, method=m) for m in ("lower", "higher", "nearest", "midpoint") for t in (v, i)]
np.less(x, 1, dtype=bool), np.stack([i, i], dtype="float32")
p = i[0, 0]; y = x[:, p : p + 3]; x[p : 2 + p] = v[:6]; x, y, n[p : p + 2, p : p + 3]
np.r_[0, v, 1:3], np.c_[x, np.ones(4)]
x * min(1.0, 2 / float(np.linalg.norm(x))), max(v)
math.sqrt(abs(v).sum().item()), np.vectorize(math.erf)(x)
np.lib.stride_tricks.as_strided(v, (5, 3), (3 * v.strides[0], v.itemsize))
""".strip().splitlines()


def function_of(body):
    *steps, result = body.split("; ")
    names = {"np": np, "math": math, "LEVELS": LEVELS}
    exec(f"def f(x, v, i, n): {'; '.join([*steps, f'return {result}'])}", names)
    return names["f"]


@pytest.mark.parametrize("body", BODIES)
def test_the_graph_means_what_numpy_does(body):
    function, arrays = function_of(body), list(INPUTS.values())
    graph, _ = tc.operator(function).trace([Spec(x.shape, x.dtype.name) for x in arrays], {})
    with np.errstate(all="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *args, **options: None)
        expected = function(*(x.copy() for x in arrays))
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for got, want in zip(Evaluation().outputs(graph, arrays), expected, strict=True):
        assert got.value.shape == np.shape(want)
        assert np.dtype(got.dtype).kind == np.asarray(want).dtype.kind
        np.testing.assert_allclose(got.value, want, 1e-4, 1e-5)


def one_hot(labels, classes):
    y = np.zeros((len(labels), classes), np.float32)
    y[np.arange(len(labels)), labels] = 1
    return y


def test_a_helper_writes_into_zeros_and_numpy_stays_as_it_is():
    zeros = np.zeros
    agreeing(lambda x: one_hot(x.argmax(1), 6) * x + LEVELS[x.argmin(1) % 3, None], [(4, 6)])
    assert one_hot.__globals__["np"].zeros is zeros and type(LEVELS) is np.ndarray


def test_check_takes_a_partition_in_any_order():
    operator = tc.operator(lambda x: (np.argpartition(-x, 40)[:, :40], np.partition(x, 9)[:, :9]))
    assert tc.check(tc.tile(operator, [(2, 700)])).ok


def test_a_global_array_is_not_written_into():
    def function(x):
        LEVELS[:2] = x
        return x

    with pytest.raises(tc.TilecoreError, match="made outside the function"):
        tc.tile(tc.operator(function), [(2,)])


@pytest.mark.parametrize(
    "result", ["x[i > 0]", "x[i > 0][0]", "len(x[i > 0])", "x[i > 0] + v", "v[: i.max()]"]
)
def test_a_size_that_depends_on_the_data_is_refused(result):
    with pytest.raises(tc.TilecoreError, match=r"cannot be tiled.*depend on the data"):
        tc.tile(tc.operator(function_of(result)), list(INPUTS.values()))
