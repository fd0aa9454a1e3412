"""Building a generated folder on the emulator, and checking it strictly."""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.export.operator.generate import Generated
from tilecore.export.operator.kernels import Kernel
from tilecore.export.random_calls import at_same_ranks, reshaped
from tilecore.export.samples import Call
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.errors import TilecoreError
from tilecore.values.frozen import FrozenMap, plain

RANDOM_CALLS = 20
_RANDOM_ELEMENTS, _GIVEN_ELEMENTS = 2**19, 2**24  # in all tensors of a call
_TRIES = 200  # for each random call
_SHOWN = 10


@attrs.frozen
class Verification:
    """How many calls ended each way, how many kernels ran, and the first few failures."""

    passed: int = 0
    refused: int = 0  # random calls that Python tiles, and that no kernel serves
    too_large: int = 0
    failed: int = 0
    kernels: int = 0
    failures: tuple[str, ...] = ()


def verify(
    engine: Engine, operator: Generated, folder: Path, count: int = RANDOM_CALLS, seed: int = 0
) -> Verification:
    """On its cases, on `count` random calls, and on a call for each kernel and chip left."""
    rng, counts, failures = random.Random(seed), Counter[str](), []
    ran: set[tuple[int, int]] = set()

    def check(call: Call) -> None:
        kernel, planned = operator.kernel_for(engine, call)
        if _elements(planned) > _GIVEN_ELEMENTS:
            counts["too_large"] += 1
        elif failure := _failure(engine, call, kernel, planned, folder, seed):
            counts["failed"] += 1
            failures.append(f"{_in_words(call)}: {failure}")
        else:
            counts["passed" if kernel else "refused"] += 1
            ran.update([(kernel.key, call.hw.npu_arch)] if kernel else [])

    for call in (*operator.cases, *islice(_random_calls(engine, operator, rng, count), count)):
        check(call)
    for kernel in operator.kernels.found:
        for call in kernel.examples.values():
            if (kernel.key, call.hw.npu_arch) not in ran:
                check(call)
    return Verification(**counts, kernels=len(dict(ran)), failures=tuple(failures[:_SHOWN]))


def _failure(
    engine: Engine, call: Call, kernel: Kernel | None, planned: Tiling, folder: Path, seed: int
) -> str | None:
    try:
        tiling = engine.tile(call.op, call.inputs, call.dtype, call.hw, call.attrs, source=folder)
        report = engine.check(tiling, seed=seed, strict=True)
    except TilecoreError as error:
        return str(error) if kernel else None
    if kernel:
        found = tiling.tiling_key, tiling.block_dim, tiling.pack()[: kernel.layout.size]
        if found != (kernel.key, planned.block_dim, planned.pack()):
            return f"its host and {planned.strategy} differ in tiling key, blockDim or TilingData"
    return str(report.faults[0]) if report.faults else None


def _random_calls(
    engine: Engine, operator: Generated, rng: random.Random, count: int
) -> Iterator[Call]:
    """Small calls that Python tiles, with other sizes, ranks, axes, flags and floats."""
    free, floats, kernels = operator.tiler.request.free, operator.floats, operator.kernels
    chips = [hw for _, hw in operator.tiler.request.chips.values()]
    for _ in range(_TRIES * count):
        case = rng.choice(operator.cases)
        call = rng.choice(
            (at_same_ranks(rng, case, free), reshaped(rng, case, free, False, limits.OPERATOR_RANK))
        )
        values = {x: (case.attrs[x] or 0.25) * 2 ** rng.uniform(-2, 2) for x in floats.names}
        call = attrs.evolve(call, hw=rng.choice(chips), attrs=FrozenMap(call.attrs | values))
        if sum(map(product, call.shapes)) > _RANDOM_ELEMENTS or not kernels.can_be_asked(call):
            continue
        try:
            call.pose(engine)
            is_small = _elements(operator.kernel_for(engine, call)[1]) <= _RANDOM_ELEMENTS
        except TilecoreError:
            continue
        yield from [call] * is_small


def _elements(tiling: Tiling) -> int:
    return sum(product(each) for each in (*tiling.inputs, *tiling.outputs) if each is not None)


def _in_words(call: Call) -> str:
    given = f"{plain(call.inputs)}, {plain(call.dtype)}, {plain(call.attrs)}"
    return f"{call.op.name} of {given} on {call.hw.name}"
