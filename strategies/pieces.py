"""Cutting an axis into pieces, and dealing the pieces out to cores."""

from collections.abc import Iterable

from tilecore.plugin import Core, align_up, ceil_div, share

WORTH_A_TILE = 4096  # bytes; no tile is made smaller only to occupy more cores


def even_piece(size: int, largest: int, smallest: int, repeats: int, cores: int) -> int:
    """A piece of `size` that keeps all cores equally busy, if each piece makes `repeats` jobs."""
    pieces = ceil_div(max(1, size), largest)
    pieces = max(pieces, align_up(pieces * max(1, repeats), cores) // max(1, repeats))
    return max(1, min(size, largest, max(smallest, ceil_div(size, pieces))))


def dealt(core: Core, jobs: int, workers: int) -> Iterable[int]:
    """Loop over this block's run of jobs. A block beyond `workers` has none."""
    if core.index >= workers:
        return ()
    return core.loop(*share(jobs, workers, core.index))


def piece_at(number: int, piece: int, size: int) -> tuple[int, int]:
    """The start and the length of one piece. The last may be short."""
    start = number * piece
    return start, int(min(piece, size - start))


def halves(size: int, steps: int = 3) -> list[int]:
    """Smaller pieces for `tune` to try."""
    return [ceil_div(size, 2 << step) for step in range(steps) if size > 1 << step]
