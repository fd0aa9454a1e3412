"""Synchronisation between a core's pipes: deriving it for a kernel, and checking anyone's."""

from tilecore.engine.execution import sound_log
from tilecore.engine.tiling import Tiling
from tilecore.sync.checker import Hazard, hazards
from tilecore.sync.flags import with_flags
from tilecore.sync.from_log import listing_of
from tilecore.sync.listing import Listing
from tilecore.sync.locks import with_locks
from tilecore.sync.text import parse

__all__ = ["Hazard", "Listing", "hazards", "parse", "synchronised"]


def synchronised(tiling: Tiling, *, locks: bool = False) -> Listing:
    """The kernel's loops with the flags that they need, or with lock/unlock segments.

    `str` of the result is its text form. Raises DeviceError if the tiling fails its audit.
    """
    listing = listing_of(sound_log(tiling))
    return with_locks(listing) if locks else with_flags(listing, tiling.hw.event_ids)
