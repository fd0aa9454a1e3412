"""A plain graph's outputs, computed by numpy on the elements that its accesses name."""

import numpy as np

import tilecore as tc
from tilecore.engine.problem import Problems
from tilecore.graph.reference import Evaluation
from tilecore.plugin import Operator


def plain_problem(function, arrays, attrs=None, problems=None):
    """The form of the call whose views are accesses. None if it has no views that need any."""
    problems = problems or Problems()
    operator = function if isinstance(function, Operator) else tc.operator(function)
    problem = problems.pose(operator, arrays, None, attrs)
    if problem.signature.form.is_plain:
        return problem
    return problems.other_form(problem)


def positions(access, size):
    at = np.full(access.shape, access.offset)
    for index, stride in zip(np.indices(access.shape, sparse=True), access.strides, strict=True):
        at = at + index * stride
    assert np.all((at >= 0) & (at < size)), access
    return at


def plain_outputs(problem, arrays):
    """Fails unless each element of each output is stored exactly once."""
    graph, shapes = problem.graph, problem.shapes
    present = [each for each in arrays if each is not None]
    flat = {node.name: x.ravel() for node, x in zip(problem.traced.inputs, present)}
    loads = [flat[a.tensor][positions(a, flat[a.tensor].size)] for a in shapes.input_accesses]
    assert [a.tensor for a in shapes.input_accesses] == [node.tensor for node in graph.inputs]
    assert graph.output_shapes(shapes.inputs) == shapes.outputs
    assert all(node.rank == len(shape) for node, shape in graph.shapes(shapes.inputs).items())
    values = Evaluation().outputs(graph, list(map(np.asarray, loads)))
    results = []
    for name, shape in zip(problem.traced.output_names, problem.outputs):
        own = [(a, x) for a, x in zip(shapes.output_accesses, values) if a.tensor == name]
        result, stores = np.zeros(shape, own[0][1].value.dtype).ravel(), []
        for access, x in own:
            stores += list(np.ravel(at := positions(access, result.size)))
            result[at] = x.value
        assert sorted(stores) == list(range(result.size))
        results.append(result.reshape(shape))
    return results
