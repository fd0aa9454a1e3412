"""The values that integer inputs may hold, so that the indices made of them are in range."""

from collections.abc import Iterator, Mapping

from tilecore.graph.forms import VIEWS
from tilecore.graph.graph import Graph, Node, needed_by
from tilecore.graph.indexing import TAKE, indexed_rows
from tilecore.graph.maps import CAST, WHERE
from tilecore.graph.reference import Evaluation
from tilecore.graph.structural import BROADCAST, BROADCAST_LIKE
from tilecore.values.dtypes import kind_of
from tilecore.values.shapes import Shape

Range = tuple[int, int]  # the lowest and the highest
_ANY = 2**63
_SAME_VALUES = VIEWS | {CAST, BROADCAST, BROADCAST_LIKE}


def index_ranges(graph: Graph, shapes: Mapping[Node, Shape]) -> dict[Node, Range]:
    """For each input that indices come from. Work that this cannot undo sets no range."""
    found: dict[Node, Range] = {}
    for node in reversed(graph.nodes):
        wishes = list(_of_operands(graph, node, *found[node])) if node in found else []
        if (rows := indexed_rows(node, shapes)) is not None:
            wishes.append((node.operands[1], (-rows, rows - 1)))
        for operand, (low, high) in wishes:
            if kind_of(operand.dtype) == "int":
                before = found.get(operand, (low, high))
                found[operand] = max(low, before[0]), min(high, before[1])
    return {node: found[node] for node in graph.inputs if node in found}


def _of_operands(graph: Graph, node: Node, low: int, high: int) -> Iterator[tuple[Node, Range]]:
    name = node.op.name
    if node.op in _SAME_VALUES or name in ("maximum", "minimum", "max", "min", "sort"):
        yield from ((each, (low, high)) for each in node.sources)
    elif node.op is TAKE:
        yield node.operands[0], (low, high)
    elif node.op is WHERE:
        condition, *choices = node.args
        if isinstance(choices[1], int) and not low <= choices[1] <= high:
            tests = list(_to_hold(condition))
            yield from tests
            yield from ((each, (low, high)) for each, _ in tests if each is choices[0])
        else:
            yield from ((each, (low, high)) for each in choices if isinstance(each, Node))
    elif name in ("negative", "absolute"):
        yield node.operands[0], (-high, high if name == "absolute" else -low)
    elif name in ("add", "subtract", "multiply", "floor_divide", "right_shift"):
        yield from _of_arithmetic(graph, node, low, high)


def _of_arithmetic(graph: Graph, node: Node, low: int, high: int) -> Iterator[tuple[Node, Range]]:
    name, known = node.op.name, [_constant_range(graph, arg) for arg in node.args]
    free = [arg for arg, span in zip(node.args, known) if not span and isinstance(arg, Node)]
    if len(free) != 1:
        most = int(max(high, 0) ** 0.5) if name == "multiply" else high // 2
        yield from ((each, (0, most)) for each in free if name in ("add", "subtract", "multiply"))
        return
    ((least, most),), (operand,) = filter(None, known), free
    if name == "add":
        yield operand, (low - least, high - most)
    elif name == "subtract":
        yield operand, (most - high, least - low) if known[0] else (low + most, high + least)
    elif name == "multiply" and (by := max(most, -least)):
        yield operand, (-(-low // by), high // by) if least >= 0 else (0, min(high, -low) // by)
    elif known[1] and least > 0:
        by = 2**least if name == "right_shift" else least
        yield operand, (low * by, high * by + by - 1)


def _to_hold(condition: object) -> Iterator[tuple[Node, Range]]:
    """The ranges in which the tracer's own tests of an index pass."""
    if not isinstance(condition, Node):
        return
    if condition.op.name == "logical_and":
        for each in condition.operands:
            yield from _to_hold(each)
    elif condition.op.name in ("less", "greater_equal"):
        value, bound = condition.args
        if isinstance(value, Node) and isinstance(bound, int):
            yield value, (-_ANY, bound - 1) if condition.op.name == "less" else (bound, _ANY)


def _constant_range(graph: Graph, arg: object) -> Range | None:
    """Of a number, or of a value that no input goes into."""
    if not isinstance(arg, Node):
        return (arg, arg) if isinstance(arg, int) else None
    needed = needed_by([arg], graph.nodes)
    if not needed.isdisjoint(graph.inputs):
        return None
    own = Graph(tuple(node for node in graph.nodes if node in needed), (), (arg,))
    values = Evaluation().outputs(own, [])[0].value
    return (int(values.min()), int(values.max())) if values.size else (0, 0)
