"""Writing into a tensor: `x += y`, `out=x` and `x[key] = v`, by numpy's rules for each."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tilecore.graph.graph import Node, region
from tilecore.graph.maps import WHERE
from tilecore.graph.primitive import Symbolic
from tilecore.graph.structural import BROADCAST_LIKE
from tilecore.graph.trace import slices
from tilecore.graph.trace.promotion import constant_dtype
from tilecore.graph.trace.refusals import untraceable
from tilecore.values.dtypes import Array, is_inexact, kind_of
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape, broadcast
from tilecore.values.watched import at_launch

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer

_KINDS = ("bool", "int", "float", "complex")


def into(target: Any, result: "Tracer", first_operand: Any) -> Any:
    """A ufunc's `out`. It changes for everyone who holds it, and keeps its shape and dtype."""
    if isinstance(target, np.ndarray) and target is first_operand and target.base is None:
        return _into_constant(target, result)
    if not isinstance(target, Symbolic):
        result.builder.unfit = target
        untraceable("writing into an array")
    return _into_tensor(target, result)


def assign(x: "Tracer", key: Any, value: Any) -> None:
    """`x[key] = value`, for slices or a mask. It casts to any dtype."""
    x.check_writable()
    if isinstance(key, Symbolic):
        _assign_where(x, key, value)
        return
    index, added = slices.spelled_out(key, x.ndim)
    if added:
        assign(x[key], ..., value)
        return
    where = slices.slice_of(x, index)
    if not isinstance(value, Symbolic):
        x.write(where.assigned(x, _element(value, x, ...)))
    elif not cast("Tracer", value).is_part(
        x, where
    ):  # after `x[1:] += y`, it has already written through
        _fitting(value, where.of(x))
        x.write(where.assigned(x, value))


def _into_tensor(target: Any, result: "Tracer") -> Any:
    target.check_writable()
    _check_cast(result.node, target.node.dtype)
    if _fitting(result, target) != target.traced_shape:
        result = BROADCAST_LIKE(result, target)
    target.write(result.astype(target.node.dtype))
    return target


def _into_constant(target: Array, result: "Tracer") -> Any:
    """`total += y` now names the result. The array is stale, and must not pass as a constant."""
    dtype = constant_dtype(target.dtype)
    _check_cast(result.node, dtype)
    if target.shape != result.shape:
        raise _misfit(result.shape, target.shape)
    result.builder.overwritten.append(target)
    # So that what is computed from it is no longer of one value, and is refused too.
    target.flat[-1:] = np.nan if target.dtype.kind in "fcV" else ~target.flat[:1]
    return result.holding(result.astype(dtype).node)


def _assign_where(x: "Tracer", mask: Any, value: Any) -> None:
    if np.ndim(value) > x.ndim - mask.ndim:  # less is one row, for every place in the mask
        untraceable("writing several values through a mask", "mask")
    if mask.traced_shape != x.traced_shape[: mask.ndim]:
        shapes = f"{list(mask.traced_shape)} does not match a tensor of {list(x.traced_shape)}"
        raise InputError(f"a mask of {shapes}")
    if 0 < mask.ndim < x.ndim:  # a mask counts from the first axis, unlike broadcasting
        mask = np.expand_dims(mask, tuple(range(mask.ndim, x.ndim)))
    if not isinstance(value, Symbolic):
        value = _element(value, x, np.ones(1, bool))
    elif kind_of(x.node.dtype) == "int":
        value = _whole(value, x.node.dtype)
    x.write(WHERE(mask, value, x).astype(x.node.dtype))


def _whole(value: Any, dtype: str) -> Any:
    """Beside a float, the integers that stay would pass through float32."""
    return value.astype(dtype) if is_inexact(value.node.dtype) else value


def _element(value: Any, x: "Tracer", key: Any) -> Any:
    """A constant as an element of `x` takes it. numpy's rule depends on the kind of key."""
    x.builder.check_fresh(value)
    cell = np.empty(1, "float64" if kind_of(x.node.dtype) == "float" else x.dtype)
    cell[key] = value
    return cell.item()


def _fitting(value: Any, target: "Tracer") -> Shape:
    """The shape of `value`, which must broadcast to `target`."""
    return _inside(value.traced_shape, target.traced_shape)


@at_launch
def _inside(shape: Shape, room: Shape) -> Shape:
    if broadcast(shape, room) != room:
        raise InputError(f"a result of {list(shape)} cannot be written into {list(room)}")
    return shape


def _misfit(shape: Shape, room: Shape) -> InputError:
    return InputError(f"a result of {list(shape)} cannot be written into {list(room)}")


def _check_cast(result: Node, dtype: str) -> None:
    """numpy's rule "same_kind"."""
    lowers = _KINDS.index(kind_of(result.dtype)) > _KINDS.index(kind_of(dtype))
    if dtype.startswith("uint") and result.dtype.startswith("int"):
        # numpy's sum of unsigned integers is unsigned, where ours is int32.
        leaves, maps = region([result])
        lowers = not any(
            node.dtype == "int32" and node.operands[0].dtype.startswith("uint")
            for node in [*maps, *(each for leaf in leaves for each in leaf.operands)]
            if node.op.name == "cast"
        )
    if lowers:
        raise InputError(
            f"a result of {result.dtype} cannot be written into {dtype} in place; "
            "assign it to a new name, and use astype"
        )
