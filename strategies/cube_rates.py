"""A chip's speeds as whole numbers, for the formulas by which cube planners rank their choices."""

import attrs

from tilecore.plugin import Hardware
from tilecore.strategies.cube import CubeRules


@attrs.frozen(kw_only=True)
class Rates:
    """Bytes a cycle for one core, or cycles."""

    load: int = 80
    store: int = 86
    feed_a: int = 512
    feed_b: int = 256
    hbm: int  # for the whole chip
    vector: int
    line_bytes: int = 512  # rows of a transfer run best in multiples of this
    transfer_cycles: int = 20
    step_cycles: int = 20
    barrier_cycles: int = 2000


def rates_of(hw: Hardware, rules: CubeRules) -> Rates:
    hbm = max(1, round(hw.costs.hbm_gb_per_s * 1000 / hw.clock_mhz))
    return Rates(hbm=hbm, vector=hw.vector_bytes)
