"""The planners of one export, translated as their strategies turn up."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import attrs

from tilecore.export.planner.calls import call
from tilecore.export.planner.source import OutsideSubset, source_of
from tilecore.export.planner.types import Code, Struct, Unsupported
from tilecore.export.planner.unit import Unit
from tilecore.export.variants.variant import Turn
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values.hardware import Hardware
from tilecore.values.settings import declared
from tilecore.values.shapes import Access, Shape, Shapes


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
        self._reading: dict[str, bool] = {}
        self._shapes = unit.struct(Shapes)
        sides = {"input_accesses": list[Access], "output_accesses": list[Access]}
        self._shapes.declared = {"inputs": list[Shape], "outputs": list[Shape], **sides}
        for name in ("inputs", "outputs"):
            unit.field(self._shapes, name)

    def reads_accesses(self, strategy: Strategy) -> bool:
        planner = self.translated.get(strategy.name)
        if planner and strategy.name not in self._reading:
            lines = chain.from_iterable(self.unit.definitions([planner.call.text]))
            self._reading[strategy.name] = any(
                re.search(r"\.(in|out)put_accesses\b", x) for x in lines
            )
            if self._reading[strategy.name]:
                self.unit.whole(self.unit.struct(Access))
                for name in self._shapes.declared:
                    self.unit.field(self._shapes, name)
        return self._reading.get(strategy.name, False)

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
