"""A text file of any length, line by line."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

from tilecore.values import limits
from tilecore.values.errors import InputError, LimitError
from tilecore.values.files import encoding_of

_HEAD_BYTES = 2**20


def read_lines(path: Path) -> Iterator[str]:
    """Each line with its `\\n`. The path `-` is standard input."""
    from_stdin = str(path) == "-"
    try:
        raw = io.FileIO(sys.stdin.fileno() if from_stdin else path, closefd=not from_stdin)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    with io.BufferedReader(raw, _HEAD_BYTES) as file:
        head = file.peek()
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{path} is a workbook or an archive; save it as CSV")
        encoding = encoding_of(head, whole=len(head) < _HEAD_BYTES and file.seekable())
        text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
        try:
            while line := text.readline(limits.FILE_BYTES + 1):
                if len(line) > limits.FILE_BYTES:
                    raise LimitError(
                        f"{path} has a line longer than the limit of {limits.FILE_BYTES} characters"
                    )
                yield line if line.isascii() else _mended(line)
        except UnicodeError as error:
            raise InputError(f"{path} is not text: {error}") from error


def _mended(line: str) -> str:
    """A file may look like UTF-8 for a long while, or be several files joined."""
    try:
        line.encode()
    except UnicodeEncodeError:
        raw = line.encode(errors="surrogateescape")
        line = raw.decode(encoding_of(raw), errors="replace")
    return line.lstrip("\ufeff")
