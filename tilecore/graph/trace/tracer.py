"""The stand-in for an array that turns a numpy function into a graph."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilecore.graph import shifts
from tilecore.graph.graph import Node, Number
from tilecore.graph.maps import MAPS, WHERE
from tilecore.graph.primitive import Primitive, Symbolic
from tilecore.graph.size import Size, as_numbers
from tilecore.graph.trace import (
    constants,
    dispatch,
    index_arrays,
    index_writes,
    masked,
    masked_keys,
    stacks,
    views,
)
from tilecore.graph.trace.aliasing import Cell, Part, View
from tilecore.graph.trace.builder import Builder
from tilecore.graph.trace.promotion import constant_dtype
from tilecore.graph.trace.refusals import no_values, untraceable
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
        by_size = op is MAPS[np.divide] and args[0] is self and type(args[1]) is Size
        if by_size and (mean := self.builder.mean_for(self.node, args[1])):
            return self.holding(mean, _no_axes(mean.rank))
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
        if method == "at" and masked_keys.is_masked(args[1]):
            return masked_keys.ufunc_at(ufunc, *args)
        if method == "at" and isinstance(args[-1], masked.Masked):
            args[-1].refuse("moving")
        if any(isinstance(arg, stacks.Stack | masked.Masked) for arg in args):
            return NotImplemented
        return dispatch.call_ufunc(self, ufunc, method, args, options)

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        if stacks.Stack in types or masked.Masked in types:
            return NotImplemented
        return dispatch.call_function(self, func, args, options)

    def __getattr__(self, name: str) -> Any:
        return dispatch.attribute(self, name)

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
        key = stacks.as_tensor(key)
        if masked_keys.is_masked(key):
            return masked_keys.read(self, key)
        if (mask := masked.mask_of(key)) is not None:
            return masked.picked(self, mask)
        if index_arrays.has_moving_slices(key):
            arrays = index_arrays.with_arrays_for_slices(self, key)
            return self.viewed(lambda base: base[arrays], None)
        if index_arrays.has_arrays(key):
            return index_arrays.places(self, key).read()
        return views.indexed(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        key = stacks.as_tensor(key)
        if masked_keys.is_masked(key):
            masked_keys.write(self, key, as_numbers(stacks.as_tensor(value)))
            return
        if index_arrays.has_moving_slices(key):
            key = index_arrays.with_arrays_for_slices(self, key)
        if (mask := masked.mask_of(key)) is None and not getattr(value, "ndim", 0):
            mask = masked.spread_mask(self, key)
        key = key if mask is None else mask
        if isinstance(value, masked.Masked):
            value.put_back(self, key)
            return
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
