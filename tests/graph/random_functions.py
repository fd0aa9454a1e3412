"""Random numpy functions, as source text, with inputs for them.

A step is a function of a `Draft` that gives one line. To draw another kind, add it with `@step`.
Each line is run by numpy as it is drawn, and is dropped if numpy refuses it.

Inputs are small multiples of 1/4. An `exact` draft ends at its first line that may round or leave
32 bits, so that no later step turns a difference that we want into a large one.
"""

import random
import warnings

import numpy as np

STEPS = []
DTYPES = ["float32"] * 3 + ["float16", "int32", "int32", "int8", "uint8", "int16", "bool"]
DTYPES += ["complex64", "int64"]
UNARY = """negative abs sign square reciprocal floor ceil trunc rint sqrt exp tanh sin log1p invert
logical_not isnan isfinite conjugate real imag copy zeros_like ones_like positive""".split()  # noqa: SIM905
BINARY = """maximum minimum fmax fmin fmod copysign hypot logical_and logical_or logical_xor
power""".split()  # noqa: SIM905
ARITHMETIC = ["+", "-", "*", "+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>"]
NUMBERS = ["0", "1", "2", "3", "-1", "-2", "100", "300", "0.5", "-1.5", "2.0", "0.1", "True", "1j"]
SCALARS = ["np.int32(128)", "np.int8(-3)", "np.uint8(200)", "np.int64(5)", "np.float32(1.5)"]
SCALARS += ["np.float16(0.25)", "np.float64(2)", "np.True_", "np.array(3, 'int16')"]


def step(weight):
    def add(function):
        STEPS.extend([function] * weight)
        return function

    return add


class Draft:
    """A function in the making. `values` has what numpy gives for each name so far."""

    steps = STEPS

    def __init__(self, seed, exact=False, dtypes=DTYPES):
        self.exact = exact
        self.random, self.lines = random.Random(seed), []
        self.pick = self.random.choice
        rng, (rows, columns) = np.random.default_rng(seed), self.pick([(3, 3), (4, 5), (2, 40)])
        shapes = [
            (rows, columns),
            *self.random.choices([(rows, columns), (columns,), (rows,)], k=2),
        ]
        self.inputs = {
            name: _array(rng, shape, self.pick(dtypes)) for name, shape in zip("abc", shapes)
        }
        self.values = self.run(self.inputs)

    def tensor(self):
        """A name, and mostly a recent one."""
        names = list(self.values)
        return self.pick(names[-2:] + names)

    def without_bytes(self):
        """A tensor for a step that overflows in numpy on narrow integers, where ours is wider."""
        name = self.tensor()
        is_narrow = self.values[name].dtype.name in ("int8", "uint8", "int16")
        return f"{name}.astype('int32')" if is_narrow and self.exact else name

    def number(self):
        return self.pick(self.pick([NUMBERS, NUMBERS, SCALARS]))

    def operand(self):
        return self.pick([self.tensor, self.number])()

    def new(self, expression):
        return f"v{len(self.lines)} = {expression}"

    def run(self, inputs):
        values = {name: x.copy() for name, x in inputs.items()}
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            exec("\n".join(self.lines), {"np": np}, values)
        return values

    def extend(self):
        self.lines.append(self.pick(self.steps)(self))
        try:
            self.values = self.run(self.inputs)
        except (TypeError, ValueError, IndexError, ArithmeticError):
            self.lines.pop()

    def finish(self, steps):
        """The function, and its source. It returns its last value, and one that it may have hit."""
        while len(self.lines) < steps and not (
            self.exact and any(map(_is_rough, self.values.values()))
        ):
            self.extend()
        self.results = list(dict.fromkeys([list(self.values)[-1], self.tensor()]))
        body = [*self.lines, f"return {', '.join(self.results)},"]
        source = "def drawn(a, b, c):\n" + "".join(f"    {line}\n" for line in body)
        scope = {"np": np, "__name__": __name__}
        exec(compile(source, "drawn.py", "exec"), scope)
        return scope["drawn"], source


def _is_rough(x):
    if x.dtype.kind in "iub":
        return x.dtype.itemsize == 8 and np.any(np.abs(x.astype(float)) > 2**14)
    parts = np.stack([x.real, x.imag]).astype(float)
    return not np.all((np.abs(parts) <= 128) & (parts * 16 == np.rint(parts * 16)))


def _array(rng, shape, dtype):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if "int" in dtype:
        return rng.integers(0 if dtype[0] == "u" else -30, 31, shape).astype(dtype)
    parts = rng.integers(-12, 13, (2, *shape)) / 4
    return (parts[0] + 1j * parts[1] if dtype == "complex64" else parts[0]).astype(dtype)


@step(3)
def unary(d):
    name = d.pick(UNARY)
    return d.new(f"np.{name}({d.without_bytes() if name == 'exp' else d.tensor()})")


@step(6)
def binary(d):
    a, b = d.random.sample([d.tensor(), d.operand()], 2)
    sign = d.pick([*ARITHMETIC, "==", "<", ">=", "!="])
    return d.new(d.pick([f"({a}) {sign} {b}"] * 2 + [f"np.{d.pick(BINARY)}({a}, {b})"]))


@step(3)
def other_maps(d):
    x = d.tensor()
    choices = [
        f"np.where({x} > 0, {d.operand()}, {d.operand()})",
        f"np.clip({x}, {d.operand()}, {d.operand()})",
        f"np.round({x}, {d.pick([0, 2, -1])})",
        f"{x}.astype('{d.pick(DTYPES)}', copy={d.pick([True, False])})",
        f"np.full_like({x}, {d.number()})",
        f"{x} ** 2",
    ]
    return d.new(d.pick(choices))


@step(3)
def fold(d):
    name = d.pick(["sum", "mean", "prod", "max", "min", "any", "all", "argmax", "var", "std"])
    options = [f"axis={d.pick([0, -1, -1, None])}", f"keepdims={d.pick([True, False])}"]
    options += d.pick(
        [[], [], [f"dtype='{d.pick(DTYPES)}'"], [f"initial={d.number()}"], ["ddof=1"]]
    )
    return d.new(f"np.{d.pick([name] * 9 + ['linalg.norm'])}({d.tensor()}, {', '.join(options)})")


@step(3)
def view(d):
    ending = d.pick(["[:, None]", "[None]", "[...]", "[:]", ".real", ".imag", "[..., 0]", ".T.T"])
    return d.new(d.tensor() + ending)


@step(1)
def alias(d):
    return d.new(d.tensor())


@step(4)
def write(d):
    x = d.tensor()
    choices = [
        f"{x} {d.pick(ARITHMETIC)}= {d.operand()}",
        f"{x} {d.pick('+*')}= {d.operand()}",
        f"np.{d.pick(['add', 'maximum', 'less'])}({d.tensor()}, {d.operand()}, out={x})",
        f"{x}[{d.tensor()} > 0] = {d.number()}",
        f"{x}[...] = {d.operand()}",
        f"{x}[..., 1:] {d.pick(['=', '+='])} {d.number()}",
    ]
    return d.pick(choices)


@step(1)
def neighbours(d):
    x = d.tensor()
    choices = [
        f"np.pad({x}, 1, constant_values={d.number()})",
        f"np.roll({x}, 1, -1)",
        f"np.stack([{x}, {d.tensor()}]).{d.pick(['sum', 'max', 'prod', 'any', 'var', 'mean'])}(0)",
        f"{d.without_bytes()} @ {d.tensor()}.T",
    ]
    return d.new(d.pick(choices))
