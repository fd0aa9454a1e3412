"""Placing what passes between parts, and each part's own workspace, in one range of GM."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import attrs

from tilecore.values.arith import align_up

ALIGNMENT = 512  # bytes, as the runtime's allocator gives


@attrs.frozen
class Slot:
    """A range of the workspace, which is in use from part `first` to part `last`."""

    name: str
    bytes: int
    first: int
    last: int
    offset: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.bytes

    def lives_with(self, other: "Slot") -> bool:
        return self.first <= other.last and other.first <= self.last


def placed(slots: Sequence[Slot]) -> tuple[Slot, ...]:
    """Each at the lowest offset that is free for as long as it lives, the largest first."""
    done: dict[str, Slot] = {}
    for slot in sorted(slots, key=lambda each: -each.bytes):
        offset = 0
        for begin, end in sorted((x.offset, x.end) for x in done.values() if x.lives_with(slot)):
            if offset + slot.bytes <= begin:
                break
            offset = max(offset, align_up(end, ALIGNMENT))
        done[slot.name] = Slot(slot.name, slot.bytes, slot.first, slot.last, offset)
    return tuple(done[slot.name] for slot in slots)


def misplaced(slots: Sequence[Slot], room: int, block_bytes: int) -> Iterator[str]:
    for slot in slots:
        if slot.offset < 0 or slot.end > room:
            yield f"'{slot.name}' lies at bytes {slot.offset} to {slot.end}, but there are {room}"
        if slot.offset % block_bytes:
            yield f"'{slot.name}' begins at byte {slot.offset}, not a multiple of {block_bytes}"
    for one, other in combinations(slots, 2):
        begin, end = max(one.offset, other.offset), min(one.end, other.end)
        if begin < end and one.lives_with(other):
            yield (
                f"'{one.name}' and '{other.name}' share bytes {begin} to {end} of the workspace, "
                f"and both are in use during part {max(one.first, other.first)}"
            )
