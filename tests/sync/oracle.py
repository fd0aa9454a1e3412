"""A plain second opinion: unroll one path, and order its steps with vector clocks."""

from collections import Counter, defaultdict, deque
from itertools import product

from tilecore.sync.listing import Barrier, Block, Lock, Next, Signal, Step, walk


def paths(listing, most_passes):
    """Each choice of one count for every block."""
    blocks = [each for each in walk(listing.items) if isinstance(each, Block)]
    options = [range(1, most_passes + 1) if each.kind == "loop" else (0, 1) for each in blocks]
    for counts in product(*options):
        chosen = dict(zip(map(id, blocks), counts))
        yield unrolled(listing.items, lambda block, chosen=chosen: chosen[id(block)])


def unrolled(items, count_of, done=0, left=0):
    for item in items:
        if isinstance(item, Block):
            count = count_of(item)
            for number in range(count):
                yield from unrolled(item.items, count_of, number, count - 1 - number)
        elif not isinstance(item, Signal) or item.skip <= (done if item.action == "wait" else left):
            yield item


def is_sound(path, copies, event_ids):
    clocks, queues, locks = defaultdict(Counter), defaultdict(deque), defaultdict(Counter)
    turns, history = Counter(), defaultdict(list)

    def current(name):
        return name, turns[name] % copies.get(name, 1)

    for item in path:
        if isinstance(item, Step):
            clock = clocks[item.pipe]
            clock[item.pipe] += 1
            for name in {*item.reads, *item.writes}:
                for pipe, time, wrote in history[current(name)]:
                    if (wrote or name in item.writes) and clock[pipe] < time:
                        return False
                history[current(name)].append((item.pipe, clock[item.pipe], name in item.writes))
        elif isinstance(item, Signal):
            queue = queues[item.kind, item.ids]
            if item.action != "wait":
                queue.append(clocks[item.source].copy())
                if len(queue) > len(item.ids) or item.ids.stop > event_ids:
                    return False
            if item.action != "set":
                if not queue:
                    return False
                clocks[item.target] |= queue.popleft()
        elif isinstance(item, Lock) and item.action == "lock":
            clocks[item.pipe] |= locks[current(item.name)]
        elif isinstance(item, Lock):
            locks[current(item.name)] = clocks[item.pipe].copy()
        elif isinstance(item, Next):
            turns[item.buffer] += 1
        elif isinstance(item, Barrier):
            history.clear()
    return not any(queues.values())
