"""The rewrite of attention that is written as two products and a softmax."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tilecore.operators.attention import attention
from tilecore.plugin import FLOATS, Array, Node, Rewrite, Site, itemsize, promote

_HIDING = -1e4  # a score of this or less stands for minus infinity


class Step(NamedTuple):
    """What is done to the scores: "scale", "add", "keep" or "hide" by `value`, or "tanh"."""

    kind: str
    value: Any
    fill: float = 0


def _is(node: Any, *names: str) -> bool:
    return isinstance(node, Node) and node.op.name in names


def _uncast(node: Any) -> Any:
    while _is(node, "cast") and {node.dtype, node.operands[0].dtype} <= {*FLOATS}:
        node = node.operands[0]
    return node


def _row_fold(node: Any, name: str) -> Any:
    """The operand, if this folds the last axis and keeps it."""
    node = _uncast(node)
    if _is(node, name) and node.params["keepdims"] and node.params["axes"] == (node.rank - 1,):
        return _uncast(node.operands[0])
    return None


def _quotient(node: Any) -> tuple[Any, Any]:
    """The dividend and the divisor, also of a product with a reciprocal."""
    node = _uncast(node)
    if _is(node, "divide"):
        return node.args[0], node.args[1]
    for a, b in (node.args, node.args[::-1]) if _is(node, "multiply") else ():
        if _is(b, "reciprocal") or (_is(b, "divide") and b.args[0] == 1):
            return a, b.args[-1]
    return None, None


def _softmax_of(weights: Any, total: Any) -> Any:
    """The scores, if `weights / total` is their softmax."""
    weights = _uncast(weights)
    if not _is(weights, "exp") or _row_fold(total, "sum") is not weights:
        return None
    return _unshifted(_uncast(weights.args[0]))


def _unshifted(node: Any) -> Any:
    if _is(node, "subtract") and _row_fold(node.args[1], "max") is _uncast(node.args[0]):
        return node.args[0]
    return node


def _scores_of(weights: Any) -> Any:
    """Likewise for a softmax as a quotient, or as `exp(s - log(sum(exp(s))))`."""
    if not _is(_uncast(weights), "exp"):
        return _softmax_of(*_quotient(weights))
    logs = _uncast(_uncast(weights).args[0])
    if not _is(logs, "subtract") or not _is(logs.args[1], "log"):
        return None
    terms = _row_fold(logs.args[1].args[0], "sum")
    return _unshifted(logs.args[0]) if _is(terms, "exp") and terms.args[0] is logs.args[0] else None


def _with_sinks(site: Site, weights: Any) -> tuple[Any, Any]:
    """The scores and the sinks, if the weights are a softmax with one more key, less that key."""
    weights = _uncast(weights)
    if _is(weights, "crop", "strided") and _is(
        joined := _uncast(_scores_of(weights.operands[0])), "concatenate"
    ):
        view, shape = site.loops(weights), site.shape(weights)
        is_start = list(view.axes) == [((n, at, 1),) * (n > 1) for at, n in enumerate(shape)]
        shapes = [site.shape(each) for each in joined.operands]
        if is_start and view.base is weights.operands[0] and not any(view.start):
            return joined.operands if shapes == [shape, (*shape[:-1], 1)] else (None, None)
    terms, total = map(_uncast, _quotient(weights))
    if (
        _is(terms, "exp")
        and _is(total, "add")
        and _is(shifted := _uncast(terms.args[0]), "subtract")
    ):
        for one, other in (total.args, total.args[::-1]):
            sink: Any = _uncast(_uncast(other).args[0]) if _is(_uncast(other), "exp") else None
            if (
                _row_fold(one, "sum") is terms
                and _is(sink, "subtract")
                and sink.args[1] is shifted.args[1]
            ):
                parts = sink.args  # any shift cancels, if it is one number for each row
                if all(
                    isinstance(x, Node) and site.tensor(x).shape[-1:] in ((), (1,)) for x in parts
                ):
                    return shifted.args[0], parts[0]
    return None, None


def _steps(node: Any, depth: int = 8) -> tuple[Node, list[Step]] | None:
    """The product that the scores come from, and what is done to it in turn."""
    node = _uncast(node)
    if _is(node, "matmul"):
        return node, []
    for source, step in _readings(node) if isinstance(node, Node) and depth else ():
        if found := _steps(source, depth - 1):
            return found[0], [*found[1], step]
    return None


def _readings(node: Node) -> Iterator[tuple[Any, Step]]:
    name, args = node.op.name, node.args
    if name in ("add", "multiply"):
        for source, other in (args, args[::-1]):
            yield source, Step("add" if name == "add" else "scale", other)
    elif name == "tanh":
        yield args[0], Step(name, None)
    elif name in ("subtract", "divide"):
        yield args[0], Step(name, args[1])
    elif name == "where" and isinstance(args[0], Node):
        for kind, source, fill in (("keep", args[1], args[2]), ("hide", args[2], args[1])):
            if _is(_uncast(fill), "full_like"):
                fill = _uncast(fill).params["value"]
            if isinstance(fill, int | float) and fill <= _HIDING:
                yield source, Step(kind, args[0], fill)


def _conjuncts(step: Step) -> Iterator[Step]:
    """A step for each of the masks that were joined into one."""
    word = "and" if step.kind == "keep" else "or"
    joins = _is(step.value, f"logical_{word}", f"bitwise_{word}") and step.value.dtype == "bool"
    if step.fill == -math.inf and joins and len(step.value.operands) == 2:
        for mask in step.value.operands:
            yield from _conjuncts(step._replace(value=mask))
    else:
        yield step


def _band(site: Site, step: Step, queries: Any, keys: Any) -> tuple[int, int, bool] | None:
    """The first and last diagonal that a constant mask keeps, and whether it hides by infinity."""
    is_mask = step.kind in ("keep", "hide", "add") and isinstance(step.value, Node)
    values = site.constant(step.value) if is_mask else None
    if values is None or values.shape[-2:] != (queries, keys) or not values.size:
        return None
    first: Array = values[(0,) * (values.ndim - 2)]
    if not np.all(values == first) or not np.all(first[1:, 1:] == first[:-1, :-1]):
        return None
    line = np.concatenate([first[:0:-1, 0], first[0]]).astype(float)
    seen = np.flatnonzero(line if step.kind == "keep" else line == 0)
    fill = line[line != 0].max(initial=-math.inf) if step.kind == "add" else step.fill
    if not len(seen) or len(seen) != np.ptp(seen) + 1:
        return None
    low, high = (int(at) - (len(first) - 1) for at in (seen[0], seen[-1]))
    return (low, high, fill == -math.inf) if fill <= _HIDING else None


class Scores:
    """`q @ k * scale + bias`, where the masks and the band of diagonals leave them visible."""

    def __init__(self, site: Site, q: Any, keys: Any, steps: Sequence[Step]) -> None:
        self.q, self.scale = q, 1.0
        self.bias: Any = None
        self._cap: float | None = None
        self.masks: list[Any] = []
        self.is_possible, self.shifted = True, False
        self._site, self._size = site, (q.shape[-2], keys)
        self._band: tuple[int, int] | None = None
        steps = [each for step in steps for each in _conjuncts(step)]
        bands = [_band(site, step, *self._size) for step in steps]
        is_alone = sum(step.kind not in ("scale", "divide", "tanh") for step in steps) == 1
        # A finite fill is the score itself of a query that sees no key, so it goes into the bias.
        self.fills = not (is_alone and any(bands) and self._leaves_keys(next(filter(None, bands))))
        self.fills &= any(-math.inf < step.fill < 0 for step in steps)
        for step, band in zip(steps, bands):
            if band and not self.fills and (band[2] or (is_alone and self._leaves_keys(band))):
                low, high = self._band or band[:2]
                self._band = max(low, band[0]), min(high, band[1])
            else:
                self._take(step)
        if self.fills:
            visible = reduce(np.logical_and, self.masks)
            sees = visible.any(-1, keepdims=True) if visible.ndim else visible
            self.q, self.masks = np.where(sees, self.q, 0), []

    def options(self) -> dict[str, Any]:
        queries, keys = self._size
        options: dict[str, Any] = {"scale": self.scale, "softcap": self._cap}
        if self._band:
            (low, high), shift = self._band, int(keys - queries)
            before = shift - low if low > 1 - queries else None
            after = high - shift if high < keys - 1 else None
            is_causal = (before, after) == (None, 0)
            options |= {"causal": True} if is_causal else {"window": (before, after)}
        may_be_blind = self.masks or self.bias is not None
        if may_be_blind or (self._band and not self._leaves_keys(self._band)):
            options["blind"] = "nan"
        return options

    def _leaves_keys(self, band: Sequence[int]) -> bool:
        return bool(
            band[0] <= band[1] and band[1] >= 0 and band[0] <= self._size[1] - self._size[0]
        )

    def _take(self, step: Step) -> None:
        is_tensor = isinstance(step.value, Node)
        value = self._site.tensor(step.value) if is_tensor else step.value
        is_first = self.bias is None and not (self.masks or self._band or self._cap)
        if step.kind == "tanh":
            self.is_possible &= is_first and not self.shifted
            self._cap = 1.0
        elif step.kind in ("keep", "hide"):
            self.masks.append(value.astype(bool) if step.kind == "keep" else np.logical_not(value))
            if self.fills:
                kept = np.float32(0) if self.bias is None else self.bias.astype("float32")
                self.bias = np.where(self.masks[-1], kept, step.fill)
        elif step.kind in ("add", "subtract"):
            self.shifted |= not is_tensor  # a number changes no plain softmax
            if is_tensor:
                value = value if value.dtype.name in FLOATS else value.astype("float32")
                value = -value if step.kind == "subtract" else value
                self.bias = value if self.bias is None else self.bias + value
        elif is_tensor:
            self.is_possible &= is_first and value.shape[-1:] in ((), (1,))
            if self.is_possible:
                scaled = self.q * value if step.kind == "scale" else self.q / value
                self.q = scaled.astype(self.q.dtype)
        elif 2.0**-60 < value < 2.0**60:
            factor = value if step.kind == "scale" else 1 / value
            self.scale *= factor
            self._cap = self._cap and self._cap * factor
            self.is_possible &= 2.0**-60 < (self._cap or 1) < 2.0**60
            self.bias = None if self.bias is None else self.bias * factor
        else:
            self.is_possible = False


def _with_heads(x: Any, batch: Sequence[Any], shared: bool = False) -> Any:
    """With two axes for those of `batch`. `shared` ones may lack its last axes, as k and v do."""
    x = x[(None,) * (max(4, len(batch) + 2) - x.ndim)]
    batch = [*[1] * (x.ndim - 2 - len(batch)), *batch]
    for axis in reversed(range(1, len(batch))) if shared else ():
        if x.shape[axis] != 1:
            break
        batch[axis] = 1
    if list(x.shape[:-2]) != batch:
        x = np.broadcast_to(x, (*batch, *x.shape[-2:]))
    if x.ndim == 4:
        return x
    heads = math.prod(batch[1:])
    if _is_sequence_first(x):
        return (
            np.moveaxis(x, -2, 1).reshape(batch[0], x.shape[-2], heads, x.shape[-1]).swapaxes(1, 2)
        )
    return x.reshape(batch[0], heads, *x.shape[-2:])


def _is_sequence_first(x: Any) -> bool:
    """Its axes of heads lie behind the sequence in memory, so only there can a view join them."""
    order = (0, *range(2, x.ndim - 1), 1, x.ndim - 1)
    return x.ndim > 4 and _is(x.node, "transpose") and x.node.params["axes"] == order


def _beside_scores(x: Any, batch: Sequence[Any]) -> Any:
    if x is None or len(batch) <= 2 or x.ndim <= 2:
        return x
    x = x[(None,) * (len(batch) + 2 - x.ndim)]
    if all(size == 1 for size in x.shape[1:-2]):
        return x.reshape(x.shape[0], 1, *x.shape[-2:])
    return _with_heads(x, [x.shape[0], *batch[1:]])


def _with_second_product(
    site: Site, q: Any, k: Any, product: Node, steps: list[Step]
) -> tuple[Any, Any, list[Step]]:
    """`q @ k + r @ p` is one product of joined heads. That pays unless the queries are few."""
    other: Any = _uncast(steps[0].value) if steps and steps[0].kind == "add" else None
    if (
        not _is(other, "matmul")
        or not site.alone_needs(other)
        or min(x.rank for x in other.operands) < 2
    ):
        return q, k, steps
    r, p = map(site.tensor, other.operands)
    scores = site.tensor(product)
    if r.dtype != q.dtype or p.dtype != k.dtype or site.tensor(other).shape != scores.shape:
        return q, k, steps
    if scores.size <= k.size + p.size:
        return q, k, steps

    def joined(*parts: Any) -> Any:
        lead = np.broadcast_shapes(*(x.shape[:-1] for x in parts))
        return np.concatenate([np.broadcast_to(x, (*lead, x.shape[-1])) for x in parts], -1)

    return joined(q, r), joined(k.mT, p.mT).mT, steps[1:]


def _as_attention(site: Site) -> Any:
    """`softmax(s) @ v`, or `exp(s) @ v` divided by the sum afterwards."""
    second, total = (site.node, None) if _is(site.node, "matmul") else _quotient(site.node)
    if not _is(second := _uncast(second), "matmul"):
        return None
    weights, values = second.operands
    source, sinks = _softmax_of(weights, total) if total else _scores_of(weights), None
    if source is None and total is None:
        source, sinks = _with_sinks(site, weights)
    found = _steps(source)
    if found is None or not site.alone_needs(found[0]):
        return None
    factors = [*found[0].operands, values]
    if any(each.rank < 2 or each.dtype not in FLOATS for each in factors):
        return None
    # The cube rounds the weights to the factors' dtype, so that is 16 bits only where numpy rounds.
    if min(itemsize(found[0].dtype), itemsize(weights.dtype)) == 2:
        factors = [x if itemsize(_uncast(x).dtype) > 2 else _uncast(x) for x in factors]
    dtype = promote(*(each.dtype for each in factors))
    q, k, v = (site.tensor(each).astype(dtype) for each in factors)
    result = site.tensor(site.node)
    if site.tensor(weights).shape[-2:] != (q.shape[-2], k.shape[-1]) or not (k.size and q.size):
        return None
    q, k, steps = _with_second_product(site, q, k, *found)
    scores, batch = Scores(site, q, k.shape[-1], steps), result.shape[:-2]
    options = scores.options()
    if not scores.is_possible or (
        sinks and (scores.shifted or scores.fills or sinks.dtype not in FLOATS)
    ):
        return None
    if sinks:
        options |= {"blind": "zero", "sinks": _beside_scores(site.tensor(sinks), batch)}
    mask = reduce(np.logical_and, scores.masks) if scores.masks else None
    pair = [_with_heads(x, batch, shared=True) for x in (k.mT, v)]
    if pair[0].shape[1] != pair[1].shape[1]:
        pair = [_with_heads(x, batch) for x in (k.mT, v)]
    extras = (_beside_scores(x, batch) for x in (mask, scores.bias))
    y = attention(_with_heads(scores.q, batch), pair[0], pair[1], *extras, **options)
    if _is_sequence_first(q):
        y = y.swapaxes(1, 2).reshape(batch[0], q.shape[-2], *batch[1:], y.shape[-1])
        y = np.moveaxis(y, 1, -2)
    return y.reshape(result.shape).astype(result.dtype)


REWRITES = (Rewrite("attention", ("matmul", "divide", "multiply"), _as_attention),)
