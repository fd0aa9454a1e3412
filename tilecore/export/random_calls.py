"""Random calls near an export's cases, for comparing its C++ with Python."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

import attrs

from tilecore.export.request import LIMIT
from tilecore.export.samples import Call
from tilecore.export.tiler import Tiler
from tilecore.export.variants.free import FreeAttributes
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware
from tilecore.values.settings import Setting
from tilecore.values.shapes import Shape

_SMALL = (2, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 32, 33, 64)
_EXTREMES = ((2**17, 2**10), (2**17, 2), (24000, 2), (4, 4096))  # an axis, and another


def random_calls(tiler: Tiler, count: int, seed: int) -> Iterator[Call]:
    """They change only what the export takes at run time. Some are meant to be refused."""
    rng = random.Random(seed)
    uses_sizes = any(x and x.form for x in (tiler.variants.find(s.call) for s in tiler.samples))
    for _ in range(count):
        call = rng.choice(tiler.samples).call
        call = reshaped(rng, call, tiler.request.free, uses_sizes)
        yield attrs.evolve(call, hw=_chip(rng, call.hw, tiler), config=_settings(rng, call, tiler))


def reshaped(
    rng: random.Random, call: Call, free: FreeAttributes, uses_sizes: bool, top_rank: int = 32
) -> Call:
    """With other sizes, and often with other ranks, axes and flags."""
    if rng.random() < (0.1 if uses_sizes else 0.6):
        rank = rng.choice((0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8, rng.randint(0, top_rank)))
        shapes, full = _broadcasting(rng, _outlines(rng, len(call.shapes), rank))
        return call.with_shapes(shapes, attrs=FrozenMap(call.attrs | _attributes(rng, free, full)))
    if uses_sizes and rng.random() < 0.7:
        return call.with_shapes(_scaled(rng, call.shapes))
    return call.with_shapes(_resized(rng, call.shapes))


def at_same_ranks(rng: random.Random, call: Call, free: FreeAttributes) -> Call:
    """With other sizes. Equal ones may part, or stay equal only along one axis."""
    shapes, way = call.shapes, rng.randrange(4)
    if way == 0:
        shapes, full = _broadcasting(rng, shapes)
        target = {free.target: tuple(full)} if free.target else {}
        return call.with_shapes(shapes, attrs=FrozenMap(call.attrs | target))
    if way == 1 and any(shapes):
        at = rng.choice([at for at, shape in enumerate(shapes) if shape])
        axis = rng.randrange(len(shapes[at]))
        changed = (*shapes[at][:axis], *_sizes(rng, 1), *shapes[at][axis + 1 :])
        shapes = (*shapes[:at], changed, *shapes[at + 1 :])
    return call.with_shapes(rng.choice((_resized, _resized, _scaled))(rng, shapes))


def _outlines(rng: random.Random, count: int, rank: int) -> tuple[Shape, ...]:
    """Shapes of twos or, for an input of one element, of ones. The longest has this rank."""
    odds = rng.choice((0, 0.4, 0.8))
    lower = (rng.choice((0, 1, 2, rng.randint(0, rank))) for _ in range(count))
    ranks = [min(rank, each) if rng.random() < odds else rank for each in lower]
    ranks[0 if rng.random() < 0.7 else rng.randrange(count)] = rank
    odds = rng.choice((0.1, 0.1, 0.2, 0.6))
    return tuple((1 if rng.random() < odds else 2,) * each for each in ranks)


def _attributes(rng: random.Random, free: FreeAttributes, full: list[int]) -> dict[str, object]:
    values: dict[str, object] = {name: rng.random() < 0.5 for name in free.flags}
    if free.axes:
        span = max(1, len(full))
        length = min(span, rng.choice((0, 1, 1, 1, 2, rng.randint(1, span))))
        start = rng.choice((0, span - length, rng.randint(0, span - length)))
        axes = rng.choice((range(start, start + length), rng.sample(range(span), length)))
        listed = tuple(axis - span * rng.randrange(2) for axis in axes)
        values[free.axes] = free.spelled(free.axes, listed)
    if free.target:
        values[free.target] = (*_sizes(rng, rng.randrange(2)), *full)
    return values


def _sizes(rng: random.Random, rank: int) -> list[int]:
    """Sizes that share a budget of bits, so that tiny, usual and huge tensors all occur."""
    bits: float = rng.choice((6, 12, 16, 20, 24, 28, 33, 40))
    sizes = []
    for _ in range(rank):
        size = rng.choice(
            (rng.choice(_SMALL), 2 ** int(rng.uniform(0, bits)), int(2 ** rng.uniform(0, bits)))
        )
        size = 0 if rng.random() < 0.01 else size if bits > 0 else rng.choice((1, 1, 2))
        bits = max(0, bits - max(1, size).bit_length() + 1)
        sizes.append(size)
    return rng.sample(sizes, rank)


def _broadcasting(
    rng: random.Random, outlines: tuple[Shape, ...]
) -> tuple[tuple[Shape, ...], list[int]]:
    full = _sizes(rng, max(map(len, outlines)))
    odds = rng.choice((0, 0, 0.15, 0.4)) * (len(outlines) > 1)
    shapes = [
        [
            1 if each == 1 or rng.random() < odds else size
            for each, size in zip(outline, full[len(full) - len(outline) :])
        ]
        for outline in outlines
    ]
    if (spoiled := rng.choice(shapes)) and rng.random() < 0.03:
        spoiled[rng.randrange(len(spoiled))] += rng.choice((1, -3, 2**58))
    return tuple(map(tuple, shapes)), full


def _resized(rng: random.Random, shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
    """Sizes that were equal stay equal, so most operators still take them."""
    old = sorted({size for shape in shapes for size in shape} - {1})
    new = {size: other for size, other in zip(old, _sizes(rng, len(old))) if rng.random() < 0.8}
    return tuple(tuple(new.get(size, size) for size in shape) for shape in shapes)


def _scaled(rng: random.Random, shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
    """Often by one factor for all sizes, since a view may need one to divide another."""
    old = sorted({size for shape in shapes for size in shape})
    factor = rng.choice((2, 3, 5))
    choices = (
        (x, x, x * factor, x * factor, max(1, x // 2), rng.randint(1, 2 * x + 1)) for x in old
    )
    new = dict(zip(old, map(rng.choice, choices)))
    return tuple(tuple(new[size] for size in shape) for shape in shapes)


def _chip(rng: random.Random, hw: Hardware, tiler: Tiler) -> Hardware:
    choices = {
        "vector_cores": rng.choice((1, 2, 8, 40, 48, 56, 64, 72, rng.randint(1, 128))),
        "ub_bytes": hw.ub_reserved_bytes
        + rng.choice((196608, 262144, int(2 ** rng.uniform(8, 20)))),
        "cache_line_bytes": hw.block_bytes << rng.randrange(6),
    }
    if hw.cube_cores:
        choices |= {"cube_cores": rng.randint(1, 40), "l1_bytes": int(2 ** rng.uniform(14, 21))}
    fixed = " ".join(label for label in tiler.compiled_in if not label.startswith(LIMIT))
    changes: dict[str, Any] = {
        name: value
        for name, value in choices.items()
        if f"hw.{name}" not in fixed and rng.random() < 0.3
    }
    return attrs.evolve(hw, **changes) if changes else hw


def _settings(rng: random.Random, call: Call, tiler: Tiler) -> FrozenMap[Any]:
    free = [name for name in tiler.request.specs if f"settings.{name}" not in tiler.compiled_in]
    chosen = rng.sample(free, min(len(free), rng.choice((0, 0, 0, 1, 1, 2))))
    kept = {k: v for k, v in call.config.items() if k not in free or rng.random() < 0.7}
    return FrozenMap(kept | {name: _setting(rng, tiler.request.specs[name]) for name in chosen})


def _setting(rng: random.Random, spec: Setting) -> Any:
    if spec.choices or spec.kind is bool:
        return rng.choice(spec.choices or (False, True))
    if spec.kind is float:
        return rng.uniform(spec.low, min(spec.high, spec.low + 2**16))

    def number() -> int:
        size = rng.choice((2 ** rng.randrange(14), int(2 ** rng.uniform(0, 14))))
        return size if rng.random() < 0.05 else int(max(spec.low, min(spec.high, size)))

    return number() if spec.length is None else tuple(number() for _ in range(spec.length))


def stretched(call: Call) -> Iterator[Call]:
    """With one axis very long or very short, since random sizes seldom meet a rare strategy."""
    rank = max(map(len, call.shapes))
    backs = [-n for n in range(1, rank + 1) if any(len(x) >= n and x[-n] > 1 for x in call.shapes)]
    for along, (length, count) in itertools.product(backs[:2], _EXTREMES):
        sizes = dict.fromkeys(backs, 2) | {along: length}
        sizes |= dict.fromkeys([x for x in backs if x != along][-1:], count)
        yield call.with_shapes(
            tuple(
                tuple(n if n <= 1 else sizes[at - len(shape)] for at, n in enumerate(shape))
                for shape in call.shapes
            )
        )
