"""Steps that a chip cannot take: notes by default, and faults when strict."""

import attrs
import numpy as np
import pytest

import tilecore as tc
import tilecore.plugin as tp
from tests.support import A2, A5
from tilecore.device.audit import audit_launch
from tilecore.kernel.launch import Launch, Tensor

F16, F32 = "float16", "float32"


def findings(kernel, hw=A2, free=0, dtype=F32, **launch):
    """The kernel's buffers leave `free` bytes of UB."""
    chip = tc.hardware(hw) if isinstance(hw, str) else hw

    def filled(core):
        kernel(core)
        used = sum(each.bytes for each in core._allocations if each.memory == "ub")
        core.alloc("rest", "ub", (chip.usable_ub_bytes - used - free,), "uint8")

    tensors = {"x": Tensor("x", 10**7, dtype, "input"), "y": Tensor("y", 64, dtype, "output")}
    described = Launch(filled, chip, tensors, block_dim=1, **launch)
    faults = audit_launch(described, strict=True)[0].faults
    lenient = audit_launch(described)[0]
    found = [each.message for each in faults if each.rule == "instruction"]
    assert all(each.rule != "instruction" for each in lenient.faults)
    assert all(f"instruction: {each}" in lenient.notes for each in found)
    return " ".join(found)


def tiles(core, *dtypes, shape=(8, 64)):
    return [core.alloc(f"t{n}", "ub", shape, each) for n, each in enumerate(dtypes or [F32] * 2)]


def mapping(op, part=np.s_[:], *dtypes):
    def kernel(core):
        y, *sources = tiles(core, *dtypes)
        sources = [each[part] for each in sources]
        y = y[:, : sources[0].shape[1]] if sources[0].shape[1] > 1 else y
        core.copy(y, *sources) if op is None else core.map(op, y, *sources)

    return kernel


def in_place(core):
    x, _ = tiles(core)
    core.map(np.tanh, x, x)


NEED_SCRATCH = {
    "is not 32-byte aligned": mapping(np.exp, np.s_[:, 9:]),
    "has a stride of 2 between lanes": mapping(np.exp, np.s_[:, ::2]),
    "is broadcast along rows": mapping(None, np.s_[:, :1]),
    "Select writes to the rest": mapping(np.where, np.s_[:], F32, "bool", F32, F32),
    "tanh calls the library": in_place,
    "sin calls the library": mapping(np.sin),
    "the cast of float32 to int8 takes 2 calls": mapping(None, np.s_[:], "int8", F32),
    "floor_divide in int32 takes": mapping(np.floor_divide, np.s_[:], *["int32"] * 3),
    "reduction along rows": lambda core: core.fold(
        np.add, *[x[:, 0] if n else x for n, x in enumerate(tiles(core))][::-1], 1
    ),
}


@pytest.mark.parametrize("words", NEED_SCRATCH)
def test_a_step_is_a_finding_only_without_its_scratch(words):
    assert words in findings(NEED_SCRATCH[words], free=128)
    assert not findings(NEED_SCRATCH[words], free=16384)


def test_plain_steps_need_no_scratch():
    def kernel(core):
        y, x, narrow = tiles(core, F32, F32, F16)
        core.map(np.add, y[:, :9], x[:, 8:17], x[0, :9])
        core.map(np.subtract, y, y, 2)
        core.copy(narrow, y)
        core.fill(y[:, 7:], 0)
        core.fold(np.maximum, y[0], y, 0)

    assert not findings(kernel) and not findings(kernel, A5)


def test_select_takes_the_end_of_ub_on_the_910b_only():
    where = NEED_SCRATCH["Select writes to the rest"]
    assert "of 188416 bytes" in findings(where, free=8192) and not findings(where, A5, free=8192)


def test_a_result_may_not_overlap_a_source_in_other_lanes():
    def kernel(columns):
        return lambda core: core.copy((x := tiles(core)[0])[:, 8:40], x[:, columns])

    assert "overlaps a source" in findings(kernel(np.s_[:32]), free=65536)
    assert not findings(kernel(np.s_[40:41]), free=65536)


def strictly(*call, **options):
    tiling = tc.tile(*call, **options)
    assert tc.audit(tiling).ok
    return " ".join(map(str, tc.audit(tiling, strict=True).faults))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint32", "complex64"])
def test_the_910b_stores_more_dtypes_than_it_adds(dtype):
    assert f"no instruction computes add in {dtype}" in strictly("add", [(999,)] * 2, dtype, A2)
    assert not strictly("add", [(999,)] * 2, dtype, A5)


@pytest.mark.parametrize("hw", [A2, A5])
@pytest.mark.parametrize("dtype", ["int64", "uint8", "complex64"])
def test_atomic_add_takes_few_dtypes(dtype, hw):
    def kernel(core):
        core.store("y", 0, tiles(core, dtype, shape=(64,))[0], accumulate=True)

    assert f"float32, not {dtype}" in findings(kernel, hw, dtype=dtype)


def test_the_910b_gathers_no_bytes():
    def kernel(core):
        y, x = tiles(core, "int8", "int8")
        core.take(y, x, core.alloc("indices", "ub", (8,), "int32"))

    assert "16 bits or more, not int8" in findings(kernel, free=65536)
    assert not findings(kernel, A5, free=65536)


def test_the_950_starts_each_transfer_on_a_block():
    def kernel(rank):
        return lambda core: core.load(
            tiles(core, F32, shape=(3,) * rank)[0], "x", 0, [5**n for n in range(rank)]
        )

    assert "not all of them start on a 32-byte block" in findings(kernel(6), A5)
    assert not findings(kernel(5), A5)


def test_l1_holds_fractals():
    assert "L1 holds matrices as fractals" in strictly(
        "conv2d", [(1, 16, 30, 30), (32, 16, 3, 3)], F16, A2
    )


def test_only_the_950_has_a_bfloat16_bias():
    def kernel(core):
        core.copy(
            core.alloc("table", "bias", (32,), F32), core.alloc("row", "l1", (32,), "bfloat16")
        )

    assert "not bfloat16" in findings(kernel, uses_cube=True)
    assert not findings(kernel, A5, uses_cube=True)


def test_the_910b_keeps_256_bytes_of_l1():
    def kernel(size):
        return lambda core: core.alloc("all", "l1", (size,), "uint8")

    assert "gets 524032" in findings(kernel(524288), uses_cube=True)
    assert not findings(kernel(524032), uses_cube=True)


def test_rows_that_nd2nz_cannot_skip_are_loaded_one_by_one():
    report = tc.audit(tc.tile("matmul", [(32, 70000), (70000, 32)], F16, A2))
    assert any("row by row" in note and "65535" in note for note in report.notes)


def test_a_profile_names_its_table_or_gets_it_by_architecture():
    shifted, chip = NEED_SCRATCH["is not 32-byte aligned"], tc.hardware(A2)
    assert findings(shifted, attrs.evolve(chip, instruction_set=""))
    assert not findings(shifted, attrs.evolve(chip, instruction_set="none"))
    assert not findings(shifted, "ascend310p3")
    with pytest.raises(tc.TilecoreError, match="instruction_set"):
        tc.hardware(A2, instruction_set="dav-2202")


@pytest.mark.parametrize("hw", [A2, A5])
@pytest.mark.parametrize(
    ("op", "shapes", "dtype"),
    [
        ("where", [(4096, 6000), (4096, 6000), (6000,)], None),
        ("where", [(10**7,)] * 3, None),
        ("gelu", [(10**7,)], F32),
        ("tanh", [(10**7,)], F16),
        ("div", [(10**7,)] * 2, "int32"),
        ("add", [(100000, 3), (100000, 1)], F32),
        ("add", [(3,) * 7, (3, 1) * 3 + (3,)], "bfloat16"),
    ],
)
def test_default_tilings_leave_their_scratch(op, shapes, dtype, hw):
    assert not strictly(op, shapes, dtype, hw)


def test_the_vendors_settings_leave_none():
    vendors = {"merge_axes": False, "fill_cores": False}
    assert "scratch" in strictly("add", [(100000, 3), (100000, 1)], F32, A2, config=vendors)


def test_the_budget_is_enough_for_what_it_is_told():
    chip = tc.hardware(A2)
    assert (
        tp.scratch_bytes(chip, np.add, np.exp)
        == 0
        == tp.scratch_bytes(tc.hardware("ascend910a"), np.sin)
    )
    small = tc.hardware(A2, ub_bytes=40960)
    for kernel in NEED_SCRATCH.values():
        free = tp.scratch_bytes(small, np.where, np.sin, staged=True)
        assert not findings(kernel, small, free)
