"""One sequence for the many that a kernel's passes take. What only some take becomes a `maybe`."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import groupby

import attrs

from tilecore.sync.listing import Block, Statement

_LONGEST_REPEAT = 256


@attrs.frozen(cache_hash=True)
class Call:
    """The statements of one call of a `Core` method, at one line of the kernel."""

    source: str
    statements: tuple[Statement, ...]


@attrs.frozen(cache_hash=True)
class Repeat:
    """A loop, with each different body that its passes have."""

    source: str
    bodies: tuple["Body", ...]


Body = tuple[Call | Repeat, ...]


def rolled(items: Sequence[Call | Repeat]) -> Body:
    """The items with each repeat as a loop, since a kernel's plain `range` leaves no other mark."""
    keys = [_key(item) for item in items]
    body: list[Call | Repeat] = []
    at = 0
    while at < len(items):
        if body and (tail := _one_more_pass(body[-1], items, at)):
            at += tail
            continue
        period = next(
            (
                size
                for size in range(1, min(_LONGEST_REPEAT, (len(keys) - at) // 2) + 1)
                if keys[at] == keys[at + size]
                and keys[at : at + size] == keys[at + size : at + 2 * size]
            ),
            None,
        )
        if period is None:
            body.append(items[at])
            at += 1
            continue
        pattern, passes = keys[at : at + period], []
        while keys[at : at + period] == pattern:
            passes.append(tuple(items[at : at + period]))
            at += period
        body.append(Repeat("", tuple(map(rolled, dict.fromkeys(passes)))))
    return tuple(body) if len(body) == len(items) else rolled(body)


def _one_more_pass(loop: Call | Repeat, items: Sequence[Call | Repeat], at: int) -> int:
    """How many of the items after a loop repeat its body, as a short last tile does."""
    bodies = loop.bodies if isinstance(loop, Repeat) else ()
    return next((len(body) for body in bodies if body == tuple(items[at : at + len(body)])), 0)


def _key(item: Call | Repeat) -> Hashable:
    """What must agree for two items to be one statement."""
    if isinstance(item, Call):
        return item
    return item.source or ("rolled", *map(_key, item.bodies[0]))


@attrs.define
class _Slot:
    key: Hashable
    members: dict[int, Call | Repeat]  # by the body that has it


def merged(given: Iterable[Body]) -> tuple[Statement, ...]:
    """Statements that can run as any one of the bodies. An empty body needs no flags."""
    bodies = sorted(filter(None, dict.fromkeys(given)), key=len, reverse=True)
    slots: list[_Slot] = []
    for number, body in enumerate(bodies):
        keys, joined = [_key(item) for item in body], []
        matcher = SequenceMatcher(None, [slot.key for slot in slots], keys, autojunk=False)
        for tag, old, old_end, new, new_end in matcher.get_opcodes():
            joined += slots[old:old_end]
            if tag == "equal":
                for slot, item in zip(slots[old:old_end], body[new:new_end]):
                    slot.members[number] = item
            else:
                joined += [_Slot(keys[at], {number: body[at]}) for at in range(new, new_end)]
        slots = joined
    statements: list[Statement] = []
    for takers, run in groupby(slots, key=lambda slot: tuple(slot.members)):
        items = tuple(each for slot in run for each in _statements(list(slot.members.values())))
        statements += items if len(takers) == len(bodies) else [Block("maybe", items)]
    return tuple(statements)


def _statements(members: Sequence[Call | Repeat]) -> tuple[Statement, ...]:
    first = members[0]
    if isinstance(first, Call):
        return first.statements
    bodies = (body for each in members if isinstance(each, Repeat) for body in each.bodies)
    return (Block("loop", merged(bodies), first.source),)
