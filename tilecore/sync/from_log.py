"""A launch's log as one listing, which holds for every block and every pass."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest

from tilecore.device import log as logged
from tilecore.sync.listing import KEYWORDS, Barrier, Listing, Next, Statement, Step, walk
from tilecore.sync.merging import Body, Call, Repeat, merged, rolled
from tilecore.values import limits
from tilecore.values.errors import LimitError
from tilecore.values.frozen import FrozenMap


def listing_of(log: logged.Log) -> Listing:
    """The kernel's steps, without signals."""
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
        self._several_vectors = self._has_cube and log.launch.hw.vectors_per_cube > 1
        self._names: dict[Hashable, str] = {}
        self._producers: dict[str, str] = {}  # the pipe that first writes each buffer
        self._filling: set[str] = set()  # buffers whose latest use was a write
        # A block may hand data from one pipe to another through global memory.
        moves = {(s.transfer, s.phase) for s, _, _ in log.steps() if s.transfer}
        written = {(each.tensor, phase) for each, phase in moves if each.mode == "write"}
        self.shared = {
            each.tensor
            for each, phase in moves
            if each.mode != "write" and (each.tensor, phase) in written
        }

    def bodies(self, loop: logged.Loop) -> tuple[Body, ...]:
        found = (rolled(list(self._items(batch))) for batch in loop.batches)
        return tuple(filter(None, dict.fromkeys(found)))

    def _items(self, batch: logged.Batch) -> Iterator[Call | Repeat]:
        turns = self._turns_of_sums(batch.items)
        for at, item in enumerate(batch.items):
            if isinstance(item, logged.Loop):
                if bodies := self.bodies(item):
                    yield Repeat(str(item.source), bodies)
            elif statements := tuple(self._statements(item)):
                yield Call(str(item.source), statements)
            yield from (Call("", (Next(name),)) for name in turns.get(at, ()))

    def _turns_of_sums(self, items: Sequence[logged.Step | logged.Loop]) -> dict[int, list[str]]:
        """The cube fills L0C over many passes, so it moves on after the item that empties it."""
        turns: dict[int, list[str]] = defaultdict(list)
        uses = [self._uses_of_sums(item) for item in items] if self._has_cube else []
        for name in sorted({name for each in uses for name, filling in each if filling}):
            users = [at for at, each in enumerate(uses) if {(name, True), (name, False)} & each]
            for at, following in zip_longest(users, users[1:]):
                refilled = following is None or (name, True) in uses[following]
                if refilled and (name, True) not in uses[at]:
                    turns[at].append(name)
        return turns

    def _uses_of_sums(self, item: logged.Step | logged.Loop) -> set[tuple[str, bool]]:
        """The L0C buffers with copies that an item touches, and whether it fills them."""
        if isinstance(item, logged.Loop):
            inner = (each for batch in item.batches for each in batch.items)
            return set().union(*map(self._uses_of_sums, inner))
        regions = (each for each in item.reads + item.writes if each.memory == "l0c")
        filling = any(each.memory == "l0c" for each in item.writes)
        return {(self._buffer(each), filling) for each in regions if each.copies > 1}

    def _statements(self, step: logged.Step) -> Iterator[Statement]:
        if step.kind == "barrier":
            yield Barrier()
            return
        # Registers are read as a step is issued, so they need no flags.
        sources = [self._buffer(region) for region in step.reads if region.memory != "reg"]
        target = next((region for region in step.writes if region.memory != "reg"), None)
        written = None if target is None else self._buffer(target)
        if target is not None and target.memory == "l0c":
            sources = [name for name in sources if name != written]  # the first product or a later
        elif target is not None and written in self.copies:
            # Its producer moves on to the next copy when it starts to refill a used one.
            producer = self._producers.setdefault(written, step.pipe)
            used = written not in self._filling and written not in sources
            if used and step.pipe == producer and target.start == 0:
                yield Next(written)
        self._filling.difference_update(sources)
        self._filling.update([written] if written else [])
        if found := self._step(step, sources, written):
            yield found

    def _step(self, step: logged.Step, sources: list[str], written: str | None) -> Step | None:
        reads, writes = list(sources), [written] if written else []
        if transfer := step.transfer:
            tensor = self.tensor(transfer.tensor)
            place = tensor + (f"[{sources[-1]}]" if transfer.indexed else "")
            if transfer.tensor in self.shared:
                (reads if transfer.mode == "read" else writes).append(tensor)
        if transfer and transfer.mode != "read":
            text = f"store {sources[0]} -> {place}"
        elif written is None:
            text = f"read {', '.join(reads)}"
        elif transfer:
            text = f"load {place} -> {written}"
        else:
            name = step.op.name if step.kind == "map" and step.op else step.kind
            text = f"{written} = {_word(name)}({', '.join(sources)})"
        if not reads + writes:
            return None
        return Step(self._pipe(step), text, tuple(dict.fromkeys(reads)), tuple(writes))

    def _pipe(self, step: logged.Step) -> str:
        units = [region.unit for region in step.reads + step.writes if region.memory == "ub"]
        on_vector_core = self._several_vectors and units and step.pipe != "FIX"
        return f"{step.pipe}@{units[0]}" if on_vector_core else step.pipe

    def tensor(self, name: str) -> str:
        return self._unique(name, name) if name in self.shared else _word(name)

    def _buffer(self, region: logged.Region) -> str:
        wanted = region.buffer
        if self._several_vectors and region.memory == "ub":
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


def _word(name: str) -> str:
    """A name as the text form can read it."""
    word = re.sub(r"[^\w.]", "_", name) or "_"
    return f"{word}_" if word.lower() in KEYWORDS else word
