import numpy as np
import pytest

import tilecore as tc
from tests.support import assert_right
from tilecore.graph.reference import Evaluation
from tilecore.plugin import Spec

X = np.random.default_rng(0).standard_normal((3, 4, 5))


def traced(function):
    graph, _ = tc.operator(function).trace([Spec(X.shape, "float32")], {})
    return Evaluation().outputs(graph, [X])[0].value


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(-1)[..., None],
        lambda x: np.sqrt(x.var(1) + 1)[:, None],
        lambda x: (x.max((0, 2)) - x.min((0, 2)) / x.sum())[None, :, None],
        lambda x: np.expand_dims(x.mean((0, 2)), (0, -1)),
        lambda x: x.max(-1, keepdims=True)[..., 0],
        lambda x: x.max(1, keepdims=True)[:, -1, :],
        lambda x: np.exp(x.max(1, keepdims=True)).squeeze(1),
        lambda x: np.squeeze(x.sum((0, 1), keepdims=True)),
        lambda x: x[..., None],
        lambda x: np.exp(x)[:, None][None, :, :, :, None],
        lambda x: x.reshape(3, 1, -1, 5, 1),
        lambda x: np.reshape(x.sum((0, 2)), -1) + np.round(x, 1).max((0, 2)) + x.round().min(),
        lambda x: np.subtract(*np.split(x, 2, 1)),
        lambda x: np.split(x, [1, 3], -1)[1],
        lambda x: x.sum(-1)[:, None],
        lambda x: np.pad(x, 1)[..., None],
        lambda x: np.expand_dims(x.sum(0), 1),
        lambda x: x.sum(0, keepdims=True)[:, 0],
        lambda x: np.linalg.norm(x),
        lambda x: np.linalg.norm(x, axis=-1, keepdims=True),
        lambda x: np.linalg.norm(x, 1, 0),
        lambda x: np.linalg.norm(x, np.inf, 1),
        lambda x: np.linalg.norm(x, "fro", (1, 2)),
    ],
)
def test_it_traces_to_what_numpy_computes(function):
    np.testing.assert_allclose(traced(function), function(X), strict=True)


@pytest.mark.parametrize(
    "function, shapes",
    [
        (lambda x, s: x * s[:, None], [(70, 70), (70,)]),
        (lambda x, s: x + s[None, :], [(70, 70), (70,)]),
        (lambda x, s, b: x * (1 / s + b).reshape(1, -1, 1, 1), [(2, 9, 9, 9), (9,), ()]),
        (lambda x, s, b: x * (s + b)[:, None, :, None], [(3, 3, 3, 3), (3, 3), (3,)]),
        (lambda x, s: x / (x.max(-1) * s)[:, None], [(70, 70), (70,)]),
        (lambda x, s: (x * s[:, None]).sum(0), [(70, 70), (70,)]),
        (lambda a, b, s: a @ b * s[:, None], [(40, 30), (30, 40), (40,)]),
        (lambda a, b: a[:, None] * b, [(50,), (50,)]),
    ],
)
def test_an_input_may_gain_axes(function, shapes):
    rng, engine = np.random.default_rng(0), tc.Engine([tc.operator(function)])
    arrays = [rng.uniform(1, 2, shape).astype("float32") for shape in shapes]
    tiling = engine.tile(function.__name__, arrays)
    assert_right(tiling)
    assert tc.Tiling.from_dict(tiling.to_dict(), engine).inputs == tuple(shapes)
    np.testing.assert_allclose(tc.run(tiling, *arrays)[0], function(*arrays), 1e-5, strict=True)
