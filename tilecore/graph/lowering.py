"""An elementwise region as operations on on-chip values, with every cast spelled out."""

from collections.abc import Mapping, Sequence
from functools import partial
from string import Template

import attrs
import numpy as np

from tilecore.graph.graph import Node, Number, region
from tilecore.graph.maps import CAST, WHERE
from tilecore.graph.primitive import Primitive
from tilecore.graph.shifts import FULL_LIKE
from tilecore.values.dtypes import widened

# `np.full_like` on chip, with its value as an operand. `Runner` takes it as `core.fill`.
FILL = Primitive("full_like", lambda x, value: np.full(np.shape(x), value), exact=True)


@attrs.frozen(eq=False)
class Value:
    """A tile-sized value. One with a `leaf` is loaded, or `held` on chip by the kernel."""

    name: str
    dtype: str
    leaf: Node | None = None
    held: bool = False


@attrs.frozen(eq=False)
class Operation:
    op: Primitive  # CAST also stands for a plain copy
    result: Value
    args: tuple[Value | Number, ...]

    @property
    def buffered(self) -> list[Value]:
        """The distinct operands that occupy a buffer."""
        values = (arg for arg in self.args if isinstance(arg, Value) and not arg.held)
        return list(dict.fromkeys(values))


@attrs.frozen
class Lowered:
    operations: tuple[Operation, ...]
    outputs: tuple[Value, ...]  # each is the result of an operation of its own


def on_chip(dtype: str, compute: str) -> str:
    """The dtype that arithmetic on `dtype` runs in, under the `compute` setting."""
    return dtype if compute == "native" else widened(dtype)


def lower(
    outputs: Sequence[Node],
    dtypes: Sequence[str],
    held: Mapping[Node, str],
    compute: str,
    loaded_as: Mapping[Node, str] | None = None,
) -> Lowered:
    leaves, maps = region(outputs, stop=held)
    given = {**(loaded_as or {}), **held}
    values = {n: Value(n.name, given.get(n, n.dtype), n, n in held) for n in leaves}
    operations: list[Operation] = []
    casts: dict[tuple[Value, str], Value] = {}

    def emit(op: Primitive, name: str, dtype: str, args: Sequence[Value | Number]) -> Value:
        operations.append(Operation(op, Value(name, dtype), tuple(args)))
        return operations[-1].result

    def converted(value: Value, dtype: str) -> Value:
        if value.dtype != dtype and (value, dtype) not in casts:
            casts[value, dtype] = emit(CAST, f"{value.name}.{dtype}", dtype, [value])
        return casts.get((value, dtype), value)

    for node in maps:
        if node.op.shape is not None:  # a broadcast, which the loads have already done
            values[node] = values[node.operands[0]]
        elif node.op is CAST:
            values[node] = converted(values[node.operands[0]], node.dtype)
        else:
            wanted = [on_chip(node.operand_dtype or node.dtype, compute)] * len(node.args)
            if node.op is WHERE:
                wanted[0] = "bool"
            args = [
                converted(values[arg], dtype) if isinstance(arg, Node) else arg
                for arg, dtype in zip(node.args, wanted)
            ]
            op = node.op
            if op is FULL_LIKE:
                op, args = FILL, [*args, op.reference(0, **node.params).item()]
            elif node.params:
                calls = op.ascendc and Template(op.ascendc).safe_substitute(node.params)
                reference = partial(op.reference, **node.params)
                op = attrs.evolve(op, reference=reference, ascendc=calls)
            values[node] = emit(op, node.name, on_chip(node.dtype, compute), args)

    results: list[Value] = []
    for node, dtype in zip(outputs, dtypes):
        value = converted(values[node], dtype)
        if value.leaf is not None or value in results:
            value = emit(CAST, f"{value.name}.copy", dtype, [value])
        results.append(value)
    return Lowered(tuple(operations), tuple(results))
