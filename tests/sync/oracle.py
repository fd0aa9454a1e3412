"""A plain second opinion: unroll one path, and order its steps with vector clocks."""

from collections import Counter, defaultdict
from itertools import product

from tilecore.sync.listing import Barrier, Block, Lock, Next, Signal, Step, walk


def paths(listing, most_passes):
    """Each choice of one count for every block."""
    blocks = [each for each in walk(listing.items) if isinstance(each, Block)]
    options = [range(most_passes + 1) if each.kind == "loop" else (0, 1) for each in blocks]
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
    """A pipe's clock counts the steps of each pipe that it knows to be done."""
    clocks, flags, locks = defaultdict(Counter), {}, {}
    issued, turns, history = Counter(), Counter(), defaultdict(list)

    def current(name):
        return name, turns[name] % copies.get(name, 1)

    def finished(pipe):
        return clocks[pipe] | Counter({pipe: issued[pipe]})

    def next_id(signal):
        turns[signal.kind, signal.ids, signal.action] += 1
        count = turns[signal.kind, signal.ids, signal.action]
        return signal.kind, signal.ids[(count - 1) % len(signal.ids)]

    for item in path:
        if isinstance(item, Step):
            for use in item.uses():
                for pipe, time, mode in history[current(use.buffer)]:
                    in_order = pipe == use.pipe == "S" or clocks[use.pipe][pipe] >= time
                    if "write" in (mode, use.mode) and not in_order:
                        return False
            for use in item.uses():
                issued[use.pipe] += 1
                history[current(use.buffer)].append((use.pipe, issued[use.pipe], use.mode))
        elif isinstance(item, Signal):
            flag = next_id(item)
            if item.action != "wait":
                if flag in flags or flag[1] >= event_ids:
                    return False
                flags[flag] = finished(item.source)
            if item.action != "set":
                if flag not in flags:
                    return False
                clocks[item.target] |= flags.pop(flag)
        elif isinstance(item, Lock) and item.action == "lock":
            pipe, known, done = locks.get(current(item.name), (None, Counter(), Counter()))
            clocks[item.pipe] |= known if pipe == item.pipe else done
        elif isinstance(item, Lock):
            locks[current(item.name)] = item.pipe, clocks[item.pipe].copy(), finished(item.pipe)
        elif isinstance(item, Next):
            turns[item.buffer] += 1
        elif isinstance(item, Barrier) and item.pipe:
            clocks[item.pipe] = finished(item.pipe)
        elif isinstance(item, Barrier):
            history.clear()
    return not flags
