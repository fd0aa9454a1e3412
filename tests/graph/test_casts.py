import numpy as np
import pytest

import tilecore as tc
from tests.support import assert_right


def test_a_float_outside_an_integer_type_is_not_compared():
    tiling = tc.tile("cast", [(4,)], "float8_e5m2", attrs={"to": "uint32"})
    report = tc.check(tiling, [[-1.5, -0.5, 1.5, 3.0]])
    assert report.ok
    assert any("1 of 4 elements" in note for note in report.notes)


@pytest.mark.parametrize(("to", "expected"), [("float32", 0), ("int32", 0), ("bool", True)])
def test_complex_to_real_keeps_the_real_part_without_a_warning(to, expected):
    tiling = tc.tile("cast", [(1,)], "complex64", attrs={"to": to})
    x = np.array([2j], np.complex64)
    assert tc.run(tiling, x)[0] == expected
    assert_right(tiling, [x])


def test_integer_terms_of_a_float_product_count_by_their_size():
    tiling = tc.tile("matmul", [(1, 2), (2, 1)], ["int32", "float32"])
    assert_right(tiling, [[[97, -97]], [[1.2345678], [1.2345679]]])
    taps = tc.tile("fir", [(111,), (111,)], ["float32", "int32"], "ascend310p3")
    assert tc.check(taps, seed=11).ok
