"""Auditing a pipeline, and running it on data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilecore.engine.pipeline import Pipeline, tensor_names
from tilecore.engine.tiling import Tiling
from tilecore.engine.workspace import misplaced
from tilecore.values.dtypes import Array
from tilecore.values.report import DeviceError, Fault, Report

RunPart = Callable[[int, Tiling, list[Array]], Sequence[Array]]


def pipeline_report(pipeline: Pipeline, reports: Sequence[Report] = ()) -> Report:
    """The faults of its workspace, and its parts' `reports`. Each finding names its part."""
    found = misplaced(pipeline.slots, pipeline.workspace_bytes, pipeline.hw.block_bytes)
    own = Report(tuple(Fault("workspace", message) for message in found))
    notes: dict[str, list[str]] = {}
    for index, report in enumerate(reports):
        for note in report.notes:
            notes.setdefault(note, []).append(str(index))
    return Report(
        own.faults + tuple(x for at, each in enumerate(reports) for x in _named(at, each.faults)),
        tuple(f"{note} (part{'s' * bool(at[1:])} {', '.join(at)})" for note, at in notes.items()),
    )


def require_placed(pipeline: Pipeline) -> None:
    if faults := pipeline_report(pipeline).faults:
        raise DeviceError(*faults)


@contextmanager
def faults_of_part(index: int) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise type(error)(*_named(index, error.faults)) from error


def _named(index: int, faults: Sequence[Fault]) -> list[Fault]:
    return [Fault(each.rule, f"part {index}: {each.message}") for each in faults]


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
