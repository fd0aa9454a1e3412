"""The members of a kernel's class: tensors, buffers, and the numbers that `Init` works out."""

from collections import defaultdict
from collections.abc import Iterable

from tilecore.export import cpp
from tilecore.export.kernel import ir, spelling, terms
from tilecore.export.kernel.steps import shared_tensors
from tilecore.export.kernel.tiles import c_type
from tilecore.values.expr import Expr, Term
from tilecore.values.record import Layout

OWN = ("pipes_", "scratch_")
_LAUNCH = {
    terms.BLOCK_INDEX: ("block index", "AscendC::GetBlockIdx()"),
    terms.BLOCK_DIM: ("blocks", "AscendC::GetBlockNum()"),
}


class Members:
    """Each is made when some code first asks for it, so none is unused."""

    def __init__(self, kernel: ir.Kernel, layout: Layout, roots: Iterable[Term]) -> None:
        self.settings: list[str] = []  # the lines of `Init` that set the numbers
        self.tensors: dict[ir.Global, str] = {}
        self.shared = shared_tensors(kernel.body)
        self.worthy = spelling.worth_naming(roots, kernel.names)
        self._kernel, self._fields = kernel, {each.name: each for each in layout.fields}
        self._names, self._codes = cpp.Names(OWN), dict[object, str]()
        self._by_type: dict[str, list[str]] = defaultdict(list)

    def declarations(self) -> list[str]:
        lines = []
        for kind, names in sorted(self._by_type.items()):
            zero = "" if kind.startswith(("Buffer", "Global", "Shared")) else "{}"
            groups = [[name] for name in names] if kind.endswith("*") else [names]
            for group in groups:
                lines += _packed(kind, [name + zero for name in group])
        return lines

    def tensor(self, tensor: ir.Global) -> str:
        if tensor not in self.tensors:
            kind = "SharedTensor" if tensor in self.shared else "GlobalTensor"
            self.tensors[tensor] = self.new(f"{kind}<{c_type(tensor.dtype)}>", f"{tensor.name} gm")
        return self.tensors[tensor]

    def new(self, kind: str, wish: str) -> str:
        stem = spelling.snake(wish)
        name = self._names.take(*(f"{stem}{n}_" for n in ("", *range(2, 2 + len(self._codes) + 9))))
        self._by_type[kind].append(name)
        return name

    def lookup(self, term: Expr) -> str | None:
        """The code for a term with no local variable, if a member holds it."""
        if term not in self._codes and (found := self._made(term)) is not None:
            self._codes[term] = found
        return self._codes.get(term)

    def _made(self, term: Expr) -> str | None:
        if buffer := self._kernel.buffers.get(term):
            if buffer.memory == "reg":
                return self.new(c_type(buffer.dtype), buffer.name)
            return "&" + self.new("Buffer", buffer.name)
        if term in _LAUNCH:
            return self._set("int64_t", *_LAUNCH[term])
        if place := terms.field_of(term):
            return self._field(*place)
        if term.op is terms.TO_FLOAT and self._is_float_field(term.args[0]):
            return spelling.code(term.args[0], self.lookup)
        if row := self._whole_row(term):
            return row
        if term not in self.worthy or terms.kind_of(term) not in ("int", "bool", "float", "dims"):
            return None
        value, names = spelling.definition(term, self.lookup), self._kernel.names
        self.settings += map(cpp.remark, names[term].remarks if term in names else ())
        return self._set(spelling.type_of(term), spelling.wished(term, names), value)

    def _is_float_field(self, term: Term) -> bool:
        """Those that the layout lacks hold the graph's constants."""
        place = terms.field_of(term) if isinstance(term, Expr) else None
        if place is None:
            return False
        return place[0] not in self._fields or self._fields[place[0]].dtype == "float32"

    def _field(self, name: str, indices: tuple[int, ...]) -> str:
        is_float = self._is_float_field(terms.field(name))
        if indices and not is_float:
            return f"{self._row(name, indices[:-1])}[{indices[-1]}]"
        return self._set("float" if is_float else "int64_t", *_place(name, indices))

    def _row(self, name: str, indices: tuple[int, ...]) -> str:
        if (name, indices) not in self._codes:
            length, (wish, value) = self._fields[name].shape[-1], _place(name, indices)
            member = self._set(f"Dims<{length}>", wish, f"DimsOf<{length}>({value})")
            self._codes[name, indices] = member
        return self._codes[name, indices]

    def _whole_row(self, term: Expr) -> str | None:
        parts = terms.parts_of(term) if term.op is terms.DIMS else ()
        place = terms.field_of(parts[0]) if parts and isinstance(parts[0], Expr) else None
        if place is None or not place[1]:
            return None
        name, outer = place[0], place[1][:-1]
        row = tuple(terms.field(name, *outer, at) for at in range(self._fields[name].shape[-1]))
        return self._row(name, outer) if row == parts else None

    def _set(self, kind: str, wish: str, value: str) -> str:
        name = self.new(kind, wish)
        self.settings.append(f"{name} = {value};")
        return name


def _place(name: str, indices: tuple[int, ...]) -> tuple[str, str]:
    """A name for part of a field, and its code."""
    code = f"tiling.{cpp.identifier(name)}" + "".join(f"[{at}]" for at in indices)
    return name + "_".join(map(str, indices)), code


def _packed(kind: str, names: list[str]) -> list[str]:
    lines = [f"{kind} {names[0]}"]
    for name in names[1:]:
        if len(lines[-1]) + len(name) > 110:
            lines.append(f"{kind} {name}")
        else:
            lines[-1] += f", {name}"
    return [f"{line};" for line in lines]
