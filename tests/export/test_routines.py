"""Functions that loop over axes stay functions in C++, and give what Python does."""

import attrs
import pytest

from tests.export.kernels import Bench
from tests.support import needs_compiler
from tilecore import plugin as tp


@attrs.frozen
class Box:
    rank: int = tp.c_field("int32")
    shape: tuple = tp.c_field("int32", 6)
    strides: tuple = tp.c_field("int64", 6)


BOXES = [
    Box(rank=3, shape=(4, 7, 5, 1, 1, 1), strides=(-35, 0, 2**33, 0, 0, 0)),
    Box(rank=6, shape=(2, 1, 3, 9, 1, 4), strides=(5, 0, -7, 1, 0, -3)),
    Box(rank=1, shape=(11, 1, 1, 1, 1, 1), strides=(-4, 0, 0, 0, 0, 0)),
]


def reach(shape, strides):
    return [(size - 1) * abs(by) if by else 0 for size, by in zip(shape, strides)]


def rounded(shape, strides, unit):
    """Division rounds down."""
    total = 0
    for axis in range(len(shape) - 1, -1, -1):
        if strides[axis] < 0 and not shape[axis] % 2:
            total += strides[axis] // unit - -strides[axis] % unit
        elif strides[axis]:
            total -= shape[axis] - (unit - 1)
    return total


def is_long(shape, strides):
    far = reach(shape, strides)
    far[-1] += 1
    return tp.offset_of(far, shape) > 1000 or far[-1] == 10


def counted(shape, strides, place):
    return reach(shape, strides)[place - 1] % 1000


def shares_its_list(shape):
    mine = list(shape)
    other = mine
    for axis in range(len(shape)):
        other[axis] += shape[axis] - 1
    return tp.product(mine)


def last_long(shape):
    for axis in range(len(shape)):
        if shape[axis] > 1:
            found = shape[axis]
        elif axis == 0:
            found = 0
    return found


def results(r, core_index):
    shape, strides = tp.used_axes(r.shape, r.rank), tp.used_axes(r.strides, r.rank)
    yield from (rounded(shape, strides, core_index + 2), is_long(shape, strides))
    yield from (counted(r.shape, r.strides, core_index), shares_its_list(shape), last_long(shape))


def kernel(core, r, facts):
    cell = core.alloc("cell", "ub", (1,), "int32", 2)
    for at, value in enumerate(results(r, core.index)):
        core.fill(cell, value)
        core.store("y", 5 * core.index + at, cell)


@needs_compiler
def test_one_kernel_serves_every_rank():
    bench = Bench(kernel, BOXES[0], y=(10, "int32"))
    assert bench.kernel.guards == ()
    for box in BOXES:
        (found,), _, _ = bench.emulated(box, block_dim=2)
        assert found.tolist() == [*results(box, 0), *results(box, 1)]


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [("Reach", True), ("Rounded", True), ("SharesItsList", False), ("LastLong", False)],
)
def test_a_function_stays_whole_only_if_its_cpp_would_mean_the_same(name, is_kept):
    header = Bench(kernel, BOXES[0], y=(10, "int32")).kernel.headers["integers.h"]
    assert (f" {name}(" in header) == is_kept


def test_a_guard_on_a_result_is_spelt_out_for_the_host():
    def by_sum(core, r, facts):
        rank = 1 + rounded(r.shape, r.strides, 2) % 2
        core.fill(core.alloc("tile", "ub", r.shape[:rank], "float32"), 0)

    parities = [rounded(each.shape, each.strides, 2) % 2 for each in BOXES]
    text = Bench(by_sum, BOXES[0]).kernel
    assert len({*parities}) == 2
    assert [text.serves(tp.Plan(x, 1)) for x in BOXES] == [x == parities[0] for x in parities]
