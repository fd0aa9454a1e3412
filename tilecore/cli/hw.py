"""`tilecore hw list` and `tilecore hw show`."""

import json
from typing import Annotated

import typer

from tilecore.cases.literals import assignments
from tilecore.cli.listing import print_list
from tilecore.cli.options import HwSet, Json, Plugins, recipe_for

command = typer.Typer(help="List the chips, or print the profile of one.", rich_markup_mode=None)
_COLUMNS = ("name", "vector_cores", "cube_cores", "ub_bytes", "l1_bytes", "l0c_bytes")


@command.command("list")
def list_chips(plugin: Plugins = None, as_json: Json = False) -> None:
    """List every chip."""
    print_list(
        [hw.to_dict() for hw in recipe_for(plugin).engine()._registry.chips.with_models],
        as_json,
        [*_COLUMNS, "short_names"],
        lambda hw: [*(hw[key] for key in _COLUMNS), ", ".join(hw["short_names"])],
    )


@command.command()
def show(
    chip: Annotated[str, typer.Argument(metavar="NAME_OR_PATH", show_default=False)],
    hw_set: HwSet = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Print a whole profile, as TOML that can be saved and edited."""
    engine = recipe_for(plugin).engine()
    profile = engine.hardware(chip, **assignments(hw_set or (), "--hw-set")).to_dict()
    if as_json:
        print(json.dumps(profile))
        return
    import tomlkit

    # Every key is spelt out, so the text needs no base.
    print(tomlkit.dumps({key: value for key, value in profile.items() if key != "base"}), end="")
