"""A table's row as a case: the vendor's names become ours, and nothing is guessed or ignored."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tilecore.cases.case import Case, Defaults, case_from
from tilecore.cases.cells import shapes_in, table_in, words_in
from tilecore.cases.literals import assignments, tidy
from tilecore.engine.engine import Engine
from tilecore.graph.operator import Operator
from tilecore.values.alias import Alias, TableCall, squashed
from tilecore.values.arith import product
from tilecore.values.dtypes import dtype_name
from tilecore.values.errors import Decline, InputError, Unsupported, brief, unknown

_DENSE_FORMATS = ("ND", "NCL", "NCHW", "NCDHW")
_NO = ("false", "0", "no", "n", "off")


@attrs.frozen
class Row:
    """`cells` are under our names for the columns, and `others` under the table's own."""

    where: str
    cells: Mapping[str, str]
    others: Mapping[str, str]
    records_attrs: bool

    @property
    def id(self) -> str | None:
        return self.cells.get("id") or None

    def case(self, engine: Engine, defaults: Defaults) -> Case:
        cells = {column: text for column, text in self.cells.items() if text}
        if cells.get("enabled", "").lower() in _NO:
            raise Unsupported("the table disables this row")
        if "op" not in cells and "op" not in defaults.call:
            raise InputError("the row names no operator")
        operator, alias = _operator(tidy(cells.get("op") or defaults.call["op"]), engine)
        if "inputs" not in cells:
            raise InputError("the row has no shapes")
        names = words_in(cells.get("dtype", ""))
        call = _adapted(self._call(operator, alias, names), operator, alias)
        given = {
            "op": operator.name,
            "inputs": call.inputs,
            "dtype": _dtypes(names, call, operator),
            "attrs": call.attrs or {},
            "config": table_in(cells.get("config", ""), "config"),
            "time_us": _time_us(cells.get("time_us")),
            **{key: cells.get(key) for key in ("hw", "strategy", "id", "note")},
        }
        if call.attrs is None and operator.defaults and not defaults.call.get("attrs"):
            remark = f"the table does not record {', '.join(operator.defaults)}: defaults are used"
            given["note"] = "; ".join(filter(None, (cells.get("note"), remark)))
        case = case_from(given, defaults)
        if call.output is not None:
            _require_output(case, call, engine)
        return case

    def _call(self, operator: Operator, alias: Alias, dtypes: Sequence[str | None]) -> TableCall:
        cells = self.cells
        shapes = shapes_in(cells["inputs"], len(operator.inputs) - len(operator.optional))
        if len(dtypes) == len(shapes):
            shapes = [shape if dtype else None for shape, dtype in zip(shapes, dtypes)]
        while shapes and shapes[-1] is None:
            shapes.pop()
        for layout in words_in(cells.get("formats", "")):
            plain = (*_DENSE_FORMATS, *(() if operator.defaults else ("NHWC", "NDHWC")))
            if layout and layout.upper().removeprefix("FORMAT_") not in plain:
                raise Unsupported(f"an input has the format {layout}; tilecore tiles dense ones")
        known = {squashed(name) for name in (*operator.defaults, *alias.renamed, *alias.neutral)}
        listed = [
            f"{title}={text}" for title, text in self.others.items() if squashed(title) in known
        ]
        values = table_in(cells.get("attrs", ""), "attrs") | assignments(listed, "a column")
        outputs = cells.get("outputs", "")
        return TableCall(
            tuple(shapes),
            values if self.records_attrs else None,
            shapes_in(outputs)[0] if outputs not in ("", "N/A") else None,
            next(iter(words_in(cells.get("output_dtypes", ""))), None),
        )


def _operator(name: str, engine: Engine) -> tuple[Operator, Alias]:
    registry = engine._registry
    key = squashed(name)
    alias = registry.aliases.get(key) or registry.aliases.get(key.removeprefix("aclnn"))
    if name in registry.operators and (alias is None or alias.op != name):
        alias = Alias(name)
    if alias is None or alias.op not in registry.operators:
        raise Unsupported(f"tilecore has no operator {brief(name)}")
    return registry.operators[alias.op], alias


def _adapted(call: TableCall, operator: Operator, alias: Alias) -> TableCall:
    ours = {squashed(name): name for name in operator.defaults}
    ours |= {squashed(theirs): name for theirs, name in alias.renamed.items()}
    neutral = {squashed(name): values for name, values in alias.neutral.items()}
    values: dict[str, Any] = {}
    for name, value in (call.attrs or {}).items():
        key = squashed(name)
        if key not in neutral:
            if values.setdefault(ours.get(key, name), value) != value:
                raise InputError(f"the attribute {ours.get(key, name)} is given twice")
        elif value not in neutral[key]:
            raise Unsupported(
                f"{operator.name} has no attribute {name}, so it serves only "
                f"{name} = {neutral[key][0]}, not {brief(value)}"
            )
    call = attrs.evolve(call, attrs=None if call.attrs is None else values)
    try:
        call = alias.adapt(call) if alias.adapt else call
    except Decline as reason:
        raise Unsupported(f"{operator.name}: {reason}") from reason
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{operator.name} cannot take the attributes {brief(values)}") from error
    for name in call.attrs or ():
        if name not in operator.defaults:
            raise Unsupported(unknown(f"attribute of {operator.name}", name, operator.defaults))
    return call


def _dtypes(names: Sequence[str | None], call: TableCall, operator: Operator) -> Any:
    try:
        dtypes = [name and dtype_name(name) for name in names[: len(call.inputs)]]
    except InputError as error:
        raise Unsupported(f"tilecore has no such dtype: {error}") from error
    for name, dtype in zip(operator.inputs, dtypes):
        is_main = name not in operator.input_dtypes or len(dtypes) == 1
        if dtype and is_main and dtype not in (operator.dtypes or (dtype,)):
            raise Unsupported(f"{operator.name} does not take {dtype}")
    return dtypes[0] if len(dtypes) == 1 else dtypes or None


def _time_us(text: str | None) -> float | None:
    if text is None or text.upper() == "N/A":
        return None
    try:
        text = tidy(text)
        return float(text if "." in text else text.replace(",", ".")) or None
    except ValueError:
        raise InputError(f"the time {brief(text)} is not a plain number of microseconds") from None


def _require_output(case: Case, call: TableCall, engine: Engine) -> None:
    """An operator of the same name may still be another operator."""
    arguments = (case.call.get(key) for key in ("op", "inputs", "dtype", "attrs"))
    try:
        ours = engine._pose(*arguments).shapes.outputs[0]
    except InputError as error:
        raise Unsupported(f"the row is no call of our operator: {error}") from error
    if product(ours) != product(call.output or ()):
        raise Unsupported(
            f"the table's output is {list(call.output or ())}, but our {case.call['op']} gives "
            f"{list(ours)}: it has attributes that the table does not record, or another meaning"
        )
