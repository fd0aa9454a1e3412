"""A pipeline whose parts are operators in Ascend C, as `generate` writes them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from tilecore.engine.pipeline import Pipeline
from tilecore.engine.problem import Problem, Problems
from tilecore.engine.source import source_origin
from tilecore.engine.stored_parts import launches_of, part_posed
from tilecore.engine.tiling import Tiling, tiling_from
from tilecore.values import limits
from tilecore.values.errors import InputError
from tilecore.values.files import check_format, parse_json, read_text
from tilecore.values.hardware import Hardware

LAUNCHES = "launches.json"


def launches_file(source: Any) -> Path | None:
    """The list of launches, if that is what the source's folder holds."""
    path = source.get("path") if isinstance(source, Mapping) else source
    found = Path(path, LAUNCHES) if isinstance(path, str | os.PathLike) else None
    return found if found and os.path.isfile(found) else None  # noqa: PTH113 (Path may raise)


def source_pipeline(
    problems: Problems, problem: Problem, hw: Hardware, path: Path, call: Mapping[str, Any]
) -> Pipeline:
    """Each part's own host tiles it. `call` has the `source` and the other arguments of `tile`."""
    options = call["source"] if isinstance(call["source"], Mapping) else {}
    parts: list[Tiling] = []
    for index, launch in enumerate(_launches(path)):
        try:
            posed = part_posed(
                problems, problem, f"{problem.signature.operator.name}_part{index}", launch
            )
        except InputError as error:
            raise InputError(f"{path} does not suit this call: launch {index}: {error}") from error
        signature, folder = posed.signature, (path.parent / launch["folder"]).resolve()
        own = {"inputs": posed.inputs, "dtype": signature.dtypes, "attrs": signature.attrs}
        own["source"] = {**options, "path": str(folder)}
        origin = source_origin(problems, signature.operator, hw, {**call, **own})
        parts.append(tiling_from(attrs.evolve(origin, whole=problem)))
    return Pipeline(launches_of(problem, parts))


def _launches(path: Path) -> list[dict[str, Any]]:
    match parse_json(read_text(path), str(path)):
        case {"format": version, "launches": list(launches)} if 0 < len(
            launches
        ) <= limits.PARTS and all(
            isinstance(x, dict) and isinstance(x.get("folder"), str) for x in launches
        ):
            check_format(version, str(path), InputError)
            return launches
    raise InputError(f"{path} must list 1 to {limits.PARTS} launches, each with its folder")
