"""A pipeline whose parts are operators in Ascend C, as `generate` writes them."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from tilecore.engine.pipeline import Pipeline
from tilecore.engine.problem import Problem, Problems
from tilecore.engine.source import source_origin
from tilecore.engine.steps import sizes_of
from tilecore.engine.stored_parts import launches_of, part_posed, whole_of
from tilecore.engine.tiling import Tiling, tiling_from
from tilecore.values import expr, limits
from tilecore.values.errors import InputError, NoTilingError
from tilecore.values.files import check_format, parse_json, read_text
from tilecore.values.frozen import plain
from tilecore.values.hardware import Hardware

LAUNCHES = "launches.json"


def launches_file(source: Any) -> Path | None:
    """The list of launches, if that is what the source's folder holds."""
    path = source.get("path") if isinstance(source, Mapping) else source
    found = Path(path, LAUNCHES) if isinstance(path, str | os.PathLike) else None
    return found if found and os.path.isfile(found) else None  # noqa: PTH113 (Path may raise)


def source_pipeline(
    problems: Problems,
    pose: Callable[..., Problem],
    hw: Hardware,
    path: Path,
    call: Mapping[str, Any],
) -> Pipeline:
    """Each part's own host tiles it. `call` has the `source` and the other arguments of `tile`.

    Other dtypes, attributes or sizes have other parts, whose folders the file names as `others`.
    """
    problem = pose(call["inputs"], call["dtype"], call["attrs"])

    def launched(path: Path) -> Pipeline:
        listed = _listed(path)
        if reason := listed.inputs and _unlike(problem, listed, pose):
            raise _Unsuited(f"{path} does not suit this call: {reason}")
        return _pipeline(problems, problem, hw, path, listed.launches, call)

    try:
        return launched(path)
    except _Unsuited:
        for other in _listed(path).others:
            with suppress(_Unsuited):
                return launched(path.parent / other / LAUNCHES)
        raise


class _Unsuited(NoTilingError):
    """The launches are not those of this call."""


@attrs.frozen
class _Listed:
    """`inputs` and `values` are the shapes and attributes of the case that was cut."""

    launches: list[dict[str, Any]]
    others: list[str]
    inputs: Any
    values: Any


def _unlike(problem: Problem, listed: _Listed, pose: Callable[..., Problem]) -> str | None:
    """A part has numbers of the case compiled in, such as a size that its host never sees."""
    if plain(problem.signature.attrs) != listed.values:
        return f"the attributes {listed.values} are compiled in"
    try:
        case = pose(listed.inputs, problem.dtype, problem.signature.attrs)
    except InputError as error:
        return str(error)
    if [*map(len, case.present)] != [*map(len, problem.present)]:
        return f"the ranks of {listed.inputs} are compiled in"
    whole = whole_of(case)
    sizes = dict(zip(whole.variables, sizes_of(problem.present)))
    broken = (each for each in whole.guards if not expr.evaluate(each, sizes))
    return next((f"it requires {each}; give other sizes as cases" for each in broken), None)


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


def _listed(path: Path) -> _Listed:
    match parse_json(read_text(path), str(path)):
        case {"format": version, "launches": list(launches), **rest} if _are_launches(launches):
            check_format(version, str(path), InputError)
            others = rest.get("others", [])
            if not isinstance(others, list) or not all(isinstance(x, str) for x in others):
                raise InputError(f"`others` in {path} must be a list of folders")
            return _Listed(launches, others, rest.get("inputs"), rest.get("attrs", {}))
    raise InputError(f"{path} must list 1 to {limits.PARTS} launches, each with its folder")


def _are_launches(listed: list[Any]) -> bool:
    have_folders = all(isinstance(x, dict) and isinstance(x.get("folder"), str) for x in listed)
    return have_folders and 0 < len(listed) <= limits.PARTS
