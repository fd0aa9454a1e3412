"""Tilings for Huawei Ascend NPU operators, and the proof that they are right."""

from importlib import import_module
from typing import TYPE_CHECKING

from tilecore.values.version import VERSION as __version__

__all__ = [
    "Engine",
    "Estimate",
    "Report",
    "TilecoreError",
    "Tiling",
    "__version__",
    "audit",
    "check",
    "estimate",
    "hardware",
    "operator",
    "run",
    "tile",
    "tune",
]

if TYPE_CHECKING:
    from tilecore.cost.estimate import Estimate
    from tilecore.engine.default import audit, check, estimate, hardware, run, tile, tune
    from tilecore.engine.engine import Engine
    from tilecore.engine.tiling import Tiling
    from tilecore.graph.operator import operator
    from tilecore.values.errors import TilecoreError
    from tilecore.values.report import Report
else:
    # Each name is imported on first use, so that a process pays only for what it does.
    _HOMES = {
        "Engine": "engine.engine",
        "Estimate": "cost.estimate",
        "Report": "values.report",
        "TilecoreError": "values.errors",
        "Tiling": "engine.tiling",
        "operator": "graph.operator",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tilecore' has no attribute {name!r}")
        home = import_module(f"tilecore.{_HOMES.get(name, 'engine.default')}")
        globals()[name] = getattr(home, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted(__all__)
