"""The built-in strategies: one folder a family, each of which lists its `STRATEGIES`."""

from tilecore.plugin import Family, hookimpl

# Importing them all would take longer than the rest of a `tilecore tile` process.
_HIGHEST_PRIORITIES = {
    "elementwise": 100,
    "broadcast": 90,
    "reduction": 80,
    "matmul": 61,
    "attention": 58,
    "window": 50,
    "rowwise": 45,
    "gather": 35,
    "fft": 25,
    "scan": 22,
    "sort": 21,
    "table": 20,
    "view": -10,
    "two_axis": -20,
}
# A plugin that takes one of these names is at fault. Any other name may have been a plugin's first.
_RESERVED = {
    "elementwise": "elementwise",
    "broadcast": "single_split",
    "reduction": "group base arg empty",
    "matmul": "cube vector",
    "attention": "flash vector",
    "window": "stencil pool fir depthwise conv2d direct",
    "rowwise": "transposed split resident streamed",
    "gather": "resident csr rows scatter",
    "fft": "resident four_step bluestein",
}


@hookimpl
def tilecore_strategies() -> list[Family]:
    return [
        Family(name, top, f"{__name__}.{name}", tuple(_RESERVED.get(name, "").split()))
        for name, top in _HIGHEST_PRIORITIES.items()
    ]
