"""The members of a kernel's class: tensors, buffers, and the numbers that `Init` works out."""

from collections import defaultdict
from collections.abc import Iterable

from tilecore.export import cpp
from tilecore.export.kernel import ir, spelling, terms
from tilecore.export.kernel.steps import shared_tensors
from tilecore.export.kernel.tiles import c_type
from tilecore.values import expr
from tilecore.values.expr import Expr, Term
from tilecore.values.record import Layout

OWN = ("core_",)
_NEED_64_BITS = (expr.ADD, expr.MULTIPLY, terms.BIT_AND, terms.BIT_OR, terms.BIT_XOR, expr.CHOICE)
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
        self.is_in_init = False  # where the TilingData is at hand, and no loop repeats a line
        roots = list(roots)
        self._worthy = spelling.worth_naming(roots, kernel.names)
        self._uses = spelling.use_counts(roots)
        self._operands = {x for y in expr.walk(roots) if y.op in _NEED_64_BITS for x in y.args}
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
        if term not in self._codes and self.is_in_init and (found := self._read(term)):
            return found
        if term not in self._codes and (found := self._made(term)) is not None:
            self._codes[term] = found
        return self._codes.get(term)

    def _read(self, term: Expr) -> str | None:
        """The code that reads a field where it is used, if that needs no member."""
        if (place := terms.field_of(term)) and place[0] in self._fields and not place[1]:
            dtype = self._fields[place[0]].dtype
            if dtype == "int64" or (dtype == "int32" and term not in self._operands):
                return _place(*place)[1]
        if (row := self._row_of(term)) and self._uses[term] == 1 and row not in self._codes:
            return f"DimsOf<{terms.rank_of(term)}>({_place(*row)[1]})"
        return None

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
        if row := self._row_of(term):
            return self._row(*row)
        if terms.kind_of(term) not in ("int", "bool", "float", "dims"):
            return None
        if term not in self._worthy and (self.is_in_init or not spelling.is_loop(term)):
            return None
        was_in_init, self.is_in_init = self.is_in_init, True
        value, names = spelling.definition(term, self.lookup), self._kernel.names
        self.is_in_init = was_in_init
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

    def _row_of(self, term: Expr) -> tuple[str, tuple[int, ...]] | None:
        parts = terms.parts_of(term) if term.op is terms.DIMS else ()
        place = terms.field_of(parts[0]) if parts and isinstance(parts[0], Expr) else None
        if place is None or not place[1]:
            return None
        name, outer = place[0], place[1][:-1]
        row = tuple(terms.field(name, *outer, at) for at in range(self._fields[name].shape[-1]))
        return (name, outer) if row == parts else None

    def _set(self, kind: str, wish: str, value: str) -> str:
        name = self.new(kind, wish)
        self.settings.append(f"{name} = {value};")
        return name


def _place(name: str, indices: tuple[int, ...]) -> tuple[str, str]:
    """A name for part of a field, and its code."""
    code = f"tiling.{cpp.device_identifier(name)}" + "".join(f"[{at}]" for at in indices)
    return name + "_".join(map(str, indices)), code


def _packed(kind: str, names: list[str]) -> list[str]:
    lines = [f"{kind} {names[0]}"]
    for name in names[1:]:
        if len(lines[-1]) + len(name) > 110:
            lines.append(f"{kind} {name}")
        else:
            lines[-1] += f", {name}"
    return [f"{line};" for line in lines]
