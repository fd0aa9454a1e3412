"""Everything that an export writes."""

from collections.abc import Iterable, Iterator, Sequence

from tilecore.engine.engine import Engine
from tilecore.export import cpp
from tilecore.export.case_files import case_files, case_names
from tilecore.export.folder import File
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
