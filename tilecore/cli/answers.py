"""What a command says of one case."""

import errno
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilecore.values.errors import TilecoreError, users_line

_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


@attrs.frozen
class Answer:
    """Only the form that is printed gets made.

    `columns` are the case's cells in a table. Each of `problems` makes the exit status 1.
    `payload` goes back to the command, from whichever process did the work.
    """

    to_dict: Callable[[], Mapping[str, Any]]
    to_text: Callable[[], str]
    columns: Callable[[], Mapping[str, Any]]
    problems: tuple[str, ...] = ()
    payload: Any = None


def in_words(error: BaseException) -> str:
    if isinstance(error, TilecoreError):
        return str(error)
    if isinstance(error, MemoryError):
        return "this machine ran out of memory"
    if isinstance(error, SystemExit):
        return f"a plugin called sys.exit({error.code!r}){users_line(error)}"
    if isinstance(error, OSError) and error.errno in _WRITE_FAULTS:
        return f"cannot write {error.filename or 'the output'}: {error.strerror}"
    return f"unexpected {type(error).__name__}: {error} (--debug shows where)"


def error_object(error: BaseException) -> dict[str, Any]:
    kind = "limit" if isinstance(error, MemoryError) else "plugin"
    kind = error.kind if isinstance(error, TilecoreError) else kind
    return {"error": {"kind": kind, "message": in_words(error)}}
