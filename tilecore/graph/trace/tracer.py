"""The stand-in for an array that turns a numpy function into a graph."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilecore.graph import shifts
from tilecore.graph.folds import COMBINE, FOLDS
from tilecore.graph.graph import Node, Number
from tilecore.graph.maps import MAPS, WHERE
from tilecore.graph.primitive import Primitive, Symbolic
from tilecore.graph.size import as_numbers
from tilecore.graph.spectral import fft
from tilecore.graph.trace import (
    bits,
    constants,
    copies,
    counts,
    formulas,
    index_arrays,
    index_writes,
    products,
    ranks,
    scans,
    sorting,
    spellings,
    stacks,
    views,
    writes,
)
from tilecore.graph.trace.aliasing import Cell, Part, View
from tilecore.graph.trace.builder import Builder
from tilecore.graph.trace.promotion import constant_dtype
from tilecore.graph.trace.refusals import no_attribute, no_values, spelled, untraceable
from tilecore.graph.trace.slices import Slice
from tilecore.values.arith import product
from tilecore.values.dtypes import numpy_dtype
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape
from tilecore.values.watched import at_launch

Change = Callable[["Tracer"], "Tracer"]


class Tracer(NDArrayOperatorsMixin, Symbolic):
    """A tensor without values. numpy calls on it add nodes to a graph.

    With `is_scalar` it stands for a numpy scalar, such as `x.sum()`, which no write can change.
    """

    def __init__(self, builder: Builder, value: Node | Cell, is_scalar: bool = False) -> None:
        self.builder, self.is_scalar = builder, is_scalar
        self._cell = Cell(value) if isinstance(value, Node) else value

    @property
    def node(self) -> Node:
        return self._cell.value()()

    @property
    def like(self) -> Node:
        """A node of its shape and dtype, which no write changes."""
        return self._cell.like()

    @property
    def owns_memory(self) -> bool:
        """Whether it is no view, or only a reshape."""
        return self._cell.in_order

    @property
    def traced_shape(self) -> Shape:
        return self.builder.traced_shape(self.like)

    @property
    def shape(self) -> Shape:
        return self.builder.sizes.sized(self.like)

    @property
    def size(self) -> int:
        return product(self.shape)

    @property
    def ndim(self) -> int:
        return self._cell.like().rank

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._cell.like().dtype)

    T = property(views.transpose)
    mT = property(lambda self: views.swapaxes(self, -1, -2))
    real = property(views.real)
    imag = property(views.imag)

    def holding(self, node: Node, is_scalar: bool = False) -> "Tracer":
        """A new tensor of the same trace."""
        return Tracer(self.builder, node, is_scalar)

    def viewed(self, forward: Change, backward: Change | None, in_order: bool = False) -> "Tracer":
        """A view. `backward` gives this tensor for a new value of the view; None forbids writes."""
        back = backward and self._on_nodes(backward)
        cell = View(self._shared(), self._on_nodes(forward), back, in_order)
        rank = cell.like().rank  # so a view that cannot be traced is refused at its own line
        return Tracer(self.builder, cell, self.is_scalar and not rank)

    def part(self, where: Slice) -> "Tracer":
        """The view that a slice takes."""
        base = Tracer(self.builder, self._shared())
        merged = self._on_nodes(lambda new: where.assigned(base, new))
        return Tracer(self.builder, Part(base._cell, where, self._on_nodes(where.of), merged))

    def is_part(self, base: "Tracer", where: Slice) -> bool:
        cell = self._cell
        return isinstance(cell, Part) and cell.base is base._cell and cell.where == where

    def is_view_of(self, base: "Tracer") -> bool:
        """Whether it is all of the memory of `base`, in the same order."""
        cell = self._cell
        return isinstance(cell, View) and cell.base is base._cell and cell.in_order

    def lock(self) -> None:
        """Refuse writes from now on, also through its views."""
        self._cell.locked = True

    def check_writable(self) -> None:
        if self.is_scalar or self._cell.read_only:
            what = "a scalar" if self.is_scalar else "a read-only view"
            raise InputError(f"{what} cannot be written into; write into np.copy of it")

    def write(self, value: "Tracer") -> None:
        node = value.node
        self._cell.write(lambda: node)

    def record(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> "Tracer":
        args, params = as_numbers(tuple(map(stacks.as_tensor, args))), as_numbers(params)
        for arg in args:
            self.builder.check_fresh(arg)
        args = tuple(self._in_place_of(op, a, args) if constants.is_array(a) else a for a in args)
        operands = [self._operand(op, arg) for arg in args]
        scalars = {
            position: constant_dtype(arg.dtype)
            for position, arg in enumerate(args)
            if isinstance(arg, np.ndarray | np.generic)
        }
        node = self.builder.add_typed(op, operands, params, scalars)
        return self.holding(node, op not in (WHERE, shifts.FULL_LIKE) and _no_axes(node.rank))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if any(isinstance(arg, stacks.Stack) for arg in args):
            return NotImplemented
        name = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
        if method == "reduce" and ufunc in COMBINE.values():
            return spelled(name, spellings.ufunc_fold(ufunc))(*args, **options)
        if method == "outer" and ufunc.nin == 2:
            return _with_tensors(self, name, products.ufunc_outer(ufunc), *args, **options)
        if method == "__call__" and ufunc in _UFUNCS:
            return _with_tensors(self, name, _UFUNCS[ufunc], *args, **options)
        if method == "accumulate" and ufunc in scans.ACCUMULATING:
            return spelled(name, partial(scans.accumulate, ufunc))(*args, **options)
        if method == "at":
            return index_writes.ufunc_at(ufunc, *args)
        if method != "__call__" or not (ufunc in MAPS or ufunc is np.matmul):
            untraceable(name)
        (target,) = options.pop("out", (None,))
        if ufunc is np.matmul and not options:
            result = spellings.matmul(*args)
        elif options:
            untraceable(f"the argument '{next(iter(options))}' of {name}")
        else:
            result = self.record(MAPS[ufunc], args, {})
        return result if target is None else writes.into(target, result, args[0])

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        if stacks.Stack in types:
            return NotImplemented
        name = f"np.{func.__name__}"
        if func in _ON_SIZES:
            return spelled(name, _ON_SIZES[func])(*args, **options)
        if func in _OF_TENSORS:
            return _with_tensors(self, name, _OF_TENSORS[func], *args, **options)
        if func not in _FUNCTIONS:
            untraceable(name, func.__name__)
        return _on_numbers(name, _FUNCTIONS[func], *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS_ON_SIZES:
            return partial(spelled(f".{name}()", _METHODS_ON_SIZES[name]), self)
        if name not in _METHODS:
            no_attribute(name, "a tensor")
        return partial(_on_numbers, f".{name}()", _METHODS[name], self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("builder", "is_scalar", "_cell"):
            untraceable(f"setting .{name} of a tensor")
        super().__setattr__(name, value)

    def __bool__(self) -> NoReturn:
        raise InputError("an operator cannot branch on a tensor's values; use np.where")

    __array__ = __float__ = __int__ = __complex__ = __index__ = __round__ = no_values

    def __copy__(self, *memo: Any) -> "Tracer":
        return self.holding(self.node, self.is_scalar)

    __deepcopy__ = __copy__

    def __getitem__(self, key: Any) -> Any:
        if index_arrays.has_arrays(key):
            return index_arrays.places(self, key).read()
        return views.indexed(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if constants.is_array(value) and np.size(value) != 1:
            value = constants.as_traced(self, value)
        index_writes.assign(self, key, as_numbers(stacks.as_tensor(value)))

    def __len__(self) -> int:
        if not self.ndim:
            raise InputError("a scalar has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"a {self._cell.like().dtype} tensor of {list(self.builder.shapes[self.like])}"

    def _shared(self) -> Cell:
        """The memory that its views share. A scalar's view is of a copy."""
        return Cell(self.node) if self.is_scalar else self._cell

    def _on_nodes(self, change: Change) -> Callable[[Node], Node]:
        return lambda node: change(self.holding(node)).node

    def _in_place_of(self, op: Primitive, given: Any, args: tuple[Any, ...]) -> Any:
        """A tensor for a constant array. The zeros that a sum starts from need no positions."""
        array = np.asarray(given)
        if np.any(array != array.flat[:1]) or array.shape != self.shape:
            return constants.operand(self, op, array, args)
        value = array.flat[0] if array.size else 0
        return shifts.full_like(self, value, constant_dtype(array.dtype))

    def _operand(self, op: Primitive, arg: Any) -> Node | Number:
        if isinstance(arg, Tracer):
            if arg.builder is not self.builder:
                raise InputError(f"{op.name} got a tensor that was kept from an earlier call")
            return arg.node
        if isinstance(arg, np.ndarray | np.generic) and arg.ndim == 0:
            arg = arg.item()
        if isinstance(arg, bool | int | float | complex):
            return arg if isinstance(arg, bool) else +arg  # a plain number, also of an IntEnum
        raise InputError(
            f"{op.name} got a {type(arg).__name__}; an operand is a tensor, an array or a number"
        )


@at_launch
def _no_axes(rank: int) -> bool:
    return rank == 0


def _on_numbers(name: str, spelling: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return spelled(name, spelling)(*as_numbers(args), **as_numbers(options))


def _with_tensors(
    like: Tracer, name: str, spelling: Callable[..., Any], /, *args: Any, **options: Any
) -> Any:
    """As `_on_numbers`, for a spelling that needs tensors in place of constant arrays."""
    takes_lists = name in ("np.einsum", "np.tensordot", "np.select", "np.polyval")
    traced = partial(constants.argument, like, takes_lists)
    given = {key: traced(each) for key, each in options.items()}
    return _on_numbers(name, spelling, *map(traced, args), **given)


def _filled_with(value: int, x: Tracer, dtype: Any = None, *, shape: Any = None) -> Any:
    return index_writes.filled(x, value, dtype, shape=shape)


def _unless_scalar(in_place: Callable[..., Any]) -> Callable[..., Any]:
    """For a scalar, Python then falls back from `s += y` on `s = s + y`."""
    return lambda x, other: NotImplemented if x.is_scalar else in_place(x, other)


for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split():  # noqa: SIM905
    setattr(Tracer, f"__i{_name}__", _unless_scalar(getattr(Tracer, f"__i{_name}__")))


def check_shapes(rule: Callable[..., None], *inputs: Any) -> None:
    """Call `rule` on the shapes of an operator's inputs; it raises InputError if they are wrong.

    It runs again for each call, so it keeps no guard.
    """
    if not all(isinstance(each, Tracer) and each.node.kind == "input" for each in inputs):
        rule(*map(np.shape, inputs))
        return
    inputs[0].builder.require(rule, tuple(each.node for each in inputs))


# What is both a function of numpy and a method of its arrays.
_SHARED: dict[str, Callable[..., Any]] = {
    **{name: spellings.fold(name) for name in FOLDS},
    **scans.METHODS,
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
    "dot": np.dot,
    "trace": formulas.trace,
    "view": bits.view,
    "copy": lambda x: x.__copy__(),
    **sorting.METHODS,
    "conj": lambda x: np.conjugate(x) if x.dtype.kind == "c" else x,
    "flatten": views.flatten,
    "transpose": lambda x, *axes: views.transpose(x, axes[0] if len(axes) == 1 else axes or None),
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): spelling for name, spelling in _SHARED.items()},
    **scans.FUNCTIONS,
    **sorting.FUNCTIONS,
    **ranks.QUANTILES,
    np.amax: _SHARED["max"],
    np.amin: _SHARED["min"],
    np.around: spellings.rounded,
    np.linalg.norm: spellings.norm,
    np.where: spellings.where,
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
    np.matrix_transpose: lambda x: x.mT,
    np.fft.fft: fft,
    np.fft.ifft: partial(fft, inverse=True),
    np.pad: shifts.pad,
    np.copy: lambda x: x.holding(x.node),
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
