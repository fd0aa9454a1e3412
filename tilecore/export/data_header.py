"""The header that host and kernel share: the records, and the tiling keys."""

from collections.abc import Callable, Iterable, Mapping

from tilecore.export import cpp
from tilecore.kernel.strategy import Strategy
from tilecore.values.arith import product
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import PluginError
from tilecore.values.record import Field, Layout

Shape = tuple[type[object], tuple[Field, ...]]


class Records:
    """A name for each layout. Those of one class are told apart by their keys, or by numbers."""

    def __init__(self, uses: Iterable[tuple[int | None, Layout]], names: cpp.Names) -> None:
        keys: dict[Shape, set[int | None]] = {}
        self._layouts: dict[Shape, Layout] = {}
        for key, layout in uses:
            keys.setdefault(_shape(layout), set()).add(key)
            self._layouts[_shape(layout)] = layout
        self._names: dict[Shape, str] = {}
        self._aliases: list[list[str]] = []
        for record in dict.fromkeys(record for record, _ in keys):
            own = sorted((x for x in keys if x[0] is record), key=lambda x: self._layouts[x].size)
            firsts = [min(key or 0 for key in keys[shape]) for shape in own]
            for number, (shape, key) in enumerate(zip(own, firsts)):
                suffix = f"Key{key}" if len(set(firsts)) == len(own) else f"Layout{number}"
                self._names[shape] = names.take(
                    cpp.camel(record.__name__) + suffix * (len(own) > 1)
                )
            # Where other keys only add fields at the end, the plain name is that of key 0.
            common = own[0][1]
            if len(own) > 1 and not firsts[0] and all(x[1][: len(common)] == common for x in own):
                plain = names.take(cpp.camel(record.__name__))
                self._aliases.append([f"using {plain} = {self._names[own[0]]};"])

    def name(self, layout: Layout) -> str:
        return self._names[_shape(layout)]

    def member(self, field: str) -> str:
        return cpp.identifier(field)

    @property
    def most_bytes(self) -> int:
        return max([1, *(layout.size for layout in self._layouts.values())])

    def definitions(self) -> list[list[str]]:
        structs = [_struct(name, self._layouts[shape]) for shape, name in self._names.items()]
        return structs + self._aliases


def _shape(layout: Layout) -> Shape:
    return layout.record, layout.fields


def members(layout: Layout) -> list[Field]:
    """The fields, with the padding between them. C++ has no empty arrays, so those are left out."""
    found, end = [], 0
    for field in (*layout.fields, Field("", "uint8", (0,), layout.size, "")):
        if field.offset > end:
            found.append(Field("", "uint8", (field.offset - end,), end, "always 0"))
        found += [field] * all(field.shape)
        end = field.offset + itemsize(field.dtype) * product(field.shape)
    return found


def struct_members(name: str, layout: Layout, spell: Callable[[str], str]) -> list[str]:
    body, taken = [], cpp.Names([name])
    for field in members(layout):
        member = spell(field.name) if field.name else f"padding{field.offset}"
        if taken.take(member) != member:
            raise PluginError(f"the field {field.name} of {name} clashes with another name in C++")
        lengths = "".join(f"[{length}]" for length in field.shape)
        note = f"  {cpp.remark(field.doc)}" if field.doc else ""
        body.append(f"{field.c_type} {member}{lengths};{note}")
    return body


def _struct(name: str, layout: Layout) -> list[str]:
    checks = (
        f'static_assert(offsetof({name}, {cpp.identifier(x.name)}) == {x.offset}, "offset");'
        for x in members(layout)
        if x.name
    )
    size = [f'static_assert(sizeof({name}) == {layout.size}, "size");'] * bool(layout.size)
    body = struct_members(name, layout, cpp.identifier)
    return [*cpp.block(f"struct {name}", body, "};"), *size, *checks]


def key_definitions(strategies: Iterable[Strategy], names: cpp.Names) -> list[list[str]]:
    """A function for each kind of key. Strategies of one family that share a key share it."""
    users: dict[tuple[object, ...], list[Strategy]] = {}
    for strategy in strategies:
        if strategy.key:
            users.setdefault((strategy.family, strategy.key), []).append(strategy)
    sections = [_key_function(group, names) for group in users.values()]
    return [["constexpr uint64_t kInvalidTilingKey = 0xFFFFFFFFFFFFFFFF;"], *sections] * bool(users)


def _key_function(strategies: list[Strategy], names: cpp.Names) -> list[str]:
    first = strategies[0]
    if sum(field.bits for field in first.key) > 64:
        raise PluginError(f"the tiling key of {first.name} takes more than 64 bits")
    taken = cpp.Names(["key"])
    parameters = {taken.take(cpp.identifier(field.name)): field for field in first.key}
    declarations, body, shift = [], ["uint64_t key = 0;"], 0
    for name, field in parameters.items():
        if len(field.values) > 2**field.bits:
            raise PluginError(f"the key field {field.name} of {first.name} has too many values")
        values = ", ".join(map(cpp.number, map(int, field.values)))
        is_flag = (field.values, field.bits) == ((0, 1), 1)
        kind, rest = ("BOOL", "") if is_flag else ("UINT", f"{field.bits}, ASCENDC_TPL_UI_LIST, ")
        declarations.append(cpp.remark(f"  ASCENDC_TPL_{kind}_DECL({name}, {rest}{values})"))
        places: Mapping[int, int] = {int(x): field.values.index(x) for x in field.values}
        cases = [
            f"case {x}: key |= uint64_t{{{at}}} << {shift}; break;" for x, at in places.items()
        ]
        body += cpp.block(f"switch ({name})", [*cases, "default: return kInvalidTilingKey;"])
        shift += field.bits
    title = names.take(f"{cpp.camel(first.family)}TilingKey", f"{cpp.camel(first.name)}TilingKey")
    about = f"The tiling key of {', '.join(each.name for each in strategies)}, as encoded from"
    head = f"constexpr uint64_t {title}({', '.join(f'int64_t {name}' for name in parameters)})"
    return [*cpp.comment(about), *declarations, *cpp.block(head, [*body, "return key;"])]
