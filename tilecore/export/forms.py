"""Grouping calls by what is compiled in for them."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.project import NO_VALUE
from tilecore.export.samples import Call
from tilecore.export.watching import SIZES, Term, value_of
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware
from tilecore.values.shapes import Shape

HW_NUMBERS = (*SIZES, "block_bytes", "cache_line_bytes", "vector_bytes")  # a call gives these

Selector = tuple[tuple[Shape, ...] | None, FrozenMap[Any]]


def chip_of(hw: Hardware) -> Hardware:
    """A profile without the numbers that a call gives."""
    blank: dict[str, Any] = dict.fromkeys(HW_NUMBERS, 0)
    return attrs.evolve(hw, **blank)


@attrs.frozen
class Form:
    """All that is compiled in for some calls. A project's entry may narrow it to `shapes`."""

    dtype: tuple[str | None, ...]
    attrs: FrozenMap[Any]
    config: FrozenMap[Any]
    strategy: str | None
    chip: Hardware
    hw: tuple[tuple[Term, Any], ...]
    shapes: tuple[Shape, ...] | None = None


@attrs.frozen
class Fixed:
    """The names of what is compiled in, and for a chip the terms."""

    attrs: tuple[str, ...]
    settings: tuple[str, ...]
    hw: tuple[Term, ...]

    def form_of(self, call: Call) -> Form:
        return Form(
            call.dtype,
            FrozenMap({name: call.attrs[name] for name in self.attrs}),
            FrozenMap({k: v for k, v in call.config.items() if k in self.settings}),
            call.strategy,
            chip_of(call.hw),
            tuple((term, value_of(term, call.hw)) for term in self.hw),
        )


def narrower_forms(
    engine: Engine, form: Form, call: Call, free: Sequence[str]
) -> Iterator[tuple[Form, Call]]:
    """For the shapes and free attributes that a project has settings for, alone and together."""
    found: dict[Selector, None] = {}
    for entry in engine._project.entries(call.op.name) if engine._project else ():
        values = FrozenMap(
            {name: None if x == NO_VALUE else x for name, x in entry.attrs.items() if name in free}
        )
        if len(entry.inputs or call.shapes) != len(call.shapes) or not (entry.inputs or values):
            continue
        for shapes, others in [(None, FrozenMap[Any]()), *found]:
            agree = all(others.get(name, value) == value for name, value in values.items())
            if agree and (shapes or entry.inputs) == (entry.inputs or shapes):
                found[shapes or entry.inputs, FrozenMap(others | values)] = None
    for shapes, values in found:
        narrower = attrs.evolve(form, shapes=shapes, attrs=FrozenMap(form.attrs | values))
        yield narrower, call.with_shapes(shapes or call.shapes)
