"""The `tilecore` command."""

import gc
import io
import os
import sys
from importlib import import_module

from tilecore.cli.stopping import until_stopped


def main() -> None:
    status = until_stopped(_command)
    gc.freeze()  # the interpreter would collect once more as it exits
    sys.exit(status)


def _command() -> int:
    # Imports make many objects and no garbage: collecting among them is a fifth of a short run.
    gc.disable()
    import_module("tilecore.cli.options")
    from tilecore.cli.app import run

    gc.freeze()
    gc.set_threshold(100_000, 2, 2)  # the command's own imports are still to come
    gc.enable()
    # `print` loses results in silence if stdout is closed, and mixes messages in if stderr is.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, on any terminal
    return run(sys.argv[1:])
