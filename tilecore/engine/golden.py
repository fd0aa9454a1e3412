"""An operator repo's `golden.py`, whose `__golden__` names a function for each operator."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from tilecore.graph.operator import Operator, operator
from tilecore.values.errors import PluginError, brief
from tilecore.values.files import read_text

_ATTRIBUTE = re.compile(r'Attr\(\s*"(\w+)"')
_OUTPUT = re.compile(r'Output\(\s*"')
_FOLDERS_UP = 4  # OP/tests/assets/golden.py lies three below OP
# What the vendor's test kit tells every golden of its inputs.
_CONTEXT: dict[str, Callable[[Any], Any]] = {
    "input_dtypes": lambda x: x.dtype.name,
    "input_ori_shapes": lambda x: tuple(x.shape),
    "input_formats": lambda x: "ND",
    "input_ori_formats": lambda x: "ND",
    "output_dtypes": lambda x: x.dtype.name,  # those of the first input, unless --attr says
    "output_formats": lambda x: "ND",
}


def is_golden(plugin: Any) -> bool:
    return isinstance(plugin, ModuleType) and "__golden__" in vars(plugin)


def golden_operators(module: ModuleType) -> list[Operator]:
    listed = module.__golden__
    names = listed.get("kernel") if isinstance(listed, Mapping) else None
    if not isinstance(names, Mapping) or not names:
        raise PluginError(f'__golden__ must be {{"kernel": {{OP: FUNCTION}}}}, not {brief(listed)}')
    path = Path(module.__file__ or "")
    folders = path.parents[:_FOLDERS_UP]
    definitions = [read_text(x) for folder in folders for x in folder.glob("op_host/*_def.cpp")]
    attributes = set(_ATTRIBUTE.findall(" ".join(definitions)))
    # Reading shapes or dtypes has its price, so a golden gets only what its code names.
    context = [key for key in _CONTEXT if re.search(f"[\"']{key}[\"']", read_text(path))]
    outputs = max(1, len(_OUTPUT.findall(" ".join(definitions))))
    found = []
    for name, title in names.items():
        function = vars(module).get(title) if isinstance(title, str) else title
        if not callable(function):
            raise PluginError(f"__golden__ names the function {brief(title)}, which it lacks")
        found.append(operator(name=name)(_as_operator(function, attributes, context, outputs)))
    return found


def _as_operator(
    function: Callable[..., Any], attributes: set[str], context: Iterable[str], outputs: int
) -> Callable[..., Any]:
    """A golden lists its attributes after its inputs, with no `*` between."""
    parameters, has_begun, takes_more = [], False, False
    for each in inspect.signature(function).parameters.values():
        takes_more |= each.kind is each.VAR_KEYWORD
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            has_begun |= each.name in attributes or each.default not in (None, each.empty)
            each = each.replace(kind=each.KEYWORD_ONLY) if has_begun else each
        parameters.append(each)

    @wraps(function)
    def called(*inputs: Any, **given: Any) -> Any:
        told = {
            key: [
                x if x is None else _CONTEXT[key](x)
                for x in (inputs if key.startswith("input") else inputs[:1] * outputs)
            ]
            for key in (context if takes_more else ())
        }
        return function(*inputs, **told | given)

    vars(called)["__signature__"] = inspect.Signature(parameters)
    return called
