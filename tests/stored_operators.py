"""A user's operators, which stored tilings name. Like those files, they never change."""

import numpy as np

import tilecore as tc
from tilecore.plugin import hookimpl


@tc.operator
def inner_sums(x):
    return x[1:-1, 1:-1].T.sum(-1)


@tc.operator
def centred_beside(x, y):
    return np.concatenate([x - x.mean(-1, keepdims=True), y], -1)


@tc.operator
def both_ways(x):
    return np.exp(x - x.max(-1, keepdims=True)).sum(0)


@tc.operator
def running_total(x):
    return np.cumsum(np.abs(x), 0)


@tc.operator
def ranked(x):
    return np.sort(x), np.argsort(x, stable=True)


@tc.operator
def least_three(x):
    return np.argsort(x, stable=True)[..., :3]


@tc.operator
def cache_write(cache, new, slots):
    cache[slots] = new
    return cache


@tc.operator
def weighted_bags(table, weights, ids):
    return (table[ids] * weights[..., None]).sum(1)


@tc.operator
def norm_backward(dy, x, rstd, gamma):
    unit, slope = x * rstd, dy * gamma
    return rstd * (slope - unit * (slope * unit).mean(-1, keepdims=True)), (dy * unit).sum(0)


@tc.operator
def block_scaled(a, b, sa, sb):
    a, b, sa, sb = (x.astype("float32") for x in (a, b, sa, sb))
    return (a * np.repeat(sa, 32, 1)) @ (b * np.repeat(sb, 32, 0))


def only(table, x):
    return np.stack([np.zeros_like(x, table.dtype, shape=table.shape), table])[1]


@tc.operator(example=[(3,)])
def float_table(x):
    return only(np.float32(1) / np.arange(1, 21, dtype="float32"), x)


@tc.operator(example=[(3,)])
def int_table(x):
    return only(np.arange(20, dtype="int32") ** 2, x)


@tc.operator
def refolded(x):
    return x.T.reshape(x.shape) + x


@hookimpl
def tilecore_operators():
    return [
        block_scaled,
        both_ways,
        inner_sums,
        centred_beside,
        running_total,
        ranked,
        least_three,
        cache_write,
        weighted_bags,
        norm_backward,
        float_table,
        int_table,
        refolded,
    ]
