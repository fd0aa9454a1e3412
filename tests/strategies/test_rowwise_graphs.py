"""Users' own operators, in every regime: the match is on the graph."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import CHIPS, assert_right

KEEP = {"keepdims": True}


def max_norm(x, *, axes):
    return x / (np.abs(x).max(axes, **KEEP) + 1e-6)


def standardised(x, scale, shift, *, axes):
    return (x - x.mean(axes, **KEEP)) / (x.std(axes, **KEEP) + 0.1) * (1 + scale) + shift


def with_statistics(x, gamma, *, axes):
    mean = x.mean(axes, **KEEP)
    rstd = 1 / np.sqrt(x.var(axes, **KEEP) + 1e-3)
    return (x - mean) * rstd * gamma, mean, rstd


def variance(x, *, axes):
    return x.var(axes)


def logsumexp(x, *, axes):
    top = x.max(axes, **KEEP)
    return np.log(np.exp(x - top).sum(axes)) + top.squeeze(axes)


def masked_softmax(x, bias, *, axes):
    scores = np.where(bias > -1.5, x * 0.5 + bias, -30.0)
    powers = np.exp(scores - scores.max(axes, **KEEP))
    return powers / powers.sum(axes, **KEEP)


def softmax_backward(dy, y, *, axes):
    return y * (dy - (dy * y).sum(axes, **KEEP))


def three_levels(x, *, axes):
    centred = x - x.min(axes, **KEEP)
    spread = np.abs(centred - centred.mean(axes, **KEEP))
    return spread / (spread.max(axes, **KEEP) + 1), centred


def quantised(x, smooth, *, axes):
    y = x * smooth
    scale = np.abs(y).max(axes, **KEEP).astype("float32") / 127 + 1e-3
    return np.rint(y / scale).astype("int8"), scale


def outliers(x, limit, *, axes):
    large = x > limit
    return large & ~large.all(axes, **KEEP), large.astype("int32").sum(axes), limit * 2, x


def moments(x, *, axes):
    centred = x - x.mean(axes, **KEEP)
    same = (centred**2).sum(axes)
    return same, same, (centred**3).mean(axes), np.broadcast_to(x.max(axes, **KEEP), x.shape)


OPERATORS = [
    tc.operator(function)
    for function in (
        max_norm,
        standardised,
        with_statistics,
        variance,
        logsumexp,
        masked_softmax,
        softmax_backward,
        three_levels,
        quantised,
        outliers,
        moments,
    )
]
REGIMES = {
    "rowwise.resident": {},
    "rowwise.streamed": {"chunk": 24},
    "rowwise.split": {"chunk": 16, "splits": 3},
}


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
@pytest.mark.parametrize("strategy", REGIMES)
@pytest.mark.parametrize("axes", [(1,), (2,)])
def test_every_graph_in_every_regime(op, strategy, axes):
    shapes = [(2, 35, 38), (35, 38), (2, 1, 1)][: len(op.inputs)]
    tiling = tc.tile(
        op,
        shapes,
        "float16",
        "ascend910b",
        {"axes": axes},
        strategy=strategy,
        config=REGIMES[strategy],
    )
    assert_right(tiling)


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_every_graph_transposed(op):
    shapes = [(3, 203, 5), (203, 5), (3, 1, 5)][: len(op.inputs)]
    tiling = tc.tile(op, shapes, "float16", "ascend910b", {"axes": -1})
    assert tiling.strategy == "rowwise.transposed"
    assert_right(tiling)


def test_a_transposed_input_can_be_an_output_too():
    op = tc.operator(lambda x: (x.std(-1), x))
    assert_right(tc.tile(op, [(203, 5)], "float16", strategy="rowwise.transposed"))


@st.composite
def problems(draw):
    op = draw(st.sampled_from(OPERATORS))
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 7, 16, 33, 130]), min_size=1, max_size=4))
    assume(np.prod(shape) <= 6000)
    axes = draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))
    others = [
        [size if draw(st.booleans()) else 1 for size in shape][draw(st.integers(0, len(shape))) :]
        for _ in op.inputs[1:]
    ]
    chip = tc.hardware(
        draw(st.sampled_from(CHIPS)),
        ub_bytes=draw(st.sampled_from([1536, 4096, 32768])),
        vector_cores=draw(st.sampled_from([1, 3, 8])),
    )
    dtype = draw(st.sampled_from(["float32", "float16"]))
    config = {
        "compute": draw(st.sampled_from(["float32", "native"])),
        **draw(st.sampled_from([{}, {}, {"splits": 2}, {"splits": 3}, {"keep_parameters": True}])),
    }
    return op, [shape, *others], dtype, chip, {"axes": tuple(axes)}, config


@given(problems())
def test_any_axes_and_broadcasts_on_a_tiny_chip(problem):
    *call, config = problem
    try:
        tiling = tc.tile(*call, config, strategy="rowwise")
    except tc.TilecoreError:
        assert len(config) > 1, "only a pinned setting may leave it without a tiling"
        return
    assert_right(tiling)
    assert tc.tile(*call, tiling.config, tiling.strategy) == tiling


@pytest.mark.parametrize(
    ("axes", "shape", "parameter"),
    [
        ((2, 3, 4), (2, 4, 8, 14, 14), (4, 8, 1, 1)),  # group norm
        ((2, 3), (2, 6, 90, 90), (6, 1, 1)),  # instance norm
        ((0, 2, 3), (16, 10, 7, 7), (10, 1, 1)),  # batch norm
        ((1,), (2, 96, 15, 15), (96, 1, 1)),  # layer norm over channels
        ((0, 1), (300, 300), ()),
    ],
)
def test_the_norms_of_vision_models(axes, shape, parameter):
    op = tc.operator(standardised)
    assert_right(tc.tile(op, [shape, parameter, parameter], attrs={"axes": axes}))


@pytest.mark.parametrize("config", [{}, {"chunk": 32}, {"splits": 4}])
@pytest.mark.parametrize(
    ("function", "shapes", "dtype"),
    [
        (lambda x: x - x.mean(0), [(200, 9)], "float32"),
        (lambda x: x / np.linalg.norm(x, axis=1)[:, None], [(5, 200)], "float32"),
        (lambda x: x.std(-1, **KEEP).sum(-1), [(5, 200)], "float32"),
        (lambda x: x - x.mean(), [(20, 9)], "float32"),
        (lambda x: x - x.sum(-1, **KEEP), [(5, 200)], "int32"),
        (lambda x: x - x.mean(-1, **KEEP), [(5, 200)], "int8"),
        (lambda x: x - x.mean(-1, **KEEP), [(5, 200)], "complex64"),
        (lambda x, w: x * (w / np.abs(w).sum()), [(5, 200), (200,)], "float32"),
        (lambda x, w: x / w.max(-1, **KEEP), [(5, 200), (1, 200)], "float32"),
        (lambda x, y: x.std(-1) - y, [(5, 200), (5,)], "float32"),
        (lambda x, y: x.std(-1, **KEEP) - y, [(5, 200), (5, 1)], "float32"),
        (lambda x, y: x.std(1) - y, [(5, 200, 3), (2, 1, 3)], "float32"),
        (lambda x, unused: x / x.var(-1, ddof=1, **KEEP), [(5, 200), (7,)], "float32"),
    ],
)
def test_other_ways_to_write_one(function, shapes, dtype, config):
    assert_right(tc.tile(tc.operator(function), shapes, dtype, config=config, strategy="rowwise"))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0), (3, 0, 4)])
@pytest.mark.parametrize("function", [with_statistics, logsumexp])
def test_empty_tensors(function, shape):
    op = tc.operator(function)
    assert_right(tc.tile(op, [shape, shape[1:]][: len(op.inputs)], attrs={"axes": 1}))


@pytest.mark.parametrize(
    ("function", "shapes", "reason"),
    [
        (lambda x: x - x.mean(-1), [(8, 8)], "keep them .keepdims=True"),
        (lambda x: x - x.mean(0) - x.mean(1, **KEEP), [(8, 8)], "different axes"),
        (lambda x: x * x.argmax(-1, **KEEP), [(8, 8)], "argmax"),
        (lambda x: x.sum(-1) + 1, [(8, 8)], "plain reduction"),
        (lambda x, y: x - y.sum(-1, **KEEP), [(8, 8), (8, 1)], "one term along an axis of 8"),
        (lambda x, y: (x.std(-1), y + 1), [(0, 8), (1, 8)], "no tile holds output 1"),
        (lambda x, y: y - x.max((0, 2), **KEEP), [(0, 3, 5), (3, 5)], "no tile holds output 0"),
        (lambda x, y: (x * y).std(-1) + y, [(8, 8), (8,)], "y is used both with and without"),
    ],
)
def test_graphs_that_are_not_row_wise_are_declined(function, shapes, reason):
    with pytest.raises(tc.TilecoreError, match=reason):
        tc.tile(tc.operator(function), shapes, strategy="rowwise")


@pytest.mark.parametrize("strategy", ["rowwise.resident", "rowwise.streamed"])
def test_a_constant_tensor_is_filled_by_an_instruction_of_the_chip(strategy):
    def signs(x):
        return np.where(x > x.mean(-1, keepdims=True), np.full_like(x, 2), x)

    t = tc.tile(tc.operator(signs), [(5, 300)], "float16", "ascend910b", strategy=strategy)
    assert tc.check(t, strict=True).faults == ()
