"""Which spelling stands for each of numpy's functions, ufuncs and methods."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecore.graph.folds import COMBINE, FOLDS
from tilecore.graph.maps import COMPARISONS, MAPS
from tilecore.graph.size import as_numbers
from tilecore.graph.trace import (
    bits,
    constants,
    copies,
    counts,
    formulas,
    index_arrays,
    index_writes,
    masked,
    products,
    ranks,
    scans,
    sorting,
    spellings,
    stacks,
    views,
    writes,
)
from tilecore.graph.trace.refusals import no_attribute, spelled, untraceable
from tilecore.values.errors import InputError

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer


def call_ufunc(like: "Tracer", ufunc: np.ufunc, method: str, args: Any, options: Any) -> Any:
    name = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
    if method == "at":
        return index_writes.ufunc_at(ufunc, *args)
    if len(targets := options.pop("out", (None,))) > 1:
        untraceable(f"the argument 'out' of {name}")
    (target,) = targets
    if method != "__call__":
        result = _method_of(like, name, ufunc, method, args, options)
        return result if target is None else writes.into(target, result, None)
    where = options.pop("where", True)
    if (dtype := options.pop("dtype", None)) is not None and np.dtype(dtype) != bool:
        args = [x.astype(dtype) if hasattr(x, "astype") else x for x in args]
    elif dtype is not None and MAPS.get(ufunc) not in COMPARISONS:
        untraceable(f"{name} with dtype=bool")
    if options.get("casting") in ("same_kind", "unsafe") and target is None:
        del options["casting"]
    if ufunc in _UFUNCS:
        result = _with_tensors(like, name, _UFUNCS[ufunc], *args, **options)
    elif ufunc not in MAPS and ufunc is not np.matmul:
        untraceable(name)
    elif options:
        untraceable(f"the argument '{next(iter(options))}' of {name}")
    elif ufunc is np.matmul:
        result = spellings.matmul(*args)
    else:
        result = like.record(MAPS[ufunc], tuple(args), {})
    if where is not True:
        if target is None:
            raise InputError(f"{name} with 'where' leaves elements undefined; give it an 'out'")
        result = np.where(where, result, target)
    return result if target is None else writes.into(target, result, args[0])


def _method_of(
    like: "Tracer", name: str, ufunc: np.ufunc, method: str, args: Any, options: Any
) -> Any:
    if method == "reduce" and ufunc in COMBINE.values():
        return spelled(name, spellings.ufunc_fold(ufunc))(*args, **options)
    if method == "outer" and ufunc.nin == 2:
        return _with_tensors(like, name, products.ufunc_outer(ufunc), *args, **options)
    if method == "accumulate" and ufunc in scans.ACCUMULATING:
        return spelled(name, partial(scans.accumulate, ufunc))(*args, **options)
    if (ufunc, method) not in _rarer():
        untraceable(name)
    return _on_numbers(name, _rarer()[ufunc, method], *args, **options)


def call_function(like: "Tracer", func: Any, args: Any, options: Any) -> Any:
    name = f"np.{func.__name__}"
    if (target := options.pop("out", None)) is not None:
        return writes.into(target, func(*args, **options), None)
    if func in _ON_SIZES:
        return spelled(name, _ON_SIZES[func])(*args, **options)
    if func in _OF_TENSORS:
        return _with_tensors(like, name, _OF_TENSORS[func], *args, **options)
    if func not in _FUNCTIONS and func not in _rarer():
        untraceable(name, func.__name__)
    return _on_numbers(name, _FUNCTIONS.get(func) or _rarer()[func], *args, **options)


def attribute(x: "Tracer", name: str) -> Any:
    if name in _PROPERTIES:
        return _PROPERTIES[name](x)
    if name in _METHODS_ON_SIZES:
        return partial(spelled(f".{name}()", _METHODS_ON_SIZES[name]), x)
    if name not in _METHODS:
        no_attribute(name, "a tensor")
    return partial(_on_numbers, f".{name}()", _METHODS[name], x)


@cache
def _rarer() -> dict[Any, Callable[..., Any]]:
    """Few operators use these, so a process does not import them when it starts."""
    from tilecore.graph.trace import assembly, linear, rounds, statistics, transforms

    modules = (assembly, linear, rounds, statistics, transforms)
    return {key: spelling for each in modules for key, spelling in each.FUNCTIONS.items()}


def _on_numbers(name: str, spelling: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return spelled(name, spelling)(*as_numbers(args), **as_numbers(options))


def _with_tensors(
    like: "Tracer", name: str, spelling: Callable[..., Any], /, *args: Any, **options: Any
) -> Any:
    """As `_on_numbers`, for a spelling that needs tensors in place of constant arrays."""
    takes_lists = name in ("np.einsum", "np.tensordot", "np.select", "np.polyval")
    traced = partial(constants.argument, like, takes_lists)
    given = {key: traced(each) for key, each in options.items()}
    return _on_numbers(name, spelling, *map(traced, args), **given)


def _filled_with(value: int, x: "Tracer", dtype: Any = None, *, shape: Any = None) -> Any:
    return index_writes.filled(x, value, dtype, shape=shape)


def _where(condition: Any, /, *choices: Any) -> Any:
    return spellings.where(condition, *choices) if choices else masked.nonzero(condition)


def _item(x: "Tracer") -> Any:
    return x.holding(x.reshape(()).node, is_scalar=True)


# What is both a function of numpy and a method of its arrays.
_SHARED: dict[str, Callable[..., Any]] = {
    **{name: spellings.fold(name) for name in FOLDS},
    **scans.METHODS,
    "nonzero": masked.nonzero,
    "var": spellings.variance,
    "std": spellings.deviation,
    "round": spellings.rounded,
    "clip": spellings.clip,
    "astype": spellings.astype,
    "squeeze": views.squeeze,
    "swapaxes": views.swapaxes,
    "take": index_arrays.take,
    "ravel": views.ravel,
    "diagonal": views.diagonal,
}
_METHODS: dict[str, Callable[..., Any]] = {
    **_SHARED,
    **{name: getattr(np, name) for name in ("dot", "put", "choose", "searchsorted", "compress")},
    "item": _item,
    "fill": lambda x, value: x.__setitem__(..., value),
    "trace": formulas.trace,
    "view": bits.view,
    "copy": lambda x, order="C": x.__copy__(),
    **sorting.METHODS,
    **dict.fromkeys(("conj", "conjugate"), lambda x: np.conj(x) if x.dtype.kind == "c" else x),
    "flatten": views.flatten,
    "transpose": lambda x, *axes: views.transpose(x, axes[0] if len(axes) == 1 else axes or None),
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): spelling for name, spelling in _SHARED.items()},
    **bits.FUNCTIONS,
    **scans.FUNCTIONS,
    **sorting.FUNCTIONS,
    **ranks.QUANTILES,
    np.amax: _SHARED["max"],
    np.amin: _SHARED["min"],
    np.around: spellings.rounded,
    np.linalg.norm: spellings.norm,
    np.where: _where,
    np.flatnonzero: lambda a: masked.nonzero(a.ravel())[0],
    np.take_along_axis: index_arrays.take_along_axis,
    np.expand_dims: views.expand_dims,
    np.moveaxis: views.moveaxis,
    np.unstack: views.unstack,
    np.flip: views.flip,
    np.flipud: lambda m: views.flip(m, 0),
    np.fliplr: lambda m: views.flip(m, 1),
    np.rot90: views.rot90,
    np.atleast_1d: partial(views.at_least, 1),
    np.atleast_2d: partial(views.at_least, 2),
    np.atleast_3d: partial(views.at_least, 3),
    np.concatenate: copies.concatenate,
    np.append: copies.append,
    np.hstack: copies.hstack,
    np.vstack: copies.stacking(2, 0),
    np.dstack: copies.stacking(3, 2),
    np.column_stack: copies.column_stack,
    np.fft.fftshift: copies.fftshift,
    np.fft.ifftshift: partial(copies.fftshift, sign=-1),
    np.real: views.real,
    np.imag: views.imag,
    np.broadcast_arrays: views.broadcast_arrays,
    np.transpose: views.transpose,
    **dict.fromkeys((np.matrix_transpose, np.linalg.matrix_transpose), lambda x: x.mT),
    np.pad: copies.pad,
    np.copy: lambda x, order="K": x.holding(x.node),
    np.put: index_writes.put_flat,
    np.put_along_axis: index_writes.put_along_axis,
    np.bincount: counts.bincount,
    np.histogram: counts.histogram,
    np.stack: stacks.stack,
    np.lib.stride_tricks.sliding_window_view: stacks.sliding_window_view,
    np.ndim: lambda x: x.ndim,
    np.shape: lambda x: x.shape,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
}
_UFUNCS = bits.UFUNCS | formulas.UFUNCS | products.UFUNCS
_OF_TENSORS = formulas.FUNCTIONS | products.FUNCTIONS | ranks.SEARCHES
# Those above get a number for each size. These keep it as an expression.
_ON_SIZES: dict[Any, Callable[..., Any]] = {
    np.reshape: views.reshape,
    np.broadcast_to: views.broadcast_to,
    np.split: views.split,
    np.array_split: views.array_split,
    np.vsplit: lambda ary, indices_or_sections: views.split(ary, indices_or_sections, 0),
    np.hsplit: lambda ary, indices_or_sections: views.split(
        ary, indices_or_sections, int(ary.ndim > 1)
    ),
    np.dsplit: lambda ary, indices_or_sections: views.split(ary, indices_or_sections, 2),
    np.full_like: index_writes.filled,
    np.empty_like: partial(_filled_with, 0),
    np.zeros_like: partial(_filled_with, 0),
    np.ones_like: partial(_filled_with, 1),
    np.repeat: copies.repeat,
    np.tile: copies.tile,
    np.roll: copies.roll,
}
_METHODS_ON_SIZES: dict[str, Callable[..., Any]] = {
    "reshape": lambda x, *shape, order="C", copy=None: views.reshape(
        x, shape[0] if len(shape) == 1 else shape, order, copy=copy
    ),
    "repeat": copies.repeat,
}
_PROPERTIES: dict[str, Callable[..., Any]] = {
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
    "flat": views.ravel,
    "strides": views.byte_strides,
}
