"""The rule `sync`, on hand-built logs of kernels that bring their own flags."""

import numpy as np
import pytest

import tilecore as tc
from tilecore.cost.model import Model
from tilecore.device.audit import audit
from tilecore.device.flags import sync_findings
from tilecore.device.log import Batch, Flag, Log, Loop, Region, Step, Transfer
from tilecore.kernel.launch import Launch, Source, Tensor
from tilecore.sync.kernels import own_flags

N = 64


def ub(name="a", start=0, shape=(N,), strides=(1,), address=0):
    return Region(name, "ub", 0, 1, "float32", start, shape, strides, address)


def step(line, kind, pipe, reads=(), writes=(), **more):
    return Step(kind, pipe, 0, Source("k.cpp", line), reads, writes, **more)


def move(tensor, mode, box):
    return Transfer(tensor, mode, box, 1, 4 * N, 1)


def load(line, region, tensor="x", at=0, box=((N, 1),)):
    return step(line, "load", "MTE2", (), (region,), transfer=move(tensor, "read", box)), at


def store(line, region, tensor="w", at=0, box=((N, 1),), mode="write"):
    return step(line, "store", "MTE3", (region,), transfer=move(tensor, mode, box)), at


def compute(line, dst, *srcs, pipe="V"):
    return step(line, "copy", pipe, srcs, (dst,)), None


def signal(line, kind, event, number=0, queue=""):
    source, target = event.split("_")
    flag = Flag(source, target, number, queue)
    return step(line, kind, target if kind == "wait" else source, flag=flag), None


def flag(event, number=0):
    return [signal(90, "set", event, number), signal(91, "wait", event, number)]


def barrier(pipe):
    return step(92, "pipe_barrier", pipe), None


def log_of(*blocks, hw="ascend910b"):
    tensors = {name: Tensor(name, 10**7, "float32", "workspace") for name in "xw"}
    batches = []
    for index, taken in enumerate(blocks):
        offsets = {place: at for place, (_, at) in enumerate(taken) if at is not None}
        own = np.array([index])
        batches.append(Batch(own, own * 0, own, [each for each, _ in taken], offsets))
    launch = Launch(None, tc.hardware(hw), tensors, len(blocks))
    return Log(launch, Loop(batches), tensors, (), (), True, synchronised=True)


def found(*blocks, **more):
    return tuple([each.message for each in side] for side in sync_findings(log_of(*blocks, **more)))


def queued(tiles, copies=2, free=True):
    """Load, compute and store through two queues, as `TQue` would log it."""
    taken = []
    for tile in range(tiles):
        a, b = f"in{tile % copies}", f"out{tile % copies}"
        taken += [signal(1, "wait", "V_MTE2", queue=a)] * (free and tile >= copies)
        taken += [load(2, ub(a), at=tile * N), signal(3, "set", "MTE2_V", queue=a)]
        taken += [signal(4, "wait", "MTE2_V", queue=a)]
        taken += [signal(5, "wait", "MTE3_V", queue=b)] * (tile >= copies)
        taken += [compute(6, ub(b), ub(a)), signal(7, "set", "V_MTE2", queue=a)]
        taken += [signal(8, "set", "V_MTE3", queue=b), signal(9, "wait", "V_MTE3", queue=b)]
        taken += [store(10, ub(b), at=tile * N), signal(11, "set", "MTE3_V", queue=b)]
    return taken


def test_queues_order_a_long_kernel_and_its_listing_is_short():
    log = log_of(queued(500), queued(499))
    listing, verdict = own_flags(log, strict=True)
    assert not verdict.hazards and not verdict.notes
    lines = [line.strip() for line in str(listing).splitlines()]
    assert "loop" in lines and "wait V_MTE2  # the queue of in0" in lines and len(lines) < 90


def test_a_race_is_told_once_with_both_lines_and_ranges():
    (race,), cautions = found(queued(1), queued(50, free=False), queued(60, free=False))
    assert not cautions
    for words in ("k.cpp:2", "k.cpp:6", " 1: ", "[0, 256) of ub buffer 'in0'", "V_MTE2"):
        assert words in race


@pytest.mark.parametrize(
    ("one", "other", "races"),
    [
        (ub(), ub(start=N), False),
        (ub(), ub(start=N - 8), True),
        (ub(shape=(4, 8), strides=(16, 1)), ub(start=8, shape=(4, 8), strides=(16, 1)), False),
        (ub(shape=(4, 8), strides=(16, 1)), ub(start=8, shape=(4, 9), strides=(16, 1)), True),
        (ub(), ub("b"), False),
        (ub(), ub("b", address=4 * N), False),
        (ub(), ub("b", address=4 * N - 32), True),
    ],
)
def test_only_shared_bytes_clash(one, other, races):
    assert len(found([load(1, one), store(2, other)])[0]) == races
    assert found([load(1, one), *flag("MTE2_MTE3"), store(2, other)]) == ([], [])


@pytest.mark.parametrize(
    ("first", "second", "mended"),
    [
        (compute(1, ub()), compute(2, ub("b"), ub()), [barrier("V")]),
        (compute(1, ub()), compute(2, ub("b"), ub()), [barrier("S")]),
        (load(1, ub()), compute(2, ub("b"), ub(), pipe="S"), flag("MTE2_S")),
        (compute(1, ub(), pipe="S"), store(2, ub()), flag("S_MTE3")),
    ],
)
def test_what_auto_sync_adds_is_a_caution(first, second, mended):
    faults, (caution,) = found([first, second])
    assert not faults and "auto-sync" in caution
    assert found([first, *mended, second]) == ([], [])


def test_the_audit_grades_them():
    log = log_of([compute(1, ub()), compute(2, ub("b"), ub())])
    assert audit(log).ok and audit(log).notes[0].startswith("sync: ")
    assert [each.rule for each in audit(log, strict=True).faults] == ["sync"]


def test_what_the_scalar_pipe_awaits_comes_before_every_later_step():
    assert found([store(1, ub()), *flag("MTE3_S"), load(2, ub())]) == ([], [])


@pytest.mark.parametrize(
    ("taken", "words"),
    [
        ([load(1, ub()), load(2, ub(start=8))], "PipeBarrier<PIPE_MTE2>"),
        ([signal(1, "wait", "V_MTE2")], "waits for ever"),
        ([signal(1, "set", "V_MTE2", 3)], "V_MTE2 3 is never waited for"),
        ([signal(1, "set", "V_MTE2"), *flag("V_MTE2")], "still set from k.cpp:1"),
        (flag("V_FIX"), "not an event of ascend910b2"),
        (flag("V_MTE2", 8), "ids are 0 to 7"),
        ([store(1, ub()), load(2, ub("b"), "w", N - 1)], "[252, 508) of 'w'"),
        ([store(1, ub()), store(1, ub())], "PipeBarrier<PIPE_MTE3>"),
        ([store(1, ub()), store(2, ub(), mode="accumulate")], "PipeBarrier<PIPE_MTE3>"),
    ],
)
def test_each_fault(taken, words):
    (fault,), _ = found(taken)
    assert words in fault


def test_global_memory_clashes_only_where_ranges_overlap():
    rows = ((8, 16), (8, 1))
    assert found([store(1, ub(), box=rows), load(2, ub("b"), "w", 8, rows)]) == ([], [])
    assert found([store(1, ub(), mode="accumulate")] * 2) == ([], [])
    assert found([store(1, ub()), *flag("MTE3_MTE2"), load(2, ub("b"), "w")]) == ([], [])
    apart, meeting = ([store(1, ub()), load(2, ub("b"), "w", at)] for at in (N, 0))
    assert len(found(apart, meeting)[0]) == 1


@pytest.mark.parametrize("counts", [(3, 3), (2, 3)])
@pytest.mark.parametrize(("pitch", "races"), [(N, 0), (N - 8, 1)])
def test_the_passes_of_a_loop_are_followed_in_each_block(counts, pitch, races):
    log, blocks = log_of([], []), np.arange(2)
    parents, values = np.repeat(blocks, counts), np.concatenate(list(map(np.arange, counts)))
    offsets = parents * 1000 + values * np.where(parents, pitch, N)
    loop = Loop([Batch(values, parents, parents, [store(1, ub())[0]], {0: offsets})])
    log.blocks.batches = [Batch(blocks, blocks * 0, blocks, [loop])]
    assert [each.message[:7] for each in sync_findings(log)[0]] == ["core 1:"] * races


def test_locks():
    def locked(taken):
        event = f"{taken[0].pipe}_{taken[0].pipe}"
        return [signal(8, "lock", event), taken, signal(9, "unlock", event)]

    taken = [*locked(load(1, ub())), *locked(store(2, ub()))]
    assert found(taken, hw="ascend950") == ([], [])
    assert "has 0 locks" in found(taken)[0][0]
    assert "never unlocked" in found(taken[:-1], hw="ascend950")[0][0]
    assert "PIPE_MTE2" in found(locked(load(1, ub())) * 2, hw="ascend950")[0][0]


def test_a_flag_costs_only_the_wait_that_it_causes():
    def time_of(*between):
        log = log_of([load(1, ub()), *between, compute(2, ub("b", shape=(8192,)))])
        return Model(log).time_us(log.launch.hw)

    assert time_of(*flag("V_MTE3"), barrier("V")) == time_of()
    assert time_of(*flag("MTE2_V")) == time_of(barrier("S")) > time_of()
