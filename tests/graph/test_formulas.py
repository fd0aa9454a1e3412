"""The functions that are spelt in simpler ones give what numpy's own do."""

import numpy as np
import pytest

import tilecore as tc
from tests.graph.spelled import agreeing

SIZES = dict(zip("abcdeijk", (2, 3, 4, 5, 1, 6, 7, 18)))


@pytest.mark.parametrize(
    "subscripts",
    """ik,kj->ij ik,jk abk,jk->abj aik,ajk->aji iak,jak->aij aibck,ajbk->abcij abi,abj->ij
    abk,cdk->acbd ak,ak->a aik,ak->ai k,k i,j->ji ik,k ii->i ii iji->j abc->ca ik,kj,ja->ia
    abk,cj->ja ...k,kj->...j i...,...->i... ie,ej""".split(),  # noqa: SIM905
)
def test_einsum(subscripts):
    terms = subscripts.replace("...", "ab").partition("->")[0].split(",")
    shapes = [tuple(SIZES[letter] for letter in term) for term in terms]

    def product(a, b=None, c=None):
        return np.einsum(subscripts, *(x for x in (a, b, c) if x is not None))

    agreeing(product, shapes)


def with_holes(x):
    return np.where(x > 1, np.inf, np.where(x < -1, np.nan, x))


FLOATS = {
    "a unit axis in einsum": lambda a, b: np.einsum("ij,ij->i", a[:, :1], b),
    "einsum by lists": lambda a, b: np.einsum(a, [0, 1], b, [2, 1], [2, 0]),
    "tensordot": lambda a, b: np.tensordot(
        a.reshape(6, 2, 3), b.reshape(3, 2, 6), ([1, 2], [1, 0])
    ),
    "dot": lambda a, b: np.dot(a, b.reshape(2, 6, 3)),
    "inner": lambda a, b: np.inner(a, b) + np.vdot(a, b),
    "outer of a scalar": lambda a, b: np.outer(a[0], b.sum()),
    "outer": lambda a, b: np.outer(a, [1, 2]) + np.subtract.outer(b.ravel(), a[0, :2]),
    "kron": lambda a, b: np.kron(a, b[0]),
    "cross": lambda a, b: np.cross(a[:3], b[:3], axis=0),
    "vecdot": lambda a, b: np.vecdot(a, b, axis=0) + np.matvec(a, b[0]) + np.vecmat(a[0], b),
    "triangles": lambda a, b: np.tril(a, -1) + np.triu(b[0], 2),
    "diag": lambda a, b: np.diag(a[0, :4], -2) + np.diag(np.diag(b, 1), 1) + a.trace(1),
    "diff": lambda a, b: np.diff(a, 2, 0, prepend=0, append=b[:1]) + np.trapezoid(a, b),
    "nan_to_num": lambda a, b: np.nan_to_num(with_holes(a), nan=2),
    "isclose": lambda a, b: np.isclose(with_holes(a), with_holes(b), 0.5, equal_nan=True),
    "without NaN": lambda a, b: np.nanmean(with_holes(a), 0) + np.nanmin(with_holes(b), 1),
    "select": lambda a, b: np.select([a > 1, b > 0], [a, 2.0], -1) + np.polyval([1, 2, 3], a),
    "average": lambda a, b: np.average(a, 0, np.arange(1, 7)) + np.ptp(b, 1),
    "angles": lambda a, b: np.sinc(a) + np.deg2rad(b) + np.logaddexp2(a, b) + np.heaviside(a, b),
    "linspace": lambda a, b: np.linspace(a, b, 5),
    "convolve": lambda a, b: (
        np.convolve(a[0, :4], b[0], "same") + np.correlate(a[0], b[0, :4], "same")
    ),
    "a short correlate": lambda a, b: np.correlate(a[0, :4], b[0], "same"),
    "bits": lambda a, b: (a.view(np.int32) & 0x7F800000).view(np.float32),
}


@pytest.mark.parametrize("name", FLOATS)
def test_on_floats(name):
    agreeing(FLOATS[name], [(6, 6), (6, 6)])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64"])
def test_on_integers_at_their_ends(dtype):
    def function(a, b):
        views = [a.view(np.uint8), b.view(np.uint32)]
        return np.gcd(a, b), np.lcm(a % 9, 6), np.bitwise_count(a), *views

    span, pell = np.iinfo(dtype), [1, 2]
    while 2 * pell[-1] + pell[-2] <= span.max:  # the slowest pair for our steps
        pell.append(2 * pell[-1] + pell[-2])
    ends = np.array([span.min, span.min + 1, span.max, 0, 1, 12, *pell[-2:]], dtype)
    a, b = (x.copy() for x in np.meshgrid(ends, ends))
    tiling = tc.tile(tc.operator(function), [a, b], hw="ascend950")
    for got, want in zip(tc.run(tiling, a, b), function(a, b), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("subscripts", "words"),
    [
        ("ij,jk", "one size, not 3 and 2"),
        ("i,jk", "do not suit 2 axes"),
        ("ij,ij->k", "after '->'"),
    ],
)
def test_a_wrong_einsum_is_named(subscripts, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile(tc.operator(lambda a, b: np.einsum(subscripts, a, b)), [(2, 3), (2, 3)])


def test_pairs_of_floats_are_viewed_as_complex_numbers():
    agreeing(lambda x: (x.view(np.complex64) * 1j).view(np.float32), [(3, 8)])
    x = np.array([1, np.inf], np.float32)
    assert tc.run(tc.tile(tc.operator(lambda x: x.view(np.complex64).real), [x]), x)[0] == 1


def test_an_einsum_of_bfloat16_is_checked_on_wider_inputs():
    product = tc.operator(lambda a, b: np.einsum("ik,jk->ij", a, b))
    assert tc.check(tc.tile(product, [(4, 16), (5, 16)], "bfloat16")).faults == ()
