"""Learning, by probes, how the chain of strategies and their facts follow from a call.

`Strategy.match` is any Python at all, so it is run at export and only its results reach C++.
A fact that always equals something known at launch becomes that rule. The others are tabulated
under the traits that they depend on.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import origin_of
from tilecore.export.forms import Fixed, Form, narrower_forms
from tilecore.export.freedom import EVERY_RANK, Freedom, Quantity, Structure
from tilecore.export.launch import BadAttribute, Traits
from tilecore.export.planners import Planners
from tilecore.export.probing import Probe, Prober, Turn
from tilecore.export.samples import Call, Sample
from tilecore.export.translate.types import INT, Struct
from tilecore.export.watching import Formula, Term, essential
from tilecore.values import limits
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape

_FIRST_PROBES = 400  # shared among the forms
_LEAST_PROBES = 8
_LOW_RANK = 8  # the most that the vendor's operators take
_MOST_PROBES = 2500  # of one form
_MOST_KEYS = 1000  # values of the keys, up to which every rank is probed

Key = tuple[Any, ...]
Fact = tuple[Struct, str]


class Irregular(Exception):
    """Calls that look alike to C++ and yet get different facts."""


class Survey:
    def __init__(
        self, engine: Engine, samples: Sequence[Sample], freedom: Freedom, planners: Planners
    ) -> None:
        self._engine, self.freedom, self._planners = engine, freedom, planners
        self._prober = Prober(engine, freedom, (each.tiling.tiling_key for each in samples))
        self._calls = [each.call for each in samples]
        self._inputs = min(len(call.shapes) for call in self._calls)
        self._pools: dict[Key, list[Structure]] = {}
        self._firsts: dict[Key, list[Structure]] = {}
        self._keyed: dict[Key, dict[Key, Structure]] = {}
        self._tried: set[tuple[Form, Structure]] = set()
        self.forms: dict[Form, Call] = {}  # each with a call that has it
        self.probes: dict[Form, list[Probe]] = {}
        self.rules: dict[Fact, Quantity | Term] = {}
        self._of_cases: set[Probe] = set()
        self.keys: list[Quantity] = []
        self.fixed = self._read()
        for form, call in {self.fixed.form_of(call): call for call in self._calls}.items():
            self._prober.of_call(call, form.attrs)
        # A probe may find that a `match` reads more than was thought, which changes the forms.
        while not self.forms or self.fixed != self._read():
            self.fixed = self._read()
            self._explore()

    def serves(self, sample: Sample) -> bool:
        """Whether a case's graph holds for other sizes, and C++ can work out its traits."""
        call = sample.call
        try:
            self.freedom.traits(call, call.shapes, call.attrs)
        except BadAttribute:
            return False
        return not origin_of(sample.tiling).problem.signature.read_shapes

    @property
    def most_rank(self) -> int:
        """Where each rank, or each choice of axes, has facts of its own, the tables stop early."""
        most = max(key.count(0) for key in self.keys)
        if most <= limits.RANK:
            return limits.RANK
        return _LOW_RANK if most == limits.RANK + 1 else _LOW_RANK // 2

    def exported(self, form: Form) -> list[Probe]:
        """Above `most_rank`, only the cases and the probes that need no new facts."""
        probes = self.probes[form]
        if form.shapes or self.most_rank == limits.RANK:
            return probes
        low = (x for x in probes if max(x.traits.ranks) <= self.most_rank or x in self._of_cases)
        results = set(map(self.result_of, low))
        return [probe for probe in probes if self.result_of(probe) in results]

    def key_of(self, probe: Probe) -> Key:
        return tuple(each.of(probe.traits, probe.attrs) for each in self.keys)

    def result_of(self, probe: Probe) -> Hashable:
        """What the tables must give for a probe: all but the facts that have a rule."""
        turns = tuple(
            (turn.strategy.name, turn.settings, turn.layouts, *self.tabled(probe, turn).items())
            for turn in probe.turns
        )
        return probe.refuser, probe.program, turns

    def tabled(self, probe: Probe, turn: Turn) -> dict[str, Hashable]:
        """The facts of a turn that have no rule, or are an exception to theirs."""
        found = {}
        for fact in self._planners.facts_of(turn):
            rule = self.rules.get(fact)
            if rule is None or isinstance(rule, Quantity):
                value = self._planners.fact(turn, fact[1])
                if rule is None or rule.of(probe.traits, probe.attrs) != value:
                    found[fact[1]] = value
        return found

    def _read(self) -> Fixed:
        return Fixed(
            tuple(name for name in self._calls[0].attrs if name not in self.freedom.names),
            tuple(sorted(self._prober.settings_read)),
            essential(self._prober.hw_read),
        )

    def _explore(self) -> None:
        self.forms, self.probes, self._tried = {}, defaultdict(list), set()
        seen = set()
        for call in self._calls:
            form = self.fixed.form_of(call)
            call = attrs.evolve(call, config=form.config)
            self.forms.setdefault(form, call)
            outline = [(len(shape), set(shape) <= {1}) for shape in call.shapes]
            if (mark := (form, call.attrs, *outline)) not in seen:
                seen.add(mark)
                self._add(form, self._prober.of_call(call, form.attrs))
        self._of_cases = {probe for probes in self.probes.values() for probe in probes}
        for form, call in list(self.forms.items()):
            self.forms |= narrower_forms(self._engine, form, call, self.freedom.names)
        count = max(_LEAST_PROBES, _FIRST_PROBES // len(self.forms))
        for number, (form, call) in enumerate(self.forms.items()):
            start = number * count % len(first := self._first_probes(call))
            for structure in (first[start:] + first[:start])[:count]:
                self._probe(form, structure)
        self._settle()
        if self.most_rank < limits.RANK and self.fixed == self._read():
            self._confirm()

    def _settle(self) -> None:
        self._fit()
        while self.fixed == self._read() and [form for form in self.forms if self._fill(form)]:
            self._fit()

    def _confirm(self) -> None:
        """Keys with many values can fit a few probes by chance, so try all of the low ranks."""
        for form, call in self.forms.items():
            for structure in self._pool(call)[: _FIRST_PROBES if form.shapes else None]:
                if max(structure.ranks) <= _LOW_RANK and (form, structure) not in self._tried:
                    self._probe(form, structure)
        self._settle()
        keys = [
            (form, self.key_of(probe))
            for form in self.forms
            for probe in self.probes[form]
            if probe.program and max(probe.traits.ranks) <= _LOW_RANK and not form.shapes
        ]
        if len(keys) < 2 * len(set(keys)):  # too few probes bear each other out
            self.keys = self.freedom.exact_keys(self._inputs)

    def _pool(self, call: Call) -> list[Structure]:
        absent = tuple(shape is None for shape in call.inputs)
        if absent not in self._pools:
            self._pools[absent] = self.freedom.pool(call)
        return self._pools[absent]

    def _first_probes(self, call: Call) -> list[Structure]:
        """Every rank, then in turn for each value of the certain keys, another kind of call."""
        absent = tuple(shape is None for shape in call.inputs)
        if absent not in self._firsts:
            pool, certain = self._pool(call), self.freedom.certain_keys
            small = [
                x for x in self.freedom.possible_keys(self._inputs) if x.count(0) < limits.RANK
            ]
            kinds: dict[Key, dict[Key, Structure]] = defaultdict(dict)
            for each, traits, values in self._described(call, None, FrozenMap()):
                group, kind = (
                    tuple(x.of(traits, values) for x in keys) for keys in (certain, small)
                )
                kinds[group].setdefault(kind, each)
            turns = chain.from_iterable(zip_longest(*(each.values() for each in kinds.values())))
            mixed = chain.from_iterable(zip_longest(pool[:EVERY_RANK], filter(None, turns)))
            self._firsts[absent] = list(dict.fromkeys(filter(None, mixed)))
        return self._firsts[absent]

    def _probe(self, form: Form, structure: Structure) -> None:
        self._tried.add((form, structure))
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
        known = {self.key_of(probe) for probe in self.probes[form]}
        pool = self._pool_by_key(form).items()
        missing = [x for key, x in pool if key not in known and (form, x) not in self._tried]
        if not form.shapes and math.prod(x.count(0) for x in self.keys) > _MOST_KEYS:
            missing = [each for each in missing if max(each.ranks) <= self.most_rank]
        del missing[max(0, _MOST_PROBES - len(self.probes[form])) :]
        for structure in missing:
            self._probe(form, structure)
        return len(missing)

    def _pool_by_key(self, form: Form) -> dict[Key, Structure]:
        call, shapes = self.forms[form], form.shapes
        mark = (tuple(shape is None for shape in call.inputs), shapes, form.attrs, *self.keys)
        if mark not in self._keyed:
            found = self._keyed[mark] = {}
            for each, traits, values in self._described(call, shapes, form.attrs):
                found.setdefault(tuple(key.of(traits, values) for key in self.keys), each)
        return self._keyed[mark]

    def _described(
        self, call: Call, shapes: tuple[Shape, ...] | None, pinned: FrozenMap[Any]
    ) -> Iterator[tuple[Structure, Traits, dict[str, Any]]]:
        """The pool from the lowest ranks up, with each structure's traits and attributes."""
        for each in sorted(self._pool(call), key=lambda each: max(each.ranks)):
            values = each.attrs | pinned
            with contextlib.suppress(BadAttribute):
                yield each, self.freedom.traits(call, shapes or each.shapes(2), values), values

    def _fit(self) -> None:
        uses: dict[Fact, list[tuple[int, Probe, Turn]]] = defaultdict(list)
        numbered = [(at, x) for at, probes in enumerate(self.probes.values()) for x in probes]
        for form, probe in numbered:
            for turn in probe.turns:
                for fact in self._planners.facts_of(turn):
                    uses[fact].append((form, probe, turn))
        rules = {fact: self._rule(fact, found) for fact, found in uses.items()}
        self.rules = {fact: rule for fact, rule in rules.items() if rule is not None}

        certain = self.freedom.certain_keys
        results: dict[Hashable, int] = {}
        groups: dict[Key, list[tuple[Probe, int]]] = defaultdict(list)
        for form, probe in numbered:
            result = results.setdefault(self.result_of(probe), len(results))
            key = (form, *(each.of(probe.traits, probe.attrs) for each in certain))
            groups[key].append((probe, result))
        mixed = [group for group in groups.values() if len({result for _, result in group}) > 1]
        self.keys = certain + _telling_apart(mixed, self.freedom.possible_keys(self._inputs))

    def _rule(self, fact: Fact, uses: Sequence[tuple[int, Probe, Turn]]) -> Quantity | Term:
        struct, name = fact
        given = [getattr(turn.facts, name) for _, _, turn in uses]
        terms = {each.term if type(each) is Formula else None for each in given}
        if len(terms) == 1 and None not in terms and struct.used[name] == INT:
            return terms.pop()
        found = [(form, probe, self._planners.fact(turn, name)) for form, probe, turn in uses]
        if len({(form, value) for form, _, value in found}) == len({form for form, _, _ in found}):
            return None  # within each form it is a constant
        # The best rule leaves the fewest values to tabulate.
        least, best = len({value for _, _, value in found}) - 1, None
        for rule in self.freedom.rules(self._inputs):
            left = {value for _, x, value in found if rule.of(x.traits, x.attrs) != value}
            if not left:
                return rule
            if len(left) < least / 4:
                least, best = 4 * len(left), rule
        return best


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
