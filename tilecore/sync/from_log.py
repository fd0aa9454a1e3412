"""A launch's log as one listing, which holds for every block and every pass."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, cast

from tilecore.device import log as logged
from tilecore.sync.listing import (
    KEYWORDS,
    Barrier,
    Listing,
    Lock,
    Next,
    Signal,
    Statement,
    Step,
    walk,
)
from tilecore.sync.merging import Body, Call, Repeat, merged, rolled
from tilecore.values import limits
from tilecore.values.errors import LimitError
from tilecore.values.frozen import FrozenMap


def listing_of(log: logged.Log) -> Listing:
    """The kernel's steps as they were logged."""
    reader = _Reader(log)
    items = merged(reader.bodies(log.blocks))
    if (size := sum(1 for _ in walk(items))) > limits.LISTED_STEPS:
        raise LimitError(f"the kernel has {size} statements; the limit is {limits.LISTED_STEPS}")
    workspace = tuple(reader.tensor(name) for name in sorted(reader.shared))
    return Listing(items, FrozenMap(reader.copies), workspace)


class _Reader:
    def __init__(self, log: logged.Log) -> None:
        self.copies: dict[str, int] = {}
        self._has_cube = log.launch.uses_cube
        self._apart = self._has_cube and log.launch.hw.has_split_cores and not log.synchronised
        self._listed: set[int] = set()  # the steps whose turns stand before their loops
        self._calls: dict[int, Call] = {}  # by step
        self._names: dict[Hashable, str] = {}
        self._pipes: dict[Hashable, set[str]] = defaultdict(set)  # of each buffer with copies
        for step, _, _ in log.steps():
            for region in step.reads + step.writes:
                if region.copies > 1:
                    self._pipes[region.place].add(step.pipe)
            if step.transfer and step.transfer.indexed:
                self._pipes[step.reads[-1].place].add("S")
        # A block may hand data from one pipe to another through global memory.
        moves = {(s.transfer, s.phase) for s, _, _ in log.steps() if s.transfer}
        written = {(each.tensor, phase) for each, phase in moves if each.mode == "write"}
        self.shared = {
            each.tensor
            for each, phase in moves
            if each.mode != "write" and (each.tensor, phase) in written
        }

    def bodies(self, loop: logged.Loop) -> tuple[Body, ...]:
        found = (rolled(self._items(batch)) for batch in loop.batches)
        return tuple(filter(None, dict.fromkeys(found)))

    def _items(self, batch: logged.Batch) -> list[Call | Repeat]:
        """The cube fills L0C over many passes, so that turn is listed as early as it can be.

        There it stands outside their loop, and a flag can reach back to the copy before.
        """
        early: dict[int, list[Call]] = defaultdict(list)
        free_from: dict[str, int] = {}
        for at, item in enumerate(batch.items if self._has_cube else ()):
            turns = [each for each in _opening_turns(item) if id(each) not in self._listed]
            if turns:
                self._listed.update(map(id, turns))
                name = self._buffer(turns[0].writes[0])
                early[free_from.get(name, 0)].append(Call("", (Next(name),)))
            free_from |= {
                self._buffer(each): at + 1 for step in _steps(item) for each in _l0c(step)
            }
        items: list[Call | Repeat] = []
        for at, item in enumerate(batch.items):
            items += early.get(at, ())
            if isinstance(item, logged.Loop):
                if bodies := self.bodies(item):
                    items.append(Repeat(str(item.source), bodies))
            else:
                if self._turns(item) and id(item) not in self._listed:
                    items.append(Call("", (Next(self._buffer(item.writes[0])),)))
                if id(item) not in self._calls:
                    self._calls[id(item)] = Call(str(item.source), tuple(self._statements(item)))
                if (call := self._calls[id(item)]).statements:
                    items.append(call)
        return items

    def _turns(self, step: logged.Step) -> bool:
        """A buffer that one pipe has to itself turns only once, to its first copy."""
        return step.turns and len(self._pipes[step.writes[0].place]) > 1

    def _statements(self, step: logged.Step) -> Iterator[Statement]:
        if step.kind in logged.ORDERING:
            yield _ordering(step)
            return
        # Registers are read as a step is issued, so they need no flags.
        sources = [self._buffer(region) for region in step.reads if region.memory != "reg"]
        target = next((region for region in step.writes if region.memory != "reg"), None)
        written = None if target is None else self._buffer(target)
        if target is not None and target.memory == "l0c":
            sources = [name for name in sources if name != written]  # the first product or a later
        if found := self._step(step, sources, written):
            yield found

    def _step(self, step: logged.Step, sources: list[str], written: str | None) -> Step | None:
        reads, writes = list(sources), [written] if written else []
        indices = (reads.pop(),) if step.transfer and step.transfer.indexed else ()
        if transfer := step.transfer:
            tensor = self.tensor(transfer.tensor)
            place = tensor + (f"[{sources[-1]}]" if transfer.indexed else "")
            if transfer.tensor in self.shared:
                (reads if transfer.mode == "read" else writes).append(tensor)
        if transfer and transfer.mode != "read":
            text = f"store {sources[0] if sources else 'value'} -> {place}"
        elif written is None:
            text = f"read {', '.join(reads)}"
        elif transfer:
            text = f"load {place} -> {written}"
        else:
            name = step.op.name if step.kind == "map" and step.op else step.kind
            text = f"{written} = {_word(name)}({', '.join(sources)})"
        if not reads + writes:
            return None
        return Step(self._pipe(step), text, tuple(dict.fromkeys(reads)), tuple(writes), indices)

    def _pipe(self, step: logged.Step) -> str:
        units = [region.unit for region in step.reads + step.writes if region.memory == "ub"]
        on_vector_core = self._apart and units and step.pipe != "FIX"
        return f"{step.pipe}@{units[0]}" if on_vector_core else step.pipe

    def tensor(self, name: str) -> str:
        return self._unique(name, name) if name in self.shared else _word(name)

    def _buffer(self, region: logged.Region) -> str:
        wanted = region.buffer
        if self._apart and region.memory == "ub":
            wanted += f".{region.unit}"
        name = self._unique((region.buffer, region.memory, region.unit), wanted)
        if region.copies > 1:
            self.copies[name] = region.copies
        return name

    def _unique(self, key: Hashable, wanted: str) -> str:
        if key not in self._names:
            name = _word(wanted)
            while name in self._names.values():
                name += "_"
            self._names[key] = name
        return self._names[key]


def _ordering(step: logged.Step) -> Statement:
    flag, action = step.flag, cast(Any, step.kind)
    if flag is None:
        return Barrier("" if step.pipe == "S" else step.pipe)
    if action in ("lock", "unlock"):
        return Lock(action, flag.source, f"mutex{flag.id}")
    ids = None if flag.queue else range(flag.id, flag.id + 1)
    return Signal(action, flag.source, flag.target, ids, queue=flag.queue)


def _steps(item: logged.Step | logged.Loop) -> Iterator[logged.Step]:
    if isinstance(item, logged.Step):
        yield item
    else:
        yield from (step for batch in item.batches for each in batch.items for step in _steps(each))


def _l0c(step: logged.Step) -> list[logged.Region]:
    return [each for each in step.reads + step.writes if each.memory == "l0c"]


def _opening_turns(item: logged.Step | logged.Loop) -> list[logged.Step]:
    """The steps that turn L0C, if the item only fills it, and always turns it once, at first."""
    users = [step for step in _steps(item) if _l0c(step)]
    turns = [step for step in users if step.turns and step.writes[0].memory == "l0c"]
    fills = len({each.place for step in users for each in _l0c(step)}) == 1 and all(
        step.writes and step.writes[0].memory == "l0c" for step in users
    )
    return turns if fills and list(map(id, turns)) == list(map(id, _first_uses(item))) else []


def _first_uses(item: logged.Step | logged.Loop) -> Iterator[logged.Step | None]:
    """The first step on L0C in each class of first passes, or None where there is none."""
    if isinstance(item, logged.Step):
        yield item
        return
    started: set[int] = set()
    for batch in item.batches:
        if batch.parents[0] in started:
            return
        started.update(batch.parents.tolist())
        user = next((each for each in batch.items if any(map(_l0c, _steps(each)))), None)
        yield from [None] if user is None else _first_uses(user)


def _word(name: str) -> str:
    """A name as the text form can read it."""
    word = re.sub(r"[^\w.]", "_", name) or "_"
    return f"{word}_" if word.lower() in KEYWORDS else word
