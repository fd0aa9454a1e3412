"""Steps whose addresses are data: `take` within UB, and scatters at sizes with too many rows."""

import numpy as np
import pytest

import tilecore as tc
from tests.support import rules
from tilecore.device.audit import audit_launch
from tilecore.device.running import execute
from tilecore.kernel.launch import Launch, Tensor


def take_launch(loaded=8):
    def kernel(core):
        table, out = (core.alloc(name, "ub", (8,), "float32") for name in ("table", "out"))
        indices = core.alloc("indices", "ub", (3,), "int32")
        core.load(table[:loaded], "x", 0)
        core.load(indices, "i", 0)
        core.take(out[:3], table, indices)
        core.store("y", 0, out[:3])

    tensors = [
        Tensor("x", 8, "float32", "input"),
        Tensor("i", 3, "int32", "input"),
        Tensor("y", 3, "float32", "output"),
    ]
    return Launch(kernel, tc.hardware(), {each.name: each for each in tensors}, 1)


def test_take_picks_rows_as_numpy_does():
    assert audit_launch(take_launch())[0].ok
    assert execute(take_launch(), {"x": np.arange(8), "i": [5, -1, 5]})["y"].tolist() == [5, 7, 5]
    with pytest.raises(tc.TilecoreError, match="index 8 is out of range for the 8 rows"):
        execute(take_launch(), {"x": np.arange(8), "i": [5, 8, 5]})


def test_take_may_pick_any_row_so_all_must_be_defined():
    assert rules(audit_launch(take_launch(loaded=7))[0]) == {"undefined"}


@pytest.mark.parametrize(("step", "shared"), [(8, False), (0, True)])
def test_rewritten_and_scattered_workspace_is_audited_without_listing_rows(step, shared):
    rows = 2**27

    def kernel(core):
        sums = core.workspace("sums", rows * 16, "float32")
        tile = core.alloc("tile", "ub", (2**13, 8), "float32")[: 2**12]
        indices = core.alloc("indices", "ub", (1,), "int32")
        core.fill(tile, 0)
        core.fill(indices, 0)
        for _ in range(2):
            for row in core.loop(0, rows // 2**12):
                core.store(sums, row * 2**12 * 16 + core.index * 8, tile, (16, 1))
            yield core.barrier()
        core.scatter(sums, indices, tile[:1], rows, 16, core.index * step)

    hw = tc.hardware(ub_bytes=2**19)
    report, _ = audit_launch(Launch(kernel, hw, {}, 2, rows * 64, schedule_mode=1))
    assert report.ok
    assert any("no fixed order" in note for note in report.notes) == shared
