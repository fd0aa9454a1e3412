"""`np.fft.fft` and `ifft` along one axis, with the elementwise work around it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import attrs

from tilecore.plugin import FFT, Decline, Graph, Hardware, Plan, Shapes
from tilecore.strategies.fft.invariants import bluestein_contradictions, direct_contradictions
from tilecore.strategies.fft.kernel import bluestein_kernel, direct_kernel
from tilecore.strategies.fft.planner import (
    MAX_PASSES,
    MAX_RADIX,
    FftData,
    FftFacts,
    FftSettings,
    PassSettings,
    plan_bluestein,
    plan_four_step,
    plan_resident,
    task_of,
)
from tilecore.strategies.fft.stages import COMPLEX, STAGE_BUFFERS
from tilecore.strategies.matching import only_anchor
from tilecore.strategies.matrix_tiles import Fuser, MatrixStrategy
from tilecore.strategies.pacing import halves

S = TypeVar("S", bound=FftSettings)


class Transform(MatrixStrategy[FftFacts, S, FftData]):
    record = FftData

    def match(self, graph: Graph, hw: Hardware, config: S) -> FftFacts:
        anchor, fuser = only_anchor(graph, FFT), Fuser(graph, hw, config.compute)
        before = fuser.before(anchor.operands[0], COMPLEX, "before")
        after = fuser.after(anchor, COMPLEX)
        return FftFacts(
            axis=anchor.params["axis"],
            inverse=anchor.params["inverse"],
            lanes=max(before.dense.lanes(hw), after.dense.lanes(hw)),
            before=before,
            after=after,
            stages=attrs.evolve(after.dense, program=None, buffers=STAGE_BUFFERS),
            loads=fuser.loads,
        )

    def expected_sizes(self, shapes: Shapes, facts: FftFacts) -> dict[str, object]:
        task = task_of(shapes, facts, False)
        return {key: getattr(task, key) for key in ("outer", "length", "inner", "broadcast_runs")}

    def resolved(self, plan: Plan[FftData], facts: FftFacts, config: S) -> dict[str, int]:
        keys = ("tile_points", "n_buffer_num", "passes")
        return {"max_radix": MAX_RADIX} | {key: getattr(plan.data, key) for key in keys}

    def describe(self, r: FftData, facts: FftFacts) -> Iterator[str]:
        direction = "inverse" if facts.inverse else "forward"
        padding = f", as convolutions of {r.size}" if r.size != r.length else ""
        yield f"{direction} transforms of {r.length} points{padding}; {r.outer * r.inner} in all"
        for length, width in zip(r.pass_lengths[: r.passes], r.pass_widths):
            yield f"a pass of {length} points, {width} transforms a tile"
        yield f"stages of radix {[radix for radix in r.radices if radix]}"

    def candidates(
        self, shapes: Shapes, facts: FftFacts, hw: Hardware, config: S
    ) -> Iterator[dict[str, int]]:
        yield {"max_radix": MAX_RADIX}
        with suppress(Decline):
            r = self.plan(shapes, facts, hw, config).data
            if isinstance(config, PassSettings):
                yield from ({"passes": n} for n in (r.passes + 1, r.passes + 2) if n <= MAX_PASSES)
            yield {"n_buffer_num": 3 - r.n_buffer_num}
            yield from ({"tile_points": points} for points in halves(r.tile_points))


class Resident(Transform[FftSettings]):
    """Whole transforms in UB, several to a tile.

    for tile of transforms in this core's share:     # the last may be short
        load; for radix in the stages: butterflies and twiddles; store
    """

    name = "fft.resident"
    priority = 22
    settings = FftSettings
    plan = staticmethod(plan_resident)
    kernel = staticmethod(direct_kernel)
    contradictions = staticmethod(direct_contradictions)


class FourStep(Transform[PassSettings]):
    """Transforms too long for UB, as passes of shorter ones through workspace.

    for length in the passes:                       # with a barrier between them
        for strip of columns in this core's share:   # the last may be short
            load; transform each column in UB; twiddle; store transposed
    """

    name = "fft.four_step"
    priority = 21
    settings = PassSettings
    plan = staticmethod(plan_four_step)
    kernel = staticmethod(direct_kernel)
    contradictions = staticmethod(direct_contradictions)


class Bluestein(Transform[PassSettings]):
    """Any length, as a convolution with a chirp at a power of two.

    transform the filter
    for tile of transforms in this core's share:     # or, if that is too long for UB, step by
        multiply by the chirp; pad; transform       # step through workspace, with barriers
        multiply by the filter; transform back; multiply by the chirp; store
    """

    name = "fft.bluestein"
    priority = 20
    settings = PassSettings
    plan = staticmethod(plan_bluestein)
    kernel = staticmethod(bluestein_kernel)
    contradictions = staticmethod(bluestein_contradictions)


STRATEGIES = (Resident(), FourStep(), Bluestein())
