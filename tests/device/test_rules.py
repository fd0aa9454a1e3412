"""Each rule of the device, with a kernel that breaks it. Every kernel should copy x to out0."""

import re

import numpy as np
import pytest

import tilecore as tc
from tests.support import as_strategy, rules

N = 64
copy = tc.operator(name="copy")(lambda x: x * 1)


def tiling_of(kernel, hw="ascend910b", size=N, **launch):
    engine = tc.Engine([as_strategy(kernel, **launch)], installed=False)
    return engine.tile(copy, [(size,)], hw=hw, strategy="fixed")


def tile(core, size=N):
    return core.alloc("tile", "ub", (size,), "float32")


def move(core, view, at=0, source="x", target="out0"):
    core.load(view, source, at)
    core.store(target, at, view)


def too_large_for_ub(core):
    move(core, core.alloc("tile", "ub", (30000,), "float32", count=2)[:N])


def off_a_block(core):
    move(core, tile(core, N + 8)[1 : N + 1])


def rows_off_blocks(core):
    move(core, tile(core, 16 * 6).reshape(16, 6)[:, :4])


def past_the_tensor(core):
    move(core, tile(core, N + 8))


def past_the_buffer(core):
    move(core, tile(core, 32)[:N])


def writes_an_input(core):
    view = tile(core)
    move(core, view)
    core.store("x", 0, view)


def converts_in_flight(core):
    move(core, core.alloc("tile", "ub", (N,), "float16"))


def stores_garbage(core):
    view, other = tile(core), core.alloc("other", "ub", (N,), "float32")
    core.load(view, "x", 0)
    core.load(other[:60], "x", 0)
    core.map(np.add, view, view, other)
    core.store("out0", 0, view)


def stores_what_it_discarded(core):
    view = tile(core)
    core.load(view, "x", 0)
    core.discard(view[8:])
    core.store("out0", 0, view)


def indexes_with_garbage(core):
    rows = tile(core).reshape(8, 8)
    core.gather(rows, "x", core.alloc("indices", "ub", (8,), "int32"), 8, 8)
    core.store("out0", 0, rows)


def drops_the_tail(core):
    view = tile(core)
    core.load(view, "x", 0)
    core.store("out0", 0, view[: N - 1])


def writes_twice(core):
    view = tile(core)
    move(core, view)
    move(core, view[:8], 8)


def swaps_halves(core, barrier=False, size=N):
    half, shared = tile(core, 32), core.workspace("shared", size, "float32")
    move(core, half, 32 * core.index, target=shared)
    if barrier:
        yield core.barrier()
    move(core, half, 32 - 32 * core.index, source=shared)


def with_barrier(core):
    return swaps_halves(core, barrier=True)


def one_core_waits(core):
    move(core, tile(core, 32), 32 * core.index)
    if core.index == 0:
        yield core.barrier()


def waits_alone(core):
    if core.index == 0:
        move(core, tile(core))
    yield core.barrier()


def reads_stale_workspace(core):
    view = tile(core)
    core.load(view, "x", 0)
    move(core, view, source=core.workspace("shared", N, "float32"))


def doubts_its_record(core):
    core.require(False, "the tile is 0")


TWO_PHASES = {"blocks": 2, "workspace_bytes": 4 * N, "schedule_mode": 1}
BROKEN = [
    ("capacity", too_large_for_ub, {}),
    ("alignment", off_a_block, {}),
    ("alignment", rows_off_blocks, {}),
    ("bounds", past_the_tensor, {}),
    ("bounds", past_the_buffer, {}),
    ("bounds", writes_an_input, {}),
    ("dma", converts_in_flight, {}),
    ("undefined", stores_garbage, {}),
    ("undefined", stores_what_it_discarded, {}),
    ("undefined", indexes_with_garbage, {}),
    ("undefined", reads_stale_workspace, {"workspace_bytes": 4 * N}),
    ("coverage", drops_the_tail, {}),
    ("coverage", writes_twice, {}),
    ("race", swaps_halves, TWO_PHASES),
    ("launch", with_barrier, TWO_PHASES | {"schedule_mode": 0}),
    ("launch", one_core_waits, TWO_PHASES),
    ("launch", waits_alone, {"blocks": 49, "schedule_mode": 1}),
    ("launch", with_barrier, {"blocks": 0}),
    ("workspace", with_barrier, TWO_PHASES | {"workspace_bytes": 4 * N - 1}),
    ("record", doubts_its_record, {}),
]


@pytest.mark.parametrize(("rule", "kernel", "launch"), BROKEN)
def test_every_reading_finds_the_broken_rule(rule, kernel, launch):
    tiling = tiling_of(kernel, **launch)
    assert rules(tc.audit(tiling)) == rules(tc.check(tiling)) == {rule}
    with pytest.raises(tc.TilecoreError, match=rule):
        tc.run(tiling, np.ones(N, "float32"))


def test_the_same_kernel_with_its_barrier_is_sound():
    assert tc.check(tiling_of(with_barrier, **TWO_PHASES)).ok


def test_a_fault_names_the_core_the_tensor_the_range_and_the_line():
    (fault,) = {f for f in tc.audit(tiling_of(past_the_tensor)).faults if "'out0'" in f.message}
    assert re.fullmatch(r"core 0: .*\[0, 72\) of 'out0'.*test_rules.py:\d+\)", fault.message)


def test_too_many_rows_are_split_unless_the_kernel_forbids_it():
    def kernel(core, split=True):
        rows = tile(core, 5000 * 8).reshape(5000, 8)[:, :1]
        core.load(rows, "x", 0, split=split)
        core.store("out0", 0, rows)

    report = tc.check(tiling_of(kernel, size=5000))
    assert report.ok and "5000 rows exceed the limit of 4095" in " ".join(report.notes)
    assert rules(tc.audit(tiling_of(lambda core: kernel(core, False), size=5000))) == {"dma"}


def test_computing_on_garbage_lanes_is_legal():
    def kernel(core):
        view = tile(core, 2 * N)
        core.load(view[:N], "x", 0)
        core.map(np.multiply, view, view, 1.0)
        core.store("out0", 0, view[:N])

    assert tc.check(tiling_of(kernel)).ok


def test_wrong_numbers_pass_the_audit_but_not_the_check():
    def kernel(core):
        view = tile(core)
        core.load(view, "x", 0)
        core.fill(view[40:48], 7)
        core.store("out0", 0, view)

    tiling = tiling_of(kernel)
    (fault,) = tc.check(tiling).faults
    assert tc.audit(tiling).ok
    assert fault.rule == "numeric" and "[40]" in fault.message and "core 0" in fault.message


def test_a_chip_without_byte_exact_copies_gets_a_note():
    report = tc.audit(tc.tile("relu", [(1001,)], "float16", "ascend910"))
    assert report.ok and "workaround" in " ".join(report.notes)


@pytest.mark.parametrize("mistake", ["break", "carry"])
def test_a_loop_body_that_cannot_be_batched_is_detected(mistake):
    def kernel(core):
        view, at = tile(core, 8), 0
        for number in core.loop(0, 8):
            at = number * 8
            move(core, view, at)
            if mistake == "break":
                break
        move(core, view, at)

    with pytest.raises(tc.TilecoreError, match=r"core\.loop") as refusal:
        tc.audit(tiling_of(kernel))
    assert refusal.value.kind == "plugin"
