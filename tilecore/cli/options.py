"""The options that several commands share."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer
from typer import Argument, Option

from tilecore.cases.case import Defaults
from tilecore.cases.entries import Entry, Example, Given
from tilecore.cases.literals import assignments, shape_from
from tilecore.engine.engine import Engine
from tilecore.values.encoding import checked_encoding
from tilecore.values.errors import InputError
from tilecore.values.files import read_text

Many = list[str] | None


def option(flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    return Option(flag, metavar=metavar, help=text, show_default=False, **more)


Json = Annotated[bool, option("--json", None, "Print one JSON object a line.")]
Plugins = Annotated[
    Many,
    option(
        "--plugin", "MODULE_OR_FILE", "Load your .py file of operators, or a plugin. Repeatable."
    ),
]
Strict = Annotated[
    bool,
    option("--strict", None, "Also fail on risks, such as a barrier that only auto-sync adds."),
]
Encoding = Annotated[
    str | None,
    option("--encoding", "NAME", "The file's encoding, such as gbk.", callback=checked_encoding),
]
InModel = Annotated[
    bool | None,
    option(
        "--in-model/--alone",
        None,
        "Kernels run within a model, or alone with an empty L2. Default: as each case says.",
    ),
]
HwSet = Annotated[
    Many, option("--hw-set", "KEY=VALUE", "Change a value of the chip, such as ub_bytes=196608.")
]


@attrs.frozen
class EngineRecipe:
    """What a worker needs to build the same engine."""

    plugins: tuple[str, ...] = ()
    config_file: Path | None = None
    # Workers outlive a run, and must not keep the files as an earlier run saw them.
    run: bytes = attrs.Factory(lambda: os.urandom(8))

    def engine(self) -> Engine:
        return _built(self)


@lru_cache(maxsize=4)
def _built(recipe: EngineRecipe) -> Engine:
    return Engine(recipe.plugins, config_file=recipe.config_file)


def recipe_for(plugins: Many, config_file: Path | None = None) -> EngineRecipe:
    """The recipe of this run's engine. Each faulty plugin is reported, and the rest work on."""
    whole = [str(Path(each).resolve()) if _is_file(each) else each for each in plugins or ()]
    for each in whole:
        if each.endswith(".py") and not Path(each).exists():
            raise InputError(f"--plugin: there is no file {each}")
    recipe = EngineRecipe(tuple(dict.fromkeys(whole)), config_file and config_file.absolute())
    engine = recipe.engine()
    for problem in (*engine.plugin_errors, *(engine._project.warnings if engine._project else ())):
        print(f"warning: {problem}", file=sys.stderr)
    return recipe


def _is_file(plugin: str) -> bool:
    return (plugin.endswith(".py") or "/" in plugin) and Path(plugin).exists()


@attrs.frozen
class Common:
    """Which cases a command works on, with which engine, and how it prints."""

    op: Annotated[
        str | None,
        Argument(
            metavar="OP",
            help="The name of an operator; `tilecore ops` lists them. Default: all.",
            show_default=False,
        ),
    ] = None
    shape: Annotated[
        Many,
        option("--shape", "SHAPE", "Give one for each input: 8,1024 or 8x1024, scalar, or none."),
    ] = None
    dtype: Annotated[
        Many,
        option("--dtype", "NAME", "One dtype for all inputs, or one for each. Default: float32."),
    ] = None
    attr: Annotated[
        Many, option("--attr", "KEY=VALUE", "An attribute of the operator, such as axes=0,2.")
    ] = None
    hw: Annotated[
        Many,
        option("--hw", "CHIP", "A chip's name, or a .toml or .ini profile. Default: ascend950."),
    ] = None
    hw_set: HwSet = None
    settings: Annotated[
        Many, option("--set", "KEY=VALUE", "A setting of the strategy, such as max_cores=8.")
    ] = None
    strategy: Annotated[
        str | None, option("--strategy", "NAME", "Use this strategy, or this family of strategies.")
    ] = None
    cases: Annotated[
        Path | None,
        option("--cases", "FILE", "Many cases: JSON Lines, JSON, or CSV (TTK, msprof, your own)."),
    ] = None
    tiling: Annotated[
        Path | None, option("--tiling", "FILE", "Use a tiling that `tile --json` printed.")
    ] = None
    encoding: Encoding = None
    config_file: Annotated[
        Path | None, option("--config-file", "FILE", "Read project settings from this TOML file.")
    ] = None
    plugin: Plugins = None
    golden: Annotated[
        Many, option("--golden", "FILE", "Use the functions of a golden.py as the reference.")
    ] = None
    source: Annotated[
        Path | None,
        option(
            "--source",
            "DIR",
            "Your Ascend C: a folder with op_host and op_kernel, or a kernel file.",
        ),
    ] = None
    include: Annotated[Many, option("--include", "DIR", "An include folder for --source.")] = None
    define: Annotated[Many, option("--define", "NAME=VALUE", "A macro for --source.")] = None
    record: Annotated[
        str | None,
        option(
            "--record", "FILE_OR_WORDS", "Your TilingData: a file of its bytes, or its int64 words."
        ),
    ] = None
    block_dim: Annotated[int | None, option("--block-dim", "N", "Your blockDim.")] = None
    tiling_key: Annotated[int | None, option("--tiling-key", "N", "Your tiling key.", min=0)] = None
    workspace_bytes: Annotated[
        int | None,
        option("--workspace-bytes", "N", "Your workspace, without the system workspace.", min=0),
    ] = None
    schedule_mode: Annotated[
        int | None, option("--schedule-mode", "N", "Your schedule mode. SyncAll needs 1.", min=0)
    ] = None
    json: Json = False
    csv: Annotated[Path | None, option("--csv", "[FILE]", "Write the results as CSV.")] = None
    jobs: Annotated[int, option("--jobs", "N", "Use N processes.", min=1, max=256)] = 1
    scheduler: Annotated[
        str | None, option("--scheduler", "ADDRESS", "Use the Dask cluster at this address.")
    ] = None
    debug: bool = False

    @property
    def is_batch(self) -> bool:
        """Whether the cases are many, so that each gets a row and not a page."""
        return self.cases is not None or (self.op is None and self.tiling is None)

    def defaults(self) -> Defaults:
        if len(self.hw or ()) > 1:
            raise InputError("--hw is given more than once; `explain` compares chips")
        dtypes = [name for each in self.dtype or () for name in each.split(",")]
        if (self.include or self.define) and not (self.source or self.cases):
            raise InputError("--include and --define are for the compiler: give --source too")
        if self.source and self.op is None and not (self.cases or self.tiling):
            raise InputError(
                "--source needs the name of an operator, as the reference for its kernel"
            )
        folders = [str(Path(each).absolute()) for each in self.include or ()]
        compiler = {"include": folders, "define": self.define or []}
        call = {
            "op": self.op,
            "inputs": [shape_from(each) for each in self.shape or ()],
            "dtype": dtypes[0] if len(dtypes) == 1 else dtypes,
            "attrs": assignments(self.attr or (), "--attr"),
            "hw": self.hw and self.hw[0],
            "config": assignments(self.settings or (), "--set"),
            "strategy": self.strategy,
            "source": self.source and {"path": str(self.source.absolute()), **compiler},
        }
        given = {key: value for key, value in call.items() if value not in (None, [], {})}
        if self.tiling is not None and (given or self.hw_set or self.cases):
            raise InputError(
                "--tiling holds the whole problem: give no operator, --shape, --dtype, --attr, "
                "--hw, --hw-set, --set, --strategy, --source or --cases with it"
            )
        if self.shape and (self.op is None or self.cases):
            raise InputError("--shape needs an operator, and cannot be given with --cases")
        near = (Path.cwd(), *([self.cases.absolute().parent] if self.cases else []))
        return Defaults(given, assignments(self.hw_set or (), "--hw-set"), near, compiler)

    def entries(self, engine: Engine) -> Iterator[Entry]:
        """The cases, not yet understood. With no shapes, they are the operators' examples."""
        if source := self.tiling or self.cases:
            from tilecore.cases.reading import read_entries

            return read_entries(source, self.tiling is not None, self.encoding)
        if self.op is None:
            return (Example(name, among_all=True) for name in sorted(engine._registry.operators))
        return iter([Given(self.op, {}) if self.shape else Example(self.op)])


SOURCE = ("source", "include", "define")
RECORD = ("record", "block_dim", "tiling_key", "workspace_bytes", "schedule_mode")


def _golden(name: str) -> str:
    """A golden is loaded as a plugin, but the command has no use without it."""
    path = Path(name)
    if not path.is_file():
        raise InputError(f"--golden: there is no file {name}")
    if "__golden__" not in read_text(path):
        raise InputError(f"--golden: {name} has no __golden__; load other files with --plugin")
    # With only a warning, a built-in operator of the same name would become the reference.
    if problems := Engine([str(path.resolve())], installed=False).plugin_errors:
        raise InputError(f"--golden does not load: {'; '.join(problems)}")
    return str(path.resolve())


def with_common(*, without: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Any]:
    """Give a command the fields of `Common` as options, gathered in its first argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        kind = inspect.Parameter.KEYWORD_ONLY
        shared = [
            inspect.Parameter(field.name, kind, default=field.default, annotation=field.type)
            for field in attrs.fields(Common)
            if field.name not in (*without, "debug")
        ]
        own = [each.replace(kind=kind) for each in inspect.signature(command).parameters.values()]
        parameters = [
            inspect.Parameter("context", kind, annotation=typer.Context),
            *shared,
            *own[1:],
        ]

        @wraps(command)
        def wrapper(context: typer.Context, **given: Any) -> None:
            values = {each.name: given.pop(each.name) for each in shared}
            values["plugin"] = [*(values["plugin"] or ()), *map(_golden, values["golden"] or ())]
            command(Common(**values, debug=bool(context.obj)), **given)

        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate
