// Floats of under 32 bits. They compute in float, and round to the nearest even.
#pragma once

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

}  // namespace tilecore
