"""pytest helpers that hold a strategy to its contract."""

from tilecore.testing.assertions import assert_batches, assert_packs, assert_right, assert_sweeps
from tilecore.testing.contract import StrategyContract

__all__ = ["StrategyContract", "assert_batches", "assert_packs", "assert_right", "assert_sweeps"]
