"""Random views: the plain graph gives what numpy gives, at every size that keeps its guards.

To hunt, draw more of them: `TILECORE_DRAWS=20000 pytest tests/graph/test_views_against_numpy.py`.
"""

import os
from collections import Counter

import numpy as np
import pytest

import tilecore as tc
from tests.graph.plain_values import plain_outputs, plain_problem, positions
from tests.graph.random_views import LinesDraft, ViewDraft
from tilecore.engine.problem import Problems
from tilecore.graph.accesses.touched import elements_read
from tilecore.graph.reference import Evaluation

DRAWS = int(os.environ.get("TILECORE_DRAWS", 400)) // 3


def described(problem):
    return problem and ([*map(str, problem.graph.nodes)], problem.shapes, problem.graph.sections)


def compare(operator, draft, inputs, problems):
    arrays = list(inputs.values())
    try:
        values = draft.run(inputs)
    except (ValueError, IndexError, TypeError, ZeroDivisionError):
        values = None
    try:
        traced = problems.pose(operator, arrays, None, None).traced
    except tc.TilecoreError:
        return "refused" if values else "invalid"
    if values is None:
        return "invalid"
    expected = [values[name] for name in draft.results]
    for got, want in zip(Evaluation().outputs(traced, arrays), expected, strict=True):
        np.testing.assert_allclose(got.value, want, 1e-5)
        assert got.value.shape == np.shape(want)
    problem = plain_problem(operator, arrays, problems=problems)
    if problem is None or problem.signature.form.obstacle:
        return "no views" if problem is None else "not affine"
    assert problem.outputs == tuple(map(np.shape, expected))
    for got, want in zip(plain_outputs(problem, arrays), expected, strict=True):
        np.testing.assert_allclose(got, want, 1e-5)
    for tensor, count in elements_read(problem.graph, problem.shapes).items():
        own = [each for each in problem.shapes.input_accesses if each.tensor == tensor]
        assert count <= len({at for a in own for at in np.ravel(positions(a, inputs[tensor].size))})
    # What was traced before must make no difference.
    assert described(problem) == described(plain_problem(operator, arrays))
    return "plain"


def test_a_plain_graph_gives_what_numpy_gives():
    problems, outcomes = Problems(), Counter()
    for seed in range(DRAWS):
        rng, draft = np.random.default_rng(-seed % 2**32), ViewDraft(seed)
        function, source = draft.finish(1 + seed % 5)
        operator = tc.operator(function)
        for inputs in (draft.inputs, draft.drawn_inputs(rng), draft.drawn_inputs(rng)):
            try:
                outcomes[compare(operator, draft, inputs, problems)] += 1
            except Exception as error:
                error.add_note(f"seed {seed}: {[x.shape for x in inputs.values()]}\n{source}")
                raise
    assert outcomes["plain"] > 8 * (outcomes["refused"] + outcomes["not affine"]), outcomes


@pytest.mark.parametrize(("kind", "draws"), [(ViewDraft, DRAWS), (LinesDraft, DRAWS // 4)])
def test_kernels_on_views_give_what_numpy_gives(kind, draws):
    engine, tiled = tc.Engine(), 0
    for seed in range(10**6, 10**6 + draws):
        draft = kind(seed)
        function, source = draft.finish(1 + seed % 4)
        inputs, hw = list(draft.inputs.values()), ("ascend950", "ascend910b")[seed % 3 == 0]
        about = f"seed {seed} on {hw}: {[x.shape for x in inputs]}\n{source}"
        try:
            tiling = engine.tile(tc.operator(function), inputs, hw=hw)
        except tc.TilecoreError as error:
            assert error.kind != "plugin", about
            continue
        tiled += 1
        assert tc.check(tiling).faults == (), about
        for got, name in zip(tc.run(tiling, *inputs), draft.results, strict=True):
            np.testing.assert_allclose(got, draft.values[name], 1e-5, err_msg=about)
    assert tiled > draws / 2
