"""Auditing a pipeline, and running it on data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilecore.engine.pipeline import Pipeline, tensor_names
from tilecore.engine.tiling import Tiling
from tilecore.engine.workspace import misplaced
from tilecore.values.dtypes import Array
from tilecore.values.report import DeviceError, Fault, Report, combined

RunPart = Callable[[int, Tiling, list[Array]], Sequence[Array]]


def workspace_report(pipeline: Pipeline) -> Report:
    found = misplaced(pipeline.slots, pipeline.workspace_bytes, pipeline.hw.block_bytes)
    return Report(tuple(Fault("workspace", message) for message in found))


def require_placed(pipeline: Pipeline) -> None:
    if faults := workspace_report(pipeline).faults:
        raise DeviceError(*faults)


@contextmanager
def faults_of_part(index: int) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise DeviceError(*of_part(index, Report(error.faults)).faults) from error


def of_parts(reports: Sequence[Report]) -> Report:
    """One report, in which each finding names its part."""
    return combined(*(of_part(index, report) for index, report in enumerate(reports)))


def of_part(index: int, report: Report) -> Report:
    faults = tuple(Fault(each.rule, f"part {index}: {each.message}") for each in report.faults)
    return Report(faults, tuple(f"{note} (part {index})" for note in report.notes))


def through_parts(pipeline: Pipeline, inputs: Sequence[Array], run: RunPart) -> tuple[Array, ...]:
    """The outputs. What passes between the parts goes through the bytes of one workspace."""
    graph, slots = pipeline.launches.whole.graph, {slot.name: slot for slot in pipeline.slots}
    workspace = np.empty(pipeline.workspace_bytes, np.uint8)
    tensors: dict[str, Any] = {node.name: array for node, array in zip(graph.inputs, inputs)}
    for index, part in enumerate(pipeline.parts):
        reads, writes = tensor_names(part)
        for name, array in zip(writes, run(index, part, [tensors[name] for name in reads])):
            tensors[name] = array
            if slot := slots.get(name):
                room = workspace[slot.offset : slot.end]
                tensors[name] = room.view(array.dtype).reshape(array.shape)
                tensors[name][...] = array
    return tuple(tensors[name] for name in graph.output_names)
