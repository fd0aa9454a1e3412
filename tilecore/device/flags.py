"""The rule `sync`, for a kernel that brings its own flags: its exact steps, in their order.

Equal steps share their bits, as the passes of a loop do. So a periodic kernel soon repeats its
states, and a step from a known state is one look-up.
"""

from collections.abc import Hashable

from tilecore.device.footprints import byte_range
from tilecore.device.log import Flag, Log, Region, Step
from tilecore.device.ordering import (
    AUTO_SYNC,
    SMALL_PRODUCT,
    Bits,
    Raised,
    State,
    Use,
    is_automatic,
)
from tilecore.device.traces import Range, Trace, traces
from tilecore.kernel.launch import fault_at
from tilecore.values.arith import product
from tilecore.values.dtypes import itemsize
from tilecore.values.hardware import PIPES
from tilecore.values.report import Fault
from tilecore.values.shapes import box_span

_MOST_STATES = 8192  # that are remembered at once
_FRACTAL = 256  # elements of L0C

_Found = dict[Hashable, Fault]
_Node = tuple[State, dict[int, "_Node"]]  # with the state that each step has led to


def sync_findings(log: Log) -> tuple[tuple[Fault, ...], tuple[Fault, ...]]:
    """The faults, and the cautions: what only the compiler's auto-sync would add."""
    faults: _Found = {}
    cautions: _Found = {}
    for trace in traces(log):
        _Follower(log, trace, faults, cautions).run()
    return tuple(faults.values()), tuple(cautions.values())


class _Follower:
    def __init__(self, log: Log, trace: Trace, faults: _Found, cautions: _Found) -> None:
        self._log, self._trace, self._faults, self._cautions = log, trace, faults, cautions
        self._steps, self._bits = trace.steps, Bits(trace.uses, {}, trace.overlaps)
        self._latest: dict[int, int] = {}  # when each step was last followed

    def run(self) -> None:
        locks = [(s.flag.id, 0, s.flag.source) for s in self._steps if s.flag and s.kind == "lock"]
        holders: list[Hashable] = [*PIPES, *locks]
        node: _Node = State(self._bits, dict.fromkeys(holders, 0)), {}
        known: dict[Hashable, _Node] = {}
        for time, place in enumerate(self._trace.order):
            if place not in node[1]:
                state = node[0].copy()
                self._apply(place, state)
                if len(known) >= _MOST_STATES:
                    known.clear()
                key = tuple(state.pending.values()), state.raised, tuple(state.held.items())
                node[1][place] = known.setdefault(key, (state, {}))
            self._latest[place], node = time, node[1][place]
        if self._log.complete:
            self._leftovers(node[0])

    def _apply(self, place: int, state: State) -> None:
        step = self._steps[place]
        if step.flag and step.kind in ("lock", "unlock"):
            self._lock(place, step, step.flag, state)
        elif step.flag:
            (self._set if step.kind == "set" else self._wait)(place, step, step.flag, state)
        elif step.kind == "pipe_barrier" and step.pipe != "S":
            state.order(step.pipe, step.pipe)
        elif step.kind in ("barrier", "pipe_barrier"):
            state.drain()
        else:
            accesses = self._bits.of_step[place]
            for access in accesses:
                while clashes := state.pending[step.pipe] & access.clashes:
                    earlier = max(self._bits.uses(clashes), key=lambda u: self._latest[u.place])
                    self._race(earlier, access.use)
                    # Going on as if it were mended leaves one finding for each missing flag.
                    _await(state, step.pipe, state.after(earlier.pipe))
            state.begin(accesses)

    def _set(self, place: int, step: Step, flag: Flag, state: State) -> None:
        hw, (kind, number) = self._log.launch.hw, _identity(flag)
        if not flag.queue and not hw.has_event(flag.source, flag.target):
            self._fault(step, f"{kind} is not an event of {hw.name}")
        if not flag.queue and not 0 <= flag.id < hw.event_ids:
            self._fault(step, f"sets {kind} {flag.id}, but its ids are 0 to {hw.event_ids - 1}")
        if (found := state.find(kind, number)) is not None:
            if not flag.queue:
                other = self._steps[state.raised[found].place]
                self._fault(step, f"sets {kind} {flag.id}, which is still set from {other.source}")
            state.lower_flag(found)
        state.raise_flag(Raised(place, kind, number), flag.source)

    def _wait(self, place: int, step: Step, flag: Flag, state: State) -> None:
        kind, number = _identity(flag)
        if (found := state.find(kind, number)) is not None:
            _await(state, flag.target, state.lower_flag(found))
        elif not flag.queue:  # a queue's buffers start free
            self._fault(step, f"waits for ever: no earlier set of {kind} {flag.id} is left")

    def _lock(self, place: int, step: Step, flag: Flag, state: State) -> None:
        hw = self._log.launch.hw
        if not 0 <= flag.id < hw.lock_ids:
            self._fault(step, f"uses lock {flag.id}, but {hw.name} has {hw.lock_ids} locks")
        if step.kind == "lock":
            stuck = state.lock(flag.id, flag.source, place)
        else:
            stuck = state.unlock(flag.id, flag.source)
        if stuck:
            self._fault(step, f"{step.kind} {flag.id} on {flag.source} {stuck}")

    def _leftovers(self, state: State) -> None:
        for place, kind, number in state.raised:
            if isinstance(number, int):
                problem = "is never waited for, so the next kernel finds it set"
                self._fault(self._steps[place], f"{kind} {number} {problem}")
        for (name, _, _), (_, place) in state.held.items():
            self._fault(self._steps[place], f"lock {name} is never unlocked")

    def _race(self, earlier: Use, later: Use) -> None:
        first, second = self._steps[earlier.place], self._steps[later.place]
        if first.kind == second.kind == "mmad" and _is_large(first):
            return
        if earlier.pipe == later.pipe:
            needed = f"PipeBarrier<PIPE_{later.pipe}>"
        else:
            needed = f"the event {earlier.pipe}_{later.pipe}"
        automatic = is_automatic(earlier.pipe, later.pipe)
        message = (
            f"{later.pipe} {later.verb}s {self._words(later.buffer)} while {earlier.pipe} "
            f"may still {earlier.verb} {self._words(earlier.buffer)} ({first.source}); "
            f"it needs {needed}" + f", unless {AUTO_SYNC}" * automatic
        )
        fault = fault_at("sync", self._trace.block, message, second.source)
        found = self._cautions if automatic else self._faults
        found.setdefault(frozenset((first.source, second.source)), fault)

    def _fault(self, step: Step, message: str) -> None:
        fault = fault_at("sync", self._trace.block, message, step.source)
        self._faults.setdefault((step.source, step.kind), fault)

    def _words(self, place: Hashable) -> str:
        if isinstance(place, Region):
            start, stop = byte_range(place)
            return f"bytes [{start}, {stop}) of {place.memory} buffer '{place.buffer}'"
        assert isinstance(place, Range)
        width = itemsize(self._log.tensors[place.tensor].dtype)
        stop = place.offset + box_span(place.box)
        return f"bytes [{place.offset * width}, {stop * width}) of '{place.tensor}'"


def _identity(flag: Flag) -> tuple[str, Hashable]:
    return f"{flag.source}_{flag.target}", (flag.queue, flag.id) if flag.queue else flag.id


def _await(state: State, pipe: str, pending: int) -> None:
    """The scalar pipe issues every step, so what it awaits comes before all that follow."""
    for each in PIPES if pipe == "S" else (pipe,):
        state.pending[each] &= pending


def _is_large(mmad: Step) -> bool:
    return product(mmad.writes[0].shape) >= SMALL_PRODUCT * _FRACTAL
