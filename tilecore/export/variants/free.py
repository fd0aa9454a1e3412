"""The attributes that a tiler takes at run time. The others are compiled in."""

from collections.abc import Sequence
from itertools import product

import attrs

from tilecore.engine.engine import Engine
from tilecore.export.samples import Call
from tilecore.graph.graph import Graph, Node
from tilecore.graph.structural import BROADCAST
from tilecore.values.errors import TilecoreError
from tilecore.values.frozen import FrozenMap

MOST_FLAGS = 3
Numbers = tuple[int, ...]


def as_list(value: object) -> Numbers:
    """An attribute that is None, a number or a list, as the list that C++ takes."""
    return () if value is None else value if isinstance(value, tuple) else (value,)


@attrs.frozen
class FreeAttributes:
    """A choice of what callers may vary. Whether a value is served rests on guards alone."""

    flags: tuple[str, ...] = ()
    target: str | None = None  # is the shape of a `broadcast_to`
    axes: str | None = None  # names the folded axes
    tuple_lengths: frozenset[int] = frozenset()  # of 0 and 1, those that `axes` spells as a tuple

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.flags, *self.lists)

    @property
    def lists(self) -> tuple[str, ...]:
        return tuple(name for name in (self.axes, self.target) if name)

    def spelled(self, name: str, numbers: Numbers) -> Numbers | int | None:
        """What a list in C++ stands for in Python."""
        if name == self.target or len(numbers) > 1 or len(numbers) in self.tuple_lengths:
            return numbers
        return numbers[0] if numbers else None

    def as_requested(self, call: Call) -> Call:
        """The call that a request with the same lists stands for."""
        lists = {name: self.spelled(name, as_list(call.attrs[name])) for name in self.lists}
        return attrs.evolve(call, attrs=FrozenMap(call.attrs | lists)) if lists else call


def free_attributes(engine: Engine, calls: Sequence[Call]) -> FreeAttributes:
    call = calls[0]
    graph, defaults = call.pose(engine).graph, call.op.defaults
    flags = tuple(name for name in defaults if type(defaults[name]) is bool)[:MOST_FLAGS]
    if _first_fold(graph) is None:
        shapes = [node.params["shape"] for node in graph.nodes if node.op is BROADCAST]
        named = (name for name, value in call.attrs.items() if as_list(value) in shapes)
        return FreeAttributes(flags, None if graph.anchors else next(named, None))
    for name, as_tuple in product(defaults, (True, False)):
        folded = [_folded_with(engine, call, name, (x,) if as_tuple else x) for x in (1, 3)]
        if folded in ([(1,), (3,)], [(1, 2, 3, 4), (3, 4)]):
            given = [each.attrs[name] for each in calls]
            empty, absent = (_folded_with(engine, call, name, x) for x in ((), None))
            lengths = {0} if () in given and None not in given and empty != absent else set()
            if as_tuple and not any(type(each) is int for each in given):
                lengths.add(1)
            return FreeAttributes(flags, None, name, frozenset(lengths))
    return FreeAttributes(flags)


def _folded_with(engine: Engine, call: Call, name: str, value: object) -> Numbers:
    """The first fold's axes at rank 5, if an attribute has this value."""
    changed = call.with_shapes(((2,) * 5,) * len(call.shapes), attrs=call.attrs | {name: value})
    try:
        fold = _first_fold(changed.pose(engine).graph)
    except TilecoreError:
        return ()
    return as_list(fold and fold.params.get("axes", fold.params.get("axis")))


def _first_fold(graph: Graph) -> Node | None:
    """A primitive that works along one `axis`, such as a scan, counts as a fold here."""
    along = (x for x in graph.anchors if x.kind == "fold" or type(x.params.get("axis")) is int)
    return next(along, None)
