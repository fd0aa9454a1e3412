"""The functions of Python and of its libraries that cannot run on run-time values as they are."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilecore.export.kernel import terms
from tilecore.export.kernel.staging.flow import Raised, nothing
from tilecore.export.kernel.staging.sequences import Sequences
from tilecore.export.kernel.staging.values import (
    MISSING,
    Generator,
    Maybe,
    Range,
    Runtime,
    Stopped,
    Visit,
    applied,
    as_float,
    is_float,
    is_number,
    on_terms,
    same,
    value_of,
)
from tilecore.values import arith, expr

Caller = Callable[[Any, list[Any], dict[str, Any]], Any]
_EXAMPLES = {"int": 0, "bool": False, "float": 0.0}


class Library:
    def __init__(self, staging: Sequences, call: Caller) -> None:
        self._staging, self._call = staging, call
        self.functions: dict[Any, Callable[..., Any]] = {
            min: functools.partial(self._extreme, min),
            max: functools.partial(self._extreme, max),
            any: lambda items: self._finds(items, True),
            all: lambda items: self._not(self._finds(items, False)),
            sum: lambda items, start=0: self._reduce(operator.add, items, start),
            int: _integer,
            operator.index: _integer,
            float: lambda x=0.0: as_float(x) if isinstance(x, Runtime) else float(x),
            bool: lambda x=False: value_of(staging.truth(x)),
            type: lambda x: type(_example(x)),
            isinstance: lambda x, kinds: isinstance(_example(x), kinds),
            len: staging.length,
            list: lambda items=(): staging.kept(items),
            tuple: lambda items=(): tuple(staging.collected(items)),
            range: _range,
            next: self._next,
            reversed: self._reversed,
            enumerate: self._enumerate,
            zip: self._zip,
            map: self._map,
            filter: self._filter,
            functools.reduce: self._reduce,
            itertools.chain: lambda *sources: self._chain(sources),
            itertools.product: self._product,
            np.ndindex: self._ndindex,
            math.isqrt: lambda x: applied(terms.ISQRT, x),
            math.prod: lambda items, start=1: self._reduce(operator.mul, items, start),
            # These would be staged rightly, but C++ reads better with them whole.
            arith.product: lambda sizes: self._reduce(operator.mul, sizes, 1),
            arith.ceil_div: lambda count, size: _rounded(terms.CEIL_DIV, count, size),
            arith.align_up: lambda count, unit: _rounded(terms.ALIGN_UP, count, unit),
            arith.offset_of: self._offset_of,
            arith.share: _share,
        }

    def _not(self, value: Any) -> Any:
        return value_of(expr.negation(self._staging.truth(value)))

    def _reduce(self, function: Any, items: Any, start: Any = MISSING) -> Any:
        staging = self._staging
        state = staging.cell(total=0 if start is MISSING else start, begun=start is not MISSING)

        def visit(item: Any) -> None:
            def combined() -> Any:
                pair = [staging.resolved(state["total"]), staging.resolved(item)]
                return self._call(function, pair, {})

            total = staging.branch(staging.truth(state["begun"]), combined, lambda: item)
            staging.changing(state).update(total=total, begun=True)

        staging.each(items, visit)
        if state["begun"] is False:
            raise ValueError("the sequence is empty")
        return state["total"]

    def _extreme(self, which: Any, *args: Any, key: Any = None, default: Any = MISSING) -> Any:
        staging, items = self._staging, args[0] if len(args) == 1 else args

        def better(a: Any, b: Any) -> Any:
            if key is None and is_number(a) and not is_float(a) and not is_float(b):
                return on_terms(expr.minimum if which is min else expr.maximum, a, b)
            x, y = (a, b) if key is None else (self._call(key, [each], {}) for each in (a, b))
            return staging.branch(staging.truth(y < x if which is min else y > x), *_arms(b, a))

        if default is MISSING:
            return self._reduce(better, items)
        found = staging.collected(items)
        return staging.branch(
            staging.truth(found), lambda: self._reduce(better, found), lambda: default
        )

    def _finds(self, items: Any, wanted: bool) -> Any:
        staging = self._staging
        state = staging.cell(found=False)

        def visit(item: Any) -> None:
            found = value_of(staging.truth(item)) if wanted else self._not(item)
            staging.changing(state)["found"] = found

        staging.each(items, visit, lambda: state["found"])
        return state["found"]

    def _next(self, items: Any, default: Any = MISSING) -> Any:
        staging = self._staging
        state = staging.cell(found=False, item=default)

        def visit(item: Any) -> None:
            staging.changing(state).update(found=True, item=item)

        staging.each(items, visit, lambda: state["found"])
        if state["item"] is MISSING:
            raise Raised("StopIteration")
        return state["item"]

    def _reversed(self, items: Any) -> Any:
        if isinstance(items, Range) and same(items.step, 1):
            return Range(items.stop - 1, items.start - 1, -1)
        return self._staging.fresh(self._staging.collected(items)[::-1])

    def _enumerate(self, items: Any, start: Any = 0) -> Any:
        staging = self._staging
        if not _is_lazy(items):
            return staging.fresh(list(zip(itertools.count(start), items)))

        def push(visit: Visit, stopped: Stopped) -> None:
            state = staging.cell(number=start)

            def numbered(item: Any) -> None:
                visit((state["number"], item))
                staging.changing(state)["number"] += 1

            staging.each(items, numbered, stopped)

        return staging.generator(push)

    def _zip(self, *sources: Any, strict: bool = False) -> Any:
        return self._staging.fresh(list(zip(*map(self._staging.listed, sources), strict=strict)))

    def _map(self, function: Any, *sources: Any) -> Generator:
        def push(visit: Visit, stopped: Stopped) -> None:
            def apply(item: Any) -> None:
                args = [item] if len(sources) == 1 else item
                visit(self._call(function, [*map(self._staging.resolved, args)], {}))

            items = sources[0] if len(sources) == 1 else self._zip(*sources)
            self._staging.each(items, apply, stopped)

        return self._staging.generator(push)

    def _filter(self, function: Any, items: Any) -> Generator:
        staging = self._staging

        def push(visit: Visit, stopped: Stopped) -> None:
            def offer(item: Any) -> None:
                test = self._call(function or bool, [staging.resolved(item)], {})
                staging.branch(staging.truth(test), lambda: visit(item), nothing)

            staging.each(items, offer, stopped)

        return staging.generator(push)

    def _chain(self, sources: Any) -> Generator:
        each = self._staging.each
        return self._staging.generator(
            lambda visit, stopped: each(sources, lambda x: each(x, visit, stopped), stopped)
        )

    def _product(self, *sources: Any, repeat: int = 1) -> Generator:
        staging = self._staging
        axes = [x if isinstance(x, Range) else staging.collected(x) for x in sources] * repeat

        def push(visit: Visit, stopped: Stopped, place: tuple[Any, ...] = ()) -> None:
            if len(place) == len(axes):
                return visit(place)
            return staging.each(
                axes[len(place)], lambda at: push(visit, stopped, (*place, at)), stopped
            )

        return staging.generator(push)

    def _ndindex(self, *sizes: Any) -> Generator:
        is_packed = len(sizes) == 1 and isinstance(sizes[0], tuple)
        return self._product(*map(_range, sizes[0] if is_packed else sizes))

    def _offset_of(self, position: Any, strides: Any) -> Any:
        staging = self._staging

        def add(total: Any, pair: tuple[Any, Any]) -> Any:
            axis, at = map(staging.resolved, pair)
            return total + at * staging.resolved(staging.item(strides, axis))

        return self._reduce(add, self._enumerate(position), 0)


def _arms(yes: Any, no: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
    return lambda: yes, lambda: no


def _is_lazy(items: Any) -> bool:
    if isinstance(items, list | tuple):
        return any(isinstance(each, Maybe) for each in items)
    return isinstance(items, Range | Generator)


def _example(value: Any) -> Any:
    return _EXAMPLES[terms.kind_of(value.term)] if isinstance(value, Runtime) else value


def _integer(value: Any = 0) -> Any:
    if not isinstance(value, Runtime):
        return int(value)
    return value if terms.kind_of(value.term) == "int" else applied(terms.TO_INT, value)


def _range(*bounds: Any) -> Any:
    if not any(isinstance(each, Runtime) for each in bounds):
        return range(*bounds)
    return Range(0, *bounds) if len(bounds) == 1 else Range(*bounds)


def _share(jobs: Any, workers: Any, worker: Any) -> tuple[Any, ...]:
    return tuple(applied(terms.SHARE_START, jobs, workers, at) for at in (worker, worker + 1))


def _rounded(op: expr.Op, count: Any, unit: Any) -> Any:
    if same(count, unit):
        return 1 if op is terms.CEIL_DIV else count
    return count if same(unit, 1) or same(count, 0) else applied(op, count, unit)
