"""The `tilecore` command."""

import io
import sys


def main() -> None:
    from tilecore.cli.app import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, on any terminal
    sys.exit(run(sys.argv[1:]))
