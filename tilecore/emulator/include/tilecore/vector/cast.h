// Cast, and the calls that end in one.
#pragma once

#include "elementwise.h"

namespace AscendC {

using ::int4b_t;

enum class RoundMode : uint8_t {
    CAST_NONE,
    CAST_RINT,
    CAST_FLOOR,
    CAST_CEIL,
    CAST_ROUND,
    CAST_TRUNC,
    CAST_ODD,
    CAST_HYBRID
};

}  // namespace AscendC

namespace tilecore::simd {

using AscendC::RoundMode;

// Sets of modes, with a bit for each.
constexpr unsigned NO_MODE = 1, RINT = 2, TRUNC = 32, ROUNDING = 62, ODD = 64, ANY_MODE = 127;

struct Conversion {
    Types from, to;
    unsigned on_910b, on_950;
};

constexpr Conversion CONVERSIONS[] = {
    {F32, F16, ROUNDING | NO_MODE | ODD, ROUNDING | NO_MODE | ODD},
    {F32, BF16 | F32 | I16 | I32 | I64, ROUNDING, ROUNDING},
    {F32, FP8, 0, RINT},
    {F16 | BF16 | I16, F32, NO_MODE, NO_MODE},
    {F16 | BF16, I32, ROUNDING, ROUNDING},
    {F16, I16, ROUNDING, ROUNDING},
    {F16, I4 | X8, ROUNDING | NO_MODE, ROUNDING},
    {F16, BF16, 0, ROUNDING},
    {BF16, F16, 0, ROUNDING},
    {FP8, F32, 0, NO_MODE},
    {F64, BF16 | F32, 0, ROUNDING},
    {F64, I32 | I64, 0, TRUNC},
    {I4 | X8, F16, NO_MODE, NO_MODE},
    {I4, I16 | BF16, 0, NO_MODE},
    {I8, I16 | I32, 0, NO_MODE},
    {U8, U16 | U32, 0, NO_MODE},
    {I16, F16, ROUNDING | NO_MODE, ROUNDING},
    {I16, I4 | U8 | X32, 0, NO_MODE},
    {U16, U8 | U32, 0, NO_MODE},
    {I32, F16, ANY_MODE, ANY_MODE},  // by SetDeqScale
    {I32, F32, ROUNDING | NO_MODE, ROUNDING},
    {I32, I16 | I64, NO_MODE, NO_MODE},
    {X32, U8 | X16, 0, NO_MODE},
    {I64, I32, NO_MODE, NO_MODE},
    {I64, F32, ROUNDING, ROUNDING},
    {I64, F64, 0, ROUNDING},
};

constexpr unsigned modes_of(Types from, Types to, bool on_950) {
    for (Conversion row : CONVERSIONS) {
        if (row.from & from && row.to & to) return on_950 ? row.on_950 : row.on_910b;
    }
    return 0;
}

// Every mode is the nearest even result, or else its neighbour: -1 for the one toward zero, 1 for the other.
inline int correction(RoundMode mode, bool is_negative, bool is_larger, bool is_smaller, bool is_tie) {
    bool floors = mode == RoundMode::CAST_FLOOR, ceils = mode == RoundMode::CAST_CEIL;
    bool inward = (mode == RoundMode::CAST_TRUNC) | (mode == RoundMode::CAST_ODD) | (floors & !is_negative) |
                  (ceils & is_negative);
    bool outward = ((mode == RoundMode::CAST_ROUND) & is_tie) | (floors & is_negative) | (ceils & !is_negative);
    return int(outward & is_smaller) - int(inward & is_larger);
}

inline float to_whole(float value, RoundMode mode) {
    constexpr float ALL_WHOLE = 1 << 23;  // a sum with it has no bits for a fraction
    float size = __builtin_fabsf(value), nearest = pick(size < ALL_WHOLE, size + ALL_WHOLE - ALL_WHOLE, size);
    int step = correction(mode, value < 0, nearest > size, nearest < size, size - nearest == 0.5f);
    return __builtin_copysignf(nearest + step, value);
}

template <typename D, typename Exact>
D to_float(Exact value, RoundMode mode) {
    auto bits = __builtin_bit_cast(Unsigned<D>, D(value));
    auto size_of = [](Unsigned<D> bits) { return magnitude(Exact(Wide<D>(__builtin_bit_cast(D, bits)))); };
    Exact size = magnitude(value), nearest = size_of(bits);
    bits += correction(mode, value < 0, nearest > size, nearest < size, size - nearest == size_of(bits + 1) - size);
    bits |= mode == RoundMode::CAST_ODD && nearest != size;
    return __builtin_bit_cast(D, bits);
}

// NaN gives 0.
template <typename D, typename Whole>
D saturated(Whole value) {
    constexpr bool IS_SIGNED = !std::is_unsigned_v<D>;
    constexpr int64_t MOST = ~0ull >> (64 - width_in_bits<D> + IS_SIGNED), LEAST = IS_SIGNED ? -MOST - 1 : 0;
    using Integer = std::conditional_t<sizeof(D) == 8 || is_one_of<D, uint32_t>, int64_t, int32_t>;
    if constexpr (std::is_integral_v<Whole>) {
        return D{Integer(int64_t(value) > MOST ? MOST : int64_t(value) < LEAST ? LEAST : value)};
    } else {
        bool is_high = value >= Whole(MOST), is_low = value <= Whole(LEAST);
        Integer inside = Integer(pick(!is_high & !is_low & (value == value), value, Whole(0)));
        return D{inside | (-Integer(is_high) & Integer(MOST)) | (-Integer(is_low) & Integer(LEAST))};
    }
}

template <typename S>
auto number_in(S lane) {
    if constexpr (is_one_of<S, int4b_t>) return lane.value;
    else return Wide<S>(lane);
}

template <typename D, typename S>
D converted(S lane, RoundMode mode) {
    auto value = number_in(lane);
    using Exact =
        std::conditional_t<sizeof(S) == 8, long double, std::conditional_t<is_one_of<S, int32_t>, double, float>>;
    constexpr bool TO_INTEGER = type_of<D> & (INTEGERS | I4);
    if constexpr (TO_INTEGER && is_one_of<decltype(value), float>) return saturated<D>(to_whole(value, mode));
    else if constexpr (TO_INTEGER) return saturated<D>(value);
    else if constexpr (is_one_of<D, float> && is_one_of<S, float>) return to_whole(value, mode);
    else return mode <= RoundMode::CAST_RINT ? D(value) : to_float<D>(Exact(value), mode);
}

struct DeqScale {
    half value = undefined<half>();
};

template <typename D, typename S>
void cast(Site at, const Form& form, const LocalTensor<D>& dst, const LocalTensor<S>& src, RoundMode mode) {
    constexpr Types FROM = type_of<S>, TO = type_of<D>;
    constexpr unsigned MODES = modes_of(FROM, TO, false) | modes_of(FROM, TO, true);
    Call call = call_of({"Cast", "cast"}, at);
    check_cast(call, FROM, TO, modes_of(FROM, TO, IS_950), int(mode));
    Lanes lanes = lanes_of(call, form, 8 * max(sizeof(D), sizeof(S)));
    auto run = [&](auto function) {
        map(call, lanes, loop_of<D, S>(function), {lanes_in("dst", dst, form.dst), lanes_in("src", src, form.src0)});
    };
    if constexpr (FROM == I32 && TO == F16) {
        run([scale = float(state<DeqScale>().value)](S a, S, S) { return half(float(a) * scale); });
    } else if constexpr (MODES) {
        // The usual mode has a loop of its own, in which the others fold away.
        if constexpr (MODES & ROUNDING & ~RINT) {
            if (mode > RoundMode::CAST_RINT) return run([mode](S a, S, S) { return converted<D>(a, mode); });
        }
        run([](S a, S, S) { return converted<D>(a, RoundMode::CAST_RINT); });
    } else {
        map(call, lanes, UNDEFINED, {lanes_in("dst", dst, form.dst), lanes_in("src", src, form.src0)});
    }
}

template <typename Formula, typename D, typename S>
void then_cast(Site at, const Form& form, const LocalTensor<D>& dst, const LocalTensor<S>& src0,
               const LocalTensor<S>& src1) {
    constexpr Types FROM = type_of<S>, TO = type_of<D>;
    constexpr Types RESULTS = FROM == F32                             ? F16
                              : FROM == I64                           ? I32 | F32
                              : is_one_of<Formula, formulas::MulCast> ? X8
                                                                      : I8;
    Call call = call_of(Formula::instruction, at);
    check_type(call, FROM, form.is_count);
    if constexpr (Formula::instruction.template knows<S>() && TO & RESULTS) {
        auto function = [](S a, S b, S) {
            return converted<D>(Formula::template of<D>(+Wide<S>(a), +Wide<S>(b), 0), RoundMode::CAST_RINT);
        };
        map(call, lanes_of(call, form, width_in_bits<S>), loop_of<D, S>(function),
            {lanes_in("dst", dst, form.dst), lanes_in("src0", src0, form.src0), lanes_in("src1", src1, form.src1)});
    } else {
        stop(at, "instruction", "%s cannot make %s from %s", call.name, name_of(TO), name_of(FROM));
    }
}

}  // namespace tilecore::simd

namespace AscendC {

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, int64_t count, TILECORE_SITE) {
    tilecore::simd::cast(at, TILECORE_BY_COUNT, dst, src, roundMode);
}

template <typename T, typename U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, TILECORE_REPEATS(Unary),
          TILECORE_SITE) {
    tilecore::simd::cast(at, TILECORE_BY_REPEAT, dst, src, roundMode);
}

template <typename T, RoundMode roundMode>
void Truncate(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count, TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of({"Truncate", "trunc", NONE, FLOATS | BF16}, at);
    check_type(call, type_of<T>),
        check_range(call, "roundMode", int(roundMode), int(RoundMode::CAST_RINT), int(RoundMode::CAST_TRUNC));
    if constexpr (type_of<T> & (FLOATS | BF16)) {
        auto function = [](T a, T, T) { return T(to_whole(a, roundMode)); };
        map(call, lanes_of(call, by_count(count), 8 * sizeof(T)), loop_of<T, T>(function),
            {lanes_in("dst", dst), lanes_in("src", src)});
    }
}

inline void SetDeqScale(half scale) { tilecore::state<tilecore::simd::DeqScale>().value = scale; }

#define TILECORE_THEN_CAST(Name)                                                               \
    TILECORE_FORMS(Name, TILECORE_DO(then_cast, Name), Binary, LocalTensor<U>, LocalTensor<U>, \
                   typename T, typename U, bool isSetMask = true)
TILECORE_THEN_CAST(AddReluCast) TILECORE_THEN_CAST(SubReluCast) TILECORE_THEN_CAST(MulCast)
#undef TILECORE_THEN_CAST

}  // namespace AscendC
