"""The blocks of a convolution on the cube, and the room that they take in each memory."""

from functools import cached_property

import attrs

from tilecore.plugin import (
    align_up,
    ceil_div,
    product,
)
from tilecore.strategies.cube import (
    Blocks,
    CubeRules,
    overflow,
    overflow_of,
)
from tilecore.strategies.window.conv.facts import KEYS, Choice, ConvFacts
from tilecore.strategies.window.facts import finishing_bytes
from tilecore.strategies.window.geometry import (
    BATCH,
    FILTERS,
    HEIGHT,
    WIDTH,
    Sizes,
    Slide,
    clipped,
    span,
)

LARGEST_PATCH_SIDE = 32767


@attrs.frozen
class Product:
    """A convolution as a product: (filters, taps) of weights by (taps, pixels) of patches."""

    sizes: Sizes
    facts: ConvFacts
    rules: CubeRules

    @property
    def taps(self) -> int:
        return self.sizes.down.taps * self.sizes.across.taps

    @property
    def channels(self) -> int:
        return max(1, self.sizes.source[FILTERS])

    @property
    def row_step(self) -> int:
        """A kernel of one row needs only every `stride`-th row of the input, so only those load."""
        down = self.sizes.down
        return down.stride if down.taps == 1 and not down.before else 1

    @cached_property
    def down(self) -> Slide:
        """The way down the rows that are loaded."""
        down, step = self.sizes.down, self.row_step
        return attrs.evolve(down, size=ceil_div(down.size, step), stride=down.stride // step)

    def tile(self, choice: Choice) -> list[int]:
        images, rows, columns = (choice.get(key, 1) for key in KEYS[1:4])
        return [images, 1, choice.get("bm", self.rules.unit_m), rows, columns]

    def blocks(self, choice: Choice) -> Blocks:
        rules, tile = self.rules, self.tile(choice)
        images, _, _, rows, columns = clipped(tile, self.sizes)
        channels = min(choice.get("l1_channels", 1), self.channels)
        bk = align_up(channels * self.taps, rules.unit_k)
        bn = align_up(images * rows * columns, rules.unit_n)
        return Blocks(tile[FILTERS], bn, bk, choice.get("bk0", rules.unit_k))

    def patch(self, choice: Choice) -> list[int]:
        """The input under a tile, with its pads: images, channels, rows and columns."""
        sizes, tile = self.sizes, clipped(self.tile(choice), self.sizes)
        return [
            tile[BATCH],
            min(choice.get("l1_channels", 1), self.channels),
            span(self.down, tile[HEIGHT], sizes.down.taps),
            span(sizes.across, tile[WIDTH], sizes.across.taps),
        ]

    def l1_buffers(self, choice: Choice) -> dict[str, tuple[int, int]]:
        """Elements and copies. Weights that cover all channels stay, and need only one."""
        blocks, lanes, copies = self.blocks(choice), self.facts.lanes, self.rules.copies
        stay = choice.get("l1_channels", 1) >= self.channels
        # A patch is shifted by up to a block, so that what is loaded starts on one.
        patch = align_up(product(self.patch(choice)), lanes) + lanes
        buffers = {"weights": (blocks.bm * blocks.bk, 1 if stay else copies)}
        buffers["patch"] = patch, copies
        if self.facts.direct and self.facts.fusion.bias:
            buffers["bias"] = align_up(blocks.bm, lanes), 1
            buffers["ones"] = blocks.bn, 1
        return buffers

    def ub_bytes(self, choice: Choice, filters: int) -> int:
        fusion, copies = self.facts.fusion, self.rules.copies
        tile = clipped(self.tile(choice), self.sizes)
        tile[FILTERS] = filters
        incoming = copies * filters * self.blocks(choice).bn * fusion.accumulator_bytes
        return incoming + finishing_bytes(self.sizes, tile, copies, fusion)

    def fault(self, choice: Choice) -> str | None:
        """What does not fit, if anything."""
        if (side := max(self.patch(choice)[2:])) > LARGEST_PATCH_SIDE:
            return f"a side of the patch is {side}, beyond the cube's {LARGEST_PATCH_SIDE}"
        width = self.rules.element_bits // 8
        l1 = {name: size * n * width for name, (size, n) in self.l1_buffers(choice).items()}
        ub = {} if self.facts.direct else {"one filter's epilogue": self.ub_bytes(choice, 1)}
        return overflow(self.rules, self.blocks(choice), l1) or overflow_of(self.rules, "ub", ub)
