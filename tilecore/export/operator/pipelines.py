"""What a generated pipeline has beside the folders of its parts: the list of their launches."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tilecore.engine.source_parts import LAUNCHES
from tilecore.engine.stored_parts import whole_of
from tilecore.engine.tiling import origin_of, part_entries, problem_of
from tilecore.export.case_files import case_names, data_files
from tilecore.export.folder import File
from tilecore.export.operator.signature import stem_of
from tilecore.export.pipeline import PipelineSample
from tilecore.values.frozen import plain
from tilecore.values.version import FORMAT


def folder_of(case: PipelineSample) -> str:
    return case.stem.removesuffix("_pipeline")


def conditions_of(case: PipelineSample) -> list[str]:
    """What the parts assume of the inputs' sizes. No part's own host can test it all."""
    return [str(each) for each in whole_of(problem_of(case.tiling)).guards]


def launch_files(
    cases: Sequence[PipelineSample], cuts: Iterable[Sequence[PipelineSample]], seed: int | None
) -> Iterator[File]:
    """`cases` are one of the `cuts`. With a seed, each also gets inputs and golden outputs."""
    first, owner = cases[0], f"{folder_of(cases[0])}/"
    launches: list[dict[str, Any]] = []
    for part in first.parts:
        entries = part_entries(origin_of(part.tiling))
        tensors = {key: entries[key] for key in ("reads", "writes")}
        launches.append({"folder": f"../{stem_of(part.call.op)}", **tensors})
    alike = (cut[0] for cut in cuts if cut[0].tiling.op == first.tiling.op and cut is not cases)
    others = [f"../{folder_of(each)}" for each in alike]
    listed = {"format": FORMAT, "op": first.tiling.op, "launches": launches, "others": others}
    listed |= {"inputs": first.tiling.inputs, "attrs": plain(first.tiling.attrs)}
    listed["requires"] = conditions_of(first)
    yield owner, owner + LAUNCHES, _json(listed)
    for name, case in zip(case_names(cases), cases):
        yield owner, f"{owner}tests/data/{name}/tiling.json", _json(case.tiling.to_dict())
        for file, content in () if seed is None else data_files(case.tiling, seed):
            yield owner, f"{owner}tests/data/{name}/{file}", content


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=1) + "\n").encode()
