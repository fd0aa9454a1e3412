"""Reductions of rows and of columns in one kernel."""

import random

import numpy as np
import pytest

import tilecore as tc
from tests.export.kernels import emulated, generated
from tests.stored_operators import norm_backward
from tests.support import assert_right

NAME = "two_axis.resident"
CHIPS = ("ascend950", "ascend910b")


def gradients(dy, unit, rstd, gamma):
    row, lead = tuple(range(-gamma.ndim, 0)), tuple(range(dy.ndim - gamma.ndim))
    slope = dy * gamma
    pull = slope.mean(row, keepdims=True) + unit * (slope * unit).mean(row, keepdims=True)
    return rstd * (slope - pull), (dy * unit).sum(lead), dy.sum(lead)


@tc.operator
def saved(dy, x, mean, rstd, gamma):
    return gradients(dy, (x - mean) * rstd, rstd, gamma)


@tc.operator
def recomputed(dy, x, gamma):
    rstd = 1 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return gradients(dy, (x - x.mean(-1, keepdims=True)) * rstd, rstd, gamma)


@tc.operator
def with_residual(dy, x, rstd, gamma, dsum, old):
    unit, slope = x * rstd[..., None], dy * (1 + gamma)
    dx = rstd[..., None] * (slope - unit * (slope * unit).mean(-1, keepdims=True)) + dsum
    return dx, dx, old + (dy * unit).reshape(-1, x.shape[-1]).sum(0), dx.mean((0, 1))


@tc.operator
def margins(x, scale):
    return x.sum(0), x.sum(1) * scale, x.max(0, keepdims=True), (x > 0).any(1)


@tc.operator
def load_of_experts(logits):
    e = np.exp(logits - logits.max(-1, keepdims=True))
    return (e / e.sum(-1, keepdims=True)).mean(0)


@tc.operator
def bias_gradient(dy, y):
    return dy * (y > 0), (dy * (y > 0)).sum(0)


M, B = (150, 131), (3, 50, 131)
CALLS = [
    (saved, [M, M, (150, 1), (150, 1), (131,)], "float16"),
    (saved, [(5, 30, 7, 19)] * 2 + [(5, 30, 1, 1)] * 2 + [(7, 19)], "float32"),
    (saved, [(0, 9), (0, 9), (0, 1), (0, 1), (9,)], "float32"),
    (recomputed, [B, B, (131,)], "bfloat16"),
    (with_residual, [B, B, (3, 50), (131,), B, (131,)], "bfloat16"),
    (norm_backward, [M, M, (1, 1), (1, 131)], "float32"),
    (margins, [(3000, 7), (3000,)], "float16"),
    (margins, [(131, 131), (131,)], "int32"),
    (load_of_experts, [(700, 60)], "float32"),
    ("rms_norm_grad", [B, B, (3, 50, 1), (131,)], "float16"),
    ("layer_norm_grad_v3", [B, B, (3, 50, 1), (3, 50, 1), (131,)], "bfloat16"),
]


@pytest.mark.parametrize("number", range(len(CALLS)))
def test_one_kernel_serves_and_is_right(number):
    op, shapes, dtype = CALLS[number]
    tiling = tc.tile(op, shapes, dtype, CHIPS[number % 2])
    assert tiling.strategy == NAME
    assert_right(tiling)
    assert dtype == "int32" or tc.audit(tiling, strict=True).ok


@pytest.mark.parametrize("hw", CHIPS)
def test_a_real_backward_reads_its_inputs_once(hw):
    shapes = [(2, 2048, 4096)] * 2 + [(2, 2048, 1)] * 2 + [(4096,)]
    tiling = tc.tile("layer_norm_grad_v3", shapes, "bfloat16", hw)
    assert tiling.strategy == NAME and tc.audit(tiling, strict=True).ok
    assert tc.estimate(tiling).read_bytes < 1.05 * 2 * 2 * 4096**2


def test_another_strategy_keeps_its_calls():
    assert tc.tile(bias_gradient, [M, M]).strategy.startswith("rowwise")
    assert_right(tc.tile(bias_gradient, [M, M], strategy="two_axis"))


@pytest.mark.parametrize(
    ("function", "shapes", "reason"),
    [
        (lambda x: (x.sum(0), x.sum(1)), [(2, 70000)], "room for 0 rows"),
        (lambda x: (x.sum(0), x.sum(1)), [(4, 5, 6)], "other axes"),
        (lambda x: (x - x.mean(0)).sum(1), [(9, 8)], "only one of the two"),
        (lambda x: x.sum(0) + x.sum(1), [(8, 8)], "no row needs"),
        (lambda x: (x - x.sum(1), x.sum(0)), [(8, 8)], "keepdims"),
        (lambda x, w: ((x * w).sum((0, 1)), x.sum(2)), [(4, 5, 6), (5, 1)], "spans 5 x 1"),
        (lambda x, w: (x.sum(0), (x * w).sum(1)), [(9, 1), (9, 8)], "terms|spans"),
        (lambda x: (x[:, :4].sum(0), x[:, :4].sum(1)), [(9, 8)], "dense|crop"),
        (lambda x, v: ((x * v).sum(0), (x * v[:, None]).sum(1)), [(8, 8), (8,)], "spans"),
    ],
)
def test_what_it_declines_is_left_to_the_others(function, shapes, reason):
    op = tc.operator(function, name="f")
    with pytest.raises(tc.TilecoreError, match=reason):
        tc.tile(op, shapes, strategy="two_axis")
    assert tc.check(tc.tile(op, shapes)).ok


def random_function(rng):
    """Values of every shape meet at random, so buffers are shared in many ways."""
    ops = [np.add, np.subtract, np.multiply, np.maximum, lambda a, b: np.where(a > b, a, -b)]
    draws = [[rng.randrange(1000) for _ in range(4)] for _ in range(rng.randint(3, 12))]

    def function(x, y, a, b):
        values = [x, y, a, b]
        for op, left, right, then in draws:
            value = ops[op % 5](values[left % len(values)], values[-1 - right % 3])
            if then % 4 == 0:
                value = (np.max, np.mean)[then % 8 // 4](value + x, 1, keepdims=True)
            values.append(value.astype("float32") if then % 7 == 0 else value)
        return values[-1] * y, (values[-2] + x).sum(0), (values[-3] - x).min(0), x.max(1)

    return tc.operator(function, name="f")


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(seed):
    rng = random.Random(seed)
    rows, columns = rng.randint(2, 300), rng.randint(2, 150)
    kinds = [(rows, columns), (rows, 1), (columns,), (1, columns), (1,)]
    shapes = [kinds[0], rng.choice(kinds[:2]), rng.choice(kinds), rng.choice(kinds)]
    config = {"tile_rows": rng.choice([None, 1, 7]), "max_cores": rng.choice([1, 3, 64])}
    dtype, hw = rng.choice(["float32", "float16"]), rng.choice(CHIPS)
    tiling = tc.tile(random_function(rng), shapes, dtype, hw, strategy=NAME, config=config)
    assert tc.check(tiling, strict=True).ok


def test_one_generated_kernel_serves_every_rank():
    kernel = generated(tc.tile(recomputed, [(9, 8), (9, 8), (8,)], "float16", "ascend910b"))
    tiling = tc.tile(recomputed, [B, B, (131,)], "float16", "ascend910b")
    assert kernel.text == generated(tiling).text
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape).astype("float16") for shape in tiling.inputs]
    outputs, _, report = emulated(kernel, tiling, dict(zip(recomputed.inputs, inputs)))
    assert report.ok, report.faults
    for got, want in zip(outputs, tc.run(tiling, *inputs)):
        np.testing.assert_allclose(got, want.ravel(), rtol=2e-3, atol=2e-3)
