// What the elementwise calls compute in one lane, and on which dtypes. A lane may hold anything.
#pragma once

#include "instruction.h"

namespace tilecore {

inline complex64 operator+(complex64 a, complex64 b) { return {a.real + b.real, a.imag + b.imag}; }
inline complex64 operator-(complex64 a, complex64 b) { return {a.real - b.real, a.imag - b.imag}; }
inline complex64 operator*(complex64 a, complex64 b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

}  // namespace tilecore

namespace tilecore::simd {

template <typename T>
T pick(bool condition, T yes, T no) {
    if constexpr (is_one_of<T, float>) return float_of(either(condition, bits_of(yes), bits_of(no)));
    else return condition ? yes : no;
}

// NaN wins, so that an undefined lane is never hidden.
template <typename T> T larger(T a, T b) { return pick((a > b) | (a != a), a, b); }
template <typename T> T smaller(T a, T b) { return pick((a < b) | (a != a), a, b); }
template <typename T> T relu(T a) { return larger(a, T(0)); }

template <typename T>
T magnitude(T a) {
    if constexpr (is_one_of<T, float>) return __builtin_fabsf(a);
    else return a < 0 ? -a : a;
}

template <typename T>
T quotient(T a, T b) {
    if constexpr (is_one_of<T, complex64>) {
        complex64 product = a * complex64{b.real, -b.imag};
        float size = b.real * b.real + b.imag * b.imag;
        return {product.real / size, product.imag / size};
    } else if constexpr (std::is_integral_v<T>) {
        return b == 0 ? undefined<T>() : std::is_signed_v<T> && b == T(-1) ? T(-a) : T(a / b);
    } else {
        return a / b;
    }
}

// The documents say that a signed number keeps its sign bit. Operators that run on the chip shift into it.
template <typename T>
T shifted_left(T a, T by) {
    using Bits = std::make_unsigned_t<T>;
    return Bits(by) >= 8 * sizeof(T) ? 0 : Bits(a) << by;
}

template <typename T>
T shifted_right(T a, T by) {
    return std::make_unsigned_t<T>(by) >= 8 * sizeof(T) ? -T(a < 0) : a >> by;
}

// A compound call rounds between its parts, as the separate calls would.
template <typename D, typename T>
Wide<D> rounded(T value) { return D(value); }

namespace formulas {

// `a` and `b` are the sources, and `d` is what dst held. D is the type of dst.
#define TILECORE_FORMULA(Name, op, formula, ...)                             \
    struct Name {                                                            \
        static constexpr Instruction instruction = {#Name, op, __VA_ARGS__}; \
        template <typename D, typename T, typename Old>                      \
        static auto of(T a, T b, Old d) { return formula; }                  \
    }

//               call, numpy's name, formula, dtypes of both chips, those that the 950 adds, traits
TILECORE_FORMULA(Abs, "absolute", magnitude(a), FLOATS, I8 | I16 | I32 | I64);
TILECORE_FORMULA(Neg, "negative", -a, NONE, I8 | I64 | USUAL);
TILECORE_FORMULA(Relu, "maximum", relu(a), FLOATS | I32, I64);
TILECORE_FORMULA(Exp, "exp", __builtin_expf(a), FLOATS, NONE, FLUSHES);
TILECORE_FORMULA(Ln, "log", __builtin_logf(a), FLOATS, NONE, FLUSHES);
TILECORE_FORMULA(Sqrt, "sqrt", __builtin_sqrtf(a), FLOATS, NONE, FLUSHES);
TILECORE_FORMULA(Rsqrt, "sqrt", 1 / __builtin_sqrtf(a), FLOATS, NONE, FLUSHES);
TILECORE_FORMULA(Reciprocal, "reciprocal", quotient(T(1), a), FLOATS, X64, FLUSHES);
TILECORE_FORMULA(Not, "invert", ~a, X16, INTEGERS | FLOATS, MOVES);

TILECORE_FORMULA(Add, "add", a + b, USUAL, INTEGERS | BF16 | C64, CHAINS);
TILECORE_FORMULA(Sub, "subtract", a - b, USUAL, INTEGERS | BF16 | C64, CHAINS);
TILECORE_FORMULA(Mul, "multiply", a * b, USUAL, X16 | X32 | X64 | BF16 | C64, CHAINS);
TILECORE_FORMULA(Div, "divide", quotient(a, b), FLOATS, X16 | X32 | X64 | C64, FLUSHES);
TILECORE_FORMULA(Max, "maximum", larger(a, b), USUAL, INTEGERS | BF16, CHAINS);
TILECORE_FORMULA(Min, "minimum", smaller(a, b), USUAL, INTEGERS | BF16, CHAINS);
TILECORE_FORMULA(And, "bitwise_and", a & b, X16, INTEGERS, BY_HALVES);
TILECORE_FORMULA(Or, "bitwise_or", a | b, X16, INTEGERS, BY_HALVES);
TILECORE_FORMULA(AddRelu, "add", relu<T>(a + b), I16 | FLOATS, X64, CHAINS);
TILECORE_FORMULA(SubRelu, "subtract", relu<T>(a - b), I16 | FLOATS, X64, CHAINS);
TILECORE_FORMULA(Prelu, "multiply", pick(a < 0, a * b, a), NONE, FLOATS);
TILECORE_FORMULA(AbsSub, "subtract", magnitude(a - b), NONE, FLOATS);
TILECORE_FORMULA(ExpSub, "exp", __builtin_expf(a - b), NONE, FLOATS);

TILECORE_FORMULA(Adds, "add", a + b, USUAL, X8 | X64 | BF16 | C64);
TILECORE_FORMULA(Subs, "subtract", a - b, NONE, USUAL | X64 | BF16 | C64);
TILECORE_FORMULA(Muls, "multiply", a * b, USUAL, X64 | BF16 | C64);
TILECORE_FORMULA(Divs, "divide", quotient(a, b), NONE, FLOATS | X64 | C64);
TILECORE_FORMULA(Maxs, "maximum", larger(a, b), USUAL, X8 | X64 | BF16);
TILECORE_FORMULA(Mins, "minimum", smaller(a, b), USUAL, X8 | X64 | BF16);
TILECORE_FORMULA(Ands, "bitwise_and", a & b, NONE, X16 | X64);
TILECORE_FORMULA(Ors, "bitwise_or", a | b, NONE, X16 | X64);
TILECORE_FORMULA(LeakyRelu, "multiply", pick(a < 0, a * b, a), FLOATS, NONE);
TILECORE_FORMULA(ShiftLeft, "left_shift", shifted_left(a, b), X16 | X32, INTEGERS);
TILECORE_FORMULA(ShiftRight, "right_shift", shifted_right(a, b), X16 | X32, INTEGERS);

TILECORE_FORMULA(Axpy, "mul_add", rounded<D>(a * b) + d, FLOATS, X64 | BF16);
TILECORE_FORMULA(MulAddDst, "mul_add", rounded<D>(a * b) + d, FLOATS, X64);
TILECORE_FORMULA(FusedMulAdd, "mul_add", rounded<D>(a * d) + b, FLOATS, X64 | BF16);
TILECORE_FORMULA(MulAddRelu, "mul_add", relu(rounded<D>(a * d) + b), FLOATS, X64);

TILECORE_FORMULA(AddReluCast, "add", relu(a + b), I16 | FLOATS, I64);
TILECORE_FORMULA(SubReluCast, "subtract", relu(a - b), I16 | FLOATS, I64);
TILECORE_FORMULA(MulCast, "multiply", a * b, F16, I64);
#undef TILECORE_FORMULA

// With `roundEn`, it adds the last bit that was shifted out.
struct RoundingShiftRight : ShiftRight {
    template <typename D, typename T>
    static T of(T a, T b, T) { return shifted_right(a, b) + (b > 0 && shifted_right(a, T(b - 1)) & 1); }
};

}  // namespace formulas
}  // namespace tilecore::simd
