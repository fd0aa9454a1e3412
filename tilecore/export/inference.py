"""A graph's shape rules, as a short program that gives the outputs' shapes."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import attrs

from tilecore.export import cpp, launch
from tilecore.export.freedom import Freedom, as_list
from tilecore.export.translate.calls import call
from tilecore.export.translate.expressions import Known
from tilecore.export.translate.source import source_of
from tilecore.export.translate.types import BOOL, INT, INTS, Code, ListOf, Unsupported, written
from tilecore.export.translate.unit import Unit
from tilecore.graph.graph import Graph, Node
from tilecore.graph.shifts import CROP, PAD
from tilecore.graph.structural import BROADCAST_LIKE


def _identity(rule: Any) -> Any:
    """An operator that defines a rule inside itself makes a new function at each trace."""
    if not inspect.isfunction(rule):
        return rule
    cells = [cell.cell_contents for cell in rule.__closure__ or ()]
    return rule.__code__, repr((cells, rule.__defaults__, rule.__kwdefaults__))


@attrs.frozen
class Given:
    """A parameter that is known only at launch."""

    code: Code


@attrs.frozen
class Trailing:
    """Widths that lack the leading zeros, and so suit any rank."""

    widths: tuple[tuple[int, int], ...]


@attrs.frozen
class Step:
    """Operands count the inputs, then the steps. Without a rule, they broadcast."""

    rule: Callable[..., Any] | None = attrs.field(eq=_identity)
    operands: tuple[int, ...]
    bound: tuple[Any, ...] = ()  # arguments before the shapes
    params: tuple[tuple[str, Any], ...] = ()
    is_check: bool = False


@attrs.frozen
class ShapeProgram:
    inputs: int
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]


def shape_program(
    graph: Graph, freedom: Freedom, traits: launch.Traits, values: Mapping[str, Any]
) -> ShapeProgram:
    """A run of elementwise operations is one broadcast of all that enters it."""
    if graph.unit_axes:
        raise Unsupported("some calls add axes to an input")
    count = len(graph.inputs)
    steps: dict[Step, int] = {}
    parts = {node: frozenset([at]) for at, node in enumerate(graph.inputs)}

    def place(step: Step) -> int:
        return steps.setdefault(step, count + len(steps))

    def shape_of(node: Node) -> int:
        return (
            min(parts[node])
            if len(parts[node]) == 1
            else place(Step(None, tuple(sorted(parts[node]))))
        )

    def symbolic(node: Node, name: str, value: Any) -> Any:
        if inspect.isfunction(node.op.shape) and not source_of(node.op.shape).reads(name):
            return Known(None)
        if node.kind == "fold" and name == "axes" and value == tuple(traits.axes):
            return Given(Code("traits.axes", INTS))
        if name == "axis" and [value] == traits.axes:
            return Given(Code("traits.axes[0]", INT))
        if name in freedom.flags and value is values[name]:
            return Given(Code(f"request.attrs.{cpp.identifier(name)}", BOOL))
        if freedom.target and name == "shape" and value == as_list(values[freedom.target]):
            return Given(Code(f"request.attrs.{cpp.identifier(freedom.target)}", INTS))
        if node.op in (PAD, CROP) and name == "widths":
            return Trailing(value[next(at for at, pair in enumerate(value) if any(pair)) :])
        return value

    for rule, nodes in graph.rules:
        function, bound, named = _unwrapped(rule)
        place(Step(function, tuple(map(shape_of, nodes)), bound, tuple(named.items()), True))
    for node in graph.nodes[count:]:
        if node.op.shape is None or node.op is BROADCAST_LIKE:
            parts[node] = frozenset().union(*(parts[each] for each in node.operands))
            continue
        function, bound, named = _unwrapped(node.op.shape)
        named |= {name: symbolic(node, name, value) for name, value in node.params.items()}
        step = Step(function, tuple(map(shape_of, node.operands)), bound, tuple(named.items()))
        parts[node] = frozenset([place(step)])
    outputs = tuple(map(shape_of, graph.outputs))
    return ShapeProgram(count, tuple(steps), outputs)


def _unwrapped(rule: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    is_partial = isinstance(rule, partial)
    return (rule.func, rule.args, dict(rule.keywords)) if is_partial else (rule, (), {})


def program_lines(unit: Unit, program: ShapeProgram) -> list[str]:
    """Statements that append the outputs to `shapes`."""
    shapes = [Code(f"shapes.inputs[{at}]", INTS) for at in range(program.inputs)]
    lines = []
    for number, step in enumerate(program.steps):
        operands = [shapes[at] for at in step.operands]
        if step.rule is None:
            every = step.operands == tuple(range(program.inputs))
            listed = (
                Code("shapes.inputs", ListOf(INTS)) if every else written(ListOf(INTS), operands)
            )
            code = call(unit, launch.common_shape, listed)
        else:
            named = {name: _argument(unit, x, operands[0]) for name, x in step.params}
            code = call(unit, step.rule, *map(unit.literal, step.bound), *operands, **named)
            code = code if step.is_check else call(unit, launch.checked_shape, code)
        shapes.append(Code(f"shape{number}", INTS))
        lines.append(
            f"{code.text};" if step.is_check else f"const Ints shape{number} = {code.text};"
        )
    return [*lines, *(f"shapes.outputs.Append({shapes[at].text});" for at in program.outputs)]


def _argument(unit: Unit, value: Any, operand: Code) -> Code | Known:
    if isinstance(value, Known):
        return value
    if isinstance(value, Trailing):
        pairs = unit.type_of(list[tuple[int, int]])
        return call(unit, launch.on_last_axes, operand, unit.literal(value.widths, pairs))
    return value.code if isinstance(value, Given) else unit.literal(value)
