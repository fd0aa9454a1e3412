import pytest

from tests.support import ROOT
from tilecore.sync import hazards, parse
from tilecore.values.errors import InputError, LimitError

ADAM = (ROOT / "examples" / "adam_loop.txt").read_text()
PING_PONG = """
copies 2 of a, b
loop
  next a, b
  wait V_MTE2 0-1 (not in the first 2 passes)
  load x -> a |MTE2_V
  wait MTE3_V (not in the first 2 passes)
  b = exp(a)
  set V_MTE2 0-1 (not in the last 2 passes) |V_MTE3
  store b -> y
  set MTE3_V (not in the last 2 passes)
end
"""


def found(text, event_ids=8):
    return [str(hazard) for hazard in hazards(parse(text), event_ids)]


def test_the_vendors_adam_loop_has_one_race():
    (race,) = hazards(parse(ADAM), 8)
    assert race.kind == "race"
    assert "'load eps->2'" in race.message and "'4+=0*2'" in race.message
    assert "V_MTE2" in race.message
    assert found(ADAM.replace("load eps", "|V_MTE2 load eps")) == []


def test_a_race_from_one_pass_to_the_next():
    body = "load x -> a |MTE2_V b = a * 2 |V_MTE3 store b"
    assert ["of an earlier iteration" in each for each in found(body)] == [True, True]
    assert found(f"once; {body}") == []
    assert found(f"{body}; barrier") == []


def test_copies_allow_a_longer_wait():
    assert found(PING_PONG) == []
    assert len(found(PING_PONG.replace("  next a, b\n", "  next a\n"))) == 1
    assert not found(PING_PONG.replace("passes", "iterations"))
    assert found(PING_PONG.replace("2 passes", "3 passes").replace(" 0-1", ""))


def test_flags_set_before_the_loop_and_drained_after_it():
    text = """
    set V_MTE2
    loop: wait V_MTE2; load x -> a |MTE2_V b = exp(a); set V_MTE2; end
    wait V_MTE2
    """.replace("loop:", "loop;")
    assert found(text) == []
    assert [each.split(":")[0] for each in found(text.rsplit("wait", 1)[0])] == ["leftover"]


def test_order_through_a_chain_of_flags():
    assert found("once; load x->a |MTE2_V |V_MTE3 store a") == []
    assert len(found("once; load x->a |V_MTE3 |MTE2_V store a")) == 1


def test_a_race_that_needs_one_loop_short_and_another_long():
    text = """
    copies 2 of a
    load x -> a
    loop; next a; end
    loop; b = exp(c); end
    c = exp(a)
    """
    assert len(found(text)) == 1


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("wait V_MTE2; load x->a; set V_MTE2", "hang"),
        ("load x->a; set MTE2_V (not in the last pass); wait MTE2_V", "hang"),
        ("once; load x->a; set MTE2_V 0; wait MTE2_V 1", "hang"),
        ("once; load x->a; set MTE2_V", "leftover"),
        ("load x->a; set MTE2_V", "ids"),
        ("load x->a; set MTE2_V 8; wait MTE2_V 8", "ids"),
        ("load x->a; set MTE2_V 1; set MTE2_V 1; wait MTE2_V 1; wait MTE2_V 1", "ids"),
        ("load x->a; set MTE2_V 1; |MTE2_V 1; wait MTE2_V 1", "ids"),
        ("lock MTE2 m; load x->a; lock V m; unlock V m", "hang"),
        ("load x->a; unlock MTE2 m", "hang"),
        ("once; lock MTE2 m; load x->a", "leftover"),
        ("lock MTE2 m; load x->a; unlock MTE2 m; lock V n; b = exp(a); unlock V n", "race"),
        ("workspace w; once; FIX: store c -> w; load w -> a", "race"),
        ("once; load x->i; load table[i] -> a; i = i + 1", "race"),
        ("once; MTE1: a0 = a1; M: c += a0 * b0", "race"),
    ],
)
def test_each_kind_of_hazard(text, kind):
    assert kind in {hazard.kind for hazard in hazards(parse(text), 8)}


def test_the_limit_on_ids_is_the_chips():
    text = "once; load x->a;" + "set MTE2_V;" * 5 + "wait MTE2_V;" * 5
    assert found(text, 8) == []
    assert "more than the 4 ids" in found(text, 4)[0]


def test_spacing_case_and_comments_do_not_matter():
    plain = found("load x->a |MTE2_V b=a+a |V_MTE3 store b")
    loose = found("LOAD x->a\t| mte2_v  # loaded\n\n  b=a+a // doubled\n|V_MTE3\nSTORE b")
    assert len(plain) == len(loose) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no steps"),
        ("load x->a\nlaod y->b", "line 2.*did you mean 'load'"),
        ("load x", "load x -> a"),
        ("load x->a |MTE9_V", "unknown pipe 'MTE9'"),
        ("load x->a |V_V", "barrier V"),
        ("read a; barrier S", "has no barrier"),
        ("load x->a; set V_MTE2 3-1", "must increase"),
        ("load x->a; set V_MTE2 (not in the first pass)", "a set of the last"),
        ("once; load x->a; wait V_MTE2 (not in the first pass)", "inside a loop"),
        ("loop\nload x->a", "loop of line 1 has no 'end'"),
        ("load x->a\nend", "closes no loop"),
        ("load x->a; next a", "copies 2 of a"),
        ("copies 2 of aa; load x->a", "did you mean 'a'"),
        ("copies 0 of a; load x->a", "1 to 64"),
        ("loop 4; load x->a; end", "stands alone"),
        ("V:", "cannot read"),
    ],
)
def test_bad_text_is_refused_with_its_line(text, words):
    with pytest.raises(InputError, match=words):
        parse(text)


@pytest.mark.parametrize("text", ["loop\n" * 100, "a=b\n" * 10**4, "a" * 10**6])
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(LimitError):
        parse(text)
