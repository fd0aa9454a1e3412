"""Each case's files, in the formats of an operator repo's tests."""

import re
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from tilecore.engine.check import check_reference_size
from tilecore.engine.samples import sample_inputs
from tilecore.engine.tiling import Tiling, problem_of
from tilecore.export import cpp
from tilecore.export.pipeline import PipelineSample
from tilecore.export.samples import Sample
from tilecore.graph.reference import Evaluation
from tilecore.values.dtypes import numpy_dtype
from tilecore.values.frozen import plain


def expected_string(raw: bytes) -> str:
    """As the vendor's unit tests print a record: whole int64s, each followed by a space."""
    return "".join(f"{word} " for word in struct.unpack_from(f"<{len(raw) // 8}q", raw))


def case_names(samples: Sequence[Sample | PipelineSample]) -> list[str]:
    """A folder's name for each case: its id where that is safe, and unique in any letter case."""
    taken: set[str] = set()
    names = []
    for number, sample in enumerate(samples):
        name = re.sub(r"[^\w-]+", "_", sample.name or "")[:48].strip("_-") or f"case{number}"
        while name.lower() in taken:
            name = f"{name}_{number}"
        taken.add(name.lower())
        names.append(name)
    return names


def case_files(tiling: Tiling, seed: int | None) -> Iterator[tuple[str, bytes]]:
    """With a seed, also inputs and the reference's outputs."""
    yield "tiling_data.bin", tiling.pack()
    yield "expected.inc", _expected(tiling).encode()
    if seed is not None:
        yield from data_files(tiling, seed)


def data_files(tiling: Tiling, seed: int) -> Iterator[tuple[str, bytes]]:
    check_reference_size(tiling)
    graph = problem_of(tiling).traced
    inputs = sample_inputs(tiling, np.random.default_rng(seed))
    for node, array in zip(graph.inputs, inputs):
        yield f"input_{node.name}.bin", array.tobytes()
    with np.errstate(all="ignore"):
        results = Evaluation().outputs(graph, inputs)
        golden = [
            np.asarray(x.value).astype(numpy_dtype(node.dtype))
            for x, node in zip(results, graph.outputs)
        ]
    for name, shape, array in zip(graph.output_names, tiling.outputs, golden):
        yield f"golden_{name}.bin", np.broadcast_to(array, shape).tobytes()


def _expected(tiling: Tiling) -> str:
    system = tiling.hw.system_workspace_bytes
    call = f"{tiling.op} of {plain(tiling.inputs)}, {plain(tiling.dtype)}, {plain(tiling.attrs)}"
    hw = tiling.hw
    chip = f"{hw.name} ({hw.vector_cores} vector cores, {hw.ub_bytes} bytes of UB)"
    lines = [
        *cpp.comment(f"{call} on {chip}: {tiling.strategy}"),
        f"uint64_t expectTilingKey = {tiling.tiling_key};",
        f'std::string expectTilingData = "{expected_string(tiling.pack())}";',
        f"std::vector<size_t> expectWorkspaces = {{{tiling.workspace_bytes + system}}};"
        f"  // with the system's {system}",
        f"uint32_t expectBlockDim = {tiling.block_dim};",
    ]
    return "\n".join(lines) + "\n"
