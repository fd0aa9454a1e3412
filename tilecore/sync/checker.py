"""The hazard checker. It follows every path through a listing, for any number of passes."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import Any, Literal

import attrs

from tilecore.device.ordering import (
    AUTO_SYNC,
    SMALL_PRODUCT,
    Bits,
    Raised,
    State,
    Use,
    is_automatic,
    joined,
    news,
    plain,
)
from tilecore.sync.listing import (
    Barrier,
    Block,
    Listing,
    Lock,
    Next,
    Signal,
    Statement,
    Step,
    walk,
)
from tilecore.values import limits
from tilecore.values.errors import LimitError

Kind = Literal["race", "hang", "leftover", "ids", "chip", "sync"]
UNLIMITED = 2**30

LOOPS_RUN = "each loop runs at least once"
LARGE_PRODUCTS = f"each product fills at least {SMALL_PRODUCT} fractals of L0C"


@attrs.frozen
class Hazard:
    """`places` number the statements involved as `walk` meets them, the earlier in time first.

    With `unless`, it is harmless as long as that holds: a note, and a hazard only when strict.
    """

    kind: Kind
    message: str
    places: tuple[int, ...]
    lines: tuple[int, ...]
    unless: str = ""
    pipes: tuple[str, str] | None = None  # of a race

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}" + f", unless {self.unless}" * bool(self.unless)

    def to_dict(self) -> dict[str, Any]:
        message = str(self).partition(": ")[2]
        return {"kind": self.kind, "message": message, "lines": list(self.lines)}


def hazards(listing: Listing, event_ids: int, strict: bool = False) -> list[Hazard]:
    """Every race, every wait that hangs, every flag left set, and every id that the chip lacks.

    Unless `strict`, it assumes that auto-sync is on, and that each loop runs at least once.
    """
    if strict:
        return findings(listing, event_ids)
    found = Checker(listing, event_ids, skips_loops=False).run().values()
    return sorted((each for each in found if not each.unless), key=position)


def findings(listing: Listing, event_ids: int) -> list[Hazard]:
    """The hazards, with those that an assumption would excuse."""
    found = Checker(listing, event_ids, skips_loops=False).run()
    for key, each in Checker(listing, event_ids).run().items():
        unless = " or ".join(filter(None, (each.unless, LOOPS_RUN)))
        found.setdefault(key, attrs.evolve(each, unless=unless))
    return sorted(found.values(), key=position)


def position(hazard: Hazard) -> tuple[int, ...]:
    return hazard.places[::-1]


def finding(kind: Kind, item: Statement, place: int, problem: str, unless: str = "") -> Hazard:
    return Hazard(kind, f"{_quoted(item)} {problem}", (place,), (item.line,), unless)


class Checker:
    """If it `skips_loops`, a loop may also make no pass."""

    def __init__(self, listing: Listing, event_ids: int, skips_loops: bool = True) -> None:
        self.listing, self.event_ids, self.skips_loops = listing, event_ids, skips_loops
        self.statements = list(walk(listing.items))
        self.uses = [
            use
            for place, each in enumerate(self.statements)
            if isinstance(each, Step)
            for use in each.uses(place)
        ]
        self.bits = Bits(self.uses, listing.copies)
        self.found: dict[Hashable, Hazard] = {}
        self.bodies: dict[int, list[int]] = {}
        self.top = self._number(listing.items, count())
        self.work = 0

    def _number(self, items: Sequence[Statement], places: Iterator[int]) -> list[int]:
        own = []
        for item in items:
            own.append(place := next(places))
            if isinstance(item, Block):
                self.bodies[place] = self._number(item.items, places)
        return own

    def run(self) -> dict[Hashable, Hazard]:
        holders: list[Hashable] = [use.pipe for use in self.uses]
        for each in self.statements:
            if isinstance(each, Barrier | Lock) and each.pipe:
                holders.append(each.pipe)
            if isinstance(each, Signal):
                holders += [each.source, each.target]
            if isinstance(each, Lock):
                copies = range(self.listing.copies.get(each.name, 1))
                holders += [(each.name, copy, each.pipe) for copy in copies]
        for state in self.body(self.top, [State(self.bits, dict.fromkeys(holders, 0))], 0):
            for flag in state.raised:
                problem = "is never waited for, so the next kernel finds it set"
                self.report("leftover", problem, flag.place)
            for _, place in state.held.values():
                self.report("leftover", "is never unlocked", place)
        return self.found

    def body(self, places: Sequence[int], states: list[State], passes: int) -> list[State]:
        """The states after these statements, which `passes` earlier passes have run."""
        self.work += len(places) * len(states) + len(states) ** 2
        if self.work > limits.HAZARD_WORK:
            raise LimitError(
                f"the paths through this listing take more than {limits.HAZARD_WORK} steps "
                "to follow, the limit"
            )
        for place in places:
            item = self.statements[place]
            if not isinstance(item, Block):
                for state in states:
                    self.apply(place, item, state, passes)
                continue
            inner, copied = self.bodies[place], [state.copy() for state in states]
            if item.kind == "maybe":
                states = joined(states + self.body(inner, copied, passes))
            else:
                states = joined(states * self.skips_loops + self.loop(inner, copied))
        return states

    def loop(self, places: Sequence[int], states: list[State]) -> list[State]:
        """Add passes until they bring nothing new. Any pass may be the last."""
        signals = {at: each for at in places if isinstance(each := self.statements[at], Signal)}
        settled = max((signal.skip for signal in signals.values()), default=0)
        seen: list[State] = []
        exits: list[State] = []
        passes = 0
        while states:
            states = self.body(places, states, passes)
            passes += 1
            if passes >= settled:
                states = list(news(states, seen))
                seen = joined([*seen, *(state.copy() for state in states)])
            exits += [self.leave(state.copy(), signals, passes) for state in states]
        return exits

    def leave(self, state: State, signals: dict[int, Signal], passes: int) -> State:
        """Now that the last passes are known, take back the sets that they leave out."""
        for place, signal in signals.items():
            for _ in range(min(signal.skip, passes) if signal.action == "set" else 0):
                own = [at for at, flag in enumerate(state.raised) if flag.place == place]
                if own:
                    _next_id(state, signal, -1)
                    _lower(state, own[-1])
                else:
                    self.report("hang", "is left out of an iteration whose wait needs it", place)
        return state

    def apply(self, place: int, item: Statement, state: State, passes: int) -> None:
        if isinstance(item, Step):
            self.step(place, state)
        elif isinstance(item, Signal):
            if item.action != "wait":
                self.set(place, item, state)
            elif passes >= item.skip:
                self.wait(place, item, state)
        elif isinstance(item, Next):
            state.turn(item.buffer, self.listing.copies.get(item.buffer, 1))
        elif isinstance(item, Lock):
            name, pipe = item.name, item.pipe
            stuck = (
                state.lock(name, pipe, place) if item.action == "lock" else state.unlock(name, pipe)
            )
            if stuck:
                self.report("hang", stuck, place)
        elif isinstance(item, Barrier):
            state.order(item.pipe, item.pipe) if item.pipe else state.drain()

    def step(self, place: int, state: State) -> None:
        accesses = self.bits.of_step[place]
        for access in accesses:
            if clashes := state.pending[access.use.pipe] & access.clashes:
                self.clash(clashes, access.use, state)
        state.begin(accesses)

    def set(self, place: int, signal: Signal, state: State) -> None:
        ids, kind = signal.ids, signal.kind
        taken = [each.id for each in state.raised if each.kind == kind]
        if ids is not None and ids.stop > self.event_ids:
            self.report("ids", f"uses id {ids[-1]}, but a kind has {self.event_ids}", place)
        number = _next_id(state, signal) if signal.action == "set" else None
        if ids is not None and any(
            each in ids if number is None else each == number for each in taken
        ):
            self.report("ids", "sets an id that is still set", place)
        elif len(taken) >= self.event_ids:
            self.report("ids", f"needs more than the {self.event_ids} ids of a kind", place)
        elif signal.action == "set":
            state.raise_flag(Raised(place, kind, number), signal.source)
        if signal.action == "both":
            state.order(signal.source, signal.target)

    def wait(self, place: int, signal: Signal, state: State) -> None:
        number = _next_id(state, signal)
        if (found := state.find(signal.kind, number)) is not None:
            state.pending[signal.target] &= _lower(state, found)
        else:
            name = signal.kind if number is None else f"{signal.kind} {number}"
            self.report("hang", f"waits for ever: no earlier 'set {name}' is left", place)

    def clash(self, clashes: int, later: Use, state: State) -> None:
        own = clashes & self.bits.of_pipe[later.pipe]
        for earlier in self.bits.uses(clashes & ~own):
            self.race(earlier, later)
            own &= state.after(earlier.pipe)  # what that flag would order needs no barrier
        for earlier in self.bits.uses(own):
            self.race(earlier, later)

    def race(self, earlier: Use, later: Use) -> None:
        # Of the steps of one pipe that it may overtake, the last is the one to wait for.
        pipes, wraps = (earlier.pipe, later.pipe), earlier.place >= later.place
        key = later.place, later.buffer, pipes, wraps
        if key in self.found and self.found[key].places[0] >= earlier.place:
            return
        first, second = self.statements[earlier.place], self.statements[later.place]
        needed = f"'barrier {later.pipe}'" if earlier.pipe == later.pipe else "_".join(pipes)
        message = (
            f"{_quoted(second)} {later.verb}s buffer {later.buffer} while {_quoted(first)}"
            f"{' of an earlier iteration' * wraps} may still {earlier.verb} it; it needs {needed}"
        )
        unless = AUTO_SYNC if is_automatic(*pipes) else ""
        if set(map(plain, pipes)) == {"M"}:
            unless = LARGE_PRODUCTS
        places, lines = (earlier.place, later.place), (first.line, second.line)
        self.found[key] = Hazard("race", message, places, lines, unless, pipes)

    def report(self, kind: Kind, problem: str, place: int) -> None:
        if (kind, place) not in self.found:
            self.found[kind, place] = finding(kind, self.statements[place], place, problem)


def _next_id(state: State, signal: Signal, by: int = 1) -> int | None:
    """The id whose turn it is. The sets of a range take turns, and so do its waits."""
    ids = signal.ids
    if ids is None or len(ids) == 1:
        return None if ids is None else ids[0]
    sets, waits = state.turns.get((signal.kind, ids), (0, 0))
    if signal.action == "wait":
        state.turns[signal.kind, ids] = sets, (waits + by) % len(ids)
        return ids[waits]
    state.turns[signal.kind, ids] = (sets + by) % len(ids), waits
    return ids[sets]


def _lower(state: State, at: int) -> int:
    """Lower a flag. A range of ids that is then at rest starts again from its first."""
    bits = state.lower_flag(at)
    for (kind, ids), (sets, waits) in list(state.turns.items()):
        if sets == waits and not any(f.kind == kind and f.id in ids for f in state.raised):
            del state.turns[kind, ids]
    return bits


def _quoted(item: Statement) -> str:
    return f"'{item}'" + f" (line {item.line})" * bool(item.line)
