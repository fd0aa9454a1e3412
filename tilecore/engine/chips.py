"""The chips that an engine knows, and any other that a file or a table describes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilecore.values.errors import HardwareError, brief, unknown
from tilecore.values.files import lower_keys, read_toml
from tilecore.values.hardware import Hardware
from tilecore.values.profiles import build_profile

_DEEPEST_BASE = 16
_REMEMBERED = 4096


class Chips:
    def __init__(self) -> None:
        self.by_name: dict[str, Hardware] = {}  # under short names too
        self._variants: dict[str, Hardware] = {}

    @property
    def all(self) -> list[Hardware]:
        return [hw for name, hw in sorted(self.by_name.items()) if name == hw.name]

    def add(self, hw: Hardware) -> None:
        self.by_name |= dict.fromkeys((hw.name, *map(str.lower, hw.short_names)), hw)

    def resolve(
        self, spec: Any, folder: Path | None = None, depth: int = 0, encoding: str | None = None
    ) -> Hardware:
        """A profile from a name, a path, a table of keys (with `base` for the rest), or itself."""
        if isinstance(spec, Hardware):
            return spec
        if isinstance(spec, str) and (known := self.by_name.get(spec.strip().lower())):
            return known
        if depth > _DEEPEST_BASE:
            raise HardwareError(f"the bases of {spec} go round in a circle")
        if isinstance(spec, Mapping):
            return self._from_call(spec)
        if not isinstance(spec, str | os.PathLike):
            raise HardwareError(f"a chip is a name, a path or a table, not {brief(spec)}")
        path = (folder or Path()) / spec
        if path.suffix.lower() == ".ini":
            from tilecore.values.platform_ini import read_platform

            return read_platform(path, self.all)
        if path.suffix.lower() != ".toml" and not os.path.isfile(path):  # noqa: PTH113
            raise HardwareError(unknown("chip", os.fspath(spec), self.by_name))
        table = lower_keys(read_toml(path, HardwareError, encoding), str(path), HardwareError)
        return self._from_table({"name": path.stem} | table, str(path), path.parent, depth)

    def _from_call(self, spec: Mapping[str, Any]) -> Hardware:
        """Case files repeat a few variants of known chips many times over."""
        key = repr(spec)
        if (found := self._variants.get(key)) is None:
            table = lower_keys(spec, "hw", HardwareError)
            found = self._from_table(table, "hw", None, 0)
            if "format" in table or str(table.get("base")).lower() in self.by_name:
                if len(self._variants) >= _REMEMBERED:
                    self._variants.clear()
                self._variants[key] = found
        return found

    def _from_table(
        self, table: dict[str, Any], source: str, folder: Path | None, depth: int
    ) -> Hardware:
        # A tiling's `hw` is whole, and must open where its base is unknown or has changed.
        if table.get("base") is None or (folder is None and "format" in table and "dma" in table):
            return build_profile(table, None, source)
        base = self.resolve(table["base"], folder, depth + 1)
        lineage = base.name if "name" in table else base.base
        return build_profile(table | {"base": lineage}, base, source)

    def means(self, name: str, hw: Hardware) -> bool:
        """Whether settings for the chip `name` apply to `hw`: to it, or to a user's variant."""
        model = self.by_name[name].name if name in self.by_name else name
        return model == hw.name or (hw.name not in self.by_name and model == hw.base)
