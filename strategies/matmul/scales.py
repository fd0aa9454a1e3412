"""An operand's block scales on their way into L1."""

from collections.abc import Sequence

from tilecore.plugin import Core, Staging, Tile, View, align_up, offset_of
from tilecore.strategies.cube import SCALE_BLOCK
from tilecore.strategies.matmul.low_bit import SCALE, SCALES_UB_BYTES
from tilecore.strategies.matmul.sizes import G, K, M, Placement


class Scales:
    """Those of the operand whose lines run along `axis`. In L1 they are (lines, blocks of K).

    The cube's load takes a line's scales in pairs. If they are not side by side in GM, a vector
    core turns them first. An operand without scales gets ones.
    """

    def __init__(
        self,
        core: Core,
        name: str,
        axis: int,
        shape: tuple[int, int],
        copies: int,
        staging: Staging | None,
        unit: int,
    ) -> None:
        self._core, self._axis, self._staging = core, axis, staging
        lines, blocks = shape[0], shape[1] // SCALE_BLOCK
        self._buffer = core.alloc(f"{name} scales", "l1", (lines, blocks), SCALE, copies)
        self._turned = core.alloc(f"{name} scales", "ub", (SCALES_UB_BYTES,), SCALE, copies, unit)

    def begin(self, tensor: str | None, place: Placement, row: int) -> None:
        """Turn to the scales in `tensor`, which is that row of `place`."""
        self._tensor = tensor
        if tensor is None:
            self._core.fill(self._buffer, 1)
        else:
            self._offset, self._strides = place.offsets[row], place.strides[row]

    def block(self, tile: Tile, inner: Tile) -> View:
        """For the lines of `tile`, over a box of G and K."""
        lines, blocks = tile.shape[self._axis - M], inner.shape[1] // SCALE_BLOCK
        view = self._buffer[:lines, :blocks]
        if self._tensor:
            corner = [*tile.origin, inner.origin[1] // SCALE_BLOCK]
            at = self._offset + offset_of(corner, self._strides[:K])
            self._load(view, self._tensor, at, (self._strides[self._axis], self._strides[G]))
        return view

    def _load(self, view: View, tensor: str, offset: int, strides: Sequence[int]) -> None:
        core, (lines, blocks) = self._core, view.shape
        if strides[0] >= 0 and strides[1] == 1:
            core.load(view, tensor, offset, strides)
            return
        pitch = align_up(blocks, core.block_bytes)
        most = SCALES_UB_BYTES // pitch
        for first in range(0, lines, most):
            part = view[first : min(lines, first + most)]
            turned = self._turned.carve((part.shape[0], pitch))[:, :blocks]
            (self._staging or core).load(turned, tensor, offset + first * strides[0], strides)
            core.copy(part, turned)
