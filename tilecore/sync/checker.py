"""The hazard checker. It follows every path through a listing, for any number of passes."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import Any, Literal

import attrs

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
from tilecore.sync.ordering import Access, Bits, State, joined, news
from tilecore.values import limits
from tilecore.values.errors import LimitError

Kind = Literal["race", "hang", "leftover", "ids"]


@attrs.frozen
class Hazard:
    """`places` number the statements involved as `walk` meets them, the earlier in time first."""

    kind: Kind
    message: str
    places: tuple[int, ...]
    lines: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "message": self.message, "lines": list(self.lines)}


def hazards(listing: Listing, event_ids: int) -> list[Hazard]:
    """Every race, every wait that hangs, every flag left set, and every id that the chip lacks."""
    checker = _Checker(listing, event_ids)
    checker.run()
    return sorted(checker.found.values(), key=lambda hazard: hazard.places[::-1])


def has_hazard(listing: Listing, event_ids: int) -> bool:
    try:
        _Checker(listing, event_ids, hasty=True).run()
    except _Found:
        return True
    return False


class _Found(Exception):
    """Ends a search that needs only one hazard."""


class _Checker:
    def __init__(self, listing: Listing, event_ids: int, hasty: bool = False) -> None:
        self.listing, self.event_ids, self.hasty = listing, event_ids, hasty
        self.statements = list(walk(listing.items))
        steps = {at: each for at, each in enumerate(self.statements) if isinstance(each, Step)}
        self.bits = Bits(steps, listing.copies)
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

    def run(self) -> None:
        holders: list[Hashable] = []
        for each in self.statements:
            if isinstance(each, Step | Lock):
                holders.append(each.pipe)
            if isinstance(each, Signal):
                holders += [each.source, each.target]
            if isinstance(each, Lock):
                holders += [(each.name, n) for n in range(self.listing.copies.get(each.name, 1))]
        for state in self.body(self.top, [State(dict.fromkeys(holders, 0))], 0):
            for place, _ in state.raised:
                self.report("leftover", "is never awaited, so the next kernel finds it set", place)
            for lock in state.held.values():
                place = next(at for at, each in enumerate(self.statements) if each is lock)
                self.report("leftover", "is never unlocked", place)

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
            elif item.kind == "loop":
                states = self.loop(self.bodies[place], states)
            else:
                taken = self.body(self.bodies[place], [state.copy() for state in states], passes)
                states = joined(states + taken)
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
        return joined(exits)

    def leave(self, state: State, signals: dict[int, Signal], passes: int) -> State:
        """Now that the last passes are known, take back the sets that they leave out."""
        for place, signal in signals.items():
            for _ in range(min(signal.skip, passes) if signal.action == "set" else 0):
                own = [at for at, (origin, _) in enumerate(state.raised) if origin == place]
                if own:
                    state.lower_flag(own[-1])
                else:
                    self.report("hang", "is left out of a pass whose wait needs it", place)
        return state

    def apply(self, place: int, item: Statement, state: State, passes: int) -> None:
        if isinstance(item, Step):
            accesses = self.bits.of_step[place]
            for access in accesses:
                for earlier in self.bits.accesses(state.pending[item.pipe] & access.clashes):
                    self.race(earlier, access)
            state.begin(item.pipe, accesses)
        elif isinstance(item, Signal):
            if item.action != "wait":
                self.set(place, item, state)
            elif passes >= item.skip:
                self.wait(place, item, state)
        elif isinstance(item, Next):
            self.turn(item.buffer, state)
        elif isinstance(item, Lock):
            self.lock(place, item, state)
        elif isinstance(item, Barrier):
            state.pending |= {key: 0 for key in state.pending if isinstance(key, str)}

    def set(self, place: int, signal: Signal, state: State) -> None:
        ids = signal.ids
        rivals = [each for _, each in state.raised if each.kind == signal.kind]
        if ids is not None and ids.stop > self.event_ids:
            self.report("ids", f"uses id {ids[-1]}, but a kind has {self.event_ids}", place)
        if signal.action == "set" and ids is not None:
            taken = [each.ids for each in rivals if each.ids and set(each.ids) & set(ids)]
            full = len(taken) >= len(ids) or any(each != ids for each in taken)
        else:
            full = any(set(each.ids or ()) & set(ids or ()) for each in rivals)
        if full:
            self.report("ids", "sets an id that is still set", place)
        elif len(rivals) >= self.event_ids:
            self.report("ids", f"needs more than the {self.event_ids} ids of a kind", place)
        elif signal.action == "set":
            state.raise_flag(place, signal)
        if signal.action == "both":
            state.pending[signal.target] &= state.pending[signal.source]

    def wait(self, place: int, signal: Signal, state: State) -> None:
        for position, (_, raised) in enumerate(state.raised):
            if (raised.kind, raised.ids) == (signal.kind, signal.ids):
                state.pending[signal.target] &= state.lower_flag(position)
                return
        self.report("hang", f"waits for ever: no earlier 'set {signal.name}' is left", place)

    def turn(self, buffer: str, state: State) -> None:
        copies = self.listing.copies.get(buffer, 1)

        def renamed(key: Any) -> Any:
            its_lock = isinstance(key, tuple) and key[0] == buffer
            return (buffer, (key[1] - 1) % copies) if its_lock else key

        state.pending = {
            renamed(key): self.bits.turned(bits, buffer) for key, bits in state.pending.items()
        }
        state.held = {renamed(key): lock for key, lock in state.held.items()}

    def lock(self, place: int, lock: Lock, state: State) -> None:
        key = (lock.name, 0)
        holder = state.held.get(key)
        if lock.action == "lock":
            if holder is not None:
                self.report("hang", f"waits for ever: {holder.pipe} still holds that lock", place)
            state.held[key] = lock
            state.pending[lock.pipe] &= state.pending[key]
        elif holder is None or holder.pipe != lock.pipe:
            self.report("hang", f"releases a lock that {lock.pipe} does not hold", place)
        else:
            del state.held[key]
            state.pending[key] = state.pending[lock.pipe]

    def race(self, earlier: Access, later: Access) -> None:
        if self.hasty:
            raise _Found
        # Of the steps of one pipe that it may overtake, the last is the one to wait for.
        key = (later.place, later.buffer, earlier.step.pipe, earlier.place >= later.place)
        if key in self.found and self.found[key].places[0] >= earlier.place:
            return
        when = " of an earlier pass" if earlier.place >= later.place else ""
        message = (
            f"{_quoted(later.step)} {later.verb}s buffer {later.buffer} while "
            f"{_quoted(earlier.step)}{when} may still {earlier.verb} it; "
            f"it needs {earlier.step.pipe}_{later.step.pipe}"
        )
        lines = (earlier.step.line, later.step.line)
        self.found[key] = Hazard("race", message, (earlier.place, later.place), lines)

    def report(self, kind: Kind, problem: str, place: int) -> None:
        if self.hasty:
            raise _Found
        item = self.statements[place]
        hazard = Hazard(kind, f"{_quoted(item)} {problem}", (place,), (item.line,))
        self.found.setdefault((kind, place), hazard)


def _quoted(item: Statement) -> str:
    return f"'{item}'" + f" (line {item.line})" * bool(item.line)
