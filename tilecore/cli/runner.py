"""Working through a command's cases, and printing an answer for each, in order."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, Literal

import attrs
import typer

from tilecore.cases.case import Case, Defaults
from tilecore.cases.entries import Entry
from tilecore.cases.workers import in_order
from tilecore.cli.answers import Answer, error_object
from tilecore.cli.caveats import Caveats
from tilecore.cli.options import Common, EngineRecipe, recipe_for
from tilecore.cli.output import CsvTable, RowPrinter, progress
from tilecore.engine.engine import Engine
from tilecore.report.text import printable, report_text, shapes_text
from tilecore.values.errors import InputError, LimitError, Unsupported, counted
from tilecore.values.report import Report, SourceError

Work = Callable[[Engine, Case], Answer]
_EXIT_STATUS = {"ok": 0, "skipped": 0, "failed": 1, "error": 2}
_PATIENCE = 2.0  # seconds for which output may wait in a buffer
_FIRST_PATIENCE = 20.0  # for the first rows of a file, which decide the widths of a table


@attrs.frozen
class Outcome:
    """A finished case, as plain values that can cross between processes."""

    where: str
    status: str
    printed: str = ""
    row: Mapping[str, Any] = attrs.Factory(dict)
    messages: tuple[str, ...] = ()
    payload: Any = None
    caveats: tuple[str, ...] = ()
    missed: tuple[str, float] | None = None  # the operator and measured time of a refused case


@attrs.frozen
class Job:
    """What is done to each entry. It pickles, if `work` does."""

    work: Work
    recipe: EngineRecipe
    defaults: Defaults
    form: Literal["json", "text", "none"]
    wants_row: bool
    debug: bool

    def __call__(self, entry: Entry) -> Outcome:
        case = None
        try:
            engine = self.recipe.engine()
            case = entry.case(engine, self.defaults)
            try:
                answer = self.work(engine, case)
            except SourceError as error:
                answer = _failed(case, Report(error.faults))
            return self._answered(entry, case, answer)
        except (Exception, SystemExit) as error:
            if self.debug and not isinstance(error, Unsupported):
                raise
            return self.refused(entry, error, case)

    def refused(self, entry: Entry, error: BaseException, case: Case | None = None) -> Outcome:
        found = error_object(error)
        named = {} if entry.id is None else {"id": entry.id}
        printed = json.dumps(found | named) if self.form == "json" else ""
        row = named | (_call_columns(case) if case else {})
        status = "skipped" if isinstance(error, Unsupported) else "error"
        missed = entry.measured
        if case and case.time_us:
            missed = str(case.call.get("op")), case.time_us
        messages = (found["error"]["message"],)
        return Outcome(entry.where, status, printed, row, messages, missed=missed)

    def _answered(self, entry: Entry, case: Case, answer: Answer) -> Outcome:
        remarks = {k: v for k, v in (("id", case.id), ("note", case.note)) if v is not None}
        printed = ""
        if self.form == "json":
            printed = json.dumps({**answer.to_dict(), **remarks})
        elif self.form == "text":
            printed = answer.to_text()
        row = {**remarks, **answer.columns()} if self.wants_row else {}
        status = "failed" if answer.problems else "ok"
        return Outcome(
            entry.where, status, printed, row, answer.problems, answer.payload, case.caveats
        )


def _failed(case: Case, report: Report) -> Answer:
    """A fault in the user's C++ is a verdict, whichever command met it."""
    return Answer(
        report.to_dict,
        lambda: report_text(report, ""),
        lambda: _call_columns(case) | {"ok": False},
        tuple(map(str, report.faults)),
    )


def _call_columns(case: Case) -> dict[str, Any]:
    inputs = case.call.get("inputs")
    try:
        return {"op": case.call.get("op"), "inputs": shapes_text(inputs)}  # type: ignore[arg-type]
    except TypeError:
        return {"op": case.call.get("op"), "inputs": inputs}


def answer_all(
    common: Common,
    work: Work,
    collect: Callable[[Any], None] | None = None,
    *,
    most: int | None = None,
    printer: type[RowPrinter] = RowPrinter,
    miss: Callable[[str, float], None] | None = None,
) -> int:
    """Answer every case, give `collect` each payload, and return the exit status.

    `work` must pickle: a module's function, or a `partial` of one. More cases than `most`
    are refused before any is worked on. `miss` gets each measured time that has no answer.
    """
    recipe, defaults = recipe_for(common.plugin, common.config_file), common.defaults()
    if common.hw or (common.hw_set and not common.cases):
        recipe.engine().hardware(defaults.fill({})["hw"])  # said once, not for each case
    csv_only = str(common.csv) == "-"
    if csv_only and common.json:
        raise InputError("--json and --csv both want standard output; give --csv a file")
    as_rows = common.is_batch and not (common.json or common.csv)
    silent = csv_only or common.is_batch
    form: Any = "json" if common.json else "none" if silent else "text"
    job = Job(work, recipe, defaults, form, as_rows or common.csv is not None, common.debug)
    entries, counts = common.entries(recipe.engine()), Counter[str]()
    caveats = Caveats()
    if most is not None:
        entries = _at_most(most, entries, job)
    with ExitStack() as stack:
        table = common.csv and stack.enter_context(
            CsvTable(common.csv, common.cases or common.tiling)
        )
        advance = stack.enter_context(progress(common.cases))
        rows = stack.enter_context(printer()) if as_rows else None
        is_file = common.cases is not None and common.cases.is_file()
        due = time.monotonic() + (_FIRST_PATIENCE if rows and is_file else _PATIENCE)
        outcomes = in_order(job, entries, job.refused, common.jobs, common.scheduler)
        for outcome in stack.enter_context(outcomes):
            counts[outcome.status] += 1
            caveats.add(outcome.where, outcome.caveats)
            if outcome.printed:
                print(outcome.printed)
            if table:
                table.add(outcome.row, outcome.status, outcome.messages)
            if rows:
                rows.add(outcome.where, outcome.row, outcome.status, outcome.messages)
            elif form != "text" or outcome.status != "failed":
                _complain(outcome, common.is_batch)
            if collect and outcome.payload is not None:
                collect(outcome.payload)
            if miss and outcome.missed:
                miss(*outcome.missed)
            advance()
            if time.monotonic() > due:
                if rows and outcome.status in ("ok", "failed"):  # such a row has every column
                    rows.flush()
                sys.stdout.flush()
                due = time.monotonic() + _PATIENCE
    if common.is_batch:
        parts = [f"{counts[status]} {status}" for status in _EXIT_STATUS if counts[status]]
        sys.stdout.flush()
        caveats.say()
        total = counts.total()
        print(f"{counted(total, 'case')}: {', '.join(parts)}", file=sys.stderr)
    if counts["skipped"] == counts.total() and (common.source or not common.is_batch):
        return _EXIT_STATUS["error"]  # nothing that was asked for was done
    return max(_EXIT_STATUS[status] for status in counts)


def _at_most(most: int, entries: Iterator[Entry], job: Job) -> Iterator[Entry]:
    """Rows that are skipped, or that cannot be read, do not count."""
    head, usable = [], 0
    for entry in entries:
        head.append(entry)
        with suppress(Exception, SystemExit):  # the job meets it again, and reports it
            entry.case(job.recipe.engine(), job.defaults)
            usable += 1
        if usable > most:
            raise LimitError(f"one document or trace takes at most {most} cases; there are more")
    return iter(head)


def run_cases(common: Common, work: Work) -> None:
    """`answer_all`, and then exit with its status."""
    raise typer.Exit(answer_all(common, work))


def _complain(outcome: Outcome, is_batch: bool) -> None:
    place = f"{outcome.where}: " if is_batch else ""
    for message in outcome.messages:
        print(f"{outcome.status}: {place}{printable(message)}", file=sys.stderr)
