"""The planners of one export, translated as their strategies turn up."""

from collections.abc import Iterable
from typing import Any

import attrs

from tilecore.export.probing import Turn
from tilecore.export.translate.calls import call
from tilecore.export.translate.source import OutsideSubset, source_of
from tilecore.export.translate.types import Code, ListOf, Maybe, Struct, TupleOf, Type, Unsupported
from tilecore.export.translate.unit import Unit
from tilecore.export.watching import revealed
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values.hardware import Hardware
from tilecore.values.settings import declared
from tilecore.values.shapes import Shapes


@attrs.frozen
class NoFacts:
    """The planner reads no facts."""


@attrs.frozen
class Planner:
    """`call` is in terms of `shapes`, `facts`, `request.hw` and `config`."""

    strategy: Strategy
    call: Code
    facts: Struct
    settings: Struct


class Planners:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.met: dict[str, Strategy] = {}
        self.translated: dict[str, Planner] = {}
        self.refused: dict[str, OutsideSubset] = {}

    def prepare(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            strategy = turn.strategy
            if strategy.name not in self.met and not strategy.tabulated:
                try:
                    self.translated[strategy.name] = self._translate(turn)
                except (OutsideSubset, Unsupported) as error:
                    what = f"the planner of {strategy.name} cannot become C++"
                    self.refused[strategy.name] = OutsideSubset(f"{what}: {error}")
            self.met[strategy.name] = strategy

    def _translate(self, turn: Turn) -> Planner:
        unit = self.unit
        unit.examples.setdefault(type(turn.facts), []).append(turn.facts)
        try:
            facts = unit.struct(type(turn.facts))
        except Unsupported:
            facts = unit.struct(NoFacts)
        settings = unit.struct(turn.strategy.settings)
        for name, spec in declared(turn.strategy.settings).items():
            kind: Any = spec.kind if spec.length is None else tuple[int, ...]
            settings.declared[name] = kind | None if spec.default is None else kind
        arguments = (
            Code("shapes", unit.struct(Shapes)),
            Code("facts", facts),
            Code("request.hw", unit.struct(Hardware)),
            Code("config", settings),
        )
        code = call(unit, turn.strategy.plan, *arguments)
        if not isinstance(code.type, Struct) or code.type.cls is not Plan:
            source = source_of(getattr(turn.strategy.plan, "__func__", turn.strategy.plan))
            raise source.refusal(source.tree, "it never returns a Plan")
        return Planner(turn.strategy, code, facts, settings)

    def facts_of(self, turn: Turn) -> list[tuple[Struct, str]]:
        """The facts that planners read."""
        planner = self.translated.get(turn.strategy.name)
        return [(planner.facts, name) for name in planner.facts.used] if planner else []

    def fact(self, turn: Turn, name: str) -> Any:
        """As much of a fact as planners read."""
        kind = self.translated[turn.strategy.name].facts.used[name]
        return _visible(getattr(turn.facts, name), kind)


def _visible(value: Any, kind: Type) -> Any:
    if value is None or type(value) in (int, bool):
        return value
    if isinstance(kind, Maybe):
        return _visible(value, kind.item)
    if isinstance(kind, Struct):
        return tuple(_visible(getattr(value, name), each) for name, each in kind.fields.items())
    if isinstance(kind, ListOf):
        return tuple([_visible(item, kind.item) for item in value])
    return tuple(map(_visible, value, kind.items)) if isinstance(kind, TupleOf) else revealed(value)
