"""A tiling's kernel as a listing: with its own flags, or if it has none, with those it needs."""

from tilecore.device.flags import sync_findings
from tilecore.device.log import Log
from tilecore.device.ordering import AUTO_SYNC
from tilecore.engine.execution import audited, refusal
from tilecore.engine.tiling import Tiling
from tilecore.sync.barriers import with_barriers
from tilecore.sync.checker import Hazard
from tilecore.sync.flags import with_flags
from tilecore.sync.from_log import listing_of
from tilecore.sync.listing import Listing
from tilecore.sync.locks import with_locks
from tilecore.sync.verdict import Verdict, verdict
from tilecore.values.errors import InputError, LimitError
from tilecore.values.report import graded


def synchronised(tiling: Tiling, *, locks: bool = False) -> Listing:
    """The kernel's loops with the flags and barriers that they need, or with lock/unlock segments.

    `str` of the result is its text form. Raises DeviceError if the tiling fails its audit. A C++
    kernel is listed with its own flags, right or wrong.
    """
    return _listed(_log_of(tiling, locks), locks)


def inspected(tiling: Tiling, locks: bool, strict: bool) -> tuple[Listing, Verdict]:
    """The same, with the verdict on it."""
    log = _log_of(tiling, locks)
    if log.synchronised:
        return own_flags(log, strict)
    listing = _listed(log, locks)
    return listing, verdict(listing, tiling.hw, strict)


def own_flags(log: Log, strict: bool) -> tuple[Listing, Verdict]:
    """The log is judged, since its listing has lost the byte ranges and the counts of passes."""
    faults, cautions = sync_findings(log)
    faults += tuple(each for each in log.faults if each.rule == "sync")
    report = graded(cautions, strict)
    found = tuple(Hazard("sync", each.message, (), ()) for each in faults + report.faults)
    assumes = [AUTO_SYNC] * bool(report.notes)
    assumes.append("the kernel takes the steps that it took here, with this tiling and data")
    try:
        listing, notes = listing_of(log), report.notes
    except LimitError as error:
        listing, notes = Listing(()), (*report.notes, f"there is no listing: {error}")
    return listing, Verdict(found, notes, tuple(assumes))


def _log_of(tiling: Tiling, locks: bool) -> Log:
    if locks and not tiling.hw.lock_ids:
        raise InputError(f"{tiling.hw.name} has no locks; its pipes are ordered by flags alone")
    report, log = audited(tiling)
    if log is None or not (report.ok or (log.synchronised and log.complete)):
        raise refusal(tiling, report)
    if locks and log.synchronised:
        raise InputError("a kernel that sets its own flags is listed with them, not with locks")
    return log


def _listed(log: Log, locks: bool) -> Listing:
    hw, listing = log.launch.hw, listing_of(log)
    if log.synchronised:
        return listing
    listing = with_locks(listing, hw.lock_ids) if locks else listing
    return with_barriers(with_flags(listing, min([hw.event_ids, *hw.reserved_event_ids])))
