"""Trying one case: `check` where that is quick, else `audit`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import attrs
import numpy as np

from tilecore.device.audit import audit_launch
from tilecore.device.log import Log
from tilecore.engine.check import compare, compare_parts
from tilecore.engine.execution import outputs_of
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.pipeline_runs import pipeline_report
from tilecore.engine.samples import sample_inputs
from tilecore.engine.tiling import Tiling, launch_of, origin_of, problem_of
from tilecore.sweep.trial import Space, Trial
from tilecore.values.arith import product
from tilecore.values.errors import InputError, LimitError, TilecoreError, Unsupported
from tilecore.values.report import Fault, SourceError

# What keeps a case to a fraction of a second. They are counts, so that a seed repeats.
_LIMIT_DIVISOR = 25
CHECKED_ELEMENTS = 2**19
_MOST_STEPS = 8000
_MOST_TOUCHED = 2**24  # elements that all steps read
_WORTH_SHARING = 2**17  # bytes that one core moves

Depth = Literal["checked", "audited", "skipped"]


@attrs.frozen
class Failure:
    """`rule` is one of a report's, or "crash", "order" or "idle"."""

    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


@attrs.frozen
class Verdict:
    depth: Depth
    strategy: str | None
    failures: tuple[Failure, ...] = ()


@attrs.frozen
class Rules:
    """How each case is judged."""

    seed: int = 0
    idle: bool = False  # it is a failure to leave most cores without work
    strict: bool = False


def judge(space: Space, trial: Trial, rules: Rules) -> Verdict:
    tiling, seed = space.outcome(trial), rules.seed
    if isinstance(tiling, SourceError):
        return Verdict("audited", "source", _failures(tiling.faults))
    if not isinstance(tiling, Tiling):
        return Verdict("audited", None, (_crash(tiling),))
    depth: Depth = "audited"
    try:
        if trial.source is not None:
            from tilecore.engine.source_check import check_source

            if isinstance(tiling, Pipeline):
                report = space.engine.check(tiling, seed=seed, strict=rules.strict)
            else:
                report = check_source(tiling, None, seed, rules.strict, _LIMIT_DIVISOR)
            return Verdict("checked", tiling.strategy, _failures(report.faults))
        launches = [
            attrs.evolve(launch_of(part), limit_divisor=_LIMIT_DIVISOR) for part in tiling.parts
        ]
        reports, logs = zip(*(audit_launch(launch, rules.strict) for launch in launches))
        report = pipeline_report(tiling, reports) if isinstance(tiling, Pipeline) else reports[0]
        failures = [Failure(fault.rule, fault.message) for fault in report.faults]
        if (trial.config, trial.hw_set) != (space.pinned.config, space.pinned.hw_set):
            # The sweep's own settings and memories need not leave any scratch.
            failures = [each for each in failures if each.rule != "instruction"]
        if not failures and rules.idle and not trial.config:
            failures += [each for log in logs for each in _idle_cores(log)]
        if not failures and _is_quick(tiling, logs):
            depth, failures = "checked", _wrong_numbers(tiling, logs, seed)
    except LimitError:
        return Verdict("skipped", tiling.strategy)
    except Unsupported:
        raise
    except InputError:  # no data suits these shapes, as with indices into an empty table
        return Verdict("audited", tiling.strategy)
    except (Exception, SystemExit) as error:
        failures = [_crash(error)]
    return Verdict(depth, tiling.strategy, tuple(failures))


def _wrong_numbers(tiling: Tiling, logs: Sequence[Log], seed: int) -> list[Failure]:
    if isinstance(tiling, Pipeline):
        return list(_failures(compare_parts(tiling, logs, None, seed).faults))
    failures = _failures(compare(tiling, logs[0], None, seed).faults)
    return list(failures) or _order_matters(tiling, logs[0], seed)


def _failures(faults: Iterable[Fault]) -> tuple[Failure, ...]:
    return tuple(Failure(fault.rule, fault.message) for fault in faults)


def _crash(error: BaseException) -> Failure:
    name = "" if isinstance(error, TilecoreError) else f"{type(error).__name__}: "
    return Failure("crash", f"{name}{error}")


def _is_quick(tiling: Tiling, logs: Sequence[Log]) -> bool:
    problem = problem_of(tiling)
    largest = max(map(product, problem.traced_shapes.values()))
    steps = touched = 0
    for step, batch, _ in (each for log in logs for each in log.steps()):
        steps += batch.passes
        touched += batch.passes * sum(product(region.shape) for region in step.reads)
    largest = max(largest, tiling.workspace_bytes // 16)
    return largest <= CHECKED_ELEMENTS and steps <= _MOST_STEPS and touched <= _MOST_TOUCHED


def _order_matters(tiling: Tiling, log: Log, seed: int) -> list[Failure]:
    if not any(step.transfer and step.transfer.mode == "accumulate" for step, _, _ in log.steps()):
        return []
    inputs, order = sample_inputs(tiling, np.random.default_rng(seed)), range(tiling.block_dim)
    forward, backward = (outputs_of(tiling, inputs, order=each) for each in (order, order[::-1]))
    return [
        Failure("order", f"the bits of '{name}' depend on the order in which the cores add to it")
        for name, one, other in zip(
            origin_of(tiling).problem.traced.output_names, forward, backward
        )
        if one.tobytes() != other.tobytes()
    ]


def _idle_cores(log: Log) -> list[Failure]:
    moved: Counter[int] = Counter()
    for step, batch, _ in log.steps():
        if step.transfer:
            passes, size = batch.passes_by_block(), step.transfer.rows * step.transfer.row_bytes
            moved.update({core: int(passes[core]) * size for core in passes.nonzero()[0].tolist()})
    cores, most = log.launch.cores, max(moved.values(), default=0)
    if 2 * len(moved) > cores or most < _WORTH_SHARING:
        return []
    return [Failure("idle", f"{len(moved)} of {cores} cores have work, and one moves {most} bytes")]
