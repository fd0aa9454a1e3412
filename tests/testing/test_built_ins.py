"""Every built-in strategy keeps the contract that plugins are held to."""

import numpy as np

import tilecore as tc
from tests.stored_operators import float_table, int_table, norm_backward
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


@tc.operator(example=[(10, 70)])
def inner_sum(x):
    return x[1:, 2:-1].sum(1)


@tc.operator(example=[(40, 70), (70, 50)])
def gated_product(a, b):
    return np.tanh(a) @ b


@tc.operator(example=[(40, 128), (128, 64)], dtypes=("int4",))
def int4_product(a, b):
    return a.astype("int32") @ b.astype("int32")


@tc.operator(example=[(20, 30), (9, 4)], input_dtypes={"ids": "int32"})
def bags(table, ids):
    return table[ids].sum(1)


@tc.operator(example=[(20, 30), (7,), (7, 30)], input_dtypes={"slots": "int32"})
def write_rows(cache, slots, new):
    cache[slots] = new
    return cache


# No operator that is loaded at the start needs these.
OWN = {"scan.carry": running_mean, "sort.resident": order, "sort.merge": order}
OWN |= {"sort.select": two_least, "reduction.strided": inner_sum}
OWN |= {"matmul.fused": gated_product, "matmul.fused_vector": gated_product}
OWN |= {"matmul.low_bit": int4_product}
OWN |= {"table.floats": float_table, "table.integers": int_table}
OWN |= {"gather.bags": bags, "gather.update": write_rows}
OWN |= {"two_axis.resident": norm_backward}

for name in tc.Engine(installed=False)._registry.strategies:
    title = f"Test_{name.replace('.', '_')}"
    members = {"strategy": name, "budget": 6}
    if name in OWN:
        members |= {"plugins": (OWN[name],), "operators": (OWN[name].name,), "budget": 3}
    globals()[title] = type(title, (StrategyContract,), members)
