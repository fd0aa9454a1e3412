"""What strategies see of views, and what the engine makes of it."""

import pickle

import numpy as np
import pytest

import tilecore as tc
from tests.graph.plain_values import plain_outputs, plain_problem
from tests.suites import basic, language
from tests.support import assert_right
from tilecore.engine.tiling import tensors_of
from tilecore.graph.accesses.touched import elements_read
from tilecore.plugin import Access


def rope_by_writes(x, cos, sin):
    out = np.empty_like(x)
    out[..., ::2] = x[..., ::2] * cos - x[..., 1::2] * sin
    out[..., 1::2] = x[..., 1::2] * cos + x[..., ::2] * sin
    return out


def dequantise_swiglu_quantise(x, columns, rows):
    gate, up = np.split(x * columns * rows, 2, -1)
    y = gate / (1 + np.exp(-gate)) * up
    top = np.abs(y).max(-1)
    return y / top[:, None], top


def heads(x, w):
    return (x @ w).reshape(*x.shape[:2], 4, -1).transpose(0, 2, 1, 3)


@pytest.mark.parametrize(
    "function, shapes, inputs, sections, has_views",
    [
        (language.rope_half, [(5, 3, 8), (5, 8), (5, 8)], 6, ((0, 1),), True),
        (language.rope_interleaved, [(5, 3, 8), (5, 4), (5, 4)], 4, ((0, 1),), True),
        (rope_by_writes, [(5, 8), (5, 4), (5, 4)], 4, ((0, 1),), True),
        (language.kv_cache_append, [(2, 3, 4, 8), (2, 3, 4, 8)], 2, ((0,), (1,)), True),
        (dequantise_swiglu_quantise, [(2, 12), (12,), (2, 1)], 5, ((0,), (1,)), True),
        (lambda x, s: (x / s[:, None], np.exp(s)), [(4, 4), (4,)], 3, ((0,), (1,)), True),
        (heads, [(2, 5, 6), (6, 12)], 2, ((0,),), True),
        (lambda x, w: np.tanh((x @ w).reshape(2, 5, 3, 4)), [(10, 6), (6, 12)], 2, ((0,),), False),
        (lambda x: x - x.mean((0, 2, 3))[:, None, None], [(2, 3, 4, 5)], 1, ((0,),), False),
        (lambda x: (x.T * 2).T.reshape(-1), [(3, 4)], 1, ((0,),), False),
        (lambda x: x.T.mean(0).mean(1), [(3, 4, 5)], 1, ((0,),), True),
        (language.quant_int8_per_group, [(3, 256)], 1, ((0,), (1,)), False),
    ],
)
def test_the_plain_graph_loads_each_view_once(function, shapes, inputs, sections, has_views):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(1, 2, shape).astype("float32") for shape in shapes]
    problem = plain_problem(function, arrays)
    graph = problem.graph
    assert (len(graph.inputs), graph.sections, graph.has_views) == (inputs, sections, has_views)
    expected = function(*arrays)
    for got, want in zip(
        plain_outputs(problem, arrays), expected if isinstance(expected, tuple) else [expected]
    ):
        np.testing.assert_allclose(got, want, 1e-4, 1e-6)


def test_an_access_counts_elements_of_its_tensor():
    shapes = plain_problem(lambda x: np.repeat(x[1:, ::-2], 3, 0), [(4, 10)]).shapes
    assert shapes.input_accesses == (Access("x", 19, (3, 3, 5), (10, 0, -2)),)
    assert shapes.output_accesses == (Access("out0", 0, (3, 3, 5), (15, 5, 1)),)


def test_a_graph_with_only_reshapes_is_served_as_a_dense_one():
    operator, shapes = tc.operator(basic.group_norm), [(2, 8, 6, 6), (8,), (8,)]
    engine = tc.Engine([operator])
    tiling = engine.tile(operator, shapes, attrs={"num_groups": 4})
    assert tiling.strategy.startswith("rowwise")
    assert (tiling.inputs, tiling.outputs) == (tuple(shapes), (shapes[0],))
    assert_right(tiling)
    assert tc.Tiling.from_dict(tiling.to_dict(), engine) == tiling


def test_a_stencil_of_halves_still_opens_and_runs():
    tiling = tc.tile(tc.operator(language.swiglu_packed), [(9, 64)], strategy="window.stencil")
    assert_right(tiling)
    assert pickle.loads(pickle.dumps(tiling)) == tiling


def test_slices_that_overlap_are_a_stencil():
    tiling = tc.tile(tc.operator(lambda x: x[:30, :30] - x[2:32, 1:31]), [(32, 32)])
    assert tiling.strategy == "window.stencil"


@pytest.mark.parametrize(
    "function, view, stored",
    [
        (lambda x: x.T.reshape(6, 4) + x, "reshape", "transpose"),
        (lambda x: np.concatenate([x, -x], 1).sum(1), "concatenate", "concatenate"),
        (lambda x: np.fft.fft(x)[:, ::2], "strided", "fft"),
    ],
)
def test_what_is_not_affine_is_named(function, view, stored):
    obstacle = plain_problem(function, [(6, 4)]).signature.form.obstacle
    assert (obstacle.view.op.name, obstacle.stored.op.name) == (view, stored)


@pytest.mark.parametrize(
    "function, read",
    [
        (lambda x: x[:, ::2] + x[:, 1::2], 48),
        (lambda x: x[:, 4:] * x[:, :4], 48),
        (lambda x: x[::2, :3], 9),
        (lambda x: np.tile(x[0], 5), 8),
        (lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, 1), 48),
    ],
)
def test_only_what_the_accesses_touch_must_be_read(function, read):
    problem = plain_problem(function, [(6, 8)])
    assert elements_read(problem.graph, problem.shapes) == {"x": read}
    assert tensors_of(problem)["x"].read_whole == (read == 48)


def test_indices_are_sampled_in_range_through_a_view():
    operator = tc.operator(lambda table, ids: table[ids.ravel()])
    assert_right(tc.tile(operator, [(5, 16), (3, 40)], ["float32", "int32"]))


def test_too_many_pieces_are_refused():
    operator = tc.operator(lambda x: np.concatenate([x] * 257))
    with pytest.raises(tc.TilecoreError, match="more than 256 pieces"):
        tc.tile(operator, [(3,)])


def test_a_sweep_tries_the_strategies_of_the_form_that_is_served(cli, tmp_path):
    source = "import tilecore as tc\n@tc.operator(example=[(70, 50)])\ndef turned(x): return x.T"
    (tmp_path / "ops.py").write_text(source)
    assert cli("sweep turned --budget 25 --plugin", tmp_path / "ops.py").status == 0
