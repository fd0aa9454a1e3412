"""An operator's definition as its host program describes it, and a call fitted to it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import attrs

from tilecore.emulator.codes import NAMES, ND
from tilecore.emulator.interface import REQUIRED, Call, Definition, Parameter
from tilecore.emulator.structs import Member
from tilecore.graph.primitive import Spec
from tilecore.values.errors import InputError, NoTilingError, Unsupported
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware

_KINDS: dict[int, Any] = {2: "required", 3: "dynamic"}  # by ops::Option; the rest are optional
_EMPTY = {"Bool": False, "Int": 0, "Float": 0.0, "String": ""}


@attrs.frozen
class Described:
    """All that the host program tells without a call."""

    definition: Definition
    formats: tuple[tuple[int, ...], ...]  # of each input and output, by column
    attribute_types: Mapping[str, str]  # as "ListInt"
    kernel_file: str  # these two are empty unless the definition names them
    kernel_entry: str
    structs: Mapping[str, Sequence[Member]]  # those declared by macros
    registered: Mapping[str, str]  # the struct for "OP" and for "OP_KEY"
    has_tiling: bool
    lacked: str | None  # what the emulator would need to run it


@attrs.frozen
class Bound:
    """A parameter with the tensors that a call gives it, and its dtype and format even if none."""

    parameter: Parameter
    tensors: Mapping[str, Spec]
    dtype: str
    format: int


def chip_name(hw: Hardware) -> str:
    """As AddConfig spells it."""
    if hw.npu_arch == 3510:
        return "ascend950"
    return "ascend910_93" if "910_93" in f"{hw.name} {hw.base}" else "ascend910b"


def chip_among(chips: Iterable[str], hw: Hardware) -> str | None:
    names = (chip_name(hw), "ascend910_95") if hw.npu_arch == 3510 else (chip_name(hw),)
    return next((chip for chip in chips if chip in names), None)


def described_from(name: str, rows: Mapping[str, list[list[Any]]], hw: Hardware) -> Described:
    """`rows` are the lines of runtime/host.cpp, by their kind."""
    configs = {chip: names for chip, *names in rows["chip"]}
    chip = chip_among(configs, hw) or ""
    own = {(side, x[0]): x for owner, side, *x in rows["parameter"] if owner in ("", chip)}
    read = 0
    for inputs, _ in rows["functions"]:
        read |= inputs
    sides: dict[str, list[Parameter]] = {"input": [], "output": []}
    lacked = None
    for ((side, _), row), dtypes in zip(own.items(), _columns(list(own.values()))):
        title, option, _, _, is_read, has_computed_shape, initial, *_ = row
        is_read |= side == "input" and read >> len(sides[side]) & 1
        kind = _KINDS.get(option, "optional")
        sides[side].append(Parameter(title, kind, dtypes, initial == 0, bool(is_read)))
        if has_computed_shape or initial:
            lacked = (
                "OutputShapeDependOnCompute" if has_computed_shape else "InitValue other than 0"
            )
    defaults = {
        title: _default(kind, is_required, value)
        for title, kind, is_required, value in rows["attribute"]
    }
    inputs, outputs = map(tuple, sides.values())
    file, entry = configs[chip]
    return Described(
        Definition(name, inputs, outputs, FrozenMap(defaults), tuple(filter(None, configs))),
        tuple(tuple(row[-1]) for row in own.values()),
        {title: kind for title, kind, *_ in rows["attribute"]},
        file,
        entry,
        {title: [Member(*each) for each in members] for title, members in rows["struct"]},
        {row[0]: row[1] for row in rows["registered"]},
        any(has_tiling for _, has_tiling in rows["functions"]),
        lacked,
    )


def _default(kind: str, is_required: int, value: Any) -> Any:
    if value is not None:
        return _frozen(value)
    return REQUIRED if is_required else _EMPTY.get(kind, ())


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _columns(rows: Sequence[Sequence[Any]]) -> list[tuple[str, ...]]:
    """Each parameter's dtypes. A DataTypeList goes with every column, and Follow copies one."""
    lists = {row[0]: [NAMES[code] for code in row[-2]] for row in reversed(rows)}
    choices = [row[0] for row in rows if row[3]]
    width = max((len(row[-2]) for row in rows if not row[3]), default=0) or 1
    columns = list(product(range(width), *(lists[name] for name in choices)))

    def dtypes(name: str, listed: Sequence[str]) -> tuple[str, ...]:
        if name in choices:
            return tuple(str(column[1 + choices.index(name)]) for column in columns)
        return tuple(listed[int(column[0]) % len(listed)] for column in columns if listed)

    return [
        dtypes(row[0], [NAMES[code] for code in row[-2]]) or dtypes(row[2], lists.get(row[2], ()))
        for row in rows
    ]


def bound(described: Described, call: Call) -> tuple[list[Bound], list[Bound]]:
    """The inputs and the outputs, in the column that has the call's dtypes."""
    definition = described.definition
    if described.lacked:
        raise Unsupported(f"the emulator lacks {described.lacked}, which {definition.name} uses")
    parameters = (*definition.inputs, *definition.outputs)
    given = [
        *_paired(definition.name, "input", definition.inputs, call.inputs),
        *_paired(definition.name, "output", definition.outputs, call.outputs),
    ]
    used = [(each.dtypes, specs) for each, specs in zip(parameters, given) if specs and each.dtypes]
    width = max((len(each.dtypes) for each in parameters), default=0) or 1
    fitting = [
        column
        for column in range(width)
        if all(spec.dtype == dtypes[column] for dtypes, specs in used for spec in specs.values())
    ]
    if not fitting:
        offered = dict.fromkeys(f"({', '.join(x)})" for x in zip(*(dtypes for dtypes, _ in used)))
        wanted = ", ".join("/".join({x.dtype: 0 for x in specs.values()}) for _, specs in used)
        names = ", ".join(each.name for each, specs in zip(parameters, given) if specs)
        raise NoTilingError(
            f"{definition.name} has no kernel for ({wanted}) as ({names}); "
            f"it has {', '.join(offered)}"
        )

    def formats(column: int) -> list[int]:
        return [each[column % len(each)] if each else ND for each in described.formats]

    column = max(fitting, key=lambda each: formats(each).count(ND))
    found = [
        Bound(each, specs, each.dtypes[column] if each.dtypes else _any_dtype(specs), code)
        for each, specs, code in zip(parameters, given, formats(column))
    ]
    return found[: len(definition.inputs)], found[len(definition.inputs) :]


def _any_dtype(specs: Mapping[str, Spec]) -> str:
    return next((spec.dtype for spec in specs.values()), "float32")


def _paired(
    name: str, side: str, parameters: Sequence[Parameter], given: Mapping[str, Spec | None]
) -> list[dict[str, Spec]]:
    """By position. Dynamic parameters share the surplus evenly."""
    dynamic = sum(each.kind == "dynamic" for each in parameters)
    surplus = max(0, len(given) - len(parameters))
    names = ", ".join(each.name for each in parameters)
    mismatch = f"{name} has the {side}s ({names}), but the call has ({', '.join(given)})"
    if surplus and (not dynamic or surplus % dynamic):
        raise InputError(mismatch)
    waiting, found = list(given.items()), []
    for parameter in parameters:
        count = 1 + (surplus // dynamic if parameter.kind == "dynamic" else 0)
        found.append({key: spec for key, spec in waiting[:count] if spec is not None})
        if parameter.kind == "required" and not found[-1]:
            raise InputError(f"{mismatch}: {parameter.name} is required")
        del waiting[:count]
    return found
