"""The strategies that an engine knows. A family is imported only when its turn comes."""

import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from tilecore.kernel.strategy import Family, Strategy
from tilecore.values.errors import PluginError
from tilecore.values.record import field_types
from tilecore.values.settings import Settings

_NAME = re.compile(r"[a-z][a-z0-9_]*(\.[a-z0-9_]+)?")


class Catalogue:
    def __init__(self) -> None:
        self._loaded: dict[str, Strategy] = {}
        self._waiting: dict[Family, Callable[[], None]] = {}
        self._giving_way: set[str] = set()
        self._open: set[str] = set()  # families that reserve no name
        self._lock = threading.RLock()

    def add(self, strategy: Any, gives_way: bool = False) -> str:
        """One that `gives_way` loses its name to any other that has it."""
        if isinstance(strategy, type) and issubclass(strategy, Strategy):
            strategy = strategy()
        _validate(strategy)
        self._load(lambda family: family.name == strategy.family)
        if strategy.name in self._giving_way:
            self._giving_way.remove(strategy.name)
            del self._loaded[strategy.name]
        if self._loaded.setdefault(strategy.name, strategy) is strategy:
            self._giving_way.update([strategy.name] * gives_way)
        elif not gives_way:
            raise PluginError(f"the strategy name '{strategy.name}' is already in use")
        return str(strategy.name)

    def defer(self, family: Family, load: Callable[[], None]) -> None:
        """`load` will `add` the family's strategies."""
        self._waiting[family] = load
        if family.reserved == ():
            self._open.add(family.name)

    def named(self, name: str) -> list[Strategy]:
        """The strategy with this name, or all of this family, by priority.

        A plugin that has the name of an open family keeps it for its own strategies.
        """
        ranked = self._load(lambda family: family.name == name.partition(".")[0])
        found = [each for each in ranked if name in (each.name, each.family)]
        firm = [each for each in found if each.name not in self._giving_way]
        return firm if firm and name in self._open else found

    def displaced(self, family: str) -> set[str]:
        """The strategies of this family that its name does not stand for."""
        meant = {each.name for each in self.named(family)}
        return {name for name in self._giving_way if name.startswith(f"{family}.")} - meant

    def __iter__(self) -> Iterator[Strategy]:
        """All of them, by priority."""
        given = 0
        for floor in sorted({family.priority for family in self._pending()}, reverse=True):
            # Whatever outranks every family that still waits has its final place.
            ranked = self._load(lambda family, floor=floor: family.priority > floor)  # type: ignore[misc]
            settled = [each for each in ranked if each.priority > floor]
            yield from settled[given:]
            given = len(settled)
        yield from self._load(lambda family: True)[given:]

    def _pending(self) -> list[Family]:
        with self._lock:
            return list(self._waiting)

    def _load(self, wanted: Callable[[Family], bool]) -> list[Strategy]:
        """Import these families, and rank all that is loaded."""
        with self._lock:
            while family := next(filter(wanted, self._waiting), None):
                self._waiting.pop(family)()
            return sorted(self._loaded.values(), key=lambda each: (-each.priority, each.name))


def _validate(strategy: Any) -> None:
    if not isinstance(strategy, Strategy):
        raise PluginError(f"{strategy!r} is not a tilecore.plugin.Strategy")
    title, name = type(strategy).__name__, getattr(strategy, "name", None)
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise PluginError(f"{title}.name must be like 'family' or 'family.variant', not {name!r}")
    if not isinstance(strategy.priority, int):
        raise PluginError(f"{title}.priority must be an integer, not {strategy.priority!r}")
    if type(strategy).kernel is Strategy.kernel:
        raise PluginError(f"strategy {name} has no kernel")
    if not hasattr(strategy, "record"):
        raise PluginError(f"strategy {name} has no record (its TilingData class)")
    field_types(strategy.record)
    settings = strategy.settings
    if not (isinstance(settings, type) and issubclass(settings, Settings)) or not all(
        "setting" in field.metadata for field in attrs.fields(settings)
    ):
        raise PluginError(f"the settings of {name} must subclass Settings, with setting() fields")
