"""Every built-in strategy keeps the contract that plugins are held to."""

import numpy as np

import tilecore as tc
from tilecore.testing import StrategyContract


@tc.operator(example=[(6, 300), (300,)])
def running_mean(x, counts, *, axis=-1):
    return np.cumsum(x, axis) / counts


@tc.operator(example=[(3, 50)])
def order(x, *, axis=-1):
    return np.argsort(x, axis)


@tc.operator(example=[(2, 1500)])
def two_least(x):
    return np.sort(x)[..., :2]


# No operator that is loaded at the start is a scan or a sort.
OWN = {"scan.carry": running_mean, "sort.resident": order, "sort.merge": order}
OWN["sort.select"] = two_least

for name in tc.Engine(installed=False)._registry.strategies:
    title = f"Test_{name.replace('.', '_')}"
    members = {"strategy": name, "budget": 6}
    if name in OWN:
        members |= {"plugins": (OWN[name],), "operators": (OWN[name].name,), "budget": 3}
    globals()[title] = type(title, (StrategyContract,), members)
