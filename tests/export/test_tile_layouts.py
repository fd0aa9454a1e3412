"""The vector tile functions against numpy, on random shapes and strides, in the least scratch."""

import numpy as np
import pytest

from tests.export.tiles_support import (
    CHIPS,
    MOST_SCRATCH,
    Trial,
    chip,
    random_memory,
    random_region,
    random_shape,
    region,
    results,
    snippets,
    tile,
)
from tests.support import needs_compiler
from tilecore.device.instructions import lowering
from tilecore.device.log import Step
from tilecore.graph.maps import CAST, MAPS
from tilecore.kernel.launch import Source
from tilecore.values.dtypes import number_dtype, numpy_dtype
from tilecore.values.errors import Decline

pytestmark = needs_compiler
SEED, TRIALS = 0, 10
F16, BF16, F32, I32 = "float16", "bfloat16", "float32", "int32"

# An op, the dtype of the result, and a dtype or a number for each source.
MAPPED = {
    "instruction": (np.subtract, F32, F32, F32),
    "with a scalar": (np.multiply, F16, F16, 3),
    "staged scalar": (np.subtract, I32, 5, I32),
    "converted": (np.add, BF16, BF16, F32),
    "library": (np.sign, F32, F32),
    "comparison": (np.less, "bool", F32, F32),
    "where": (np.where, BF16, "bool", BF16, 7),
    "bytes": (CAST, "bool", "bool"),
    "narrowed": (CAST, "int8", F32),
    "pairs": (CAST, "int64", "int64"),
    "to 64 bits": (CAST, "int64", I32),
    "fill": (CAST, F16, 5),
    "fill bytes": (CAST, "int8", -3),
    "fill pairs": (CAST, "int64", -(2**40) - 5),
}
# An op, the dtypes of the result and the source, the axes, and the rank of the result.
FOLDED = {
    "sum of rows": (np.add, F32, F32, (2,), 3),
    "sum down": (np.add, F32, F32, (0,), 2),
    "sum of planes": (np.add, F32, F32, (0, 2), 1),
    "sum of all": (np.add, F16, F16, (0, 1, 2), 3),
    "max": (np.maximum, F16, F16, (1, 2), 3),
    "min of integers": (np.minimum, I32, I32, (2,), 2),
    "any": (np.logical_or, "bool", "bool", (1,), 3),
    "weighted": (np.add, F32, F32, (1, 2), 3),
}
TAKEN = {"take": (F16, I32), "take pairs": ("int64", "int64")}
COUNTED = {"iota": (I32, -7, 1), "iota of halves": (F16, 0.5, -0.25)}


def mapping(op, dst, *sources):
    numbers = iter(range(1, 4))
    given = [tile(next(numbers), x) if isinstance(x, str) else x for x in sources]
    return lambda calls: calls.map(op, tile(0, dst), *given)


def folding(name, op, dst, src, axes, rank):
    weights = tile(2, src) if name == "weighted" else None
    return lambda calls: calls.fold(op, tile(0, dst, rank), tile(1, src), axes, weights)


def taking(dtype, index):
    return lambda calls: calls.take(tile(0, dtype), tile(1, dtype), tile(2, index, 1))


def counting(dtype, start, step):
    return lambda calls: calls.iota(tile(0, dtype, 1), start, step)


PROGRAM = snippets(
    {name: mapping(*each) for name, each in MAPPED.items()}
    | {name: folding(name, *each) for name, each in FOLDED.items()}
    | {name: taking(*each) for name, each in TAKEN.items()}
    | {name: counting(*each) for name, each in COUNTED.items()}
)


def trials_of(hw, name, draw, kind, **details):
    """`draw` gives regions. Those that the table refuses are drawn again."""
    rng, trials = np.random.default_rng([SEED, *name.encode()]), []

    def values(dtype, count):
        return rng.random(count) < 0.1 if dtype == "bool" else rng.integers(-4, 5, count)

    while len(trials) < TRIALS:
        dst, *sources = regions = draw(rng, rng.choice(["dense", "padded", None, None]))
        step = Step(kind, "V", 0, Source("", 0), tuple(sources), (dst,), **details)
        try:
            least = lowering(chip(hw), step).scratch_bytes
        except Decline:
            continue
        scratch = rng.choice([least, least, 16384, MOST_SCRATCH])
        trials.append(Trial(regions, random_memory(rng, regions, values), scratch))
    return trials


def broadcasting(rng, shape):
    return tuple(1 if rng.random() < 0.2 else size for size in shape)


def assert_equal(hw, name, trials, expected):
    for trial, found in zip(trials, results(PROGRAM, name, hw, trials)):
        wanted = np.broadcast_to(expected(trial), found.shape).astype(found.dtype)
        assert np.array_equal(found, wanted), (trial.regions, trial.scratch)


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize("name", MAPPED)
def test_a_map_takes_any_layout(name, hw):
    op, dtype, *sources = MAPPED[name]

    def draw(rng, kind):
        shape = random_shape(rng)
        regions = [random_region(rng, 0, dtype, shape, kind)]
        for each in (x for x in sources if isinstance(x, str)):
            own = random_region(rng, len(regions), each, broadcasting(rng, shape), kind, True)
            regions.append(regions[0] if each == dtype and rng.random() < 0.25 else own)
        return regions

    def expected(trial):
        tiles = iter(trial.sources)
        given = [next(tiles) if isinstance(x, str) else x for x in sources]
        return given[0] if op is CAST else op(*given)

    numbers = [(at, number_dtype(x)) for at, x in enumerate(sources) if not isinstance(x, str)]
    details = {"op": MAPS.get(op, CAST), "numbers": tuple(numbers)}
    assert_equal(hw, name, trials_of(hw, name, draw, "map", **details), expected)


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize("name", FOLDED)
def test_a_fold_takes_any_layout(name, hw):
    op, dtype, source, axes, rank = FOLDED[name]

    def draw(rng, kind):
        shape = random_shape(rng, 5000)
        kept = [1 if axis in axes else n for axis, n in enumerate(shape)]
        kept = kept if rank == 3 else [n for axis, n in enumerate(shape) if axis not in axes]
        regions = [
            random_region(rng, 0, dtype, kept, kind),
            random_region(rng, 1, source, shape, kind, True),
            random_region(rng, 2, source, broadcasting(rng, shape), kind, True),
        ]
        return regions if name == "weighted" else regions[:2]

    def expected(trial):
        terms = np.prod(np.broadcast_arrays(*trial.sources), 0, np.float64)
        return op.reduce(terms, axes, keepdims=rank == 3)

    assert_equal(hw, name, trials_of(hw, name, draw, "fold", op=MAPS[op], axes=axes), expected)


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize("name", TAKEN)
def test_a_take_counts_negative_indices_from_the_end(name, hw):
    dtype, index = TAKEN[name]

    def draw(rng, kind):
        count, *row = random_shape(rng)
        while 5 * np.prod(row) > 3000:
            count, *row = random_shape(rng)
        return [
            random_region(rng, 0, dtype, (count, *row), kind),
            random_region(rng, 1, dtype, (5, *row), kind, True),
            random_region(rng, 2, index, (count,), kind),
        ]

    trials = trials_of(hw, name, draw, "take")
    assert_equal(hw, name, trials, lambda trial: trial.sources[0][trial.sources[1]])


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize("name", COUNTED)
def test_an_iota_takes_any_layout(name, hw):
    dtype, start, step = COUNTED[name]

    def draw(rng, kind):
        return [random_region(rng, 0, dtype, (max(random_shape(rng)),), kind)]

    def expected(trial):
        return start + step * np.arange(trial.regions[0].shape[0])

    assert_equal(hw, name, trials_of(hw, name, draw, "iota"), expected)


@pytest.mark.parametrize("hw", CHIPS)
def test_a_fold_of_nothing_is_its_neutral_value(hw):
    regions = [region(0, F16, 0, (3, 1, 1), (1, 1, 1)), region(1, F16, 0, (3, 0, 4), (0, 4, 1))]
    memory = np.zeros_like(random_memory(None, [], None))
    (found,) = results(PROGRAM, "max", hw, [Trial(regions, memory, 0)])
    assert np.array_equal(found, np.full((3, 1, 1), -np.inf, numpy_dtype(F16)))


def test_rows_that_share_a_block_are_mapped_in_place():
    rows, other = (region(n, F32, 3, (1, 9, 31), (0, 32, 1)) for n in (0, 1))
    memory = random_memory(None, [rows, other], lambda dtype, count: np.arange(count))
    (found,) = results(PROGRAM, "instruction", CHIPS[0], [Trial([rows, other, rows], memory, 4096)])
    assert not found.any()
