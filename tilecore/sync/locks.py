"""The same order as lock/unlock segments: a lock for each copy of a buffer that pipes share."""

from collections import defaultdict

import attrs

from tilecore.sync.listing import Barrier, Block, Listing, Lock, Next, Statement, Step, walk


def with_locks(listing: Listing) -> Listing:
    """A listing that has no signals, with each pipe's run of steps on a shared buffer locked."""
    steps = [each for each in walk(listing.items) if isinstance(each, Step)]
    pipes: dict[str, set[str]] = defaultdict(set)
    for step in steps:
        for buffer in step.reads + step.writes:
            pipes[buffer].add(step.pipe)
    shared = {buffer for step in steps for buffer in step.writes if len(pipes[buffer]) > 1}
    return attrs.evolve(listing, items=_locked(listing.items, shared))


def _locked(items: tuple[Statement, ...], shared: set[str]) -> tuple[Statement, ...]:
    groups: list[list[Statement]] = []  # each item, with the locks around it
    open_runs: dict[str, tuple[str, list[Statement]]] = {}  # the pipe, and its latest group

    def close(*buffers: str) -> None:
        for buffer in buffers:
            if buffer in open_runs:
                pipe, group = open_runs.pop(buffer)
                group.append(Lock("unlock", pipe, buffer))

    for item in items:
        group: list[Statement] = []
        groups.append(group)
        if isinstance(item, Step):
            for buffer in sorted(shared.intersection(item.reads + item.writes)):
                if buffer not in open_runs or open_runs[buffer][0] != item.pipe:
                    close(buffer)
                    group.append(Lock("lock", item.pipe, buffer))
                open_runs[buffer] = (item.pipe, group)
        elif isinstance(item, Next):
            close(item.buffer)
        elif isinstance(item, Block | Barrier):
            close(*open_runs)
        if isinstance(item, Block):
            item = attrs.evolve(item, items=_locked(item.items, shared))
        group.append(item)
    close(*open_runs)
    return tuple(each for group in groups for each in group)
