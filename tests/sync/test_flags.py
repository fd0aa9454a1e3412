import re
from functools import partial
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import BIG_CHIPS, ROOT
from tests.sync.oracle import is_sound, paths, unrolled
from tilecore.engine.execution import sound_log
from tilecore.sync import Listing, hazards, parse, synchronised, verdict
from tilecore.sync.barriers import with_barriers
from tilecore.sync.checker import Checker
from tilecore.sync.flags import with_flags
from tilecore.sync.from_log import _Reader, listing_of
from tilecore.sync.listing import Barrier, Block, Next, Signal, Step, walk
from tilecore.sync.locks import with_locks
from tilecore.values.frozen import FrozenMap


def without_flag(listing, flag):
    return listing.without(lambda each: isinstance(each, Signal) and each.number == flag.number)


def derived(bare, event_ids=8):
    return with_barriers(with_flags(bare, event_ids))


def assert_just_enough(listing, event_ids):
    assert hazards(listing, event_ids, strict=True) == [], str(listing)
    for flag in listing.flags:
        found = Checker(without_flag(listing, flag), event_ids).run()
        kinds = {each.kind for each in found.values()}
        assert kinds == {"race"}, (flag, str(listing))


def step(pipe, target, sources):
    text = f"{target} = op({', '.join(sources)})"
    return Step(pipe, text, tuple(sources), (target,))


def turned(step, turn):
    return (Next(step.writes[0]), step) if turn else (step,)


def joined(parts):
    return tuple(item for part in parts for item in part)


names = st.sampled_from("abcd")
pipes = st.sampled_from(["MTE2", "V", "MTE3", "V"])
steps = st.builds(step, pipes, names, st.lists(names, max_size=2, unique=True))
calls = st.builds(turned, steps, st.booleans())


def bodies(depth):
    if not depth:
        return st.lists(calls, min_size=1, max_size=6).map(joined)
    kinds = st.sampled_from(["loop", "loop", "maybe"])
    block = st.tuples(st.builds(Block, kinds, bodies(depth - 1)))
    parts = st.one_of(calls, calls, calls, block, block, st.just((Barrier(),)))
    return st.lists(parts, min_size=1, max_size=4).map(joined)


copies = st.fixed_dictionaries({"a": st.just(2), "b": st.integers(1, 3)}).map(FrozenMap)
listings = st.builds(Listing, bodies(2), copies)


@given(listings, st.sampled_from([1, 2, 8]), st.randoms(use_true_random=False))
def test_derived_flags_are_enough_and_all_needed(bare, event_ids, random):
    def count_of(block):
        return random.randint(0, 5) if block.kind == "loop" else random.randint(0, 1)

    listing = derived(bare, event_ids)
    assert_just_enough(listing, event_ids)
    locked = derived(with_locks(bare, random.choice([3, 28])), event_ids)
    assert hazards(locked, event_ids, strict=True) == []
    for each in (listing, locked) * 3:
        assert is_sound(unrolled(each.items, count_of), each.copies, event_ids)


@given(bodies(0), bodies(0), copies, st.randoms(use_true_random=False))
def test_checker_agrees_with_plain_unrolling(before, body, copies, random):
    listing = derived(Listing((*before, Block("loop", body), *before), copies), 8)
    dropped = {flag.number for flag in listing.flags if random.random() < 0.15}
    listing = listing.without(lambda each: isinstance(each, Signal) and each.number in dropped)
    listing = listing.without(lambda each: isinstance(each, Barrier) and random.random() < 0.1)
    sound = all(is_sound(path, copies, 8) for path in paths(listing, 7))
    assert sound == (not hazards(listing, 8, strict=True))
    assert not (sound and dropped)


def test_flags_of_the_vendors_adam_loop():
    vendors = parse((ROOT / "examples" / "adam_loop.txt").read_text())
    listing = derived(vendors.without(lambda each: isinstance(each, Signal)), 8)
    assert_just_enough(listing, 8)
    assert re.search(
        r"4\+=0\*2\n\s*set V_MTE2 (\d)\n(.*\n)*\s*wait V_MTE2 \1\n\s*load eps", str(listing)
    )


def test_double_buffering_waits_two_passes_back():
    listing = synchronised(tc.tile("exp", [(10**9,)]))
    carried = {(flag.kind, flag.skip, len(flag.ids)) for flag in listing.flags if flag.skip}
    assert carried == {("V_MTE2", 2, 2), ("MTE3_V", 2, 2)}
    single = synchronised(tc.tile("exp", [(10**9,)], config={"n_buffer_num": 1}))
    assert {flag.skip for flag in single.flags} == {0, 1}


@pytest.mark.parametrize("event_ids", [1, 2, 4, 8])
def test_many_inputs_stay_within_the_ids(event_ids):
    hw = tc.hardware("ascend910", event_ids=event_ids)
    tiling = tc.tile("adam_apply_one_assign", [(10**6,)] * 10, hw=hw, strategy="elementwise")
    listing = synchronised(tiling)
    assert max(flag.ids.stop for flag in listing.flags) == event_ids
    assert_just_enough(listing, event_ids)


def pattern(items, letter):
    parts = (
        f"(?:{pattern(item.items, letter)}){'+' if item.kind == 'loop' else '?'}"
        if isinstance(item, Block)
        else letter(item)
        for item in items
    )
    return "".join(parts)


def letter_of(letters, statement):
    return letters.setdefault(statement, chr(0x100 + len(letters)))


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize("name", sorted(tc.Engine(installed=False)._registry.operators))
def test_every_built_in_kernel(name, hw):
    operator = tc.Engine(installed=False)._registry.operator(name)
    tiling = tc.tile(name, operator.example, hw=hw, attrs=operator.example_attrs)
    assert_just_enough(synchronised(tiling), tiling.hw.event_ids)
    for locks in (False, True) if tiling.hw.lock_ids else (False,):
        listing = synchronised(tiling, locks=locks)
        assert verdict(listing, tiling.hw, strict=True).hazards == ()
        assert parse(str(listing)) == listing


@pytest.mark.parametrize(
    ("name", "shapes"), [("sinh", [(70001,)]), ("add", [(3, 7, 9001), (7, 1)]), ("relu", [(5,)])]
)
def test_the_listing_can_run_as_each_block_does(name, shapes):
    tiling = tc.tile(name, shapes, "float16", tc.hardware("ascend910b", ub_bytes=8192))
    log, letter = sound_log(tiling), partial(letter_of, {})
    listing = listing_of(log).without(lambda each: isinstance(each, Next))
    allowed = re.compile(pattern(listing.items, letter))
    assert any(isinstance(each, Step) for each in walk(listing.items))
    for core in range(tiling.block_dim):
        reader = _Reader(log)
        taken = [each for event in log.replay(core) for each in reader._statements(event.step)]
        assert allowed.fullmatch("".join(letter(s) for s in taken if not isinstance(s, Next)))


@given(listings, st.integers(0, 100))
def test_a_reported_race_happens_on_some_real_path(bare, choice):
    listing, random = derived(bare), Random(0)
    assume(listing.flags)
    broken = without_flag(listing, listing.flags[choice % len(listing.flags)])

    def count_of(block):
        return random.choice([0, 1, 1, 2, 3, 4]) if block.kind == "loop" else random.randint(0, 1)

    some_paths = (unrolled(broken.items, count_of) for _ in range(3000))
    assert not all(is_sound(path, broken.copies, 8) for path in some_paths)


def test_many_optional_turns_do_not_multiply_the_work():
    names = [f"b{n}" for n in range(24)]
    body = "".join(f"maybe; next {b}; load x -> {b}; end; y = exp({b})\n" for b in names)
    bare = parse(f"copies 2 of {', '.join(names)}\nloop\nloop\n{body}end\nend")
    assert hazards(derived(bare), 8) == []


def test_the_cube_fills_one_copy_of_l0c_while_the_other_is_stored():
    tiling = tc.tile(
        "matmul", [(8192, 1024), (1024, 8192)], "float16", config={"bm": 128, "bn": 128}
    )
    assert {each.count for each in tiling.buffers if each.memory == "l0c"} == {2}
    assert [flag.skip for flag in synchronised(tiling).flags if flag.kind == "FIX_M"] == [2]


def test_dependent_vector_steps_get_a_barrier_and_each_one_is_needed():
    listing = synchronised(tc.tile("sinh", [(10**6,)], "float16"))
    barriers = [each for each in walk(listing.items) if isinstance(each, Barrier)]
    assert {str(each) for each in barriers} == {"barrier V"}
    for barrier in barriers:
        broken = listing.without(lambda each, barrier=barrier: each is barrier)
        assert hazards(broken, 8) == [] != hazards(broken, 8, strict=True)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("gather", [(30000, 768), (4096,)]), ("scatter_add", [(3000, 768), (4096,), (4096, 768)])],
)
def test_indices_reach_the_scalar_pipe_before_they_are_used(name, shapes):
    listing = synchronised(tc.tile(name, shapes, hw="ascend910b"))
    assert "MTE2_S" in {flag.kind for flag in listing.flags}


def test_derived_flags_leave_the_reserved_ids_alone():
    tiling = tc.tile("adam_apply_one_assign", [(10**7,)] * 10, strategy="elementwise")
    assert max(flag.ids.stop for flag in synchronised(tiling).flags) == 6


def test_locks_are_those_of_the_chip():
    with pytest.raises(tc.TilecoreError, match="ascend910b2 has no locks"):
        synchronised(tc.tile("exp", [(10**6,)], hw="ascend910b"), locks=True)
    mixed = tc.tile("matmul", [(700, 900), (900, 500)], "float16", attrs={"activation": "gelu"})
    listing = synchronised(mixed, locks=True)
    assert listing.flags and all(flag.kind.count("@") == 1 for flag in listing.flags)
