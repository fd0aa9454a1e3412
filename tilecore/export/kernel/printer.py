"""A staged kernel as a C++ class with `Init` and `Process`."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tilecore.export import cpp
from tilecore.export.kernel import ir, spelling, terms
from tilecore.export.kernel.bodies import TAKEN, Body, Context, indented, local_name
from tilecore.export.kernel.members import Members
from tilecore.export.kernel.parameters import Parameters
from tilecore.export.kernel.pruning import escaping, inlined, sliced
from tilecore.export.kernel.staging.values import Unstageable
from tilecore.export.kernel.steps import SCRATCH
from tilecore.export.kernel.tiles import Calls
from tilecore.kernel.launch import Launch
from tilecore.values import expr
from tilecore.values.record import Layout

WIDTH = 120
_HELPERS = (  # what a method must not hide
    *("Init", "Process", "Bind", "Buffer", "Dims", "DimsOf", "GlobalTensor", "Indices", "Leftover"),
    *("Reads", "SharedTensor", "TPosition", "View", "Writes", "VectorCore", "CubeCore"),
)
_LEAST_STEPS = 3  # of a function, unless it is called several times


class Printer:
    def __init__(
        self, kernel: ir.Kernel, launch: Launch, layout: Layout, name: str, calls: Calls
    ) -> None:
        self._kernel, self._launch, self._name = kernel, launch, name
        self._process = _with_functions(
            sliced(kernel.body, lambda each: isinstance(each, ir.Step | ir.Signal))
        )
        self._start = _preparation(kernel, self._process)
        roots = (x for each in ir.walk([*self._start, *self._process]) for x in ir.own_terms(each))
        self._members = Members(kernel, layout, roots)
        self.calls = calls
        self._parameters = Parameters(kernel.names)
        self._context = self._context_for(self._process)
        self._names = cpp.Names([name, *_HELPERS, *spelling.HELPERS])
        self._functions: dict[tuple[str, ...], tuple[str, list[str]]] = {}

    @property
    def has_barrier(self) -> bool:
        return any(isinstance(x, ir.Signal) and x.kind == "barrier" for x in ir.walk(self._process))

    def text(self, record_type: str) -> str:
        work = Body(self._context, self._process, {}).lines()
        if "return;" in map(str.strip, work[_first_step(work) :]):
            work = [f"{self._add('Work', '', [], work)}();"]
        process = _function("Process", [], [*work, "core_.Close();"])
        methods = [lines for _, lines in self._functions.values()]
        is_cube = self._launch.uses_cube
        computes = any(isinstance(x, ir.Step) and x.pipe == "V" for x in ir.walk(self._process))
        init = self._init(record_type, computes and not is_cube)
        state = [*self._members.declarations(), f"{'Cube' if is_cube else 'Vector'}Core core_;"]
        lines = [
            *_comment(self._kernel.doc),
            f"class {self._name} {{",
            "public:",
            *indented([*init, "", *process]),
            "",
            "private:",
            *indented([*(line for each in methods for line in (*each, "")), *state]),
            "};",
        ]
        return text_of(lines)

    def routines(self) -> dict[str, str]:
        """The C++ of each routine that it calls, by name."""
        every = ir.walk([*self._start, *self._process])
        ops = (x.op for x in expr.walk(term for each in every for term in ir.own_terms(each)))
        return {x: y for op in ops if isinstance(op, terms.Routine) for x, y in op.texts.items()}

    def _context_for(self, block: ir.Block) -> Context:
        parts = self._kernel, self._members, self._parameters, self.calls
        return Context(*parts, self._function, escaping(block))

    def _init(self, record_type: str, uses_scratch: bool) -> list[str]:
        self._members.is_in_init = True
        buffers = Body(self._context_for(self._start), self._start, {}).lines(may_return=False)
        if uses_scratch:
            buffers = [f"int64_t used = {self.calls.reserved};  // of UB", *buffers]
            buffers.append(f"{SCRATCH} = Leftover(pipe, used);")
        else:
            buffers = [line.replace("used += ", "") for line in buffers]
        taken = (word for line in buffers for word in cpp.words(line))
        names, parameters, bound = cpp.Names([*TAKEN, *taken]), [], []
        members = {tensor.name: member for tensor, member in self._members.tensors.items()}
        for tensor in self._launch.tensors:
            parameters.append(f"GM_ADDR {(name := local_name(names, tensor))}")
            bound += [f"Bind({members[tensor]}, {name});"] if tensor in members else []
        parameters += ["GM_ADDR workspace", f"const {record_type}& tiling", "AscendC::TPipe& pipe"]
        return _function("Init", parameters, [*bound, *self._members.settings, *buffers])

    def _function(self, call: ir.Call) -> str:
        body = Body(self._context, call.body, self._parameters.of(call))
        wish, own = call.name, _tensors_in(call)
        calls = (x for x in ir.walk(self._process) if isinstance(x, ir.Call) and x.name == wish)
        if len(own) == 1 and any(_tensors_in(each) != own for each in calls):
            wish += f" {own.pop()}"  # `LoadA` and `LoadB`
        return self._add(wish, call.doc, body.signature, body.lines())

    def _add(self, wish: str, doc: str, parameters: list[str], body: list[str]) -> str:
        """Calls of a function that come to the same C++ share it."""
        key = (wish, *parameters, *body)
        if key not in self._functions:
            is_first = all(wish != other[0] for other in self._functions)
            name = self._names.take(cpp.camel(spelling.snake(wish)))
            summary = _comment(doc.partition("\n\n")[0]) if is_first else []
            self._functions[key] = name, [*summary, *_function(name, parameters, body)]
        return self._functions[key][0]


def text_of(lines: Iterable[str]) -> str:
    return "".join(each + "\n" for line in lines for each in _broken(line))


def _tensors_in(call: ir.Call) -> set[str]:
    steps = (each for each in ir.walk(call.body) if isinstance(each, ir.Step))
    return {
        x.name for step in steps for x in (step.writes, *step.reads) if isinstance(x, ir.Global)
    }


def _with_functions(block: ir.Block) -> ir.Block:
    """Only the calls that are worth a function of C++."""
    calls = Counter(x.name for x in ir.walk(block) if isinstance(x, ir.Call))

    def is_kept(call: ir.Call) -> bool:
        size = sum(isinstance(each, ir.Step) for each in ir.walk(call.body))
        return size >= _LEAST_STEPS - (calls[call.name] > 1)

    found = inlined(block, is_kept)
    return found[0].body if len(found) == 1 and isinstance(found[0], ir.Call) else found


def _preparation(kernel: ir.Kernel, process: ir.Block) -> ir.Block:
    """The buffers that some step uses, and the parts of workspace. `Init` makes them all."""
    used = ir.leaves_in(process)

    def is_wanted(each: ir.Statement) -> bool:
        return each.buffer in used if isinstance(each, ir.Alloc) else isinstance(each, ir.Workspace)

    found = inlined(sliced(kernel.body, is_wanted), lambda call: False)
    if any(isinstance(each, ir.Step) for each in ir.walk(found)):
        raise Unstageable("its buffers depend on what core.read finds")
    return found


def _first_step(lines: Sequence[str]) -> int:
    """The first line after which a flag may be set."""
    steps = (at for at, line in enumerate(lines) if line.lstrip()[:1].isupper() or "core_" in line)
    return next(steps, len(lines))


def _function(name: str, parameters: list[str], body: list[str]) -> list[str]:
    used = {word for line in body for word in cpp.words(line)}
    pairs = (each.rpartition(" ") for each in parameters)
    listed = (f"{kind} {x}" if x in used else f"{kind} /* {x} */" for kind, _, x in pairs)
    return [f"__aicore__ inline void {name}({', '.join(listed)})", "{", *indented(body), "}"]


def _comment(text: str) -> list[str]:
    return [cpp.remark(line) for line in text.splitlines()]


def _broken(line: str) -> Iterator[str]:
    """Long lines are cut at the loosest operator that is far enough along."""
    text = line.lstrip()
    margin = " " * (len(line) - len(text))
    if text.startswith("//") and len(line) > WIDTH:
        parts = textwrap.wrap(text[2:].strip(), max(20, WIDTH - len(margin) - 3))
        yield from (margin + cpp.remark(part) for part in parts)
        return
    while len(line) > WIDTH and (cuts := list(_cuts(line, len(margin) + 8))):
        cut = -min(cuts)[-1]
        yield line[:cut].rstrip()
        line = f"{margin}    {line[cut:]}"
    yield line


def _cuts(line: str, least: int) -> Iterator[tuple[bool, int, int, int]]:
    """Each place after which the line may go on below. The best is the lowest."""
    depth, signs = 0, (", ", " ? ", " : ", " || ", " && ", " = ", " + ", " - ", " * ")
    for at, char in enumerate(line[: WIDTH + 1], 1):
        depth += (char in "({") - (char in ")}")
        in_template = line.count("<", 0, at) - line.count(" <", 0, at) > line.count(">", 0, at)
        for order, sign in enumerate(signs):
            if at > least and line.endswith(sign, 0, at):
                yield at < WIDTH // 2, depth + 2 * in_template, order, -at
