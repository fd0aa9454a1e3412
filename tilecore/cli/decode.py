"""`tilecore decode`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, with_common
from tilecore.cli.records import Own, own_from
from tilecore.cli.runner import run_cases
from tilecore.engine.engine import Engine
from tilecore.engine.foreign import Adopted
from tilecore.engine.tiling import layout_for
from tilecore.report.text import cell_text, headline, printable, table
from tilecore.values.errors import InputError


@with_common(
    without=("cases", "csv", "jobs", "scheduler", "block_dim", "workspace_bytes", "schedule_mode")
)
def command(common: Common) -> None:
    """Print your TilingData by field, and compare it with ours."""
    if common.record is None:
        raise InputError(
            "give the TilingData to decode: --record FILE, or --record 'WORD WORD ...'"
        )
    run_cases(common, partial(_decode, own_from(common)))


def _decode(own: Own, engine: Engine, case: Case) -> Answer:
    found = own.adopted(engine, case)
    layout = layout_for(found.tiling)
    data = layout.to_dict(found.tiling.data)
    ours = {} if found.ours is None else layout_for(found.ours).to_dict(found.ours.data)
    differences = {name: ours[name] for name in data if ours.get(name, data[name]) != data[name]}
    whole = {
        "strategy": found.tiling.strategy,
        "record": layout.record.__name__,
        "bytes": layout.size,
        "data": data,
        "ours": None if found.ours is None else differences,
        "notes": list(found.notes),
    }
    return Answer(
        lambda: whole, lambda: printable("\n".join(_lines(found, data, differences))), dict
    )


def _lines(found: Adopted, data: dict[str, Any], differences: dict[str, Any]) -> Iterator[str]:
    tiling, layout = found.tiling, layout_for(found.tiling)
    yield f"{headline(tiling)}: {tiling.strategy}"
    yield f"{layout.record.__name__}: {layout.size} bytes"
    rows = [("offset", "type", "field", "value", "")]
    for field in layout.fields:
        name = field.name + "".join(f"[{length}]" for length in field.shape)
        ours = f"<- ours is {_text(differences[field.name])}" if field.name in differences else ""
        rows.append((str(field.offset), field.c_type, name, _text(data[field.name]), ours))
    yield table(rows, "  ")
    if found.ours is None:
        yield "tilecore has no tiling of its own to compare it with"
    else:
        yield f"{len(differences)} of {len(data)} fields differ from ours"
    yield from (f"note: {note}" for note in found.notes)


def _text(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, float) else cell_text(value)
