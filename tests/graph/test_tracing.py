import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import tilecore as tc
from tests.support import assert_right
from tilecore.plugin import Primitive


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x > 0 else -x, "np.where"),
        (lambda x: x + len(set(x.tolist())), "tolist"),
        (lambda x: np.i0(x), "i0"),
        (lambda x: 3.0, "must return tensors"),
    ],
)
def test_what_cannot_be_traced_is_named(function, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile(tc.operator(function), [(8,)])


def test_an_integer_never_widens_a_float():
    tiling = tc.tile("add", [(4,), (4,)], ["int32", "float32"])
    (total,) = tc.run(tiling, np.arange(4, dtype="int32"), np.full(4, 0.5, "float32"))
    assert total.dtype == np.float32
    assert total.tolist() == [0.5, 1.5, 2.5, 3.5]


def test_a_new_shape_is_not_traced_again_unless_the_function_read_it():
    calls = []

    @tc.operator
    def double(x):
        calls.append("double")
        return x * 2

    @tc.operator
    def scaled(x):
        calls.append("scaled")
        return x * x.shape[0]

    for size in (5, 7):
        tc.tile(double, [(size,)])
        (result,) = tc.run(tc.tile(scaled, [(size,)]), np.ones(size, "float32"))
        assert result[0] == size
    assert calls == ["double", "scaled", "scaled"]


def test_attributes_that_compare_equal_but_differ_in_type_trace_apart():
    @tc.operator
    def shifted(x, *, by=0):
        return x + by

    x = np.arange(4, dtype="int32")
    kinds = [tc.run(tc.tile(shifted, [x], attrs={"by": by}), x)[0].dtype.kind for by in (1, 1.0)]
    assert kinds == ["i", "f"]


def test_optional_inputs_and_several_outputs():
    @tc.operator
    def affine(x, scale, shift=None):
        y = x * scale
        return (y, -y) if shift is None else (y + shift, -y)

    assert_right(tc.tile(affine, [(9, 33), (33,)]))
    assert_right(tc.tile(affine, [(9, 33), (33,), (9, 1)]))


def test_a_plugins_elementwise_primitive_fuses():
    softplus = Primitive("softplus", lambda x: np.logaddexp(x, 0), takes="float", cost=4)
    assert_right(tc.tile(tc.operator(lambda x, y: softplus(x) * y), [(300, 7), (7,)], "float16"))


def test_a_graph_past_the_limit_is_refused():
    @tc.operator
    def endless(x):
        while True:
            x = np.exp(x)

    with pytest.raises(tc.TilecoreError, match="1024") as refusal:
        tc.tile(endless, [(8,)])
    assert refusal.value.kind == "limit"


def test_a_sum_of_narrow_integers_does_not_wrap():
    x = np.full((2, 300), 100, "int8")
    (total,) = tc.run(tc.tile(tc.operator(lambda x: x.sum(-1)), [x]), x)
    assert total.tolist() == [30000, 30000]


@given(mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_side=2, max_dims=3))
@settings(max_examples=300)
def test_output_shapes_are_numpys(shapes):
    assert tc.tile("addcmul", shapes.input_shapes).outputs == (shapes.result_shape,)
