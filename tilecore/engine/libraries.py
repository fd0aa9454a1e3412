"""The operators that are imported only when a name is not found among the others."""

import threading
from collections.abc import Callable
from importlib import import_module

from tilecore.graph.operator import Library, Operator
from tilecore.values.alias import Aliases
from tilecore.values.errors import PluginError


class Libraries:
    def __init__(self) -> None:
        self._operators: dict[str, Operator] = {}
        self._aliases = Aliases()
        self._waiting: list[tuple[Library, Callable[[BaseException], None]]] = []
        self._lock = threading.RLock()

    def defer(self, library: Library, report: Callable[[BaseException], None]) -> None:
        """`report` will be told if the library is faulty."""
        self._waiting.append((library, report))

    @property
    def operators(self) -> dict[str, Operator]:
        self._load()
        return self._operators

    @property
    def aliases(self) -> Aliases:
        self._load()
        return self._aliases

    def _load(self) -> None:
        """The last first, so that a plugin's library keeps a name that the built-in one has."""
        with self._lock:
            while self._waiting:
                library, report = self._waiting.pop()
                try:
                    self._add(library)
                except (Exception, SystemExit) as error:
                    report(error)

    def _add(self, library: Library) -> None:
        module, aliases = import_module(library.module), Aliases()
        for operator in module.OPERATORS:
            if not isinstance(operator, Operator):
                raise PluginError(f"{operator!r} is not decorated with @tilecore.operator")
            self._operators.setdefault(operator.name, operator)
            aliases.add_operator(operator.name, is_built_in=True)
        taken = {each.name for each in module.OPERATORS if self._operators[each.name] is not each}
        for alias in getattr(module, "ALIASES", ()):
            if alias.op not in taken:
                aliases.add(alias, is_built_in=True)
        self._aliases.fall_back_on(aliases)
