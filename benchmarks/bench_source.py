"""A user's Ascend C operator on the emulator: building it, and running it."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, python, seconds, side_by_side
from tilecore.emulator.compiler import compiler

SOURCE = Path(__file__).parents[1] / "examples" / "source" / "scale_add"


@tc.operator
def scale_add(x: np.ndarray, b: np.ndarray, *, alpha: float = 2.0) -> np.ndarray:
    return alpha * x + b


def figures() -> Iterator[Figure]:
    if compiler() is None:
        return
    with tempfile.TemporaryDirectory() as cache:
        first = seconds(lambda: _check(cache, "--source", SOURCE))
        cached, ours = side_by_side(
            lambda: _check(cache, "--source", SOURCE), lambda: _check(cache)
        )
    yield Figure("`check --source`, with no build cached", first, "s", "`check`", ours, 5)
    yield Figure("`check --source`, cached", cached, "s", "`check`", ours, 1)
    x, b = np.random.default_rng(0).random((2, 10**6), np.float32)
    tiling = tc.tile(scale_add, [x, b], hw="ascend910b", source=SOURCE)
    # The first run, which is the warm-up, is examined; later ones only compute.
    run, plain = side_by_side(lambda: tc.run(tiling, x, b), lambda: scale_add(x, b), rounds=15)
    name = "`run` of a source, a million float32"
    yield Figure(name, run * 1e3, "ms", "numpy", plain * 1e3, 20, relative=True)


def _check(cache: str, *options: str | os.PathLike[str]) -> None:
    call = "check scale_add --shape 4099 --shape 4099 --hw ascend910b --plugin"
    python("-m", "tilecore", *call.split(), __name__, *options, TILECORE_CACHE=cache)
