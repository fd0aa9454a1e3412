// The library's elementwise functions, as a table. Values come from libm's float functions, since
// a kernel's entry may have the name of a double one.
#pragma once

#include "library.h"

namespace AscendC {

// The 950 offers a choice of algorithms. They differ here only in the range that they cover.
enum class AtanAlgo { TAYLOR_EXPANSION, POLYNOMIAL_APPROXIMATION };
enum class CosAlgo { POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION };
enum class SinAlgo { POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION };
enum class ErfAlgo { PADE_APPROXIMATION, SUBSECTION_POLYNOMIAL_APPROXIMATION };
enum class TanhAlgo { INTRINSIC, SUBSECTION_COMPENSATION };
enum class PowerAlgo { INTRINSIC, DOUBLE_FLOAT_TECH };
enum class FmodAlgo { NORMAL, ITERATION_COMPENSATION };
constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;

struct AtanConfig { AtanAlgo algo = {}; };
struct CosConfig { CosAlgo algo = {}; };
struct SinConfig { SinAlgo algo = {}; };
struct ErfConfig { ErfAlgo algo = {}; };
struct TanhConfig { TanhAlgo algo = {}; };
struct PowerConfig { PowerAlgo algo = {}; };
struct FmodConfig { FmodAlgo algo = {}; uint32_t iterationNum = FMOD_ITERATION_NUM_MAX; };

}  // namespace AscendC

namespace tilecore {

constexpr uint32_t WHOLE_SOURCE = -1;  // for a count that is left out
constexpr float ANY_SIZE = __builtin_inff(), LARGEST_ANGLE = 65504;
struct PlainConfig { bool isReuseSource; };
template <typename Config>
inline constexpr Config DEFAULT_CONFIG = {};

// numpy's name for a function, or else its instructions.
struct Price {
    const char* op = "";
    int instructions = 1;

    constexpr Price(const char* op) : op(op) {}
    constexpr Price(int instructions) : instructions(instructions) {}
};

struct Function {
    Price price;
    int half_scratch = 0, other_scratch = 0;  // in sizes of the source; at least so many repeats
    InPlace in_place = InPlace::FORBIDDEN;
    float largest = ANY_SIZE;  // of an input whose result is defined
    bool may_reuse = false;  // with isReuseSource, a float source serves as one size of scratch
    bool has_figures = true;  // in the documents, for its scratch
};

// Floor and its kin are casts, with a float32 copy of a half.
constexpr Function rounding(Price price, int half_scratch, int other_scratch, InPlace in_place) {
    return {price, half_scratch, other_scratch, in_place, ANY_SIZE, false, false};
}

// A source, which is a tensor or one value for every lane.
template <typename T>
struct Lanes {
    const T* data;
    T operator[](int64_t lane) const { return data[lane]; }
};

template <typename T>
struct Constant {
    T value;
    T operator[](int64_t) const { return value; }
};

template <typename Out, typename T>
Lanes<T> lanes_of(Routine& routine, const AscendC::LocalTensor<T>& tensor, int64_t count) {
    return {routine.reads("src", tensor, count)};
}

template <typename Out, typename T>
Constant<Out> lanes_of(Routine&, const T& value, int64_t) { return {Out(value)}; }

template <typename T>
uint32_t size_of(const AscendC::LocalTensor<T>& tensor) { return tensor.GetSize(); }
template <typename T>
uint32_t size_of(const T&) { return WHOLE_SOURCE; }

template <typename T, typename Value, typename... Sources>
void map_lanes(T* results, int64_t count, Value value, float largest, Sources... sources) {
    for (int64_t lane = 0; lane < count; ++lane) {
        bool is_undefined = largest < ANY_SIZE && (... || (__builtin_fabsf(sources[lane]) > largest &&
                                                           __builtin_fabsf(sources[lane]) < ANY_SIZE));
        results[lane] = value(sources[lane]...);
        if (is_undefined) spoil(results + lane, sizeof(T));
    }
}

template <bool IS_TAKEN, bool REUSES = false, typename T, typename Value, typename First, typename... Others>
void apply(Call call, Dtype dtype, const Function& function, const AscendC::LocalTensor<T>& dst, Scratch scratch,
           uint32_t count, Value value, const First& first, const Others&... others) {
    if (!call.takes(dtype, IS_TAKEN)) return;
    if (count == WHOLE_SOURCE) count = size_of(first), ((count = min(count, size_of(others))), ...);
    if (!count) return;
    if constexpr (IS_TAKEN) {
        Routine routine(call, "map", function.price.op, function.in_place);
        routine.step.repeat(function.price.instructions);
        T* results = routine.writes("dst", dst, count);
        map_lanes(results, count, value, function.largest, lanes_of<T>(routine, first, count),
                  lanes_of<T>(routine, others, count)...);
        int64_t sizes = sizeof(T) == 2 ? function.half_scratch : function.other_scratch, bytes = count * sizeof(T);
        if constexpr (REUSES && std::is_same_v<First, AscendC::LocalTensor<float>>) {
            if (function.may_reuse && first.place.address != dst.place.address) {
                routine.destroys("src", first.place, bytes), --sizes;
            }
        }
        routine.uses(scratch, sizes * 256, sizes * bytes, !IS_950 && function.has_figures);
    }
}

template <typename T>
constexpr bool has_sign = is_half_or_float<T> || (IS_950 && is_one_of<T, int64_t>);
template <typename T>
constexpr bool has_power = is_one_of<T, half, float, int32_t> || (IS_950 && is_real_number<T> && sizeof(T) < 8);
template <typename T>
constexpr bool has_truth = is_real_number<T> || is_one_of<T, bool>;

inline float logistic(float x) { return 1 / (1 + __builtin_expf(-x)); }

template <typename T>
T raised(T base, T exponent) {
    if constexpr (std::is_integral_v<T>) {
        if (exponent < 0 && base != 1 && base != -1) return 0;
        uint64_t result = 1, square = base;
        for (auto rest = std::make_unsigned_t<T>(exponent); rest; rest >>= 1, square *= square) {
            if (rest & 1) result *= square;
        }
        return result;
    } else {
        return __builtin_powf(base, exponent);
    }
}

template <typename Config>
constexpr float largest_angle(const Config& config) {
    return IS_950 && config.algo == decltype(config.algo)::RADIAN_REDUCTION ? ANY_SIZE : LARGEST_ANGLE;
}

}  // namespace tilecore

#define UNPACKED(...) __VA_ARGS__
#define TENSOR const LocalTensor<T>&
#define SCALAR const std::common_type_t<T>&
#define TMP const LocalTensor<uint8_t>& tmp
#define COUNTED uint32_t count
#define OR_WHOLE uint32_t count = tilecore::WHOLE_SOURCE
#define PLAIN tilecore::PlainConfig

// One form. `value` is the result for the lanes x and y of SOURCES, and what follows fills a Function.
#define FORM(Name, Config, PARAMETERS, SOURCES, scratch, is_taken, value, ...)                                \
    template <typename T, bool isReuseSource = false, const Config& config = tilecore::DEFAULT_CONFIG<Config>> \
    void Name(TENSOR dst, UNPACKED PARAMETERS, TILECORE_SITE) {                                          \
        using namespace tilecore;                                                                             \
        apply<is_taken, isReuseSource>({at, #Name}, dtype_of<T>, {__VA_ARGS__}, dst, scratch, count,          \
                                       [&](auto x, decltype(x) y = {}) { return value; }, UNPACKED SOURCES); \
    }

#define UNARY(Name, Config, COUNT, ...)                                                      \
    FORM(Name, Config, (TENSOR src, TMP, COUNT), (src), tmp, is_half_or_float<T>, __VA_ARGS__) \
    FORM(Name, Config, (TENSOR src, COUNT), (src), {}, is_half_or_float<T>, __VA_ARGS__)

#define BINARY(Name, Config, A, B, ...)                                     \
    FORM(Name, Config, (A a, B b, TMP, OR_WHOLE), (a, b), tmp, __VA_ARGS__) \
    FORM(Name, Config, (A a, B b, OR_WHOLE), (a, b), {}, __VA_ARGS__)

// One that only the 950 has. Its result has the type R.
#define FORM_950(Name, PARAMETERS, SOURCES, is_taken, value, op)                                               \
    template <const PLAIN& = tilecore::DEFAULT_CONFIG<PLAIN>, typename R, typename T>                          \
    void Name(const LocalTensor<R>& dst, UNPACKED PARAMETERS, uint32_t count, TILECORE_SITE) {            \
        using namespace tilecore;                                                                              \
        apply<is_taken>(of_950(at, #Name), dtype_of<T>, {op}, dst, {}, count,                                  \
                        [](auto x, decltype(x) y = {}) { return value; }, UNPACKED SOURCES);              \
    }

#define UNARY_950(Name, ...) using Name##Config = PLAIN; FORM_950(Name, (TENSOR src), (src), __VA_ARGS__)
#define BINARY_950(Name, ...) using Name##Config = PLAIN; FORM_950(Name, (TENSOR a, TENSOR b), (a, b), __VA_ARGS__)
#define WITH_TMP_950(Name, ...) UNARY_950(Name, __VA_ARGS__) FORM_950(Name, (TENSOR src, TMP), (src), __VA_ARGS__)

namespace AscendC {

// The value; the price; the scratch for half and for float. The figures are the 910B's.
UNARY(Tanh, TanhConfig, OR_WHOLE, __builtin_tanhf(x), "tanh", 4, 1)
UNARY(Sinh, PLAIN, OR_WHOLE, __builtin_sinhf(x), "sinh", 4, 1)
UNARY(Cosh, PLAIN, OR_WHOLE, __builtin_coshf(x), "cosh", 6, 2)
UNARY(Asinh, PLAIN, OR_WHOLE, __builtin_asinhf(x), "arcsinh", 3, 3)
UNARY(Acosh, PLAIN, OR_WHOLE, __builtin_acoshf(x), "arccosh", 2, 1, InPlace::TOLERATED)
UNARY(Atanh, PLAIN, OR_WHOLE, __builtin_atanhf(x), "arctanh", 4, 1)
UNARY(Sin, SinConfig, OR_WHOLE, __builtin_sinf(x), "sin", 8, 3, InPlace::TOLERATED, largest_angle(config), true)
UNARY(Cos, CosConfig, OR_WHOLE, __builtin_cosf(x), "cos", 8, 3, InPlace::FORBIDDEN, largest_angle(config), true)
UNARY(Tan, PLAIN, OR_WHOLE, __builtin_tanf(x), "tan", 10, 4, InPlace::FORBIDDEN, LARGEST_ANGLE)
UNARY(Asin, PLAIN, OR_WHOLE, __builtin_asinf(x), "arcsin", 6, 2)
UNARY(Acos, PLAIN, OR_WHOLE, __builtin_acosf(x), "arccos", 6, 2)
UNARY(Atan, AtanConfig, OR_WHOLE, __builtin_atanf(x), "arctan", 12, 5)
UNARY(Erf, ErfConfig, OR_WHOLE, __builtin_erff(x), "erf", 8, 3)
UNARY(Erfc, PLAIN, OR_WHOLE, __builtin_erfcf(x), 40, 16, 7)
UNARY(Lgamma, PLAIN, COUNTED, __builtin_lgammaf(x), 80, 13, 8, InPlace::FORBIDDEN, ANY_SIZE, true)
UNARY(Sigmoid, PLAIN, OR_WHOLE, logistic(x), 7, 1, 1)
UNARY(Log2, PLAIN, OR_WHOLE, __builtin_log2f(x), "log2", 1, 0)
UNARY(Floor, PLAIN, COUNTED, __builtin_floorf(x), rounding("floor", 2, 0, InPlace::TOLERATED))
UNARY(Ceil, PLAIN, COUNTED, __builtin_ceilf(x), rounding("ceil", 2, 1, InPlace::TOLERATED))
UNARY(Round, PLAIN, COUNTED, __builtin_rintf(x), rounding("rint", 1, 0, InPlace::ALLOWED))
UNARY(Trunc, PLAIN, OR_WHOLE, __builtin_truncf(x), rounding("trunc", 2, 1, InPlace::ALLOWED))
UNARY(Frac, PLAIN, OR_WHOLE, x - __builtin_truncf(x), 2, 4, 0)
FORM(Log, PLAIN, (TENSOR src, OR_WHOLE), (src), {}, is_half_or_float<T>, __builtin_logf(x), "log", 0, 0,
     InPlace::TOLERATED)
FORM(Log10, PLAIN, (TENSOR src, OR_WHOLE), (src), {}, is_half_or_float<T>, __builtin_log10f(x), "log10")
FORM(Sign, PLAIN, (TENSOR src, OR_WHOLE), (src), {}, has_sign<T>, (x > 0) - (x < 0), "sign", 3, 3)
FORM(Sign, PLAIN, (TENSOR src, TMP, OR_WHOLE), (src), tmp, has_sign<T>, (x > 0) - (x < 0), "sign", 3, 3)
FORM(Silu, PLAIN, (TENSOR src, COUNTED), (src), {}, is_half_or_float<T>, x * logistic(x), 6)
FORM(Swish, PLAIN, (TENSOR src, COUNTED, SCALAR beta), (src), {}, is_half_or_float<T>, x * logistic(beta * x), 6)
FORM(ClampMax, PLAIN, (TENSOR src, SCALAR end, COUNTED), (src), {}, is_half_or_float<T>, x > end ? end : x, 2)
FORM(ClampMin, PLAIN, (TENSOR src, SCALAR end, COUNTED), (src), {}, is_half_or_float<T>, x < end ? end : x, 2)
FORM(ClampMax, PLAIN, (TENSOR src, TMP, SCALAR end, COUNTED), (src), tmp, is_half_or_float<T>, x > end ? end : x, 2)
FORM(ClampMin, PLAIN, (TENSOR src, TMP, SCALAR end, COUNTED), (src), tmp, is_half_or_float<T>, x < end ? end : x, 2)

BINARY(Power, PowerConfig, TENSOR, TENSOR, has_power<T>, raised(x, y), "power", 14, 4)
BINARY(Power, PowerConfig, TENSOR, SCALAR, has_power<T>, raised(x, y), "power", 14, 5)
BINARY(Power, PowerConfig, SCALAR, TENSOR, has_power<T>, raised(x, y), "power", 14, 5)
BINARY(Fmod, FmodConfig, TENSOR, TENSOR, is_half_or_float<T>, __builtin_fmodf(x, y), "fmod", 6, 0)
BINARY(Xor, PLAIN, TENSOR, TENSOR, is_whole_number<T> && sizeof(T) == 2, x ^ y, 4, 1)
BINARY(Hypot, PLAIN, TENSOR, TENSOR, IS_950 && is_floating<T>, __builtin_hypotf(x, y), "hypot")

WITH_TMP_950(Rint, is_half_or_float<T>, __builtin_rintf(x), "rint")
WITH_TMP_950(IsNan, is_half_or_float<T>, x != x, "isnan")
WITH_TMP_950(IsInf, is_half_or_float<T>, __builtin_fabsf(x) == ANY_SIZE, "isinf")
UNARY_950(IsFinite, is_floating<T>, __builtin_fabsf(x) < ANY_SIZE, "isfinite")
UNARY_950(LogicalNot, has_truth<T>, !x, "logical_not")
BINARY_950(LogicalAnd, has_truth<T>, x && y, "logical_and")
BINARY_950(LogicalOr, has_truth<T>, x || y, "logical_or")
BINARY_950(LogicalXor, has_truth<T>, !x != !y, "logical_xor")
UNARY_950(BitwiseNot, is_whole_number<T>, ~x, "invert")
BINARY_950(BitwiseAnd, is_whole_number<T>, x & y, "bitwise_and")
BINARY_950(BitwiseOr, is_whole_number<T>, x | y, "bitwise_or")
BINARY_950(BitwiseXor, is_whole_number<T>, x ^ y, "bitwise_xor")

// Its bounds are tensors or scalars.
using ClampConfig = PLAIN;
template <const PLAIN& = tilecore::DEFAULT_CONFIG<PLAIN>, typename T, typename Low, typename High>
void Clamp(TENSOR dst, TENSOR src, const Low& low, const High& high, COUNTED, TILECORE_SITE) {
    using namespace tilecore;
    auto value = [](auto x, auto low, auto high) {
        return x > high || (low > high && x == x) ? high : x < low ? low : x;
    };
    apply<is_real_number<T>>(of_950(at, "Clamp"), dtype_of<T>, {2}, dst, {}, count, value, src, low, high);
}

// So are its choices.
template <typename T, typename A, typename B>
void Where(TENSOR dst, const A& a, const B& b, const LocalTensor<bool>& condition, COUNTED, TILECORE_SITE) {
    using namespace tilecore;
    apply<has_truth<T>>(
        of_950(at, "Where"), dtype_of<T>, {"where"}, dst, {}, count,
        [](auto is_a, auto x, auto y) { return is_a ? x : y; }, condition.ReinterpretCast<uint8_t>(), a, b);
}

#define GELU(Name, PARAMETERS, scratch, gate, instructions)                                                      \
    template <typename T, bool highPrecision = false, bool highPerformance = false>                              \
    void Name(TENSOR dst, TENSOR src, UNPACKED PARAMETERS, TILECORE_SITE) {                                 \
        using namespace tilecore;                                                                                \
        apply<is_half_or_float<T>>({at, #Name}, dtype_of<T>, {instructions, 3, 3, InPlace::ALLOWED}, dst, scratch, \
                                   count, [](float x) { return x * logistic(gate); }, src);                       \
    }

GELU(Gelu, (COUNTED), {}, 1.59576912f * (x + 0.044715f * x * x * x), 16)
GELU(Gelu, (TMP, COUNTED), tmp, 1.59576912f * (x + 0.044715f * x * x * x), 16)
GELU(FasterGelu, (COUNTED), {}, 1.702f * x, 12)
GELU(FasterGelu, (TMP, COUNTED), tmp, 1.702f * x, 12)

// The library's Exp. With no terms of its series, it is the vector instruction.
#define EXP(PARAMETERS, scratch)                                                                                \
    template <typename T, uint8_t taylorExpandLevel, bool isReuseSource = false>                                \
    void Exp(TENSOR dst, TENSOR src, UNPACKED PARAMETERS, TILECORE_SITE) {                                      \
        using namespace tilecore;                                                                               \
        Function series = {4 + 3 * taylorExpandLevel, 8, 3, InPlace::FORBIDDEN, ANY_SIZE, true};                \
        apply<is_half_or_float<T>, isReuseSource>(                                                              \
            {at, "Exp"}, dtype_of<T>, taylorExpandLevel ? series : Function{"exp", 0, 0, InPlace::TOLERATED}, dst, \
            scratch, count, [](float x) { return __builtin_expf(x); }, src);                                    \
    }

EXP((COUNTED), {})
EXP((TMP, COUNTED), tmp)

template <typename T>
void Arange(TENSOR dst, T first, T step, int32_t count, TILECORE_SITE) {
    using namespace tilecore;
    Call call = {at, "Arange"};
    constexpr bool IS_TAKEN = is_one_of<T, int16_t, int32_t, half, float> || (IS_950 && is_one_of<T, int64_t>);
    if (!call.takes(dtype_of<T>, IS_TAKEN) || !call.within("count", count, 1, INT32_MAX, "instruction")) return;
    if constexpr (IS_TAKEN) {
        if (step < 0) caution(at, "instruction", "diffValue of Arange is %g; it must be 0 or more", double(step));
        Routine routine(call, "iota", "");
        T* results = routine.writes("dst", dst, count);
        for (int32_t lane = 0; lane < count; ++lane) results[lane] = first + lane * step;
    }
}

// Its earlier name.
template <typename T>
void ArithProgression(TENSOR dst, T first, T step, int32_t count, TILECORE_SITE) {
    Arange(dst, first, step, count, at);
}

}  // namespace AscendC

#undef UNPACKED
#undef TENSOR
#undef SCALAR
#undef TMP
#undef COUNTED
#undef OR_WHOLE
#undef PLAIN
#undef FORM
#undef UNARY
#undef BINARY
#undef FORM_950
#undef UNARY_950
#undef BINARY_950
#undef WITH_TMP_950
#undef GELU
#undef EXP
