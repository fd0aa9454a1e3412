"""ALG_CONFIG: the layers of settings, and the order of strategies that they ask for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from tilecore.engine.registry import Registry
from tilecore.graph.operator import Operator
from tilecore.kernel.strategy import Strategy
from tilecore.values.errors import ConfigError, brief, unknown
from tilecore.values.files import lower_keys
from tilecore.values.hardware import Hardware
from tilecore.values.settings import keys_of, parse_settings


@attrs.frozen(eq=False)
class Layer:
    """An operator's or a project's settings, by strategy family or full name."""

    prefer: tuple[str, ...]
    sections: Mapping[str, Mapping[str, Any]]
    part: int | None = None  # of a pipeline, if it is for that one alone
    cut: int | None = None  # which of a pipeline's cuts to take, from the most promising
    apart: frozenset[str] = frozenset()  # strategies whose family's name means a plugin's

    def settings_for(self, strategy: Strategy) -> list[Mapping[str, Any]]:
        family = strategy.name if strategy.name in self.apart else strategy.family
        names = dict.fromkeys((family, strategy.name))
        return [self.sections[name] for name in names if name in self.sections]


def read_layer(table: Mapping[str, Any], source: str, registry: Registry) -> Layer:
    """A layer from a table with lower-case keys, with every name and value checked."""
    prefer = table.get("prefer", ())
    prefer = [prefer] if isinstance(prefer, str) else prefer
    sections = {}
    try:
        if not isinstance(prefer, list | tuple):
            raise ConfigError(f"prefer must be a list of strategies, not {brief(prefer)}")
        for name in prefer:
            strategies_named(name, registry)
        for name, section in table.items():
            if name != "prefer":
                strategies = strategies_named(name, registry)
                sections[name] = flat_settings(section, strategies, f"the section '{name}'")
                for strategy in strategies:
                    parse_settings(strategy.settings, sections[name])
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from error
    apart = frozenset(each for name in sections for each in registry.catalogue.displaced(name))
    return Layer(tuple(name.strip().lower() for name in prefer), sections, apart=apart)


def operator_layers(operator: Operator, hw: Hardware, registry: Registry) -> list[Layer]:
    """The operator's ALG_CONFIG, then its section for this chip."""
    source = f"the alg_config of {operator.name}"
    table = lower_keys(operator.alg_config, source, ConfigError)
    chips = [name for name in table if name in registry.chips.by_name or name == hw.name]
    layers = [read_layer({k: v for k, v in table.items() if k not in chips}, source, registry)]
    for chip in chips:
        layer = read_layer(lower_keys(table[chip], source, ConfigError), source, registry)
        layers += [layer] * registry.chips.means(chip, hw)
    return layers


def strategies_named(name: Any, registry: Registry) -> list[Strategy]:
    found = registry.catalogue.named(str(name).strip().lower())
    if not found:
        message = unknown("strategy", name, registry.strategy_names)
        raise ConfigError("; ".join([message, *registry.problems]))
    return found


def flat_settings(table: Any, strategies: Iterable[Strategy], what: str) -> dict[str, Any]:
    """Settings under lower-case keys, each of which one of these strategies takes."""
    settings = lower_keys(table, what, ConfigError)
    known: set[str] = set()
    for strategy in strategies if settings else ():
        known.update(keys_of(strategy.settings))
        if known.issuperset(settings):
            break
    for key in settings:
        if key not in known:
            raise ConfigError(unknown("setting", key, known))
    return settings


def in_order(
    strategies: Iterable[Strategy], layers: Sequence[Layer], registry: Registry
) -> Iterator[Strategy]:
    """Those that the latest layer prefers, then those of earlier layers, then by priority."""
    wishes = [name for layer in reversed(layers) for name in layer.prefer]
    named = (each for name in wishes for each in registry.catalogue.named(name))
    preferred = dict.fromkeys(each for each in named if each in strategies)
    yield from preferred
    yield from (each for each in strategies if each not in preferred)
