"""`tilecore ops`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from tilecore.cli.listing import print_list
from tilecore.cli.options import Json, Plugins, recipe_for
from tilecore.graph.operator import REQUIRED, Operator
from tilecore.report.text import cell_text, settings_text, shapes_text, table
from tilecore.values.frozen import plain


def command(
    name: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list the library of vendor operators.")
    ] = False,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """List the operators, with their inputs and attributes."""
    registry = recipe_for(plugin).engine()._registry
    listed = registry.all_operators if everything else registry.operators
    chosen = listed.values() if name is None else [registry.operator(name)]
    items = [_described(operator) for operator in chosen]
    if name is None or as_json:
        header = ("name", "inputs; attributes", "meaning")
        print_list(items, as_json, header, lambda op: (op["name"], _call(op), op["summary"]))
        return
    (op,) = items
    print(f"{op['name']}({_call(op)}): {op['summary']}")
    rows = [
        ("dtypes", ", ".join(op["dtypes"] or ["any that the chip has"])),
        ("defaults", settings_text(op["attrs"])),
        ("example", f"{shapes_text(op['example'])}  {settings_text(op['example_attrs'])}".strip()),
        ("alg_config", cell_text(op["alg_config"] or None)),
    ]
    print(table([row for row in rows if row[1]], "  "))


def _described(operator: Operator) -> dict[str, Any]:
    defaults = operator.defaults
    return {
        "name": operator.name,
        "summary": operator.summary,
        "inputs": list(operator.inputs),
        "optional": [name for name in operator.inputs if name in operator.optional],
        "attrs": plain({key: value for key, value in defaults.items() if value is not REQUIRED}),
        "required_attrs": [key for key, value in defaults.items() if value is REQUIRED],
        "dtypes": plain(operator.dtypes),
        "example": plain(operator.example),
        "example_attrs": plain(operator.example_attrs),
        "alg_config": plain(dict(operator.alg_config)),
    }


def _call(op: Mapping[str, Any]) -> str:
    inputs = ", ".join(f"[{name}]" if name in op["optional"] else name for name in op["inputs"])
    attributes = ", ".join([*op["required_attrs"], *op["attrs"]])
    return f"{inputs}; {attributes}" if attributes else inputs
