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
from tilecore.export.forms import Fixed, Form, narrower_forms
from tilecore.export.freedom import Freedom, Quantity, Structure
from tilecore.export.launch import BadAttribute
from tilecore.export.planners import Planners
from tilecore.export.probing import Probe, Prober, Turn
from tilecore.export.samples import Call, Sample
from tilecore.export.translate.types import INT, Struct
from tilecore.export.watching import Formula, Term, essential
from tilecore.values import limits
from tilecore.values.frozen import FrozenMap

_FIRST_PROBES = 240  # shared among the forms
_LEAST_PROBES = 8
_MOST_PROBES = 2500  # of one form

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
        counts = [key.count(0) for key in self.keys]
        return (
            4 if max(counts) > limits.RANK + 1 else 8 if limits.RANK + 1 in counts else limits.RANK
        )

    def exported(self, form: Form) -> list[Probe]:
        most = limits.RANK if form.shapes else self.most_rank
        return [x for x in self.probes[form] if max(x.traits.ranks) <= most or x in self._of_cases]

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
            pool = self._pool(call)
            for at in range(number * count, (number + 1) * count):
                self._probe(form, pool[at % len(pool)])
        self._fit()
        while self.fixed == self._read() and [x for x in self.forms if self._fill(x)]:
            self._fit()

    def _pool(self, call: Call) -> list[Structure]:
        absent = tuple(shape is None for shape in call.inputs)
        if absent not in self._pools:
            self._pools[absent] = self.freedom.pool(call)
        return self._pools[absent]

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
        known = {self.key_of(probe) for probe in self.exported(form)}
        pool = self._pool_by_key(form).items()
        missing = [x for key, x in pool if key not in known and (form, x) not in self._tried]
        missing = [each for each in missing if form.shapes or max(each.ranks) <= self.most_rank]
        del missing[max(0, _MOST_PROBES - len(self.probes[form])) :]
        for structure in missing:
            self._probe(form, structure)
        return len(missing)

    def _pool_by_key(self, form: Form) -> dict[Key, Structure]:
        call, shapes = self.forms[form], form.shapes
        mark = (tuple(shape is None for shape in call.inputs), shapes, form.attrs, *self.keys)
        if mark not in self._keyed:
            found = self._keyed[mark] = {}
            for each in sorted(self._pool(call), key=lambda each: max(each.ranks)):
                values = each.attrs | form.attrs
                try:
                    traits = self.freedom.traits(call, shapes or each.shapes(2), values)
                except BadAttribute:
                    continue
                found.setdefault(tuple(key.of(traits, values) for key in self.keys), each)
        return self._keyed[mark]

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
