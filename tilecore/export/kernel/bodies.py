"""The body of one C++ function. A term is worked out just before the first line that needs it."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs

from tilecore.export import cpp
from tilecore.export.kernel import ir, spelling, steps, terms
from tilecore.export.kernel.members import Members
from tilecore.export.kernel.parameters import Parameters
from tilecore.export.kernel.tiles import Calls
from tilecore.values import expr
from tilecore.values.expr import Expr, Term

POSITIONS = {"ub": "VECCALC", "l1": "A1", "l0a": "A2", "l0b": "B2", "l0c": "CO1", "bias": "C2"}
# Lower-case words of the device compiler and of the headers, and the variables of `Init`.
TAKEN = (
    *("half", "bfloat16_t", "tiles", "staged", "min", "max", *cpp.DEVICE_MACROS),
    *("tiling", "pipe", "workspace", "used"),
)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def local_name(names: cpp.Names, wish: str) -> str:
    """Only a member's name ends with an underscore, which is how C++'s own words are escaped."""
    stem = spelling.snake(wish)
    return names.take(stem if cpp.identifier(stem) == stem else f"the_{stem}")


@attrs.frozen
class Context:
    """What all the functions of a kernel share."""

    kernel: ir.Kernel
    members: Members
    parameters: Parameters
    calls: Calls
    function: Callable[[ir.Call], str]  # writes it, and returns its name
    escaping: set[Expr]  # the variables that must be members
    homes: dict[Expr, str] = attrs.Factory(dict)  # of those


class Body:
    def __init__(self, context: Context, block: ir.Block, given: dict[Expr, str]) -> None:
        self._context, self._block, self._given = context, block, given
        self._roots = context.parameters.roots
        self._names, self._scope = cpp.Names(TAKEN), ChainMap[Expr, str]()
        ordered = (
            x for x in ir.walk(block) if isinstance(x, ir.Step) and not steps.orders_itself(x)
        )
        views = (x for x in self._roots(ordered) if terms.kind_of(x) == "view")  # are spelt twice
        self._worthy = spelling.worth_naming([*self._roots(block), *views], context.kernel.names)
        self._is_own: dict[Expr, bool] = {}
        self.signature = [self._parameter(term, name) for term, name in given.items()]

    def lines(self, may_return: bool = True) -> list[str]:
        return self._lines(self._block, is_last=may_return)

    def _parameter(self, term: Expr, wish: str) -> str:
        name = self._scope[term] = local_name(self._names, wish)
        parts = terms.parts_of(term) if term.op is terms.DIMS else ()
        for at, part in enumerate(map(terms.bare, parts)):
            if isinstance(part, Expr) and terms.locals_of(part):
                self._scope.setdefault(part, f"{name}[{at}]")
        kind = spelling.type_of(term)
        return f"const {kind}& {name}" if kind.endswith(">") else f"{kind} {name}"

    # Terms

    def code(self, term: "Term | ir.Global") -> str:
        if isinstance(term, ir.Global):
            return self._context.members.tensor(term)
        return spelling.code(term, self._lookup)

    def _lookup(self, term: Expr) -> str | None:
        if term in self._scope:
            return self._scope[term]
        if terms.is_local(term):
            return self._context.homes[term]
        return None if self._belongs_here(term) else self._context.members.lookup(term)

    def _belongs_here(self, term: Term) -> bool:
        """Whether this function works it out, or `Init` may."""
        if not isinstance(term, Expr):
            return False
        if term not in self._is_own:
            is_own = term in self._given or terms.kind_of(term) == "view" or terms.is_local(term)
            if not is_own and not self._context.parameters.is_settled(term):
                is_own = any(map(self._belongs_here, term.args))
            self._is_own[term] = is_own
        return self._is_own[term]

    def _unnamed(self, roots: Iterable[Term]) -> list[Expr]:
        """The terms in these that deserve a variable and have none yet, each after its parts."""
        seen: dict[Expr, None] = {}

        def visit(term: Term) -> None:
            is_new = isinstance(term, Expr) and term not in seen and term not in self._scope
            if is_new and isinstance(term, Expr) and self._belongs_here(term):
                for part in term.args:
                    visit(part)
                seen[term] = None

        for root in roots:
            visit(root)
        return [each for each in seen if each in self._worthy]

    def _define(self, found: Iterable[Expr]) -> Iterator[str]:
        kernel = self._context.kernel
        for term in found:
            value, wish = (
                spelling.definition(term, self._lookup),
                spelling.wished(term, kernel.names),
            )
            kind = f"const {spelling.type_of(term)}".replace("const Buffer*", "Buffer* const")
            if terms.kind_of(term) == "view":
                kind, home = "const auto", kernel.buffers.get(term.args[0])  # type: ignore[arg-type]
                if term not in kernel.names or wish == "view":
                    wish = home.name if home else "tile"
            yield from map(cpp.remark, kernel.names[term].remarks if term in kernel.names else ())
            name = self._scope[term] = local_name(self._names, wish)
            yield f"{kind} {name} = {value};"

    def _is_read(self, variable: Expr) -> bool:
        return variable in self._context.escaping or variable in ir.leaves_in(self._block)

    def _declare(self, variable: Expr, value: str, after: Expr | None = None) -> str:
        context, kind = self._context, spelling.type_of(variable)
        wish, alike = (
            context.kernel.names[variable].text,
            {variable, variable if after is None else after},
        )
        if alike & context.escaping:
            name, kind = context.members.new(kind, wish), ""
            context.homes.update(dict.fromkeys(alike, name))
        else:
            name = local_name(self._names, wish)
        self._scope.update(dict.fromkeys(alike, name))
        return f"{kind} {name} = {value}".lstrip()

    # Statements

    def _lines(self, block: ir.Block, is_last: bool = False, end: Sequence[Term] = ()) -> list[str]:
        """`end` has the terms that the caller evaluates after the block, in its scope."""
        lines: list[str] = []
        for at, each in enumerate(block):
            lines += map(cpp.remark, each.remarks)
            if isinstance(each, ir.If | ir.Loop):
                lines += self._define(self._ahead(each, [*self._roots(block[at + 1 :]), *end]))
            else:
                lines += self._define(self._unnamed(self._roots([each])))
            lines += self._statement(each, is_last and at == len(block) - 1)
        return lines

    def _ahead(self, statement: ir.If | ir.Loop, later: list[Term]) -> list[Expr]:
        """What to work out before it: all that no pass changes, or what is used in two places."""
        own = {x for each in ir.walk([statement]) for x in ir.defined_by(each)}
        inside = self._unnamed(self._roots([statement]))
        found = [each for each in inside if not own & terms.locals_of(each)]
        if isinstance(statement, ir.Loop):
            return found
        yes, no = (set(self._unnamed(self._roots(arm))) for arm in ir.blocks_of(statement))
        wanted = (yes & no).union(self._unnamed([statement.test, *later]))
        return [each for each in found if each in wanted]

    def _nested(self, block: ir.Block, is_last: bool = False) -> list[str]:
        self._scope = self._scope.new_child()
        lines = self._lines(block, is_last)
        self._scope = self._scope.parents
        return indented(lines)

    def _statement(self, statement: ir.Statement, is_last: bool) -> list[str]:
        context = self._context
        match statement:
            case ir.Step():
                call = steps.spelled(statement, context.calls, self.code)
                order = steps.ordering(statement, self.code, context.members.shared)
                if statement.result is not None and self._is_read(statement.result):
                    call = self._declare(statement.result, call)
                return [f"core_.{order};", f"{call};"] if order else [f"{call};"]
            case ir.Alloc(buffer, size, copies):
                memory = context.kernel.buffers[buffer].memory
                args = ["pipe", self.code(size), *([] if copies == 1 else [self.code(copies)])]
                call = f"{self.code(buffer)[1:]}.Init<TPosition::{POSITIONS[memory]}>"
                return [f"{'used += ' * (memory == 'ub')}{call}({', '.join(args)});"]
            case ir.Workspace(part, size):
                return [f"workspace = Bind({self.code(part)}, workspace, {self.code(size)});"]
            case ir.Signal(kind):
                return ["AscendC::SyncAll();" if kind == "barrier" else "AscendC::Trap();"]
            case ir.If():
                return self._branch(statement, is_last)
            case ir.Loop():
                return self._loop(statement)
        given = context.parameters.of(statement)
        return [f"{context.function(statement)}({', '.join(map(self.code, given))});"]

    def _branch(self, branch: ir.If, is_last: bool) -> list[str]:
        is_long = len(branch.body) > 3 or any(isinstance(x, ir.If | ir.Loop) for x in branch.body)
        if is_last and is_long and not branch.orelse:
            leave = [f"if ({self.code(expr.negation(branch.test))}) {{", "    return;", "}"]
            if isinstance(branch.test, Expr) and self._lookup(branch.test) is not None:
                leave[0] = f"if (!{self.code(branch.test)}) {{"
            return [*leave, *self._lines(branch.body, is_last)]
        lines = [f"if ({self.code(branch.test)}) {{", *self._nested(branch.body)]
        if not branch.orelse:
            return [*lines, "}"]
        others = self._nested(branch.orelse)
        if len(branch.orelse) == 1 and others[0].startswith("    if (") and others[-1] == "    }":
            return [*lines, f"}} else {others[0][4:]}", *(line[4:] for line in others[1:])]
        return [*lines, "} else {", *others, "}"]

    def _loop(self, loop: ir.Loop) -> list[str]:
        lines = [f"{self._declare(x.inside, self.code(x.start), x.after)};" for x in loop.carried]
        self._scope = self._scope.new_child()
        if loop.counter is None:
            head = f"while ({self.code(loop.test)})"
        else:
            start = self._declare(loop.counter, self.code(loop.start))
            name, step = self._scope[loop.counter], self.code(loop.step)
            advance = {"1": f"++{name}", "-1": f"--{name}"}.get(step, f"{name} += {step}")
            head = f"for ({start}; {self.code(loop.test)}; {advance})"
        changed = [each for each in loop.carried if each.update is not each.inside]
        updates = [each.update for each in changed]
        body = self._lines(loop.body, end=updates)
        body += self._define(self._unnamed(updates))
        body += self._updates(changed)
        self._scope = self._scope.parents
        return [*lines, f"{head} {{", *indented(body), "}"]

    def _updates(self, changed: list[ir.Carried]) -> list[str]:
        """All at once: a value that needs a variable which is set before it is kept aside."""
        kept, sets, done = [], [], set[str]()
        for each in changed:
            name, value = self._scope[each.inside], self.code(each.update)
            if done.intersection(cpp.words(value)):
                aside = local_name(self._names, f"next {name}")
                kept.append(f"{spelling.type_of(each.inside)} {aside} = {value};")
                value = aside
            sets.append(f"{name} = {value};")
            done.add(name)
        return kept + sets
