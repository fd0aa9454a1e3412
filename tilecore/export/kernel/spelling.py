"""Terms as C++ expressions, and the choice of those that get a name."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from tilecore.export import cpp
from tilecore.export.kernel import ir, terms
from tilecore.export.kernel.tiles import c_type
from tilecore.values import expr
from tilecore.values.expr import Expr, Op, Term

Lookup = Callable[[Expr], str | None]  # the code for a term that has a name

_ATOM, _UNARY, _PRODUCT, _SUM, _COMPARISON, _LOGIC, _CHOICE = range(7)
# Each operator's sign, how loosely it binds, and how loosely its operands may without brackets.
_INFIX: dict[Op, tuple[str, int, int]] = {
    expr.MULTIPLY: ("*", _PRODUCT, _PRODUCT),
    expr.ADD: ("+", _SUM, _SUM),
    terms.FLOAT_MULTIPLY: ("*", _PRODUCT, _UNARY),
    terms.FLOAT_DIVIDE: ("/", _PRODUCT, _UNARY),
    terms.FLOAT_ADD: ("+", _SUM, _PRODUCT),
    terms.FLOAT_SUBTRACT: ("-", _SUM, _PRODUCT),
    expr.EQUAL: ("==", _COMPARISON, _SUM),
    expr.UNEQUAL: ("!=", _COMPARISON, _SUM),
    expr.LESS: ("<", _COMPARISON, _SUM),
    expr.AT_MOST: ("<=", _COMPARISON, _SUM),
    terms.BIT_AND: ("&", _CHOICE, _UNARY),
    terms.BIT_OR: ("|", _CHOICE, _UNARY),
    terms.BIT_XOR: ("^", _CHOICE, _UNARY),
    expr.AND: ("&&", _LOGIC, _COMPARISON),
    expr.OR: ("||", _LOGIC, _COMPARISON),
}
FUNCTIONS: dict[Op, str] = {
    expr.DIVIDE: "Div",
    expr.MODULO: "Mod",
    expr.MIN: "Min",
    expr.MAX: "Max",
    terms.CEIL_DIV: "CeilDiv",
    terms.ALIGN_UP: "AlignUp",
    terms.POWER_OF_TWO: "PowerOfTwo",
    terms.BIT_LENGTH: "BitLength",
    terms.WITHIN: "Within",
    terms.SHARE_START: "ShareStart",
    terms.ISQRT: "Isqrt",
    terms.TO_INT: "static_cast<int64_t>",
    terms.TO_FLOAT: "static_cast<float>",
}
HELPERS = (*FUNCTIONS.values(), *(op.name for op in terms.ARRAY_FUNCTIONS), "Dims", "Filled")
ROUTINES = "axes"  # their namespace
_TYPES = {"int": "int64_t", "bool": "bool", "float": "float", "buffer": "Buffer*"}
_FALLBACKS = {"bool": "condition", "dims": "sizes", "buffer": "buffer"}
_FALLBACKS |= {terms.DENSE_STRIDES.name: "pitches", terms.OFFSET_OF.name: "offset"}
_FALLBACKS |= {terms.PRODUCT.name: "total"}
_LONG = 10  # operators in one expression


def type_of(term: Expr) -> str:
    kind = terms.kind_of(term)
    if kind == "view":
        return f"View<{c_type(terms.dtype_of(term))}, {terms.rank_of(term.args[2])}>"
    return f"Dims<{terms.rank_of(term)}>" if kind == "dims" else _TYPES[kind]


def snake(name: str) -> str:
    """Any text as a lower-case name, which no type, function or macro of a kernel has."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_")
    return cpp.identifier(words.lower() or "x").rstrip("_")


def wished(term: Expr, names: Mapping[Expr, ir.Name]) -> str:
    if term in names:
        return snake(names[term].text)
    if isinstance(term.op, terms.Routine):
        return snake(term.op.title)
    return _FALLBACKS.get(term.op.name) or _FALLBACKS.get(terms.kind_of(term), "n")


def use_counts(roots: Sequence[Term]) -> Counter[Term]:
    inner = (arg for each in expr.walk(roots) if each.op is not terms.NAMED for arg in each.args)
    return Counter(map(terms.bare, [*roots, *inner]))


def is_loop(term: Expr) -> bool:
    """Whether C++ loops over axes to work it out."""
    return term.op in terms.ARRAY_FUNCTIONS or isinstance(term.op, terms.Routine)


def worth_naming(roots: Sequence[Term], names: Mapping[Expr, ir.Name]) -> set[Expr]:
    """What is used several times or is long, and what a statement of Python names."""
    nodes, uses = expr.walk(roots), use_counts(roots)
    sizes: dict[Term, int] = {}
    found = set()
    for each in nodes:
        if not each.args or each.op in (terms.NAMED, terms.ITEM):
            continue
        parts, name = terms.parts_of(each), names.get(each)
        size = sum(sizes.get(terms.bare(part), 0) for part in parts) + max(1, len(parts) - 1)
        if uses[each] > 1:
            least = 1 if name and name.is_assigned else 2 if name else 4
        else:
            least = 2 if name and name.is_assigned and name.rank < 3 else 6 if name else _LONG
            if name and name.is_assigned and is_loop(each) and not terms.locals_of(each):
                least = 1
        least = max(least, 3) if each.op is terms.DIMS else least
        is_whole = uses[each] > 1 and (is_loop(each) or terms.kind_of(each) == "view")
        if terms.kind_of(each) == "view":
            least = _LONG if each.args[1] == 0 else 1  # one with an offset is long
        if is_whole or size >= least or (name and name.remarks):
            found.add(each)
        else:
            sizes[each] = size
    return found


def code(term: Term, lookup: Lookup) -> str:
    return _operand(term, lookup, _CHOICE)


def definition(term: Expr, lookup: Lookup) -> str:
    """The code that works a term out, even if it has a name."""
    return _spelt(term, lookup)[0]


def _operand(term: Term, lookup: Lookup, loosest: int) -> str:
    if not isinstance(term, Expr):
        return cpp.number(term)
    name = lookup(term)
    text, binding = _spelt(term, lookup) if name is None else (name, _ATOM)
    return text if binding <= loosest else f"({text})"


def _spelt(term: Expr, lookup: Lookup) -> tuple[str, int]:
    op, args = term.op, terms.parts_of(term)
    if op is expr.VARIABLE:
        return _float(float(term.name.partition(":")[0])), _ATOM
    if op is terms.NAMED:
        assert isinstance(args[0], Expr)
        name = lookup(args[0])
        return _spelt(args[0], lookup) if name is None else (name, _ATOM)
    if op in _INFIX:
        sign, binding, loosest = _INFIX[op]
        if op in terms.COMPARISONS and not isinstance(args[0], Expr):
            sign, args = sign.replace("<", ">"), args[::-1]
        parts = [_operand(each, lookup, loosest) for each in args]
        if op in (expr.ADD, expr.MULTIPLY):
            # In an order that depends on the names alone, so that like functions come out equal.
            first = op is expr.MULTIPLY
            parts.sort(key=lambda x: (x.lstrip("-").isdigit() != first, x.startswith("-"), x))
        text = f" {sign} ".join(parts)
        if op is expr.MULTIPLY and args[0] == -1:
            text = "-" + text.removeprefix("-1 * ")
        return text.replace(" + -", " - "), binding
    if op is expr.NOT:
        return f"!{_operand(args[0], lookup, _ATOM)}", _UNARY
    if op is expr.CHOICE:
        return "{} ? {} : {}".format(*(_operand(x, lookup, _LOGIC) for x in args)), _CHOICE
    texts = [code(each, lookup) for each in args]
    if op is terms.DIMS:
        return f"{{{', '.join(texts)}}}", _ATOM
    if op is terms.ITEM:
        return f"{_operand(args[0], lookup, _ATOM)}[{texts[1]}]", _ATOM
    if op in terms.ARRAY_FUNCTIONS or isinstance(op, terms.Routine):
        name = f"{ROUTINES}::{op.title}" if isinstance(op, terms.Routine) else op.name
        rank = terms.rank_of(next(each for each in args if terms.kind_of(each) == "dims"))
        told = f"<{rank}>" * any(each.startswith("{") for each in texts)
        return f"{name}{told}({', '.join(texts)})", _ATOM
    if op in FUNCTIONS:
        return f"{FUNCTIONS[op]}({', '.join(texts)})", _ATOM
    home, (offset, *sizes) = _operand(args[0], lookup, _ATOM), texts[1:]
    sizes += [offset] * (offset != "0")
    owner = f"{home[1:]}." if home.startswith("&") else f"{home}->"
    return f"{owner}As{type_of(term).removeprefix('View')}({', '.join(sizes)})", _ATOM


def _float(value: float) -> str:
    if math.isnan(value):
        return "tiles::NaN()"
    return f"{value!r}f" if math.isfinite(value) else "-" * (value < 0) + "tiles::Infinity()"
