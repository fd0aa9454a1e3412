"""The `tilecore` command."""

import gc
import io
import sys
from importlib import import_module


def main() -> None:
    # Imports make many objects and no garbage: collecting among them is a fifth of a short run.
    gc.disable()
    import_module("tilecore.cli.options")
    from tilecore.cli.app import run

    gc.freeze()
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, on any terminal
    status = run(sys.argv[1:])
    gc.freeze()  # the interpreter would collect once more as it exits
    sys.exit(status)
