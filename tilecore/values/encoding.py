"""Turning bytes into text: the one place, for files and standard input alike."""

import codecs
from collections.abc import Iterable, Iterator
from typing import Any

from tilecore.values.errors import InputError, TilecoreError, brief

# Our files are code with a few words in it. Judged as prose, valid UTF-8 can lose to GBK and one
# Chinese word to cp1252. So with one byte as the sample, the library only asks what decodes.
_NARROW: dict[str, Any] = {
    "cp_isolation": ["utf_8", "gb18030", "cp1252", "latin_1"],
    "steps": 1,
    "chunk_size": 1,
}
# Zero bytes come with UTF-16 and UTF-32, where it takes a real sample to tell the byte order.
_WIDE: dict[str, Any] = {
    "cp_isolation": ["utf_8", *(f"utf_{n}{end}" for n in (16, 32) for end in ("", "_le", "_be"))]
}


def decoded(
    blocks: Iterable[bytes],
    name: object,
    encoding: str | None = None,
    failure: type[TilecoreError] = InputError,
) -> Iterator[str]:
    """The text of each block. Without `encoding`, a block must end where a character does."""
    try:
        yield from codecs.iterdecode(blocks, encoding) if encoding else map(_detected, blocks)
    except UnicodeError as error:
        raise failure(f"{name} is not {f'{encoding} ' if encoding else ''}text: {error}") from error


def _detected(raw: bytes) -> str:
    from charset_normalizer import from_bytes

    found = from_bytes(
        raw,
        threshold=100,
        language_threshold=2,
        preemptive_behaviour=False,
        **(_WIDE if b"\0" in raw else _NARROW),
    ).best()
    if found is None:
        raise UnicodeError("no known encoding fits its bytes")
    return str(found)


def checked_encoding(name: str | None) -> str | None:
    """The value of `--encoding`, refused before any file is read."""
    try:
        "".encode("utf-8" if name is None else name)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding: {brief(name)} is not an encoding; try utf-8, gbk, cp1252 or utf-16"
        ) from None
    return name
