"""A quick formula that ranks ways to stream data through the vector cores, for `candidates`."""

from tilecore.plugin import Hardware, ceil_div, usable_cores

_TILES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)


def promising_splits(moved: int, hw: Hardware, max_cores: int | None) -> list[tuple[int, int]]:
    """(cores, tiles for each) for a kernel that moves so many bytes, the likeliest best first.

    Each core costs time to start and each tile some to issue, but the last tile overlaps nothing.
    """
    if not hw.clock_mhz:
        return []
    costs, most = hw.costs, usable_cores(hw.vector_cores, max_cores)
    core_rate = costs.cold_bytes_per_cycle * hw.clock_mhz
    tile_us = 4 * costs.transfer_cycles / hw.clock_mhz

    def rough_us(split: tuple[int, int]) -> float:
        cores, tiles = split
        streaming = moved / cores / core_rate * (1 + 0.5 / tiles)
        return costs.block_us * cores + streaming + tile_us * tiles

    counts = {max(1, most * eighths // 8) for eighths in range(1, 9)} | {
        1,
        min(2, most),
        min(4, most),
    }
    return sorted(((cores, tiles) for cores in sorted(counts) for tiles in _TILES), key=rough_us)


def halves(size: int, steps: int = 3) -> list[int]:
    """Smaller pieces for `tune` to try."""
    return [ceil_div(size, 2 << step) for step in range(steps) if size > 1 << step]
