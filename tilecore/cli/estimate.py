"""`tilecore estimate`."""

import sys
from collections.abc import Iterator
from functools import partial

import typer

from tilecore.cases.case import Case
from tilecore.cli import records
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, InModel, with_common
from tilecore.cli.runner import answer_all
from tilecore.cli.totals import Totals
from tilecore.cost.estimate import PIPES, Estimate
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.report.text import cell_text, printable, problem_columns, table, title_of

UNSAID = (
    "note: each measured kernel is taken to have run alone, with a cold L2. "
    'For times from a whole model, give --in-model, or "in_model": true in each case.'
)


@with_common()
def command(common: Common, in_model: InModel = None) -> None:
    """Estimate the time of a tiling, and say what limits it.

    With --cases op_summary.csv and --hw, it shows where a model's time is above our estimates.
    """
    own = records.own_from(common)
    totals, notes = Totals(), dict[str, None]()

    def collect(payload: tuple[str, dict[str, float], list[str]]) -> None:
        op, times, assumed = payload
        totals.add(times)
        if "measured_us" in times:
            totals.compare(op, times["measured_us"], times["estimated_us"])
            notes.update(dict.fromkeys(assumed))

    status = answer_all(common, partial(_estimate, own, in_model), collect, miss=totals.miss)
    for note in notes:
        print(note, file=sys.stderr)
    totals.say(common)
    raise typer.Exit(status)


def _estimate(own: records.Own, in_model: bool | None, engine: Engine, case: Case) -> Answer:
    tiling = own.launched(engine, case).tiling
    in_model = case.in_model if in_model is None else in_model
    found = engine.estimate(tiling, in_model=bool(in_model))
    measured = {} if case.time_us is None else {"measured_us": case.time_us}
    times = {"estimated_us": found.time_us, "bound_us": found.bound_us, **measured}
    assumed = [UNSAID] * (in_model is None)
    if case.call.get("hw") == "default":
        assumed.append(
            f"note: the measured times name no chip, so they are compared with {tiling.hw.name}. "
            "Give the chip that was measured with --hw."
        )
    return Answer(
        lambda: found.to_dict() | measured,
        lambda: printable("\n".join(_lines(tiling, found, case.time_us))),
        lambda: problem_columns(tiling) | times | {"limit": found.limit},
        payload=(tiling.op, times, assumed),
    )


def _lines(tiling: Tiling, found: Estimate, measured_us: float | None) -> Iterator[str]:
    yield f"{title_of(tiling)}\n"
    moved = f"{found.read_bytes:,} bytes read, {found.written_bytes:,} written"
    yield table(
        [
            ("estimate", f"{_us(found.time_us)}, with {_us(found.launch_us)} for the launch"),
            *([] if measured_us is None else [("measured", _us(measured_us))]),
            ("roofline", f"{_us(found.bound_us)}, which no tiling can beat"),
            ("limit", found.limit),
            ("memory", f"{moved}; {found.hbm_bytes:,} of these go to or from HBM"),
            (
                "cores",
                f"{found.core_efficiency:.0%} in use; core {found.busiest_core} is the busiest",
            ),
        ]
    )
    shares, idle = found.shares, found.idle_us
    rows = [
        (pipe, PIPES[pipe], _us(us), f"{shares[pipe]:.0%}", _us(idle[pipe]))
        for pipe, us in found.pipes.items()
    ]
    if rows:
        yield "\n" + table([("pipe", "", "busy", "share", "idle"), *rows])
    yield f"\n{found.basis}"


def _us(time: float) -> str:
    return f"{cell_text(time)} us"
