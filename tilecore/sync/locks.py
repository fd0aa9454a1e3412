"""Lock/unlock segments: a lock for each copy of a buffer that the pipes of one core share."""

from collections import Counter, defaultdict

import attrs

from tilecore.device.ordering import core_of
from tilecore.sync.listing import Barrier, Block, Listing, Lock, Next, Statement, Step, walk

_Key = tuple[str, str]  # a buffer, and a core


def with_locks(listing: Listing, lock_ids: int) -> Listing:
    """A listing that has no signals, with each pipe's run of steps on a shared buffer locked.

    What passes between two cores, or finds no free lock, is left for flags.
    """
    steps = [each for each in walk(listing.items) if isinstance(each, Step)]
    written = {buffer for step in steps for buffer in step.writes}
    pipes: dict[_Key, set[str]] = defaultdict(set)
    for step in steps:
        for key, pipe in _users(step):
            pipes[key].add(pipe)
    shared, used = set(), Counter[str]()
    for (buffer, core), users in pipes.items():
        copies = listing.copies.get(buffer, 1)
        if buffer in written and len(users) > 1 and used[core] + copies <= lock_ids:
            used[core] += copies
            shared.add((buffer, core))
    return attrs.evolve(listing, items=_locked(listing.items, shared))


def _users(step: Step) -> list[tuple[_Key, str]]:
    """Each buffer of a step with its pipe. One lock cannot serve two pipes of one step."""
    found = {(str(use.buffer), core_of(use.pipe)): use.pipe for use in reversed(step.uses())}
    return sorted(found.items())


def _locked(items: tuple[Statement, ...], shared: set[_Key]) -> tuple[Statement, ...]:
    groups: list[list[Statement]] = []  # each item, with the locks around it
    open_runs: dict[_Key, tuple[str, list[Statement]]] = {}  # the pipe, and its latest group

    def close(*keys: _Key) -> None:
        for key in keys:
            if key in open_runs:
                pipe, group = open_runs.pop(key)
                group.append(Lock("unlock", pipe, key[0]))

    for item in items:
        group: list[Statement] = []
        groups.append(group)
        if isinstance(item, Step):
            for key, pipe in _users(item):
                if key not in shared:
                    continue
                if key not in open_runs or open_runs[key][0] != pipe:
                    close(key)
                    group.append(Lock("lock", pipe, key[0]))
                open_runs[key] = (pipe, group)
        elif isinstance(item, Next):
            close(*(key for key in open_runs if key[0] == item.buffer))
        elif isinstance(item, Block | Barrier):
            close(*open_runs)
        if isinstance(item, Block):
            item = attrs.evolve(item, items=_locked(item.items, shared))
        group.append(item)
    close(*open_runs)
    return tuple(each for group in groups for each in group)
