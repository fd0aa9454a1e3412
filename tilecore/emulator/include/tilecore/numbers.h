// The element types that C++ lacks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "narrow.h"

namespace tilecore {

template <typename T>
struct Complex {
    T real, imag;
};
using complex32 = Complex<Narrow<uint16_t, 5, 10>>;
using complex64 = Complex<float>;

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
#if __NPU_ARCH__ == 3510  // kernels for the 910B declare their own
using tilecore::complex32, tilecore::complex64;
#endif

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
