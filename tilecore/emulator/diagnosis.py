"""Telling a build that the emulator cannot serve from one that is at fault itself."""

import difflib
import linecache
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from tilecore.emulator.compiler import INCLUDE, BuildError
from tilecore.emulator.journal import line_of
from tilecore.values.errors import InputError, Unsupported

_ERROR = re.compile(r"^(.+?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", re.MULTILINE)
_CALLER = re.compile(r"^(.+?):(\d+):\d+: +required from", re.MULTILINE)
_UNDEFINED = re.compile(r"undefined reference to [`'](.*)'")
_HEADER = re.compile(r"(.+): No such file or directory|'(.+)' file not found")
_VENDOR_HEADER = re.compile(
    r"(.*/)?(atvoss|acl|aclnn\w*|opdev|blaze|cmct|catlass|tensor_api|hccl|toolchain|nlohmann)/.*"
    r"|(op_common|op_host|op_kernel|ascendc|external|mmpa|pto)/.*|(kernel|asc|stub)_\w+\.h|tik\w+\.h"
)
_VENDOR_SCOPE = re.compile(
    r"(AscendC|ge|gert|fe|platform_ascendc|Ops::Base|ops::Op\w+|NpuArch|tilecore)\b"
)
# As g++ and clang++ word it.
_MEMBER = [
    re.compile(pattern)
    for pattern in (
        r"'(?P<name>\w+)' is not a member of '(?P<scope>[\w:]+)",
        r"'(?P<name>\w+)' in (?:namespace |')(?:'|class |struct |enum class )?(?P<scope>[\w:]+)",
        r"'(?:const )?(?:class|struct) (?P<scope>[\w:]+).* has no member named '(?P<name>\w+)'",
        r"'(?P<scope>[\w:]+)::(?P<name>\w+)' has not been declared",
        r"no \w+ named '(?P<name>\w+)' in (?:namespace )?'(?P<scope>[\w:]+)",
    )
]
_UNDECLARED = re.compile(
    r"'(\w+)' (?:was not declared|has not been declared|does not name a|is not a namespace-name)"
    r"|(?:undeclared identifier|unknown type name|no template named|no arguments to) '(\w+)'"
)
_STYLES = {
    r"\b(MicroAPI|Reg)::\w+|\b(__VEC_SCOPE__|__simd_\w+|RegTensor|MaskReg)\b": "register kernels",
    r"\bSimt::\w+|\b(__simt_\w+|asc_vf_call|threadIdx|LAUNCH_BOUND)\b": "SIMT kernels",
    r"\b(Matmul(Type|Impl|Config)?|matmul(_tiling)?|TCubeTiling)\b": "the high-level Matmul",
}
_VENDOR_NAME = re.compile(
    r"[A-Z]\w*[a-z]\w*|__\w+|\w+_[st]|(asc|acl|copy|set|get|load|dcci|pipe|wait|bisheng)\w*|v[a-z]+\d*"
    r"|(OPS?|ASCENDC?|IMPL|REG|REGISTER|REGIST|GET_TILING|ACL|ONE|DEFAULT|B\d+|CFG|MASK)_\w+"
)
_MOST_ERRORS, _MOST_CHARACTERS = 3, 300


@contextmanager
def diagnosed(side: str, text: str) -> Iterator[None]:
    """Turn a BuildError into Unsupported or InputError. `text` is all of the user's code."""
    try:
        yield
    except BuildError as error:
        raise _refusal(side, error.output, text) from None


def undefined(output: str) -> list[str]:
    """What the linker did not find."""
    return list(dict.fromkeys(_UNDEFINED.findall(output)))


def _refusal(side: str, output: str, text: str) -> Exception:
    errors = list(_errors(output))
    for file, line, message in errors[:1]:
        if lacked := _lacked(message, linecache.getline(file, line), text):
            return Unsupported(f"{line_of(file, line)}: the emulator lacks {lacked}")
    if lacking := next(filter(_VENDOR_SCOPE.match, undefined(output)), None):
        return Unsupported(f"the emulator lacks {lacking}")
    lines = [f"{line_of(file, line)}: error: {message}" for file, line, message in errors]
    lines = lines or [f"nothing defines {name}" for name in undefined(output)]
    lines = lines or output.splitlines()
    shown = [line[:_MOST_CHARACTERS] for line in lines[:_MOST_ERRORS]]
    return InputError("\n".join([f"the {side} does not build:", *shown]))


def _errors(output: str) -> Iterator[tuple[str, int, str]]:
    """One within our headers is told at the user's line that led to it."""
    start = 0
    for found in _ERROR.finditer(output):
        places = [found.group(1, 2), *_CALLER.findall(output, start, found.start())]
        file, line = next((x for x in places if not x[0].startswith(str(INCLUDE))), places[0])
        linecache.checkcache(file)
        yield file, int(line), found[3]
        start = found.end()


def _lacked(message: str, line: str, text: str) -> str | None:
    if header := _HEADER.fullmatch(message):
        name = header[1] or header[2]
        return f"the header {name}" if _VENDOR_HEADER.fullmatch(name) else None
    for pattern, style in _STYLES.items():
        if used := re.search(pattern, line):
            return f"{used[0]} ({style})"
    if member := next(filter(None, (each.search(message) for each in _MEMBER)), None):
        is_vendors = _VENDOR_SCOPE.match(member["scope"])
        return f"{member['scope']}::{member['name']}" if is_vendors else None
    if undeclared := _UNDECLARED.search(message):
        name = undeclared[1] or undeclared[2]
        return name if _VENDOR_NAME.fullmatch(name) and not _is_users(name, text) else None
    return None


def _is_users(name: str, text: str) -> bool:
    """Whether their code declares it, or declares what it seems to be a misspelling of."""
    declared = set(re.findall(r"\b(?:class|struct|enum|using|void|auto|bool|\w+_t)\s+(\w+)", text))
    return bool(difflib.get_close_matches(name, declared - _our_words(), 1, 0.88))


@cache
def _our_words() -> set[str]:
    return {word for path in INCLUDE.rglob("*.h") for word in re.findall(r"\w+", path.read_text())}
