"""Reading files as people save them, and writing them without ever leaving half of one."""

import codecs
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tilecore.values import limits
from tilecore.values.errors import InputError, LimitError, TilecoreError, brief
from tilecore.values.version import FORMAT

Failure = type[TilecoreError]
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def encoding_of(head: bytes, whole: bool = True) -> str:
    """The encoding of a file that begins with `head`: by its mark, else UTF-8, GBK or Latin-1."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if b"\0" in head[:2]:
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    for encoding in ("utf-8", "gb18030", "cp1252"):
        try:
            codecs.getincrementaldecoder(encoding)().decode(head, final=whole)
        except UnicodeDecodeError:
            continue
        return encoding
    return "latin-1"


def read_bytes(path: Path, failure: Failure = InputError) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise failure(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    if len(raw) > limits.FILE_BYTES:
        raise LimitError(f"{path} is larger than the limit of {limits.FILE_BYTES} bytes")
    return raw


def read_text(path: Path, failure: Failure = InputError) -> str:
    """A whole file as text, with `\\n` line ends."""
    raw = read_bytes(path, failure)
    try:
        text = raw.decode(encoding_of(raw))
    except UnicodeDecodeError as error:
        raise failure(f"{path} is not text: {error}") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path, failure: Failure) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, failure))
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
