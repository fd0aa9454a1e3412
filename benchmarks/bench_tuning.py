"""Our default and tuned tilings against the vendor's. Every time here is modelled."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import tilecore as tc
from benchmarks.bench_estimate import Case, call_of, read_cases
from benchmarks.harness import Figure

VECTORS = Path(__file__).parents[1] / "tests" / "data" / "vectors"
# The settings that undo what an operator's ALG_CONFIG pins to the vendor's rule.
OUR_RULES = {
    "matmul_vendor": {},
    "broadcast": {"merge_axes": True, "fill_cores": True, "phys_nodes": None, "n_buffer_num": None},
    "reduction": {"fill_cores": True, "p_pre": None, "p_post": None},
}
ZIGZAG_SECONDS = 2.0
# An estimate's time grows with the tiles, so the few cases beyond this get a short search.
HUGE, SHORT_SEARCH = 10**9, {"budget": 2}


def figures() -> Iterator[Figure]:
    for name, rules in OUR_RULES.items():
        with ProcessPoolExecutor() as pool:
            found = pool.map(partial(_times, rules), read_cases(VECTORS / f"{name}.jsonl"))
            vendor, default, tuned, seconds = zip(*found)
        yield from _compared(f"{name}: default", default, "vendor", vendor)
        yield from _compared(f"{name}: tuned", tuned, "vendor", vendor, 1.0, 1.03)
        is_matmul = name == "matmul_vendor"
        yield from _compared(
            f"{name}: default over tuned", default, "tuned", tuned, 1.1 if is_matmul else None
        )
        if is_matmul:
            took = median(seconds)
            yield Figure(
                "tuning a matmul, median", took, "s", "ZigZag, quoted", ZIGZAG_SECONDS, 0.2
            )


def _times(rules: Case, case: Case) -> tuple[float, float, float, float]:
    """The vendor's, the default and the tuned estimate, and the processor time of the search."""
    call = call_of(case)
    vendor = tc.estimate(tc.tile(**call)).time_us
    call.pop("config", None)
    default = tc.estimate(tc.tile(**call, config=rules)).time_us
    is_huge = max(map(math.prod, case["inputs"])) > HUGE
    start = time.process_time()
    best = tc.tune(**call, **(SHORT_SEARCH if is_huge else {}))
    seconds = time.process_time() - start
    return vendor, default, tc.estimate(best).time_us, seconds


def _compared(
    name: str,
    ours: Sequence[float],
    other: str,
    theirs: Sequence[float],
    most: float | None = None,
    most_at_worst: float | None = None,
) -> Iterator[Figure]:
    means = geometric_mean(ours), geometric_mean(theirs)
    yield Figure(f"{name}, modelled, geometric mean", means[0], "us", other, means[1], most, True)
    worst, its = max(zip(ours, theirs), key=lambda pair: pair[0] / pair[1])
    yield Figure(f"{name}, modelled, worst case", worst, "us", other, its, most_at_worst, True)
