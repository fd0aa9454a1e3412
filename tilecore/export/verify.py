"""Comparing a compiled tiler with Python, byte for byte."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling, layout_for, origin_of
from tilecore.export.compiled import Compiled, Reply
from tilecore.export.random_calls import random_calls
from tilecore.export.samples import Call, outcome_of
from tilecore.export.tiler import Tiler
from tilecore.values.errors import TilecoreError
from tilecore.values.frozen import plain

GENERATED = 1000
_BATCH = 2000
_SHOWN = 10
_PARTS = ("strategy", "tiling_key", "block_dim", "workspace_bytes", "schedule_mode", "outputs")
# The C++ may stop short of Python for these reasons, except on the cases that it was made for.
_LIMITS = {"kNotExported": "not_exported", "kOverflow": "overflowed"}


@attrs.frozen
class Verification:
    """How many calls ended each way, and the first few of those that were `different`."""

    equal: int = 0
    refused: int = 0  # by both
    not_exported: int = 0
    overflowed: int = 0
    different: int = 0
    mismatches: tuple[str, ...] = ()


def verify(
    engine: Engine, tiler: Tiler, program: Compiled, generated: int = GENERATED, seed: int = 0
) -> Verification:
    """On the export's own cases, and on random calls near them."""
    counts: Counter[str] = Counter()
    mismatches: list[str] = []

    def compare(pairs: Iterable[tuple[Call, Tiling | TilecoreError]], is_given: bool) -> None:
        rest = iter(pairs)
        while batch := list(islice(rest, _BATCH)):
            replies = program.replies(tiler, [call for call, _ in batch])
            for (call, expected), reply in zip(batch, replies):
                counts[verdict := _verdict(expected, reply, is_given)] += 1
                if verdict == "different" and len(mismatches) < _SHOWN:
                    mismatches.append(f"{_in_words(call)}: {_difference(expected, reply)}")

    compare(((each.call, each.tiling) for each in tiler.samples), True)
    edited = {each.call for each in tiler.samples if each.edited}
    calls = (call for call in random_calls(tiler, generated, seed) if call not in edited)
    compare(((call, _tiled(engine, call)) for call in calls), False)
    return Verification(**counts, mismatches=tuple(mismatches))


def _tiled(engine: Engine, call: Call) -> Tiling | TilecoreError:
    try:
        tiling = call.tile(engine)
        origin_of(tiling)  # a tiler is for one kernel, and refuses what would take several
    except TilecoreError as error:
        return error
    return tiling


def _verdict(expected: Tiling | TilecoreError, reply: Reply, is_given: bool) -> str:
    if isinstance(expected, TilecoreError):
        return "different" if reply.status == "kOk" else "refused"
    if reply.outcome == outcome_of(expected):
        return "equal"
    return "different" if is_given else _LIMITS.get(reply.status, "different")


def _difference(expected: Tiling | TilecoreError, reply: Reply) -> str:
    if isinstance(expected, TilecoreError):
        return f"C++ tiles it, but Python says: {expected}"
    if reply.status != "kOk":
        return f"Python tiles it, but C++ returns {reply.status} ({reply.reason})"
    pairs = list(zip(_PARTS, reply.outcome, outcome_of(expected)))
    layout, raw = layout_for(expected), reply.outcome[-1]
    if len(raw) == layout.size:
        found, wanted = (layout.to_dict(layout.unpack(x)) for x in (raw, expected.pack()))
        pairs += [(name, found[name], wanted[name]) for name in found]
    pairs.append(("the TilingData", raw.hex(), expected.pack().hex()))
    return next(f"{name} is {a} in C++ and {b} in Python" for name, a, b in pairs if a != b)


def _in_words(call: Call) -> str:
    given = plain({**call.attrs, **call.config})
    chip = f"{call.hw.vector_cores} vector cores and {call.hw.ub_bytes} bytes of UB"
    return f"{call.op.name} of {plain(call.shapes)} {given} with {chip}"
