"""Asking the engine what it would do with one call, and noting what the answer rested on."""

import contextlib
import traceback
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.invariants import declared_keys
from tilecore.engine.problem import Problem
from tilecore.engine.selection import Contender, crashed
from tilecore.export.freedom import Freedom, Structure
from tilecore.export.inference import ShapeProgram, shape_program
from tilecore.export.launch import BadAttribute, Traits
from tilecore.export.samples import Call
from tilecore.export.watching import SIZES, Term, watched
from tilecore.graph.graph import Graph, result_shape
from tilecore.graph.trace.tracer import check_shapes
from tilecore.kernel.strategy import Strategy
from tilecore.values.errors import (
    ConfigError,
    Decline,
    HardwareError,
    InputError,
    LimitError,
    TilecoreError,
)
from tilecore.values.frozen import FrozenMap, remembered
from tilecore.values.record import Layout
from tilecore.values.settings import Settings, parse_settings
from tilecore.values.shapes import Shape, Shapes

Layouts = tuple[tuple[int | None, Layout], ...]  # by tiling key; None stands for any

_UNDECLARED = range(4)  # the keys that are tried where a strategy declares none


@attrs.frozen(eq=False)
class Turn:
    """A strategy that matches the graph, and so gets its turn to plan."""

    strategy: Strategy
    facts: Any
    settings: Settings
    layouts: Layouts


@attrs.frozen(eq=False)
class Probe:
    """It has no program if the call is refused, or if its graph holds for these sizes alone."""

    traits: Traits
    attrs: Mapping[str, Any]
    program: ShapeProgram | None = None
    turns: tuple[Turn, ...] = ()
    refuser: Literal["", "operator", "shape rule"] = ""


class Prober:
    """`hw_read` and `settings_read` gather what any strategy's `match` has looked at."""

    def __init__(self, engine: Engine, freedom: Freedom, keys_seen: Iterable[int]) -> None:
        self._engine, self._freedom, self._keys = engine, freedom, sorted({0, *keys_seen})
        self.hw_read: set[Term] = set()
        self.settings_read: set[str] = set()
        self._hw = remembered(partial(watched, known=self.hw_read, formulas=SIZES))
        self._config = remembered(partial(watched, known=self.settings_read))

    def of_structure(
        self, call: Call, structure: Structure, pinned: FrozenMap[Any]
    ) -> Probe | None:
        """Sizes are made up, so a refusal counts only if it comes at all that are tried."""
        found = None
        for shapes in structure.candidates(call.shapes):
            found = self.of_call(call.with_shapes(shapes), pinned)
            if found is None or not found.refuser:
                break
        return found

    def of_call(
        self, call: Call, pinned: FrozenMap[Any], shapes: tuple[Shape, ...] = ()
    ) -> Probe | None:
        """None if its axes are out of range. A project's entries see only `pinned` and `shapes`."""
        try:
            traits = self._freedom.traits(call, call.shapes, call.attrs)
        except BadAttribute:
            return None
        try:
            problem = call.pose(self._engine)
            seen = Problem(
                attrs.evolve(problem.signature, attrs=pinned), shapes, Shapes(shapes, ())
            )
            field = self._engine._contenders(seen, call.hw, call.strategy, call.config)
        except (InputError, LimitError, HardwareError) as error:
            return Probe(
                traits, call.attrs, refuser="shape rule" if _from_rule(error) else "operator"
            )
        if problem.signature.read_shapes:
            return Probe(traits, call.attrs)
        turns: list[Turn] = []
        for contender in field:
            if not (turns and turns[-1].strategy.tabulated):
                turns += filter(None, [self._turn(contender)])
        program = shape_program(problem.graph, self._freedom, traits, call.attrs)
        return Probe(traits, call.attrs, program, tuple(turns))

    def _turn(self, contender: Contender) -> Turn | None:
        strategy = contender.strategy
        try:
            settings = parse_settings(strategy.settings, *contender.layers)
            if hasattr(settings, "__attrs_post_init__"):
                self.settings_read.update(attrs.fields_dict(strategy.settings))
            facts = strategy.match(contender.graph, self._hw(contender.hw), self._config(settings))
        except (Decline, ConfigError):
            return None
        except TilecoreError:
            raise
        except (Exception, SystemExit) as error:
            raise crashed(strategy, "match", error) from error
        return Turn(strategy, facts, settings, self._layouts(strategy, facts))

    def _layouts(self, strategy: Strategy, facts: Any) -> Layouts:
        if type(strategy).layout is Strategy.layout:
            return ((None, strategy.layout(facts, 0)),)
        found = []
        for key in sorted(
            {*(declared_keys(strategy) if strategy.key else _UNDECLARED), *self._keys}
        ):
            with contextlib.suppress(Decline):
                found.append((key, strategy.layout(facts, key)))
        return tuple(found)


def _from_rule(error: BaseException | None) -> bool:
    """Whether a shape rule raised it, so that other sizes might pass."""
    rules = {each.__code__ for each in (result_shape, check_shapes, Graph._distinct_shapes)}
    return error is not None and (
        any(frame.f_code in rules for frame, _ in traceback.walk_tb(error.__traceback__))
        or _from_rule(error.__cause__)
    )
