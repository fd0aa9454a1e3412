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
from tilecore.engine.timing import model_of
from tilecore.tuning.calibration import Sample, held_out_errors, unfitted

DATA = Path(__file__).parent / "data"
MEDIAN_TARGETS = {"ascend910b2": 20, "ascend950pr_9589": 15}
FOLDS = 5
TIE = 1.05

Case = dict[str, Any]


def read_cases(path: Path) -> list[Case]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def call_of(case: Case) -> Case:
    keys = ("op", "inputs", "dtype", "hw", "attrs", "config", "strategy")
    return {key: case[key] for key in keys if key in case}


def figures() -> Iterator[Figure]:
    cases = read_cases(DATA / "times.jsonl")
    tilings = [tc.tile(**call_of(case)) for case in cases]
    times = [side_by_side(partial(tc.estimate, t), partial(tc.audit, t), rounds=1) for t in tilings]
    estimate_ms, audit_ms = (1000 * median(column) for column in zip(*times))
    yield Figure(
        "estimate, median over the measured cases", estimate_ms, "ms", "audit", audit_ms, 50
    )
    yield _ranking()
    for chip in MEDIAN_TARGETS:
        yield from _errors(chip, [case for case in cases if case["hw"] == chip])


def _errors(chip: str, cases: Sequence[Case]) -> Iterator[Figure]:
    """Every fit starts from the round defaults, and never sees the time that it is asked for."""
    tilings = [tc.tile(**call_of(case)) for case in cases]
    samples = [Sample(model_of(t), case["time_us"]) for t, case in zip(tilings, cases)]
    start = unfitted(tc.hardware(chip).costs)
    bounds = [tc.estimate(t).bound_us / case["time_us"] for t, case in zip(tilings, cases)]
    roofline = np.abs(np.array(bounds) - 1)

    def figure(name: str, errors: Any, baseline: Any, at: float, most: float) -> Figure:
        value, other = (100 * float(np.quantile(each, at)) for each in (errors, baseline))
        return Figure(f"{chip}: {name}", value, "%", "the roofline's", other, most)

    crossed = held_out_errors(samples, start, [n % FOLDS for n in range(len(cases))])
    yield figure("median error, cross-validated", crossed, roofline, 0.5, MEDIAN_TARGETS[chip])
    yield figure("90th percentile, cross-validated", crossed, roofline, 0.9, 60)
    ops = np.array([case["op"] for case in cases])
    unseen = np.array(held_out_errors(samples, start, ops.tolist()))
    yield figure("median error, operator left out", unseen, roofline, 0.5, 45)
    for op in dict.fromkeys(ops):
        yield figure(f"the same for {op}", unseen[ops == op], roofline[ops == op], 0.5, 45)


def _ranking() -> Figure:
    agree = []
    for _, group in groupby(read_cases(DATA / "tilings.jsonl"), lambda case: case["id"]):
        times = sorted((c["time_us"], tc.estimate(tc.tile(**call_of(c))).time_us) for c in group)
        agree += [a[1] < b[1] for a, b in combinations(times, 2) if b[0] > TIE * a[0]]
    name = "pairs of measured tilings that are ranked wrongly"
    return Figure(name, agree.count(False), "pairs", "over 5% apart", len(agree), 0)
