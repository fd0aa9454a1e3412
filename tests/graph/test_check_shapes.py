import numpy as np
import pytest

import tilecore as tc
from tilecore.plugin import InputError, check_shapes


def same(a, b):
    if a != b:
        raise InputError(f"{list(a)} is not {list(b)}")


def test_a_rule_holds_for_every_size_from_one_trace():
    traces = []

    @tc.operator
    def strict_add(a, b):
        traces.append(a)
        check_shapes(same, a, b)
        return a + b

    tc.tile(strict_add, [(4, 8), (4, 8)])
    tc.tile(strict_add, [(5, 9), (5, 9)])
    with pytest.raises(InputError, match=r"strict_add: \[4, 8\] is not \[1, 8\]"):
        tc.tile(strict_add, [(4, 8), (1, 8)])
    assert len(traces) == 1


def test_a_rule_holds_for_arrays_and_computed_tensors():
    @tc.operator
    def strict_add(a, b):
        check_shapes(same, a * 2, b)
        return a + b

    with pytest.raises(InputError, match=r"\[3\] is not \[1\]"):
        strict_add(np.ones(3), np.ones(1))
    tc.tile(strict_add, [(4, 8), (4, 8)])
    with pytest.raises(InputError, match="is not"):
        tc.tile(strict_add, [(4, 8), (1, 8)])
