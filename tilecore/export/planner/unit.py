"""One C++ source file in the making: the structs, constants and functions that planners need."""

import collections.abc
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from tilecore.export import cpp
from tilecore.export.planner.source import Source
from tilecore.export.planner.types import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    TEXT,
    Code,
    ListOf,
    Maybe,
    Struct,
    TupleOf,
    Type,
    Unsupported,
    common,
    converted,
    scalar,
    written,
)
from tilecore.kernel.strategy import Plan
from tilecore.values.watched import revealed

_SCALARS: dict[Any, Type] = {int: INT, bool: BOOL, float: FLOAT, str: TEXT, type(None): NONE}
_STARTS: dict[Type, str] = {BOOL: " = false", FLOAT: " = 0"}
_LISTS = (list, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)


@attrs.frozen
class Function:
    name: str
    result: Type
    lines: tuple[str, ...]
    stops: bool  # it may raise
    keeps: bool  # its result may hold a list that its caller holds too


class Unit:
    """`reserved` are the names that the rest of the file uses."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        runtime = re.sub(r"//.*", "", cpp.runtime_text())
        self.names = cpp.Names([*re.findall(r"\b(?:k?[A-Z])\w+", runtime), *reserved])
        self.structs: dict[Any, Struct] = {}
        self.constants: dict[tuple[str, str], tuple[str, str]] = {}  # C++ name and definition
        self.functions: dict[tuple[Any, ...], Function | None] = {}  # None while in the making
        self.examples: dict[type[Any], list[Any]] = {}  # of the classes whose values are known

    def type_of(self, annotation: Any) -> Type | None:
        """The type that an annotation names, or None if it leaves that open."""
        origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
        if origin is Plan or annotation in (Any, inspect.Parameter.empty, Plan, list, tuple):
            return None
        if annotation is None or annotation in _SCALARS:
            return _SCALARS.get(annotation, NONE)
        if origin is typing.Literal:
            return common(*(self.type_holding(part) for part in parts))
        if origin in (*_LISTS, tuple, typing.Union, types.UnionType):
            found = [self.type_of(part) for part in parts if part is not Ellipsis]
            kinds = tuple(each for each in found if each is not None)
            if len(kinds) < len(found):
                return None
            if origin in _LISTS or Ellipsis in parts:
                return ListOf(kinds[0])
            return TupleOf(kinds) if origin is tuple else common(*kinds)
        return self.struct(annotation)

    def type_holding(self, value: Any) -> Type:
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return ListOf(common(*map(self.type_holding, value)))
        value = _plain(value)
        return _SCALARS.get(type(value)) or self.struct(type(value))

    def struct(self, cls: Any) -> Struct:
        if cls not in self.structs:
            declared = _annotations(cls)
            name = cpp.camel(cls.__name__)
            wishes = (f"{name}Values",) if _is_record(cls) else (name, _family(cls) + name)
            self.structs[cls] = Struct(cls, self.names.take(*wishes), declared)
        return self.structs[cls]

    def plan_of(self, record: Type) -> Struct:
        """`Plan`, for one kind of record."""
        if not isinstance(record, Struct) or not _is_record(record.cls):
            raise Unsupported(f"a Plan holds TilingData, not {record.cpp}")
        if (Plan, record) not in self.structs:
            name = self.names.take(cpp.camel(record.cls.__name__) + "Plan")
            self.structs[Plan, record] = Struct(Plan, name, _annotations(Plan), {"data": record})
        return self.whole(self.structs[Plan, record])

    def buildable(self, cls: type[Any], whole: bool = True) -> Struct:
        """The struct for a class whose instances a planner makes."""
        struct = self.struct(cls)
        has_code = hasattr(cls, "__attrs_post_init__") or hasattr(cls, "__post_init__")
        if attrs.has(cls) and not _is_record(cls):
            has_code |= any(each.converter or each.validator for each in attrs.fields(cls))
        if has_code:
            raise Unsupported(f"making a {cls.__name__} runs code of its own")
        if set(struct.declared) - set(_annotations(cls)):
            raise Unsupported(f"the properties of {cls.__name__} were computed at export")
        self.examples.pop(cls, None)
        return self.whole(struct) if whole else struct

    def name_for(self, source: Source) -> str:
        name = cpp.camel(source.tree.name)
        return self.names.take(name, _family(source.function) + name)

    def whole(self, struct: Struct) -> Struct:
        """The struct, with every field in use."""
        for name in _annotations(struct.cls):
            self.field(struct, name)
        return struct

    def field(self, struct: Struct, name: str) -> Type:
        if name not in struct.used:
            if name not in struct.declared:
                raise Unsupported(f"{struct.cls.__name__} has no field {name}")
            values = [getattr(each, name) for each in self.examples.get(struct.cls, ())]
            kind = self.type_of(struct.declared[name])
            if isinstance(kind, Struct) and {type(each) for each in values} - {kind.cls}:
                kind = None  # the values are of a subclass
            if kind is None and not values:
                raise Unsupported(f"{struct.cls.__name__}.{name} needs a precise annotation")
            struct.used[name] = kind or common(*map(self.type_holding, values))
            for value in values:
                self.examples.setdefault(type(value), []).append(value)
        return struct.used[name]

    def computed_field(self, struct: Struct, name: str) -> bool:
        """Makes a field of a property whose values are known, and says whether it did."""
        found = inspect.getattr_static(struct.cls, name, None)
        if struct.cls not in self.examples or not isinstance(found, property | cached_property):
            return False
        getter = found.fget if isinstance(found, property) else found.func
        struct.declared.setdefault(name, hints(getter).get("return", Any))
        return True

    def literal(self, value: Any, kind: Type | None = None) -> Code:
        """A Python value in C++. Without `kind`, a struct is written with all of its fields."""
        value = _plain(value)
        if kind is None:
            kind = self.type_holding(value)
            inner = kind.item if isinstance(kind, ListOf) else kind
            if isinstance(inner, Struct):
                self.whole(inner)
        if isinstance(kind, Maybe) and value is not None:
            return converted(self.literal(value, kind.item), kind)
        if isinstance(kind, Struct) and isinstance(value, kind.cls):
            fields = kind.fields.items()
            return built(kind, {n: self.literal(getattr(value, n), each) for n, each in fields})
        if isinstance(kind, ListOf | TupleOf) and isinstance(value, list | tuple):
            kinds = kind.items if isinstance(kind, TupleOf) else [kind.item] * len(value)
            if len(kinds) == len(value):
                return written(kind, map(self.literal, value, kinds))
        if type(value) not in _SCALARS:
            raise Unsupported(f"{kind.cpp} cannot hold a {type(value).__name__}")
        return converted(scalar(value), kind)

    def constant(self, name: str, value: Any, note: Callable[[], str]) -> Code:
        """A module's constant, under its own name if it is a number."""
        code = self.literal(value)
        if code.type not in (INT, BOOL, FLOAT):
            return code
        if (name, code.text) not in self.constants:
            title = self.names.take(f"k{cpp.camel(name)}")
            kind = "int64_t" if code.type == INT else code.type.cpp
            line = f"constexpr {kind} {title} = {code.text};"
            self.constants[name, code.text] = title, f"{line}  {note()}".rstrip()
        return Code(self.constants[name, code.text][0], code.type, loose=code.loose)

    def definitions(
        self, users: Iterable[str], elsewhere: Iterable[Struct] = ()
    ) -> list[list[str]]:
        """As much of the translation as the lines in `users` need, in an order that compiles."""
        needed = {word for line in users for word in cpp.words(line)}
        functions: list[list[str]] = []
        for function in filter(None, reversed(self.functions.values())):
            if function.name in needed:
                functions.insert(0, list(function.lines))
                needed.update(word for line in function.lines for word in cpp.words(line))
        structs = (each for each in self.structs.values() if each.cpp in needed)
        return [
            [line for name, line in self.constants.values() if name in needed],
            *struct_definitions(structs, set(elsewhere)),
            *functions,
        ]


def built(struct: Struct, fields: Mapping[str, Code]) -> Code:
    parts = (
        code.text if code.text == name else f"/*{cpp.identifier(name)}=*/{code.text}"
        for name, code in fields.items()
    )
    return Code(f"{struct.cpp}{{{', '.join(parts)}}}", struct)


def struct_definitions(kinds: Iterable[Type], done: set[Struct]) -> list[list[str]]:
    """The structs among `kinds` or inside them that are not yet `done`, innermost first."""
    found = []
    for kind in kinds:
        if isinstance(kind, ListOf | Maybe | TupleOf):
            parts = kind.items if isinstance(kind, TupleOf) else [kind.item]
            found += struct_definitions(parts, done)
        elif isinstance(kind, Struct) and kind not in done:
            done.add(kind)
            found += [*struct_definitions(kind.fields.values(), done), _definition(kind)]
    return found


def _definition(struct: Struct) -> list[str]:
    notes = field_notes(struct.cls)
    body = [
        f"{kind.cpp} {cpp.identifier(name)}{_STARTS.get(kind, '')};  {notes.get(name, '')}".rstrip()
        for name, kind in struct.fields.items()
    ]
    doc = struct.cls.__dict__.get("__doc__") or ""
    head = cpp.comment("" if doc.startswith(f"{struct.cls.__name__}(") else inspect.cleandoc(doc))
    return [*head, *cpp.block(f"struct {struct.cpp}", body, "};")]


def field_notes(cls: type[Any]) -> dict[str, str]:
    """What a class says of its fields, as comments."""
    try:
        source = inspect.getsource(cls)
    except (OSError, TypeError):
        source = ""
    notes = dict(re.findall(r"^    (\w+): [^#\n]*  # (.*)$", source, re.MULTILINE))
    for field in attrs.fields(cls) if attrs.has(cls) else ():
        for each in field.metadata.values():
            notes[field.name] = getattr(each, "doc", "") or notes.get(field.name, "")
    return {name: cpp.remark(text) for name, text in notes.items() if text}


def hints(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except (NameError, TypeError) as error:
        raise Unsupported(f"the annotations of {owner.__name__} cannot be read: {error}") from error


def _plain(value: Any) -> Any:
    """numpy's numbers, enumerations and other stand-ins as Python's own."""
    value = revealed(value)
    if isinstance(value, np.generic):
        return value.item()
    return int(value) if isinstance(value, int) and type(value) is not bool else value


def _family(owner: Any) -> str:
    """The folder that a class or a function is from, to tell it from another of its name."""
    return cpp.camel(owner.__module__.rpartition(".")[0].rpartition(".")[2])


def _is_record(cls: type[Any]) -> bool:
    return attrs.has(cls) and all("c" in field.metadata for field in attrs.fields(cls))


def _annotations(cls: Any) -> dict[str, Any]:
    """The fields of an attrs class, a dataclass or a named tuple."""
    if not isinstance(cls, type) or not (
        attrs.has(cls) or hasattr(cls, "__dataclass_fields__") or hasattr(cls, "_fields")
    ):
        raise Unsupported(f"C++ has nothing for a {getattr(cls, '__name__', cls)}")
    if not attrs.has(cls):
        names = getattr(cls, "_fields", None) or getattr(cls, "__dataclass_fields__", ())
        return {name: hints(cls).get(name, Any) for name in names}
    if not _is_record(cls):
        return {field.name: hints(cls).get(field.name, Any) for field in attrs.fields(cls)}
    found: dict[str, Any] = {}
    for field in attrs.fields(cls):
        found[field.name] = float if field.metadata["c"].dtype == "float32" else int
        for _ in field.metadata["c"].lengths:
            found[field.name] = types.GenericAlias(list, found[field.name])
    return found
