"""The built-in strategies: one folder a family, each of which lists its `STRATEGIES`."""

from tilecore.plugin import Family, hookimpl

# Importing them all would take longer than the rest of a `tilecore tile` process.
_HIGHEST_PRIORITIES = {
    "elementwise": 100,
    "broadcast": 90,
    "reduction": 80,
    "matmul": 60,
    "attention": 58,
    "window": 50,
    "rowwise": 45,
    "gather": 35,
    "fft": 25,
    "view": -10,
}


@hookimpl
def tilecore_strategies() -> list[Family]:
    return [Family(name, top, f"{__name__}.{name}") for name, top in _HIGHEST_PRIORITIES.items()]
