// What the vendor's compiler knows without any header. Kernels are named `sqrt` or `erf`, so no
// header of ours includes <cmath>.
#pragma once

#include "numbers.h"

#define __gm__
#define __ubuf__
#define __local_mem__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __aicore__
#define __host_aicore__
#define __global__
#define __vector__
#define __cube__
#define __mix__(...)
#define __schedmode__(...)
#define __BLOCK_LOCAL__
#define __forceinline__ inline
#define GM_ADDR uint8_t*
#define __bf16 bfloat16_t
#define likely(condition) (condition)
#define unlikely(condition) (condition)

using float16_t = half;
using float32_t = float;
using uint = unsigned int;

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

// Each of these gives way to a function of the same name that the kernel defines.
template <typename A, typename B, typename... None>
constexpr auto min(A a, B b, None...) -> std::common_type_t<A, B> {
    return b < a ? b : a;
}

template <typename A, typename B, typename... None>
constexpr auto max(A a, B b, None...) -> std::common_type_t<A, B> {
    return a < b ? b : a;
}

template <typename T, typename... None, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
constexpr T abs(T x, None...) {
    return x < 0 ? -x : x;
}

template <typename T, typename... None, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
T sqrt(T x, None...) {
    return T(__builtin_sqrt(x));
}
