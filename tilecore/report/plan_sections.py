"""The sections on what was planned: the graph, the schedule, the strategy, memory and record."""

import inspect
from collections.abc import Iterator

from tilecore.engine.tiling import layout_for
from tilecore.graph.maps import MUL_ADD
from tilecore.graph.schedule import Instruction, Program, Slot
from tilecore.report.document import Block, Bullets, Code, Table
from tilecore.report.study import Study
from tilecore.report.text import cell_text, shapes_text, used_bytes
from tilecore.values.hardware import MEMORIES
from tilecore.values.settings import declared


def graph(study: Study) -> Iterator[Block]:
    problem = study.origin.problem
    if summary := problem.signature.operator.summary:
        yield summary
    outputs = list(zip(problem.graph.output_names, problem.graph.outputs))
    yield Table.of(
        ("Value", "Is", "Dtype", "Shape", "Output"),
        (
            (
                node.name,
                "an input" if node.kind == "input" else str(node).partition(" = ")[2],
                node.dtype,
                shapes_text([study.shapes[node]]),
                ", ".join(name for name, output in outputs if output is node),
            )
            for node in problem.graph.nodes
        ),
    )
    if problem.graph.has_views:
        yield "Its views are in the loads and stores. Offsets and strides count elements."
        nodes = problem.graph.inputs + problem.graph.outputs
        accesses = problem.shapes.input_accesses + problem.shapes.output_accesses
        rows = (
            (
                node.name,
                each.tensor,
                each.offset,
                shapes_text([each.shape]),
                str(list(each.strides)),
            )
            for node, each in zip(nodes, accesses)
        )
        yield Table.of(("Value", "Tensor", "Offset", "Shape", "Strides"), rows)


def strategy(study: Study) -> Iterator[Block]:
    chosen, tiling = study.origin.match.strategy, study.tiling
    summary, _, loop_nest = inspect.cleandoc(chosen.__doc__ or "").partition("\n")
    yield f"The strategy is {chosen.name}, with priority {chosen.priority}. {summary}"
    if loop_nest.strip():
        yield Code(loop_nest.strip("\n"))
    if refusals := study.origin.refusals:
        reasons = dict.fromkeys(each.reason for each in refusals)
        yield "These were tried before it, and declined:"
        yield Table.of(
            ("Strategy", "Reason"),
            ((", ".join(r.strategy for r in refusals if r.reason == why), why) for why in reasons),
        )
    else:
        yield "No strategy declined before it."
    specs = declared(chosen.settings)
    rows = ((key, value, specs[key].doc) for key, value in tiling.config.items())
    yield Table.of(("Setting", "Value", "Meaning"), rows)


def schedule(study: Study) -> Iterator[Block]:
    if study.origin.source:
        yield "The Ascend C kernel sets the order of its own steps."
        return
    steps = sum(node.kind != "input" for node in study.origin.problem.graph.nodes)
    if steps > 1:
        yield f"All {steps} operations of the graph are fused into one kernel."
    if not study.programs:
        yield "The kernel has no elementwise region for the scheduler to order."
    for name, program in study.programs.items():
        search = "no order needs fewer" if program.exact else "the best order within the budget"
        yield (
            f"{name}: L = {program.logical} live buffers logically, and P = "
            f"{len(program.buffers)} physically ({search})."
        )
        rows = ((n, _in_words(step), step.live) for n, step in enumerate(program.instructions, 1))
        yield Table.of(("Step", "Does", "Live buffers"), rows)
        if savings := list(_savings(program)):
            yield Bullets(savings)


def _in_words(step: Instruction) -> str:
    target = f"buffer {step.slot.buffer}"
    if step.kind == "load":
        spare = f", expanded from buffer {step.spare.buffer}" if step.spare else ""
        return f"load {step.value} into {target}{spare}"
    if step.op is None:
        return f"{target} holds result {step.port}"
    args = (f"buffer {arg.buffer}" if isinstance(arg, Slot) else repr(arg) for arg in step.args)
    return f"{target} = {step.op.name}({', '.join(args)}) as {step.slot.dtype}"


def _savings(program: Program) -> Iterator[str]:
    steps = list(enumerate(program.instructions, 1))
    last_map = max((n for n, step in steps if step.op), default=0)
    found = {
        "A product and a sum fuse (MulAddDst)": [n for n, step in steps if step.op is MUL_ADD],
        "The result overwrites a source": [
            n
            for n, step in steps
            if step.op is not MUL_ADD
            and any(isinstance(arg, Slot) and arg.buffer == step.slot.buffer for arg in step.args)
        ],
        "An output is stored early": [
            n for n, step in steps if step.kind == "store" and n < last_map
        ],
    }
    for what, numbers in found.items():
        if numbers:
            yield f"{what} in step{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}."


def shapes(study: Study) -> Iterator[Block]:
    match, given = study.origin.match, study.origin.problem.shapes
    rows = [("the inputs, as given", shapes_text(study.origin.problem.present))]
    if given.inputs != study.origin.problem.present:
        rows.append(("as the graph reads them", shapes_text(given.inputs)))
    rows.append(("the outputs", shapes_text(study.tiling.outputs)))
    if given.outputs != study.tiling.outputs:
        rows.append(("as the graph writes them", shapes_text(given.outputs)))
    stages = match.strategy.stages(given, study.tiling.data, match.facts) if study.report.ok else ()
    yield Table.of(("Step", "Shapes"), rows + [(what, shapes_text(each)) for what, each in stages])


def budget_lines(study: Study) -> Iterator[str]:
    """Each memory's budget, as an inequality."""
    tiling = study.tiling
    for memory in MEMORIES:
        if buffers := [each for each in tiling.buffers if each.memory == memory]:
            used, room = used_bytes(tiling, memory), tiling.hw.capacity(memory)
            terms = " + ".join(f"{each.count} x {each.bytes}" for each in buffers if each.bytes)
            terms = terms or "0"
            yield f"{memory.upper()}: {terms} = {used} {'<=' if used <= room else '>'} {room} bytes"


def memory(study: Study) -> Iterator[Block]:
    buffers = study.tiling.buffers
    if not buffers:
        yield "The kernel allocates nothing."
        return
    yield Code("\n".join(budget_lines(study)))
    rows = ((b.memory.upper(), b.name, b.count, b.bytes, b.count * b.bytes) for b in buffers)
    yield Table.of(("Memory", "Buffer", "Copies", "Bytes each", "Bytes"), rows)


def record(study: Study) -> Iterator[Block]:
    tiling, layout = study.tiling, layout_for(study.tiling)
    yield Bullets(
        [
            f"blockDim is {tiling.block_dim}, and the schedule mode is {tiling.schedule_mode}.",
            f"The tiling key is {tiling.tiling_key}{_key_fields(study)}.",
            f"The workspace takes {tiling.workspace_bytes} bytes, plus the system's "
            f"{tiling.hw.system_workspace_bytes}.",
            f"{layout.record.__name__} takes {layout.size} bytes.",
        ]
    )
    values = layout.to_dict(tiling.data)
    yield Table.of(
        ("Offset", "Type", "Field", "Value", "Meaning"),
        ((f.offset, f.c_type, f.name, cell_text(values[f.name]), f.doc) for f in layout.fields),
    )


def _key_fields(study: Study) -> str:
    parts, rest = [], study.tiling.tiling_key
    for field in study.origin.match.strategy.key:
        rest, position = divmod(rest, 2**field.bits)
        value = field.values[position] if position < len(field.values) else "undeclared"
        parts.append(f"{field.name} = {value}")
    return f" ({', '.join(parts)})" if parts else ""
