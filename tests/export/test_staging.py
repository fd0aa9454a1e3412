"""Ordinary Python in a kernel: the staged C++ must work out what Python does."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import attrs
import numpy as np
import pytest

from tests.export.kernels import Bench
from tests.support import needs_compiler
from tilecore import plugin as tp
from tilecore.export.kernel.generate import NotStaged


@attrs.frozen
class Numbers:
    a: int = tp.c_field("int32")
    b: int = tp.c_field("int64")
    count: int = tp.c_field("uint32")
    shape: tuple = tp.c_field("uint16", 4)
    scale: float = tp.c_field("float32")


RECORDS = [
    Numbers(a=7, b=-3, count=5, shape=(2, 3, 1, 4), scale=0.5),
    Numbers(a=-11, b=4, count=0, shape=(5, 1, 2, 2), scale=-2.25),
    Numbers(a=0, b=2**33, count=9, shape=(1, 1, 1, 1), scale=8.0),
]


def arithmetic(r, n):
    yield from (r.a // r.b, r.a % r.b, *divmod(n - 2, 3), abs(r.a), -r.a, ~r.a, r.a**2, 1 << n)
    yield from (r.a >> n, r.a & 6, r.a | 3, r.a ^ n, r.a.bit_length(), math.isqrt(r.count * 11))
    yield (r.count - 7) * 2**31 // 2**29  # neither unsigned nor in 32 bits
    yield int(r.scale * r.a + n / 2)
    yield from (r.a or r.count, r.a and n, 0 < n <= r.count < 9, (r.a > 0) + (n > 0))
    yield max(r.shape, key=lambda size: -size) + min(r.a, n, 1)


def early(n, limit):
    if n > 0:
        if n > limit:
            return -1
        n *= 2
    for step in (1, 2, 3):
        if step == n:
            return 10 * step
    return n


def jumps(r, n):
    yield early(n, r.a)
    total = 0
    for at in range(r.count):
        if at == n:
            continue
        if at > 6:
            break
        total += at
    else:
        total += 100
    yield total
    a, b = 0, 1
    while True:
        a, b = b, a + b
        if b > r.count + n:
            break
    yield a
    for at in range(r.a, n, -2 if r.a > 0 else 3):
        total = total * 2 + at
    yield total


class Shape:
    def __init__(self, sizes):
        self.sizes, self.asked = sizes, 0

    @property
    def size(self):
        self.asked += 1
        return math.prod(self.sizes)


class Padded(Shape):
    def __init__(self, sizes, *, pad=1):
        super().__init__([size + pad for size in sizes])

    @functools.cached_property
    def last(self):
        return self.sizes[-1]


@attrs.define
class Counter:
    value: int = 0

    def __call__(self, step):
        self.value += step


@dataclass(frozen=True)
class Span:
    start: int
    stop: int


class Pair(NamedTuple):
    left: int
    right: int


def objects(r, n):
    shape, counter = Padded(r.shape, pad=n), Counter()
    if r.a > 0:
        counter(shape.size)
    for at in range(r.count):
        counter(at)
    yield from (shape.asked, shape.last, counter.value)
    span = Span(0, n) if n else Span(r.a, 9)
    yield span.stop - span.start
    other = Pair(n, 2) if r.a > n else None
    yield -5 if other is None else other.left + other.right
    for subject in (span, other, (n, r.a, 3), n):
        match subject:
            case Span(start=0, stop=stop) | Pair(stop, _) if stop > 1:
                yield stop
            case (first, *rest):
                yield first + len(rest)
            case 0 | 2:
                yield 77
            case _:
                yield -77


@functools.cache
def scaled(factor, value, *more, shift=0, **named):
    return factor * value + sum(more) + shift + len(named)


def pieces(total, size):
    start = 0
    while start < total:
        yield start, min(size, total - start)
        start += size


def functions(r, n):
    seen = 0

    def note(value):
        nonlocal seen
        seen += value

    for _, size in pieces(r.count, 2):
        note(size * size)
    for number, (start, _) in enumerate(pieces(r.count, 1)):
        if start == 3:
            break
        note(number)
    kept = list(pieces(r.count, 4))
    for (start, _), (_, size) in ((x, y) for x in kept for y in kept):
        note(start + size)
    yield seen
    yield functools.partial(scaled, 3, shift=n)(r.a, 1, 2, other=0)
    yield sum(map(lambda x, y: x * y, r.shape, (1, 2, 3, n)))
    yield sum(i * j for i, j in itertools.product(range(r.count), (1, n)))


def containers(r, n):
    large = [size for size in r.shape if size > 1]
    yield from (len(large), sum(large), max(large, default=-1), 3 in large, bool(large))
    yield next((at for at, size in enumerate(r.shape) if size > n + 1), -1)
    yield from (any(size == n for size in r.shape), all(size > n for size in r.shape))
    table = {name: size for name, size in zip("abcd", r.shape) if size != 1}
    yield from ("b" in table, sum(table.values()), table["a"] if r.shape[0] > 1 else 0)
    sizes = list(r.shape)
    sizes[n] = 9
    sizes += [n]
    yield from (sizes[n - 1], tp.offset_of(tp.unravel(n + r.count, r.shape), sizes))
    tile = tp.Grid(r.shape, tp.cut_tile(r.shape, n, 2)).tile(n)
    yield from (*tile.origin, *tile.shape)


PARTS = arithmetic, jumps, objects, functions, containers
ROOM = 96


def python_kernel(core, r, facts):
    cell = core.alloc("cell", "ub", (1,), "int32", 2)
    written = 0
    for part in PARTS:
        for value in part(r, core.index):
            core.fill(cell, value)
            core.store("y", core.index * ROOM + written, cell)
            written += 1


@needs_compiler
@pytest.mark.parametrize("record", RECORDS)
def test_the_kernel_works_out_what_python_does(record):
    bench = Bench(python_kernel, RECORDS[0], y=(3 * ROOM, "int32"))
    assert bench.kernel.guards == ()
    (found,), _, report = bench.emulated(record, block_dim=3)
    assert not [fault for fault in report.faults if fault.rule != "coverage"]
    for block in range(3):
        wanted = [int(value) for part in PARTS for value in part(record, block)]
        assert found[block * ROOM :][: len(wanted)].tolist() == wanted


def test_a_value_that_python_needs_becomes_a_guard():
    def kernel(core, r, facts):
        view = core.alloc("tile", "ub", r.shape[: r.count // 2], "float32")
        core.fill(view, 0)

    text = Bench(kernel, RECORDS[0]).kernel
    assert [str(guard) for guard in text.guards] == ["(r.count // 2) == 2"]
    served = [attrs.evolve(RECORDS[1], count=count) for count in range(3, 7)]
    assert [text.serves(tp.Plan(r, 1)) for r in served] == [False, True, True, False]


def test_an_arm_that_cannot_be_staged_is_refused_only_for_the_records_that_take_it():
    def kernel(core, r, facts):
        view = core.alloc("tile", "ub", (8,), "float32")
        if r.a < 0:
            with np.errstate(all="ignore"):
                core.fill(view, 1)
        core.fill(view, 0)

    assert [str(guard) for guard in Bench(kernel, RECORDS[0]).kernel.guards] == ["0 <= r.a"]
    with pytest.raises(NotStaged, match="`with` cannot be staged"):
        Bench(kernel, RECORDS[1])


def rank_by_block(core, r, facts):
    core.alloc("tile", "ub", r.shape[: core.index], "float32")


def list_of_passes(core, r, facts):
    tuple(core.loop(0, r.count))


def buffer_in_a_loop(core, r, facts):
    for _ in core.loop(0, r.count): core.alloc("tile", "ub", (8,), "float32")  # fmt: skip  # noqa: E701


def misspelt(core, r, facts):
    core.lode(r.a)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (rank_by_block, "differs by iteration or core"),
        (list_of_passes, "a list is made from the iterations of core.loop"),
        (buffer_in_a_loop, "core.alloc is called in a run-time loop"),
        (misspelt, "Core has no attribute 'lode'"),
    ],
)
def test_a_refusal_has_the_file_and_the_line(kernel, reason):
    with pytest.raises(NotStaged, match=reason) as refusal:
        Bench(kernel, RECORDS[0])
    assert f"{__file__}:{kernel.__code__.co_firstlineno + 1}:" in str(refusal.value)


def awkward_kernel(core, r, facts):
    def Init(this, half):
        """Ends in a backslash \\"""
        # So does this */ one \
        core.fill(this, half)
        core.map(np.add, this, this, half)
        core.store("y", 8 * core.index, this)

    größe = int(r.a * r.a + r.count)
    new = core.alloc('a "b"; #error', "ub", (8,), "float32")
    for double in core.loop(0, 1):
        Init(new, größe + double)
    core.alloc("idle", "ub", (8,), "float32")


@needs_compiler
def test_names_and_comments_stay_text():
    bench = Bench(awkward_kernel, RECORDS[0], y=(8, "float32"))
    assert "// So does this */ one\n" in bench.kernel.text
    assert "idle" not in bench.kernel.text
    (found,), _, report = bench.emulated(RECORDS[0])
    assert (found.tolist(), report.faults) == ([108] * 8, ())
