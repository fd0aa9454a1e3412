"""Synchronisation between a core's pipes: deriving it for a kernel, and checking anyone's."""

from tilecore.sync.checker import Hazard, hazards
from tilecore.sync.kernels import synchronised
from tilecore.sync.listing import Listing
from tilecore.sync.text import parse
from tilecore.sync.verdict import verdict

__all__ = ["Hazard", "Listing", "hazards", "parse", "synchronised", "verdict"]
