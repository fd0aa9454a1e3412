"""Assertions on one tiling, or on one operator."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import attrs

from tilecore.device.dry import record
from tilecore.engine.check import check
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling, launch_of
from tilecore.graph.operator import Operator
from tilecore.sweep import Finding, sweep


def require(condition: object, message: str) -> None:
    """`assert`, but not dropped by `python -O`."""
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(message)


def assert_right(tiling: Tiling, inputs: Sequence[Any] | None = None, seed: int = 0) -> None:
    """It keeps the device's rules, and matches the reference."""
    __tracebackhide__ = True
    report = check(tiling, inputs, seed, strict=False)
    require(report.ok, "\n  ".join(map(str, [tiling, *report.faults])))


def assert_packs(tiling: Tiling, engine: Engine | None = None) -> None:
    """It comes back unchanged from its bytes, and from JSON. `engine` must know its plugin."""
    __tracebackhide__ = True
    unpacked = tiling.with_data(tiling.pack())
    require(unpacked == tiling, f"{tiling} comes back from its bytes as {unpacked.data}")
    restored = Tiling.from_dict(json.loads(json.dumps(tiling.to_dict())), engine)
    require(restored == tiling, f"{tiling} comes back from JSON as {restored}")


def assert_batches(tiling: Tiling, *, thrift: int = 1) -> None:
    """Its kernel takes the same steps whether `core.loop` runs passes together or one by one.

    One that does not is audited as something other than what it runs.
    """
    __tracebackhide__ = True
    launch = attrs.evolve(launch_of(tiling), limit_divisor=thrift)
    together, singly = record(launch), record(launch, batched=False)
    for core in range(tiling.block_dim):
        for batched, plain in zip_longest(together.replay(core), singly.replay(core)):
            if batched != plain:
                event = plain or batched
                raise AssertionError(
                    f"{tiling}: on core {core}, in iteration {list(event.passes)}, the step at "
                    f"{event.step.source} changes when iterations run together. "
                    "A body of core.loop must not carry Python values between iterations; use range"
                )


def assert_sweeps(op: str | Operator, inputs: Sequence[Any] | None = None, **options: Any) -> None:
    """A sweep finds nothing. The options are those of `tilecore.sweep.sweep`."""
    __tracebackhide__ = True
    result = sweep(op, inputs, **options)
    require(result.ok, "\n".join(map(told, result.findings)))


def told(finding: Finding) -> str:
    return "\n  ".join([json.dumps(finding.trial.to_dict()), *map(str, finding.failures)])
