"""`tilecore plugins`."""

from collections.abc import Mapping
from typing import Any

import attrs

from tilecore.cli.listing import print_list
from tilecore.cli.options import Json, Plugins
from tilecore.engine.engine import Engine

_NAMED = 6  # a longer list is only counted


def command(plugin: Plugins = None, as_json: Json = False) -> None:
    """List the plugins, their contents and their errors."""
    registry = Engine(plugin or ())._registry
    list(registry.catalogue)  # a family's strategies, and its faults, are known once it is imported
    found = [attrs.asdict(each) for each in registry.plugins]
    header = ("name", "origin", "brings")
    print_list(found, as_json, header, lambda each: (each["name"], each["origin"], _brings(each)))


def _brings(plugin: Mapping[str, Any]) -> str:
    parts = [
        f"{kind}: {len(names) if len(names) > _NAMED else ', '.join(names)}"
        for kind in ("strategies", "operators", "hardware")
        if (names := plugin[kind])
    ]
    return "; ".join(parts + [f"ERROR: {error}" for error in plugin["errors"]])
