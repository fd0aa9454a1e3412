"""What a function gets in place of numpy, if it cannot be traced with numpy itself.

Its constant arrays then take tensors as indices, and remember the call that made them. Where a
tensor is written into one, the function is traced again, and that call makes a tensor.
"""

import sys
from collections.abc import Callable, Hashable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from tilecore.graph.erf import ERF
from tilecore.graph.primitive import Symbolic
from tilecore.graph.rebinding import rebound
from tilecore.graph.size import as_numbers
from tilecore.graph.trace import assembly, constants, index_writes, views
from tilecore.graph.trace.builder import Builder
from tilecore.graph.trace.masked import Masked
from tilecore.graph.trace.promotion import constant_dtype
from tilecore.graph.trace.stacks import Stack, as_tensor
from tilecore.values.errors import InputError

Sites = frozenset[Hashable]
_WRITERS = (np.put, np.put_along_axis, np.putmask, np.copyto, np.fill_diagonal, np.place)
# As a site, it has types and ufuncs replaced too. That comes last, since `is` tells them apart.
_TYPES = "types"
_TAKE_LISTS = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block)
_TAKE_LISTS += (np.select, np.polyval, np.lexsort, np.ravel_multi_index, np.linalg.multi_dot)  # type: ignore[assignment]
_MOST_COPIED = 2**24  # elements
_FILLS = {"zeros": 0, "empty": 0, "ones": 1, "full": None}
_CAST_BY_CALLING = (np.float16, np.float32, np.int8, np.uint8, np.int32, np.int64)
_IN_MATH: dict[str, Any] = {"pow": np.power, "erf": ERF, "erfc": lambda x: 1 - ERF(x)}
_IN_MATH |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")}


class StandIn:
    """The calls at `sites` make tensors."""

    def __init__(self, builder: Builder, sites: set[Hashable]) -> None:
        self._builder, self._sites = builder, sites

    def given_to(self, function: Callable[..., Any]) -> Any:
        builtins = _BUILTINS | ({"float": _converter(float)} if _TYPES in self._sites else {})
        return rebound(function, self._replaced, builtins)

    def wanted(self) -> Sites:
        """After a refusal: the sites that should have made a tensor, or else the last resort."""
        sites = constants.sites_of(self._builder.unfit) - {constants.ROUNDED}
        return sites - self._sites or frozenset([_TYPES])

    def _replaced(self, value: Any) -> Any:
        module = getattr(value, "__module__", None) or ""
        if type(value) is np.ndarray:
            return value.view(Constant)
        if value is np.vectorize or type(value) is np.vectorize:
            return self._vectorized if value is np.vectorize else self._vectorized(value.pyfunc)
        if value is np.r_ or value is np.c_:
            return _Joiner(value)
        if value is np.ogrid or value is np.mgrid:
            return _Grid(partial(self._made, value.__getitem__))
        if isinstance(value, type | np.ufunc):
            if _TYPES in self._sites and isinstance(value, np.ufunc):
                return _Ufunc(value, self._called)
            is_replaced = _TYPES in self._sites and value in _CAST_BY_CALLING
            return _converter(value) if is_replaced else value
        if module == "math":
            traced = _IN_MATH.get(value.__name__) or getattr(np, value.__name__, value)
            return lambda *args: (traced if _has_tensors(args) else value)(*args)
        if module.startswith("numpy") and callable(value):
            return partial(self._called, value)
        return value

    def _vectorized(self, function: Any, *more: Any, **options: Any) -> Any:
        traced, plain = self.given_to(function), np.vectorize(function, *more, **options)
        return lambda *args: (traced if _has_tensors(args) else plain)(*args)

    def _called(self, function: Any, /, *args: Any, **options: Any) -> Any:
        if _has_tensors((args, options)) and function in _OF_TENSORS:
            return _OF_TENSORS[function](*args, **options)
        is_list = args and type(args[0]) in (list, tuple) and _has_tensors(args[0])
        if is_list and function not in _TAKE_LISTS:
            args = (_array(args[0]), *args[1:])
        return self._made(function, *args, **options)

    def _made(self, function: Any, /, *args: Any, **options: Any) -> Any:
        """For the call two frames up, which is the user's."""
        caller = sys._getframe(2)
        site, like = (caller.f_code, caller.f_lasti), self._builder.inputs[0]
        if site in self._sites and function.__name__ in _FILLS:
            return _filled(like, _FILLS[function.__name__], *args, **options)
        result = function(*args, **options)
        if site in self._sites and isinstance(result, np.ndarray | tuple):
            is_grid = function in (np.indices, np.mgrid.__getitem__) and np.ndim(result[0]) > 1
            if is_grid and isinstance(result, np.ndarray):
                return as_tensor(np.stack(_as_tensors(like, tuple(result))))
            return _as_tensors(like, result)
        return result if any(result is x for x in args) else _marked(result, frozenset([site]))


def _as_tensors(like: Any, made: Any) -> Any:
    if type(made) is tuple:
        return tuple(_as_tensors(like, each) for each in made)
    if not isinstance(made, np.ndarray):
        return made
    return constants.constant(like, np.atleast_1d(made)).reshape(made.shape).copy()


class Constant(constants.Marked):
    """A constant array that gives way to a tensor wherever it meets one."""

    def __getitem__(self, key: Any) -> Any:
        if (like := next(_tensors_in(key), None)) is None:
            return super().__getitem__(key)
        if key is like and like.dtype != bool and _is_identity(np.asarray(self)):
            places = constants.positions(like, len(self))  # one-hot rows, without the matrix
            return (places[key][..., None] == places).astype(constant_dtype(self.dtype))
        return constants.constant(like, self)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        _forbid_write([self], (key, value))
        self.sites |= _sites_in(value)
        super().__setitem__(key, value)

    def take(self, indices: Any, *args: Any, **options: Any) -> Any:
        return np.take(self, indices, *args, **options)

    def put(self, *args: Any, **options: Any) -> None:
        np.put(self, *args, **options)

    def fill(self, value: Any) -> None:
        self[...] = value

    def searchsorted(self, *args: Any, **options: Any) -> Any:
        return np.searchsorted(self, *args, **options)

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        _forbid_write(args[:1] if method == "at" else options.get("out", ()), (args, options))
        return _on_plain(getattr(ufunc, method), args, options)

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        _forbid_write(args[:1] if func in _WRITERS else [options.get("out")], (args, options))
        return _on_plain(func, args, options)


def _is_identity(array: Any) -> bool:
    is_square = array.ndim == 2 and len(array) == array.shape[1]
    return is_square and all(array.diagonal() == 1) and np.count_nonzero(array) == len(array)


def _on_plain(function: Any, args: Any, options: Any) -> Any:
    if function is np.take and _has_tensors(args):
        function = _take
    result = function(*_plain(args), **{name: _plain(each) for name, each in options.items()})
    return _marked(result, _sites_in((args, options)))


def _plain(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, Constant) else value


def _marked(result: Any, sites: Sites) -> Any:
    """A new array is copied, so that it is the base of its views, which leads back to the sites."""
    if type(result) in (tuple, list):
        return type(result)(_marked(each, sites) for each in result)
    if isinstance(result, Constant) and not result.sites and result.base is None:
        result.sites = sites
    if type(result) is not np.ndarray:
        return result
    marked = result.view(Constant)
    marked = marked.copy("K") if result.base is None and result.size <= _MOST_COPIED else marked
    is_rounded = result.dtype.kind == "f" and not _are_whole(result)
    marked.sites = sites | {constants.ROUNDED} if is_rounded else sites
    return marked


def _are_whole(array: Any) -> bool:
    """And so small that float32 holds them."""
    with np.errstate(all="ignore"):
        return np.array_equal(np.rint(array.astype(np.float32)), array)


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (tuple, list, dict):
        for each in value.values() if type(value) is dict else value:
            yield from _leaves(each)
    else:
        yield value


def _sites_in(value: Any) -> Sites:
    return frozenset().union(*(x.sites for x in _leaves(value) if isinstance(x, Constant)))


def _tensors_in(value: Any) -> Iterator[Any]:
    for each in _leaves(value):
        if isinstance(each, Symbolic | Stack):
            yield each.mask if isinstance(each, Masked) else as_tensor(each)


def _has_tensors(value: Any) -> bool:
    return any(isinstance(each, Symbolic | Stack) for each in _leaves(value))


def _forbid_write(targets: Any, operands: Any) -> None:
    for target in targets:
        if isinstance(target, Constant) and (like := next(_tensors_in(operands), None)) is not None:
            like.builder.unfit = target
            raise InputError(
                "a tensor cannot be written into a constant array that was made outside the "
                "function; start from np.zeros or a copy that np.array makes"
            )


def _filled(like: Any, value: Any, shape: Any, *args: Any, **options: Any) -> Any:
    """`np.zeros` and its kin. The sizes stay expressions."""
    if value is None:
        value, *args = args or [options.pop("fill_value")]  # type: ignore[assignment]
        own = value.dtype if isinstance(value, Symbolic) else np.asarray(as_numbers(value)).dtype  # type: ignore[attr-defined]
    else:
        own = np.dtype(float)
    dtype = args[0] if args else options.get("dtype")
    dtype = constant_dtype(own if dtype is None else np.dtype(dtype))
    made = index_writes.filled(like, value, dtype, shape=shape)
    if options.get("order", "C") == "C" and len(args) < 2:
        like.builder.dense.add(made.like)
    return made


def _array(given: Any, dtype: Any = None, *, copy: Any = True, **layout: Any) -> Any:
    """`np.array` of a tensor, or of lists that hold some."""
    like = next(_tensors_in(given))

    def stacked(x: Any) -> Any:
        if type(x) not in (tuple, list) or not _has_tensors(x):
            return as_tensor(x)
        return as_tensor(np.stack(constants.tensors(like, *map(stacked, x))[1:]))

    x = stacked(given)
    x = np.expand_dims(x, tuple(range(layout.get("ndmin", 0) - x.ndim)))
    return x.astype(x.dtype if dtype is None else constant_dtype(np.dtype(dtype)), copy=bool(copy))


def _take(a: Any, indices: Any, *args: Any, **options: Any) -> Any:
    return np.take(*constants.together([a, as_tensor(indices)]), *args, **options)


class _Ufunc(partial[Any]):
    """It takes a list of tensors, and so do its methods."""

    def __new__(cls, ufunc: np.ufunc, called: Callable[..., Any]) -> "_Ufunc":
        return super().__new__(cls, called, ufunc)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.args[0], name)
        return partial(self.func, found) if callable(found) else found


class _Grid:
    """`np.ogrid` or `np.mgrid`."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    def __getitem__(self, key: Any) -> Any:
        return self._make(key)


class _Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __getitem__(self, key: Any) -> Any:
        if not _has_tensors(key):
            return self._own[key]
        parts = [
            np.r_[x] if type(x) is slice else x for x in (key if type(key) is tuple else [key])
        ]
        if self._own is np.c_:
            return np.concatenate(
                [x if np.ndim(x) > 1 else np.reshape(x, (-1, 1)) for x in parts], -1
            )
        return np.concatenate([np.atleast_1d(x) for x in constants.tensors(*parts)])


class _Converter(type):
    """A type of numbers that casts a tensor. numpy takes it for the dtype that it has."""

    dtype: np.dtype[Any]
    own: type

    def __call__(cls, value: Any = 0) -> Any:
        if not _has_tensors(value):
            return cls.own(value)
        is_kept = cls.own is float and value.dtype.kind == "f"
        return _array(value, None if is_kept else cls.dtype)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.own)

    def __eq__(cls, other: object) -> bool:
        return getattr(other, "own", other) == cls.own

    def __hash__(cls) -> int:
        return hash(cls.own)


def _converter(own: Any) -> Any:
    return _Converter(own.__name__, (), {"own": own, "dtype": np.dtype(own)})


def _extreme(own: Callable[..., Any], ufunc: np.ufunc, *args: Any, **options: Any) -> Any:
    if options or not _has_tensors(args):
        return own(*args, **options)
    if len(args) == 1 and hasattr(args[0], "node"):
        return ufunc.reduce(args[0])
    return reduce(ufunc, args if len(args) > 1 else args[0])


_BUILTINS = {
    "max": partial(_extreme, max, np.maximum),
    "min": partial(_extreme, min, np.minimum),
}
# These never ask their arguments, or not all of them.
_OF_TENSORS: dict[Any, Callable[..., Any]] = {
    np.array: _array,
    **dict.fromkeys((np.asarray, np.asanyarray), partial(_array, copy=False)),
    np.ascontiguousarray: lambda a, dtype=None: _array(
        a, dtype, copy=not (hasattr(a, "node") and views.is_dense(a))
    ),
    np.full: lambda shape, fill_value, dtype=None: _filled(
        fill_value, None, shape, fill_value, dtype
    ),
    np.take: _take,
    np.lib.stride_tricks.as_strided: assembly.as_strided,
}
