"""Learning, by probes, how the chain of strategies and their facts follow from a call.

`Strategy.match` is any Python at all, so it is run at export and only its results reach C++.
A fact that always equals something known at launch becomes that rule. The others are tabulated
under the traits that they depend on.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import origin_of
from tilecore.export.freedom import Freedom, Quantity, Structure
from tilecore.export.launch import BadAttribute
from tilecore.export.planners import Planners
from tilecore.export.probing import Probe, Prober, Turn
from tilecore.export.samples import Call, Sample
from tilecore.export.translate.types import Struct
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware
from tilecore.values.shapes import Shape

# What a call may change about a chip, unless a `match` has read it.
HW_NUMBERS = (
    *("vector_cores", "cube_cores", "ub_bytes", "ub_reserved_bytes"),
    *("l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "bias_bytes", "l2_bytes"),
    *("block_bytes", "cache_line_bytes", "vector_bytes"),
)
_FIRST_PROBES = 240  # shared among the forms
_LEAST_PROBES = 8
_MOST_PROBES = 2500  # of one form

Key = tuple[Any, ...]
Selector = tuple[tuple[Shape, ...] | None, FrozenMap[Any]]


class Irregular(Exception):
    """Calls that look alike to C++ and yet get different facts."""


def chip_of(hw: Hardware) -> Hardware:
    """A profile without the numbers that a call gives."""
    blank: dict[str, Any] = dict.fromkeys(HW_NUMBERS, 0)
    return attrs.evolve(hw, **blank)


@attrs.frozen
class Form:
    """All that is compiled in for a group of calls. A project's entry may narrow it to `shapes`."""

    dtype: tuple[str | None, ...]
    attrs: FrozenMap[Any]
    config: FrozenMap[Any]
    strategy: str | None
    chip: Hardware
    hw: FrozenMap[int]
    shapes: tuple[Shape, ...] | None = None


class Survey:
    def __init__(
        self, engine: Engine, samples: Sequence[Sample], freedom: Freedom, planners: Planners
    ) -> None:
        self._engine, self.freedom, self._planners = engine, freedom, planners
        self._prober = Prober(engine, freedom, (each.tiling.tiling_key for each in samples))
        self._calls = [each.call for each in samples]
        self.forms: dict[Form, Call] = {}  # each with a call that has it
        self.probes: dict[Form, list[Probe]] = {}
        self.rules: dict[tuple[Struct, str], Quantity] = {}
        self.keys: list[Quantity] = []
        self._fixed: tuple[list[str], list[str]] = [], []
        self._pools: dict[Key, list[Structure]] = {}
        self._keyed: dict[Key, dict[Key, Structure]] = {}
        self._inputs = min(len(call.shapes) for call in self._calls)
        for call in {self._form(call): call for call in self._calls}.values():
            self._prober.of_call(call, call.attrs)
        # A probe may find that a `match` reads more than was thought, which changes the forms.
        while not self.forms or self._fixed != self._read():
            self._fixed = self._read()
            self._explore()

    @property
    def hw_read(self) -> set[str]:
        return self._prober.hw_read

    @property
    def fixed_settings(self) -> list[str]:
        return self._fixed[1]

    def compiled_in(self, settings: Iterable[str]) -> tuple[str, ...]:
        """The names of what a call cannot change, beyond the dtypes and the chip."""
        attributes = next(iter(self.forms)).attrs
        return (*attributes, *(x for x in self.fixed_settings if x in settings), *self._fixed[0])

    def serves(self, sample: Sample) -> bool:
        """Whether a case's graph holds for other sizes, and C++ can work out its traits."""
        call = sample.call
        try:
            self.freedom.traits(call, call.shapes, call.attrs)
        except BadAttribute:
            return False
        return not origin_of(sample.tiling).problem.signature.read_shapes

    def key_of(self, probe: Probe) -> Key:
        return tuple(each.of(probe.traits, probe.attrs) for each in self.keys)

    def result_of(self, probe: Probe) -> Hashable:
        """What the tables must give for a probe: all but the facts that have a rule."""
        turns = tuple((t.strategy.name, t.settings, t.layouts, self._rest(t)) for t in probe.turns)
        return probe.is_valid, probe.program, turns

    def _rest(self, turn: Turn) -> Hashable:
        struct = self._planners.facts_of(turn)
        names = [n for n in struct.fields if (struct, n) not in self.rules] if struct else []
        return tuple(self._planners.fact(turn, name) for name in names)

    def _read(self) -> tuple[list[str], list[str]]:
        settings = sorted(self._prober.settings_read & self._planners.setting_names)
        return [name for name in HW_NUMBERS if name in self.hw_read], settings

    def _form(self, call: Call) -> Form:
        numbers, settings = self._fixed
        return Form(
            call.dtype,
            FrozenMap({k: v for k, v in call.attrs.items() if k not in self.freedom.names}),
            FrozenMap({k: v for k, v in call.config.items() if k in settings}),
            call.strategy,
            chip_of(call.hw),
            FrozenMap({name: getattr(call.hw, name) for name in numbers}),
        )

    def _explore(self) -> None:
        self.forms, self.probes = {}, defaultdict(list)
        self._tried: set[tuple[Form, Structure]] = set()
        seen = set()
        for call in self._calls:
            form = self._form(call)
            call = attrs.evolve(call, config=form.config)
            self.forms.setdefault(form, call)
            outline = [(len(shape), set(shape) <= {1}) for shape in call.shapes]
            if (mark := (form, call.attrs, *outline)) not in seen:
                seen.add(mark)
                self._add(form, self._prober.of_call(call, form.attrs))
        for form, call in list(self.forms.items()):
            for shapes, values in _selectors(self._engine, call, self.freedom.names):
                narrower = attrs.evolve(form, shapes=shapes, attrs=FrozenMap(form.attrs | values))
                self.forms[narrower] = call.with_shapes(shapes or call.shapes)
        count = max(_LEAST_PROBES, _FIRST_PROBES // len(self.forms))
        for number, (form, call) in enumerate(self.forms.items()):
            pool = self._pool(call)
            for at in range(number * count, (number + 1) * count):
                self._probe(form, pool[at % len(pool)])
        self._fit()
        while sum([self._fill(form) for form in self.forms]):
            self._fit()

    def _pool(self, call: Call) -> list[Structure]:
        present = tuple(shape is None for shape in call.inputs)
        if present not in self._pools:
            self._pools[present] = self.freedom.pool(call)
        return self._pools[present]

    def _probe(self, form: Form, structure: Structure) -> None:
        call = self.forms[form]
        call = attrs.evolve(call, attrs=FrozenMap(call.attrs | structure.attrs | form.attrs))
        if form.shapes is None:
            self._add(form, self._prober.of_structure(call, structure, form.attrs))
        else:
            self._add(form, self._prober.of_call(call, form.attrs, form.shapes))

    def _add(self, form: Form, probe: Probe | None) -> None:
        if probe is not None:
            self.probes[form].append(probe)
            self._planners.prepare(probe.turns)

    def _fill(self, form: Form) -> int:
        """Probe each key that the pool has and the form lacks. Returns how many there were."""
        probes = self.probes[form]
        before, known = len(probes), {self.key_of(probe) for probe in probes}
        for key, structure in self._pool_by_key(form).items():
            if (
                key not in known
                and len(probes) < _MOST_PROBES
                and (form, structure) not in self._tried
            ):
                self._tried.add((form, structure))
                self._probe(form, structure)
        return len(probes) - before

    def _pool_by_key(self, form: Form) -> dict[Key, Structure]:
        call, shapes = self.forms[form], form.shapes
        mark = (tuple(shape is None for shape in call.inputs), shapes, form.attrs, *self.keys)
        if mark not in self._keyed:
            found: dict[Key, Structure] = {}
            for each in self._pool(call):
                values = each.attrs | form.attrs
                try:
                    traits = self.freedom.traits(call, shapes or each.shapes(2), values)
                except BadAttribute:
                    continue
                found.setdefault(tuple(key.of(traits, values) for key in self.keys), each)
            self._keyed[mark] = found
        return self._keyed[mark]

    def _fit(self) -> None:
        self.rules = self._fitted_rules()
        numbers: dict[Hashable, int] = {}
        rows = [
            (at, probe, numbers.setdefault(self.result_of(probe), len(numbers)))
            for at, probes in enumerate(self.probes.values())
            for probe in probes
        ]
        certain, possible = self.freedom.certain_keys, self.freedom.possible_keys(self._inputs)
        groups: dict[Key, list[tuple[Probe, int]]] = defaultdict(list)
        for at, probe, result in rows:
            groups[at, *(each.of(probe.traits, probe.attrs) for each in certain)].append(
                (probe, result)
            )
        mixed = [group for group in groups.values() if len({result for _, result in group}) > 1]
        self.keys = certain + _telling_apart(mixed, possible)

    def _fitted_rules(self) -> dict[tuple[Struct, str], Quantity]:
        seen: dict[tuple[Struct, str], list[tuple[Form, Probe, Any]]] = defaultdict(list)
        for form, probes in self.probes.items():
            for probe in probes:
                for turn in probe.turns:
                    struct = self._planners.facts_of(turn)
                    for name in struct.fields if struct else ():
                        seen[struct, name].append((form, probe, self._planners.fact(turn, name)))
        rules = {}
        for column, found in seen.items():
            if len({(id(form), value) for form, _, value in found}) > len(
                {id(x[0]) for x in found}
            ):
                for rule in self.freedom.rules(self._inputs):
                    if all(rule.of(p.traits, p.attrs) == value for _, p, value in found):
                        rules[column] = rule
                        break
        return rules


def _selectors(engine: Engine, call: Call, free: Sequence[str]) -> list[Selector]:
    """The shapes and free attributes that a project has settings for, alone and together."""
    found: dict[Selector, None] = {}
    for entry in engine._project.entries(call.op.name) if engine._project else ():
        values = FrozenMap({name: x for name, x in entry.attrs.items() if name in free})
        if len(entry.inputs or call.shapes) != len(call.shapes) or not (entry.inputs or values):
            continue
        for shapes, others in [(None, FrozenMap[Any]()), *found]:
            agree = all(others.get(name, value) == value for name, value in values.items())
            if agree and (shapes or entry.inputs) == (entry.inputs or shapes):
                found[shapes or entry.inputs, FrozenMap(others | values)] = None
    return list(found)


def _telling_apart(
    groups: Iterable[Sequence[tuple[Probe, int]]], candidates: Sequence[Quantity]
) -> list[Quantity]:
    """Few candidates, and early ones, that give each result of a group keys of its own."""
    rows = [
        (number, [each.of(probe.traits, probe.attrs) for each in candidates], result)
        for number, group in enumerate(groups)
        for probe, result in group
    ]

    def suffice(places: Sequence[int]) -> bool:
        results: dict[Key, int] = {}
        return all(
            results.setdefault((number, *[values[at] for at in places]), result) == result
            for number, values, result in rows
        )

    chosen: list[int] = []
    while not suffice(chosen):
        # The last of the shortest run of candidates that suffices is one that is needed.
        runs = range(min(chosen, default=len(candidates)))
        needed = next((at for at in runs if suffice([*chosen, *range(at + 1)])), None)
        if needed is None:
            raise Irregular
        chosen.append(needed)
    return [candidates[at] for at in sorted(chosen)]
