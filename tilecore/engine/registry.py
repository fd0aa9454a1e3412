"""What the plugins have registered. A faulty plugin is reported, and the rest keep working."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import attrs
import pluggy

from tilecore.engine import hookspecs
from tilecore.engine.catalogue import Catalogue
from tilecore.engine.chips import Chips
from tilecore.engine.discovery import Found, discover
from tilecore.engine.golden import golden_operators, is_golden
from tilecore.engine.libraries import Libraries
from tilecore.graph.operator import Library, Operator
from tilecore.graph.rewrites import Rewrite
from tilecore.kernel.strategy import Family, Strategy
from tilecore.values.alias import Alias, Aliases
from tilecore.values.errors import (
    InputError,
    PluginError,
    TilecoreError,
    crash_text,
    unknown,
    users_line,
)
from tilecore.values.hardware import Hardware

_HOOKS = (
    "tilecore_hardware",
    "tilecore_operators",
    "tilecore_strategies",
    "tilecore_aliases",
    "tilecore_rewrites",
)


@attrs.define
class Plugin:
    """What one plugin brought, and what was wrong with it."""

    name: str
    origin: str
    strategies: list[str] = attrs.Factory(list)
    operators: list[str] = attrs.Factory(list)
    hardware: list[str] = attrs.Factory(list)
    errors: list[str] = attrs.Factory(list)

    @property
    def is_built_in(self) -> bool:
        return self.origin == "built-in"


class Registry:
    def __init__(self, given: Iterable[Any], installed: bool) -> None:
        self.catalogue = Catalogue()
        self.operators: dict[str, Operator] = {}
        self.aliases = Aliases()
        self.rewrites: tuple[Rewrite, ...] = ()
        self.libraries = Libraries()
        self.chips = Chips()
        self.plugins: list[Plugin] = []
        self._manager = pluggy.PluginManager(hookspecs.PROJECT)
        self._manager.add_hookspecs(hookspecs)
        for found in discover(given, installed):
            self._register(found)

    @property
    def problems(self) -> list[str]:
        return [f"plugin {each.name}: {error}" for each in self.plugins for error in each.errors]

    def operator(self, op: Any) -> Operator:
        if isinstance(op, Operator):
            return op
        if not isinstance(op, str):
            raise InputError(f"an operator is a name or an @tilecore.operator, not {op!r}")
        found = _named(self.operators, op) or _named(self.libraries.operators, op)
        if found is None:
            text = unknown("operator", op, self.all_operators, "tilecore ops --all")
            advice = "mark your own function with @tc.operator, and give its file as --plugin FILE"
            raise InputError(f"{text} ({'; '.join(self.problems) or advice})")
        return found

    @property
    def all_operators(self) -> dict[str, Operator]:
        """With those of the libraries, which this imports."""
        return self.libraries.operators | self.operators

    @property
    def strategies(self) -> dict[str, Strategy]:
        """All of them, by priority. This imports every family."""
        return {each.name: each for each in self.catalogue}

    @property
    def strategy_names(self) -> set[str]:
        return {name for each in self.catalogue for name in (each.name, each.family)}

    def _register(self, found: Found) -> None:
        plugin = Plugin(found.name, found.origin)
        try:
            loaded = found.load()
            if self._manager.is_registered(loaded):
                return
            hardware, operators, strategies, aliases, rewrites = self._offers(loaded)
            for each in operators if is_golden(loaded) else ():
                self.operators.pop(each.name, None)  # a repo's own `add` is the one that is meant
        except (Exception, SystemExit) as error:
            plugin.errors.append(_in_words(error))
        else:
            self._add_chips(plugin, hardware)
            self._add_operators(plugin, operators)
            self._add_strategies(plugin, strategies)
            _each(plugin, aliases, partial(self._add_alias, plugin), [])
            _each(plugin, rewrites[::-1], self._add_rewrite, [])
        self.plugins.append(plugin)

    def _offers(self, loaded: Any) -> list[list[Any]]:
        """What each hook returns. A module without the hook offers its operators."""
        kinds = (Hardware, Operator, Strategy, Alias, Rewrite)
        if isinstance(loaded, kinds):
            return [[loaded] * isinstance(loaded, kind) for kind in kinds]
        if is_golden(loaded):
            return [[], golden_operators(loaded), [], [], []]
        for name in dir(loaded):
            marked = self._manager.parse_hookimpl_opts(loaded, name)
            if marked is not None and (marked.get("specname") or name) not in _HOOKS:
                raise PluginError(unknown("hook", name, _HOOKS))
            if marked is None and name in _HOOKS:
                raise PluginError(f"{name} must be marked with @tilecore.plugin.hookimpl")
        self._manager.register(loaded, f"plugin {id(loaded)}")
        hooks = {each.name for each in self._manager.get_hookcallers(loaded) or ()}
        members = vars(loaded).values() if isinstance(loaded, ModuleType) else ()
        operators = [each for each in members if isinstance(each, Operator)]
        if not hooks and not operators:
            raise PluginError(f"it has no operator and none of the hooks {', '.join(_HOOKS)}")
        others = [each for each in self._manager.get_plugins() if each is not loaded]
        answers = {hook: self._manager.subset_hook_caller(hook, others)() for hook in _HOOKS}
        if "tilecore_operators" not in hooks:
            new = [each for each in operators if self.operators.get(each.name) is not each]
            answers["tilecore_operators"] = [new]
        return [[item for answer in each for item in answer] for each in answers.values()]

    def _add_chips(self, plugin: Plugin, specs: list[Any]) -> None:
        """A profile may come before its base, so those that fail get another turn."""
        # Knowing the encoding of our own files spares every command the import that detects one.
        encoding = "utf-8" if plugin.is_built_in else None
        while specs:
            waiting, errors = [], []
            for spec in specs:
                try:
                    plugin.hardware += self.chips.add(spec, encoding)
                except TilecoreError as error:
                    waiting.append(spec)
                    errors.append(str(error))
            if len(waiting) == len(specs):
                plugin.errors += errors
                return
            specs = waiting

    def _add_operators(self, plugin: Plugin, offers: Iterable[Any]) -> None:
        for offer in offers:
            if isinstance(offer, Library):
                self.libraries.defer(offer, lambda error: plugin.errors.append(_in_words(error)))
            else:
                _each(plugin, [offer], partial(self._add_operator, plugin), plugin.operators)

    def _add_operator(self, plugin: Plugin, operator: Any) -> str:
        if not isinstance(operator, Operator):
            raise PluginError(f"{operator!r} is not decorated with @tilecore.operator")
        if self.operators.setdefault(operator.name, operator) is not operator:
            raise PluginError(
                f"the operator name '{operator.name}' is already in use, so this function is "
                "not loaded, and the name means the other operator; rename yours"
            )
        self.aliases.add_operator(operator.name, plugin.is_built_in)
        return operator.name

    def _add_alias(self, plugin: Plugin, alias: Any) -> str:
        if not isinstance(alias, Alias):
            raise PluginError(f"{alias!r} is not a tilecore.plugin.Alias")
        self.aliases.add(alias, plugin.is_built_in)
        return alias.op

    def _add_rewrite(self, rewrite: Any) -> str:
        if not isinstance(rewrite, Rewrite):
            raise PluginError(f"{rewrite!r} is not a tilecore.plugin.Rewrite")
        self.rewrites = (rewrite, *self.rewrites)
        return rewrite.name

    def _add_strategies(self, plugin: Plugin, offers: Iterable[Any]) -> None:
        for offer in offers:
            if isinstance(offer, Family):
                self.catalogue.defer(offer, partial(self._add_family, plugin, offer))
            else:
                _each(plugin, [offer], self.catalogue.add, plugin.strategies)

    def _add_family(self, plugin: Plugin, family: Family) -> None:
        def add(strategy: Any) -> str:
            if strategy.family != family.name or strategy.priority > family.priority:
                raise PluginError(f"{strategy.name} has another name or priority than {family}")
            variant = strategy.name.rpartition(".")[2]
            gives_way = family.reserved is not None and variant not in family.reserved
            return self.catalogue.add(strategy, gives_way)

        try:
            _each(plugin, list(import_module(family.module).STRATEGIES), add, plugin.strategies)
        except (Exception, SystemExit) as error:
            plugin.errors.append(_in_words(error))


def _named(operators: dict[str, Operator], name: str) -> Operator | None:
    return operators.get(name) or operators.get(name.strip().lower())


def _each(plugin: Plugin, items: list[Any], add: Callable[[Any], str], names: list[str]) -> None:
    for item in items:
        try:
            names.append(add(item))
        except Exception as error:
            plugin.errors.append(_in_words(error))


def _in_words(error: BaseException) -> str:
    return f"{error}{users_line(error)}" if isinstance(error, TilecoreError) else crash_text(error)
