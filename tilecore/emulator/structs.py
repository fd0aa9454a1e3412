"""TilingData structs: written for the kernel from the host's macros, and read for display."""

import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import attrs

from tilecore.emulator.cpp import constant, enclosed, items
from tilecore.values.arith import align_up
from tilecore.values.dtypes import DTYPES, INTEGERS, itemsize
from tilecore.values.frozen import remembered
from tilecore.values.record import Layout, c_field, layout_of

_DTYPES = {DTYPES[name].c_name: name for name in (*INTEGERS, "float32")}
_DTYPES |= {"bool": "uint8", "char": "int8", "int": "int32", "size_t": "uint64", "long": "int64"}
_DTYPES |= {"unsigned": "uint32", "unsigned int": "uint32", "double": "float64"}
_MACRO_ALIGNMENT = 8
_MOST_DEPTH = 8


class Member(NamedTuple):
    type: str
    name: str
    length: int  # 0 unless it is an array


class _Placed(NamedTuple):
    name: str
    dtype: str
    length: int
    offset: int


def struct_text(name: str, members: Sequence[Member]) -> str:
    """Nothing for a struct that the kernel's headers have."""
    aligned = f"alignas({_MACRO_ALIGNMENT})"
    fields = [
        f"{aligned * (x.type not in _DTYPES)} {x.type} {x.name}{f'[{x.length}]' * bool(x.length)};"
        for x in members
    ]
    return "" if name == "SoftMaxTiling" else f"struct {aligned} {name} {{{''.join(fields)} }};\n"


def layout_from(name: str, by_macros: Mapping[str, Sequence[Member]], text: str) -> Layout | None:
    """The struct `name`, which macros or `text` declare. None if it is not plain enough to read."""
    try:
        if name in by_macros:
            placed, size, _ = _flattened(name, by_macros.__getitem__, _MACRO_ALIGNMENT)
        else:
            placed, size, _ = _flattened(name, lambda each: _members(each, text), 1)
    except LookupError:
        return None
    names = [each.name for each in placed]
    if len(set(names)) < len(names) or any(x.dtype == "float64" for x in placed):
        return None
    return _layout(re.sub(r"<.*", "", name).rpartition(":")[2], tuple(placed), size)


@remembered
def _layout(name: str, placed: tuple[_Placed, ...], size: int) -> Layout:
    """A gap that natural alignment would not leave becomes a field."""
    fields, end, widest = {}, 0, max((itemsize(each.dtype) for each in placed), default=1)
    for each in placed:
        if align_up(end, itemsize(each.dtype)) != each.offset:
            fields[f"padding_{end}"] = c_field("uint8", each.offset - end)
        title = each.name.lstrip("_") + "_" * (keyword.iskeyword(each.name) or each.name == "self")
        fields[title] = c_field(each.dtype, *[each.length] * bool(each.length))
        end = each.offset + itemsize(each.dtype) * (each.length or 1)
    if align_up(end, widest) != size:
        fields[f"padding_{end}"] = c_field("uint8", size - end)
    return layout_of(attrs.make_class(name, fields, frozen=True))


def _flattened(
    name: str, members_of: Callable[[str], Sequence[Member]], alignment: int, depth: int = 0
) -> tuple[list[_Placed], int, int]:
    """Its numbers with their offsets, its size, and its alignment."""
    if depth > _MOST_DEPTH:
        raise LookupError(name)
    placed, end, widest = [], 0, alignment
    for member in members_of(name):
        if dtype := _DTYPES.get(member.type):
            unit = itemsize(dtype)
            start = align_up(end, unit)
            placed.append(_Placed(member.name, dtype, member.length, start))
            end = start + unit * (member.length or 1)
        else:
            inner, size, unit = _flattened(member.type, members_of, alignment, depth + 1)
            for index in range(member.length or 1):
                start, prefix = align_up(end, unit), member.name + str(index) * bool(member.length)
                placed += [
                    x._replace(name=f"{prefix}_{x.name}", offset=start + x.offset) for x in inner
                ]
                end = start + size
        widest = max(widest, unit)
    return placed, align_up(end, widest), widest


def _members(name: str, text: str) -> list[Member]:
    """Raises LookupError for anything but fields of known lengths."""
    bare = re.escape(name.rpartition(":")[2])
    heads = re.finditer(rf"\b(?:struct|class)\s+(?:alignas\(\d+\)\s*)?{bare}\s*\{{", text)
    bodies = {enclosed(text, head.end() - 1) for head in heads}
    if len(bodies) != 1:
        raise LookupError(name)
    members = []
    body = re.sub(r"\bpublic\s*:|\bstd::|=?\s*\{[^{}]*\}", "", bodies.pop())
    for statement in filter(None, map(str.strip, body.split(";"))):
        if re.match(r"(static|using)\b", statement):
            continue
        typed = re.fullmatch(r"(unsigned int|[\w:]+)\s+(.*)", statement, re.DOTALL)
        for declared in items(typed[2]) if typed else [""]:
            found = re.fullmatch(r"([A-Za-z]\w*)\s*(?:\[([^\]]+)\])?\s*(=.*)?", declared, re.DOTALL)
            length = constant(found[2], text) if found and found[2] else 0
            if not (typed and found) or length is None:
                raise LookupError(name)
            members.append(Member(typed[1], found[1], length))
    return members
