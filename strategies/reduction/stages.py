"""The elementwise stages on a core: `pre` builds the tiles to fold, and `post` finishes results."""

from collections.abc import Callable, Mapping, Sequence

from tilecore.plugin import Core, Node, Runner, View, dense_strides, neutral, offset_of
from tilecore.strategies.reduction.facts import Fold, Sweep
from tilecore.strategies.reduction.walk import Piece, Walk, corner, load_broadcast

Strides = Mapping[Node, Sequence[int]]


class Tiles:
    """The tiles of the folds' operands: [lanes, slots] in tail-R, and [slots, lanes] in tail-A."""

    def __init__(
        self,
        core: Core,
        lanes: Walk,
        slots: Walk,
        strides: Strides,
        held: Mapping[Node, View],
        buffers: Sequence[View],
        partner: View,
    ) -> None:
        self.lanes, self.slots = lanes, slots
        self.axis = 1 if len(lanes.sizes) == len(slots.sizes) else 0  # that of the slots
        self._core, self._held, self._buffers, self._partner = core, held, buffers, partner
        self._strides = {
            leaf: (
                each[0::2],
                each[1::2],
                self._joined(lanes.steps(each[0::2]), slots.steps(each[1::2])),
            )
            for leaf, each in strides.items()
        }
        self._shape = self._joined(lanes.shape, slots.shape)
        self._runners: dict[tuple[Node, bool], tuple[Runner, View, View]] = {}

    def build(self, fold: Fold, job: Piece, piece: Piece, partner: bool = False) -> View:
        """Load one tile, apply `pre` to all of it, then make the slots without data neutral."""
        core, real = self._core, self._joined(job.shape, piece.shape)
        if (fold.node, partner) not in self._runners:
            self._runners[fold.node, partner] = self._bind(fold, partner)
        runner, tile, flat = self._runners[fold.node, partner]

        def load(leaf: Node, view: View, spare: View | None) -> None:
            kept, folded, steps = self._strides[leaf]
            at = offset_of(job.place, kept) + offset_of(piece.place, folded)
            if real != self._shape:
                core.discard(view)
                view = corner(view, real)
            load_broadcast(core, view, spare, leaf.name, at, steps)

        runner.run(self._shape, load, lambda port, view: None, self._held)
        if piece.shape != self.slots.shape:
            self._fill_gaps(tile, piece, neutral(fold.combine, fold.dtype))
        return flat

    def _fill_gaps(self, tile: View, piece: Piece, value: complex) -> None:
        first = len(self.lanes.shape) * self.axis
        for axis, (size, room) in enumerate(zip(piece.shape, self.slots.shape), first):
            if size < room:
                self._core.fill(tile[(slice(None),) * axis + (slice(size, None),)], value)

    def _joined(self, kept: Sequence[int], folded: Sequence[int]) -> tuple[int, ...]:
        return (*kept, *folded) if self.axis else (*folded, *kept)

    def _bind(self, fold: Fold, partner: bool) -> tuple[Runner, View, View]:
        buffers, result = list(self._buffers), fold.pre.instructions[-1].slot.buffer
        if partner:
            buffers[result] = self._partner
        tile = buffers[result].carve(self._shape, fold.dtype)
        flat = tile.reshape(*self._joined([self.lanes.size], [self.slots.size]))
        return Runner(self._core, fold.pre, buffers), tile, flat


class Finisher:
    """A sweep's `post`, on one piece of the outputs after another."""

    def __init__(
        self,
        core: Core,
        sweep: Sweep,
        lanes: Walk,
        strides: Strides,
        held: Mapping[Node, View],
        buffers: Sequence[View],
    ) -> None:
        self._core, self._sweep, self._lanes = core, sweep, lanes
        self._strides, self._held = strides, held
        self._folds = {fold.node: fold for fold in sweep.folds}
        self._runner = Runner(core, sweep.post, buffers)
        self._dense = dense_strides(lanes.sizes)

    def finish(self, job: Piece, compute: Callable[[Fold, Piece, View], None]) -> None:
        """`compute(fold, job, lanes)` is called for each fold's result, as `post` needs it."""
        core, lanes, is_flat = self._core, self._lanes, len(job.shape) == 1

        def load(leaf: Node, view: View, spare: View | None) -> None:
            core.discard(view)
            if leaf in self._folds:
                compute(self._folds[leaf], job, view if is_flat else view.reshape(-1))
                return
            at, steps = offset_of(job.place, self._strides[leaf]), lanes.steps(self._strides[leaf])
            if spare is not None:
                # Packed, the source is one row, or rows that keep the padding of the last axis.
                spare = spare.carve([size if step else 1 for size, step in zip(view.shape, steps)])
            load_broadcast(core, corner(view, job.shape), spare, leaf.name, at, steps)

        def store(port: int, view: View) -> None:
            at, steps = offset_of(job.place, self._dense), lanes.steps(self._dense)
            core.store(self._sweep.outputs[port], at, corner(view, job.shape), steps)

        self._runner.run(lanes.shape, load, store, self._held)
