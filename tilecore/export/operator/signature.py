"""An operator as CANN sees it: its names, its columns of dtypes, and its attributes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from tilecore.emulator.codes import NAMES, VENDOR_DTYPES
from tilecore.export import cpp
from tilecore.export.planner.types import BOOL, FLOAT, INT, TEXT, ListOf, Maybe, Type
from tilecore.export.request import Request
from tilecore.export.samples import Call
from tilecore.export.variants.free import as_list
from tilecore.graph.graph import Graph
from tilecore.graph.in_place import updated_inputs
from tilecore.graph.operator import REQUIRED, Operator
from tilecore.values.errors import InputError, brief

Dtypes = tuple[str | None, ...]

_KINDS = {BOOL.cpp: "Bool", INT.cpp: "Int", FLOAT.cpp: "Float", TEXT.cpp: "String"}
_C_TYPES = {"Bool": "bool", "Int": "int64_t", "Float": "float", "String": "std::string"}
_ENTRY_NAMES = ("workspace", "tiling", "pipe", "op", "data", "half", "KERNEL", "staged", "tiles")


def vendor_dtype(dtype: str) -> str:
    return f"DT_{VENDOR_DTYPES[NAMES.index(dtype)]}"


def stem_of(op: Operator) -> str:
    """Of its folder, its files and its entry."""
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", op.name).strip("_")
    stem = re.sub(r"_+", "_", cpp.identifier(words or "x")).lower().lstrip("_")
    return f"{stem.rstrip('_')}_op" if stem.endswith("_") or stem == "main" else stem


@attrs.frozen
class Parameter:
    name: str
    dtypes: tuple[str, ...]  # by column
    is_optional: bool = False
    same_as: str = ""  # an output that is declared under an input's name is that input's memory

    @property
    def vendor_dtypes(self) -> list[str]:
        return [*map(vendor_dtype, self.dtypes)]


@attrs.frozen
class Attribute:
    """`kind` is as OpAttrDef spells it. None is an empty list, or empty text."""

    name: str
    kind: str
    default: Any  # or REQUIRED
    held: Type  # in the planners' request

    @property
    def member(self) -> str:
        return cpp.identifier(self.name)

    @property
    def is_required(self) -> bool:
        return self.default is REQUIRED

    @property
    def c_type(self) -> str:
        text = _C_TYPES[self.kind.replace("List", "")]
        return "std::vector<" * self.kind.count("List") + text + ">" * self.kind.count("List")

    def literal(self, value: Any) -> str:
        """Raises ValueError if the attribute cannot have this value."""
        return _literal(self.kind, value, isinstance(self.held, Maybe))

    def reading(self, pointer: str) -> list[str]:
        """The lines that set it in `request`."""
        place, is_maybe = f"request.attrs.{self.member}", isinstance(self.held, Maybe)
        is_list = isinstance(self.held.item if isinstance(self.held, Maybe) else self.held, ListOf)
        if self.kind == "String":
            value, present = pointer, f"*{pointer} != 0"
        elif not self.kind.startswith("List"):
            return [f"{place} = {'Ints{*' + pointer + '}' if is_list else '*' + pointer};"]
        else:
            value, present = (
                f"ItemsOf({pointer}){'' if is_list else '[0]'}",
                f"{pointer}->GetSize() > 0",
            )
        if not is_maybe:
            return [f"{place} = {value};"]
        reason = cpp.string(f"{self.name} takes one number")
        single = f"Require({pointer}->GetSize() < 2, Status::kBadAttribute, {reason});"
        checks = [single] * (self.kind != "String" and not is_list)
        return [*checks, f"{place}.reset();", f"if ({present}) {place} = {value};"]

    @property
    def getter(self) -> str:
        return "GetStr" if self.kind == "String" else f"Get{self.kind}"


def _literal(kind: str, value: Any, may_be_none: bool = False) -> str:
    if kind.startswith("List"):
        return f"{{{', '.join(_literal(kind[4:], each) for each in as_list(value))}}}"
    if kind == "String" and (isinstance(value, str) or (value is None and may_be_none)):
        return cpp.string(value or "")
    if kind == "Float" and isinstance(value, int | float):
        text = cpp.number(float(value))
        return f"{text}f" if text[-1].isdigit() else f"static_cast<float>({text})"
    if kind in ("Bool", "Int") and isinstance(value, int):
        return cpp.number(bool(value) if kind == "Bool" else int(value))
    raise ValueError(value)


def is_one_axis(name: str, cases: Sequence[Call]) -> bool:
    """Whether the OpDef has this attribute as an integer, so that no call can give a list."""
    values = [cases[0].op.defaults.get(name), *(each.attrs[name] for each in cases)]
    return all(type(each) is int for each in values)


def attributes_of(
    request: Request, cases: Sequence[Call], floats: Sequence[str]
) -> Iterator[Attribute]:
    for name, held in request.attrs.items():
        values = [each.attrs[name] for each in cases]
        default = None if None in values else cases[0].op.defaults.get(name, REQUIRED)
        if name not in (*request.free.names, *floats) and default not in values:
            default = REQUIRED  # the host would refuse it
        kind = "Int" if name == request.free.axes and is_one_axis(name, cases) else _kind(held)
        if kind not in (*_C_TYPES, "ListInt", "ListFloat", "ListListInt"):
            raise InputError(f"an OpDef cannot hold the attribute {name} = {brief(values[0])}")
        found = Attribute(name, kind, default, held)
        try:
            found.literal(default)
        except ValueError:
            found = attrs.evolve(found, default=REQUIRED)
        yield found


def _kind(held: Type) -> str:
    if isinstance(held, ListOf):
        return f"List{_kind(held.item)}"
    if isinstance(held, Maybe):
        kind = _kind(held.item).replace("Bool", "Int")
        return kind if kind.startswith(("List", "String")) else f"List{kind}"
    return _KINDS.get(held.cpp, "")


def parameters_of(
    op: Operator, columns: Iterable[tuple[Dtypes, Dtypes]]
) -> tuple[list[Parameter], list[Parameter]]:
    """The inputs and outputs. An absent input takes the dtype that it has beside like inputs."""
    given = [(*inputs, *outputs) for inputs, outputs in columns]

    def filled(column: Dtypes) -> tuple[str, ...]:
        wider = (x for x in given if all(a in (None, b) for a, b in zip(column, x)))
        fullest = min(wider, key=lambda each: each.count(None))
        first = next(filter(None, column))
        usual = [*map(op.input_dtypes.get, op.inputs), *op.outputs]
        return tuple(dtype or other or first for dtype, other in zip(fullest, usual))

    names, rows = cpp.Names(_ENTRY_NAMES), zip(*dict.fromkeys(map(filled, given)))
    found = [
        Parameter(names.take(cpp.device_identifier(name)), dtypes, name in op.optional)
        for name, dtypes in zip((*op.inputs, *op.outputs), rows)
    ]
    return found[: len(op.inputs)], found[len(op.inputs) :]


def with_aliases(
    op: Operator, inputs: list[Parameter], outputs: list[Parameter], graphs: Iterable[Graph]
) -> list[Parameter]:
    """The outputs, with the inputs whose memory they are."""
    found = {tuple(map(updated_inputs(graph).get, graph.output_names)) for graph in graphs}
    if len(found) > 1:
        raise InputError(
            f"{op.name} updates an input in place for some calls only; "
            "write at an array of indices, which always does"
        )
    names = {given: each.name for given, each in zip(op.inputs, inputs)}
    pairs = zip(outputs, found.pop())
    return [attrs.evolve(each, same_as=names[source]) if source else each for each, source in pairs]


def differing(calls: Iterable[Call]) -> list[str]:
    """The attributes in which these calls differ."""
    values: Sequence[Mapping[str, Any]] = [each.attrs for each in calls]
    return [name for name in values[0] if len({each[name] for each in values}) > 1]
