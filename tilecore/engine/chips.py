"""The chips that an engine knows, and any other that a file or a table describes."""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import attrs

from tilecore.values.errors import HardwareError, brief, unknown
from tilecore.values.files import lower_keys, read_toml
from tilecore.values.hardware import Hardware
from tilecore.values.profiles import build_profile

_DEEPEST_BASE = 16
_REMEMBERED = 4096


class _ByName(Mapping[str, Hardware]):
    """The registered chips, under short names too, and behind them the further models."""

    def __init__(self, chips: "Chips") -> None:
        self.registered: dict[str, Hardware] = {}
        self.models: dict[str, Path | Hardware] = {}  # a path, until the model is first named
        self._chips = chips

    def __getitem__(self, name: str) -> Hardware:
        found = self.registered.get(name) or self.models[name]
        if isinstance(found, Path):
            found = self.models[name] = self._chips.resolve(found, encoding="utf-8")
        return found

    def __contains__(self, name: object) -> bool:
        return name in self.registered or name in self.models

    def __iter__(self) -> Iterator[str]:
        return iter(self.registered | self.models)

    def __len__(self) -> int:
        return len(self.registered | self.models)


class Chips:
    def __init__(self) -> None:
        self.by_name = _ByName(self)
        self._variants: dict[str, Hardware] = {}

    @property
    def all(self) -> list[Hardware]:
        """Without the further models, which differ from these only in counts and speeds."""
        return [hw for name, hw in sorted(self.by_name.registered.items()) if name == hw.name]

    @property
    def with_models(self) -> list[Hardware]:
        return [hw for name, hw in sorted(self.by_name.items()) if name == hw.name]

    def add(self, spec: Any, encoding: str | None = None) -> list[str]:
        """Register a profile, or a folder of further models. A profile may take a model's name."""
        if isinstance(spec, os.PathLike) and Path(spec).is_dir():
            models = {path.stem.lower(): path for path in sorted(Path(spec).glob("*.toml"))}
            self.by_name.models |= models
            return list(models)
        hw = self.resolve(spec, encoding=encoding)
        names = (hw.name, *map(str.lower, hw.short_names))
        for name in names:
            if name in self.by_name.registered:
                raise HardwareError(f"the chip name '{name}' is already in use")
        self.by_name.registered |= dict.fromkeys(names, hw)
        return [hw.name]

    def resolve(
        self, spec: Any, folder: Path | None = None, depth: int = 0, encoding: str | None = None
    ) -> Hardware:
        """A profile from a name, a path, a table of keys (with `base` for the rest), or itself."""
        if isinstance(spec, Hardware):
            return spec
        if isinstance(spec, str):
            names = self.by_name
            if known := names.registered.get(spec) or names.get(spec.strip().lower()):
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

            return read_platform(path, self.all, self.by_name)
        if path.suffix.lower() != ".toml" and not os.path.isfile(path):  # noqa: PTH113
            alike = get_close_matches(os.fspath(spec).lower()[:100], self.by_name.models, n=1)
            listed = [*self.by_name.registered, *alike]  # all the models would fill a screen
            raise HardwareError(unknown("chip", os.fspath(spec), listed))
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
        found = build_profile(table | {"base": lineage}, base, source)
        # A chip that is cut down from another has lost HBM with its L2, and regains both together.
        whole = self.by_name.registered.get(base.base or "")
        is_cut = whole and self.by_name.get(base.name) is base and base.l2_bytes < whole.l2_bytes
        if whole and is_cut and found.l2_bytes > base.l2_bytes:
            base = attrs.evolve(base, costs=whole.costs)
            return build_profile(table | {"base": lineage}, base, source)
        return found

    def means(self, name: str, hw: Hardware) -> bool:
        """Whether settings for the chip `name` apply to `hw`: to it, or to a user's variant."""
        model = self.by_name[name].name if name in self.by_name else name
        if model != hw.base or model == hw.name:
            return model == hw.name
        return hw.name not in self.by_name.registered and self.by_name.get(hw.name) != hw
