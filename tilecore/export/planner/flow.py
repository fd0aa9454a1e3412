"""Where Python's variables and C++'s differ: in their scopes, and in what assignment copies."""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence

Names = frozenset[str]
CHANGING = ("append", "extend", "insert", "pop", "reverse")
ELSEWHERE = ""  # stands for a list that no local variable names
_NOTHING: Names = frozenset()


def names_in(*nodes: ast.AST | None, context: type[ast.expr_context] = ast.Load) -> Names:
    """The variables that are read, or assigned, apart from a comprehension's own."""
    found: set[str] = set()
    for node in filter(None, nodes):
        if isinstance(node, ast.Name):
            found |= {node.id} if isinstance(node.ctx, context) else set()
        elif isinstance(node, ast.ListComp | ast.GeneratorExp):
            own = assigned(*(each.target for each in node.generators))
            found |= names_in(*ast.iter_child_nodes(node), context=context) - own
            found |= names_in(node.generators[0].iter, context=context)
        else:
            found |= names_in(*ast.iter_child_nodes(node), context=context)
    return frozenset(found)


def assigned(*nodes: ast.AST) -> Names:
    return names_in(*nodes, context=ast.Store)


class Liveness:
    """For each `if` and loop, the variables whose values must outlive its braces."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.outliving: dict[ast.stmt, Names] = {}
        self._before(body, _NOTHING, (_NOTHING, _NOTHING))

    def _before(self, body: Sequence[ast.stmt], live: Names, exits: tuple[Names, Names]) -> Names:
        """What is needed before `body`. `exits` is what `break` and `continue` need."""
        for node in reversed(body):
            if isinstance(node, ast.If):
                jumps = any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(node))
                self.outliving[node] = live.union(*exits * jumps)
                branches = (self._before(each, live, exits) for each in (node.body, node.orelse))
                live = names_in(node.test).union(*branches)
            elif isinstance(node, ast.For | ast.While):
                live = self._before_loop(node, live)
            elif isinstance(node, ast.Break | ast.Continue):
                live = exits[isinstance(node, ast.Continue)]
            elif isinstance(node, ast.Return | ast.Raise):
                live = names_in(node)
            elif isinstance(node, ast.AugAssign):
                live |= names_in(node) | assigned(node)
            else:
                live = live - assigned(node) | names_in(node)
        return live

    def _before_loop(self, node: ast.For | ast.While, after: Names) -> Names:
        is_for = isinstance(node, ast.For)
        test = names_in(node.iter if isinstance(node, ast.For) else node.test)
        own = assigned(node.target) if isinstance(node, ast.For) else _NOTHING
        head = after if is_for else after | test
        while (wider := head | self._before(node.body, head, (after, head)) - own) != head:
            head = wider
        self.outliving[node] = head
        return head | test


class Sharing:
    """Finds a list that is changed while another name may hold it. C++ would change a copy.

    `keeping` has the expressions whose values may hold a list that they did not make.
    """

    def __init__(self, lists: Collection[str], keeping: Collection[ast.AST]) -> None:
        self._lists, self._keeping = lists, keeping
        self.faults: list[tuple[ast.AST, str]] = []
        self.returned: set[str] = set()  # names that the result may hold

    def walk(self, body: Iterable[ast.stmt], shared: Names) -> Names:
        """The names that are shared after `body`, given those that were before it."""
        for node in body:
            if isinstance(node, ast.If):
                shared = self._check(node.test, shared)
                shared = self.walk(node.body, shared) | self.walk(node.orelse, shared)
            elif isinstance(node, ast.For | ast.While):
                shared = self._loop(node, shared)
            else:
                shared = self._after(node, self._check(node, shared))
        return shared

    def _loop(self, node: ast.For | ast.While, shared: Names) -> Names:
        walked = self._held(node.iter) if isinstance(node, ast.For) else _NOTHING
        shared |= assigned(node.target) if isinstance(node, ast.For) else _NOTHING
        head = node.iter if isinstance(node, ast.For) else node.test
        shared = self._check(head, shared)
        self.walk(node.body, walked)
        for _ in range(2):
            # A `break` or `continue` can leave the body after any statement.
            now = shared
            for statement in node.body:
                now = self.walk([statement], now)
                shared |= now
        return self._check(head, shared)

    def _after(self, node: ast.stmt, shared: Names) -> Names:
        held = self._held(getattr(node, "value", None))
        if isinstance(node, ast.Assign | ast.AnnAssign):
            rows = {_rows(name) for name in assigned(node)}
            owns = not held and isinstance(node.value, ast.List | ast.ListComp)
            shared = shared - rows if owns else shared | rows
        if isinstance(node, ast.Return):
            self.returned |= held & shared
            return shared  # nothing runs after it
        if isinstance(node, ast.Assign | ast.AnnAssign):
            is_new = not held or isinstance(node.value, ast.List | ast.ListComp)
            if is_new and len(getattr(node, "targets", ())) <= 1:
                return (shared | held) - assigned(node)
            return shared | held | assigned(node)
        return shared | held

    def _held(self, node: ast.AST | None) -> Names:
        """The names whose lists the value of `node` may be, or may contain."""
        match node:
            case ast.Name(name) if name in self._lists:
                return frozenset([name])
            case ast.Name() if node in self._keeping:
                return frozenset([ELSEWHERE])
            case ast.Attribute(value) | ast.Subscript(value) if node in self._keeping:
                return self._held(value) - self._flat(value) | {ELSEWHERE}
            case ast.Call(ast.Attribute(_, "append" | "insert"), arguments):
                return _NOTHING.union(*map(self._held, arguments))
            case ast.Call() if node in self._keeping:
                return _NOTHING.union(*map(self._held, [*node.args, *node.keywords]))
            case ast.BinOp(left, _, right):
                return _NOTHING.union(*(self._held(x) - self._flat(x) for x in (left, right)))
            case ast.ListComp(item) | ast.GeneratorExp(item) | ast.keyword(_, item):
                return self._held(item)
            case ast.IfExp(_, first, second):
                return self._held(first) | self._held(second)
            case ast.List(items) | ast.Tuple(items) | ast.BoolOp(_, items):
                return _NOTHING.union(*map(self._held, items))
        return _NOTHING

    @staticmethod
    def _flat(node: ast.AST) -> Names:
        """A list that is only read from is not shared by that, though its items are."""
        return frozenset([node.id]) if isinstance(node, ast.Name) else _NOTHING

    def _check(self, statement: ast.AST, shared: Names) -> Names:
        """Note the faults of one statement, and add the lists whose rows it may hand out."""
        shared |= {_rows(name) for name in self._exposed(statement)}
        for node in ast.walk(statement):
            match node:
                case ast.Subscript(ast.Subscript(ast.Name(name)), _, ast.Store()):
                    self.faults += [(node, name)] * bool({name, _rows(name)} & shared)
                case ast.Subscript(ast.Name(name), _, ast.Store()) | ast.AugAssign(
                    ast.Name(name)
                ) if name in self._lists and name in shared:
                    self.faults.append((node, name))
                case ast.Attribute(ast.Name(name), method) if method in CHANGING and name in shared:
                    self.faults.append((node, name))
        return shared

    def _exposed(self, node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Subscript(ast.Subscript(ast.Name(), row), _) if not isinstance(row, ast.Slice):
                pass
            case ast.Call(ast.Name("len")):
                pass
            case ast.Call(ast.Attribute(ast.Name(), "append"), [row]) if not self._held(row):
                yield from self._exposed(row)
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                yield from (name, *names_in(node))
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from self._exposed(child)


def _rows(name: str) -> str:
    """Stands for the lists inside a list."""
    return f"{name}[]"
