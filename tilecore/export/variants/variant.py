"""One variant: what the engine does with a call, and the guards under which it does the same."""

import contextlib
from collections.abc import Collection
from typing import Any, TypeVar, cast

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.invariants import declared_keys
from tilecore.engine.problem import Problem, Signature
from tilecore.engine.project import NO_VALUE
from tilecore.engine.selection import Contender, Match, match
from tilecore.export.samples import Call
from tilecore.export.variants import variables
from tilecore.export.variants.builder import NeedsRanks, WatchingBuilder
from tilecore.export.variants.free import FreeAttributes, as_list
from tilecore.export.variants.shapes import Inference, guards_of, inference_of
from tilecore.export.variants.variables import HW_NUMBERS, HW_SIZES, Values, part
from tilecore.graph.forms import VIEWS, Form, Trace
from tilecore.graph.graph import Graph
from tilecore.graph.trace.builder import Builder
from tilecore.kernel.strategy import Strategy
from tilecore.values import expr
from tilecore.values.errors import ConfigError, Decline, HardwareError, TilecoreError
from tilecore.values.expr import Expr, Term
from tilecore.values.frozen import remembered
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout
from tilecore.values.settings import Settings, declared, parse_settings
from tilecore.values.shapes import Shapes
from tilecore.values.watched import ITEM, LENGTH, SAME, Guards, is_watched

T = TypeVar("T")
Layouts = tuple[tuple[int | None, Layout], ...]  # by tiling key; None stands for any

MOST_TENSORS = 24  # kNestedCapacity in the runtime
_UNDECLARED = range(4)  # the keys that are tried where a strategy declares none


@attrs.frozen(eq=False)
class Turn:
    """A strategy that matches the graph, and so gets its turn to plan.

    Its facts may hold watched values. Its settings are those under the call's own.
    """

    strategy: Strategy
    facts: object
    settings: Settings
    layouts: Layouts


@attrs.frozen(eq=False)
class Variant:
    """For every call that meets `guards`, the engine gives these turns to this graph.

    Without a graph, the operator refuses those calls. `example` is one of them.
    """

    guards: Guards
    example: Call
    graph: Graph | None = None
    inference: Inference | None = None
    turns: tuple[Turn, ...] = ()
    form: Form | None = None  # if the graph was traced for the example's ranks and axes alone
    is_final: bool = True  # if all its turns decline, the engine tries no other form of the graph

    @property
    def is_dense(self) -> bool:
        """Whether its planners see the inputs with the shapes that they were given."""
        return not (self.inference and self.inference.inputs)

    def holds(self, values: Values) -> bool:
        return all(values[term] == value for term, value in self.guards.values.items())


def variant_of(
    engine: Engine, call: Call, free: FreeAttributes, keys: Collection[int] = ()
) -> Variant | None:
    """None if a shape rule refuses the call, which says nothing of other sizes.

    `keys` are tiling keys whose layouts are needed, though no strategy declares them.
    """
    run = _Run(engine, call, free, keys)
    with run.guards.switched(True):
        try:
            return run.watched()
        except NeedsRanks:
            pass
        except TilecoreError:
            if run.guards.failed:
                return None
            if not _poses(engine, call):
                return run.refusal()
            # A watched value has upset the function, or a `match`.
        return run.pinned()


def _poses(engine: Engine, call: Call) -> bool:
    try:
        call.pose(engine)
    except TilecoreError:
        return False
    return True


class _Run:
    def __init__(
        self, engine: Engine, call: Call, free: FreeAttributes, keys: Collection[int]
    ) -> None:
        self._engine, self._call, self._free, self._keys = engine, call, free, keys
        self._values, self.guards = Values(call, free), Guards()

    def watched(self) -> Variant | None:
        """With the ranks and axes free, as far as the function and the strategies leave them."""
        call = self._call
        self._learn(variables.DTYPES, variables.CHIP, variables.STRATEGY)
        self._learn(*(part("attrs", x) for x in call.attrs if x not in self._free.lists))
        values = call.attrs | {name: self._watched_list(name) for name in self._free.lists}
        builder = WatchingBuilder(call.op.inputs, self.guards)
        graph = call.op._trace(cast(Builder, builder), call.specs, values)
        found = self._matched(graph, builder.shape_terms.inference(graph))
        if found and found.graph and not found.turns and not found.is_final:
            raise NeedsRanks  # for the graph's other form
        return found

    def pinned(self) -> Variant | None:
        """With the graph that `tile` traces: for these ranks and axes, and guards on sizes."""
        call = self._call
        present = [at for at, shape in enumerate(call.inputs) if shape is not None]
        self._learn(*(part(kind, at) for kind in ("rank", "single") for at in present))
        self._learn(*(part("attrs", name) for name in self._free.lists))
        if not _poses(self._engine, call):
            return None
        problem = call.pose(self._engine)
        found = self._of_form(problem.signature.form, present)
        if found and not found.turns and (other := self._engine._problems.other_form(problem)):
            found = self._of_form(other.signature.form, present)
            return found and attrs.evolve(found, is_final=True)
        return found

    def _of_form(self, form: Form, present: list[int]) -> Variant | None:
        if form.obstacle or max(len(form.graph.inputs), len(form.graph.outputs)) > MOST_TENSORS:
            return None
        for term, value in guards_of(form, present):
            self.guards.note(term, value)
        found = self._matched(form.graph, inference_of(form, present))
        if found is None or found.graph is None:
            return found
        has_other = form.trace.crops_on_numbers if form.accesses else bool(form.guards)
        return attrs.evolve(found, form=form, is_final=found.is_final and not has_other)

    def refusal(self) -> Variant:
        """The numbers in a message do not narrow it. To refuse too much is safe."""
        for term in self.guards.worded:
            self.guards.values.pop(term, None)
            if term.op is ITEM:
                self.guards.values.pop(cast(Expr, expr.apply(LENGTH, term.args[0])), None)
        return Variant(self.guards, self._call)

    def _learn(self, *terms: Term) -> None:
        for term in terms:
            if isinstance(term, Expr):
                self.guards.note(term, self._values[term])

    def _watched_list(self, name: str) -> object:
        term, value = part("attrs", name), self._call.attrs[name]
        count = expr.apply(LENGTH, term)
        if name != self._free.target:
            self._learn(
                *(expr.equal(count, n) for n in (0, 1) if n not in self._free.tuple_lengths)
            )
        if value is None:
            return None
        return self.guards.watch(term if type(value) is tuple else expr.apply(ITEM, term, 0), value)

    def _matched(self, graph: Graph, inference: Inference) -> Variant | None:
        call = self._call
        self._learn_project()
        seen = Problem(
            Signature(call.op, call.dtype, call.attrs, Form(graph, cast(Trace, None), ())),
            call.inputs,
            Shapes((), ()),
        )
        try:
            contenders = self._engine._contenders(seen, call.hw, call.strategy, call.config)
        except HardwareError:
            return self.refusal()
        hw = self._reading(call.hw, "hw", HW_NUMBERS)
        for name in HW_SIZES:
            object.__setattr__(
                hw, name, self.guards.watch(part("hw", name), getattr(call.hw, name))
            )
        turns: list[Turn] = []
        for contender in contenders:
            turns += filter(None, [self._turn(contender, hw)])
            if turns and turns[-1].strategy.tabulated:
                break
        if self.guards.failed:
            return None
        is_built_in = call.op._module.startswith("tilecore.")
        is_final = (is_built_in and bool(turns)) or not any(x.op in VIEWS for x in graph.anchors)
        return Variant(self.guards, call, graph, inference, tuple(turns), is_final=is_final)

    def _learn_project(self) -> None:
        """Which of the project's entries for single shapes and attributes apply."""
        project = self._engine._project
        entries = project.entries(self._call.op.name) if project else []
        if shapes := dict.fromkeys(each.inputs for each in entries if each.inputs is not None):
            self._learn(expr.apply(variables.PLACE, variables.SHAPES, *cast(Any, shapes)))
        for entry in entries:
            for name in self._free.lists if entry.inputs in (None, self._call.shapes) else ():
                if name in entry.attrs:
                    wanted: Any = (
                        () if entry.attrs[name] == NO_VALUE else as_list(entry.attrs[name])
                    )
                    if all(type(each) is int for each in wanted):
                        self._learn(expr.apply(SAME, part("attrs", name), wanted))

    def _turn(self, contender: Contender, hw: Hardware) -> Turn | None:
        strategy, names = contender.strategy, declared(contender.strategy.settings)
        try:
            settings = parse_settings(strategy.settings, *contender.layers[:-1])
            parse_settings(strategy.settings, *contender.layers)
            is_plain = not hasattr(settings, "__attrs_post_init__")
        except ConfigError:
            is_plain = False
        if not is_plain:  # whether its settings are valid rests on them all
            self._learn(*(part("settings", name) for name in names))
        found = match(
            cast(Strategy, _Reader(strategy, self)), contender.graph, hw, contender.layers
        )
        if not isinstance(found, Match):
            return None
        settings = settings if is_plain else found.settings
        return Turn(strategy, found.facts, settings, self._layouts(strategy, found.facts))

    def _layouts(self, strategy: Strategy, facts: object) -> Layouts:
        if type(strategy).layout is Strategy.layout:
            return ((None, strategy.layout(facts, 0)),)
        found = []
        for key in sorted(
            {*(declared_keys(strategy) if strategy.key else _UNDECLARED), *self._keys}
        ):
            with contextlib.suppress(Decline):
                found.append((key, strategy.layout(facts, key)))
        return tuple(found)

    def _reading(self, value: T, kind: str, names: Collection[str]) -> T:
        """A copy of an attrs value that makes a guard of each of these fields that is read."""

        def read(name: str, found: object) -> None:
            if name in names and not is_watched(found):
                self._learn(part(kind, name))

        cls: type[Any] = type(value)
        copy: T = object.__new__(_telling(cls))
        fields = {name: getattr(value, name) for name in attrs.fields_dict(cls)}
        for name, field in (fields | {"_attrs_cached_hash": None, "_read": read}).items():
            object.__setattr__(copy, name, field)
        return copy


class _Reader:
    """A strategy whose `match` makes guards of the settings that it reads."""

    uses_cube = False  # the tiler asks for cube cores at launch

    def __init__(self, strategy: Strategy, run: _Run) -> None:
        self._strategy, self._run = strategy, run

    def __getattr__(self, name: str) -> object:
        return getattr(self._strategy, name)

    def match(self, graph: Graph, hw: Hardware, config: Settings) -> object:
        read = self._run._reading(config, "settings", declared(type(config)))
        return self._strategy.match(graph, hw, read)


def _unread(*read: object) -> None:
    """For what `attrs.evolve` makes of a copy, having read all of its fields."""


@remembered
def _telling(cls: type[Any]) -> type[Any]:
    def attribute(self: object, name: str) -> object:
        found = object.__getattribute__(self, name)
        object.__getattribute__(self, "_read")(name, found)
        return found

    return type(cls.__name__, (cls,), {"__getattribute__": attribute, "_read": _unread})
