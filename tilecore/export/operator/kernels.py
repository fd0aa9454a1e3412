"""The kernels of one operator: one is staged for each call that none serves yet.

As with variants, the search decides only how much is served. What is served is right by its guards.
"""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling, layout_for, origin_of, tensors_of
from tilecore.export.kernel.generate import KernelText, NotStaged, kernel_text
from tilecore.export.kernel.tiles import Calls
from tilecore.export.operator.cases import chips_of
from tilecore.export.operator.floats import Floats
from tilecore.export.operator.signature import is_one_axis
from tilecore.export.random_calls import at_same_ranks, reshaped, stretched
from tilecore.export.samples import Call, outcome_of
from tilecore.export.variants.search import Variants
from tilecore.export.variants.variables import Values
from tilecore.export.variants.variant import Turn, Variant, variant_of
from tilecore.graph.primitive import Primitive
from tilecore.kernel.strategy import Strategy
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.errors import TilecoreError
from tilecore.values.expr import Expr
from tilecore.values.record import Layout
from tilecore.values.watched import Guards, Watched

CLASS, RECORD = "StagedKernel", "TilingData"  # in a kernel's text
MOST_KERNELS = 32  # for one choice of dtypes on one chip, beyond those of the cases
_CALLS_FOR_CASES, _CALLS_FOR_VARIANT = 600, 60
_MOST_FAILURES = 2  # of one strategy in one variant


class FloatsCompiledIn(Exception):
    """A strategy has used the value of a float attribute, and not only handed it to a step."""


class _NoRoom(Exception):
    """The call needs a kernel of its own, and there are enough."""


@attrs.define(eq=False)
class Kernel:
    """One class, and one tiling key. `examples` has its smallest call for each arch and dtypes."""

    key: int
    strategy: Strategy
    layout: Layout
    staged: KernelText
    examples: dict[tuple[int, tuple[str | None, ...]], Call] = attrs.Factory(dict)

    def note(self, call: Call) -> None:
        place = call.hw.npu_arch, call.dtype
        self.examples[place] = min(self.examples.get(place, call), call, key=_weight)


@attrs.frozen
class Choice:
    """Within a variant, the kernel for one strategy's records that meet the guards of `staged`.

    `guards` are on the request, where the kernel read facts that follow from it.
    """

    kernel: Kernel
    staged: KernelText
    guards: Mapping[Expr, Any]


def _weight(call: Call) -> tuple[bool, int]:
    """An empty tensor shows little of a kernel."""
    sizes = [product(shape) for shape in call.shapes]
    return min(sizes) == 0, abs(sum(sizes) - 5000)


def _updated(tiling: Tiling) -> dict[str, str]:
    return {x.name: x.same_as for x in tensors_of(origin_of(tiling).problem).values() if x.same_as}


def _singles(call: Call) -> list[bool]:
    return [product(shape) == 1 for shape in call.shapes]


def _intricacy(call: Call) -> tuple[int, int, int]:
    """Calls with few long axes, and few kinds of shape, are the commonest."""
    axes = max(len(shape) - shape.count(1) for shape in call.shapes)
    return max(axes, 3), sum(_singles(call)), len({*call.shapes})


class Kernels:
    def __init__(
        self, engine: Engine, variants: Variants, floats: Floats, calls: Sequence[Call]
    ) -> None:
        self._engine, self._variants, self._floats = engine, variants, floats
        self.library = Calls(chips_of(calls))
        axes = variants.free.axes
        self._integers = [axes] if axes and is_one_axis(axes, calls) else []
        self.found: list[Kernel] = []
        self.choices: dict[Variant, list[Choice]] = {}
        self.refusals: dict[str, str] = {}  # by strategy: why some of its calls have no kernel
        self.is_cut_short = False
        self._failures: Counter[tuple[Variant, str]] = Counter()
        self._in_place: list[dict[str, str]] = []  # what the cases update
        self._fits: dict[Variant, bool] = {}
        self._shared: dict[object, list[Choice]] = {}  # by all that their staging was given
        self._tensors: dict[Variant, object] = {}  # their names and dtypes
        self._shown: set[tuple[str, object]] = set()  # to hand floats on as they are

    def can_be_asked(self, call: Call) -> bool:
        return all(type(call.attrs[name]) is int for name in self._integers)

    def find(self, call: Call, tiling: Tiling) -> Kernel | None:
        """The kernel that the host picks."""
        variant = self._variant(call, tiling)
        return None if variant is None else self._chosen(variant, call, tiling)

    def require(self, call: Call, tiling: Tiling) -> None:
        """Raises NotStaged if the call can have no kernel."""
        if (variant := self._variant(call, tiling)) is None:
            raise NotStaged(f"no tiling function can give {call.op.name} this tiling")
        self._in_place.append(_updated(tiling))
        (self._chosen(variant, call, tiling) or self._add(variant, call, tiling)).note(call)

    def explore(self, cases: Sequence[Call], variants: Iterable[Variant], most: int) -> None:
        """Try the calls around these cases and variants, which have one chip and dtypes."""
        rng, free = random.Random(0), self._variants.free
        most += len(self.found)
        starts = [rng.choice(cases) for _ in range(_CALLS_FOR_CASES)]
        uses_sizes = any(x and x.form for x in map(self._variants.find, cases))
        near = [at_same_ranks(rng, x, free) for x in starts[: len(starts) // 2]]
        far = [reshaped(rng, x, free, uses_sizes, limits.OPERATOR_RANK) for x in starts]
        for call in (variant.example for variant in variants if variant.turns):
            far += [
                call,
                *stretched(call),
                *(at_same_ranks(rng, call, free) for _ in range(_CALLS_FOR_VARIANT)),
            ]
        alike = [call for call in near if _singles(call) in map(_singles, cases)]
        for call in dict.fromkeys([*alike, *sorted([*near, *far], key=_intricacy)]):
            self._try(free.as_requested(call), len(self.found) < most)
        for variant in self.choices:
            self._share_with(variant)

    def _share_with(self, variant: Variant) -> None:
        """Give it every kernel that its own facts would stage, though no call has asked for it."""
        own = self.choices[variant]
        for turn in variant.turns:
            for _, layout in turn.layouts:
                shared = self._shared.get(self._given(variant, turn, layout), ())
                own += [each for each in shared if not any(each is other for other in own)]

    def _given(self, variant: Variant, turn: Turn, layout: Layout) -> object:
        """All that a kernel is staged from, but for the record."""
        name, hw = turn.strategy.name, variant.example.hw
        return name, hw, layout.fields, self._tensors[variant], _outline(turn.facts, {})

    def _try(self, call: Call, has_room: bool) -> None:
        try:
            if not (self.can_be_asked(call) and (x := self._variants.find(call)) and x.turns):
                return
            tiling = call.as_one_kernel(self._engine)
        except Exception:  # a guard or a planner refuses it, as it will in the host
            return
        if (variant := self._variant(call, tiling)) is None:
            return
        if _updated(tiling) not in self._in_place:  # the definition says that once, for all calls
            return
        if kernel := self._chosen(variant, call, tiling):
            kernel.note(call)
        elif self._failures[variant, tiling.strategy] < _MOST_FAILURES:
            try:
                self._add(variant, call, tiling, has_room).note(call)
            except _NoRoom:
                self.is_cut_short = True
            except NotStaged as error:
                self._failures[variant, tiling.strategy] += 1
                self.refusals.setdefault(tiling.strategy, str(error))

    def _variant(self, call: Call, tiling: Tiling) -> Variant | None:
        variant = self._variants.find(call)
        if not variant or len(tiling.parts) > 1 or not turn_of(variant, tiling.strategy):
            return None
        if any(each.strategy == tiling.strategy for each in origin_of(tiling).refusals):
            return None  # a last resort, which the host does not try
        # Its first form may have matched, and then declined these sizes.
        is_plain = bool(origin_of(tiling).problem.signature.form.accesses)
        if is_plain != bool(variant.form and variant.form.accesses):
            return None
        if variant not in self._fits:
            self._fits[variant] = self._floats.serve(call)
        return variant if self._fits[variant] else None

    def _chosen(self, variant: Variant, call: Call, tiling: Tiling) -> Kernel | None:
        free = self._variants.free
        values, layout = Values(free.as_requested(call), free), layout_for(tiling)
        for choice in self.choices.get(variant, ()):
            kernel = choice.kernel
            if (
                kernel.strategy.name == tiling.strategy
                and kernel.layout.fields == layout.fields
                and all(values[term] == value for term, value in choice.guards.items())
                and choice.staged.serves(origin_of(tiling).plan)
            ):
                return kernel
        return None

    def _add(self, variant: Variant, call: Call, tiling: Tiling, has_room: bool = True) -> Kernel:
        strategy, layout = origin_of(tiling).match.strategy, layout_for(tiling)
        if strategy.tabulated:
            raise NotStaged(f"the planner of {strategy.name} cannot run in a tiling function")
        origin, turn = origin_of(tiling), turn_of(variant, strategy.name)
        assert turn is not None
        self._tensors[variant] = tuple(
            (x.name, x.dtype) for x in tensors_of(origin.problem).values()
        )
        shared = self._shared.setdefault(self._given(variant, turn, layout), [])
        if known := next((each for each in shared if each.staged.serves(origin.plan)), None):
            self.choices.setdefault(variant, []).append(known)
            return known.kernel
        if not has_room:
            raise _NoRoom
        staged, guards = self._staged(call, tiling, self._floats.constants(call))
        if self._floats.fields and (strategy.name, call.dtype) not in self._shown:
            self._shown.add((strategy.name, call.dtype))
            self._require_same(self._floats.second(call), tiling, staged)
        alike = (x for x in self.found if x.strategy.name == strategy.name)
        same = (
            x for x in alike if (x.staged.text, x.layout.fields) == (staged.text, layout.fields)
        )
        if (kernel := next(same, None)) is None:
            self.found.append(kernel := Kernel(len(self.found), strategy, layout, staged))
        self.choices.setdefault(variant, []).append(choice := Choice(kernel, staged, guards))
        shared += [] if guards else [choice]
        return kernel

    def _require_same(self, other: Call, tiling: Tiling, staged: KernelText) -> None:
        try:
            second = other.tile(self._engine)
        except TilecoreError:
            raise FloatsCompiledIn from None
        if outcome_of(second) != outcome_of(tiling):
            raise FloatsCompiledIn
        constants = self._floats.constants(other, second=True)
        if self._staged(other, second, constants)[0].text != staged.text:
            raise FloatsCompiledIn

    def _staged(
        self, call: Call, tiling: Tiling, constants: Mapping[float, str]
    ) -> tuple[KernelText, dict[Expr, Any]]:
        """With watched facts, so that it is known which of them the kernel reads."""
        origin, free = origin_of(tiling), self._variants.free
        own = variant_of(self._engine, free.as_requested(call), free)
        if own is None or (turn := turn_of(own, tiling.strategy)) is None:
            raise NotStaged(f"{tiling.strategy} does not match {call.op.name} at launch")
        vars(own.guards).update(vars(Guards()))  # so that it notes even what the variant knows
        with own.guards.switched(True):
            staged = kernel_text(
                turn.strategy,
                turn.facts,
                origin.plan,
                call.hw,
                tensors_of(origin.problem),
                name=CLASS,
                record_type=RECORD,
                constants=constants,
                library=self.library,
            )
        return staged, own.guards.values


def _outline(value: Any, seen: dict[int, int]) -> object:
    """Equal for facts that differ only in watched values. Unknown objects must be the same."""
    if isinstance(value, Watched):
        return Watched
    if value is None or isinstance(value, str | int | float | complex):
        return repr(value)
    if isinstance(value, Mapping):
        return Mapping, *((_outline(k, seen), _outline(x, seen)) for k, x in value.items())
    if isinstance(value, tuple | list | set | frozenset):
        return type(value), *(_outline(each, seen) for each in value)
    if isinstance(value, Primitive) or not attrs.has(type(value)):
        return id(value)
    if id(value) in seen:
        return "again", seen[id(value)]
    seen[id(value)] = len(seen)
    return type(value), *(_outline(getattr(value, x.name), seen) for x in attrs.fields(type(value)))


def turn_of(variant: Variant, strategy: str) -> Turn | None:
    return next((each for each in variant.turns if each.strategy.name == strategy), None)
