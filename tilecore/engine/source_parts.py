"""A pipeline whose parts are operators in Ascend C, as `generate` writes them."""

import os
from collections.abc import Mapping
from contextlib import suppress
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
    """Each part's own host tiles it. `call` has the `source` and the other arguments of `tile`.

    Other dtypes or attributes have other parts, whose folders the file names as `others`.
    """
    launches, others = _listed(path)
    try:
        return _pipeline(problems, problem, hw, path, launches, call)
    except _Unsuited:
        for other in (path.parent / each / LAUNCHES for each in others):
            with suppress(_Unsuited):
                return _pipeline(problems, problem, hw, other, _listed(other)[0], call)
        raise


class _Unsuited(InputError):
    """The launches are not those of this call."""


def _pipeline(
    problems: Problems,
    problem: Problem,
    hw: Hardware,
    path: Path,
    launches: list[dict[str, Any]],
    call: Mapping[str, Any],
) -> Pipeline:
    options = call["source"] if isinstance(call["source"], Mapping) else {}
    parts: list[Tiling] = []
    for index, launch in enumerate(launches):
        try:
            posed = part_posed(
                problems, problem, f"{problem.signature.operator.name}_part{index}", launch
            )
        except InputError as error:
            raise _Unsuited(f"{path} does not suit this call: launch {index}: {error}") from error
        signature, folder = posed.signature, (path.parent / launch["folder"]).resolve()
        own = {"inputs": posed.inputs, "dtype": signature.dtypes, "attrs": signature.attrs}
        own["source"] = {**options, "path": str(folder)}
        origin = source_origin(problems, signature.operator, hw, {**call, **own})
        parts.append(tiling_from(attrs.evolve(origin, whole=problem)))
    return Pipeline(launches_of(problem, parts))


def _listed(path: Path) -> tuple[list[dict[str, Any]], list[str]]:
    match parse_json(read_text(path), str(path)):
        case {"format": version, "launches": list(launches), **rest} if _are_launches(launches):
            check_format(version, str(path), InputError)
            others = rest.get("others", [])
            if not isinstance(others, list) or not all(isinstance(x, str) for x in others):
                raise InputError(f"`others` in {path} must be a list of folders")
            return launches, others
    raise InputError(f"{path} must list 1 to {limits.PARTS} launches, each with its folder")


def _are_launches(listed: list[Any]) -> bool:
    have_folders = all(isinstance(x, dict) and isinstance(x.get("folder"), str) for x in listed)
    return have_folders and 0 < len(listed) <= limits.PARTS
