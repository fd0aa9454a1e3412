// Ascend C's type traits and its arithmetic on scalars.
#pragma once

#include "vector.h"

namespace AscendC {

template <typename A, typename B>
struct IsSameType : std::is_same<A, B> {};
template <bool CONDITION, typename A, typename B>
struct Conditional : std::conditional<CONDITION, A, B> {};
template <typename T, typename... Listed>
constexpr bool SupportType() { return (std::is_same_v<T, Listed> || ...); }

namespace Std {

using std::add_const, std::add_const_t, std::add_pointer, std::add_pointer_t, std::bool_constant;
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::false_type, std::true_type;
using std::integral_constant, std::is_array, std::is_array_v, std::is_base_of, std::is_base_of_v;
using std::is_const, std::is_const_v, std::is_convertible, std::is_convertible_v, std::is_integral, std::is_integral_v;
using std::is_pointer, std::is_pointer_v, std::is_reference, std::is_reference_v, std::is_same, std::is_same_v;
using std::is_void, std::is_void_v, std::remove_const, std::remove_const_t, std::remove_cv, std::remove_cv_t;
using std::remove_pointer, std::remove_pointer_t, std::remove_reference, std::remove_reference_t;
using ::abs, ::max, ::min, ::sqrt;

template <typename T>
struct is_floating_point : bool_constant<tilecore::is_one_of<T, half, bfloat16_t, float, double>> {};
template <typename T>
constexpr bool is_floating_point_v = is_floating_point<T>::value;
template <typename T, typename... Listed>
constexpr bool is_one_of_v = SupportType<T, Listed...>();

template <typename A, typename B>
constexpr auto ceil_div(A x, B y) { return (x + y - 1) / y; }
template <typename A, typename B>
constexpr auto ceil_division(A x, B y) { return ceil_div(x, y); }
template <typename A, typename B>
constexpr auto ceil_align(A x, B unit) { return ceil_div(x, unit) * unit; }

}  // namespace Std

// These take 32 bits, so a larger number wraps here as it does on the chip.
constexpr int32_t CeilDivision(int32_t x, int32_t y) { return y ? (x + y - 1) / y : 0; }
constexpr uint32_t DivCeil(uint32_t x, uint32_t y) { return (x + y - 1) / y; }
constexpr uint32_t Ceil(uint32_t x, uint32_t y) { return DivCeil(x, y); }
constexpr uint32_t AlignUp(uint32_t x, uint32_t unit) { return DivCeil(x, unit) * unit; }

constexpr uint32_t VECTOR_REG_WIDTH = 256;

template <typename T>
constexpr float ToFloat(const T& value) { return float(value); }
constexpr bfloat16_t ToBfloat16(float value) { return value; }

template <typename From, typename To, RoundMode MODE>
To ScalarCast(From value) { return tilecore::simd::converted<To>(value, MODE); }
template <typename From, typename To, RoundMode MODE, typename = std::enable_if_t<std::is_same_v<From, float>>>
To Cast(From value) { return ScalarCast<From, To, MODE>(value); }
template <typename From, typename = std::enable_if_t<std::is_same_v<From, float>>>
constexpr bfloat16_t Cast(From value) { return value; }
template <typename From, typename To = float, typename = std::enable_if_t<std::is_class_v<From> && sizeof(From) <= 2>>
constexpr To Cast(From value) { return value; }

template <int BIT>
constexpr int64_t GetBitCount(uint64_t value) { return __builtin_popcountll(BIT ? value : ~value); }
template <int BIT>
constexpr int64_t GetSFFValue(uint64_t value) { return __builtin_ffsll(BIT ? value : ~value) - 1; }
constexpr int64_t CountLeadingZero(uint64_t value) { return value ? __builtin_clzll(value) : 64; }
constexpr int64_t CountBitsCntSameAsSignBit(int64_t value) { return value && ~value ? __builtin_clrsbll(value) : -1; }

template <int BIT>
constexpr int64_t ScalarGetCountOfValue(uint64_t value) { return GetBitCount<BIT>(value); }
template <int BIT>
constexpr int64_t ScalarGetSFFValue(uint64_t value) { return GetSFFValue<BIT>(value); }
constexpr int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }

}  // namespace AscendC
