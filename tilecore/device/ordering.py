"""What each pipe may still overtake, at one point of one path through a kernel.

Each use of each copy of a buffer is one bit. A pipe, a raised flag and a lock each hold the bits
that are not yet known to be done. Waiting keeps only those that the flag holds too. A pipe starts
its steps in order but may finish them out of order, so it holds its own bits as well. Only the
scalar pipe keeps its own order.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import attrs

from tilecore.device.dma import Mode

_VECTOR_PIPES = ("S", "V", "MTE2", "MTE3")
AUTO_SYNC = "the compiler's auto-sync is on"
SMALL_PRODUCT = 10  # fractals of L0C; the cube itself keeps larger products in order


def plain(pipe: str) -> str:
    """`V@1` is pipe V of the block's vector core 1."""
    return pipe.partition("@")[0]


def core_of(pipe: str) -> str:
    return pipe.partition("@")[2]


def is_automatic(earlier: str, later: str) -> bool:
    """Whether the compiler's auto-sync orders these pipes: V with itself, and S with any."""
    pipes = {plain(earlier), plain(later)}
    on_one_core = core_of(earlier) == core_of(later) and pipes.issubset(_VECTOR_PIPES)
    return on_one_core and (pipes == {"V"} or "S" in pipes)


@attrs.frozen
class Use:
    """A step's use of one buffer. `place` tells the steps apart."""

    place: int
    pipe: str
    buffer: Hashable
    mode: Mode

    @property
    def verb(self) -> str:
        return "read" if self.mode == "read" else "write"


@attrs.frozen
class Access:
    """A use, as bits."""

    use: Use
    bit: int  # itself, on the buffer's current copy
    clashes: int  # uses that must be done before it
    replaces: int  # uses on its own pipe that are done whenever it is


class Bits:
    """The bits of some uses. A buffer has a run of them for each copy, the current one first."""

    def __init__(
        self,
        uses: Iterable[Use],
        copies: Mapping[Any, int],
        overlaps: Iterable[tuple[Hashable, Hashable]] = (),
    ) -> None:
        """`overlaps` are the pairs of buffers that share some of their bytes."""
        self.of_step: dict[int, list[Access]] = defaultdict(list)
        self.of_pipe: dict[str, int] = defaultdict(int)
        self._by_position: dict[int, Access] = {}
        self._runs: dict[Hashable, tuple[int, int, int]] = {}
        users: dict[Hashable, list[Use]] = defaultdict(list)
        for use in uses:
            users[use.buffer].append(use)
        own: dict[tuple[Hashable, str], int] = defaultdict(int)  # by buffer and mode
        start = 0
        for buffer, found in users.items():
            self._runs[buffer] = start, len(found), (count := copies.get(buffer, 1))
            for position, use in enumerate(found, start):
                own[buffer, use.mode] |= 1 << position
                for copy in range(count):
                    self.of_pipe[use.pipe] |= 1 << position + copy * len(found)
            start += len(found) * count
        near = own.copy()
        for pair in overlaps:
            for one, other in (pair, pair[::-1]):
                for mode in ("read", "write", "accumulate"):
                    near[one, mode] |= own[other, mode]
        for buffer, found in users.items():
            for position, use in enumerate(found, self._runs[buffer][0]):
                rivals = {"read", "write", "accumulate"} - {use.mode} | {"write"}
                clashes = sum(near[buffer, mode] for mode in rivals)
                replaces = own[buffer, use.mode] | own[buffer, "read"] * (use.mode == "write")
                access = Access(use, 1 << position, clashes, replaces & self.of_pipe[use.pipe])
                self.of_step[use.place].append(access)
                self._by_position[position] = access

    def uses(self, bits: int) -> Iterator[Use]:
        while bits:
            yield self._by_position[(bits & -bits).bit_length() - 1].use
            bits &= bits - 1

    def turned(self, bits: int, buffer: Hashable) -> int:
        """`bits` after the buffer has moved on to its next copy."""
        start, width, copies = self._runs.get(buffer, (0, 0, 1))
        field = (1 << width * copies) - 1
        own = bits >> start & field
        own = own >> width | (own << width * (copies - 1)) & field
        return bits & ~(field << start) | own << start


class Raised(NamedTuple):
    """A set that awaits its wait."""

    place: int
    kind: str
    id: Hashable


@attrs.define
class State:
    """`pending` is keyed by pipe, by (lock, copy, the pipe to take it), and as `raised` is."""

    bits: Bits
    pending: dict[Hashable, int]
    raised: tuple[Raised, ...] = ()  # the oldest first
    held: dict[tuple[Hashable, int, str], tuple[str, int]] = attrs.Factory(dict)  # pipe and place
    # Where ids are used in turn: which one is next, for the sets and for the waits of a kind.
    turns: dict[tuple[str, range], tuple[int, int]] = attrs.Factory(dict)

    def copy(self) -> "State":
        return State(self.bits, dict(self.pending), self.raised, dict(self.held), dict(self.turns))

    def is_like(self, other: "State") -> bool:
        return (self.raised, self.held, self.turns) == (other.raised, other.held, other.turns)

    def beyond(self, other: "State") -> int:
        """The bits that are pending somewhere here, but not in the same place of a like state."""
        return reduce(or_, (bits & ~other.pending[key] for key, bits in self.pending.items()), 0)

    def keep(self, chosen: int) -> None:
        self.pending = {key: bits & chosen for key, bits in self.pending.items()}

    def begin(self, accesses: Sequence[Access]) -> None:
        """A step has been issued, and nobody knows when it is done."""
        new = replaced = 0
        for each in accesses:
            new, replaced = new | each.bit, replaced | each.replaces
        self.pending = {key: bits & ~replaced | new for key, bits in self.pending.items()}
        for each in accesses:
            if each.use.pipe[0] == "S":
                self.pending[each.use.pipe] &= ~each.bit

    def after(self, pipe: str) -> int:
        """What is still pending once a pipe has finished its work."""
        return self.pending[pipe] & ~self.bits.of_pipe[pipe]

    def order(self, source: str, target: str) -> None:
        """A flag that is awaited at once, or with one pipe for both, its barrier."""
        self.pending[target] &= self.after(source)

    def drain(self) -> None:
        """Every pipe finishes its work."""
        self.keep(0)

    def raise_flag(self, flag: Raised, source: str) -> None:
        self.pending[len(self.raised)] = self.after(source)
        self.raised += (flag,)

    def find(self, kind: str, number: Hashable) -> int | None:
        """The place in `raised` of the oldest such flag."""
        found = (at for at, each in enumerate(self.raised) if each[1:] == (kind, number))
        return next(found, None)

    def lower_flag(self, position: int) -> int:
        """Remove one of `raised`, and return its bits."""
        bits = [self.pending.pop(each) for each in range(len(self.raised))]
        lowered = bits.pop(position)
        self.pending.update(enumerate(bits))
        self.raised = self.raised[:position] + self.raised[position + 1 :]
        return lowered

    def lock(self, name: Hashable, pipe: str, place: int) -> str | None:
        """Take a lock of the pipe's core. Returns why it hangs, if it does."""
        key = name, 0, core_of(pipe)
        holder, self.held[key] = self.held.get(key), (pipe, place)
        self.pending[pipe] &= self.pending[name, 0, pipe]
        return holder and f"waits for ever: {holder[0]} still holds that lock"

    def unlock(self, name: Hashable, pipe: str) -> str | None:
        """Likewise. A lock does not order a pipe with itself."""
        key = name, 0, core_of(pipe)
        if key not in self.held or self.held[key][0] != pipe:
            return f"releases a lock that {pipe} does not hold"
        del self.held[key]
        for each in self.pending:
            if isinstance(each, tuple) and (*each[:2], core_of(each[2])) == key:
                self.pending[each] = self.pending[pipe] if each[2] == pipe else self.after(pipe)
        return None

    def turn(self, buffer: Hashable, copies: int) -> None:
        """The buffer moves on to its next copy, and so does the lock of its name."""

        def renamed(key: Any) -> Any:
            its_lock = isinstance(key, tuple) and key[0] == buffer
            return (buffer, (key[1] - 1) % copies, key[2]) if its_lock else key

        self.pending = {
            renamed(key): self.bits.turned(bits, buffer) for key, bits in self.pending.items()
        }
        self.held = {renamed(key): holder for key, holder in self.held.items()}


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
