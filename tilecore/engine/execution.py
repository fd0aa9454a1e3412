"""Auditing a tiling, and running it on data."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tilecore.device.audit import audit_launch
from tilecore.device.log import Log
from tilecore.device.running import execute
from tilecore.engine.invariants import wrong_sizes
from tilecore.engine.tiling import Tiling, launch_of, layout_for, origin_of
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.dtypes import Array, numpy_dtype
from tilecore.values.errors import InputError, LimitError, brief
from tilecore.values.report import DeviceError, Fault, Report


def audited(tiling: Tiling, strict: bool = False) -> tuple[Report, Log | None]:
    """The device's rules, without data. There is no log if the record cannot even be packed."""
    if misfits := layout_for(tiling).misfits(tiling.data):
        return Report(tuple(Fault("record", message) for message in misfits)), None
    report, log = audit_launch(launch_of(tiling), strict)
    faults = report.faults or size_faults(tiling)
    return Report(faults, report.notes), log


def size_faults(tiling: Tiling) -> tuple[Fault, ...]:
    match, shapes = origin_of(tiling).match, origin_of(tiling).problem.shapes
    wrong = wrong_sizes(match.strategy, tiling.data, match.facts, shapes)
    return tuple(Fault("record", message) for message in wrong)


def sound_log(tiling: Tiling) -> Log:
    """The log of a tiling that keeps every rule. Raises DeviceError for any other."""
    report, log = audited(tiling)
    if log is None or not report.ok:
        raise DeviceError(*report.faults)
    return log


def run(tiling: Tiling, given: Sequence[Any], order: Sequence[int] | None) -> tuple[Array, ...]:
    check_size(tiling)
    inputs = arrays_for(tiling, given)
    if "audit" not in tiling._passed:
        check_steps(sound_log(tiling))
        tiling._passed.add("audit")
    if order is not None and sorted(order) != list(range(tiling.block_dim)):
        raise InputError(f"core_order must hold each of 0 to {tiling.block_dim - 1} once")
    return outputs_of(tiling, inputs, order=order)


def outputs_of(tiling: Tiling, inputs: Sequence[Array], **options: Any) -> tuple[Array, ...]:
    """Run an audited tiling. The options are those of `execute`."""
    graph = origin_of(tiling).problem.graph
    named = {node.name: array for node, array in zip(graph.inputs, inputs)}
    flat = execute(launch_of(tiling), named, **options)
    return tuple(flat[n].reshape(shape) for n, shape in zip(graph.output_names, tiling.outputs))


def arrays_for(tiling: Tiling, given: Sequence[Any]) -> list[Array]:
    """One array for each input that is present, with the shape and dtype that were tiled."""
    if not isinstance(given, Iterable):
        raise InputError(f"inputs must be a list of arrays, not {brief(given)}")
    problem = origin_of(tiling).problem
    nodes, present = problem.graph.inputs, [each for each in given if each is not None]
    if len(present) != len(nodes):
        names = ", ".join(node.name for node in nodes)
        raise InputError(f"{tiling.op} takes {len(nodes)} arrays ({names}), but got {len(present)}")
    arrays = []
    for node, shape, each in zip(nodes, problem.present, present):
        dtype = numpy_dtype(node.dtype)
        try:
            array = np.asarray(each, None if hasattr(each, "dtype") else dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"input {node.name} is no {node.dtype} array: {error}") from error
        if (
            array.dtype.name.startswith("void")
            and dtype.kind == "V"
            and array.itemsize == dtype.itemsize
        ):
            array = array.view(dtype)  # np.save keeps bfloat16 as raw bytes
        if (array.shape, array.dtype.name) != (shape, node.dtype):
            raise InputError(
                f"input {node.name} is {array.dtype.name} {list(array.shape)}, "
                f"but the tiling is for {node.dtype} {list(shape)}"
            )
        arrays.append(array.astype(dtype, copy=False))
    return arrays


def check_size(tiling: Tiling) -> None:
    shapes = origin_of(tiling).problem.shapes
    elements = sum(map(product, shapes.inputs + shapes.outputs)) + tiling.workspace_bytes // 4
    if elements > limits.DATA_ELEMENTS:
        raise too_large(f"the tensors hold {elements} elements", limits.DATA_ELEMENTS)


def check_steps(log: Log) -> None:
    steps = sum(len(batch.cores) for _, batch, _ in log.steps())
    if steps > limits.DATA_STEPS:
        raise too_large(f"the kernel takes {steps} steps", limits.DATA_STEPS)


def too_large(what: str, limit: int) -> LimitError:
    return LimitError(
        f"{what}, and the limit with data is {limit}; "
        "`audit` checks the device's rules at this size without data"
    )
