"""Random stages: a pipeline gives what numpy gives, at every size that keeps its cut's guards.

To hunt, draw more of them: `TILECORE_DRAWS=20000 pytest tests/graph/test_stages_against_numpy.py`.
"""

import json
import os

import numpy as np

import tilecore as tc
from tests.graph.random_stages import StagedDraft

DRAWS = int(os.environ.get("TILECORE_DRAWS", 400)) // 25


def launches(engine, operator, draft, inputs, hw):
    """How many it takes. The data are small integers, so the results are exact."""
    try:
        values = draft.run(inputs)
    except (ValueError, IndexError, TypeError, ZeroDivisionError):
        return 0
    arrays = list(inputs.values())
    try:
        tiling = engine.tile(operator, arrays, hw=hw)
    except tc.TilecoreError as error:
        assert error.kind == "input", error  # whatever traces also tiles
        return 0
    for got, name in zip(tc.run(tiling, *arrays), draft.results, strict=True):
        np.testing.assert_allclose(got, values[name], 1e-5)
        assert got.shape == np.shape(values[name])
    if inputs is draft.inputs:
        halves = engine.tile(operator, [x.shape for x in arrays], "float16", hw)
        assert tc.check(halves).faults == ()
        assert tc.Tiling.from_dict(json.loads(json.dumps(halves.to_dict())), engine) == halves
    return len(tiling.parts)


def test_pipelines_give_what_numpy_gives():
    counts = []
    for seed in range(DRAWS):
        rng, draft = np.random.default_rng(-seed % 2**32), StagedDraft(seed)
        function, source = draft.finish(3 + seed % 5)
        operator, hw = tc.operator(function), ("ascend950", "ascend910b")[seed % 3 == 0]
        engine = tc.Engine([operator], installed=False)
        for inputs in (draft.inputs, draft.drawn_inputs(rng)):
            try:
                counts.append(launches(engine, operator, draft, inputs, hw))
            except Exception as error:
                error.add_note(f"seed {seed}: {[x.shape for x in inputs.values()]}\n{source}")
                raise
    assert sum(count > 1 for count in counts) > len(counts) / 4
