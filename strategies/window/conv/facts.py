"""The record and settings of `window.conv2d`, and what its kernel has compiled in."""

from collections.abc import Mapping

import attrs

from tilecore.operators.window import CONV
from tilecore.plugin import Decline, Graph, Hardware, Settings, c_field, setting
from tilecore.strategies.cube import CubeRules, cube_rules
from tilecore.strategies.cube_rates import Rates, rates_of
from tilecore.strategies.window.facts import Fusion, fused, geometry_of, lanes_of, window_of
from tilecore.strategies.window.geometry import Geometry, WindowTilingData

Choice = Mapping[str, int]  # block sizes by their settings' names; the least for any that is absent
KEYS = ("bm", "tile_n", "tile_h", "tile_w", "l1_channels", "bk0")
# What the load that expands a patch into L0 can be given.
_LARGEST = {"strides": 63, "dilations": 255, "pads": 255}


@attrs.frozen
class ConvTilingData(WindowTilingData):
    l1_channels: int = c_field("int32", doc="channels of the patch and the weights in L1")
    base_k: int = c_field("int32", doc="taps, over all channels, in one L0 step")
    l0c_copies: int = c_field("int32", doc="copies of the sums")
    ub_filters: int = c_field("int32", doc="filters that a vector core finishes at once, or 0")

    @property
    def choice(self) -> Choice:
        images, _, filters, rows, columns = self.tile_shape
        return dict(zip(KEYS, (filters, images, rows, columns, self.l1_channels, self.base_k)))


@attrs.frozen
class ConvSettings(Settings):
    bm: int | None = setting(None, "filters in a tile")
    tile_n: int | None = setting(None, "images in a tile")
    tile_h: int | None = setting(None, "output rows in a tile")
    tile_w: int | None = setting(None, "output columns in a tile")
    l1_channels: int | None = setting(None, "input channels that L1 holds at once")
    bk0: int | None = setting(None, "the L0 step, in taps over all channels")
    use_double_buffer: bool | None = setting(None, "two copies of each operand", kind=bool)


@attrs.frozen(kw_only=True)
class ConvFacts:
    fusion: Fusion
    geometry: Geometry
    rules: CubeRules  # with two copies, unless the settings say otherwise
    rates: Rates
    lanes: int  # elements in a block of L1
    direct: bool  # L0C is stored as the output, and the cube adds any bias


def match_conv(graph: Graph, hw: Hardware, config: ConvSettings) -> ConvFacts:
    window = window_of(graph, [CONV])
    image, weights = window.operands[:2]
    if image.kind != "input":
        raise Decline(f"the cube reads its image as it is, and cannot apply {image.op.name} first")
    if image.dtype != weights.dtype:
        raise Decline(f"the cube cannot multiply {image.dtype} by {weights.dtype}")
    rules = cube_rules(hw, image.dtype, copies=1 if config.use_double_buffer is False else 2)
    if rules.accumulator != "float32":
        raise Decline(f"it convolves floats, not {image.dtype}")
    for name, most in _LARGEST.items():
        if max(window.params[name]) > most:
            raise Decline(f"the cube takes {name} up to {most}, not {list(window.params[name])}")
    fusion = fused(graph, window, rules.accumulator, hw, "float32")
    plain = graph.outputs == (window,) and all(n.dtype == image.dtype for n in window.operands)
    return ConvFacts(
        fusion=fusion,
        geometry=geometry_of(graph, fusion),
        rules=rules,
        rates=rates_of(hw, rules),
        lanes=lanes_of(image.dtype, hw),
        direct=plain and rules.stores_sums,
    )
