"""A table's row as a case: the vendor's names become ours, and nothing is guessed or ignored."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

import attrs

from tilecore.cases.case import NO, Case, Defaults, case_from
from tilecore.cases.cells import table_in, words_in
from tilecore.cases.literals import assignments, literal, tidy
from tilecore.cases.tensors import (
    Tensor,
    Tensors,
    output_notes,
    split_arguments,
    tensors_in,
    view_notes,
)
from tilecore.cases.times import time_from
from tilecore.engine.engine import Engine
from tilecore.graph.operator import Operator
from tilecore.values.alias import Alias, TableCall, squashed
from tilecore.values.dtypes import dtype_name
from tilecore.values.errors import Decline, InputError, Unsupported, brief, unknown

# "own" is a user's table or a benchmark's. An "api" table lists inputs and outputs together.
Kind = Literal["own", "kernel", "api"]

_DENSE_FORMAT = re.compile("[NCDHWL]+")
_CHANNELS_FIRST = re.compile("ND|NC[DHWL]*")
# These speak to the vendor's compiler or test tool, and leave the result alone.
_PRIVATE = re.compile(r"[#_].*|dynamic_shape|\w+_dict")


@attrs.frozen
class Row:
    """`cells` are under our names for the columns, and `others` under the table's own."""

    where: str
    cells: Mapping[str, str]
    others: Mapping[str, str]
    kind: Kind
    records_attrs: bool
    decimal_mark: str | None
    is_profile: bool

    @property
    def id(self) -> str | None:
        return self.cells.get("id") or None

    @property
    def measured(self) -> tuple[str, float] | None:
        with suppress(InputError):  # `case` reports a time that cannot be read
            time_us = time_from(self.cells.get("time_us"), self.decimal_mark)
            is_call = self.cells.get("op") and (self.is_profile or self.cells["input_shapes"])
            if is_call and time_us and time_us > 0:  # a row of totals is no call
                return tidy(self.cells["op"]), time_us
        return None

    def case(self, engine: Engine, defaults: Defaults) -> Case:
        cells = {column: text for column, text in self.cells.items() if text}
        if cells.get("enabled", "").lower() in NO:
            raise Unsupported("the table disables this row")
        if "op" not in cells and "input_shapes" not in cells:
            raise Unsupported("the row has no operator and no shapes, as a row of totals or units")
        if "op" not in cells and "op" not in defaults.call:
            raise InputError("the row names no operator")
        name = tidy(cells.get("op") or defaults.call["op"])
        meanings = _meanings(name, engine)
        case, is_whole = self._case(name, *next(meanings), engine, defaults)
        # A library may have the same operator with the outputs that the first one lacks.
        for operator, alias in () if is_whole else meanings:
            with suppress(Unsupported):
                return self._case(name, operator, alias, engine, defaults)[0]
        return case

    def _case(
        self, name: str, operator: Operator, alias: Alias, engine: Engine, defaults: Defaults
    ) -> tuple[Case, bool]:
        """The row as a call of this operator, and whether that has all of the row's outputs."""
        cells = {column: text for column, text in self.cells.items() if text}
        if self.kind == "own" and name.lower() == operator.name.lower():
            alias = attrs.evolve(alias, inputs=(), defaults={})
        call, outputs = self._call(name, operator, alias)
        call = _adapted(call, operator, alias)
        given = {
            "op": operator.name,
            "inputs": call.inputs,
            "dtype": _dtypes(call, operator, len(words_in(self.cells.get("input_dtypes", "")))),
            "attrs": call.attrs or {},
            "config": table_in(cells.get("config", ""), "config"),
            "time_us": time_from(cells.get("time_us"), self.decimal_mark),
            "in_model": cells.get("in_model", self.is_profile or None),
            **{key: cells.get(key) for key in ("hw", "strategy", "id", "note")},
        }
        case = case_from(given, defaults)
        values = {**alias.defaults, **case.call["attrs"]}
        case = attrs.evolve(case, call={**case.call, "attrs": values})
        notes = call.notes
        if call.attrs is None and operator.defaults and not defaults.call.get("attrs"):
            notes += (
                f"the table does not record {', '.join(operator.defaults)}: defaults are used",
            )
        first = Tensor(call.output, call.output_dtype)
        stated = [first, *outputs[1:]] if outputs or first != Tensor(None) else []
        ours = _our_outputs(case, engine) if stated or self.kind != "own" else []
        notes += tuple(output_notes(operator.name, ours, stated))
        return case.with_caveats(notes), len(ours) >= len([each for each in stated if each])

    def _call(self, name: str, operator: Operator, alias: Alias) -> tuple[TableCall, Tensors]:
        """The call with its inputs in our order, and all of the table's outputs."""
        cells = self.cells
        if cells["input_shapes"].upper() == "N/A":
            raise Unsupported("the table does not record this task's shapes")
        if not cells["input_shapes"]:
            raise InputError("the row has no shapes")
        least = len(operator.inputs) - len(operator.optional) if self.kind == "own" else 1
        inputs, outputs = tensors_in(cells, "input", least), tensors_in(cells, "output")
        notes = tuple(view_notes(inputs, cells.get("strides", "")))
        if self.kind == "api":
            most = len(alias.inputs or operator.inputs)
            inputs, outputs = split_arguments(inputs, cells, name, most)
        # An operator to which the order of axes matters says so with `data_format`.
        allowed = _CHANNELS_FIRST if "data_format" in alias.neutral else _DENSE_FORMAT
        for layout in (each.format for each in (*inputs, *outputs) if each and each.format):
            if not allowed.fullmatch(layout.upper().removeprefix("FORMAT_")):
                takes = "NCHW" if allowed is _CHANNELS_FIRST else "dense ones"
                raise Unsupported(
                    f"a tensor has the format {layout}; our {operator.name} takes {takes}"
                )
        inputs = _in_our_order(inputs, operator, alias)
        first = (*outputs, None)[0] or Tensor(None)
        shapes = tuple(each.shape if each else None for each in inputs)
        dtypes = tuple(each.dtype if each else None for each in inputs)
        values = self._attrs(operator, alias)
        return TableCall(shapes, values, first.shape, first.dtype, dtypes, notes), outputs

    def _attrs(self, operator: Operator, alias: Alias) -> dict[str, Any] | None:
        if not self.records_attrs:
            return None
        known = {squashed(name) for name in (*operator.defaults, *alias.renamed, *alias.neutral)}
        listed = [
            f"{title}={text}" for title, text in self.others.items() if squashed(title) in known
        ]
        values = table_in(self.cells.get("compile_attrs", ""), "attrs")
        values |= table_in(self.cells.get("attrs", ""), "attrs") | assignments(listed, "a column")
        return {
            name: value
            for name, value in values.items()
            if squashed(name) in known or not _PRIVATE.fullmatch(name)
        }


def _meanings(name: str, engine: Engine) -> Iterator[tuple[Operator, Alias]]:
    """The operator that a table means by a name, and then the libraries' one, if they have it."""
    registry = engine._registry
    operators = registry.operators
    found = [each for each in registry.aliases.matching(name) if each.op in operators]
    if name in operators:
        found = [*(each for each in found if each.op == name), Alias(name)]
    if found:
        yield operators[found[0].op], found[0]
        if registry.aliases.is_users(found[0].op):
            return
    known = registry.libraries.operators
    others = (each for each in registry.libraries.aliases.matching(name) if each.op in known)
    if (alias := next(others, None)) and alias.op not in operators:
        yield known[alias.op], alias
    elif not found:
        raise Unsupported(f"tilecore has no operator {brief(name)}")


def _in_our_order(inputs: Tensors, operator: Operator, alias: Alias) -> Tensors:
    if alias.inputs:
        names = (*alias.inputs, *(f"number {n + 1}" for n in range(len(alias.inputs), len(inputs))))
        named = {name: each for name, each in zip(names, inputs) if name and each}
        if lacking := [name for name in named if name not in operator.inputs]:
            raise Unsupported(f"our {operator.name} has no input {' or '.join(lacking)}")
        inputs = [named.get(name) for name in operator.inputs]
    while inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    return inputs


def _adapted(call: TableCall, operator: Operator, alias: Alias) -> TableCall:
    ours = {squashed(name): name for name in operator.defaults}
    ours |= {squashed(theirs): name for theirs, name in alias.renamed.items()}
    neutral = {squashed(name): values for name, values in alias.neutral.items()}
    values: dict[str, Any] = {}
    for theirs, given in (call.attrs or {}).items():
        key = squashed(theirs)
        name = ours.get(key, theirs)
        value = given if isinstance(operator.defaults.get(name), str) else _unquoted(given)
        if key not in neutral:
            if values.setdefault(name, value) is not value and values[name] != value:
                raise InputError(f"the attribute {name} is given twice")
        elif value not in neutral[key]:
            raise Unsupported(
                f"{operator.name} has no attribute {theirs}, so it supports only "
                f"{theirs} = {neutral[key][0]}, not {brief(value)}"
            )
    call = attrs.evolve(call, attrs=None if call.attrs is None else values)
    try:
        call = alias.adapt(call) if alias.adapt else call
    except Decline as reason:
        raise Unsupported(f"{operator.name}: {reason}") from reason
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise InputError(
            f"{operator.name} cannot take the attributes {brief(values)} with these shapes"
        ) from error
    for name in call.attrs or ():
        if not operator.takes(name):
            raise Unsupported(unknown(f"attribute of {operator.name}", name, operator.defaults))
    return call


def _unquoted(value: Any) -> Any:
    """Tables write numbers, lists and booleans as text too: `'1e-06'`."""
    if isinstance(value, str):
        with suppress(InputError):
            return literal(value)
    return value


def _dtypes(call: TableCall, operator: Operator, written: int) -> Any:
    try:
        dtypes = [each and dtype_name(each) for each in call.dtypes[: len(call.inputs)]]
    except InputError as error:
        raise Unsupported(f"tilecore has no such dtype: {error}") from error
    named = [*dict.fromkeys(filter(None, dtypes))]
    for name, dtype in zip(operator.inputs, dtypes):
        if dtype and name not in operator.input_dtypes and dtype not in (operator.dtypes or named):
            raise Unsupported(f"{operator.name} does not take {dtype}")
    if named and 1 in (written, len(dtypes)):
        return named[0]  # an input such as indices then keeps its usual dtype
    return dtypes if named else None


def _our_outputs(case: Case, engine: Engine) -> list[Tensor]:
    arguments = (case.call.get(key) for key in ("op", "inputs", "dtype", "attrs"))
    try:
        problem = engine._pose(*arguments)
    except InputError as error:
        raise Unsupported(f"the row is not a valid call of our operator: {error}") from error
    return [
        Tensor(shape, node.dtype) for shape, node in zip(problem.outputs, problem.traced.outputs)
    ]
