"""Writing C++ text: names, literals, comments and line breaks."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tilecore.values.frozen import remembered

WIDTH = 100
_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class
    compl concept const const_cast consteval constexpr constinit continue co_await co_return
    co_yield decltype default delete do double dynamic_cast else enum explicit export extern false
    float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast requires return short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile while xor
    xor_eq std tilecore errno linux unix stdin stdout stderr math_errhandling"""
# Keywords, the standard headers' types and macros, and the names of a struct's padding.
_TAKEN = re.compile(
    "|".join(_KEYWORDS.split())
    + r"|(u?int\w*|size|ptrdiff|w?char\d*)_t|padding\d+"
    + r"|NULL|NAN|INFINITY|BUFSIZ|E[A-Z]{2,}|(M|FP|HUGE)_\w+|[A-Z0-9_]+_(MIN|MAX|WIDTH)"
)
DEVICE_MACROS = ("block_idx", "block_num")  # the device compiler expands them to calls
_INERT = r'"(?:\\.|[^"\\])*"|/\*.*?\*/'  # strings, and comments inside a line
_PIECE = re.compile(f"{_INERT}|.")
_OPERATORS = ((", ",), (" ? ", " : "), (" || ",), (" && ",), (" = ",), (" + ", " - "))


@remembered
def runtime_text() -> str:
    return Path(__file__).with_name("runtime.hpp").read_text(encoding="utf-8")


def identifier(name: str) -> str:
    """`name` where C++ allows it, and otherwise an escaped form."""
    text = re.sub(r"[^\x00-\x7f]", lambda found: f"u{ord(found[0]):04x}", name)
    text = re.sub(r"\W", "_", text)
    if not re.match(r"[A-Za-z]|_[a-z]|_$", text):
        text = f"x{text}"
    return f"{text}_" if _TAKEN.fullmatch(text.rstrip("_")) else text


def device_identifier(name: str) -> str:
    """As `identifier`, for code that the device compiler reads."""
    text = identifier(name)
    return f"{text}_" if text.rstrip("_") in DEVICE_MACROS else text


def camel(name: str) -> str:
    """`plan_base`, `PLAN_BASE` and `plan.base` as `PlanBase`."""
    words = identifier(name.strip("_") or "x").split("_")
    return "".join(w.capitalize() if w.isupper() else w[:1].upper() + w[1:] for w in words)


def words(code: str) -> list[str]:
    """The names that `code` uses, other than as fields or inside strings and comments."""
    bare = re.sub(rf"{_INERT}|//.*", " ", code)
    return re.findall(r"(?<![\w.])\w+", bare)


class Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def take(self, *wishes: str) -> str:
        """The first wish that is free, or else the first with a number."""
        numbered = (f"{wishes[0]}{number}" for number in range(2, len(self._taken) + 3))
        name = next(each for each in (*wishes, *numbered) if each not in self._taken)
        self._taken.add(name)
        return name


def string(text: str) -> str:
    plain = {byte for byte in range(32, 127) if chr(byte) not in '"\\?'}
    raw = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in raw) + '"'


def number(value: float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return "INT64_MIN" if value == -(2**63) else str(value)
    if math.isfinite(value):
        return repr(value)
    return "NAN" if math.isnan(value) else "-" * (value < 0) + "HUGE_VAL"


def remark(text: str) -> str:
    """One line of comment that nothing in `text` can end or continue."""
    shown = "".join(each if each.isprintable() else " " for each in text)
    return f"// {shown.replace('??/', '? ?/')}".rstrip("\\ ")


def comment(text: str | None) -> list[str]:
    """A docstring or a paragraph as comment lines."""
    lines = (text or "").strip().split("\n") if text else []
    return [remark(part) for line in lines for part in textwrap.wrap(line, WIDTH - 5) or [""]]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def block(head: str, body: Iterable[str], end: str = "}") -> list[str]:
    return [f"{head} {{".lstrip(), *indented(body), end]


def function(head: str, parameters: Iterable[str], body: Sequence[str]) -> list[str]:
    """A definition. Parameters that the body does not use go unnamed."""
    used = {word for line in body for word in words(line)}
    pairs = (each.rpartition(" ") for each in parameters)
    listed = ", ".join(f"{kind} {name}" if name in used else kind for kind, _, name in pairs)
    return block(f"{head}({listed})", body)


def guarded(test: str, statement: str) -> list[str]:
    """An `if` with one statement, on one line where that is short."""
    line = f"if ({test}) {statement}"
    return [line] if len(line) <= WIDTH - 20 else block(f"if ({test})", [statement])


def one_of(number: str, bodies: Sequence[Sequence[str]]) -> list[str]:
    """Runs the body that a number picks."""
    if len(bodies) == 1:
        return list(bodies[0])
    cases = (block(f"case {at}:", [*lines, "break;"]) for at, lines in enumerate(bodies))
    return block(f"switch ({number})", [line for case in cases for line in case])


def text_of(*sections: Iterable[str]) -> str:
    """A file from its sections, with a blank line between them and long lines broken."""
    parts = ("\n".join(part for line in lines for part in _broken(line)) for lines in sections)
    return "\n\n".join(filter(None, parts)) + "\n"


def _broken(line: str) -> Iterator[str]:
    code = line.lstrip()
    margin = line[: len(line) - len(code)]
    if len(line) <= WIDTH or code.startswith(("//", "#")):
        yield line
        return
    pieces = _PIECE.findall(code)
    bare = "".join(each if len(each) == 1 else "_" * len(each) for each in pieces)
    if (at := bare.find("  // ")) >= 0:
        yield margin + code[at + 2 :]
        yield from _broken(margin + code[:at])
        return
    for depth, part in _parts(code, bare, WIDTH - len(margin)):
        shorter = margin + "    " * depth + part
        yield from _broken(shorter) if len(part) < len(code) else [shorter]


def _parts(code: str, bare: str, room: int) -> list[tuple[int, str]]:
    """One split of `code`, as (indent, text). `bare` is `code` with its strings blanked."""
    groups, outside, depth, start = [], list(bare), 0, 0
    for at, char in enumerate(bare):
        if char in ")]}" and depth:
            depth -= 1
            groups += [(start, at)] * (depth == 0)
        outside[at] = "_" if depth else char
        if char in "([{":
            start, depth = start if depth else at + 1, depth + 1
    level = re.sub(r"<[\w:<>, ]*>", lambda found: "_" * len(found[0]), "".join(outside))
    first, last = max(groups, key=lambda group: group[1] - group[0], default=(0, 0))
    for operators in _OPERATORS:
        cuts = [found.end() for found in re.finditer("|".join(map(re.escape, operators)), level)]
        if cuts and not (operators == (" = ",) and last - first > 20 and first < room):
            parts = [code[a:b].strip() for a, b in zip([0, *cuts], [*cuts, len(code)])]
            if operators == (", ",):
                return [(0, part) for part in _filled(parts, room)]
            return [(min(number, 1), part) for number, part in enumerate(parts)]
    if last - first > 20:
        return (
            [(0, code[:first]), (1, code[first:].strip())]
            if bare[last] != "}"
            else [(0, code[:first]), (1, code[first:last].strip()), (0, code[last:])]
        )
    if code.startswith('"') and 0 < (cut := code.rfind(" ", 0, room - 2)) < bare.count("_") - 2:
        return [(0, code[: cut + 1] + '"'), (0, '"' + code[cut + 1 :])]
    return [(0, code)]


def _filled(parts: list[str], room: int) -> list[str]:
    """Short items share lines; named ones each get their own."""
    lines = [parts[0]]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) < room and not part.startswith("/*"):
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return lines
