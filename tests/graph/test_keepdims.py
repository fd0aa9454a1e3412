import numpy as np
import pytest

import tilecore as tc
from tilecore.graph.reference import Evaluation
from tilecore.plugin import InputError, Spec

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
    "function",
    [
        lambda x: x.sum(-1)[:, None],
        lambda x: x[..., None],
        lambda x: np.expand_dims(x.sum(0), 1),
        lambda x: (x + x.sum(0, keepdims=True)).squeeze(0),
        lambda x: x.sum(0, keepdims=True)[:, 0],
        lambda x: np.linalg.norm(x, 2, (0, 1)),
    ],
)
def test_a_true_reshape_is_refused(function):
    with pytest.raises(InputError, match="cannot be traced"):
        traced(function)
