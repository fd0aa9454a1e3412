"""From a graph to sweeps: the scheduler orders each region, and regions share their values."""

from collections.abc import Mapping, Sequence

from tilecore.plugin import (
    COMBINE,
    FusedRegion,
    Graph,
    Hardware,
    Node,
    Primitive,
    Switches,
    fuse,
    itemsize,
    on_chip,
    region,
    scratch_bytes,
    widened,
)
from tilecore.strategies.rowwise.axes import Alignment
from tilecore.strategies.rowwise.levels import fold_levels, folds_a_row, online_leaders
from tilecore.strategies.rowwise.steps import (
    ROWS,
    TILE,
    Fold,
    Map,
    Step,
    Store,
    Sweep,
    Value,
    reads,
    touched,
)

# A later region may need the addend that a fused multiply-add would overwrite.
_SWITCHES = Switches(mul_add=False)


def _same(fold: Node) -> object:
    """What two folds have in common if they differ only in keepdims."""
    return fold.op, fold.operands


class Compiler:
    """Makes the sweeps of one graph, and counts the buffers that they need.

    If `staged`, nothing but a copy touches a tile that is loaded or stored, so that copy can
    transpose it.
    """

    def __init__(
        self, graph: Graph, hw: Hardware, alignment: Alignment, compute: str, staged: bool
    ) -> None:
        self._graph, self._alignment, self._compute = graph, alignment, compute
        self._hw, self._staged = hw, staged
        self._folds: dict[object, Fold] = {}
        self._steps: list[Step] = []
        self._known: dict[str, Value] = {}
        self._homes: dict[Value, str] = {}
        self.inputs = {
            node: Value(
                node.name,
                node.dtype,
                frozenset([node.name]),
                node in alignment.per_row,
                (node.name,),
            )
            for node in graph.inputs
            if node in alignment.drops
        }
        names = graph.output_names
        self.outputs = [
            f"{name}#{names[:at].count(name)}" if names.count(name) > 1 else name
            for at, name in enumerate(names)
        ]
        # The inputs that each fold's terms are made of. Between them they must span a row.
        self.feeds = [
            frozenset(leaf.name for leaf in region(fold.operands)[0] if leaf.kind == "input")
            for fold in graph.anchors
            if fold in alignment.drops and folds_a_row(fold, alignment)
        ]
        self._regions: list[FusedRegion] = []
        self.temps: list[int] = []  # element bytes of each buffer for tile-sized values
        self.statistics: dict[str, int] = {}  # and of the buffer of each per-row value

    def resident(self) -> tuple[Sweep, ...]:
        """One sweep, in which nothing is loaded or computed twice."""
        for level in fold_levels(self._graph, self._alignment, {}):
            self._add_folds(level, {})
        self._add_outputs()
        return (self._finish(hoist=False),)

    def streamed(self) -> tuple[Sweep, ...]:
        """A sweep for each level of folds, and one for the outputs."""
        leaders, sweeps = online_leaders(self._graph, self._alignment), []
        for level in fold_levels(self._graph, self._alignment, leaders):
            self._add_folds([node for node in level if node not in leaders], leaders)
            self._add_folds([node for node in level if node in leaders], leaders)
            sweeps.append(self._finish(hoist=True))
        self._add_outputs()
        return (*sweeps, self._finish(hoist=True))

    def scratch_bytes(self, tight: bool) -> int:
        """What the steps of its sweeps need."""
        hw, how = self._hw, {"staged": True, "tight": tight}
        sizes = [each.with_scratch(hw, **how).scratch_bytes for each in self._regions]
        for fold in self._folds.values():
            combine, dtype = COMBINE[fold.kind], fold.result.dtype
            sizes.append(scratch_bytes(hw, combine, dtype=dtype, **how))
        return max(sizes)

    def _add_folds(self, nodes: Sequence[Node], leaders: dict[Node, Node]) -> None:
        for node in nodes:
            if _same(node) in self._folds:
                continue
            dtype = on_chip(node.operand_dtype or node.dtype, self._compute)
            (operand,) = self._region({node.operands[0]: dtype}, self._compute)
            result = Value(node.name, widened(node.dtype), frozenset([ROWS]), per_row=True)
            leader = self._folds[_same(leaders[node])] if node in leaders else None
            leads = _same(node) in map(_same, leaders.values())
            fold = self._folds[_same(node)] = Fold(node.op.name, result, operand, leads, leader)
            self._steps.append(fold)

    def _add_outputs(self) -> None:
        outputs = self._graph.outputs
        values = self._region({}, self._compute)
        for name, node, value in zip(self.outputs, outputs, values):
            per_row = node in self._alignment.per_row
            makers = [step for step in self._steps if isinstance(step, Map)]
            maker = next((step for step in makers if step.result is value), None)
            in_place = value.per_row == per_row and (per_row or not self._staged)
            if maker is None or value in self._homes or not in_place:
                maker = Map(
                    None, Value(name, node.dtype, value.like, per_row, value.terms), (value,)
                )
                self._steps.append(maker)
            self._homes[maker.result] = name
            self._steps.insert(self._steps.index(maker) + 1, Store(name, maker.result))

    def _per_row(self, node: Node) -> Value:
        """A per-row value. It is computed in float32, whatever the `compute` setting."""
        if node in self.inputs:
            return self.inputs[node]
        if _same(node) in self._folds:
            return self._folds[_same(node)].result
        if node.kind == "fold":
            return self._region({node.operands[0]: widened(node.dtype)}, "float32")[0]
        return self._region({node: widened(node.dtype)}, "float32", within_rows=True)[0]

    def _region(
        self, ends: Mapping[Node, str], compute: str, within_rows: bool = False
    ) -> list[Value]:
        """Add the steps that compute `ends`, or else the outputs, unless this sweep has them."""
        nodes = list(ends) or self._graph.outputs
        leaves, _ = region(nodes, () if within_rows else self._alignment.per_row)
        held = {leaf: self._per_row(leaf) for leaf in leaves if leaf in self._alignment.per_row}
        fused = fuse(
            self._graph,
            self._hw,
            compute,
            results=ends,
            held={leaf: value.dtype for leaf, value in held.items()},
            expand=False,
            switches=_SWITCHES,
        )
        self._regions.append(fused)
        assert fused.program is not None
        places: dict[object, Value] = dict(held.items())
        results = {}
        for step in fused.program.instructions:
            if step.leaf is not None:
                places[step.slot] = self._loaded(step.leaf)
            elif step.op is None:
                results[step.port] = places[step.slot]
            else:
                args = tuple(
                    arg if isinstance(arg, int | float | complex) else places[arg]
                    for arg in step.args
                )
                op = None if step.op.name == "cast" else step.op
                if op is None and isinstance(args[0], Value) and args[0].dtype == step.slot.dtype:
                    places[step.slot] = args[0]
                else:
                    places[step.slot] = self._map(step.value, step.slot.dtype, op, args)
        return [results[port] for port in range(len(nodes))]

    def _loaded(self, node: Node) -> Value:
        value = self.inputs[node]
        if not self._staged:
            return value
        return self._map(f"{node.name} staged", on_chip(node.dtype, self._compute), None, (value,))

    def _map(
        self, name: str, dtype: str, op: Primitive | None, args: tuple[Value | complex, ...]
    ) -> Value:
        if name not in self._known:
            values = [arg for arg in args if isinstance(arg, Value)]
            per_row = all(value.per_row for value in values)
            like = frozenset[str]().union(*(value.like for value in values))
            if per_row:
                like = frozenset([ROWS])
            elif TILE in like or any(like >= feed for feed in self.feeds):
                like = frozenset([TILE])
            terms = tuple(dict.fromkeys(term for value in values for term in value.terms))
            self._known[name] = Value(name, dtype, like, per_row, terms)
            self._steps.append(Map(op, self._known[name], args))
        return self._known[name]

    def _finish(self, hoist: bool) -> Sweep:
        steps, homes = self._steps, self._homes
        self._steps, self._known, self._homes = [], {}, {}
        by_chunk: set[Value] = set()
        before: list[Step] = []
        body: list[Step] = []
        for step in steps:
            varies = any(not value.per_row or value in by_chunk for value in touched(step))
            (body if varies or not hoist else before).append(step)
            if varies and not isinstance(step, Store):
                by_chunk.add(step.result)
        homes |= {value: value.name for value in self.inputs.values()}
        self._assign(before + body, homes)
        used = {value for step in steps for value in reads(step)}
        inputs = tuple(value.name for value in self.inputs.values() if value in used)
        folds = tuple(step for step in steps if isinstance(step, Fold))
        return Sweep(inputs, tuple(before), tuple(body), folds, homes)

    def _assign(self, steps: Sequence[Step], homes: dict[Value, str]) -> None:
        """Give each value a buffer: one of its own if it is per-row, else any that is free."""
        last_use = {value: step for step in steps for value in reads(step)}
        taken: dict[Value, int] = {}
        for step in steps:
            dying = [v for v in dict.fromkeys(reads(step)) if v in taken and last_use[v] is step]
            for value in touched(step):
                if value in homes:
                    continue
                if value.per_row:
                    homes[value] = f"row {value.name}"
                    self.statistics[homes[value]] = itemsize(value.dtype)
                else:
                    taken[value] = self._temp(value, dying, taken)
                    homes[value] = f"temp {taken[value]}"
            for value in dying:
                del taken[value]

    def _temp(self, value: Value, dying: list[Value], taken: dict[Value, int]) -> int:
        width = itemsize(value.dtype)
        for source in dying:
            if source.like == value.like and itemsize(source.dtype) == width:
                return taken[source]
        free = [index for index in range(len(self.temps)) if index not in taken.values()]
        if not free:
            self.temps.append(width)
            return len(self.temps) - 1
        index = min(free, key=lambda index: abs(self.temps[index] - width))
        self.temps[index] = max(self.temps[index], width)
        return index
