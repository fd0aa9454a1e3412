"""Calls of another form than the example's: other ranks, broadcasts, inputs and attributes.

Nothing is known of the operator but what it accepts. So a change is made at random, and if it is
refused, a second change may mend it: a flag that transposes an input needs its axes swapped too.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, combinations
from random import Random
from typing import Any

from tilecore.graph.operator import REQUIRED
from tilecore.sweep.trial import Holder, Space, Trial
from tilecore.values.dtypes import DTYPES
from tilecore.values.shapes import Shape

_HIGHEST_RANK = 10
_REPAIRS = 30
_SMALL_SIZES = (2, 3, 4, 5, 6, 7)
_WINDOWS = (1, 1, 1, 2, 2, 3, 3, 4, 5, 7)  # and strides, pads and dilations


class Forms:
    def __init__(self, space: Space, start: Trial, rng: Random) -> None:
        self._space, self._start, self._rng = space, start, rng
        self._words: dict[str, list[str]] = {}
        self._attrs = [name for name in space.free_attrs if name not in space.shape_attrs]
        self._on_shapes: list[Callable[[Trial], Trial]] = [
            *(self._insert_axis, self._insert_axis, self._delete_axis, self._swap_axes),
            *(self._broadcast, self._copy_size, self._scale, self._copy_shape),
        ]
        self._changes = self._on_shapes + [self._toggle_input] * (2 * bool(space.operator.optional))
        self._used: set[tuple[str, Any]] = set()

    def changed(self, trial: Trial) -> Trial:
        """An accepted call that is a few changes away, or the same one."""
        rng = self._rng
        for change in rng.choices(self._changes, k=rng.choice([0, 1, 2, 3, 4, 6])):
            changed = change(trial)
            trial = self._mended(changed, map(change, [changed] * 4)) or trial
        for name in self._attrs:
            if rng.random() < 0.5:
                changed = self._change_attr(trial, name)
                trial = self._mended(changed, self._multiples(changed, name)) or trial
        return trial

    def _mended(self, trial: Trial, likely: Iterable[Trial]) -> Trial | None:
        repairs = (self._rng.choice(self._on_shapes)(trial) for _ in range(_REPAIRS))
        return next(filter(self._space.accepts, chain([trial], likely, repairs)), None)

    def _multiples(self, trial: Trial, name: str) -> Iterator[Trial]:
        """A count of groups or of heads must divide one size, or two."""
        count, sizes = trial.attrs.get(name), self._space.sizes(trial)
        if type(count) is int and count > 1 and len(sizes) <= _HIGHEST_RANK:
            for sites in chain(combinations(sizes, 1), combinations(sizes, 2)):
                yield self._space.resized(trial, {site: sizes[site] * count for site in sites})

    def _on_some(self, trial: Trial, change: Callable[[Shape], Shape]) -> Trial:
        """Change one shape, or all that are like it in some way."""
        shapes = self._space.shapes(trial)
        one = self._rng.choice(list(shapes))
        alike: Callable[[Holder], bool] = self._rng.choice(
            [
                lambda holder: holder == one,
                lambda holder: holder == one,
                lambda holder: shapes[holder] == shapes[one],
                lambda holder: len(shapes[holder]) == len(shapes[one]),
                lambda holder: holder != one,
                lambda holder: True,
            ]
        )
        changed = {holder: change(shape) for holder, shape in shapes.items() if alike(holder)}
        if max(map(len, changed.values()), default=0) > _HIGHEST_RANK:
            return trial
        return self._space.reshaped(trial, changed)

    def _axis(self, trial: Trial, more: int = 0) -> Callable[[Shape], int]:
        """A place in a shape, counted from its start or from its end."""
        rank = max(map(len, self._space.shapes(trial).values())) + more
        axis = self._rng.choice([0, self._rng.randrange(rank or 1)])
        if self._rng.random() < 0.5:
            return lambda shape: axis
        return lambda shape: len(shape) + more - 1 - axis

    def _on_axis(self, trial: Trial, sizes_for: Callable[[int], Shape]) -> Trial:
        axis = self._axis(trial)

        def change(shape: Shape) -> Shape:
            at = axis(shape)
            inside = 0 <= at < len(shape)
            return (*shape[:at], *sizes_for(shape[at]), *shape[at + 1 :]) if inside else shape

        return self._on_some(trial, change)

    def _insert_axis(self, trial: Trial) -> Trial:
        axis, count = self._axis(trial, 1), self._rng.choice([1, 1, 1, 2, 3, 6])
        sizes = self._rng.choices(_SMALL_SIZES, k=count)

        def change(shape: Shape) -> Shape:
            at = axis(shape)
            return (*shape[:at], *sizes, *shape[at:]) if at >= 0 else shape

        return self._on_some(trial, change)

    def _delete_axis(self, trial: Trial) -> Trial:
        return self._on_axis(trial, lambda size: ())

    def _broadcast(self, trial: Trial) -> Trial:
        if self._rng.random() < 0.7:
            return self._on_axis(trial, lambda size: (1,))
        first = self._rng.randrange(2)  # every other axis, so that none can be merged
        return self._on_some(
            trial, lambda shape: tuple(1 if at % 2 == first else n for at, n in enumerate(shape))
        )

    def _copy_size(self, trial: Trial) -> Trial:
        new = self._rng.choice([*self._space.sizes(trial).values(), 2, 3])
        return self._on_axis(trial, lambda size: (new,))

    def _scale(self, trial: Trial) -> Trial:
        factor, grows = self._rng.choice([2, 3]), self._rng.random() < 0.5
        return self._on_axis(trial, lambda n: (n * factor if grows else max(1, n // factor),))

    def _swap_axes(self, trial: Trial) -> Trial:
        axis = self._axis(trial)

        def change(shape: Shape) -> Shape:
            at = min(max(axis(shape), 1), len(shape) - 1)
            return (
                (*shape[: at - 1], shape[at], shape[at - 1], *shape[at + 1 :]) if at > 0 else shape
            )

        return self._on_some(trial, change)

    def _borrowed_shape(self, trial: Trial) -> Shape:
        """The whole, the end or one size of another tensor's shape."""
        problem = self._space.problem(trial)
        outputs = problem.outputs if problem else ()
        shape = self._rng.choice([*self._space.shapes(trial).values(), *outputs])
        at = self._rng.randint(0, len(shape))
        return self._rng.choice([shape, shape[at:], shape[at:], shape[at : at + 1], shape[-1:]])

    def _copy_shape(self, trial: Trial) -> Trial:
        new = self._borrowed_shape(trial)
        return self._on_some(trial, lambda shape: new)

    def _toggle_input(self, trial: Trial) -> Trial:
        operator = self._space.operator
        position = operator.inputs.index(self._rng.choice(sorted(operator.optional)))
        absent = trial.inputs[position] is None or self._rng.random() < 0.3
        return self._space.reshaped(
            trial, {position: self._borrowed_shape(trial) if absent else None}
        )

    def _change_attr(self, trial: Trial, name: str) -> Trial:
        """A new value that is accepted as it stands, or now and then one that may need mending."""
        space = self._space
        default = space.operator.defaults[name]
        if name in trial.attrs and default is not REQUIRED and self._rng.random() < 0.25:
            return space.with_attr(trial, name, default)
        usual = self._start.attrs.get(name, default)
        for _ in range(self._rng.choice([1, 8, 8])):
            value = self._value(trial, name, usual)
            changed = space.with_attr(trial, name, value)
            if (name, value) not in self._used and space.accepts(changed):
                self._used.add((name, value))
                break
        return changed

    def _value(self, trial: Trial, name: str, usual: Any) -> Any:
        rng = self._rng
        if isinstance(usual, bool):
            return not trial.attrs.get(name, usual)
        if isinstance(usual, str):
            return rng.choice(self._words_for(name, usual))
        if isinstance(usual, float):
            return rng.choice([usual / 2, usual * 3, 0.25, 1.0, 2.0])
        rank = max(1, *map(len, self._space.shapes(trial).values()))
        axes = [
            at - rank * rng.randrange(2) for at in rng.sample(range(rank), rng.randint(1, rank))
        ]
        number = rng.choice([axes[0], axes[0], rng.randint(0, 4), rng.choice([2, 3, 4, 16, 33])])
        if isinstance(usual, int):
            return rng.choice([number, number, number, tuple(axes)])
        length = len(usual) if isinstance(usual, tuple) and usual else rng.choice([1, 2, 2, 4])
        numbers = tuple(rng.choices(rng.choice([_WINDOWS, (0, *_WINDOWS)]), k=length))
        return rng.choice([tuple(axes), tuple(axes), numbers, numbers, numbers, number, 0.25])

    def _words_for(self, name: str, usual: str) -> list[str]:
        """What a text attribute may be: an operator's docstring or its refusal usually says."""
        if name not in self._words:
            space, start, refusal = self._space, self._start, ""
            try:
                space.engine._pose(start.op, start.inputs, start.dtype, start.attrs | {name: "?"})
            except (Exception, SystemExit) as error:
                refusal = str(error)
            told = f"{refusal} {space.operator.function.__doc__ or ''}"
            words = dict.fromkeys([usual, *DTYPES, *re.findall(r"\w+", told)])
            self._words[name] = [
                word
                for word in words
                if word == usual
                or self._may_be(space.with_attr(start, name, word), word in refusal)
            ]
        return self._words[name]

    def _may_be(self, trial: Trial, worth_mending: bool) -> bool:
        tries = (self._rng.choice(self._on_shapes)(trial) for _ in range(_REPAIRS * worth_mending))
        return self._space.accepts(trial) or any(map(self._space.accepts, tries))
