"""Reading files as people save them, and writing them without ever leaving half of one."""

import json
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from tilecore.values import limits
from tilecore.values.encoding import decoded
from tilecore.values.errors import InputError, LimitError, TilecoreError, brief
from tilecore.values.version import FORMAT

Failure = type[TilecoreError]


@contextmanager
def opened(path: Path, failure: Failure = InputError) -> Iterator[IO[bytes]]:
    """A file to read. The path `-` is standard input, which stays open."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            yield file
    except (OSError, ValueError) as error:
        raise failure(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error


def read_bytes(path: Path, failure: Failure = InputError) -> bytes:
    with opened(path, failure) as file:
        raw = file.read(limits.FILE_BYTES + 1)
    if len(raw) > limits.FILE_BYTES:
        raise LimitError(f"{path} is larger than the limit of {limits.FILE_BYTES} bytes")
    return raw


def read_text(path: Path, failure: Failure = InputError, encoding: str | None = None) -> str:
    """A whole file as text, with `\\n` line ends."""
    text = "".join(decoded([read_bytes(path, failure)], path, encoding, failure))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path, failure: Failure, encoding: str | None = None) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, failure, encoding))
    except (ValueError, RecursionError) as error:
        raise failure(f"{path} is not valid TOML: {error}") from error


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}") from error


def lower_keys(table: Any, what: str, failure: Failure) -> dict[str, Any]:
    """A table whose keys ignore case and stray spaces. `what` names it in errors."""
    if not isinstance(table, Mapping):
        raise failure(f"{what} must be a table of keys and values, not {brief(table)}")
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        name = str(key).strip().lower()
        if name in lowered:
            raise failure(f"{what} gives '{name}' twice")
        lowered[name] = value
    return lowered


def check_format(found: object, what: str, failure: Failure) -> None:
    if type(found) is not int or found != FORMAT:
        raise failure(f"{what} has format {brief(found)}; this release reads format {FORMAT}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that replaces `path` in one step, through any link and with its mode."""
    target = path.resolve()
    scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        scratch.touch()
        try:
            yield scratch
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
