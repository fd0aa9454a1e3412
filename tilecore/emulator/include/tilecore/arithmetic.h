// The rounding helpers that the operator repositories share, on the host and in kernels.
// A divisor of zero gives no trap.
#pragma once

namespace Ops::Base {

template <typename T>
constexpr T FloorDiv(T x, T y) { return y == 0 ? x : x / y; }

template <typename T>
constexpr T CeilDiv(T x, T y) {
    if (y == 0) return x;
    return x / y + (x % y != 0 && (x < 0) == (y < 0));
}

template <typename T>
constexpr T CeilAlign(T x, T unit) { return CeilDiv(x, unit) * unit; }

template <typename T>
constexpr T FloorAlign(T x, T unit) { return unit == 0 ? 0 : x / unit * unit; }

}  // namespace Ops::Base
