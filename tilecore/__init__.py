"""Tilings for Huawei Ascend NPU operators, and the proof that they are right."""

from tilecore.cost.estimate import Estimate
from tilecore.engine.default import audit, check, estimate, hardware, run, tile, tune
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.graph.operator import operator
from tilecore.values.errors import TilecoreError
from tilecore.values.report import Report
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
