"""A pipe's own order, primed flags, the chip's events and locks, and what a verdict assumes."""

import pytest

import tilecore as tc
from tests.support import BIG_CHIPS
from tilecore.sync import hazards, parse, verdict

PRIMED = """
copies 2 of a
set V_MTE2 0
set V_MTE2 1
loop
  next a
  wait V_MTE2 0-1
  load x -> a |MTE2_V
  barrier V
  b = exp(a)
  set V_MTE2 0-1
end
wait V_MTE2 0
wait V_MTE2 1
"""


def judged(text, hw="ascend910_93", strict=False):
    return verdict(parse(text), tc.hardware(hw), strict)


def kinds(text, hw="ascend910_93", strict=False):
    return {each.kind for each in judged(text, hw, strict).hazards}


@pytest.mark.parametrize(
    "text",
    [
        PRIMED,
        f"loop\n{PRIMED.replace('copies 2 of a', '')}end\ncopies 2 of a".replace(
            "wait V_MTE2 1", "wait V_MTE2 1; barrier"
        ),
        PRIMED.replace("wait V_MTE2 0\nwait V_MTE2 1", "wait V_MTE2 1; wait V_MTE2 0"),
        PRIMED.replace("wait V_MTE2 0\nwait V_MTE2 1", "wait V_MTE2 0-1; wait V_MTE2 0-1"),
        PRIMED.replace("set V_MTE2 0\nset V_MTE2 1", "set V_MTE2 0-1; set V_MTE2 0-1"),
        PRIMED.replace("copies 2 of a", "copies 3 of a; set V_MTE2 2").replace("0-1", "0-2")
        + "wait V_MTE2 2",
    ],
)
def test_primed_flags(text):
    assert hazards(parse(text), 8, strict=True) == []


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("set V_MTE2 0\n", "", "hang"),
        ("set V_MTE2 1\n", "", "hang"),
        ("wait V_MTE2 1\n", "", "leftover"),
        ("set V_MTE2 1\n", "set V_MTE2 0\n", "ids"),
        ("  next a\n", "", "race"),
    ],
)
def test_primed_flags_with_a_slip(old, new, kind):
    assert kind in kinds(PRIMED.replace(old, new))


@pytest.mark.parametrize(
    ("text", "assumption"),
    [
        ("once; a = fill(1); maybe; barrier V; end; d = a + a", "auto-sync"),
        ("once; a = fill(1); barrier MTE2; d = a + a", "auto-sync"),
        ("once; d = a + a; a = fill(1)", "auto-sync"),
        ("a += 1", "auto-sync"),
        ("once; load x -> i; load table[i] -> a", "auto-sync"),
        ("once; a = fill(1); read a", "auto-sync"),
        ("once; M: c = a * b; M: c += a * b", "10 fractals"),
        ("load x -> a; loop; |MTE2_V; end; b = exp(a)", "at least once"),
        ("a = fill(1); loop; barrier V; end; b = exp(a)", "at least once"),
        ("once; load x -> a |MTE2_V 6 b = exp(a)", "from TPipe"),
    ],
)
def test_a_note_by_default_and_a_hazard_when_strict(text, assumption):
    lenient, strict = judged(text), judged(text, strict=True)
    assert not lenient.hazards and assumption in lenient.notes[0]
    assert assumption in lenient.assumes[0] and assumption in str(lenient)
    assert assumption in str(strict.hazards[0])
    assert not any(assumption in each for each in strict.assumes)


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        ("once; load x -> a; {}; load y -> a", "barrier MTE2"),
        ("workspace w; once; store a -> w; {}; store b -> w", "barrier PIPE_MTE3"),
        ("once; load x -> a; {}; load y -> a", "|MTE2_V |V_MTE2"),
        ("once; lock MTE2 m; load x -> a; unlock MTE2 m; lock MTE2 m; {}; load y -> a; "
         "unlock MTE2 m", "barrier"),
    ],
)  # fmt: skip
def test_auto_sync_never_orders_two_transfers(text, mended):
    assert kinds(text.format(""), "ascend950") == {"race"}
    assert kinds(text.format(mended), "ascend950", strict=True) == set()


@pytest.mark.parametrize("hw", BIG_CHIPS)
def test_events_are_those_of_the_chip(hw):
    for event in ("V_FIX", "M_MTE3", "M_V", "S_M"):
        assert kinds(f"once; load x -> a |{event}", hw) == {"chip"}
    across = judged("once; FIX: a = c |FIX_V@0 V@0: b = a", hw)
    assert not across.hazards and "cross-core" in across.assumes[0]
    assert "lacks" in str(judged("once; FIX: a = c; b = a", hw).hazards[0])


def test_locks_are_those_of_the_chip():
    text = "once; lock {0} a; {0}: a = c; unlock {0} a; lock {1} a; {1}: b = a; unlock {1} a"
    assert kinds(text.format("MTE2", "V"), "ascend950") == set()
    assert kinds(text.format("MTE2", "V"), "ascend910b") == {"chip"}
    assert kinds(text.format("FIX", "V"), "ascend950") == {"chip"}
    assert kinds(text.format("FIX", "V@0"), "ascend950") == {"race"}
    assert kinds("copies 29 of a; " + text.format("MTE2", "V"), "ascend950") == {"ids"}


def test_a_profile_that_names_no_events_or_locks_allows_them_and_the_verdict_says_so():
    table = tc.hardware("ascend910b").to_dict()
    old = {k: v for k, v in table.items() if k not in ("events", "lock_ids", "reserved_event_ids")}
    found = judged("once; lock V a; a = fill(1); unlock V a |V_FIX 7", old, strict=True)
    assert not found.hazards and "its profile lists none" in found.assumes[0]
    with pytest.raises(tc.TilecoreError, match="'V_GM' must join two of"):
        tc.hardware("ascend910b", events=["V_GM"])


def test_an_audit_says_what_it_assumes_of_the_data():
    assert "each index is in range" in str(tc.audit(tc.tile("gather", [(50, 8), (9,)])).notes)
