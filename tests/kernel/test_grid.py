import random

import numpy as np

from tilecore.plugin import (
    Grid,
    axis_runs,
    balanced_cut,
    cut_tile,
    joined,
    joined_strides,
    product,
    tile_count,
)


def offsets(shape, strides):
    return [int(np.dot(index, strides)) for index in np.ndindex(*shape)]


def test_merging_keeps_every_offset():
    rng = random.Random(0)
    for _ in range(200):
        whole = np.empty([rng.choice([1, 2, 3]) for _ in range(4)], np.int8)
        view = whole[tuple(slice(None, None, rng.choice([1, 1, 1, 2, -1])) for _ in range(4))]
        shape, strides = view.shape, view.strides
        starts = axis_runs(shape, [], [strides])
        merged = joined(shape, starts), joined_strides(shape, strides, starts)
        assert offsets(*merged) == offsets(shape, strides)


def test_axes_merge_where_all_tensors_agree():
    shape = [2, 3, 1, 4, 5]
    assert axis_runs(shape, [], [[60, 20, 0, 5, 1]]) == [0, 5]
    assert axis_runs(shape, [[1, 1, 1, 4, 5]], []) == [0, 3, 5]
    assert axis_runs(shape, [], [[120, 40, 0, 10, 1]]) == [0, 4, 5]
    assert axis_runs(shape, [], [], merge=False) == [0, 1, 3, 4, 5]


def test_tiles_cover_a_shape_once():
    rng = random.Random(0)
    for _ in range(200):
        shape = [rng.choice([0, 1, 1, 2, 5, 7, 8]) for _ in range(rng.randint(1, 4))]
        tile = [rng.randint(1, 9) for _ in shape]
        grid, seen = Grid(shape, tile), np.zeros(shape, int)
        assert grid.count == tile_count(shape, tile)
        for origin, sizes in map(grid.tile, range(grid.count)):
            part = seen[tuple(slice(at, at + size) for at, size in zip(origin, sizes))]
            assert part.shape == sizes
            part += 1
        assert (seen == 1).all()


def test_a_cut_fits_its_room():
    rng = random.Random(0)
    for _ in range(200):
        shape, room = [rng.randint(1, 300) for _ in range(3)], rng.randint(1, 50_000)
        assert product(cut_tile(shape, *balanced_cut(shape, room, 48, 2, 32))) <= room
