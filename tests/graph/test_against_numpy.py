"""Random numpy functions: `run` gives what numpy gives, and `check` raises no false alarm.

To hunt, draw more of them: `TILECORE_DRAWS=20000 pytest tests/graph/test_against_numpy.py`.
"""

import os
import re

import numpy as np

import tilecore as tc
from tests.graph.random_functions import DTYPES, Draft
from tilecore.plugin import numpy_dtype

DRAWS = int(os.environ.get("TILECORE_DRAWS", 400))


def tilings(seeds, exact, dtypes=DTYPES):
    """Each draft that tiles, with its tiling and its source."""
    engine, tiled = tc.Engine(), 0
    for seed in seeds:
        draft = Draft(seed, exact, dtypes)
        function, source = draft.finish(1 + seed % 5)
        inputs = list(draft.inputs.values())
        about = f"seed {seed}: {[f'{x.dtype}{x.shape}' for x in inputs]}\n{source}"
        try:
            tiling = engine.tile(tc.operator(function), inputs, hw="ascend950")
        except tc.TilecoreError as error:
            assert error.kind != "input" or re.search(r"\(drawn.py:\d+\)$", str(error)), about
            assert not re.search("Tracer|Stack|Node|Builder|locals|Error", str(error)), about
        else:
            tiled += 1
            yield draft, tiling, about
    assert tiled > len(seeds) / 4


def is_like_numpy(got, want, draft):
    want = np.asarray(want)
    if got.shape != want.shape:
        return False
    if got.dtype.kind in "iub":
        # A sum may be narrower than numpy's 64 bits, and then has its low bits.
        is_sum = want.dtype.itemsize == 8 and got.dtype.itemsize >= 4
        # A product of narrower integers is int32, as the manual says. numpy has its low bits.
        if got.dtype == np.int32 and want.dtype.kind in "iu" and " @ " in "".join(draft.lines):
            got = got.astype(want.dtype) if want.dtype.itemsize < 4 else got
        if (
            got.dtype != want.dtype and not is_sum and "** 2" not in "".join(draft.lines)
        ):  # bool ** 2 is int8
            return False
        return np.array_equal(got, want.astype(got.dtype) if is_sum else want)
    if want.dtype.kind in "iub" or (got.dtype.kind == "c") != (want.dtype.kind == "c"):
        return False
    halves = "float16" in {got.dtype.name, *(x.dtype.name for x in draft.values.values())}
    tolerance = 1e-2 if halves else 1e-5
    with np.errstate(all="ignore"):
        close = np.isclose(got, want.astype(got.dtype), tolerance, tolerance, equal_nan=True)
    return np.all(close | (~np.isfinite(got) & ~np.isfinite(want) & (got.dtype.kind == "c")))


def test_run_gives_what_numpy_gives():
    wrong = []
    for draft, tiling, about in tilings(range(DRAWS), exact=True):
        outputs = tc.run(tiling, *draft.inputs.values())
        for got, name in zip(outputs, draft.results, strict=True):
            if not is_like_numpy(got, draft.values[name], draft):
                wrong.append(f"{about}{name} is {got!r:.90}, not {draft.values[name]!r:.90}")
    assert not wrong, "\n\n".join(wrong)


def test_check_raises_no_false_alarm():
    dtypes, alarms = [*DTYPES, numpy_dtype("bfloat16").name], []
    for _, tiling, about in tilings(range(10**6, 10**6 + DRAWS // 2), False, dtypes):
        try:
            alarms += [f"{about}{fault}" for fault in tc.check(tiling).faults]
        except tc.TilecoreError as error:
            assert "negative power" in str(error), about
    assert not alarms, "\n\n".join(alarms)
