"""The calls of Ascend C that compute each elementwise primitive. The first row that fits is taken.

The sources are `a`, `b` and `c`, and the result is `y`; all have the type `T`. A row of one call
without a count is an instruction, which is issued in whichever form suits the operands. Any other
is a routine on `n` dense elements. It may use the temporaries `t0`, `t1`... of type `T`, `f0`... of
float, `i0`... of int32, a mask `bits`, and the library's scratch `tmp`. Compare takes `whole`,
which is `n` in whole repeats. `As<U>` reinterprets. Write `y` last: it may be a source.
"""

import attrs

F32, I32, BOOL = ("float32",), ("int32",), ("bool",)
FLOATS = ("float16", "float32")
USUAL = (*FLOATS, "int16", "int32")
BYTES, LONGS = ("int8", "uint8"), ("int64", "uint64")
UNSIGNED = ("uint16", "uint32")


@attrs.frozen
class Row:
    calls: str  # with semicolons between them
    dtypes: tuple[str, ...]  # a bool is worked on as float16
    result: str = ""  # the dtype of `y`, if it is not `T`
    npu_arch: int = 0  # if only one architecture has it
    dense: bool = False  # these dtypes have the count form only


def _dense(calls: str, *dtypes: str, result: str = "") -> Row:
    return Row(calls, dtypes, result, npu_arch=3510, dense=True)


def _commutative(name: str, wide: tuple[str, ...], wide_scalar: tuple[str, ...]) -> list[Row]:
    forms = (f"{name}s(y, a, b)", f"{name}s(y, b, a)")
    return [
        *(Row(form, USUAL) for form in (*forms, f"{name}(y, a, b)")),
        *(_dense(form, *wide_scalar) for form in forms),
        _dense(f"{name}(y, a, b)", *wide),
    ]


def _test(a: str, mode: str, b: str) -> str:
    call = "CompareScalar" if b.startswith("T(") or b.endswith("f") else "Compare"
    return f"{call}(bits, {a}, {b}, CMPMODE::{mode}, whole)"


def _choose(y: str, yes: str, no: str) -> str:
    mode = "SCALAR" if no.startswith("half(") or no.endswith("f") else "TENSOR"
    return f"Select({y}, bits, {yes}, {no}, SELMODE::VSEL_TENSOR_{mode}_MODE, n)"


def _truth(calls: str, dtypes: tuple[str, ...] = FLOATS, *, negated: bool = False) -> Row:
    """`bits` as float16 ones and zeros."""
    yes, no = ("half(0)", "half(1)") if negated else ("half(1)", "half(0)")
    return Row(f"{calls}; Duplicate(y, {yes}, n); {_choose('y', 'y', no)}", dtypes, "bool")


def _relation(mode: str, extreme: str, other: str, *, negated: bool) -> list[Row]:
    """The 910B compares integers only for equality."""
    integers = f"{extreme}(t0, a, b, n); {_test('t0', 'EQ', other)}"
    return [_truth(_test("a", mode, "b")), _truth(integers, I32, negated=negated)]


def _library(name: str) -> list[Row]:
    return [Row(f"{name}(y, a, tmp, n)", F32)]


def _rounding(mode: str) -> list[Row]:
    return [Row(f"Cast(y, a, RoundMode::CAST_{mode})", F32)]


def _bitwise(name: str, y: str, *sources: str) -> str:
    return f"{name}({', '.join(f'As<uint16_t>({each})' for each in (y, *sources))}, 2 * n)"


def _shifted(way: str, y: str, a: str, by: int | str) -> str:
    return f"Shift{way}(As<uint32_t>({y}), As<uint32_t>({a}), uint32_t({by}), n)"


def _with_sign(size: str, of: str, spare: str) -> str:
    sign = f"{_shifted('Right', spare, of, 31)}; {_shifted('Left', spare, spare, 31)}"
    return f"{sign}; {_bitwise('Or', 'y', size, spare)}"


def _unless_nan(y: str, value: str, otherwise: str) -> str:
    return f"{_test(value, 'EQ', value)}; {_choose(y, value, otherwise)}"


def _log1p(y: str, x: str) -> str:
    """log(1 + x), and what the rounding of 1 + x lost. It takes t0 and t1."""
    return (
        f"Adds(t0, {x}, 1.0f, n); Adds(t1, t0, -1.0f, n); Sub(t1, {x}, t1, n); Div(t1, t1, t0, n);"
        f"{_unless_nan('t1', 't1', '0.0f')}; Ln(t0, t0, n); Add({y}, t0, t1, n)"
    )


def _estimate(rest: str, mode: str, into: str) -> str:
    """Divides `rest` by b in float, and leaves in t1 what remains of it."""
    return (
        f"Cast(f1, {rest}, RoundMode::CAST_RINT, n); Div(f1, f1, f0, n);"
        f"Cast({into}, f1, RoundMode::CAST_{mode}, n); Mul(As<T>(f1), {into}, b, n);"
        f"Sub(t1, {rest}, As<T>(f1), n)"
    )


def _shift_rows(way: str) -> list[Row]:
    """The 910B shifts only by a scalar, so each bit of the count chooses in turn."""
    calls = ["Mins(t1, b, 32, n); Adds(t0, a, 0, n)"]
    for bit in range(6):
        by = 1 << bit
        moved = _shifted("Left", "t2", "t0", by)
        if way == "Right":
            moved = f"ShiftRight(t2, t0, {min(by, 31)}, n)"
        calls += [
            f"{_shifted('Left', 't3', 't1', 31 - bit)}; ShiftRight(t3, t3, 31, n)",
            f"{moved}; Sub(t2, t0, t2, n); Mul(t2, t2, t3, n)",
            f"Add({'y' if by == 32 else 't0'}, t0, t2, n)",
        ]
    return [Row("; ".join(calls), I32)]


# Integer division by three rounds in float, which has too few bits for one. The quotient, rounded
# down, is in t0, the remainder in t1, and t2 is 0 where b is.
_DIVIDED = (
    f"Cast(f0, b, RoundMode::CAST_RINT, n); {_estimate('a', 'TRUNC', 't0')};"
    f"{_estimate('t1', 'RINT', 't2')}; Add(t0, t0, t2, n);"
    f"{_estimate('t1', 'FLOOR', 't2')}; Add(t0, t0, t2, n);"
    "Abs(f0, f0, n); Mins(f0, f0, 1.0f, n); Cast(t2, f0, RoundMode::CAST_RINT, n)"
)
# Then t0 is rounded toward zero: it grows by 1 where it is negative and something remains.
_TRUNCATED = (
    f"{_DIVIDED}; Mins(t1, t1, 1, n); Maxs(t1, t1, -1, n); Mul(t1, t1, t1, n);"
    "ShiftRight(As<T>(f0), t0, 31, n); Mul(t1, t1, As<T>(f0), n); Sub(t0, t0, t1, n)"
)
# fmod in t0, and in t1 a 1 where it is not zero and its sign is not b's.
_MODULO = (
    "Fmod(t0, a, b, tmp, n); Sign(t1, t0, tmp, n); Sign(t2, b, tmp, n); Mul(t1, t1, t2, n);"
    "Muls(t1, t1, -1.0f, n); Maxs(t1, t1, 0.0f, n)"
)
_AND, _OR = [Row("Min(y, a, b)", BOOL)], [Row("Max(y, a, b)", BOOL)]
_XOR = [Row("Sub(t0, a, b, n); Abs(y, t0, n)", BOOL)]
_NOT = [Row("Sub(y, 1, a)", BOOL)]
_INFINITY = "T(Infinity())"

ROWS: dict[str, list[Row]] = {
    "add": [
        *_commutative("Add", (*BYTES, *UNSIGNED, *LONGS, "complex64"), (*BYTES, *LONGS)),
        *_OR,
    ],
    "subtract": [
        Row("Adds(y, a, -b)", USUAL),
        Row("Sub(y, a, b)", USUAL),
        _dense("Adds(y, a, -b)", "int8", "int64"),
        _dense("Sub(y, a, b)", *BYTES, *UNSIGNED, *LONGS, "complex64"),
    ],
    "multiply": [*_commutative("Mul", (*UNSIGNED, *LONGS, "complex64"), LONGS), *_AND],
    "divide": [Row("Div(y, a, b)", FLOATS), _dense("Div(y, a, b)", "complex64")],
    "maximum": [*_commutative("Max", (*UNSIGNED, *LONGS), LONGS), *_OR],
    "minimum": [*_commutative("Min", (*UNSIGNED, *LONGS), LONGS), *_AND],
    "mul_add": [  # its third source is its result
        Row("Axpy(y, a, b)", FLOATS),
        Row("Axpy(y, b, a)", FLOATS),
        Row("MulAddDst(y, a, b)", FLOATS),
        Row("Mul(t0, a, b, n); Add(y, t0, c, n)", USUAL),
        _dense("MulAddDst(y, a, b)", *LONGS),
    ],
    "negative": [Row("Muls(y, a, -1)", USUAL), _dense("Neg(y, a)", "int8", "int64")],
    "square": [Row("Mul(y, a, a)", USUAL), _dense("Mul(y, a, a)", *UNSIGNED, *LONGS, "complex64")],
    "reciprocal": [Row("Div(y, 1, a)", FLOATS)],  # Reciprocal is coarse
    "absolute": [
        Row("Abs(y, a)", FLOATS),
        Row("Muls(t0, a, T(-1), n); Max(y, a, t0, n)", ("int16", "int32")),
        _dense("Abs(y, a)", "int8", "int64"),
    ],
    "fabs": [Row("Abs(y, a)", FLOATS)],
    "sign": [
        Row(f"Sign(t0, a, tmp, n); {_test('a', 'EQ', 'a')}; {_choose('y', 't0', 'a')}", F32),
        Row("Mins(t0, a, T(1), n); Maxs(y, t0, T(-1), n)", ("int16", "int32")),
    ],
    "copysign": [Row(f"Abs(t0, a, n); {_with_sign('t0', 'b', 't1')}", F32)],
    **{
        name: [
            Row(
                f"{_unless_nan('t0', 'a', 'b')}; {_unless_nan('t1', 'b', 'a')};"
                f"{call}(y, t0, t1, n)",
                FLOATS,
            ),
            Row(f"{call}(y, a, b)", ("int16", "int32", "bool")),
        ]
        for name, call in (("fmax", "Max"), ("fmin", "Min"))
    },
    "floor": _rounding("FLOOR"),
    "ceil": _rounding("CEIL"),
    "trunc": _rounding("TRUNC"),
    "rint": _rounding("RINT"),
    "floor_divide": [
        Row(
            f"{_MODULO}; Sub(t0, a, t0, n); Div(t0, t0, b, n); Sub(t0, t0, t1, n);"
            f"Cast(t0, t0, RoundMode::CAST_RINT, n); Div(t1, a, b, n); {_test('b', 'EQ', '0.0f')};"
            f"{_choose('y', 't1', 't0')}",
            F32,
        ),
        Row(f"{_DIVIDED}; Mul(y, t0, t2, n)", I32),
    ],
    "remainder": [
        Row(
            f"{_MODULO}; Add(t2, t0, b, n); {_test('t1', 'EQ', '1.0f')};{_choose('y', 't2', 't0')}",
            F32,
        ),
        Row(f"{_DIVIDED}; Mul(y, t1, t2, n)", I32),
    ],
    "fmod": [
        Row("Fmod(y, a, b, tmp, n)", F32),
        Row(f"{_TRUNCATED}; Mul(t0, t0, b, n); Sub(t0, a, t0, n); Mul(y, t0, t2, n)", I32),
    ],
    "quotient": [  # division as in C, for a Primitive's `ascendc` to name
        Row("Div(y, a, b)", FLOATS),
        Row(f"{_TRUNCATED}; Mul(y, t0, t2, n)", I32),
    ],
    "power": [Row("Power(y, a, b, tmp, n)", (*F32, *I32))],
    "sqrt": [Row("Sqrt(y, a)", FLOATS)],
    "cbrt": [  # one step of Newton's mends the rounding of 1/3
        Row(
            "Abs(t0, a, n); Power(t1, t0, 1.0f / 3, tmp, n); Div(t0, t0, t1, n);"
            f"Div(t0, t0, t1, n); Sub(t0, t0, t1, n); {_unless_nan('t0', 't0', '0.0f')};"
            f"Axpy(t1, t0, 1.0f / 3, n); {_with_sign('t1', 'a', 't0')}",
            F32,
        )
    ],
    "hypot": [  # infinity beats NaN
        Row(
            f"Abs(t0, a, n); Abs(t1, b, n); {_test('t0', 'EQ', _INFINITY)};"
            f"{_choose('t1', 't0', 't1')}; {_test('t1', 'EQ', _INFINITY)};"
            f"{_choose('t0', 't1', 't0')}; Max(t2, t0, t1, n); Min(t0, t0, t1, n);"
            f"Div(t0, t0, t2, n); {_unless_nan('t0', 't0', '0.0f')}; Mul(t0, t0, t0, n);"
            "Adds(t0, t0, 1.0f, n); Sqrt(t0, t0, n); Mul(y, t0, t2, n)",
            F32,
        )
    ],
    "exp": [Row("Exp(y, a)", FLOATS)],
    "exp2": [Row("Power(y, 2.0f, a, tmp, n)", F32)],
    "expm1": [  # near 0, it adds what the rounding of exp(a) lost
        Row(
            "Exp(t0, a, n); Ln(t1, t0, n); Sub(t1, a, t1, n); Mul(t1, t1, t0, n); Abs(t2, a, n);"
            f"{_test('t2', 'LT', '1.0f')}; {_choose('t1', 't1', '0.0f')}; Adds(t0, t0, -1.0f, n);"
            "Add(y, t0, t1, n)",
            F32,
        )
    ],
    "log": [Row("Ln(y, a)", FLOATS)],
    "log2": _library("Log2"),
    "log10": [Row("Ln(t0, a, n); Muls(y, t0, 0.4342944819f, n)", F32)],
    "log1p": [Row(_log1p("y", "a"), F32)],
    "logaddexp": [
        Row(
            f"Sub(t2, a, b, n); {_test('a', 'EQ', 'b')}; Duplicate(t0, 0.0f, n);"
            f"{_choose('t2', 't0', 't2')}; Abs(t2, t2, n); Muls(t2, t2, -1.0f, n); Exp(t2, t2, n);"
            f"{_log1p('t2', 't2')}; Max(t0, a, b, n); Add(y, t0, t2, n)",
            F32,
        )
    ],
    **{name: _library(name.title()) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{
        f"arc{name}": _library(f"A{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "arctan2": [  # the angle of |a| / |b|, where 0 / 0 counts as 0 and inf / inf as 1
        Row(
            "Abs(t0, a, n); Abs(t1, b, n); Div(t2, t0, t1, n); Add(t0, t0, t1, n);"
            f"Mins(t0, t0, 1.0f, n); {_unless_nan('t2', 't2', 't0')}; Atan(t0, t2, tmp, n);"
            "Muls(t1, t0, -1.0f, n); Adds(t1, t1, 3.141592654f, n);"
            f"{_shifted('Right', 'i0', 'b', 31)}; CompareScalar(bits, i0, 0, CMPMODE::EQ, whole);"
            f"{_choose('t0', 't0', 't1')}; {_with_sign('t0', 'a', 't1')}",
            F32,
        )
    ],
    "equal": [_truth(_test("a", "EQ", "b"), (*FLOATS, *I32))],
    "not_equal": [_truth(_test("a", "EQ", "b"), (*FLOATS, *I32), negated=True)],
    "less": _relation("LT", "Max", "a", negated=True),
    "less_equal": _relation("LE", "Max", "b", negated=False),
    "greater": _relation("GT", "Max", "b", negated=True),
    "greater_equal": _relation("GE", "Max", "a", negated=False),
    "isnan": [_truth(_test("a", "EQ", "a"), negated=True)],
    "isinf": [_truth(f"Abs(t0, a, n); {_test('t0', 'EQ', _INFINITY)}", F32)],
    "isfinite": [_truth(f"Abs(t0, a, n); {_test('t0', 'LT', _INFINITY)}", F32)],
    "signbit": [
        _truth(
            f"{_shifted('Right', 'i0', 'a', 31)}; CompareScalar(bits, i0, 1, CMPMODE::EQ, whole)",
            (*F32, *I32),
        )
    ],
    "where": [  # Select moves bits, so it takes any dtype as the float of its size
        Row(
            "CompareScalar(bits, a, Condition(0), CMPMODE::EQ, whole);"
            f"{_choose('AsFloats(y)', 'AsFloats(c)', 'AsFloats(b)')}",
            (*USUAL, *UNSIGNED, "bfloat16", "bool"),
        )
    ],
    "logical_and": _AND,
    "logical_or": _OR,
    "logical_xor": _XOR,
    "logical_not": _NOT,
    "bitwise_and": [Row(_bitwise("And", "y", "a", "b"), ("int32", "uint32")), *_AND],
    "bitwise_or": [Row(_bitwise("Or", "y", "a", "b"), ("int32", "uint32")), *_OR],
    "bitwise_xor": [
        Row(
            f"{_bitwise('And', 't0', 'a', 'b')}; {_bitwise('Not', 't0', 't0')};"
            f"{_bitwise('Or', 't1', 'a', 'b')}; {_bitwise('And', 'y', 't0', 't1')}",
            ("int32", "uint32"),
        ),
        *_XOR,
    ],
    "invert": [Row(_bitwise("Not", "y", "a"), ("int32", "uint32")), *_NOT],
    "left_shift": _shift_rows("Left"),
    "right_shift": _shift_rows("Right"),
}

# Primitives that leave some kinds of dtype as they are.
COPIES = {
    "positive": ("bool", "int", "float", "complex"),
    **dict.fromkeys(("conjugate", "real"), ("bool", "int", "float")),
    **dict.fromkeys(("floor", "ceil", "trunc"), ("bool", "int")),
    **dict.fromkeys(("absolute", "square"), ("bool",)),
}
# Those that have one value for all elements of some kinds.
CONSTANTS = {
    "imag": (0, ("bool", "int", "float")),
    "isnan": (0, ("bool", "int")),
    "isinf": (0, ("bool", "int")),
    "isfinite": (1, ("bool", "int")),
    "signbit": (0, ("bool",)),
}
# Those that only pick or compare values, so that a float that holds an integer dtype may stand in.
PICKING = {
    *("maximum", "minimum", "fmax", "fmin", "where"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
}
# The calls that combine the terms of a fold, with the one that folds a repeat of floats.
FOLDS = {
    "Add": "WholeReduceSum",
    "MulAddDst": "WholeReduceSum",
    "Max": "WholeReduceMax",
    "Min": "WholeReduceMin",
    "Mul": "",
}
# Instructions that add to their result, and those whose last source is a scalar.
ACCUMULATING = ("Axpy", "MulAddDst")
WITH_SCALAR = ("Adds", "Muls", "Maxs", "Mins", "Axpy", "Duplicate")


def _wrapped(bits: int, signed: bool) -> str:
    """Cast saturates, so an int32 first loses its high bits, as in numpy."""
    back = (
        f"ShiftRight(t0, t0, {32 - bits}, n)"
        if signed
        else _shifted("Right", "t0", "t0", 32 - bits)
    )
    return f"{_shifted('Left', 't0', 'a', 32 - bits)}; {back}"


_TO_HALF = "Cast(f0, t0, RoundMode::CAST_RINT, n); Cast(y, f0, RoundMode::CAST_RINT, n)"

# Casts that are more than a chain of `Cast` calls that round as usual, by their result.
NARROWINGS: dict[str, list[Row]] = {
    **{
        dtype: [
            Row("Cast(y, a, RoundMode::CAST_TRUNC)", F32, "float16"),
            Row(f"{_wrapped(8, dtype == 'int8')}; {_TO_HALF}", I32, "float16"),
        ]
        for dtype in BYTES
    },
    "int16": [Row(f"{_wrapped(16, True)}; Cast(y, t0, RoundMode::CAST_NONE, n)", I32, "int16")],
    "float32": [
        _dense("Cast(y, a, RoundMode::CAST_NONE)", "float8_e4m3fn", "float8_e5m2", result="float32")
    ],
    **{
        dtype: [_dense("Cast(y, a, RoundMode::CAST_RINT)", "float32", result=dtype)]
        for dtype in ("float8_e4m3fn", "float8_e5m2")
    },
}
