"""Everything that is known of one tiling, each part worked out once and only when asked for."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import attrs

from tilecore.cost.estimate import Estimate
from tilecore.cost.model import Model
from tilecore.cost.timeline import Timeline, timeline_of
from tilecore.device.boxes import Access, canonical
from tilecore.device.log import Log
from tilecore.engine import timing
from tilecore.engine.engine import Engine
from tilecore.engine.execution import audited
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.pipeline_runs import pipeline_report
from tilecore.engine.search import Trial
from tilecore.engine.selection import Refusal
from tilecore.engine.tiling import Origin, Tiling, origin_of
from tilecore.graph.graph import Node
from tilecore.graph.schedule import Program
from tilecore.values.errors import TilecoreError
from tilecore.values.report import Report
from tilecore.values.shapes import Shape

_TRIALS = 8
_STEPS_DRAWN = 400


@attrs.frozen(eq=False)
class Study:
    engine: Engine
    tiling: Tiling

    @property
    def origin(self) -> Origin:
        return origin_of(self.tiling)

    @cached_property
    def parts(self) -> tuple["Study", ...]:
        """One for each launch. All but the report and the estimate are for those only."""
        if not isinstance(self.tiling, Pipeline):
            return (self,)
        return tuple(Study(self.engine, part) for part in self.tiling.parts)

    @property
    def refusals(self) -> tuple[Refusal, ...]:
        tiling = self.tiling
        return tiling.launches.refusals if isinstance(tiling, Pipeline) else self.origin.refusals

    @cached_property
    def shapes(self) -> Mapping[Node, Shape]:
        problem = self.origin.problem
        return problem.graph.shapes(problem.shapes.inputs)

    @cached_property
    def _audited(self) -> tuple[Report, Log | None]:
        return audited(self.tiling)

    @cached_property
    def report(self) -> Report:
        if isinstance(self.tiling, Pipeline):
            return pipeline_report(self.tiling, [part.report for part in self.parts])
        return self._audited[0]

    @property
    def is_timed(self) -> bool:
        """Whether it has an `estimate` and a `timeline`."""
        return self.report.ok and bool(self.tiling.hw.clock_mhz)

    @property
    def log(self) -> Log:
        """It is only for a tiling whose report is ok."""
        log = self._audited[1]
        assert log is not None
        return log

    @cached_property
    def model(self) -> Model:
        return Model(self.log) if self.report.ok else timing.model_of(self.tiling)  # which raises

    @cached_property
    def estimate(self) -> Estimate:
        if isinstance(self.tiling, Pipeline):
            return timing.estimate(self.tiling)
        return timing.estimate_from(self.model, self.tiling)

    @cached_property
    def timeline(self) -> Timeline:
        return timeline_of(self.model, self.estimate.busiest_core, _STEPS_DRAWN)

    @cached_property
    def best_found(self) -> Trial | None:
        """What a short search finds at the same precision, whatever else was pinned."""
        tiling = self.tiling
        native = {"compute": "native"} if tiling.config.get("compute") == "native" else None
        call = (self.origin.problem.signature.operator, tiling.inputs, tiling.dtype, tiling.hw)
        try:
            return self.engine._search(*call, tiling.attrs, native, budget=_TRIALS).best
        except TilecoreError:
            return None

    @cached_property
    def programs(self) -> dict[str, Program]:
        """The scheduled regions among the strategy's facts, by their place there."""
        found: dict[Program, str] = {}
        for name, program in _programs(self.origin.match.facts, "", depth=5):
            found.setdefault(program, name or "program")
        return {name: program for program, name in found.items()}

    def accesses(self, tensor: str, mode: str) -> list[Access]:
        return [
            Access(canonical(transfer.box), *batch.transfers(place), step.source)
            for step, batch, place in self.log.steps()
            if (transfer := step.transfer) and (transfer.tensor, transfer.mode) == (tensor, mode)
        ]


def _programs(value: Any, name: str, depth: int) -> Iterator[tuple[str, Program]]:
    members: list[tuple[str, Any]] = []
    if isinstance(value, Program):
        yield name, value
    elif isinstance(value, tuple | list):
        members = [(f"{name}[{index}]", item) for index, item in enumerate(value)]
    elif isinstance(value, Mapping):
        members = [(f"{name}[{key!r}]", item) for key, item in value.items()]
    elif attrs.has(type(value)) and not isinstance(value, Node):
        fields = attrs.asdict(value, recurse=False).items()
        members = [(f"{name}.{key}".lstrip("."), item) for key, item in fields]
    for label, member in members if depth else ():
        yield from _programs(member, label, depth - 1)
