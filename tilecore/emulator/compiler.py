"""Compiling and linking with the local compiler. Whatever is built is kept, by its content."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import attrs

from tilecore.values import limits
from tilecore.values.errors import InputError, LimitError
from tilecore.values.files import write_atomically

INCLUDE = Path(__file__).with_name("include")
RUNTIME = Path(__file__).with_name("runtime")
# The vendor's compiler is more lenient than g++, and users' code counts on it.
LENIENT = ("-w", "-fpermissive", "-Wno-narrowing", "-fno-strict-aliasing", "-fwrapv")
TRAPS = ("-fsanitize=integer-divide-by-zero,return",)
_ALWAYS = ("-std=c++17", "-ffp-contract=off", "-pipe")


class BuildError(InputError):
    """The compiler refused. `output` is all that it said."""

    def __init__(self, output: str) -> None:
        super().__init__(output)
        self.output = output


@attrs.frozen
class Unit:
    """One compilation: text that includes the real files by their whole paths."""

    text: str
    flags: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()  # to search for includes, before ours


def compiler() -> list[str] | None:
    """The command in CXX, or else the first usual one that is installed."""
    named = shlex.split(os.environ.get("CXX", ""))
    commands = [named] if named else [["c++"], ["g++"], ["clang++"]]
    return next((each for each in commands if shutil.which(each[0])), None)


def needed_compiler() -> list[str]:
    if (command := compiler()) is None:
        raise InputError("no C++ compiler was found; install g++ or clang++, or set CXX")
    return command


def including(path: Path) -> str:
    if re.search(r'["\n\\]', str(path)):
        raise InputError(f"C++ cannot include {str(path)!r}: rename it without quotes or \\")
    return f'#include "{path}"\n'


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilecore")
    folder = Path(os.environ.get("TILECORE_CACHE") or usual).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        message = f"cannot make {folder} for builds: {error.strerror}; set TILECORE_CACHE"
        raise InputError(message) from error
    return folder


def program(units: Sequence[Unit], link_flags: Sequence[str] = ()) -> Path:
    """The units as one executable. Raises BuildError."""
    objects = compiled(units)
    path = cache_folder() / digest([*(each.name for each in objects), *link_flags])
    if not _kept(path):
        _make(path, [*map(str, objects), *link_flags])
        _trim(path.parent)
    return path


def compiled(units: Sequence[Unit]) -> list[Path]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(_object, units))


def preprocessed(unit: Unit) -> str:
    return _compile([*_flags(unit), "-E", "-xc++", "-"], unit.text)


def _flags(unit: Unit) -> list[str]:
    return [*_ALWAYS, *unit.flags, *(f"-I{each}" for each in (*unit.folders, INCLUDE))]


def _object(unit: Unit) -> Path:
    """The object is named by the files that the last such compilation read, as they are now."""
    folder, command = cache_folder(), needed_compiler()
    flags = _flags(unit)
    recipe = digest([_identity(*command), unit.text, *flags])
    listed = folder / f"{recipe}.read"
    with suppress(OSError):
        files = map(Path, listed.read_text().splitlines())
        if _kept(path := folder / _object_name(recipe, files, unit.folders)) and _kept(listed):
            return path
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made, rule = Path(scratch, "unit.o"), Path(scratch, "unit.d")
        _compile([*flags, "-MMD", "-MF", str(rule), "-c", "-xc++", "-", "-o", str(made)], unit.text)
        read = _prerequisites(rule.read_text())
        path = made.replace(folder / _object_name(recipe, read, unit.folders))
    write_atomically(listed, "\n".join(map(str, read)))
    return path


def _object_name(recipe: str, files: Iterable[Path], folders: Iterable[Path]) -> str:
    """A new header may hide one that was read, so the names beside them count too."""
    read = list(files)
    places = sorted({*folders, *(each.parent for each in read)})
    names = [name for each in places if each.is_dir() for name in sorted(each.glob("*.h*"))]
    return digest([recipe, *map(str, names), *(each.read_bytes() for each in read)]) + ".o"


def _prerequisites(rule: str) -> list[Path]:
    words = re.findall(r"(?:\\.|\S)+", rule.replace("\\\n", " ").partition(": ")[2])
    paths = (RUNTIME / re.sub(r"\\(.)", r"\1", word).replace("$$", "$") for word in words)
    return [path for path in paths if path.is_file()]


def _make(path: Path, arguments: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        made = Path(scratch, "program")
        _compile([*arguments, "-o", str(made)])
        made.replace(path)


def _compile(arguments: Sequence[str], text: str = "") -> str:
    try:
        done = subprocess.run(
            [*needed_compiler(), *arguments],
            input=text,
            capture_output=True,
            errors="replace",
            timeout=limits.BUILD_SECONDS,
            env=os.environ | {"LC_ALL": "C"},  # its messages are read
            cwd=RUNTIME,  # a quoted include would be looked for in the user's current folder
        )
    except subprocess.TimeoutExpired as error:
        message = f"the compiler takes more than the limit of {limits.BUILD_SECONDS} s"
        raise LimitError(message) from error
    if done.returncode:
        raise BuildError(done.stderr)
    return done.stdout


@cache
def _identity(name: str, *options: str) -> str:
    found = Path(shutil.which(name) or name).resolve()
    return f"{found} {found.stat().st_mtime_ns} {options}"


def digest(parts: Iterable[str | bytes]) -> str:
    whole = hashlib.sha256()
    for part in parts:
        raw = part if isinstance(part, bytes) else os.fsencode(part)
        whole.update(b"%d:%b" % (len(raw), raw))
    return whole.hexdigest()[:32]


def _kept(path: Path) -> bool:
    """Whether it is in the cache. If so, it now counts as recently used."""
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True


def _trim(folder: Path) -> None:
    """Drop the builds that were used longest ago. Other files of the folder are not ours."""
    room = limits.CACHE_BYTES
    with suppress(FileNotFoundError):  # another process is doing the same
        ours = [x for x in folder.iterdir() if re.fullmatch(r"[0-9a-f]{32}(\.o|\.read)?", x.name)]
        for path in sorted(ours, key=lambda each: -each.stat().st_mtime):
            if (room := room - path.stat().st_size) < 0:
                path.unlink()
