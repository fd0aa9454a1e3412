"""Which of an operator's attributes a generated tiler takes at run time, and what follows."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.export import launch
from tilecore.export.samples import Call
from tilecore.graph.graph import Graph, Node
from tilecore.graph.structural import BROADCAST
from tilecore.values import limits
from tilecore.values.errors import TilecoreError
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape

MOST_FLAGS = 3
MOST_SINGLES = 10  # inputs for which every choice of one-element inputs is tried
_POOL = 3000
_FEW_INPUTS = 3  # for up to so many, the pool has every choice of ranks up to 4
_RANKS = (*range(limits.RANK + 1), *[*range(6)] * 6)  # low ones are likelier
EVERY_RANK = len(_RANKS)


@attrs.frozen
class Structure:
    """A call without its sizes."""

    ranks: tuple[int, ...]
    singles: tuple[bool, ...]
    attrs: FrozenMap[Any]

    def shapes(self, size: int) -> tuple[Shape, ...]:
        pairs = zip(self.ranks, self.singles)
        return tuple((1 if single else size,) * rank for rank, single in pairs)

    def candidates(self, known: tuple[Shape, ...]) -> Iterator[tuple[Shape, ...]]:
        """Shapes with this structure. Some come from `known`, which the operator takes."""
        yield self.shapes(2)
        yield self.shapes(2 ** min(7, 48 // max(1, *self.ranks)))
        if self.ranks != tuple(map(len, known)):
            return
        gone = {size for shape, single in zip(known, self.singles) if single for size in shape}
        for ones in (set(), gone):
            shapes = tuple(
                tuple(1 if single or size in ones else size for size in shape)
                for shape, single in zip(known, self.singles)
            )
            if self.singles == tuple(set(shape) <= {1} for shape in shapes):
                yield shapes


@attrs.frozen
class Quantity:
    """Something that both Python and C++ can compute: a function of the traits, or a flag."""

    function: Callable[..., Any] | None
    arguments: tuple[Any, ...] = ()

    def of(self, traits: launch.Traits, values: Mapping[str, Any]) -> Any:
        if self.function is None:
            return values[self.arguments[0]]
        found = self.function(traits, *self.arguments)
        return tuple(found) if isinstance(found, list) else found

    def count(self, inputs: int) -> int:
        """How many values it can have, as a key."""
        if self.function is None or self.function.__annotations__["return"] is bool:
            return 2
        if self.function is launch.rank_up_to:
            return int(self.arguments[1]) + 1
        counts: dict[Any, int] = {
            launch.single_mask: 2**inputs,
            launch.axes_given: 3,
            launch.folded_mask: 2**limits.RANK,
        }
        return counts.get(self.function, limits.RANK + 1)


def as_list(value: Any) -> tuple[Any, ...]:
    """An attribute that is None, a number or a list, as the list that C++ takes."""
    return () if value is None else value if isinstance(value, tuple) else (value,)


@attrs.frozen
class Freedom:
    """The attributes that may vary. Nothing rests on these guesses until probes confirm them."""

    flags: tuple[str, ...] = ()
    target: str | None = None  # is the shape of a `broadcast_to`
    axes: str | None = None  # names the folded axes
    as_tuple: bool = False  # it takes one axis as a list
    onward: bool = False  # one axis means those after it too
    usual_axes: tuple[int, ...] = ()  # where no attribute names them
    folded_inputs: tuple[str, ...] = ()  # those that reach the first fold

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.flags, *self.lists)

    @property
    def lists(self) -> tuple[str, ...]:
        return tuple(name for name in (self.axes, self.target) if name)

    def positions(self, call: Call) -> list[int]:
        """Where the folded inputs are among those that are present."""
        present = [name for name, shape in zip(call.op.inputs, call.inputs) if shape is not None]
        return [at for at, name in enumerate(present) if name in self.folded_inputs]

    def traits(
        self, call: Call, shapes: Sequence[Shape], values: Mapping[str, Any]
    ) -> launch.Traits:
        axes = as_list(values[self.axes]) if self.axes else self.usual_axes
        return launch.traits_of(shapes, self.positions(call), axes, self.onward)

    def rules(self, inputs: int) -> list[Quantity]:
        """What a fact may be equal to."""
        plain = [launch.input_ranks, launch.single_inputs, launch.widest_rank]
        if self.folded_inputs:
            plain += [launch.folded_axes, launch.folded_from_end, launch.kept_axes]
            plain += [launch.folded_flags, launch.folded_among_all, launch.first_folded]
            plain += [launch.folded_rank, launch.folded_count, launch.folded_mask]
        return [
            *map(Quantity, plain),
            *(Quantity(launch.rank_of, (position,)) for position in range(inputs)),
            *(Quantity(launch.ones_by_axis, (times,)) for times in range(1, 5)),
            *(Quantity(None, (name,)) for name in self.flags),
        ]

    @property
    def certain_keys(self) -> list[Quantity]:
        """What is tried at every value, whether or not the facts seem to depend on it."""
        return [Quantity(launch.single_mask), *(Quantity(None, (name,)) for name in self.flags)]

    def possible_keys(self, inputs: int) -> list[Quantity]:
        """What else the facts may depend on. Those with the fewest values come first."""
        each = range(inputs)
        shapes = [launch.folds_first_axes, launch.folds_last_axes, launch.folds_neighbours]
        counts = [launch.folded_rank, launch.folded_count]
        return [
            *(Quantity(launch.rank_up_to, (at, 1)) for at in each),
            *map(Quantity, [launch.axes_given, *shapes] if self.folded_inputs else []),
            *(Quantity(launch.is_widest, (at,)) for at in each if inputs > 1),
            *(Quantity(launch.rank_up_to, (at, most)) for most in (2, 3, 5) for at in each),
            *map(Quantity, [launch.widest_rank, *(counts if self.folded_inputs else [])]),
            *(Quantity(launch.rank_of, (at,)) for at in each),
            *map(Quantity, [launch.folded_mask] if self.folded_inputs else []),
        ]

    def exact_keys(self, inputs: int) -> list[Quantity]:
        """The whole of a structure, so that a table holds only what was probed."""
        axes = (launch.axes_given, launch.folded_mask) if self.axes else ()
        ranks = (Quantity(launch.rank_of, (at,)) for at in range(inputs))
        return [*self.certain_keys, *ranks, *map(Quantity, axes)]

    def pool(self, call: Call) -> list[Structure]:
        """Structures to probe. The first `EVERY_RANK` span every rank."""
        rng, count = random.Random(0), len(call.shapes)
        found = [self.drawn(rng, call, rank) for rank in rng.sample(_RANKS, EVERY_RANK)]
        own = {name: call.attrs[name] for name in self.names}
        if self.target:  # the case's own would not suit the made-up sizes
            own[self.target] = (2,) * max(4, *map(len, call.shapes))
        flags = [dict(zip(self.flags, x)) for x in product((False, True), repeat=len(self.flags))]
        for singles in product((False, True), repeat=count) if count <= MOST_SINGLES else ():
            for values in flags:
                base = self.drawn(rng, call, rng.randint(2, 4), alike=True)
                found.append(Structure(base.ranks, singles, FrozenMap(base.attrs | values)))
                if all(shape or single for shape, single in zip(call.shapes, singles)):
                    found.append(
                        Structure(tuple(map(len, call.shapes)), singles, FrozenMap(own | values))
                    )
        for ranks in product(range(5), repeat=count) if count <= _FEW_INPUTS else ():
            choices = ((True,) if rank == 0 else (False, True) for rank in ranks)
            for singles in islice(product(*choices), None if max(ranks) <= 2 else 1):
                drawn = self.drawn(rng, call, ranks[0], alike=True).attrs
                found += (Structure(ranks, singles, FrozenMap(each)) for each in (own, drawn))
        found += (self.drawn(rng, call, rng.choice(_RANKS)) for _ in range(_POOL))
        return list(dict.fromkeys(found))

    def drawn(self, rng: random.Random, call: Call, rank: int, alike: bool = False) -> Structure:
        """A random structure whose longest input has this rank."""
        count = len(call.shapes)
        odds = 0 if alike else rng.choice((0, 0.4, 0.8))
        lower = (rng.choice((0, 1, 2, rng.randint(0, rank))) for _ in range(count))
        ranks = [min(rank, each) if rng.random() < odds else rank for each in lower]
        ranks[0 if rng.random() < 0.7 else rng.randrange(count)] = rank
        odds = rng.choice((0.1, 0.1, 0.2, 0.6))
        singles = tuple(each == 0 or rng.random() < odds for each in ranks)
        values: dict[str, Any] = {name: rng.random() < 0.5 for name in self.flags}
        if self.axes:
            span = max([1, *(ranks[at] for at in self.positions(call))])
            length = min(span, rng.choice((0, 1, 1, 1, 2, rng.randint(1, span))))
            start = rng.choice((0, span - length, rng.randint(0, span - length)))
            axes = rng.choice((range(start, start + length), rng.sample(range(span), length)))
            listed = tuple(axis - span * rng.randrange(2) for axis in axes)
            values[self.axes] = listed[0] if length == 1 and not self.as_tuple else listed or None
        if self.target:
            values[self.target] = (2,) * min(limits.RANK, rank + rng.randrange(2))
        return Structure(tuple(ranks), singles, FrozenMap(values))


def freedom_of(engine: Engine, call: Call) -> Freedom:
    graph = call.pose(engine).graph
    defaults = call.op.defaults
    flags = tuple(name for name in defaults if type(defaults[name]) is bool)[:MOST_FLAGS]
    fold = _first_fold(graph)
    if fold is None:
        shapes = [node.params["shape"] for node in graph.nodes if node.op is BROADCAST]
        named = (name for name, value in call.attrs.items() if as_list(value) in shapes)
        return Freedom(flags, None if graph.anchors else next(named, None))
    folded_inputs = tuple(
        node.name for node in graph.inputs if node in set(_ancestors(fold.operands[0]))
    )

    def axes_at(rank: int, **values: Any) -> tuple[int, ...] | None:
        changed = call.with_shapes(((2,) * rank,) * len(call.shapes), attrs=call.attrs | values)
        try:
            found = _first_fold(changed.pose(engine).graph)
        except TilecoreError:
            return None
        return (
            None if found is None else as_list(found.params.get("axes", found.params.get("axis")))
        )

    for name, as_tuple, onward in product(defaults, (True, False), (False, True)):
        answers = [axes_at(5, **{name: (axis,) if as_tuple else axis}) for axis in (1, 3)]
        if answers == ([(1, 2, 3, 4), (3, 4)] if onward else [(1,), (3,)]):
            return Freedom(flags, None, name, as_tuple, onward, (), folded_inputs)
    low, high = axes_at(6) or (), axes_at(12) or ()
    usual = (
        tuple(a if a == b else a - 6 for a, b in zip(low, high)) if len(low) == len(high) else ()
    )
    return Freedom(flags, usual_axes=usual, folded_inputs=folded_inputs)


def _first_fold(graph: Graph) -> Node | None:
    """A primitive that works along one `axis`, such as a scan, counts as a fold here."""
    along = (x for x in graph.anchors if x.kind == "fold" or type(x.params.get("axis")) is int)
    return next(along, None)


def _ancestors(node: Node) -> Iterator[Node]:
    seen, pending = {node}, [node]
    while pending:
        yield (node := pending.pop())
        pending += set(node.operands) - seen
        seen.update(node.operands)
