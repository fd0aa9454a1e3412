"""What every benchmark shares: a figure, and how it is timed."""

import time
from collections.abc import Callable
from statistics import median

import attrs


@attrs.frozen
class Figure:
    """One measurement beside its baseline from the same run.

    `most` is the target: for `value / baseline` if `relative`, else for the value itself.
    """

    name: str
    value: float
    unit: str
    baseline_name: str
    baseline: float
    most: float | None = None
    relative: bool = False

    @property
    def ratio(self) -> float:
        return self.value / self.baseline

    @property
    def met(self) -> bool:
        return self.most is None or (self.ratio if self.relative else self.value) <= self.most


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The median seconds of each, after one warm-up. They take turns, so noise hits all alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:])]
