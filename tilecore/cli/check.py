"""`tilecore check`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import attrs
import numpy as np

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.audit import verdict
from tilecore.cli.options import Common, option, with_common
from tilecore.cli.runner import run_cases
from tilecore.cli.text import shapes_text
from tilecore.engine.engine import Engine
from tilecore.values.dtypes import Array
from tilecore.values.errors import InputError


@with_common()
def command(
    common: Common,
    inputs: Annotated[
        list[Path] | None,
        option("--input", "FILE.npy", "Your own data, one file for each input; else it is random."),
    ] = None,
    seed: Annotated[int, option("--seed", "N", "Seeds the random data and core order.", min=0)] = 0,
) -> None:
    """Audit a tiling, run it on the simulated device, and compare with the reference."""
    files = tuple(path.absolute() for path in inputs or ())
    if files and common.is_batch:
        raise InputError("--input is for one case: name an operator, or give --tiling")
    if files and common.tiling is None:
        arrays = [read_array(path) for path in files]
        # np.save keeps bfloat16 as two raw bytes.
        dtypes = ["bfloat16" if each.dtype == "V2" else each.dtype.name for each in arrays]
        shapes = [shapes_text([each.shape]) for each in arrays]
        common = attrs.evolve(common, shape=common.shape or shapes, dtype=common.dtype or dtypes)
    run_cases(common, partial(_check, files, seed))


def _check(files: tuple[Path, ...], seed: int, engine: Engine, case: Case) -> Answer:
    tiling = case.tiling(engine)
    report = engine.check(tiling, [read_array(path) for path in files] or None, seed)
    return verdict(tiling, report, "it keeps the device's rules, and matches the reference")


def read_array(path: Path) -> Array:
    """A `.npy` file, mapped and not read, so that a huge one is refused quickly."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a .npy file of numbers: {error}") from error
