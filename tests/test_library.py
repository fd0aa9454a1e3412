"""The operators that tables name, and how they are loaded."""

import pytest

import tilecore as tc
from tilecore.operators.library import OPERATORS


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_each_tiles_by_its_name_and_passes_check(op):
    dtype = (op.dtypes or ["float32"])[0]
    tiling = tc.tile(op.name, op.example, dtype=dtype, attrs=op.example_attrs)
    report = tc.check(tiling)
    assert report.ok, str(report)
