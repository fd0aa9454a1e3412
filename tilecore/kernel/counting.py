"""Filling a view with an input of a plain graph, which may be positions."""

from collections.abc import Sequence

import numpy as np

from tilecore.graph.positions import COUNTED
from tilecore.kernel.core import Core
from tilecore.kernel.cuts import cut_tile
from tilecore.kernel.view import View


def load_input(core: Core, view: View, tensor: str, offset: int, strides: Sequence[int]) -> None:
    """As `core.load`, but the positions of `np.arange` and its kin are counted, in UB."""
    if tensor != COUNTED:
        core.load(view, tensor, offset, strides)
    elif view.size > 0:
        _count(core, view, offset, strides)


def _count(core: Core, view: View, first: int, steps: Sequence[int]) -> None:
    """The first row, and then twice as much with each step, so it needs no other buffer."""
    rank = len(view.shape)
    if rank == 0:
        core.fill(view, first)
        return
    core.iota(view[(0,) * (rank - 1) + (slice(None),)], first, steps[-1])
    axis = _outer_axis(view.shape, rank - 1)
    while axis >= 0:
        done = 1
        while done < view.shape[axis]:
            sizes = cut_tile(view.shape, axis, min(done, view.shape[axis] - done))
            counted = view[tuple([slice(size) for size in sizes])]
            places = zip(_corner(sizes, axis, done), sizes)
            following = view[tuple([slice(at, at + size) for at, size in places])]
            core.map(np.add, following, counted, done * steps[axis])
            done *= 2
        axis = _outer_axis(view.shape, axis)


def _outer_axis(shape: Sequence[int], inner: int) -> int:
    """The nearest axis before `inner` that is longer than 1, or -1."""
    found = -1
    for axis in range(len(shape)):
        if axis < inner and shape[axis] > 1:
            found = axis
    return found


def _corner(sizes: Sequence[int], along: int, distance: int) -> list[int]:
    return [distance if axis == along else 0 for axis in range(len(sizes))]
