"""The engine: plugins, a project's settings, and the verbs that users call."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilecore.engine.problem import Problem
from tilecore.engine.project import Project
from tilecore.engine.registry import Registry
from tilecore.engine.selection import Contenders, Request, Selector, Unserved, is_final
from tilecore.engine.tiling import Tiling, origin_by, tiling_from
from tilecore.graph.operator import Operator
from tilecore.values.dtypes import Array
from tilecore.values.hardware import Hardware
from tilecore.values.limits import TUNING_BUDGET
from tilecore.values.report import Report

# The device and the cost model are imported by the verbs that use them, so `tile` starts quickly.
if TYPE_CHECKING:
    from tilecore.cost.estimate import Estimate
    from tilecore.engine.cutting import Cutter
    from tilecore.engine.pipeline import Pipeline
    from tilecore.engine.search import Search

Chip = str | os.PathLike[str] | Mapping[str, Any] | Hardware
Source = str | os.PathLike[str] | Mapping[str, Any]  # a table has `path`, `include` and `define`
DEFAULT_CHIP = "default"  # a short name, which one of the built-in profiles claims


class Engine:
    """A set of plugins and settings of its own. Several threads may share one.

    `plugins` adds to the built-ins and, if `installed`, to the installed ones. Each is a module,
    its name or its path, an object with hooks, or one operator, strategy or profile.
    `config_file` is a project's settings.
    """

    def __init__(
        self,
        plugins: Iterable[Any] = (),
        *,
        config_file: str | os.PathLike[str] | None = None,
        installed: bool = True,
    ) -> None:
        self._registry = Registry([plugins] if isinstance(plugins, str) else plugins, installed)
        self._project = None if config_file is None else Project(Path(config_file), self._registry)
        self._selector = Selector(self._registry, self._project)
        self._problems = self._selector.problems

    @property
    def plugin_errors(self) -> tuple[str, ...]:
        """What was wrong with each plugin that did not register in full."""
        return tuple(self._registry.problems)

    def hardware(self, chip: Chip = DEFAULT_CHIP, /, **overrides: Any) -> Hardware:
        """A profile by its name, or from a TOML or platform `.ini` file, with any keys changed."""
        return self._registry.chips.resolve({"base": chip, **overrides} if overrides else chip)

    def tile(
        self,
        op: str | Operator,
        inputs: Sequence[Any],
        dtype: Any = None,
        hw: Chip | None = None,
        attrs: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        strategy: str | None = None,
        source: Source | None = None,
    ) -> Tiling:
        """Tile `op` with the first strategy that serves, or else as several launches.

        An input is a shape, anything with `.shape` and `.dtype`, or None if it is absent.
        `dtype` is one name, or one for each input. `strategy` is a full name or a family.
        With `source`, an Ascend C operator's folder, its own host tiles and its own kernel runs.
        """
        chip = self._registry.chips.resolve(DEFAULT_CHIP if hw is None else hw)
        if source is not None:
            from tilecore.engine.source import source_origin
            from tilecore.engine.source_parts import launches_file, source_pipeline

            call = {"inputs": inputs, "dtype": dtype, "attrs": attrs, "config": config}
            call |= {"strategy": strategy, "source": source}
            if path := launches_file(source):
                return source_pipeline(self._problems, partial(self._pose, op), chip, path, call)
            operator = self._registry.operator(op)
            return tiling_from(source_origin(self._problems, operator, chip, call))
        request, problem = Request(chip, strategy, config), self._pose(op, inputs, dtype, attrs)
        return self._problems.or_as_spelled(lambda each: self._tiled(each, request), problem)

    def _tiled(self, problem: Problem, request: Request) -> Tiling:
        try:
            return self._as_one_kernel(problem, request)
        except Unserved as error:
            why = error
        return next(self._pipelines(problem, request, why))

    def _as_one_kernel(self, problem: Problem, request: Request) -> Tiling:
        return tiling_from(self._selector.served(origin_by, problem, request))

    def run(
        self, tiling: Tiling, *inputs: Any, core_order: Sequence[int] | None = None
    ) -> tuple[Array, ...]:
        """The kernel's outputs on the simulated device. Raises if it breaks a device rule."""
        from tilecore.engine.execution import run

        return run(tiling, inputs, core_order)

    def check(
        self,
        tiling: Tiling,
        inputs: Sequence[Any] | None = None,
        seed: int = 0,
        strict: bool = False,
    ) -> Report:
        """Audit, run on `inputs` or on random data, and compare with the reference."""
        from tilecore.engine.check import check

        return check(tiling, inputs, seed, strict)

    def audit(self, tiling: Tiling, strict: bool = False) -> Report:
        """The device's rules alone, with no data, so at any size.

        `strict` makes faults of the findings that are otherwise only notes.
        """
        from tilecore.engine.execution import audit

        return audit(tiling, strict)

    def estimate(self, tiling: Tiling, *, in_model: bool = False) -> "Estimate":
        """How long the kernel would take, by the chip's cost model. Raises if it breaks a rule.

        It runs alone with a cold L2, or with `in_model` between the other kernels of a model.
        """
        from tilecore.engine.timing import estimate

        return estimate(tiling, in_model)

    def tune(
        self,
        op: str | Operator,
        inputs: Sequence[Any],
        dtype: Any = None,
        hw: Chip | None = None,
        attrs: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        strategy: str | None = None,
        *,
        budget: int = TUNING_BUDGET,
    ) -> Tiling:
        """As `tile`, but the best by `estimate` of its tiling and up to `budget` others.

        It may override the operator's and the project's settings, but never `config`.
        """
        return self._search(op, inputs, dtype, hw, attrs, config, strategy, budget).best.tiling

    def _search(
        self,
        op: str | Operator,
        inputs: Sequence[Any],
        dtype: Any = None,
        hw: Chip | None = None,
        attrs: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        strategy: str | None = None,
        budget: int = TUNING_BUDGET,
    ) -> "Search":
        chip = self._registry.chips.resolve(DEFAULT_CHIP if hw is None else hw)
        searched = partial(self._searched, request=Request(chip, strategy, config), budget=budget)
        return self._problems.or_as_spelled(searched, self._pose(op, inputs, dtype, attrs))

    def _searched(self, problem: Problem, request: Request, budget: int) -> "Search":
        from tilecore.engine.search import search, search_pipelines

        try:
            return self._selector.served(partial(search, budget=budget), problem, request)
        except Unserved as error:
            why = error
        pipelines = self._pipelines(problem, request, why)
        return search_pipelines(self._selector, pipelines, request, budget)

    def _pipelines(self, problem: Problem, request: Request, why: Unserved) -> Iterator["Pipeline"]:
        """The call as several launches, unless it asks for what one kernel cannot give."""
        is_limited = any(each.stage == "plan" for each in why.refusals) and bool(request.config)
        contenders = self._selector.contenders(problem, request)
        if request.strategy is not None or is_limited or is_final(problem, contenders):
            raise why
        return self._cutter.pipelines(problem, request, why)

    @cached_property
    def _cutter(self) -> "Cutter":
        from tilecore.engine.cutting import Cutter  # which imports networkx

        return Cutter(self._selector)

    def _pose(self, op: Any, inputs: Any, dtype: Any, attrs: Any) -> Problem:
        return self._problems.pose(
            self._registry.operator(op), inputs, dtype, attrs, self._registry.rewrites
        )

    def _contenders(
        self, problem: Problem, hw: Hardware, strategy: str | None, config: Any
    ) -> Contenders:
        return self._selector.contenders(problem, Request(hw, strategy, config))
