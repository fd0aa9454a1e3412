"""A plugin whose planner uses every corner of the subset, and names that C++ dislikes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs

import tilecore as tc
from tilecore.plugin import (
    Decline,
    InputError,
    KeyField,
    Plan,
    Primitive,
    Settings,
    Strategy,
    c_field,
    ceil_div,
    check_shapes,
    float32,
    hookimpl,
    padded,
    product,
    setting,
    share,
)

WEIGHTS = (3, -5, 7)
SLOTS = 48


SAME = Primitive("same", lambda x, **_: x, lambda shape, **_: shape[:1] + shape[1:])


def refuse_thirteen(sizes):
    if sizes == (13,):
        raise InputError("13 is not taken")


@tc.operator(name="1 odd*/op\\", example=[(300, 70)])
def odd(odd_input, *, new='a"b', scale=0.1):
    check_shapes(lambda shape: refuse_thirteen(shape[-1:]), odd_input)
    return SAME(odd_input, note=1j) * scale + len(new)


@attrs.frozen
class Corners:
    long: int = c_field("int8", doc="ends in a backslash \\")
    values: Sequence[int] = c_field("int64", SLOTS)
    größe: float = c_field("float32", doc="two\nlines")
    NULL: int = c_field("uint16")


@attrs.frozen
class CornerSettings(Settings):
    default: str = setting("wide", "a name that C++ has taken", choices=("wide", "tall"))
    share: float = setting(0.5, "a float", low=0.1, high=0.9)


@attrs.frozen
class Facts:
    room: int
    roomy: bool
    label: str

    @property
    def letters(self):
        return len(set(self.label))


class Best(NamedTuple):
    cost: int
    size: int = 1


@attrs.frozen
class Box:
    rows: int
    columns: int

    @property
    def area(self) -> int:
        return self.rows * self.columns

    def grown(self, by: int = 2) -> "Box":
        return attrs.evolve(self, rows=self.rows + by)


def rounding(a: int, b: int) -> list[int]:
    quotient, rest = divmod(a, b)
    return [quotient, rest, -a // b, a % -b, -a >> 1, (a & 6 | 1) ^ ~b, abs(-a), b**2, 1 << b % 9]


def floats(a: int, part: float) -> list[int]:
    scale = 1
    if a % 2:
        scale = 0.5
    return [int(a * part * scale), math.ceil(a / 7), round(a / 2), math.isqrt(a), math.gcd(a, 12)]


def scopes(sizes: Sequence[int]) -> list[int]:
    best = None
    for index, size in enumerate(sizes):
        if index == 0:
            first = size
        if best is None or (size % 7, -size) < (best.cost, -best.size):
            best = Best(size % 7, size=size)
        if size > first:
            break
    a, b = 1, 2
    while a < sizes[-1]:
        a, b = b, a + b
    for size in sizes:
        sizes = [size, size]  # the loop keeps walking the old list
        b += size
    return [index, first, best.size if best else -1, a, b]


def lists(sizes: Sequence[int]) -> list[int]:
    found = [size for size in reversed(sizes) if size != 1][:3]
    found += [len(sizes[1::2]), *WEIGHTS[-2:]]
    found.insert(1, sum(size % 5 * weight for size, weight in zip(sizes, WEIGHTS)))
    last = found.pop()
    found[-1] -= last
    grid = [[0] * 2 for _ in range(2)]
    grid[1][0] += max(sizes[5:], default=-1)
    head, *middle, tail = [*sizes, 5]
    *outer, inner = sizes
    _, *rest = [*middle, tail]
    grid[0][0] = head % 9 + 2 * len(middle) + tail + len(outer) - inner % 7 + rest[0] % 11
    tests = any(size > 99 for size in sizes) + all(sizes) + (7 in sizes) + (2 < len(sizes) <= 4)
    return [*found, grid[0][0], grid[1][0], tests, sizes[0] or 9, min(sizes), sizes.count(1)]


class Cornered(Strategy):
    name = "corners"
    record = Corners
    settings = CornerSettings
    key = (KeyField("class"), KeyField("rank", (4, 8, 2), bits=2))
    unit = 16

    def match(self, graph, hw, config):
        if graph.inputs[0].name != "odd_input":
            raise Decline("it serves one operator")
        return Facts(hw.usable_ub_bytes // 4, hw.vector_cores > 4, "banana")

    def kernel(self, core, r, facts):
        """Only its planner is under test."""

    def plan(self, shapes, facts, hw, config):
        sizes = [*shapes.inputs[0], 1][: max(1, min(6, len(shapes.inputs[0])))]
        total = product(sizes)
        if total % 11 == 10:
            raise Decline(f'{total} is "unlucky"')
        box = Box(sizes[0] % 100, columns=self.unit).grown()
        if config.default == "tall" and facts.roomy:
            box = box.grown(by=facts.letters)
        values = rounding(total, sizes[-1] % 13 + 1) + floats(total, config.share)
        values += scopes(sizes) + lists(sizes) + [ceil_div(total, facts.room), box.area]
        values += list(share(total, 7, sizes[-1] % 7))
        record = Corners(
            long=total % 150,  # too large at times, which declines
            values=padded(values, SLOTS, 0),
            größe=float32(1 / (total + 1)),
            NULL=config.max_cores or hw.vector_cores,
        )
        return Plan(record, 1 + total % hw.vector_cores, tiling_key=total % 2 + 4)


@hookimpl
def tilecore_strategies():
    return [Cornered()]


@hookimpl
def tilecore_operators():
    return [odd]
