"""The operations that graphs are made of."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Literal

import attrs

from tilecore.values.dtypes import Array
from tilecore.values.shapes import Shape


@attrs.frozen
class Spec:
    """A tensor without its values."""

    shape: Shape
    dtype: str


@attrs.frozen
class Bounded:
    """A reference value, and how far a correct kernel's may lie from it (None: not at all)."""

    value: Array
    error: Array | None
    dtype: str


# How `check` has primitives computed while it calls an operator's function on arrays.
ON_ARRAYS: ContextVar[Callable[..., Any] | None] = ContextVar("on_arrays", default=None)


class Symbolic:
    """What a primitive looks for in its arguments: something that records it instead."""

    def record(self, op: "Primitive", args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        raise NotImplementedError


@attrs.frozen(eq=False, repr=False)
class Primitive:
    """One operation. Called on arrays it is `reference`; called on tracers it adds a node.

    Positional arguments are tensors (None for an absent one, which is dropped), and keywords are
    parameters, which each of the functions below also receives.

    reference: computes the result; `check` calls it on float64.
    shape: maps operand shapes to the result's, raising InputError if they are wrong. Without it
        the primitive is elementwise: it broadcasts, takes numbers too, and fuses like a ufunc.
    dtype: maps operand dtypes to the result's. The default promotes them.
    takes: what the operands of an elementwise primitive or a fold are converted to.
    rounding: how errors pass through a primitive that is not elementwise. "sum" suits sums of
        products of the float operands, and "select" one that only moves or picks elements.
        A function gets the result and each operand as a `Bounded`, and returns the bound.
    exact: small integers give an exact result, so `check` can compare without tolerance.
    reads_all: every element of every operand matters, so `audit` expects all to be loaded.
    cost: vector instructions for one elementwise application.
    products: maps operand shapes to the multiplications that no kernel can avoid, for `bound_us`.
    picks: maps operand shapes to the position of an operand that is read where indices point,
        and the elements that they pick. `bound_us` counts no more of it than that.
    sample: gets a random generator and each operand's `Spec`, and makes valid operands (None for
        any) where random ones would not do. `check` uses those that are inputs of the operator.
    reads: maps operand shapes to how many elements of each the result depends on, at least,
        where that is not all. `bound_us` counts them.
    shares: gives the positions of some operands and an axis, along which they may together be
        shorter, so that each element serves a run. A `repeat` of them is then left out.
    ascendc: how a generated kernel computes an elementwise primitive in float32: calls of Ascend C
        with semicolons between them, as in "Erf(y, a, tmp, n)". `$name` stands for a parameter.
    """

    name: str
    reference: Callable[..., Any]
    shape: Callable[..., Shape] | None = None
    dtype: Callable[..., str] | None = None
    takes: Literal["any", "float", "bool"] = "any"
    rounding: Literal["sum", "select"] | Callable[..., Array] = "sum"
    exact: bool = False
    reads_all: bool = False
    cost: float = 1.0
    products: Callable[..., int] | None = None
    picks: Callable[..., tuple[int, int]] | None = None
    sample: Callable[..., Sequence[Array | None]] | None = None
    ascendc: str | None = None
    shares: Callable[..., tuple[Sequence[int], int]] | None = None
    reads: Callable[..., Sequence[int]] | None = None

    def __call__(self, *args: Any, **params: Any) -> Any:
        present = tuple(arg for arg in args if arg is not None)
        for arg in present:
            if isinstance(arg, Symbolic):
                return arg.record(self, present, params)
        if on_arrays := ON_ARRAYS.get():
            return on_arrays(self, present, params)
        return self.reference(*present, **params)

    def __repr__(self) -> str:
        return f"Primitive({self.name})"
