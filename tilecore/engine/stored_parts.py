"""Reading a stored cut back. It is taken as given, and not searched for again."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import attrs

from tilecore.engine.pipeline import Launches, Pipeline
from tilecore.engine.problem import Problem, Problems
from tilecore.engine.steps import sizes_of, step_of
from tilecore.engine.tiling import Tiling, origin_of, part_entries
from tilecore.engine.workspace import Slot
from tilecore.graph.graph import Node
from tilecore.graph.parts.whole import Part, Whole
from tilecore.values.dtypes import widened
from tilecore.values.errors import InputError, brief, unknown
from tilecore.values.shapes import whole_number


def part_posed(problems: Problems, problem: Problem, name: Any, part_of: Any) -> Problem:
    whole = whole_of(problem)
    step = step_of(whole, _part(whole, part_of), str(name))
    return step.posed(problems, sizes_of(problem.present))


def launches_of(problem: Problem, tilings: Sequence[Tiling]) -> Launches:
    """Refuses parts that do not add up to the function."""
    whole = whole_of(problem)
    cut = tuple(_part(whole, part_entries(origin_of(each))) for each in tilings)
    there = {node: node.dtype for node in whole.graph.inputs}
    for index, part in enumerate(cut):
        for node in part.reads:
            if there.get(node) != part.dtype(node):
                tensor = f"{whole.names[node]} as {part.dtype(node)}"
                raise InputError(f"part {index} reads {tensor}, which no earlier part writes")
        for node in there.keys() & part.writes:
            raise InputError(f"part {index} writes {whole.names[node]} a second time")
        there |= {node: part.dtype(node) for node in part.writes}
    for node in whole.graph.outputs:
        if there.get(node) != node.dtype:
            raise InputError(f"no part writes the output {whole.names[node]} as {node.dtype}")
    return Launches(problem, whole, cut, tuple(tilings))


def pipeline_from(problem: Problem, parts: Sequence[Tiling], listed: Any, room: Any) -> Pipeline:
    launches = launches_of(problem, parts)
    slots = None if listed is None else _slots(launches, listed)
    return Pipeline(
        launches, slots, room if room is None else whole_number(room, "workspace_bytes")
    )


@lru_cache(1)  # the parts of one pipeline ask in turn
def whole_of(problem: Problem) -> Whole:
    return Whole(problem.signature.form.trace, problem.present)


def _part(whole: Whole, part_of: Mapping[str, Any]) -> Part:
    reads, writes = (_tensors(whole, part_of.get(key), key) for key in ("reads", "writes"))
    if any(node.kind == "input" for node in writes):
        raise InputError("a part cannot write an input")
    part = whole.part(writes, reads)
    if set(part.reads) != reads.keys():
        names = ", ".join(whole.names[node] for node in part.reads)
        raise InputError(f"the part reads {names}, not {', '.join(part_of['reads'])}")
    wide = frozenset(node for node, dtype in (reads | writes).items() if dtype != node.dtype)
    return attrs.evolve(part, wide=wide)


def _tensors(whole: Whole, given: Any, what: str) -> dict[Node, str]:
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"a part's {what} map tensors to their dtypes, not {brief(given)}")
    nodes = {name: node for node, name in whole.names.items()}
    for name, dtype in given.items():
        if name not in nodes:
            raise InputError(unknown("tensor", name, nodes))
        if dtype not in (nodes[name].dtype, widened(nodes[name].dtype)):
            raise InputError(f"{name} is {nodes[name].dtype}, not {brief(dtype)}")
    return {nodes[name]: dtype for name, dtype in given.items()}


def _slots(launches: Launches, listed: Any) -> list[Slot]:
    """Only the offsets are read. The sizes follow from the parts."""
    if not isinstance(listed, list | tuple) or not all(isinstance(x, Mapping) for x in listed):
        raise InputError(f"a pipeline's workspace lists names and offsets, not {brief(listed)}")
    offsets = {str(each.get("name")): each.get("offset") for each in listed}
    return [
        attrs.evolve(x, offset=whole_number(offsets.get(x.name), f"the offset of {x.name}"))
        for x in launches.slots()
    ]
