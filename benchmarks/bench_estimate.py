"""The cost model against times measured on real chips, and its own speed."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, groupby
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, side_by_side
from tilecore.engine.timing import estimate_from, model_of
from tilecore.tuning.calibration import Fit, Sample, unfitted

DATA = Path(__file__).parent / "data"
SERVING = "within models"
# The most error, in percent: the median, the 90th percentile, and the median of unseen operators.
TARGETS = {"ascend910b2": (20, 60, 45), "ascend950pr_9589": (15, 60, 45), SERVING: (15, 45, 25)}
FOLDS = 5
TIE = 1.05

Case = dict[str, Any]


def read_cases(path: Path) -> list[Case]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def call_of(case: Case) -> Case:
    keys = ("op", "inputs", "dtype", "hw", "attrs", "config", "strategy")
    return {key: case[key] for key in keys if key in case}


def figures() -> Iterator[Figure]:
    cases = read_cases(DATA / "times.jsonl") + read_cases(DATA / "serving.jsonl")
    tilings = [tc.tile(**call_of(case)) for case in cases]
    timed = tilings[::5]
    times = [side_by_side(partial(tc.estimate, t), partial(tc.audit, t), rounds=1) for t in timed]
    estimate_ms, audit_ms = (1000 * median(column) for column in zip(*times))
    yield Figure(
        "estimate, median over the measured cases", estimate_ms, "ms", "audit", audit_ms, 50
    )
    yield _ranking()
    for costs in dict.fromkeys(each.hw.costs for each in tilings):
        yield from _errors([pair for pair in zip(cases, tilings) if pair[1].hw.costs == costs])
    for op, shapes in (("rms_norm", [(4096,)]), ("layer_norm", [(4096,)] * 2)):
        found = tc.estimate(tc.tile(op, [(4096, 4096), *shapes], "float16", "ascend910b2"))
        name = f"{op} of (4096, 4096) on ascend910b2"
        yield Figure(name, found.time_us, "us", "its roofline", found.bound_us)


def _errors(family: Sequence[tuple[Case, tc.Tiling]]) -> Iterator[Figure]:
    """One fit serves the chips that share constants. It starts from the round defaults."""
    samples = [Sample(model_of(t, "in_model" in case), case["time_us"]) for case, t in family]
    bounds = np.array(
        [estimate_from(x.model, t).bound_us / x.measured_us for x, (_, t) in zip(samples, family)]
    )
    ops = np.array([case["op"] for case, _ in family])
    sets = np.array([SERVING if "in_model" in case else case["hw"] for case, _ in family])
    fit = Fit(samples, unfitted(family[0][1].hw.costs))
    crossed = np.array(fit.held_out_errors([n % FOLDS for n in range(len(samples))]))
    unseen = np.array(fit.held_out_errors(ops.tolist()))

    def figure(name: str, errors: Any, chosen: Any, at: float, most: float | None) -> Figure:
        value, other = (100 * float(np.quantile(x[chosen], at)) for x in (errors, abs(bounds - 1)))
        return Figure(name, value, "%", "the roofline's", other, most)

    for name in dict.fromkeys(sets.tolist()):
        own, (middle, tail, left_out) = sets == name, TARGETS[name]
        yield figure(f"{name}: median error, cross-validated", crossed, own, 0.5, middle)
        yield figure(f"{name}: 90th percentile, cross-validated", crossed, own, 0.9, tail)
        yield figure(f"{name}: median error, operator left out", unseen, own, 0.5, left_out)
        for op in dict.fromkeys(ops[own]):
            yield figure(f"{name}: the same for {op}", unseen, own & (ops == op), 0.5, None)
        above = int((bounds[own] > 1).sum())
        yield Figure(f"{name}: times below the roofline", above, "times", "all", own.sum(), 0)


def _ranking() -> Figure:
    agree = []
    for _, group in groupby(read_cases(DATA / "tilings.jsonl"), lambda case: case["id"]):
        times = sorted((c["time_us"], tc.estimate(tc.tile(**call_of(c))).time_us) for c in group)
        agree += [a[1] < b[1] for a, b in combinations(times, 2) if b[0] > TIE * a[0]]
    name = "pairs of measured tilings that are ranked wrongly"
    return Figure(name, agree.count(False), "pairs", "over 5% apart", len(agree), 0)
