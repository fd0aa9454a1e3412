"""Reading the text form of a listing."""

import re
from collections.abc import Iterator
from typing import Any

import attrs

from tilecore.device.ordering import plain
from tilecore.sync.listing import (
    KEYWORDS,
    Barrier,
    Block,
    Listing,
    Lock,
    Next,
    Signal,
    Statement,
    Step,
    has_loop,
    usual_pipe,
    walk,
)
from tilecore.values import limits
from tilecore.values.errors import InputError, LimitError, TilecoreError, brief, unknown
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import PIPES

_NAME = r"[\w.]+"
_NAMES = rf"{_NAME}(?: ?, ?{_NAME})*"
_WORD = rf"(?:{'|'.join(KEYWORDS)})(?![\w.])"
# A statement ends at `;` or where the next begins: with `|`, a keyword, a pipe or an assignment.
_BREAK = re.compile(
    rf";|(?=\|)|(?<![,:]) (?={_WORD}|[\w@]+ ?:|{_NAME}(?:\[[^]]*\])? ?[-+*/]?=)", re.IGNORECASE
)
_SIGNAL = re.compile(
    r"(set |wait |\| ?)([a-z0-9@]+)_([a-z0-9@]+)(?: (\d{1,4})(?: ?- ?(\d{1,4}))?)?"
    r"(?: ?\(not in the (first|last) "
    r"(?:pass|iteration|(\d{1,4}) (?:pass(?:es)?|iterations?))\))?",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(rf"({_NAME})(?:\[[^]]*\])? ?([-+*/]?)= ?([^=]+)")
_MOVE = re.compile(rf"({_NAME})(?:\[({_NAME})\])?(?: ?-> ?({_NAME})(?:\[({_NAME})\])?)?")
_COPIES = re.compile(rf"(\d{{1,4}}) of ({_NAMES})")


def parse(text: str, where: str = "the listing") -> Listing:
    """Text that has neither `loop` nor `once` is the body of one loop."""
    parser = _Parser()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            parser.read(number, " ".join(re.split(r"#|//", line)[0].split()))
        except TilecoreError as error:
            raise type(error)(f"{where}, line {number}: {error}") from error
    try:
        return parser.finish()
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


class _Parser:
    def __init__(self) -> None:
        self.items: list[Statement] = []
        self.open: list[tuple[Block, list[Statement]]] = []  # each with the items around it
        self.copies: dict[str, int] = {}
        self.workspace: list[str] = []
        self.once = False
        self.size = 0

    def read(self, line: int, text: str) -> None:
        if len(text) > limits.LISTED_LINE:
            raise LimitError(f"it has {len(text)} characters; the limit is {limits.LISTED_LINE}")
        for part in filter(None, map(str.strip, _BREAK.split(text))):
            for statement in self._statements(part, line):
                self.items.append(attrs.evolve(statement, line=line))
                self.size += 1
        if self.size > limits.LISTED_STEPS * 4:  # room for the signals around each step
            raise LimitError(f"the limit is {limits.LISTED_STEPS * 4} statements")

    def finish(self) -> Listing:
        if self.open:
            block = self.open[-1][0]
            raise InputError(f"the {block.kind} of line {block.line} has no 'end'")
        items = tuple(self.items)
        steps = [each for each in walk(items) if isinstance(each, Step)]
        if not steps:
            raise InputError("it has no steps")
        used = {name for step in steps for name in step.reads + step.writes + step.indices}
        turned = [each.buffer for each in walk(items) if isinstance(each, Next)]
        for name in (*self.copies, *turned):
            if name not in used:
                raise InputError(unknown("buffer", name, used))
            if name not in self.copies:
                raise InputError(f"'next {name}' needs a line such as 'copies 2 of {name}'")
        if not self.once and not has_loop(items):
            items = (Block("loop", items),)
        _check_conditions(items, False)
        return Listing(items, FrozenMap(self.copies), tuple(self.workspace))

    def _statements(self, text: str, line: int) -> Iterator[Statement]:
        word, _, rest = text.partition(" ")
        word = word.lower().removesuffix(":")
        if text.startswith("|") or word in ("set", "wait"):
            yield _signal(text)
        elif word in ("lock", "unlock"):
            pipe, _, names = rest.partition(" ")
            action: Any = word
            yield from (Lock(action, _pipe(pipe), name) for name in _names(names, text))
        elif word == "next":
            yield from map(Next, _names(rest, text))
        elif word == "copies":
            self._declare_copies(rest)
        elif word == "workspace":
            if self.size:
                raise InputError("'workspace' must come before the first step")
            self.workspace += _names(rest, text)
        elif word == "barrier":
            yield _barrier(rest.upper().removeprefix("PIPE_"))
        elif word not in ("loop", "maybe", "end", "once"):
            yield from self._steps(text)
        elif rest:
            raise InputError(f"'{word}' stands alone, but is followed by {brief(rest)}")
        elif word == "once":
            self.once = True
        else:
            self._nest(word, line)

    def _nest(self, word: Any, line: int) -> None:
        if word != "end":
            if len(self.open) >= limits.LISTED_DEPTH:
                raise LimitError(f"the limit is {limits.LISTED_DEPTH} blocks inside each other")
            self.open.append((Block(word, (), line=line), self.items))
            self.items, self.size = [], self.size + 1
        elif not self.open:
            raise InputError("this 'end' closes no loop")
        else:
            block, around = self.open.pop()
            self.items = [*around, attrs.evolve(block, items=tuple(self.items))]

    def _declare_copies(self, text: str) -> None:
        found = _COPIES.fullmatch(text)
        if not found or not 1 <= int(found[1]) <= limits.LISTED_COPIES:
            raise InputError(f"write 'copies 2 of a, b', with 1 to {limits.LISTED_COPIES} copies")
        self.copies |= dict.fromkeys(_names(found[2], text), int(found[1]))

    def _steps(self, text: str) -> Iterator[Step]:
        named, colon, rest = text.partition(":")
        if colon and re.fullmatch(r"[\w@]+ ?", named):
            pipe, text = _pipe(named.strip()), rest.strip()
        else:
            pipe = usual_pipe(text.lower())
        word, _, rest = text.partition(" ")
        word = word.lower()
        if word in ("load", "store"):
            yield from (self._move(pipe, word, part.strip()) for part in rest.split(","))
        elif word == "read":
            yield Step(pipe, f"read {rest}", tuple(_names(rest, text)))
        elif found := _ASSIGNMENT.fullmatch(text):
            operands = re.sub(r"\[[^]]*\]", "", found[3])
            reads = [found[1]] * bool(found[2]) + re.findall(r"[\w.]++(?! ?\()", operands)
            yield Step(pipe, text, tuple(dict.fromkeys(reads)), (found[1],))
        else:
            raise InputError(
                f"cannot read {brief(text)}: it is no 'a = b + c', and has an "
                + unknown("keyword", word, KEYWORDS)
            )

    def _move(self, pipe: str, verb: str, text: str) -> Step:
        found = _MOVE.fullmatch(text)
        if not found or (verb == "load" and not found[3]):
            example = "load x -> a" if verb == "load" else "store a -> y"
            raise InputError(f"cannot read {brief(f'{verb} {text}')}: write it as '{example}'")
        source, source_index, target, target_index = found.groups()
        reads = [source] * (verb == "store" or source in self.workspace)
        indices = [index for index in (source_index, target_index) if index]
        writes = [target] * (verb == "load" or target in self.workspace)
        names = (tuple(dict.fromkeys(each)) for each in (reads, writes, indices))
        return Step(pipe, f"{verb} {text}", *names)


def _barrier(pipe: str) -> Barrier:
    if pipe in ("", "ALL"):
        return Barrier()
    if plain(_pipe(pipe)) == "S":
        raise InputError("pipe S keeps its own order, and has no barrier")
    return Barrier(pipe)


def _signal(text: str) -> Signal:
    found = _SIGNAL.fullmatch(text)
    if not found:
        raise InputError(
            f"cannot read {brief(text)}: a flag is like '|MTE2_V', 'set V_MTE2 0' or "
            "'wait V_MTE2 0-1 (not in the first 2 iterations)'"
        )
    verb, source, target, first, last, end, passes = found.groups()
    action: Any = "both" if verb.startswith("|") else verb.strip().lower()
    if end and (action, end.lower()) not in (("wait", "first"), ("set", "last")):
        raise InputError("a wait may be left out of the first iterations, and a set of the last")
    ids = None if first is None else range(int(first), int(last or first) + 1)
    skip = int(passes or 1) if end else 0
    if ids is not None and not ids:
        raise InputError(f"the ids {first}-{last} must increase")
    if skip > limits.LISTED_COPIES:
        raise LimitError(f"a flag skips {skip} iterations; the limit is {limits.LISTED_COPIES}")
    if _pipe(source) == _pipe(target):
        raise InputError(f"a flag joins two pipes; to order one, write 'barrier {_pipe(source)}'")
    return Signal(action, _pipe(source), _pipe(target), ids, skip)


def _pipe(text: str) -> str:
    name, at, core = text.upper().partition("@")
    if name not in PIPES or (at and not core.isdigit()):
        raise InputError(f"unknown pipe {brief(text)}; choose from {', '.join(PIPES)}")
    return text.upper()


def _names(text: str, statement: str) -> list[str]:
    if not re.fullmatch(_NAMES, text):
        raise InputError(f"{brief(statement)} must end in names, with commas between them")
    return re.findall(_NAME, text)


def _check_conditions(items: tuple[Statement, ...], in_loop: bool) -> None:
    for item in items:
        if isinstance(item, Block):
            _check_conditions(item.items, item.kind == "loop")
        elif isinstance(item, Signal) and item.skip and not in_loop:
            raise InputError(
                f"line {item.line} names iterations, but is not directly inside a loop"
            )
