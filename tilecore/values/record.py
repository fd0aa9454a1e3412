"""TilingData records: one declaration gives the value, its C layout and its range checks."""

import struct
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

import attrs

from tilecore.values.arith import align_up, float32, product
from tilecore.values.dtypes import DTYPES, itemsize
from tilecore.values.errors import InputError, PluginError, brief, unknown
from tilecore.values.frozen import plain, remembered

_CODES = {
    **dict(zip(("int8", "int16", "int32", "int64"), "bhiq")),
    **dict(zip(("uint8", "uint16", "uint32", "uint64"), "BHIQ")),
    "float32": "f",
}


@attrs.frozen
class FieldType:
    dtype: str
    lengths: tuple[int | str, ...]
    doc: str
    when: str | None


def c_field(dtype: str, *lengths: int | str, doc: str = "", when: str | None = None) -> Any:
    """Declare a field of a record (an `attrs.frozen` class) with its C type.

    Each length adds an array dimension: a number, or a name that `Strategy.layout` gives a value.
    A field with `when` exists only where that name's value is not 0, and otherwise reads as 0.
    """
    if dtype not in _CODES:
        raise PluginError(unknown("record field type", dtype, _CODES))
    if len(lengths) > 2:
        raise PluginError(f"an array in TilingData has at most 2 dimensions, not {len(lengths)}")
    scalar = float32 if dtype == "float32" else None
    converter: Any = (scalar, _row, _rows)[len(lengths)]
    return attrs.field(
        default=attrs.NOTHING if when is None else (() if lengths else 0),
        converter=converter,
        kw_only=True,
        metadata={"c": FieldType(dtype, lengths, doc, when)},
    )


def _row(items: Any) -> tuple[Any, ...]:
    """attrs reads a converter's signature, and that of `tuple` costs a process 7 ms."""
    return tuple(items)


def _rows(rows: Any) -> tuple[tuple[Any, ...], ...]:
    return tuple(map(tuple, rows))


@attrs.frozen
class Field:
    """A field at its place in one layout."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    doc: str

    @property
    def c_type(self) -> str:
        return DTYPES[self.dtype].c_name

    def items(self, value: Any) -> Iterator[Any]:
        """The field's numbers in memory order."""
        if len(self.shape) == 2:
            return chain.from_iterable(value)
        return iter(value if self.shape else (value,))


@attrs.frozen(eq=False)
class Layout:
    """A record class as a little-endian C struct with natural alignment and zero padding."""

    record: type[Any]
    fields: tuple[Field, ...]
    _struct: struct.Struct

    @property
    def size(self) -> int:
        return self._struct.size

    @cached_property
    def _runs(self) -> list[tuple[Callable[[Any], Any], int]]:
        """A getter for each run of like fields, and how deep its numbers lie. `tile` packs too."""
        runs: list[tuple[Callable[[Any], Any], int]] = []
        for depth, fields in groupby(self.fields, lambda field: len(field.shape)):
            names = [field.name for field in fields]
            if depth < 2 and len(names) > 1:
                runs.append((attrgetter(*names), depth + 1))
            else:
                runs += [(attrgetter(name), depth) for name in names]
        return runs

    def misfits(self, data: Any) -> list[str]:
        """A message for each number that its C type cannot hold."""
        found = []
        for field in self.fields:
            for item in field.items(getattr(data, field.name)):
                try:
                    struct.pack("<" + _CODES[field.dtype], item)
                except (struct.error, OverflowError):
                    found.append(f"{field.name} = {brief(item)} does not fit {field.c_type}")
        return found

    def pack(self, data: Any) -> bytes:
        items: list[Any] = []
        for read, depth in self._runs:
            if depth == 1:
                items += read(data)
            elif depth:
                items += chain.from_iterable(read(data))
            else:
                items.append(read(data))
        try:
            return self._struct.pack(*items)
        except (struct.error, OverflowError) as error:
            if misfits := self.misfits(data):
                raise InputError("; ".join(misfits)) from error
            raise PluginError(
                f"the arrays of {self.record.__name__} are not at their declared lengths: {error}"
            ) from error

    def unpack(self, raw: bytes) -> Any:
        if len(raw) != self.size:
            raise InputError(
                f"{self.record.__name__} takes {self.size} bytes, but {len(raw)} were "
                "given: host and kernel disagree about the struct"
            )
        items = iter(self._struct.unpack(raw))

        def take(shape: tuple[int, ...]) -> Any:
            return [take(shape[1:]) for _ in range(shape[0])] if shape else next(items)

        return self.record(**{field.name: take(field.shape) for field in self.fields})

    def to_dict(self, data: Any) -> dict[str, Any]:
        return {field.name: plain(getattr(data, field.name)) for field in self.fields}

    def from_dict(self, values: Mapping[str, Any]) -> Any:
        """The record as given. Numbers too large for their type are kept, for `audit` to find."""
        names = [field.name for field in self.fields]
        for name in values:
            if name not in names:
                raise InputError(unknown(f"field of {self.record.__name__}", name, names))
        if missing := [name for name in names if name not in values]:
            raise InputError(f"the TilingData lacks {', '.join(missing)}")
        for field in self.fields:
            if not _has_shape(values[field.name], field.shape, field.dtype):
                wanted = field.c_type + "".join(f"[{length}]" for length in field.shape)
                raise InputError(f"field {field.name} is {wanted}, not {brief(values[field.name])}")
        try:
            return self.record(**values)
        except OverflowError as error:
            raise InputError(f"a float field of the TilingData is out of range: {error}") from error


def _has_shape(value: Any, shape: tuple[int, ...], dtype: str) -> bool:
    if not shape:
        return type(value) is int or (dtype == "float32" and type(value) is float)
    return (
        isinstance(value, list | tuple)
        and len(value) == shape[0]
        and all(_has_shape(item, shape[1:], dtype) for item in value)
    )


def field_types(record: type[Any]) -> dict[str, FieldType]:
    """The declared fields of a record class, in order."""
    if not attrs.has(record) or not all("c" in field.metadata for field in attrs.fields(record)):
        raise PluginError(f"record {record!r} must be an attrs class made of c_field()s alone")
    return {field.name: field.metadata["c"] for field in attrs.fields(record)}


@remembered
def layout_of(record: type[Any], **lengths: int) -> Layout:
    """The layout of a record class, given a value for each named length."""
    fields, code, offset, widest = [], "<", 0, 1
    for name, declared in field_types(record).items():
        try:
            if declared.when is not None and not lengths[declared.when]:
                continue
            shape = tuple(n if isinstance(n, int) else int(lengths[n]) for n in declared.lengths)
        except KeyError as error:
            raise PluginError(f"{record.__name__}.{name} needs a value for {error}") from error
        size = itemsize(declared.dtype)
        start = align_up(offset, size)
        fields.append(Field(name, declared.dtype, shape, start, declared.doc))
        code += f"{start - offset}x{product(shape)}{_CODES[declared.dtype]}"
        offset, widest = start + size * product(shape), max(widest, size)
    code += f"{align_up(offset, widest) - offset}x"
    return Layout(record, tuple(fields), struct.Struct(code))
