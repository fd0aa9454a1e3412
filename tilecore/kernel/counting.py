"""Filling a view with an input of a plain graph, which may be positions."""

from collections.abc import Sequence

import numpy as np

from tilecore.graph.positions import COUNTED
from tilecore.kernel.core import Core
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
    for axis in reversed(range(rank - 1)):
        block, done = view[(0,) * axis + (slice(None),)], 1
        while done < view.shape[axis]:
            more = min(done, view.shape[axis] - done)
            core.map(np.add, block[done : done + more], block[:more], done * steps[axis])
            done += more
