"""Pictures of when things happen: buffers' lifetimes, the pipes, and the roofline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from tilecore.cost.timeline import Span
from tilecore.cost.work import cube_step_cycles
from tilecore.report.canvas import PIPE_COLOURS, label, new_figure, svg_of
from tilecore.report.document import Picture
from tilecore.report.study import Study
from tilecore.values.arith import product
from tilecore.values.dtypes import itemsize

_STEPS_SHOWN = 60
_BUFFERS_SHOWN = 24


def lifetimes(study: Study) -> Iterator[Picture]:
    spans = [span for span in study.timeline.spans if not span.unit][:_STEPS_SHOWN]
    uses: dict[str, list[tuple[int, str, bool, bool]]] = defaultdict(list)
    for number, span in enumerate(spans, 1):
        reads = {(r.memory, r.buffer) for r in span.step.reads}
        writes = {(r.memory, r.buffer) for r in span.step.writes}
        for key in sorted(reads | writes):
            uses[f"{key[0].upper()} {label(key[1])}"].append(
                (number, span.pipe, key in reads, key in writes)
            )
    names = list(uses)[:_BUFFERS_SHOWN]
    if not names:
        return
    figure = new_figure(1.0 + 0.24 * len(names))
    axes = figure.subplots()
    for row, name in enumerate(names):
        axes.broken_barh(_lives(uses[name]), (row - 0.3, 0.6), color="#e3e3e3")
        numbers, pipes, _, written = zip(*uses[name])
        edges = [PIPE_COLOURS[pipe] for pipe in pipes]
        faces = [colour if writes else "white" for colour, writes in zip(edges, written)]
        axes.scatter(numbers, [row] * len(numbers), 26, facecolors=faces, edgecolors=edges)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="step")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    used = [pipe for pipe in PIPE_COLOURS if any(span.pipe == pipe for span in spans)]
    keys = [Line2D([], [], marker="o", ls="", color=PIPE_COLOURS[pipe]) for pipe in used]
    figure.legend(keys, used, loc="outside upper right", ncols=len(used))
    caption = (
        f"Buffer lifetimes over the first {len(spans)} steps of core {study.timeline.core}. "
        "A full dot writes, and a hollow one reads."
    )
    yield Picture("lifetimes", caption, svg_of(figure))


def _lives(uses: Sequence[tuple[int, str, bool, bool]]) -> list[tuple[float, float]]:
    """Each life's start and length. One begins where a buffer that was read is overwritten."""
    lives: list[list[int]] = []
    was_read = True
    for number, _, reads, _ in uses:
        if not lives or (was_read and not reads):
            lives.append([number, number])
        lives[-1][1], was_read = number, reads
    return [(first - 0.4, last - first + 0.8) for first, last in lives]


def pipes(study: Study) -> Iterator[Picture]:
    timeline = study.timeline
    lanes: dict[str, list[Span]] = defaultdict(list)
    order = list(PIPE_COLOURS)
    for span in sorted(
        timeline.spans, key=lambda s: (-1 if s.unit is None else s.unit, order.index(s.pipe))
    ):
        lanes[span.lane].append(span)
    if not lanes:
        return
    figure = new_figure(0.75 + 0.3 * len(lanes))
    axes = figure.subplots()
    for row, spans in enumerate(lanes.values()):
        bars = [(span.start_us, span.duration_us) for span in spans]
        colour = PIPE_COLOURS[spans[0].pipe]
        # Shades alternate, since edges would hide a short step.
        shades = [(colour, 1 - 0.35 * (number % 2)) for number in range(len(bars))]
        axes.broken_barh(bars, (row - 0.35, 0.7), facecolors=shades)
    axes.axvspan(0, study.estimate.launch_us, color="#f2f2f2")
    axes.set_yticks(range(len(lanes)), list(lanes))
    axes.set(xlim=(0, None), ylim=(len(lanes) - 0.4, -0.6), xlabel="estimated time (us)")
    part = "all" if timeline.complete else "the first"
    caption = (
        f"The pipes of core {timeline.core}, the busiest, over {part} {len(timeline.spans)} steps. "
        "Grey is the launch."
    )
    yield Picture("pipes", caption, svg_of(figure))


def _work(study: Study) -> tuple[str, float, float]:
    """What is counted, how many of them the problem has, and the chip's peak each microsecond."""
    hw, shapes, graph = study.tiling.hw, study.shapes, study.origin.problem.graph
    counted = [
        (node, node.op.products(*(shapes[each] for each in node.operands), **node.params))
        for node in graph.anchors
        if node.op.products is not None
    ]
    dtype = graph.inputs[0].dtype
    if counted and study.origin.match.strategy.uses_cube and dtype in hw.cube:
        peak = hw.cube_cores * product(hw.cube[dtype]) / cube_step_cycles(dtype, hw.costs)
        return "multiply-adds", sum(count for _, count in counted), peak * hw.clock_mhz
    elements = sum(count for _, count in counted) + sum(
        product(shapes[node.operands[0] if node.kind == "fold" else node])
        for node in graph.nodes
        if node.kind != "input"
    )
    lanes = hw.vector_cores * hw.vector_bytes / itemsize(dtype) / hw.costs.vector_cycles
    return "operations", elements, lanes * hw.clock_mhz


def roofline(study: Study) -> Iterator[Picture]:
    found, costs = study.estimate, study.tiling.hw.costs
    unit, count, peak = _work(study)
    moved = found.read_bytes + found.written_bytes
    if not count or not moved:
        return
    figure = new_figure(3.0)
    axes = figure.subplots()
    roofs = {"HBM": costs.hbm_gb_per_s * 1e3, "L2": costs.l2_gb_per_s * 1e3}
    marks = [count / moved, *(peak / rate for rate in roofs.values())]
    span = np.sort(np.append(np.geomspace(min(marks) / 8, max(marks) * 8, 50), marks))
    for (name, rate), style in zip(roofs.items(), ("-", "--")):
        axes.loglog(span, np.minimum(span * rate, peak) / 1e6, style, c="#666666", label=name)
    least, us = found.bound_us, found.time_us
    axes.axhline(count / least / 1e6, ls=":", label=f"the problem's bound: {least:,.1f} us")
    axes.plot(count / moved, count / us / 1e6, "o", c="#ee7733", label=f"estimate: {us:,.1f} us")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=f"{unit} for each byte that the cores move", ylabel=f"10^12 {unit} a second")
    axes.legend(loc="lower right")
    caption = "The roofline: the chip's limits from HBM and from L2, and this tiling's estimate."
    yield Picture("roofline", caption, svg_of(figure))
