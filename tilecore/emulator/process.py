"""Running a user's program in a process of its own, under limits on time and memory."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from tilecore.values import limits

_PATIENCE = 6  # a program that sleeps, or a busy machine, gets this many times its seconds
_MOST_PRINTED = 4000  # characters


@attrs.frozen
class Finished:
    """`answer` is what the runtime wrote, as far as it got; `printed` is the user's own output."""

    answer: bytes
    printed: str
    failure: str | None  # how it ended, unless it ended well


def run_limited(program: Path, request: str, seconds: int, files: Sequence[int] = ()) -> Finished:
    """Run a program that is built on `runtime/process.h`, which applies the limits.

    It reads `request` on its standard input, and inherits the open `files`.
    """
    with (
        tempfile.TemporaryFile() as answer,
        tempfile.TemporaryFile() as printed,
        subprocess.Popen(
            [program, *map(str, (answer.fileno(), seconds, limits.PROCESS_BYTES))],
            stdin=subprocess.PIPE,
            stdout=printed,
            stderr=printed,
            pass_fds=(answer.fileno(), *files),
            start_new_session=True,
        ) as child,
    ):
        try:
            # The runtime sets an alarm too; a wait with a timeout would poll.
            child.communicate(f"{seconds * _PATIENCE}\n{request}".encode())
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise
        answer.seek(0)
        printed.seek(0)
        text = printed.read(_MOST_PRINTED).decode(errors="replace")
        return Finished(answer.read(), text, _failure(child.returncode, seconds))


def _failure(status: int, seconds: int) -> str | None:
    match -status:
        case 0:
            return None
        case signal.SIGXCPU | signal.SIGALRM:
            return f"does not end within the limit of {seconds} s"
        case signal.SIGFPE:
            return "divides by zero"
        case signal.SIGSEGV | signal.SIGBUS:
            return "crashes: it reads or writes memory that it does not own"
        case signal.SIGABRT:
            return "aborts"
    return f"exits with status {status}" if status > 0 else f"ends: {signal.strsignal(-status)}"
