"""What `x[mask]` gives while tracing: all of x, with the mask beside it.

Its size depends on the data, so it is never made. But it can be worked on element by element,
and then be reduced, serve as indices, or be written back through the same mask.
"""

from collections.abc import Callable
from functools import partial
from inspect import currentframe
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilecore.graph.primitive import Primitive, Symbolic
from tilecore.graph.trace import constants
from tilecore.graph.trace.index_arrays import is_all
from tilecore.graph.trace.refusals import NoSuchAttribute
from tilecore.values.errors import InputError, calling_line
from tilecore.values.shapes import normal_axes

_FOLDS = ("sum", "prod", "mean", "max", "min", "any", "all", "var", "std")
_SEARCHES = ("argmax", "argmin")
# These work along one axis, which may be any but the first. With the place of that argument.
_ALONG = {"split": 2, "array_split": 2, "concatenate": 1, "cumsum": 1, "sort": 1, "argsort": 1}
_ELEMENTWISE = ("astype", "clip", "round", "copy", "where", "nan_to_num", "zeros_like", "ones_like")


def mask_of(key: Any) -> Any:
    """The mask, if the key is a tensor of bool and whole axes after it. Else None."""
    first, *rest = key if type(key) is tuple and key else (key,)
    is_mask = isinstance(first, Symbolic) and first.dtype == bool  # type: ignore[attr-defined]
    return first if is_mask and all(each is ... or is_all(each) for each in rest) else None


def spread_mask(x: Any, key: Any) -> Any:
    """For a key such as `[:, mask]`, the mask with the shape of x. None for any other key."""
    *lead, last = key if type(key) is tuple and key else (key,)
    if not lead or mask_of(last) is None or not all(each is ... or is_all(each) for each in lead):
        return None
    first = x.ndim - last.ndim if any(each is ... for each in lead) else len(lead)
    if last.shape != x.shape[first : first + last.ndim]:
        raise InputError(f"a mask of {list(last.shape)} does not match a tensor of {list(x.shape)}")
    return np.broadcast_to(last, x.shape[: first + last.ndim])


def picked(x: Any, mask: Any) -> "Masked":
    if mask.traced_shape != x.traced_shape[: mask.ndim]:
        shapes = f"{list(mask.traced_shape)} does not match a tensor of {list(x.traced_shape)}"
        raise InputError(f"a mask of {shapes}")
    return Masked(x.copy(), mask.copy())


def nonzero(a: Any) -> tuple["Masked", ...]:
    if not a.ndim:
        raise InputError("np.nonzero needs a tensor with at least one axis")
    mask = a.astype(bool)
    along = (constants.positions(a, int(n), axis, a.ndim) for axis, n in enumerate(a.shape))
    return tuple(Masked(np.broadcast_to(x.astype("int64"), a.shape).copy(), mask) for x in along)


class Masked(NDArrayOperatorsMixin, Symbolic):
    """Its first axis stands for the axes of the mask, which `whole` still has."""

    def __init__(self, whole: Any, mask: Any) -> None:
        self.whole, self.mask = whole, mask
        self.ndim, self.dtype = whole.ndim - mask.ndim + 1, whole.dtype
        self.line = calling_line(currentframe(), "tilecore.graph.operator")

    def holding(self, whole: Any) -> "Masked":
        return Masked(whole, self.mask)

    def refuse(self, what: str) -> NoReturn:
        raise NoSuchAttribute(
            f"{what} the elements that a mask picks cannot be tiled: the result's shape would "
            "depend on the data, so use np.where(mask, x, y)"
        )

    def put_back(self, x: Any, mask: Any) -> None:
        """`x[mask] = self`."""
        if getattr(mask, "node", None) is not self.mask.node or x.ndim != self.whole.ndim:
            self.refuse("moving")
        x[...] = np.where(self.spread, self.whole.astype(x.dtype), x)

    def record(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        if op.shape is not None:
            self.refuse(f"{op.name} of")
        return self._each(op, *args, **params)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        (target,) = options.pop("out", (None,))
        if method == "at" and not isinstance(args[0], Masked):
            return args[0].__array_ufunc__(ufunc, method, *args)
        if ufunc is np.matmul and method == "__call__" and target is None:
            return self._times(*args)
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            self.refuse(f"np.{ufunc.__name__} of")
        if target is None:
            return self._each(ufunc, *args, **options)
        self._each(partial(ufunc, out=self.whole_of(target), **options), *args)
        return target

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        if func.__name__ in _FOLDS + _SEARCHES:
            return self._folded(func, *args[1:], **options)
        if func.__name__ in _ALONG:
            return self._within_rows(func, *args, **options)
        own = {np.dot: self._times, np.take_along_axis: self._along, np.bincount: self._counts}
        if func in own:
            return own[func](*args, **options)  # type: ignore[operator]
        if func.__name__ not in _ELEMENTWISE or (func is np.where and len(args) == 1):
            self.refuse(f"np.{func.__name__} of")
        return self._each(func, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name not in (*_FOLDS, *_SEARCHES, *_ELEMENTWISE, "dot", "cumsum", "argsort"):
            self.refuse(f".{name} of")
        return partial(getattr(np, name), self)

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if type(key) is tuple else (key,)
        skips_rows = first is ... and sum(each is not None for each in rest) < self.ndim
        if not is_all(first) and not skips_rows:
            self.refuse("indexing")
        if any(np.ndim(each) for each in rest):
            self.refuse("indexing")
        return Masked(self.whole[*[slice(None)] * (self.mask.ndim - 1), first, *rest], self.mask)

    @property
    def shape(self) -> "_RowShape":
        return _RowShape(self)

    def __len__(self) -> int:
        self.refuse("counting")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        self.refuse("making an array of")

    @property
    def spread(self) -> Any:
        return np.expand_dims(self.mask, tuple(range(self.mask.ndim, self.whole.ndim)))

    def _each(self, function: Callable[..., Any], *args: Any, **options: Any) -> "Masked":
        return Masked(function(*map(self.whole_of, args), **options), self.mask)

    def whole_of(self, operand: Any) -> Any:
        if not isinstance(operand, Masked):
            if getattr(operand, "ndim", 0) >= self.ndim or isinstance(operand, list):
                self.refuse("pairing a tensor with")
            return operand
        if operand.mask.node is not self.mask.node or operand.ndim != self.ndim:
            self.refuse("pairing other elements with")
        return operand.whole

    def _times(self, a: Any, b: Any) -> Any:
        """Each row by itself."""
        if a is not self or self.ndim < 2 or isinstance(b, Masked) or np.ndim(b) not in (1, 2):
            self.refuse("this product of")
        return self.holding(self.whole @ b)

    def _within_rows(self, func: Any, x: Any, *args: Any, **options: Any) -> Any:
        at, default = _ALONG[func.__name__] - 1, -1 if "sort" in func.__name__ else 0
        axis = args[at] if len(args) > at else options.pop("axis", default)
        if axis is None or not (inner := normal_axes(axis, self.ndim)[0]):
            self.refuse(f"np.{func.__name__} of")
        whole = [*map(self.whole_of, x)] if isinstance(x, list | tuple) else self.whole_of(x)
        y = func(whole, *args[:at], inner - self.ndim, *args[at + 1 :], **options)
        return [*map(self.holding, y)] if isinstance(y, list) else self.holding(y)

    def _along(self, arr: Any, indices: Any, axis: Any = -1) -> "Masked":
        if axis is None or not (inner := normal_axes(axis, self.ndim)[0]):
            self.refuse("indexing")
        places = np.where(self.spread, self.whole_of(indices), 0)
        return self.holding(np.take_along_axis(self.whole_of(arr), places, inner - self.ndim))

    def _counts(self, x: Any, weights: Any = None, minlength: Any = 0) -> Any:
        """What is left out goes to the first bin, with no weight."""
        if self.ndim != 1:
            raise InputError(f"np.bincount takes one axis, not {self.ndim}")
        bins = np.where(self.mask, self.whole_of(x), 0).ravel()
        if weights is not None:
            kept = np.where(self.mask, self.whole_of(weights), 0).ravel()
            return np.bincount(bins, kept, minlength)
        counts = np.bincount(bins, None, minlength)
        return counts - (np.arange(len(counts)) == 0) * (~self.mask).sum()

    def _folded(
        self, fold: Any, axis: Any = None, *, keepdims: bool = False, **options: Any
    ) -> Any:
        axes, lead = normal_axes(axis, self.ndim), self.mask.ndim
        inner = tuple(each + lead - 1 for each in axes if each)
        if fold.__name__ in _SEARCHES:
            if 0 in axes or len(inner) != 1:
                self.refuse("searching")
            return self.holding(fold(self.whole, *inner, keepdims=keepdims, **options))
        if 0 not in axes:
            return Masked(fold(self.whole, inner, keepdims=keepdims, **options), self.mask)
        y = fold(self.whole, (*range(lead), *inner), where=self.spread, **options)
        return np.expand_dims(y, axes) if keepdims else y


class _RowShape:
    """The shape of what a mask picks. Its first size is not known."""

    def __init__(self, x: Masked) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Any:
        axes = range(self._x.ndim)[key]
        if 0 in (axes if isinstance(axes, range) else [axes]):
            self._x.refuse("counting")
        return self._x.whole.shape[self._x.mask.ndim - 1 :][key]
