"""Finding the command, and turning every failure into one message and an exit status."""

import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from traceback import walk_tb
from typing import Annotated, TextIO

import typer

from tilecore.cli.answers import error_object, in_words
from tilecore.values.version import VERSION

# Each is a module here, with a `command`: a function, or a `typer.Typer` of several.
COMMANDS = (
    *("tile", "check", "audit", "estimate", "tune", "explain", "export", "generate"),
    *("sweep", "hazards", "decode", "calibrate"),
    *("hw", "ops", "strategies", "plugins", "new-plugin"),
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tilecore {VERSION}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
) -> None:
    """Tilings for Huawei Ascend NPU operators, checked on a simulated device.

    Start with: tilecore tile softmax --shape 64,1000 --hw ascend910b
    """


def application(names: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_top)
    for name in names:
        command = import_module(f"tilecore.cli.{name.replace('-', '_')}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    words = _normalised(arguments)
    # Only the command that is asked for gets imported.
    names = words[:1] if words[0] in COMMANDS else () if words == ["--version"] else COMMANDS
    try:
        try:
            application(names)(words, prog_name="tilecore", obj="--debug" in arguments)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough
        _say(sys.stdout, "")
        _say(sys.stderr, "")
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and _is_typers(error):
            return error.code if isinstance(error.code, int) else int(error.code is not None)
        if "--debug" in arguments and not isinstance(error, SystemExit):
            raise
        _say(sys.stdout, f"{json.dumps(error_object(error))}\n" * ("--json" in words))
        _say(sys.stderr, f"error: {in_words(error)}\n")
        return 2
    return 0


def _is_typers(stop: SystemExit) -> bool:
    """That is how a command ends. From anywhere else, it is a plugin's fault."""
    *_, (frame, _line) = walk_tb(stop.__traceback__)
    return frame.f_globals["__name__"].partition(".")[0] in ("typer", "click")


def _say(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError:  # what is left in its buffer would fail again as Python exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _normalised(arguments: Sequence[str]) -> list[str]:
    """`--debug` may stand anywhere, `--plugin` before the command, and `--csv` without a file."""
    words = [word for word in arguments if word != "--debug"] or ["--help"]
    while words[0] == "--plugin" and len(set(words[2:]) & set(COMMANDS)):
        words = words[2:] + words[:2]
    return [
        "--csv=-" if word == "--csv" and following.startswith("--") else word
        for word, following in zip(words, [*words[1:], "--"])
    ]
