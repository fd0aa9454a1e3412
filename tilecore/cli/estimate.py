"""`tilecore estimate`."""

from collections.abc import Iterator
from functools import partial

import typer

from tilecore.cases.case import Case
from tilecore.cli import records
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, with_common
from tilecore.cli.runner import answer_all
from tilecore.cli.totals import Totals
from tilecore.cost.estimate import PIPES, Estimate
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.report.text import cell_text, printable, problem_columns, table, title_of


@with_common()
def command(common: Common) -> None:
    """Estimate the time of a tiling, and say what limits it."""
    own = records.own_from(common)
    totals = Totals()

    def collect(payload: tuple[str, dict[str, float]]) -> None:
        op, times = payload
        totals.add(times)
        if "measured_us" in times:
            totals.compare(op, times["measured_us"], times["estimated_us"])

    status = answer_all(common, partial(_estimate, own), collect)
    totals.say(common)
    raise typer.Exit(status)


def _estimate(own: records.Own, engine: Engine, case: Case) -> Answer:
    tiling = own.launched(engine, case).tiling
    found = engine.estimate(tiling)
    measured = {} if case.time_us is None else {"measured_us": case.time_us}
    times = {"estimated_us": found.time_us, "bound_us": found.bound_us, **measured}
    return Answer(
        lambda: found.to_dict() | measured,
        lambda: printable("\n".join(_lines(tiling, found, case.time_us))),
        lambda: problem_columns(tiling) | times | {"limit": found.limit},
        payload=(tiling.op, times),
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
