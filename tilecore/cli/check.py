"""`tilecore check`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import attrs
import numpy as np

from tilecore.cases.case import Case
from tilecore.cli import records
from tilecore.cli.answers import Answer
from tilecore.cli.audit import noted, verdict
from tilecore.cli.options import Common, Many, Strict, option, with_common
from tilecore.cli.runner import run_cases
from tilecore.cli.trace import Request, Trace, steps_from
from tilecore.engine.engine import Engine
from tilecore.engine.execution import arrays_for
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.samples import sample_inputs
from tilecore.engine.tiling import one_kernel_only
from tilecore.report.text import shapes_text
from tilecore.values.destinations import require_folder
from tilecore.values.dtypes import Array
from tilecore.values.errors import InputError


@with_common()
def command(
    common: Common,
    inputs: Annotated[
        list[Path] | None,
        option("--input", "FILE.npy", "Your data, one file for each input. Default: random."),
    ] = None,
    seed: Annotated[int, option("--seed", "N", "Seed for the data and core order.", min=0)] = 0,
    strict: Strict = False,
    trace: Annotated[bool, option("--trace", None, "Print each step of one core.")] = False,
    core: Annotated[
        int | None, option("--core", "N", "The core to trace. Default: 0.", min=0)
    ] = None,
    steps: Annotated[str | None, option("--steps", "FIRST:LAST", "Trace only these steps.")] = None,
    dump: Annotated[
        Many, option("--dump", "BUFFER", "Save this buffer at each traced step.")
    ] = None,
    dump_dir: Annotated[
        Path, option("--dump-dir", "DIR", "Where --dump saves. Default: the current folder.")
    ] = Path(),
) -> None:
    """Run a tiling on the simulated device, and compare with numpy.

    It first checks the device's rules, as `audit` does. With --source, it runs your Ascend C.
    """
    files = tuple(path.absolute() for path in inputs or ())
    if files and common.is_batch:
        raise InputError("--input is for one case: name an operator, or give --tiling")
    if files and common.tiling is None:
        arrays = [read_array(path) for path in files]
        # np.save keeps bfloat16 as two raw bytes.
        dtypes = ["bfloat16" if each.dtype == "V2" else each.dtype.name for each in arrays]
        shapes = [shapes_text([each.shape]) for each in arrays]
        common = attrs.evolve(common, shape=common.shape or shapes, dtype=common.dtype or dtypes)
    own = records.own_from(common)
    request = None
    if trace or dump or steps or core is not None:
        if common.is_batch:
            raise InputError("--trace is for one case: name an operator, or give --tiling")
        if dump:
            require_folder(dump_dir)
        request = Request(core or 0, steps_from(steps), tuple(dump or ()), dump_dir)
    run_cases(common, partial(_check, own, files, seed, strict, request))


def _check(
    own: records.Own,
    files: tuple[Path, ...],
    seed: int,
    strict: bool,
    request: Request | None,
    engine: Engine,
    case: Case,
) -> Answer:
    found, given = own.launched(engine, case), [read_array(path) for path in files]
    tiling, when_ok = found.tiling, "it follows the device's rules, and matches the reference"
    if request and isinstance(tiling, Pipeline):
        raise one_kernel_only(tiling, "trace")
    report = engine.check(tiling, given or None, seed, strict)
    report = noted(report, found.notes_after(report.ok))
    if request is None:
        return verdict(tiling, report, when_ok)
    rng = np.random.default_rng(seed)  # the same data as `check` drew
    data = arrays_for(tiling, given) if given else sample_inputs(tiling, rng)
    trace = Trace(tiling, data, request)
    answer = verdict(tiling, noted(report, trace.notes), when_ok)
    return attrs.evolve(
        answer,
        to_dict=lambda: {**answer.to_dict(), "trace": trace.rows},
        to_text=lambda: "\n".join([*trace.lines(), "", answer.to_text()]),
    )


def read_array(path: Path) -> Array:
    """A `.npy` file, mapped and not read, so that a huge one is refused quickly."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a .npy file of numbers: {error}") from error
