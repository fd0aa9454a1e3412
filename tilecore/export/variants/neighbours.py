"""Calls that differ from a given one in one respect. Many are not valid, which does no harm."""

from collections.abc import Iterator, Mapping, Sequence

from tilecore.engine.engine import Engine
from tilecore.engine.project import NO_VALUE
from tilecore.export.samples import Call
from tilecore.export.variants.free import FreeAttributes, Numbers, as_list
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape

_LOW_RANKS = range(10)


def by_single_inputs(call: Call, free: FreeAttributes) -> Iterator[Call]:
    """One input gains or loses all of its elements but one."""
    shapes = call.shapes
    last = max(shapes, key=lambda shape: (_is_large(shape), len(shape)))[-1:]
    for at, shape in enumerate(shapes):
        if _is_large(shape):
            new = _replaced(shapes, at, (1,) * len(shape))
            yield _changed(call, free, [[1 if x in shape else x for x in each] for each in shapes])
        else:
            new = _replaced(shapes, at, shape[:-1] + (last if _is_large(last) else (2,)))
        yield _changed(call, free, new)
        if len(shapes) < 5:
            yield _changed(call, free, [*map(_of_twos, new)])


def by_unit_sizes(call: Call, free: FreeAttributes) -> Iterator[Call]:
    """Sizes become 1, or stop being 1: those with one value, those of one axis, or just one."""
    shapes = call.shapes
    places = [(at, axis) for at, shape in enumerate(shapes) for axis in range(len(shape))]
    for at, axis in places:
        size, back = shapes[at][axis], len(shapes[at]) - axis
        alike = [(n, a) for n, a in places if shapes[n][a] == size]
        from_start = [(n, a) for n, a in alike if a == axis]
        from_end = [(n, a) for n, a in alike if len(shapes[n]) - a == back]
        for chosen in (alike, from_start, from_end, [(at, axis)]):
            new = [list(shape) for shape in shapes]
            for n, a in chosen:
                new[n][a] = 2 if size == 1 else 1
            yield _changed(call, free, new)


def by_ranks(
    call: Call, free: FreeAttributes, most: int, keeps_sizes: bool = False
) -> Iterator[Call]:
    shapes, widest = call.shapes, max(map(len, call.shapes))
    ranked = [
        [_at_rank(x, rank if len(x) == widest else min(rank, len(x))) for x in shapes]
        for rank in range(most + 1)
    ]
    for at, shape in enumerate(shapes if len(shapes) > 1 else ()):
        ranks = {widest, *(() if keeps_sizes else (*_LOW_RANKS, len(shape) + 1))}
        ranked += (_replaced(shapes, at, _at_rank(shape, rank)) for rank in sorted(ranks))
    for new in ranked:
        yield _changed(call, free, new)
        if not keeps_sizes:
            yield _changed(call, free, twos := [*map(_of_twos, new)])
            for axes in ((0,), (-1,), (0, -1)) if free.axes else ():
                yield _changed(call, free, twos, {str(free.axes): axes})


def by_attributes(engine: Engine, call: Call, free: FreeAttributes) -> Iterator[Call]:
    """Other flags and axes, and the calls that a project has settings for."""
    shapes = call.shapes
    for name in free.flags:
        yield _changed(call, free, shapes, {name: not call.attrs[name]})
    if free.axes:
        for axes in _other_axes(as_list(call.attrs[free.axes]), max(map(len, shapes))):
            yield _changed(call, free, shapes, {free.axes: axes})
    for entry in engine._project.entries(call.op.name) if engine._project else ():
        values = {
            k: None if x == NO_VALUE else x for k, x in entry.attrs.items() if k in free.names
        }
        if len(entry.inputs or shapes) == len(shapes):
            yield _changed(call, free, entry.inputs or shapes)
            yield _changed(call, free, entry.inputs or shapes, values)


def _other_axes(axes: Numbers, rank: int) -> Iterator[Numbers]:
    yield ()
    yield from ((axis,) for axis in range(-max(1, rank), max(1, rank)))
    now = {axis % rank for axis in axes} if rank else set()
    yield from (tuple(sorted(now ^ {axis})) for axis in range(rank))
    yield from ((axis, axis + 1) for axis in range(rank - 1))


def _changed(
    call: Call,
    free: FreeAttributes,
    shapes: Sequence[Sequence[int]],
    values: Mapping[str, object] = FrozenMap(),
) -> Call:
    new = tuple(map(tuple, shapes))
    if free.target and free.target not in values:
        values = {**values, free.target: max(new, key=len)}
    return call.with_shapes(
        new, attrs=FrozenMap({**call.attrs, **values}) if values else call.attrs
    )


def _is_large(shape: Shape) -> bool:
    return shape.count(1) < len(shape)


def _replaced(shapes: Sequence[Shape], at: int, shape: Shape) -> list[Shape]:
    return [*shapes[:at], shape, *shapes[at + 1 :]]


def _at_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape[max(0, len(shape) - rank) :]


def _of_twos(shape: Shape) -> Shape:
    """Most operators take inputs whose sizes are all alike."""
    return (2,) * len(shape) if _is_large(shape) else shape
