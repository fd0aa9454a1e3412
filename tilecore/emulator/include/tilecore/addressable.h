// Kernels pass calls such as `Add` as function pointers, whose types lack our parameter TILECORE_SITE.
// These forms serve them. No direct call deduces a reference for First, so none chooses them.
#pragma once

#include <type_traits>

namespace AscendC {

#define TILECORE_ADDRESSABLE(Name)                                                                                  \
    template <typename First, typename... Rest, std::enable_if_t<std::is_reference_v<First>, int> = 0>             \
    void Name(First first, Rest... rest) { Name(first, rest...); }                                                  \
    template <typename T, typename First, typename... Rest, std::enable_if_t<std::is_reference_v<First>, int> = 0> \
    void Name(First first, Rest... rest) { Name<T>(first, rest...); }
TILECORE_ADDRESSABLE(Abs) TILECORE_ADDRESSABLE(Acos) TILECORE_ADDRESSABLE(Add) TILECORE_ADDRESSABLE(Adds)
TILECORE_ADDRESSABLE(And) TILECORE_ADDRESSABLE(Asin) TILECORE_ADDRESSABLE(Atan) TILECORE_ADDRESSABLE(Axpy)
TILECORE_ADDRESSABLE(Cos) TILECORE_ADDRESSABLE(Cosh) TILECORE_ADDRESSABLE(Div) TILECORE_ADDRESSABLE(Erf)
TILECORE_ADDRESSABLE(Erfc) TILECORE_ADDRESSABLE(Exp) TILECORE_ADDRESSABLE(Ln) TILECORE_ADDRESSABLE(Log)
TILECORE_ADDRESSABLE(Log10) TILECORE_ADDRESSABLE(Log2) TILECORE_ADDRESSABLE(Max) TILECORE_ADDRESSABLE(Maxs)
TILECORE_ADDRESSABLE(Min) TILECORE_ADDRESSABLE(Mins) TILECORE_ADDRESSABLE(Mul) TILECORE_ADDRESSABLE(Muls)
TILECORE_ADDRESSABLE(Not) TILECORE_ADDRESSABLE(Or) TILECORE_ADDRESSABLE(Power) TILECORE_ADDRESSABLE(Reciprocal)
TILECORE_ADDRESSABLE(Relu) TILECORE_ADDRESSABLE(Rsqrt) TILECORE_ADDRESSABLE(Sigmoid) TILECORE_ADDRESSABLE(Sign)
TILECORE_ADDRESSABLE(Sin) TILECORE_ADDRESSABLE(Sinh) TILECORE_ADDRESSABLE(Sqrt) TILECORE_ADDRESSABLE(Sub)
TILECORE_ADDRESSABLE(Tan) TILECORE_ADDRESSABLE(Tanh)
#undef TILECORE_ADDRESSABLE

}  // namespace AscendC
