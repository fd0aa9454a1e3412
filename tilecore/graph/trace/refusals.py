"""How the tracer says no: in numpy's words, with what to write instead."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from tilecore.values.errors import InputError

_REWRITES = {
    "mask": "the result's shape would depend on the data, so use np.where",
    "write": "write into the tensor itself, or into a copy of the view",
}
_SIZED_BY_DATA = {"argwhere", "compress", "extract", "trim_zeros"}
_SIZED_BY_DATA |= {"intersect1d", "union1d", "setdiff1d", "setxor1d"}
_ITERATIVE = {"eig", "eigh", "eigvals", "eigvalsh", "svd", "svdvals", "pinv", "lstsq", "roots"}


class NoSuchAttribute(InputError, AttributeError):
    """A refusal that `hasattr` understands too."""


def untraceable(what: str, function: str = "") -> NoReturn:
    raise InputError(_cannot_trace(what, function))


def no_attribute(name: str, owner: str) -> NoReturn:
    raise NoSuchAttribute(_cannot_trace(f".{name} of {owner}", name))


def no_values(*args: Any, **options: Any) -> NoReturn:
    raise InputError(
        "a traced tensor has no values, so it cannot become an array or a number; use numpy's "
        "functions on it: np.stack joins tensors, and np.zeros_like makes one to write into"
    )


def spelled(name: str, spelling: Callable[..., Any]) -> Callable[..., Any]:
    """`spelling`, which refuses under numpy's `name` the arguments that it does not take."""

    def call(*args: Any, **options: Any) -> Any:
        if "out" in options and options["out"] is None:
            del options["out"]
        try:
            return spelling(*args, **options)
        except TypeError:
            signature = inspect.signature(spelling)
            for stray in options.keys() - signature.parameters.keys():
                untraceable(f"the argument '{stray}' of {name}")
            try:
                signature.bind(*args, **options)
            except TypeError:
                untraceable(f"{name} with these {len(args) + len(options)} arguments")
            raise

    return call


def _cannot_trace(what: str, function: str) -> str:
    if function in _SIZED_BY_DATA or function.startswith("unique"):
        return f"{what} cannot be tiled: the result's shape would depend on the data"
    if function in _ITERATIVE:
        return f"{what} cannot be tiled: the number of its steps would depend on the data"
    rewrite = _REWRITES.get(function, "use other numpy calls")
    return f"{what} cannot be traced; {rewrite}, or define a Primitive"
