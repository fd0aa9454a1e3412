import numpy as np
import pytest

import tilecore as tc
from tests.support import rules
from tilecore.device.audit import audit_launch
from tilecore.device.running import execute
from tilecore.kernel.launch import Launch, Tensor


def correlation(loaded=3, used=3, op=np.add):
    def kernel(core):
        x, w, y = (core.alloc(name, "ub", (8,), "float32") for name in "xwy")
        core.load(x, "x", 0)
        core.load(w[:loaded], "w", 0)
        core.fold(op, y[:6], x.strided((6, 3), (1, 1)), -1, w[:used])
        core.store("y", 0, y[:6])

    roles = (("x", 8, "input"), ("w", 3, "input"), ("y", 6, "output"))
    tensors = {name: Tensor(name, size, "float32", role) for name, size, role in roles}
    return Launch(kernel, tc.hardware(), tensors, 1)


def test_it_sums_the_products():
    x, w = np.arange(8) ** 2, np.array([1, -2, 4])
    assert audit_launch(correlation())[0].ok
    assert np.array_equal(execute(correlation(), {"x": x, "w": w})["y"], np.correlate(x, w))


def test_the_weights_must_be_defined_and_broadcast():
    assert rules(audit_launch(correlation(loaded=2))[0]) == {"undefined"}
    assert rules(audit_launch(correlation(used=2))[0]) == {"bounds"}
    with pytest.raises(tc.TilecoreError, match=r"weights with np\.add"):
        audit_launch(correlation(op=np.maximum))


def test_no_window_lies_in_an_empty_view():
    def kernel(core):
        x = core.alloc("x", "ub", (8,), "float32")
        core.fill(x[:0].strided((1000,), (1,)), 0)

    assert rules(audit_launch(Launch(kernel, tc.hardware(), {}, 1))[0]) == {"bounds"}
