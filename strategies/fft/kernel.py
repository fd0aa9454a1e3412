"""The kernels of the FFT strategies."""

from collections.abc import Iterator
from itertools import cycle, islice, pairwise

import numpy as np

from tilecore.plugin import Barrier, Core, View
from tilecore.strategies.fft.passes import INPUTS, OUTPUTS, Block
from tilecore.strategies.fft.planner import FftData, FftFacts
from tilecore.strategies.fft.stages import COMPLEX


def direct_kernel(core: Core, r: FftData, facts: FftFacts) -> Iterator[Barrier]:
    first, last = r.pass_lengths[0], r.pass_lengths[r.passes - 1]
    block = Block(core, r, facts, (r.size // first * r.inner, r.size // last * r.inner))
    copies = _copies(core, "data", r.outer * r.size * r.inner, min(2, r.passes - 1))
    route = [INPUTS, *islice(cycle(copies), r.passes - 1), OUTPUTS]
    for step, (source, target) in zip(block.passes, pairwise(route)):
        if source != INPUTS:
            yield core.barrier()
        block.stages.prepare(step.length, step.radices, block.sign)
        scale = _scale(r, facts) if target == OUTPUTS else 1
        block.run_pass(step, source, target, r.outer, r.inner, scale)


def bluestein_kernel(core: Core, r: FftData, facts: FftFacts) -> Iterator[Barrier]:
    """With c[j] = exp(-pi i j^2 / n), the transform of x is c * convolve(x * c, 1 / c).

    The filter is 1 / c from j = 1 - n, so the results are the points from n - 1 of a cyclic
    convolution of `size` points.
    """
    block = Block(core, r, facts, (r.inner, r.inner))
    if r.passes == 1:
        _convolve_in_ub(block)
    elif r.outer * r.inner:
        yield from _convolve_in_workspace(block)


def _convolve_in_ub(block: Block) -> None:
    core, r, stages, (step,) = block.core, block.r, block.stages, block.passes
    n, size = r.length, r.size
    chirp = core.alloc("chirp", "ub", (n,), COMPLEX)
    spectrum = core.alloc("filter spectrum", "ub", (size,), COMPLEX)
    stages.prepare(size, step.radices, -1)
    stages.chirp(chirp, 0, n, n, block.sign)
    stages.chirp(stages.incoming, 1 - n, size, n, -block.sign)
    full, _ = stages.transform(stages.incoming, stages.work, 1)
    core.map(np.multiply, spectrum, full[:size], _scale(r, block.facts) / size)

    for (at, place), shape in block.tiles((r.outer, r.inner), step.width):
        offset, width = at * n * r.inner + place, shape[0] * shape[1]
        x = block.load(INPUTS, offset, shape[0] * n, shape[1], r.inner)
        padded = stages.work.carve((size, *shape))
        core.copy(padded[:n], x.reshape(shape[0], n, shape[1]).transpose(1, 0, 2))
        core.fill(padded[n:], 0)
        _scale_rows(core, padded[:n], chirp)
        full, free = stages.transform(stages.work, stages.incoming, width)
        _scale_rows(core, full.carve(padded.shape), spectrum)
        stages.reverse()
        full, _ = stages.transform(full, free, width)
        stages.reverse()
        y = full.carve(padded.shape)[n - 1 : 2 * n - 1]
        _scale_rows(core, y, chirp)
        block.store(OUTPUTS, offset, y.transpose(1, 0, 2), r.inner)


def _convolve_in_workspace(block: Block) -> Iterator[Barrier]:
    core, r, stages = block.core, block.r, block.stages
    data, spare = _copies(core, "data", r.outer * r.size * r.inner, 2)
    taps, spare_taps = _copies(core, "filter", r.size, 2)
    _chirp_source(block, data)
    for (point,), (count,) in block.tiles((r.size,), r.tile_points):
        chirp = stages.chirp(stages.outgoing, point + 1 - r.length, count, r.length, -block.sign)
        core.store(taps, point, chirp)
    yield core.barrier()
    for step in block.passes:
        stages.prepare(step.length, step.radices, -1)
        block.run_pass(step, data, spare, r.outer, r.inner)
        block.run_pass(step, taps, spare_taps, 1, 1)
        data, spare, taps, spare_taps = spare, data, spare_taps, taps
        yield core.barrier()
    for at, point, place, shape in _runs(block, r.size):
        offset, spectrum = (at * r.size + point) * r.inner + place, stages.outgoing[: shape[0]]
        x = block.load(data, offset, *shape, r.inner)
        core.load(spectrum, taps, point)
        _scale_rows(core, x, spectrum)
        block.store(spare, offset, x, r.inner)
    yield core.barrier()
    for step in block.passes:
        data, spare = spare, data
        stages.prepare(step.length, step.radices, 1)
        block.run_pass(step, data, spare, r.outer, r.inner)
        yield core.barrier()
    _chirp_result(block, spare)


def _chirp_source(block: Block, target: str) -> None:
    """Write x * c, padded with zeros."""
    core, r, stages = block.core, block.r, block.stages
    for at, point, place, shape in _runs(block, r.length):
        offset = (at * r.length + point) * r.inner + place
        x = block.load(INPUTS, offset, *shape, r.inner)
        chirp = stages.chirp(stages.outgoing, point, shape[0], r.length, block.sign)
        _scale_rows(core, x, chirp)
        block.store(target, (at * r.size + point) * r.inner + place, x, r.inner)
    for at, point, place, shape in _runs(block, r.size - r.length):
        zeros = stages.outgoing.carve(shape)
        core.fill(zeros, 0)
        core.store(target, (at * r.size + r.length + point) * r.inner + place, zeros)


def _chirp_result(block: Block, source: str) -> None:
    r, stages = block.r, block.stages
    scale = _scale(r, block.facts) / r.size
    for at, point, place, shape in _runs(block, r.length):
        offset = (at * r.size + r.length - 1 + point) * r.inner + place
        y = block.load(source, offset, *shape, r.inner)
        chirp = stages.chirp(stages.outgoing, point, shape[0], r.length, block.sign)
        _scale_rows(block.core, y, chirp)
        block.store(OUTPUTS, (at * r.length + point) * r.inner + place, y, r.inner, scale)


def _runs(block: Block, points: int) -> Iterator[tuple[int, int, int, tuple[int, int]]]:
    """Contiguous tiles of (outer, points, inner): each one's corner, and its last two sizes."""
    r = block.r
    width = min(r.tile_points, points * r.inner)
    for (at, point, place), (_, count, span) in block.tiles((r.outer, points, r.inner), width):
        yield at, point, place, (count, span)


def _copies(core: Core, name: str, size: int, count: int) -> list[str]:
    return [core.workspace(f"{name} {number}", size, COMPLEX) for number in range(count)]


def _scale(r: FftData, facts: FftFacts) -> float:
    return 1 / r.length if facts.inverse else 1


def _scale_rows(core: Core, tile: View, factors: View) -> None:
    column = factors.reshape(factors.size, *[1] * (len(tile.shape) - 1))
    core.map(np.multiply, tile, tile, column)
