"""Random functions that are mostly views, written with `.shape`, so that they take many sizes."""

import numpy as np

from tests.graph.random_functions import Draft

SLICES = ["::2", "1::2", "::-1", "1:", ":-1", ":2", "-2:", "1:-1", "::3", "-1::-2", "2:5", ":"]
MODES = ["constant", "constant", "edge", "wrap", "reflect", "symmetric"]
SIZES = [1, 2, 2, 3, 4, 4, 6, 8, 12]


def axis_of(d, x):
    return d.random.randrange(-1, max(d.values[x].ndim, 1))


def key_of(d, x):
    def part(axis):
        half = f"{x}.shape[{axis}] // 2"
        return d.pick([*SLICES, *[":"] * 6, f":{half}", f"{half}:", "0", "-1", "1", "None, :"])

    return ", ".join(map(part, range(d.values[x].ndim))) or "..."


def sliced(d):
    x = d.tensor()
    return f"{x}[{key_of(d, x)}]"


def reshaped(d):
    x, y, n = d.tensor(), d.tensor(), d.pick([2, 2, 3, 4])
    shapes = [f"-1, {n}", f"{n}, -1", f"{x}.shape[0], -1", f"*{x}.shape[:-1], -1, {n}"]
    shapes += [f"{y}.shape", f"{x}.shape[::-1]", f"-1, {x}.shape[-1]", f"{x}.shape[0], {n}, -1"]
    return d.pick([f"{x}.reshape({d.pick(shapes)})"] * 6 + [f"{x}.ravel()", f"{x}.flatten()"])


def moved(d):
    x = d.tensor()
    a, b = axis_of(d, x), axis_of(d, x)
    shift = d.pick([1, -2, 7, f"{x}.shape[{a}] // 2"])
    widths = [(d.pick([0, 0, 1, 3]), d.pick([0, 0, 2])) for _ in d.values[x].shape]
    choices = [
        f"{x}.T",
        f"{x}.swapaxes({a}, {b})",
        f"np.moveaxis({x}, {a}, {b})",
        f"np.flip({x}, {a})",
        f"np.rot90({x}, {a})",
        f"np.roll({x}, {shift}, {d.pick([a, a, None])})",
        f"np.repeat({x}, {d.pick([2, 3, [1, 2], f'{x}.shape[0]'])}, {a})",
        f"np.tile({x}, {d.pick([2, (2, 1), (1, 1, 3)])})",
        f"np.broadcast_to({x}, {d.pick([f'(2, *{x}.shape)', f'{d.tensor()}.shape'])})",
        f"np.diagonal({x}, {d.pick([0, 1, -1])}, {a}, {b})",
        f"np.pad({x}, {widths}, '{d.pick(MODES)}')",
        f"np.{d.pick(['split', 'array_split'])}({x}, {d.pick([2, 3, [1, 3]])}, {a})[1]",
        f"np.squeeze({x})",
        f"np.expand_dims({x}, {a})",
        f"np.lib.stride_tricks.sliding_window_view({x}, 2, {a})",
    ]
    return d.pick(choices)


def joined(d):
    x, y = d.tensor(), d.tensor()
    a, both = axis_of(d, x), f"[{x}, {d.pick([y, f'-{x}'])}]"
    choices = [f"np.concatenate({both}, {a})", f"np.stack({both}, {a})"] * 2
    return d.pick(
        [*choices, f"np.{d.pick(['hstack', 'vstack', 'dstack', 'column_stack'])}({both})"]
    )


def computed(d):
    x, y = d.tensor(), d.tensor()
    a = axis_of(d, x)
    choices = [
        f"{x} + {y}",
        f"{x} * 2 - {y}",
        f"np.where({x} > 0, {y}, 1)",
        f"{x} - {x}.max({a}, keepdims=True)",
        f"{x}.{d.pick(['sum', 'max', 'argmax'])}({d.pick([a, a, None])})",
        f"{x}.{(name := d.pick(['sum', 'max']))}({a}).{name}(0)",
        f"{x}.sum((0, -1), keepdims={d.pick([True, False])})",
        f"{x} @ {d.pick([y, f'{x}.swapaxes(-1, -2)'])}",
        f"(np.lib.stride_tricks.sliding_window_view({x}, 2, {a}) * {y}[..., :2]).sum(-1)",
        f"np.take(np.atleast_1d({x}), np.zeros_like({y}, 'int32') - 1, {a})",
    ]
    return d.pick(choices)


def written(d):
    x, y = d.tensor(), d.tensor()
    key = key_of(d, x)
    return d.pick(
        [f"{x}[{key}] = 7", f"{x}[{key}] += {y}", f"{x}[{key}] = -{x}[{key}]", f"{x} += 1"]
    )


def scanned_or_sorted(d):
    x = d.tensor()
    a = axis_of(d, x)
    order = f"np.argsort({d.pick([x, f'-{x}'])}, {a}, stable=True)"
    choices = [
        f"np.cumsum({x}, {d.pick([a, a, None])})",
        f"np.{d.pick(['add', 'maximum', 'minimum'])}.accumulate({x}, {a})",
        f"np.sort({x}, {d.pick([a, a, None])})",
        f"np.sort({x}, {a})[{key_of(d, x)}]",
        f"{order}[{key_of(d, x)}]",
        f"np.take(np.flip({order}, {a}), np.arange(2), {a})",
        f"np.take_along_axis({x}, {order}, {a})",
    ]
    return d.pick(choices)


def _new(step):
    return lambda d: d.new(step(d))


VIEW_STEPS = [*map(_new, [sliced, reshaped, moved, joined] * 2 + [moved]), written]


class ViewDraft(Draft):
    steps = (*VIEW_STEPS, *[_new(computed)] * 5)

    def __init__(self, seed):
        super().__init__(seed)
        self.inputs = self.drawn_inputs(np.random.default_rng(seed))
        self.values = self.run(self.inputs)

    def drawn_inputs(self, rng):
        """Other sizes, with the same ranks and the same axes in common."""
        sizes = [int(rng.choice(SIZES if rng.random() < 0.98 else [0])) for _ in range(3)]
        shapes = [sizes, sizes[1:], sizes[:1]]
        return {n: rng.integers(-9, 10, s).astype("float32") for n, s in zip("abc", shapes)}


class LinesDraft(ViewDraft):
    steps = (*VIEW_STEPS[:4], written, *[_new(computed)] * 2, *[_new(scanned_or_sorted)] * 7)
