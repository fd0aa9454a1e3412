"""What each pipe may still overtake, at one point of one path through a listing.

Each access to each copy of a buffer is one bit. A pipe, a raised flag and a lock each hold the
bits that are not yet known to be done. Waiting keeps only those that the flag holds too.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

import attrs

from tilecore.sync.listing import Lock, Signal, Step


@attrs.frozen
class Access:
    """A step's use of one buffer, as bits. `place` tells the steps of a listing apart."""

    place: int
    step: Step
    buffer: str
    bit: int  # itself, on the buffer's current copy
    clashes: int  # accesses on other pipes that must be done before it
    replaces: int  # accesses on its own pipe that are done whenever it is

    @property
    def verb(self) -> str:
        return "write" if self.buffer in self.step.writes else "read"


class Bits:
    """The bits of some steps. A buffer has a run of them for each copy, the current one first."""

    def __init__(self, steps: Mapping[int, Step], copies: Mapping[str, int]) -> None:
        self.of_step: dict[int, list[Access]] = defaultdict(list)
        self._by_bit: dict[int, Access] = {}
        self._runs: dict[str, tuple[int, int, int]] = {}
        users: dict[str, list[int]] = defaultdict(list)
        for place, step in steps.items():
            for buffer in dict.fromkeys(step.writes + step.reads):
                users[buffer].append(place)
        start = 0
        for buffer, places in users.items():
            self._add(buffer, {place: steps[place] for place in places}, start)
            self._runs[buffer] = (start, len(places), copies.get(buffer, 1))
            start += len(places) * copies.get(buffer, 1)

    def _add(self, buffer: str, steps: Mapping[int, Step], start: int) -> None:
        on_pipe: dict[str, int] = defaultdict(int)
        writes = 0
        for position, step in enumerate(steps.values(), start):
            on_pipe[step.pipe] |= 1 << position
            writes |= (buffer in step.writes) << position
        every = sum(on_pipe.values())
        for position, (place, step) in enumerate(steps.items(), start):
            own, writing = on_pipe[step.pipe], buffer in step.writes
            clashes, replaces = (every, own) if writing else (writes, own & ~writes)
            access = Access(place, step, buffer, 1 << position, clashes & ~own, replaces)
            self.of_step[place].append(access)
            self._by_bit[access.bit] = access

    def accesses(self, bits: int) -> Iterator[Access]:
        while bits:
            yield self._by_bit[bits & -bits]
            bits &= bits - 1

    def turned(self, bits: int, buffer: str) -> int:
        """`bits` after the buffer has moved on to its next copy."""
        start, width, copies = self._runs.get(buffer, (0, 0, 1))
        field = (1 << width * copies) - 1
        own = bits >> start & field
        own = own >> width | (own << width * (copies - 1)) & field
        return bits & ~(field << start) | own << start


@attrs.define
class State:
    """`pending` is keyed by pipe, by (lock, copy), and by position in `raised`."""

    pending: dict[Hashable, int]
    raised: tuple[tuple[int, Signal], ...] = ()  # sets that await their waits, oldest first
    held: dict[tuple[str, int], Lock] = attrs.Factory(dict)

    def copy(self) -> "State":
        return State(dict(self.pending), self.raised, dict(self.held))

    def is_like(self, other: "State") -> bool:
        return (self.raised, self.held) == (other.raised, other.held)

    def beyond(self, other: "State") -> int:
        """The bits that are pending somewhere here, but not in the same place of a like state."""
        return reduce(or_, (bits & ~other.pending[key] for key, bits in self.pending.items()), 0)

    def keep(self, chosen: int) -> None:
        self.pending = {key: bits & chosen for key, bits in self.pending.items()}

    def begin(self, pipe: str, accesses: Sequence[Access]) -> None:
        """A step has been issued, and only its own pipe knows when it is done."""
        new, kept = sum(each.bit for each in accesses), ~sum(each.replaces for each in accesses)
        self.pending = {key: bits & kept | new for key, bits in self.pending.items()}
        self.pending[pipe] &= ~new

    def raise_flag(self, place: int, signal: Signal) -> None:
        self.pending[len(self.raised)] = self.pending[signal.source]
        self.raised += ((place, signal),)

    def lower_flag(self, position: int) -> int:
        """Remove one of `raised`, and return its bits."""
        bits = [self.pending.pop(each) for each in range(len(self.raised))]
        lowered = bits.pop(position)
        self.pending.update(enumerate(bits))
        self.raised = self.raised[:position] + self.raised[position + 1 :]
        return lowered


def joined(states: Iterable[State]) -> list[State]:
    """Few states with exactly the hazards of these, which it uses up.

    No bit affects another. So for each bit alone, the worse of two states can stand for both, and
    only the bits for which neither is worse need a second state.
    """
    kept: list[State] = []
    for state in states:
        for other in filter(state.is_like, kept):
            apart = state.beyond(other) & other.beyond(state)
            for key, bits in state.pending.items():
                other.pending[key] |= bits & ~apart
            state.keep(apart)
            if not apart:
                break
        else:
            kept.append(state)
    return kept


def news(states: Iterable[State], seen: Sequence[State]) -> Iterator[State]:
    """The states, less the bits for which an earlier one was as bad."""
    for state in states:
        for old in filter(state.is_like, seen):
            state.keep(fresh := state.beyond(old))
            if not fresh:
                break
        else:
            yield state
