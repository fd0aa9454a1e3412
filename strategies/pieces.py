"""Cutting an axis into pieces, and dealing the pieces out to cores."""

from tilecore.plugin import ceil_div, dealt, even_piece

__all__ = ["WORTH_A_TILE", "dealt", "even_piece", "halves", "piece_at"]

WORTH_A_TILE = 4096  # bytes; no tile is made smaller only to occupy more cores


def piece_at(number: int, piece: int, size: int) -> tuple[int, int]:
    """The start and the length of one piece. The last may be short."""
    start = number * piece
    return start, int(min(piece, size - start))


def halves(size: int, steps: int = 3) -> list[int]:
    """Smaller pieces for `tune` to try."""
    return [ceil_div(size, 2 << step) for step in range(steps) if size > 1 << step]
