"""`tilecore strategies`."""

import inspect
from typing import Annotated, Any

import typer

from tilecore.cli.listing import print_list
from tilecore.cli.options import Json, Plugins, recipe_for
from tilecore.engine.config import strategies_named
from tilecore.kernel.strategy import Strategy
from tilecore.report.text import table
from tilecore.values.record import field_types
from tilecore.values.settings import declared


def command(
    name: Annotated[
        str | None, typer.Argument(help="Show this one, or this family, in full.")
    ] = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """List the strategies, in the order in which they are tried."""
    registry = recipe_for(plugin).engine()._registry
    chosen = registry.strategies.values() if name is None else strategies_named(name, registry)
    if name is None or as_json:
        header = ("name", "priority", "summary")
        print_list(map(_described, chosen), as_json, header, lambda each: [each[k] for k in header])
    else:
        print("\n\n".join(map(_in_full, chosen)))


def _described(strategy: Strategy) -> dict[str, Any]:
    return {
        "name": strategy.name,
        "priority": strategy.priority,
        "summary": (strategy.__doc__ or "").strip().split("\n")[0],
        "uses_cube": strategy.uses_cube,
        "record": strategy.record.__name__,
        "settings": {
            key: {"default": spec.default, "accepts": spec.accepts, "doc": spec.doc}
            for key, spec in declared(strategy.settings).items()
        },
    }


def _in_full(strategy: Strategy) -> str:
    settings = [
        (key, "chosen" if spec.default is None else spec.default, f"{spec.doc}: {spec.accepts}")
        for key, spec in declared(strategy.settings).items()
    ]
    fields = [
        (key + "".join(f"[{length}]" for length in field.lengths), field.dtype, field.doc)
        for key, field in field_types(strategy.record).items()
    ]
    return (
        f"{strategy.name}: {inspect.cleandoc(strategy.__doc__ or '')}\n\n"
        f"Settings\n{table(settings, '  ')}\n\n"
        f"TilingData: {strategy.record.__name__}\n{table(fields, '  ')}"
    )
