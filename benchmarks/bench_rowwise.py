"""`tile`, `run` and `audit` on softmax and the norms."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, run_against_numpy, side_by_side, tile_time


def figures() -> Iterator[Figure]:
    yield tile_time("softmax, resident rows", "softmax", lambda n: [(n, 4096)])
    yield tile_time("softmax, streamed rows", "softmax", lambda n: [(n, 151936)])
    yield tile_time("softmax, one shared row", "softmax", lambda n: [(1, 151936 + n)])
    yield tile_time("layer_norm", "layer_norm", lambda n: [(n, 4096), (4096,), (4096,)])
    x = np.random.default_rng(0).random((4096, 4096), np.float32)
    yield run_against_numpy("softmax of (4096,4096)", tc.tile("softmax", [x]), _softmax, [x], 3)

    huge, tenth = (tc.tile("softmax", [(rows, 10**5)], "float16") for rows in (10**5, 10**4))
    slow, quick = side_by_side(partial(tc.audit, huge), partial(tc.audit, tenth), rounds=1)
    yield Figure("`audit`, float16 softmax of 10^10", slow, "s", "of 10^9", quick)

    shared, alone = (
        tc.estimate(tc.tile("softmax", [(1, 151936)], config=config)).time_us
        for config in (None, {"splits": 1})
    )
    yield Figure("estimate, softmax of (1,151936)", shared, "us", "on one core", alone)


def _softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
