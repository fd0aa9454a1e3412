"""`tilecore new-plugin`."""

import keyword
import os
import re
import shlex
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Annotated

from typer import Argument

from tilecore.engine.engine import Engine
from tilecore.values.errors import InputError, brief
from tilecore.values.files import write_atomically

_TEMPLATES = Path(__file__).parents[1] / "templates" / "plugin"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_LONGEST_NAME = 40


def command(
    name: Annotated[str, Argument(metavar="NAME", help="The package's name, such as my-ops.")],
    folder: Annotated[
        Path | None,
        Argument(metavar="DIR", help="Where to write it. Default: ./NAME.", show_default=False),
    ] = None,
) -> None:
    """Start a plugin package.

    It has an operator, a strategy, a chip and tests.
    """
    folder = folder or Path(name)
    names = {"package": _package_name(name, folder), "distribution": name.replace("_", "-")}
    files = {}
    for template in sorted(_TEMPLATES.rglob("*.tmpl")):
        parts = template.relative_to(_TEMPLATES).with_suffix("").parts
        path = folder.joinpath(*(names.get(part, part) for part in parts))
        files[path] = Template(template.read_text("utf-8")).substitute(names)
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise InputError(f"nothing was written, since it would replace {', '.join(taken)}")
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {error.filename}: {error.strerror}") from error
    for path, text in files.items():
        write_atomically(path, text)
        print(f"wrote {path}")
    print(f"next: cd {shlex.quote(str(folder))} && pip install -e '.[test]' && pytest")


def _package_name(name: str, folder: Path) -> str:
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"{brief(name)} is not a package name: start with a letter, and use up to "
            f"{_LONGEST_NAME} letters, digits, - and _"
        )
    package = name.lower().replace("-", "_")
    spec = find_spec(package)
    origin = None if spec is None else spec.origin  # a bare folder has none
    is_module = origin is not None and folder.resolve() not in Path(origin).resolve().parents
    if is_module or keyword.iskeyword(package) or package == "tests":
        raise InputError(f"'{package}' already means something in Python; choose another name")
    registry = Engine(installed=False)._registry
    if package in {*registry.strategy_names, *registry.chips.by_name, "prefer"}:
        raise InputError(f"'{package}' already names a strategy or a chip; choose another name")
    return package
