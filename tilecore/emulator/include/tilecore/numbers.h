// The element types that C++ lacks. They compute in float, and round to the nearest even.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tilecore {

constexpr uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
constexpr float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

// A choice without a branch. A loop that has one around float arithmetic is not vectorised.
constexpr uint32_t either(bool condition, uint32_t yes, uint32_t no) { return no ^ ((yes ^ no) & -uint32_t(condition)); }

// A float of EXPONENT and FRACTION bits. One with NO_INFINITY spends that exponent on numbers.
template <typename Bits, int EXPONENT, int FRACTION, bool NO_INFINITY = false>
struct Narrow {
    Bits bits;

    Narrow() = default;
    template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, float>>>
    constexpr Narrow(T value) : bits(narrowed(static_cast<float>(value))) {}

    constexpr operator float() const {
        if constexpr (EXPONENT == 8) return float_of(uint32_t(bits) << DROPPED);
        uint32_t size = bits & (SIGN - 1);
        uint32_t normal = (size << DROPPED) + REBIAS;
        uint32_t small = bits_of(float_of(normal + (1u << 23)) - float_of(REBIAS + (1u << 23)));
        uint32_t wide = either(size < (1u << FRACTION), small, normal);
        wide = size >= TOO_LARGE ? wide | 0x7F800000u : wide;
        return float_of(wide | uint32_t(bits & SIGN) << (31 - EXPONENT - FRACTION));
    }

    static constexpr Narrow from_bits(Bits bits) { return __builtin_bit_cast(Narrow, bits); }
    constexpr Narrow operator-() const { return from_bits(bits ^ SIGN); }
    template <typename T> constexpr Narrow& operator+=(T x) { return *this = float(*this) + float(x); }
    template <typename T> constexpr Narrow& operator-=(T x) { return *this = float(*this) - float(x); }
    template <typename T> constexpr Narrow& operator*=(T x) { return *this = float(*this) * float(x); }
    template <typename T> constexpr Narrow& operator/=(T x) { return *this = float(*this) / float(x); }

    static constexpr uint32_t SIGN = 1u << (EXPONENT + FRACTION);
    // The bits of infinity, or else of NaN. One less is the largest number.
    static constexpr uint32_t TOO_LARGE = NO_INFINITY ? SIGN - 1 : SIGN - (1u << FRACTION);

private:
    static constexpr int DROPPED = 23 - FRACTION;
    static constexpr uint32_t REBIAS = (128u - (1u << (EXPONENT - 1))) << 23;

    static constexpr Bits narrowed(float value) {
        uint32_t whole = bits_of(value), size = whole & 0x7FFFFFFFu;
        uint32_t result = (size - REBIAS + (1u << (DROPPED - 1)) - 1 + (size >> DROPPED & 1)) >> DROPPED;
        if constexpr (EXPONENT < 8) {
            // Adding this number leaves a subnormal's rounded bits at the end of the sum.
            constexpr uint32_t ALIGNER = REBIAS + ((DROPPED + 1u) << 23);
            bool is_small = size < REBIAS + (1u << 23);
            uint32_t small = bits_of(float_of(either(is_small, size, 0)) + float_of(ALIGNER)) - ALIGNER;
            result = either(is_small, small, result);
        }
        result = either(result > TOO_LARGE, TOO_LARGE, result);
        result = either(size > 0x7F800000u, SIGN - 1, result);
        return Bits(result | (whole >> 31) * SIGN);
    }
};

template <typename T>
struct Complex {
    T real, imag;
};

// A tensor holds two of them in a byte, the first in its low half.
struct Int4 {
    int8_t value;
};

template <typename T>
constexpr int width_in_bits = std::is_same_v<T, Int4> ? 4 : 8 * sizeof(T);

}  // namespace tilecore

using int4b_t = tilecore::Int4;
using half = tilecore::Narrow<uint16_t, 5, 10>;
using bfloat16_t = tilecore::Narrow<uint16_t, 8, 7>;
using fp8_e4m3fn_t = tilecore::Narrow<uint8_t, 4, 3, true>;
using fp8_e5m2_t = tilecore::Narrow<uint8_t, 5, 2>;
using complex32 = tilecore::Complex<half>;
using complex64 = tilecore::Complex<float>;

namespace tilecore {

struct Dtype {
    const char* name;  // as numpy has it
    int bytes;
};

template <typename T, typename... Listed>
constexpr bool is_one_of = (std::is_same_v<std::remove_cv_t<T>, Listed> || ...);

template <typename T>
constexpr const char* dtype_name() {
    if (is_one_of<T, bool>) return "bool";
    if (is_one_of<T, half>) return "float16";
    if (is_one_of<T, bfloat16_t>) return "bfloat16";
    if (is_one_of<T, float>) return "float32";
    if (is_one_of<T, double>) return "float64";
    if (is_one_of<T, fp8_e4m3fn_t>) return "float8_e4m3fn";
    if (is_one_of<T, fp8_e5m2_t>) return "float8_e5m2";
    if (is_one_of<T, complex64>) return "complex64";
    constexpr bool sign = std::is_signed_v<T>;  // any other type counts as its bits
    if (sizeof(T) == 1) return sign ? "int8" : "uint8";
    if (sizeof(T) == 2) return sign ? "int16" : "uint16";
    if (sizeof(T) == 4) return sign ? "int32" : "uint32";
    return sign ? "int64" : "uint64";
}

template <typename T>
constexpr Dtype dtype_of = {dtype_name<T>(), sizeof(T)};

}  // namespace tilecore
