"""The built-in chips: one TOML file each."""

from pathlib import Path

from tilecore.plugin import hookimpl


@hookimpl
def tilecore_hardware() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))
