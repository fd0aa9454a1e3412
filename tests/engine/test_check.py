"""`check` and `audit` must notice what is wrong, and nothing else."""

import numpy as np
import pytest

import tilecore as tc
from tests.support import assert_right, edited, rules


@pytest.mark.parametrize(
    ("fold", "dtype"),
    [
        *((fold, dtype) for fold in ("max", "min") for dtype in ("bool", "uint8", "bfloat16")),
        *(("prod", dtype) for dtype in ("int8", "int32", "int64", "float32")),
        ("any", "int8"),
        ("all", "bool"),
    ],
)
def test_a_long_fold_along_the_wrong_axis_fails(fold, dtype):
    right = tc.tile(f"reduce_{fold}", [(1500, 1500)], dtype, attrs={"axes": 1})
    report = tc.check(right)
    assert report.ok and not any("not compared" in note for note in report.notes)
    assert rules(tc.check(edited(right, attrs={"axes": 0}))) == {"numeric"}


def test_every_result_of_a_quantised_product_is_compared():
    report = tc.check(tc.tile("quant_matmul", [(64, 1024), (1024, 64), (64,)]))
    assert report.ok and not any("not compared" in note for note in report.notes)


@pytest.mark.parametrize(
    ("op", "change", "rule"),
    [
        ("exp", {"tiling_key": -1}, "launch"),
        ("exp", {"schedule_mode": 7}, "launch"),
        ("exp", {"workspace_bytes": -1}, "workspace"),
        ("matmul", {"tiling_key": 5}, "record"),
        ("flash_attention", {"tiling_key": 2}, "record"),
    ],
)
def test_a_wrong_launch_value_fails(op, change, rule):
    shapes = {"exp": [(5000,)], "matmul": [(64, 64)] * 2}.get(op, [(1, 1, 64, 64)] * 3)
    assert rules(tc.audit(edited(tc.tile(op, shapes, "float16"), **change))) == {rule}


def test_values_that_are_not_finite_fail_no_sound_tiling():
    x, taps = np.float32([1, 2, 3]), np.float32([1, np.inf])
    assert_right(tc.tile("fir", [x, taps]), [x, taps])
    q, k, v = np.ones((3, 1, 1, 64, 16), "float16")
    v[0, 0, -1, 0] = np.nan
    blocks = {"bm": 16, "bn": 16}
    tiling = tc.tile("flash_attention", [q, k, v], attrs={"causal": True}, config=blocks)
    report = tc.check(tiling, [q, k, v])
    assert report.ok and any(note.startswith("64 of 1024 elements") for note in report.notes)


def test_inputs_must_be_a_list():
    with pytest.raises(tc.TilecoreError, match="list of arrays, not 5"):
        tc.check(tc.tile("exp", [(5,)]), inputs=5)
