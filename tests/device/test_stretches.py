"""A long loop is held as stretches of passes, and loses none of them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilecore as tc
from tests.device.test_passes import assert_same_steps
from tests.support import BIG_CHIPS, as_strategy
from tilecore.cost import reuse
from tilecore.device import looper
from tilecore.engine.execution import sound_log
from tilecore.plugin import lookup

OFFSETS = [
    lambda row, at: row * 64 + at * 8,
    lambda row, at: 900 - 8 * at - row,
    lambda row, at: (row * 3 + at % 3) * 8,
    lambda row, at: (2 * at + row) % 6 + at % 2,
    lambda row, at: at % 2 + at * 4,
    lambda row, at: at * row,
    lambda row, at: at // 3 + at % 11,
    lambda row, at: at * at,
    lambda row, at: lookup(range(5, 99), at) + (at > 4) * 7,
    lambda row, at: at - at + abs(-at),
]
TESTS = [
    lambda row, at: at > row + 2,
    lambda row, at: 20 - 3 * at >= row,
    lambda row, at: row < 9 - 2 * at,
    lambda row, at: 2 * at == row + 6,
    lambda row, at: 14 - 2 * at != row,
    lambda row, at: (at >= 3) & (at <= 2 * row),
    lambda row, at: at - 5,
    lambda row, at: at % 2,
    lambda row, at: at < 4.5,
    lambda row, at: min(at, 6) + row > at,
]


@pytest.fixture(autouse=True, scope="module")
def stretch_every_loop():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(looper, "_MANY_PASSES", 0)
        patch.setattr(looper, "_LONG_LOOP", 0)
        yield


def tiling_of(kernel, blocks=2, size=999):
    engine = tc.Engine([as_strategy(kernel, blocks)], installed=False)
    return engine.tile("exp", [(size,)], strategy="fixed")


@settings(max_examples=25)
@given(st.sampled_from(OFFSETS), st.sampled_from(TESTS), st.sampled_from(TESTS), st.integers(0, 3))
def test_stretches_log_what_plain_loops_do(offset, test, inner_test, steps):
    def kernel(core):
        view = core.alloc("tile", "ub", (8,), "float32")
        for row in core.loop(core.index, 3):
            for at in core.loop(row, 7 + 2 * row):
                core.load(view[: 4 if test(row, at) else 8], "x", offset(row, at))
                for step in core.loop(0, steps):
                    if inner_test(step, at):
                        core.load(view, "x", offset(step, at))

    assert_same_steps(tiling_of(kernel))


@pytest.mark.parametrize(
    ("load", "stage", "store", "rule"),
    [
        (lambda n: n * 8, lambda core, n: core * 2 + n % 2, lambda n: n * 8, None),
        (lambda n: n * 8 + (n == 59), lambda core, n: core, lambda n: n * 8, "bounds"),
        (lambda n: 464 - n * 8, lambda core, n: core, lambda n: n * 8, "bounds"),
        (lambda n: n * 8, lambda core, n: core * 2 + n % 3, lambda n: n * 8, "race"),
        (lambda n: n * 8, lambda core, n: core * 4 + n % 3, lambda n: n * 8, "workspace"),
        (lambda n: n * 8, lambda core, n: core, lambda n: n * 8 - (n == 17), "coverage"),
    ],
)
def test_the_audit_finds_a_fault_in_any_pass(load, stage, store, rule):
    def kernel(core):
        view = core.alloc("tile", "ub", (8,), "float32")
        core.workspace("stage", 48, "float32")
        for n in core.loop(30 * core.index, 30 * core.index + 30):
            core.load(view, "x", load(n))
            core.store("stage", 8 * stage(core.index, n), view)
            core.store("out0", store(n), view)

    engine = tc.Engine([as_strategy(kernel, 2, workspace_bytes=192)], installed=False)
    report = engine.audit(engine.tile("exp", [(480,)], strategy="fixed"))
    assert [fault.rule for fault in report.faults][:1] == [rule] * bool(rule)


def attention(hw, heads, tokens, **changes):
    shapes, chip = [(1, heads, tokens, 128)] * 3, tc.hardware(hw, **changes)
    return tc.tile("flash_attention", shapes, "float16", chip, {"causal": True})


@pytest.mark.parametrize("hw", BIG_CHIPS)
def test_the_estimate_is_that_of_every_pass(hw, monkeypatch):
    tiling = attention(hw, 3, 4200, l2_bytes=2**22)
    assert any(batch.is_stretched for _, batch, _ in sound_log(tiling).steps())
    stretched = tc.estimate(tiling)
    monkeypatch.setattr(looper, "_MANY_PASSES", 10**9)
    plain = tc.estimate(tiling)
    assert stretched.read_bytes == plain.read_bytes
    assert stretched.hbm_bytes == pytest.approx(plain.hbm_bytes, rel=1e-3)
    assert stretched.core_us == pytest.approx(plain.core_us, rel=1e-4)
    assert dict(stretched.pipes) == pytest.approx(dict(plain.pipes), rel=1e-4)


@pytest.mark.parametrize("hw", BIG_CHIPS)
def test_a_sample_of_the_offsets_gives_nearly_the_same_time(hw, monkeypatch):
    tiling = attention(hw, 8, 8192, l2_bytes=2**24)
    monkeypatch.setattr(reuse, "_MOST_ACCESSES", 5_000)
    sampled = tc.estimate(tiling)
    monkeypatch.setattr(reuse, "_MOST_ACCESSES", 10**9)
    assert sampled.time_us == pytest.approx(tc.estimate(tiling).time_us, rel=0.02)


def test_a_quarter_of_a_million_tokens_take_few_entries():
    log = sound_log(attention("ascend910b", 2, 2**18))
    passes, entries = zip(*((x.passes, len(x.cores)) for _, x, _ in log.steps()))
    assert max(passes) > 50 * max(entries)
