"""Convolution on the cube."""

from collections.abc import Iterator

from tilecore.plugin import Hardware, Layout, Plan, Shapes, ceil_div, layout_of
from tilecore.strategies.agreement import SingleKernel
from tilecore.strategies.window.conv.facts import (
    Choice,
    ConvFacts,
    ConvSettings,
    ConvTilingData,
    match_conv,
)
from tilecore.strategies.window.conv.invariants import conv_contradictions
from tilecore.strategies.window.conv.kernel import conv_kernel
from tilecore.strategies.window.conv.planner import cores_for, plan_conv, product_of, ranked
from tilecore.strategies.window.geometry import FILTERS
from tilecore.strategies.window.invariants import window_sizes
from tilecore.strategies.window.tiles import described


class CubeConv(SingleKernel[ConvFacts, ConvSettings, ConvTilingData]):
    """A convolution as weights times windows, which are expanded only on their way into L0.

    for batch of a group's filters in this core's share:
        load their weights into L1, if all channels fit
        for each rectangle of output pixels:
            for each step along the channels:
                load the raw patch into L1 and pad it       # with the weights, if they did not stay
                for each bk0 of its taps: expand them into L0B, and multiply
            store the sums, or hand them to the vector cores for the epilogue
    """

    name = "window.conv2d"
    priority = 46
    record = ConvTilingData
    settings = ConvSettings
    uses_cube = True
    tabulated = True
    match = staticmethod(match_conv)
    plan = staticmethod(plan_conv)
    kernel = staticmethod(conv_kernel)
    contradictions = staticmethod(conv_contradictions)

    def layout(self, facts: ConvFacts, tiling_key: int) -> Layout:
        return layout_of(self.record, operands=len(facts.geometry.operands))

    def expected_sizes(self, shapes: Shapes, facts: ConvFacts) -> dict[str, object]:
        return window_sizes(shapes, facts.geometry)

    def resolved(
        self, plan: Plan[ConvTilingData], facts: ConvFacts, config: ConvSettings
    ) -> dict[str, int]:
        return {**plan.data.choice, "use_double_buffer": plan.data.n_buffer_num > 1}

    def describe(self, r: ConvTilingData, facts: ConvFacts) -> Iterator[str]:
        yield from described(r)
        channels = r.input_shape[FILTERS]
        if ceil_div(channels, max(1, r.l1_channels)) > 1:
            yield f"L1 holds {r.l1_channels} of a group's {channels} channels at a time"
        else:
            yield "a tile's weights stay in L1 for all its patches"
        yield f"the cube multiplies {r.base_k} of a filter's {channels * r.taps} weights at a time"
        if r.ub_filters:
            yield f"the vector cores finish the sums, {r.ub_filters} filters at a time"

    def candidates(
        self, shapes: Shapes, facts: ConvFacts, hw: Hardware, config: ConvSettings
    ) -> Iterator[Choice]:
        return iter(ranked(product_of(shapes, facts, config), config, cores_for(hw, config)))
