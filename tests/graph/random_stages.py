"""Random functions of several stages, which no one kernel serves."""

from tests.graph.random_views import VIEW_STEPS, ViewDraft, axis_of, computed


def staged(d):
    """A step on the latest value, so that the stages form a chain."""
    x, y = list(d.values)[-1], d.tensor()
    a, b = axis_of(d, x), axis_of(d, x)
    choices = [
        f"{x} - {x}.{d.pick(['max', 'min'])}({a}, keepdims=True)",
        f"np.clip({x}.sum({a}, keepdims=True), -9, 9) * {x} % 7",
        f"({x} == {x}.max({a}, keepdims=True)).sum({b}).astype({x}.dtype)",
        f"np.clip({x} @ {x}.swapaxes(-1, -2), -9, 9)",
        f"np.sign({x}) @ {y}",
        f"np.take({y}.ravel(), {x}.argmax({a}) % {y}.size)",
        f"np.pad({x}, 1).max({a})",
        f"np.concatenate([{x}, -{x}], {a}).max({a})",
        f"{x}.T.reshape({x}.shape) + {x}",
    ]
    return d.pick(choices)


class StagedDraft(ViewDraft):
    steps = (*VIEW_STEPS, *[lambda d: d.new(computed(d))] * 2, *[lambda d: d.new(staged(d))] * 16)
