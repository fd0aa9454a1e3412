"""A graph of pads, slices and maps, as stages that each fill one window in UB.

An input, or a value that is padded or sliced, becomes a stage. Later stages read it through taps:
views of its window, each at a fixed shift. Pairs are (rows, columns) throughout.
"""

from collections.abc import Sequence

import attrs

from tilecore.plugin import Decline, FusedRegion, Graph, Hardware, Node, fuse, on_chip, region
from tilecore.strategies.matching import anchor_names

Pair = tuple[int, int]
AXES = (0, 1)


@attrs.frozen
class Border:
    """How `np.pad` continues a value past its ends, along the `axes` that it pads."""

    mode: str
    value: complex
    axes: tuple[int, ...]


@attrs.frozen
class Reach:
    """Along one axis, output `i` needs elements `i + low` to `i + high` of a value.

    The value is longer than the output by `extra`.
    """

    low: int
    high: int
    extra: int

    def shifted(self, shift: int, growth: int) -> "Reach":
        return Reach(self.low + shift, self.high + shift, self.extra + growth)

    def joined(self, other: "Reach") -> "Reach":
        if self.extra != other.extra:
            raise Decline(
                f"it needs slices of one size, but two differ by {abs(self.extra - other.extra)}"
            )
        return Reach(min(self.low, other.low), max(self.high, other.high), self.extra)

    def with_origins(self, mode: str) -> "Reach":
        """With the elements that a border in this mode copies from."""
        low, high = min(self.low, self.extra), max(self.high, 0)
        if mode != "edge":
            low, high = min(low, 2 * self.extra - self.high), max(high, -self.low)
        return Reach(low, high, self.extra)


@attrs.frozen
class Tap:
    """Element `i` of `leaf` is element `i + shift` of `source`, continued by `border`."""

    leaf: Node
    source: Node
    border: Border | None
    shift: Pair
    growth: Pair  # how much longer the source is


@attrs.frozen
class Stage:
    """`nodes` over `reach`: an input that is loaded, or what `work` computes from `taps`."""

    nodes: tuple[Node, ...]
    border: Border | None
    reach: tuple[Reach, ...]
    work: FusedRegion | None = None
    taps: tuple[Tap, ...] = ()
    scalars: tuple[Node, ...] = ()  # single elements, which are kept in registers


def stages_of(graph: Graph, hw: Hardware, compute: str) -> list[Stage]:
    """The stages in the order that they run. The last one computes the outputs."""
    if not graph.anchors or any(n.op.name not in ("pad", "crop", "element") for n in graph.anchors):
        raise Decline(
            f"it supports pads and slices, and this graph has {anchor_names(graph)}",
            kind="unrelated",
        )
    taps = {node: _tap(node) for node in graph.anchors if node.op.name != "element"}
    has_images = not all(node.single for node in graph.inputs)
    scalars = {n for n in graph.inputs if not n.rank or (n.single and has_images)}
    scalars |= {_element(node) for node in graph.anchors if node.op.name == "element"}
    # A value that is padded lends that window to those who read only its inside.
    borders: dict[Node, Border | None] = {}
    for tap in taps.values():
        borders[tap.source] = borders.get(tap.source) or tap.border
    wanted: dict[Node, dict[Border | None, tuple[Reach, ...]]] = {}

    def computed(nodes: Sequence[Node], border: Border | None, reach: Sequence[Reach]) -> Stage:
        leaves, _ = region(nodes, stop=borders.keys() - set(nodes))
        own = []
        for leaf in leaves:
            if leaf not in scalars:
                tap = taps.get(leaf, Tap(leaf, leaf, None, (0, 0), (0, 0)))
                own.append(attrs.evolve(tap, border=tap.border or borders.get(tap.source)))
                _want(wanted.setdefault(tap.source, {}), own[-1], reach)
        if not own:
            raise Decline(f"{nodes[0]} is a single element, and it cannot broadcast that")
        held = {leaf: on_chip(leaf.dtype, compute) for leaf in leaves}
        results = {node: on_chip(node.dtype, compute) for node in nodes} if stages else None
        work = fuse(graph, hw, compute, results=results, held=held)
        used = tuple(leaf for leaf in leaves if leaf in scalars)
        return Stage(tuple(nodes), border, tuple(reach), work, tuple(own), used)

    stages: list[Stage] = []
    stages.append(computed(graph.outputs, None, [Reach(0, 0, 0)] * 2))
    for node in reversed(graph.nodes):
        if node in wanted and node.rank != graph.outputs[0].rank:
            raise Decline(f"it cannot broadcast {node.rank} axes to {graph.outputs[0].rank}")
        for border, reach in wanted.get(node, {}).items():
            if border is not None and border.mode != "constant":
                reach = tuple(
                    r.with_origins(border.mode) if a in border.axes else r
                    for a, r in enumerate(reach)
                )
            loaded = node.kind == "input"
            stages.append(
                Stage((node,), border, reach) if loaded else computed([node], border, reach)
            )
    return stages[::-1]


def periodic_axes(graph: Graph, stages: Sequence[Stage]) -> tuple[int, ...]:
    """The axes that wrap around. Wrapping the loads serves every stage, if nothing else pads."""
    pads = [node for node in graph.anchors if node.op.name == "pad"]
    found = []
    for axis in AXES:
        along = [node for node in pads if any(_widths(node)[axis])]
        if any(node.params["mode"] == "wrap" for node in along):
            if any(node.params["mode"] != "wrap" for node in along):
                raise Decline("it cannot both wrap an axis around and pad it in another mode")
            extras = _extras(graph, axis)
            periods = {extras[node.operands[0]] for node in along}
            periods |= {stage.reach[axis].extra for stage in stages if stage.work is None}
            if len(periods) > 1:
                raise Decline("it wraps around only values that are as long as the inputs")
            found.append(axis)
    return tuple(found)


def _extras(graph: Graph, axis: int) -> dict[Node, int]:
    """How much longer than the outputs each value is."""
    extras = dict.fromkeys(graph.outputs, 0)
    for node in reversed(graph.nodes):
        if node in extras and node.op.name != "element":
            growth = sum(_cuts(node)[axis]) if node.kind == "other" else 0
            extras.update(dict.fromkeys(node.sources, extras[node] + growth))
    return extras


def _want(
    windows: dict[Border | None, tuple[Reach, ...]], tap: Tap, reach: Sequence[Reach]
) -> None:
    needed = tuple(map(Reach.shifted, reach, tap.shift, tap.growth))
    windows[tap.border] = tuple(map(Reach.joined, needed, windows.get(tap.border, needed)))


def _tap(leaf: Node) -> Tap:
    """Follow slices down to the value that they cut, or to the first pad that has a border."""
    node, border, shift, growth = leaf, None, [0, 0], [0, 0]
    while border is None and node.op.name in ("crop", "pad"):
        cuts = _cuts(node)
        for axis, (before, after) in enumerate(cuts):
            shift[axis] += before
            growth[axis] += before + after
        if node.op.name == "pad" and node.params["mode"] != "wrap":
            axes = tuple(axis for axis in AXES if any(cuts[axis]))
            border = Border(node.params["mode"], node.params["value"], axes)
        (node,) = node.operands
    return Tap(leaf, node, border, (shift[0], shift[1]), (growth[0], growth[1]))


def _cuts(node: Node) -> list[Pair]:
    """What a slice takes off each end of the two axes. A pad takes off less than nothing."""
    sign = -1 if node.op.name == "pad" else 1
    return [(sign * before, sign * after) for before, after in _widths(node)]


def _widths(node: Node) -> Sequence[Pair]:
    widths: tuple[Pair, ...] = ((0, 0), *node.params["widths"])
    for axis, pair in enumerate(widths[1:-2]):
        if any(pair):
            raise Decline(
                f"it shifts along the last two axes only, but axis {axis} of {node.rank} is "
                f"{'padded' if node.op.name == 'pad' else 'sliced'}"
            )
    return widths[-2:]


def _element(node: Node) -> Node:
    if node.operands[0].kind != "input":
        raise Decline("it takes single elements from inputs only, not from computed values")
    return node
