"""Tilings for Huawei Ascend NPU operators, and the proof that they are right."""

from tilecore.engine.default import audit, check, hardware, run, tile
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.graph.operator import operator
from tilecore.values.errors import TilecoreError
from tilecore.values.report import Report
from tilecore.values.version import VERSION as __version__

__all__ = [
    "Engine",
    "Report",
    "TilecoreError",
    "Tiling",
    "__version__",
    "audit",
    "check",
    "hardware",
    "operator",
    "run",
    "tile",
]
