"""A text file of any length, line by line."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from tilecore.values import limits
from tilecore.values.encoding import decoded
from tilecore.values.errors import InputError, LimitError
from tilecore.values.files import opened

_BLOCK_BYTES = 2**19


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Each line with its `\\n`. The path `-` is standard input."""
    with opened(path) as file:
        blocks = _blocks(file)
        head = next(blocks)
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{path} is a workbook or an archive; save it as CSV")
        line_ends, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
        for text in decoded(chain([head], blocks), path, encoding):
            *lines, rest = (rest + line_ends.decode(text)).split("\n")
            if max(map(len, [*lines[:1], rest])) >= limits.FILE_BYTES:
                raise LimitError(
                    f"{path} has a line longer than the limit of {limits.FILE_BYTES} characters"
                )
            # Files that were joined have a byte-order mark inside.
            yield from (line.lstrip("\ufeff") + "\n" for line in lines)
        if rest:
            yield rest.lstrip("\ufeff")


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Blocks that cut no character. The last is not so short as to hide its encoding."""
    block = file.read(_BLOCK_BYTES)
    while len(block) >= _BLOCK_BYTES:
        whole = bytearray(block)
        # A byte below "0" at a multiple of four ends a character in every encoding that we detect.
        while whole[-1] >= ord("0") and len(whole) < 2 * _BLOCK_BYTES and (more := file.read(4)):
            whole += more
        block = file.read(_BLOCK_BYTES)
        if len(block) < _BLOCK_BYTES:
            block = bytes(whole) + block
            break
        yield bytes(whole)
    yield block
