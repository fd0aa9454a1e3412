"""Ctrl-C and SIGTERM: the command unwinds and cleans up, or after a moment is ended."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 2.0


class _Stopped(BaseException):
    """No `except Exception`, in a plugin or in typer, takes this for an error."""


def until_stopped(command: Callable[[], int]) -> int:
    """The command's exit status, or 128 and the number of the signal that stopped it."""
    received: list[int] = []

    def stop(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) == 1:  # a second must not cut the cleaning short
            raise _Stopped

    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    threading.Thread(target=_end_if_stuck, args=(reading,), daemon=True).start()
    try:
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, stop)
        status = command()
        received.append(0)  # it is over, and a signal now changes nothing
    except BaseException:
        if not received:
            raise
    return 128 + received[0] if received[0] else status


def _end_if_stuck(signals: int) -> None:
    """Python runs a handler between its own steps, and one call of numpy can take minutes."""
    while (number := os.read(signals, 1)[0]) not in _SIGNALS:
        pass
    time.sleep(_GRACE_SECONDS)
    threading.Timer(1, os._exit, (128 + number,)).start()  # nobody may be reading the output
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(128 + number)
