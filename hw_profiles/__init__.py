"""The built-in chips: one TOML file each. Those in `models` are read only when they are named."""

from pathlib import Path

from tilecore.plugin import hookimpl


@hookimpl
def tilecore_hardware() -> list[Path]:
    here = Path(__file__).parent
    return [*sorted(here.glob("*.toml")), here / "models"]
