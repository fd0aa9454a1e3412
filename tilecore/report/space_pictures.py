"""Pictures of where things lie: a tensor's tiles, and the on-chip memories."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tilecore.report.canvas import WIDTH, label, new_figure, svg_of
from tilecore.report.document import Picture
from tilecore.report.ownership import Runs, runs_of
from tilecore.report.study import Study
from tilecore.report.text import shapes_text, used_bytes
from tilecore.values.arith import ceil_div, product
from tilecore.values.dtypes import Array
from tilecore.values.hardware import MEMORIES
from tilecore.values.shapes import Shape

_PALETTE = colormaps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3] * 0.8 + 0.2
_LEGIBLE_EDGES = 0.1  # the share of the pixels that tiles' edges may take
_ROOM_FOR_A_NUMBER = (10, 16)  # pixels
_MOST_NUMBERS = 300
_TURNS = 10


def tiles(study: Study) -> Iterator[Picture]:
    """The first output, and before it any input that is much larger, as a reduction's is."""
    problem = study.origin.problem
    graph, output = problem.traced, problem.outputs[0]
    largest, shape = max(zip(graph.inputs, problem.present), key=lambda pair: product(pair[1]))
    if product(shape) >= 4 * product(output):
        yield from _tensor(study, largest.name, shape, "read")
    yield from _tensor(study, graph.output_names[0], output, "write")


def _tensor(study: Study, name: str, shape: Shape, mode: str) -> Iterator[Picture]:
    accesses = study.accesses(name, mode)
    if not accesses or not product(shape):
        return
    runs = runs_of(accesses, product(shape))
    if not len(runs.starts):
        return
    pitch = next((size for size in reversed(shape) if size > 1), 1)
    corner = (max(1, runs.limit // pitch), min(pitch, runs.limit))
    close = _legible_corner(runs, corner, pitch)
    figure = new_figure(1.6 if corner[0] == 1 else 4.0)
    panels = figure.subplots(1, 1 + (close != corner), squeeze=False)[0]
    _draw(panels[0], runs, corner, pitch, len(panels))
    whole = "the whole tensor" if runs.limit == product(shape) else "its beginning"
    if close != corner:
        _draw(panels[1], runs, close, pitch, len(panels))
        panels[0].set_title(whole)
        panels[1].set_title("its first corner, enlarged")
    count = sum(len(access.offsets) for access in accesses)
    verb = "loads" if mode == "read" else "stores"
    caption = (
        f"{name} ({shapes_text([shape])}) as rows of {pitch}: {whole}, coloured and numbered by "
        f"the core that {verb} each tile. There are {count:,} {verb} in all."
    )
    if sum(access.elements for access in accesses) > product(shape):
        caption += " Where they overlap, one of the cores is shown."
    yield Picture(f"tiles-{verb}", caption, svg_of(figure))


def _edges(numbers: Array) -> tuple[Array, Array]:
    """Where a pixel's tile is not that of the pixel above it, and of that on its left."""
    above = np.diff(numbers, axis=0, prepend=numbers[:1]) != 0
    return above, np.diff(numbers, axis=1, prepend=numbers[:, :1]) != 0


def _legible_corner(runs: Runs, corner: tuple[int, int], pitch: int) -> tuple[int, int]:
    while True:
        crowded = [each.mean() > _LEGIBLE_EDGES for each in _edges(runs.raster(*corner, pitch)[1])]
        rows, columns = (ceil_div(size, 4) if much else size for size, much in zip(corner, crowded))
        if (rows, columns) == corner:
            return corner
        corner = (rows, columns)


def _draw(axes: Axes, runs: Runs, corner: tuple[int, int], pitch: int, panels: int) -> None:
    cores, numbers = runs.raster(*corner, pitch)
    image = np.where(cores[..., None] < 0, 1.0, _PALETTE[cores % len(_PALETTE)])
    edges = _edges(numbers)
    if max(each.mean() for each in edges) <= _LEGIBLE_EDGES:
        image[edges[0] | edges[1]] *= 0.55
    extent = (0.0, float(corner[1]), float(corner[0]), 0.0)
    axes.imshow(image, extent=extent, aspect="auto", interpolation="antialiased")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="column", ylabel="row")
    axes.yaxis.set_visible(corner[0] > 1)
    room = (_ROOM_FOR_A_NUMBER[0], _ROOM_FOR_A_NUMBER[1] * panels)
    for core, (y, x) in list(_patches(cores, room))[:_MOST_NUMBERS]:
        place = (x / cores.shape[1] * corner[1], y / cores.shape[0] * corner[0])
        axes.text(*place, str(core), ha="center", va="center_baseline", fontsize=7)


def _patches(cores: Array, room: tuple[int, int]) -> Iterator[tuple[int, tuple[float, float]]]:
    """The middle of each core's first patch of one colour, if a number fits there."""
    height, width = cores.shape
    for core, first in zip(*np.unique(cores, return_index=True)):
        top, left = divmod(int(first), width)
        across = int(np.argmin(np.append(cores[top, left:] == core, False)))
        down = int(np.argmin(np.append(cores[top:, left + across // 2] == core, False)))
        # The numbers of thin bands take turns along them, so that they do not collide.
        turn = (core % _TURNS + 0.5) / _TURNS
        if core < 0:
            continue
        if down >= room[0] and across >= room[1]:
            yield int(core), (top + down / 2, left + across / 2)
        elif 2 * down >= room[0] and across >= _TURNS * room[1]:
            yield int(core), (top + down / 2, left + across * turn)
        elif 3 * across >= room[1] and down == height:
            yield int(core), (down * (core % 4 + 0.5) / 4, left + across / 2)


def memory(study: Study) -> Iterator[Picture]:
    tiling = study.tiling
    memories = [each for each in MEMORIES if used_bytes(tiling, each)]
    if not memories:
        return
    figure = new_figure(0.55 + 0.5 * len(memories))
    axes = figure.subplots()
    titles = []
    for row, name in enumerate(memories):
        room, start = tiling.hw.capacity(name), 0.0
        titles.append(f"{name.upper()}\n{room / 1024:g} KiB")
        axes.barh(row, 100, 0.75, color="#f2f2f2", edgecolor="#bbbbbb")
        for number, buffer in enumerate(b for b in tiling.buffers if b.memory == name):
            share, colour = 100 * buffer.bytes / room, _PALETTE[(10 + number) % len(_PALETTE)]
            copies: Any = [(start + copy * share, share) for copy in range(min(buffer.count, 64))]
            axes.broken_barh(copies, (row - 0.375, 0.75), facecolor=colour, edgecolor="white")
            text, whole = label(buffer.name), share * buffer.count
            text += f" x {buffer.count}" * (buffer.count > 1)
            if whole / 100 * WIDTH > 0.075 * len(text):
                axes.text(start + whole / 2, row, text, ha="center", va="center", fontsize=8)
            start += whole
    axes.set_yticks(range(len(memories)), titles)
    axes.set(xlim=(0, 100), xlabel="% of the memory")
    axes.invert_yaxis()
    yield Picture("memory", "The on-chip memories of one core. Grey is unused.", svg_of(figure))
