"""Building tilers with the local compiler, and calling them."""

import os
import re
import shlex
import struct
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from tilecore.emulator.compiler import needed_compiler
from tilecore.export import cpp
from tilecore.export.planner.types import FLOAT, TEXT, ListOf, Maybe, Type
from tilecore.export.request import dtype_text
from tilecore.export.samples import Call
from tilecore.export.tiler import RUNTIME, Tiler
from tilecore.export.variants.variables import HW_NUMBERS, chip_of
from tilecore.values.errors import PluginError
from tilecore.values.frozen import remembered

STRICT = ("-std=c++17", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off")
SANITIZED = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
_PATIENCE = 600  # seconds


@attrs.frozen
class Reply:
    """`outcome` is as `outcome_of` gives it, if the status is kOk."""

    status: str
    reason: str = ""
    outcome: tuple[Any, ...] = ()


def sanitizers() -> tuple[str, ...]:
    """AddressSanitizer reserves terabytes, so it cannot start under `ulimit -v`."""
    if sys.platform != "win32":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            return (*SANITIZED, "-fno-sanitize=address")
    return SANITIZED


class Compiled:
    """Several tilers in one program, which is built in `folder`."""

    def __init__(
        self, tilers: Sequence[Tiler], folder: Path, flags: Sequence[str] = SANITIZED
    ) -> None:
        command = needed_compiler()
        self._tilers, self._program = list(tilers), folder / "driver"
        files = {RUNTIME: cpp.runtime_text(), "driver.cpp": _driver(tilers)}
        for name, text in [*files.items(), *(x for tiler in tilers for x in tiler.files.items())]:
            (folder / name).write_text(text, encoding="utf-8")
        _run(
            "the C++ does not compile",
            [*command, *STRICT, *flags, "driver.cpp", "-o", "driver"],
            folder,
        )

    def replies(self, tiler: Tiler, calls: Sequence[Call]) -> list[Reply]:
        return [_reply(line) for line in self._lines(tiler, calls, 0)]

    def nanoseconds(self, tiler: Tiler, calls: Sequence[Call], repeats: int) -> list[float]:
        return [float(line) for line in self._lines(tiler, calls, repeats)]

    def _lines(self, tiler: Tiler, calls: Sequence[Call], repeats: int) -> list[str]:
        number = next(at for at, each in enumerate(self._tilers) if each is tiler)
        words = "\n".join(" ".join(map(str, _words(tiler, call))) for call in calls)
        command = [str(self._program), str(number), str(repeats)]
        lines = _run("the C++ failed", command, self._program.parent, words).split("\n")[:-1]
        if len(lines) != len(calls):
            raise PluginError(f"the C++ answered {len(lines)} of {len(calls)} calls")
        return lines


def output_of(source: str, folder: Path, flags: Sequence[str]) -> str:
    """What a program prints, which is built in `folder`."""
    (folder / "program.cpp").write_text(source, encoding="utf-8")
    command = [*needed_compiler(), *STRICT, *flags, "program.cpp", "-o", "program"]
    _run("the C++ does not compile", command, folder)
    return _run("the C++ failed", [str(folder / "program")], folder)


def _run(failure: str, command: Sequence[str], folder: Path, given: str = "") -> str:
    # Nothing is allocated, and the search for leaks fails where it may not trace a process.
    environment = {"ASAN_OPTIONS": "detect_leaks=0", **os.environ}
    text: dict[str, Any] = {"capture_output": True, "text": True, "errors": "replace"}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input=given, timeout=_PATIENCE, **text
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PluginError(f"{failure}: {error}") from error
    if done.returncode:
        raise PluginError(f"{failure} ({shlex.join(command)}):\n{done.stderr[:3000]}")
    return str(done.stdout)


def _driver(tilers: Sequence[Tiler]) -> str:
    runs = []
    for number, tiler in enumerate(tilers):
        request, space = tiler.request, tiler.stem
        places = [f"attrs.{cpp.identifier(name)}" for name in request.attrs]
        places += [f"settings.{cpp.identifier(name)}" for name in request.settings]
        places += ["strategy", *(f"hw.{name}" for name in HW_NUMBERS)]
        body = [
            f"{space}::Request request;",
            f"{space}::Result result;",
            "driver::text_used = 0;",
            f"request.hw = {space}::Profile(static_cast<{space}::Chip>(driver::Number()));",
            "for (auto& input : request.inputs) driver::Read(input);",
            *(f"driver::Read(request.{place});" for place in places),
            "driver::Answer(request, result, std::atol(arguments[2]));",
        ]
        runs += cpp.block(f"while (std::atoi(arguments[1]) == {number})", body)
    return cpp.text_of(
        [f'#include "{tiler.stem}.cpp"' for tiler in tilers],
        [Path(__file__).with_name("driver.hpp").read_text(encoding="utf-8")],
        cpp.block("int main(int, char** arguments)", runs),
    )


def _words(tiler: Tiler, call: Call) -> Iterator[int]:
    request = tiler.request
    chips = [None, *request.chips]
    yield chips.index(chip_of(call.hw)) if chip_of(call.hw) in chips else 0
    for shape, dtype in zip(call.inputs, call.dtype):
        yield _enumerators("DType").index(dtype_text(dtype).partition("::")[2])
        yield from (len(shape or ()), *(shape or ()))
    for name, kind in request.attrs.items():
        yield from _encoded(request.attribute_value(name, call.attrs[name]), kind)
    for name, kind in request.settings.items():
        yield from _encoded(call.config.get(name), kind)
    yield from _encoded(call.strategy or "", TEXT)
    yield from (getattr(call.hw, name) for name in HW_NUMBERS)


def _encoded(value: Any, kind: Type) -> list[int]:
    if isinstance(kind, Maybe):
        return [0] if value is None else [1, *_encoded(value, kind.item)]
    if isinstance(kind, ListOf):
        return [len(value), *(word for item in value for word in _encoded(item, kind.item))]
    if kind == TEXT:
        raw = value.encode(errors="replace")
        return [len(raw), *raw]
    return list(struct.unpack("q", struct.pack("d", value))) if kind == FLOAT else [int(value)]


@remembered
def _enumerators(name: str) -> list[str]:
    body = cpp.runtime_text().partition(f"enum class {name} {{")[2].partition("}")[0]
    return re.findall(r"\bk[A-Z]\w*", body)


def _reply(line: str) -> Reply:
    number, _, rest = line.partition(" ")
    status = _enumerators("Status")[int(number)]
    if status != "kOk":
        return Reply(status, rest)
    strategy, *launch, outputs, data = rest.split(" ")
    shapes = tuple(tuple(map(int, each.split(",")[:-1])) for each in outputs.split(";")[:-1])
    return Reply(status, "", (strategy, *map(int, launch), shapes, bytes.fromhex(data)))
