"""Every built-in strategy keeps the contract that plugins are held to."""

import tilecore as tc
from tilecore.testing import StrategyContract

for name in tc.Engine(installed=False)._registry.strategies:
    title = f"Test_{name.replace('.', '_')}"
    globals()[title] = type(title, (StrategyContract,), {"strategy": name, "budget": 6})
