"""The constants of the cost model: a profile's `[costs]` table."""

import attrs

from tilecore.values.schema import number


@attrs.frozen(kw_only=True)
class Costs:
    """Rates and overheads of one chip."""

    launch_us: float = number(2.0, low=0)
    hbm_gb_per_s: float = number(1000.0, low=1e-3)
