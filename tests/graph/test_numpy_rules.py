"""What the tracer accepts means what it means in numpy. The rest it refuses, in numpy's words."""

import copy

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy.lib.stride_tricks import sliding_window_view

import tilecore as tc
from tests.support import assert_right

GRID = np.arange(9, dtype="float32").reshape(3, 3)
ROWS = np.array([True, False, False])


def written(source):
    """A function of x, and perhaps y, from its statements."""
    scope = {"np": np, "copy": copy, "windows": sliding_window_view, "__name__": __name__}
    exec(compile(f"def f(x, y=None): {source}", "mine.py", "exec"), scope)
    return scope["f"]


@pytest.mark.parametrize(
    ("source", "inputs", "expected"),
    [
        ("return (x - np.int32(128)) * 0.5", [np.uint8([26])], -51),
        ("return x * np.float32(30000)", [np.float16([3])], 90000),
        ("return x * np.sqrt(9e8)", [np.float16([3])], 90000),
        ("return x * np.array(2**40)", [np.int32([3])], 3 * 2**40),
        ("return np.where(x, np.uint8(200), 0) * 2", [ROWS], [144, 0, 0]),
        ("x[y] = 0; return x", [GRID + 1, ROWS], [[0] * 3, [4, 5, 6], [7, 8, 9]]),
        ("x[x < 0] = 2.7; return x", [np.int32([-1, 2**24 + 1])], [2, 2**24 + 1]),
        ("m = x.max(1); k = m[:, None]; m *= 2; return x - k", [GRID * 0 + 1], -1),
        ("m = x.max(1); k = m[:, None]; k *= 2; return m", [GRID], [4, 10, 16]),
        ("k = x[:, None]; k += 1; return k", [np.float32([1])], 2),
        ("r = x.real; x *= 2; return r", [np.complex64([1 + 1j])], 2),
        ("s = t = x.sum(); s += 1; return t", [GRID], 36),
        ("s = x.sum(); s /= 2; return s", [np.int32([1, 2])], 1.5),
        ("z = x.astype(x.dtype, copy=False); z += 1; return x", [np.int32([1])], 2),
        ("z = np.clip(x, None, None); z += 1; return x", [np.int32([1])], 1),
        ("z = copy.copy(x); z += 1; return x", [np.int32([1])], 1),
        ("s = np.stack([x, x]); x += 1; return s.sum(0)", [np.int32([1])], 2),
        ("w = windows(x, 2); x *= 2; return w.sum(-1)", [np.float32([1, 2, 3])], [6, 10]),
        ("np.clip(x, 0, 1, out=x); return x", [np.float32([3])], 1),
        ("return x.var()", [np.complex64([1j, -1j])], 1),
        ("return x.var(ddof=3)", [np.float32([1, 2])], np.inf),
        ("return x.mean(dtype=np.int32)", [np.int32([1, 2])], 1),
        ("return x.mean(dtype=np.int8)", [np.int32([-1, -2])], -1),
        ("return x.sum(dtype=bool)", [np.int32([1, 2])], True),
        ("return x.max(0, None, True, 5)", [np.int32([1, 2])], [5]),
        ("return np.stack([x, x]).prod(0)", [np.int8([100])], 10000),
        ("return np.reciprocal(x)", [np.int32([2])], 0),
        ("return x == 0.1", [np.float16([0.1])], True),
        ("return x == 0.1", [np.float32([0.1])], True),
        ("return x > 0.1", [np.array([0.1], bfloat16)], False),
        ("return np.maximum(x, 0.1) == 0.1", [np.float16([0])], True),
        ("return x << x", [ROWS], [2, 0, 0]),
        ("return (x < 300) & (-1 != x)", [np.uint8([255])], True),
        ("return np.clip(x, -5, 300)", [np.uint8([255])], 255),
        ("return np.round(x, -1)", [np.float32([25, 35, 45])], [20, 40, 40]),
        ("return x.astype(int)", [np.float32([2.0**40])], 2**40),
    ],
)
def test_it_gives_what_numpy_gives(source, inputs, expected):
    tiling = tc.tile(tc.operator(written(source)), inputs, hw="ascend950")
    before = [x.copy() for x in inputs]
    (result,) = tc.run(tiling, *inputs)
    np.testing.assert_array_equal(result, expected)
    assert_right(tiling, inputs)
    assert all(map(np.array_equal, inputs, before))


@pytest.mark.parametrize(
    ("source", "dtype", "words"),
    [
        ("x += 0.5; return x", "int32", "float32 cannot be written into int32"),
        ("x += x.astype('int8'); return x", "uint8", "int16 cannot be written into uint8"),
        ("y += x; return y", "float32", r"\[3, 3\] cannot be written into \[3\]"),
        ("x[x.max(1, keepdims=True) > 0] = 0; return x", "float32", r"a mask of \[3, 1\]"),
        ("x[x > 0] = x[x < 0]; return x", "float32", "depend on the data"),
        ("x[x > 0] = -1; return x", "uint8", "out of bounds for uint8"),
        ("return x + 300", "uint8", "300 in add does not fit"),
        ("return x ** -1", "int32", "negative power"),
        ("return x[True]", "float32", "indexing"),
        ("z = np.broadcast_to(y, (3, 3)); z += 1; return z", "float32", "read-only"),
        ("r = x.real; r += 1; return x * 2", "complex64", "after a write through"),
        ("x.real = 0; return x", "complex64", "setting .real"),
        ("return np.exp(x, where=x > 0)", "float32", "give it an 'out'"),
        ("return np.linalg.svd(x)", "float32", "cannot be tiled"),
        ("return np.pad(x, 1, 'reflect', reflect_type='odd')", "float32", "'reflect_type'"),
        ("return np.where(x)", "float32", "depend on the data"),
        ("return x.tobytes()", "float32", ".tobytes of a tensor"),
        ("return x.reshape(2, -1)", "float32", "9 elements of .3, 3. do not make"),
        ("return np.concatenate([x, x[1:]], 1)", "float32", "cannot be joined along axis 1"),
        ("return np.concatenate([x, 1.0])", "float32", "need one rank"),
        ("return x[:, 3]", "float32", "index 3 is outside axis 1"),
        ("return x.squeeze(0)", "float32", "not all of size 1"),
        ("r = x.T.reshape(-1); r += 1; return x", "float32", "a copy or a view"),
        ("return np.stack([x, y]).sum(0)", "float32", "of one shape"),
        ("return 3", "float32", "must return tensors"),
        ("return x * int(x.sum())", "float32", "has no values"),
        ("return {x: 1}", "float32", "unhashable"),
    ],
)
def test_a_refusal_has_the_users_line_and_no_name_of_ours(source, dtype, words):
    with pytest.raises(tc.TilecoreError, match=words) as refusal:
        tc.tile(tc.operator(written(source)), [(3, 3), (3,)], dtype)
    assert str(refusal.value).endswith("(mine.py:1)")
    assert not any(name in str(refusal.value) for name in ("Tracer", "Stack", "Node", "<locals>"))


def test_a_remembered_write_in_place_still_cannot_grow_its_tensor():
    accumulate = tc.operator(written("x += y; return x"))
    assert tc.tile(accumulate, [(3, 4), (3, 4)]).outputs == ((3, 4),)
    assert tc.tile(accumulate, [(3, 4), (3, 1)]).outputs == ((3, 4),)
    with pytest.raises(tc.TilecoreError, match="cannot be written into"):
        tc.tile(accumulate, [(3, 1), (3, 4)])


def test_saturating_to_float8_is_no_fault():
    quantise = tc.operator(lambda x: np.clip(x * 300, -448, 448).astype(float8_e4m3fn))
    assert_right(tc.tile(quantise, [(37, 200)], hw="ascend950"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.ones(2000), np.where(np.arange(2000) == 1000, 2.0, 1.0)),
        (np.array([1.0, 0.100000001]), np.array([1.0, 0.100000002])),
        ([0.0], [-0.0]),
        ([1], [True]),
    ],
)
def test_other_attribute_values_get_another_trace(first, second):
    seen = []

    @tc.operator
    def scaled(x, *, table):
        seen.append(table)
        return x * 2

    for table in (first, second, first):
        tc.tile(scaled, [(4,)], attrs={"table": table})
    assert repr(seen) == repr([tuple(np.array(each).tolist()) for each in (first, second)])


def test_an_object_as_an_attribute_is_read_at_each_call():
    class Options:
        gain = 2

    scaled, options = tc.operator(lambda x, *, options: x * options.gain), Options()
    for options.gain in (2, 3):
        tiling = tc.tile(scaled, [(1,)], attrs={"options": options})
        assert tc.run(tiling, [1])[0] == options.gain


def test_outputs_have_the_names_that_the_operator_gives():
    @tc.operator(outputs=("y", "scale"))
    def normalised(x):
        scale = np.abs(x).max(-1, keepdims=True)
        return x / scale, scale

    report = tc.check(tc.tile(normalised, [(8, 100)]))
    assert report.ok and any("of 'scale'" in note for note in report.notes)
    with pytest.raises(tc.TilecoreError, match="returns 2 tensors, but its outputs are y"):
        tc.tile(tc.operator(outputs="y")(normalised.function), [(8, 100)])
    for names, words in ((["x"], "two tensors"), (["y", "y"], "two tensors"), (["a b"], "a name")):
        with pytest.raises(tc.TilecoreError, match=words):
            tc.operator(outputs=names)(normalised.function)


def test_kwargs_receives_the_attributes_that_are_not_named():
    @tc.operator
    def affine(x, *, gain=2.0, **kwargs):
        return x * gain + sum(kwargs.values())

    tiling = tc.tile(affine, [(1,)], attrs={"gain": 3, "shift": 4})
    assert tc.run(tiling, [1])[0] == 7 and tiling.attrs == {"gain": 3, "shift": 4}
    assert tc.Tiling.from_dict(tiling.to_dict(), tc.Engine([affine])) == tiling
    assert_right(tiling)
    with pytest.raises(tc.TilecoreError, match="unknown attribute of affine 'x'"):
        tc.tile(affine, [(1,)], attrs={"x": 1})
