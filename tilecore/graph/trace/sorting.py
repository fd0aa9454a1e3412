"""numpy's sorts, and the views of them that need only their first or last results."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecore.graph.graph import Node
from tilecore.graph.maps import MAPS
from tilecore.graph.primitive import Primitive
from tilecore.graph.shifts import CROP
from tilecore.graph.sizes import step_along
from tilecore.graph.sorting import ARGSORT, SORT
from tilecore.graph.structural import STRIDED
from tilecore.graph.trace.constants import together
from tilecore.graph.trace.refusals import untraceable
from tilecore.graph.trace.scans import one_axis
from tilecore.values.errors import InputError
from tilecore.values.shapes import whole_number

if TYPE_CHECKING:
    from tilecore.graph.trace.builder import Builder
    from tilecore.graph.trace.tracer import Tracer

_KINDS = (None, "quicksort", "heapsort", "mergesort", "stable")


def sort(a: "Tracer", axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(SORT, a, axis, kind)


def argsort(a: "Tracer", axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(ARGSORT, a, axis, kind, stable=bool(stable) or kind in ("stable", "mergesort"))


def _sorted(op: Primitive, x: "Tracer", axis: Any, kind: Any, **params: bool) -> Any:
    if kind not in _KINDS:
        raise InputError(f"the kind of a sort is one of {', '.join(_KINDS[1:])}, not {kind!r}")
    if x.dtype.kind == "c":
        untraceable(f"np.{op.name} of complex numbers")
    x, axis = one_axis(x, axis)
    return op(x, axis=axis, descending=False, kept=0, **params)


def _sort_in_place(a: "Tracer", *args: Any, **options: Any) -> None:
    a[...] = sort(a, *args, **options)


def _partition(sorted_by: Callable[..., Any]) -> Callable[..., Any]:
    """A sort is one of the orders that a partition may give."""

    def partition(a: "Tracer", kth: Any, axis: Any = -1, kind: str = "introselect") -> Any:
        size = a.size if axis is None else a.shape[one_axis(a, axis)[1]]
        for each in kth if np.iterable(kth) else [kth]:
            if not -size <= whole_number(each, "kth") < size:
                raise InputError(f"kth is {each}, but the axis has {size} elements")
        a.builder.partitions = True
        return sorted_by(a, axis)

    return partition


def lexsort(keys: Any, axis: int = -1) -> Any:
    """A stable sort by each key in turn."""
    first, *others = together(keys)
    order = argsort(first, axis, stable=True)
    for key in others:
        further = np.argsort(np.take_along_axis(key, order, axis), axis, stable=True)
        order = np.take_along_axis(order, further, axis)
    return order


def in_own_order(x: Any, order: Any, axis: Any) -> Any:
    """`np.take_along_axis` as a sort, if `order` sorts `x` or `-x` along the axis. Else None."""
    if not (hasattr(x, "node") and hasattr(order, "node")) or order.node.op is not ARGSORT:
        return None
    (key,), params = order.node.operands, dict(order.node.params)
    is_negated = key.op is MAPS[np.negative] and key.operands == (x.node,)
    if axis not in (params["axis"], params["axis"] - x.ndim) or not (key is x.node or is_negated):
        return None
    del params["stable"]
    values = SORT(x.holding(key), **params)
    return -values if is_negated else values


def as_slice(x: "Tracer", indices: Any, axis: int) -> slice | None:
    """Constant indices into a sort as a slice, if they are neighbours, as `np.arange(k)` is."""
    if x.node.op not in (SORT, ARGSORT) or not isinstance(indices, np.ndarray | range):
        return None
    places = np.asarray(indices)
    if places.ndim != 1 or places.dtype.kind != "i" or not places.size:
        return None
    first, stop = int(places[0]), int(places[-1]) + 1
    if np.any(np.diff(places) != 1) or first < 0 < stop or x.shape[axis] < max(stop, -first):
        return None
    return slice(first, stop or None)


def narrowed(builder: "Builder", op: Primitive, node: Node, view: Mapping[str, Any]) -> Node | None:
    """This view of a sort, from a sort that starts at the nearer end and keeps no more than it."""
    axis, guards, frame = node.params["axis"], builder.sizes.guards, builder.sizes.shape(node)
    same = tuple(step_along(node.rank, each) for each in range(node.rank))
    if op is CROP:
        start, steps = [before for before, _ in view["widths"]], same
        shape = tuple(size - sum(pair) for size, pair in zip(frame, view["widths"]))
    else:
        start, steps, shape = list(view["start"]), view["steps"], view["shape"]
    moves = [(step[axis], count) for step, count in zip(steps, shape) if step[axis] != 0]
    step, count = moves[0] if moves else (0, 1)
    if len(moves) > 1 or not isinstance(step, int) or 0 in frame:
        return None
    ends = [start[axis], start[axis] + step * (count - 1)][:: -1 if step < 0 else 1]
    head, tail = guards.simplest(ends[1] + 1), guards.simplest(frame[axis] - ends[0])
    choices = [(n, flips) for n, flips in ((head, False), (tail, True)) if isinstance(n, int)]
    kept, flips = min(choices, default=(0, False))
    if node.params["kept"] or kept < 1 or not guards.less(kept, frame[axis]):
        if node.params["kept"] or step >= 0:
            return None
        kept, flips = 0, True
    if not all(guards.less(0, size) for size in shape):
        return None
    if flips:
        start[axis] = guards.simplest(frame[axis] - 1 - start[axis])
        steps = tuple((*row[:axis], -row[axis], *row[axis + 1 :]) for row in steps)
    changes = {"kept": kept, "descending": node.params["descending"] != flips}
    new = builder.add(node.op, node.args, {**node.params, **changes})
    if (tuple(map(guards.simplest, shape)), steps) == (builder.sizes.shape(new), same):
        return new
    return builder.add(STRIDED, [new], {"shape": shape, "start": start, "steps": steps})


METHODS: dict[str, Callable[..., Any]] = {"argsort": argsort, "sort": _sort_in_place}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.argsort: argsort,
    np.sort: sort,
    np.argpartition: _partition(argsort),
    np.partition: _partition(sort),
    np.lexsort: lexsort,
}
