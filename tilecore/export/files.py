"""Everything that an export writes."""

import json
from collections.abc import Iterable, Iterator, Sequence

from tilecore.engine.engine import Engine
from tilecore.export import cpp
from tilecore.export.case_files import case_files, case_names, data_files
from tilecore.export.folder import File
from tilecore.export.pipeline import PipelineSample, header_of, tilers_of
from tilecore.export.samples import Sample
from tilecore.export.tiler import RUNTIME, Tiler, tiler_for
from tilecore.graph.operator import Operator
from tilecore.values.errors import InputError


def tilers_for(engine: Engine, samples: Iterable[Sample], table_only: bool = False) -> list[Tiler]:
    """One for each operator."""
    groups: dict[Operator, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.call.op, []).append(sample)
    tilers = [tiler_for(engine, group, table_only) for group in groups.values()]
    owners: dict[str, str] = {}
    for op, tiler in zip(groups, tilers):
        if (other := owners.setdefault(tiler.stem.lower(), op.name)) != op.name:
            raise InputError(f"{other} and {op.name} would share the name {tiler.stem} in C++")
    return tilers


def files_of(tilers: Sequence[Tiler], seed: int | None = None) -> Iterator[File]:
    """With a seed, each case also gets inputs and golden outputs."""
    yield "", RUNTIME, cpp.runtime_text().encode()
    for tiler in tilers:
        for name, text in tiler.files.items():
            yield tiler.stem, name, text.encode()
        for folder, sample in zip(case_names(tiler.samples), tiler.samples):
            for name, content in case_files(sample.tiling, seed):
                yield tiler.stem, f"{tiler.stem}_cases/{folder}/{name}", content


def pipeline_files(
    samples: Iterable[PipelineSample], tilers: Sequence[Tiler], seed: int | None = None
) -> Iterator[File]:
    """The header of each cut, and what its cases have beside the files of their parts."""
    for stem, cases in by_stem(samples).items():
        yield stem, f"{stem}.h", header_of(cases[0], tilers_of(cases[0], tilers)).encode()
        for folder, sample in zip(case_names(cases), cases):
            stored = ("tiling.json", json.dumps(sample.tiling.to_dict(), indent=1).encode())
            for name, content in (
                stored,
                *([] if seed is None else data_files(sample.tiling, seed)),
            ):
                yield stem, f"{stem}_cases/{folder}/{name}", content


def by_stem(samples: Iterable[PipelineSample]) -> dict[str, list[PipelineSample]]:
    groups: dict[str, list[PipelineSample]] = {}
    for sample in samples:
        groups.setdefault(sample.stem, []).append(sample)
    return groups
