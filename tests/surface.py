"""Everything that users' programs may rely on, as lines of `name: word word ...`.

A release may add names and words, and never drop one. After adding some, pin them:

    python -m tests.surface > tests/data/surface.txt
"""

import functools
import inspect
import io
import json
from contextlib import redirect_stdout
from importlib import import_module

import attrs
import typer

import tilecore as tc
from tests import stored_operators
from tests.support import ROOT
from tilecore.cli.app import application, run

MODULES = ("tilecore", "tilecore.plugin", "tilecore.testing")
MADE_BY_US = ("FusedRegion", "Site")  # plugins receive these, so their constructors may change
TILINGS = ROOT / "tests" / "data" / "format1" / "tilings.jsonl"
STORED = [
    json.loads(line)
    for path in sorted(TILINGS.parent.glob("tilings*.jsonl"))
    for line in path.read_text().splitlines()
]
PRINTING_JSON = (
    *(f"{verb} exp --shape 5000" for verb in ("tile", "check", "audit", "estimate", "tune")),
    *("ops", "strategies", "plugins", "hw list", "hw show ascend950"),
)


def surface():
    parts = (_python(), _flags("tilecore", typer.main.get_command(application())), _json(), _ours())
    return {name: set(words) for part in parts for name, words in part}


def pinned():
    lines = (ROOT / "tests" / "data" / "surface.txt").read_text().splitlines()
    return {name: set(words.split()) for name, _, words in (line.partition(":") for line in lines)}


def _python():
    for module in map(import_module, MODULES):
        yield module.__name__, module.__all__
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if _is_ours(value) and inspect.isclass(value):
                yield from _members(path, value)
            elif _is_ours(value) and inspect.isroutine(inspect.unwrap(value)):
                yield f"{path}()", _arguments(value)


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("tilecore")


def _members(path, cls):
    classes = [each for each in cls.__mro__ if _is_ours(each)]
    names = {name for each in classes for name in (*vars(each), *inspect.get_annotations(each))}
    public = sorted(name for name in names if not name.startswith("_"))
    yield path, public
    if inspect.isfunction(cls.__init__) and cls.__name__ not in MADE_BY_US:
        yield f"{path}()", _arguments(cls)
    for name in public:
        if inspect.isroutine(member := getattr(cls, name, None)):
            yield f"{path}.{name}()", _arguments(member)


def _arguments(function):
    """Each with its position if it has one. An optional one is there twice, once with `=`."""
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        yield stars + each.name
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{each.name}@{position}"
        if each.default is not each.empty:
            yield f"{each.name}="


def _flags(path, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    yield path + " flags", [flag for each in options for flag in (*each.opts, *each.secondary_opts)]
    for name, below in getattr(command, "commands", {}).items():
        yield from _flags(f"{path} {name}", below)


def _printed(line):
    with redirect_stdout(io.StringIO()) as out:
        assert run([*line.split(), "--json"]) == 0, line
    return [json.loads(each) for each in out.getvalue().splitlines()]


def _json():
    for line in PRINTING_JSON:
        yield f"{line} --json", _printed(line)[0]
    for table in ("dma", "costs"):
        yield f"profile {table}", _printed("hw show ascend950")[0][table]


def _ours():
    """The built-in chips, operators and strategies."""
    plugins = [each for each in _printed("plugins") if each["origin"] == "built-in"]
    ours = {name for each in plugins for name in (*each["operators"], *each["strategies"])}
    for chip in _printed("hw list"):
        if any(chip["name"] in each["hardware"] for each in plugins):
            yield f"chip {chip['name']}", chip["short_names"]
    for op in _printed("ops"):
        if op["name"] in ours:
            inputs = [f"{name}@{position}" for position, name in enumerate(op["inputs"])]
            yield f"operator {op['name']}", [*inputs, *op["attrs"], *(op["dtypes"] or ())]
    for strategy in _printed("strategies"):
        if strategy["name"] in ours:
            yield f"settings {strategy['name']}", strategy["settings"]
    for tiling in map(opened, STORED):
        fields = attrs.fields(type(tiling.data))
        yield f"record {tiling.strategy}", [f"{f.name}@{at}" for at, f in enumerate(fields)]


def opened(stored):
    return tc.Tiling.from_dict(stored, _engine())


@functools.cache
def _engine():
    return tc.Engine(plugins=[stored_operators])


if __name__ == "__main__":
    for name, words in sorted(surface().items()):
        print(f"{name}:", *sorted(words))
