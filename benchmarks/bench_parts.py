"""Functions of several launches: the time to tile them, and their estimates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, seconds, tile_time


@tc.operator
def balanced(x: Any) -> Any:
    for axis in (0, 1) * 9:
        x = x / x.sum(axis, keepdims=True)
    return x


@tc.operator
def gated_layers(x: Any, w: Any) -> Any:
    for _ in range(5):
        gate, up = np.split(x @ w, 2, -1)
        x = np.tanh(gate) * up
        x = x - x.mean(0)
    return x


def figures() -> Iterator[Figure]:
    for op, shapes in (
        (balanced, lambda n: [(n, 300)]),
        (gated_layers, lambda n: [(n, 256), (256, 512)]),
    ):
        first = seconds(partial(tc.tile, op, shapes(999)))
        name = f"{op.name}, of {len(tc.tile(op, shapes(999)).parts)} parts"
        yield (again := tile_time(name, op, shapes, 5000))
        yield Figure(f"the first `tile`, {name}", first * 1e6, "us", "a later one", again.value)
