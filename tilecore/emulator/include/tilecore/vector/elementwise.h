// The signatures of the calls in formulas.h.
#pragma once

#include "formulas.h"
#include "mask.h"

namespace AscendC {

// The 950's choices of precision. All are correctly rounded here, but some keep subnormal results.
#define TILECORE_CONFIG(Name, NAME)                                                                         \
    enum class Name##Algo {                                                                                 \
        INTRINSIC, DIFF_COMPENSATION, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_TRUE,                     \
        FAST_INVERSE, PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE,                                   \
    };                                                                                                      \
    struct Name##Config {                                                                                   \
        Name##Algo algo = Name##Algo::INTRINSIC;                                                            \
        constexpr bool flushes() const { return algo < Name##Algo::FAST_INVERSE; }                          \
    };                                                                                                      \
    constexpr Name##Config DEFAULT_##NAME##_CONFIG

#if defined(__NPU_ARCH__) && __NPU_ARCH__ == 3510
TILECORE_CONFIG(Div, DIV);
TILECORE_CONFIG(Exp, EXP);
TILECORE_CONFIG(Ln, LN);
TILECORE_CONFIG(Sqrt, SQRT);
TILECORE_CONFIG(Rsqrt, RSQRT);
TILECORE_CONFIG(Reciprocal, RECIPROCAL);
#endif
#undef TILECORE_CONFIG

// Which of two tensors stands for the scalar.
struct BinaryConfig {
    int8_t scalarTensorIndex = 1;
};
inline constexpr BinaryConfig DEFAULT_BINARY_CONFIG;
struct BinaryDefaultType {};

}  // namespace AscendC

namespace tilecore::simd {

template <typename Formula, typename D, bool FLUSH>
struct Computed {
    template <typename S>
    D operator()(S a, S b, D d) const {
        D result = D(Formula::template of<D>(Wide<S>(a), Wide<S>(b), Wide<D>(d)));
        if constexpr (FLUSH && is_one_of<D, float>) return pick(magnitude(result) < __FLT_MIN__, result * 0, result);
        if constexpr (FLUSH && is_one_of<D, half>) result.bits &= result.bits & 0x7C00 ? 0xFFFF : 0x8000;
        return result;
    }
};

// The operands are dst, of type D, and its sources, of type S. A fourth is dst again.
template <typename Formula, typename D, typename S = D, bool FLUSH = true>
void compute(Site at, const Form& form, std::initializer_list<Operand> operands) {
    constexpr Instruction instruction = Formula::instruction;
    Call call = call_of(instruction, at);
    check_type(call, type_of<S>, form.is_count);
    if constexpr (!is_one_of<D, S> && !(is_one_of<D, float> && is_one_of<S, half>)) {
        stop(at, "instruction", "%s cannot make %s from %s", call.name, name_of(type_of<D>), name_of(type_of<S>));
    } else if constexpr (instruction.knows<S>() && instruction.traits & MOVES) {
        Computed<Formula, Unsigned<S>, false> computed;
        map(call, lanes_of(call, form, width_in_bits<D>), loop_of<Unsigned<S>, Unsigned<S>>(computed), operands);
    } else if constexpr (instruction.knows<S>()) {
        Computed<Formula, D, FLUSH && IS_950 && (instruction.traits & FLUSHES)> computed;
        map(call, lanes_of(call, form, width_in_bits<D>), loop_of<D, S, S, D>(computed), operands);
    }
}

template <typename Formula, bool FLUSH = true, typename T>
void unary(Site at, const Form& form, const LocalTensor<T>& dst, const LocalTensor<T>& src) {
    compute<Formula, T, T, FLUSH>(at, form, {lanes_in("dst", dst, form.dst), lanes_in("src", src, form.src0)});
}

template <typename Formula, bool FLUSH = true, typename D, typename S>
void binary(Site at, const Form& form, const LocalTensor<D>& dst, const LocalTensor<S>& src0,
            const LocalTensor<S>& src1) {
    if constexpr (!IS_950 && Formula::instruction.traits & BY_HALVES && type_of<S> & X32) {
        if (form.is_count) {
            caution(at, "instruction",
                    "%s of 32-bit integers counts 16-bit halves on the 910B; reinterpret them as uint16",
                    Formula::instruction.name);
            using Halves = LocalTensor<uint16_t>;
            return binary<Formula>(at, form, Halves(dst.place), Halves(src0.place), Halves(src1.place));
        }
    }
    compute<Formula, D, S, FLUSH>(at, form, {lanes_in("dst", dst, form.dst), lanes_in("src0", src0, form.src0),
                                             lanes_in("src1", src1, form.src1)});
}

struct Sources {
    Operand first, second;
};

// A tensor and a scalar. Only the 950 lets the scalar come first.
template <typename T, int SCALAR_INDEX, typename A, typename B>
Sources tensor_and_scalar(const Call& call, const Form& form, const A& src0, const B& src1) {
    if constexpr (is_tensor<A> && (SCALAR_INDEX == 1 || !is_tensor<B>)) {
        return {lanes_in<T>("src", src0, form.src0), scalar<T>("the scalar", src1)};
    } else {
        check_950(call, "with the scalar first");
        return {scalar<T>("the scalar", src0), lanes_in<T>("src", src1, form.src0)};
    }
}

template <typename Formula, int SCALAR_INDEX = 1, typename T, typename A, typename B>
void with_scalar(Site at, const Form& form, const LocalTensor<T>& dst, const A& src0, const B& src1) {
    auto [first, second] = tensor_and_scalar<T, SCALAR_INDEX>(call_of(Formula::instruction, at), form, src0, src1);
    compute<Formula, T>(at, form, {lanes_in("dst", dst, form.dst), first, second});
}

template <typename Formula, typename D, typename S, typename B>
void onto_dst(Site at, const Form& form, const LocalTensor<D>& dst, const LocalTensor<S>& src0, const B& src1) {
    Operand result = lanes_in("dst", dst, form.dst), second;
    if constexpr (is_tensor<B>) second = lanes_in("src1", src1, form.src1);
    else second = scalar<S>("the scalar", src1);
    compute<Formula, D, S>(at, form,
                           {result, lanes_in(is_tensor<B> ? "src0" : "src", src0, form.src0), second, result});
}

template <typename Formula, typename T, typename By>
void shift(Site at, const Form& form, const LocalTensor<T>& dst, const LocalTensor<T>& src, const By& by,
           bool rounds = false) {
    Call call = call_of(Formula::instruction, at);
    if constexpr (is_tensor<By>) {
        static_assert(sizeof(typename By::PrimType) == sizeof(T), "the shifts are as wide as what they shift");
        check_950(call, "by a tensor");
        binary<Formula>(at, form, dst, src, LocalTensor<T>(by.place));
    } else {
        if constexpr (std::is_integral_v<T>)
            check_range(call, "scalarValue", by, 0, IS_950 ? INT64_MAX : 8 * sizeof(T));
        if (rounds && IS_950) fault(at, "instruction", "ShiftRight has no roundEn on the 950");
        if constexpr (is_one_of<Formula, formulas::ShiftRight> && type_of<T> & (I16 | I32)) {
            if (rounds) return with_scalar<formulas::RoundingShiftRight>(at, form, dst, src, by);
        }
        with_scalar<Formula>(at, form, dst, src, by);
    }
}

}  // namespace tilecore::simd

namespace AscendC {

#define TILECORE_DO(how, Name, ...) tilecore::simd::how<tilecore::simd::formulas::Name, ##__VA_ARGS__>

#define TILECORE_UNARY(Name)                                                                                    \
    template <typename T, const auto&... config>                                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count, TILECORE_SITE) {             \
        TILECORE_DO(unary, Name, (config.flushes() && ...))(at, TILECORE_BY_COUNT, dst, src);                   \
    }                                                                                                           \
    template <typename T, bool isSetMask = true, const auto&... config>                                         \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, TILECORE_REPEATS(Unary), TILECORE_SITE) {   \
        TILECORE_DO(unary, Name, (config.flushes() && ...))(at, TILECORE_BY_REPEAT, dst, src);                  \
    }

#define TILECORE_BINARY(Name)                                                                                   \
    template <typename T, const auto&... config>                                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int64_t count, \
              TILECORE_SITE) {                                                                                  \
        TILECORE_DO(binary, Name, (config.flushes() && ...))(at, TILECORE_BY_COUNT, dst, src0, src1);           \
    }                                                                                                           \
    template <typename T, bool isSetMask = true, const auto&... config>                                         \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,                \
              TILECORE_REPEATS(Binary), TILECORE_SITE) {                                                        \
        TILECORE_DO(binary, Name, (config.flushes() && ...))(at, TILECORE_BY_REPEAT, dst, src0, src1);          \
    }

// Both forms of a call with two sources, for one way to spell its template arguments.
#define TILECORE_FORMS(Name, action, Arity, A, B, ...)                                                           \
    template <__VA_ARGS__>                                                                                       \
    void Name(const LocalTensor<T>& dst, const A& src0, const B& src1, int64_t count, TILECORE_SITE) {           \
        action(at, tilecore::simd::by_count(count, isSetMask), dst, src0, src1);                                 \
    }                                                                                                            \
    template <__VA_ARGS__>                                                                                       \
    void Name(const LocalTensor<T>& dst, const A& src0, const B& src1, TILECORE_REPEATS(Arity), TILECORE_SITE) { \
        action(at, TILECORE_BY_REPEAT, dst, src0, src1);                                                         \
    }

// As Adds<T, isSetMask, config>, or as Adds<T, the scalar's type, isSetMask>.
#define TILECORE_WITH_SCALAR(Name)                                                                              \
    TILECORE_FORMS(Name, (TILECORE_DO(with_scalar, Name, config.scalarTensorIndex)), Unary, A, B,               \
                   typename = BinaryDefaultType, bool isSetMask = true,                                         \
                   const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename T, typename A, typename B)      \
    TILECORE_FORMS(Name, TILECORE_DO(with_scalar, Name), Unary, LocalTensor<T>, tilecore::simd::Given<U>,       \
                   typename T, typename U, bool isSetMask = true)

#define TILECORE_SHIFT(Name)                                                                                    \
    TILECORE_FORMS(Name, TILECORE_DO(shift, Name), Unary, LocalTensor<T>, By,                                   \
                   typename T, bool isSetMask = true, typename By)                                              \
    TILECORE_FORMS(Name, TILECORE_DO(shift, Name), Unary, LocalTensor<T>, By,                                   \
                   typename T, typename U, bool isSetMask = true, typename By)

TILECORE_UNARY(Abs) TILECORE_UNARY(Neg) TILECORE_UNARY(Relu) TILECORE_UNARY(Not) TILECORE_UNARY(Exp)
TILECORE_UNARY(Ln) TILECORE_UNARY(Sqrt) TILECORE_UNARY(Rsqrt) TILECORE_UNARY(Reciprocal)

TILECORE_BINARY(Add) TILECORE_BINARY(Sub) TILECORE_BINARY(Mul) TILECORE_BINARY(Div) TILECORE_BINARY(Max)
TILECORE_BINARY(Min) TILECORE_BINARY(And) TILECORE_BINARY(Or) TILECORE_BINARY(AddRelu) TILECORE_BINARY(SubRelu)
TILECORE_BINARY(Prelu) TILECORE_BINARY(AbsSub)

TILECORE_WITH_SCALAR(Adds) TILECORE_WITH_SCALAR(Subs) TILECORE_WITH_SCALAR(Muls) TILECORE_WITH_SCALAR(Divs)
TILECORE_WITH_SCALAR(Maxs) TILECORE_WITH_SCALAR(Mins) TILECORE_WITH_SCALAR(Ands) TILECORE_WITH_SCALAR(Ors)
TILECORE_WITH_SCALAR(LeakyRelu)

TILECORE_SHIFT(ShiftLeft) TILECORE_SHIFT(ShiftRight)

TILECORE_FORMS(Axpy, TILECORE_DO(onto_dst, Axpy), Unary, LocalTensor<U>, tilecore::simd::Given<U>,
               typename T, typename U, bool isSetMask = true)
TILECORE_FORMS(MulAddDst, TILECORE_DO(onto_dst, MulAddDst), Binary, LocalTensor<U>, LocalTensor<U>,
               typename T, typename U, bool isSetMask = true)
TILECORE_FORMS(FusedMulAdd, TILECORE_DO(onto_dst, FusedMulAdd), Binary, LocalTensor<T>, LocalTensor<T>,
               typename T, bool isSetMask = true)
TILECORE_FORMS(MulAddRelu, TILECORE_DO(onto_dst, MulAddRelu), Binary, LocalTensor<T>, LocalTensor<T>,
               typename T, bool isSetMask = true)
TILECORE_FORMS(FusedMulAddRelu, TILECORE_DO(onto_dst, MulAddRelu), Binary, LocalTensor<T>, LocalTensor<T>,
               typename T, bool isSetMask = true)

template <typename T, bool isSetMask = true, typename By>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, const By& scalarValue, TILECORE_REPEATS(Unary),
                bool roundEn, TILECORE_SITE) {
    TILECORE_DO(shift, ShiftRight)(at, TILECORE_BY_REPEAT, dst, src, scalarValue, roundEn);
}

template <typename T, typename U>
void ExpSub(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, int64_t count,
            TILECORE_SITE) {
    TILECORE_DO(binary, ExpSub)(at, TILECORE_BY_COUNT, dst, src0, src1);
}

#undef TILECORE_UNARY
#undef TILECORE_BINARY
#undef TILECORE_WITH_SCALAR
#undef TILECORE_SHIFT

}  // namespace AscendC
