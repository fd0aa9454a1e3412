// Arithmetic progressions.
#pragma once

#include "map.h"

namespace tiles {

template <typename T>
__aicore__ inline void Count(const LocalTensor<T>& dst, int64_t first, T start, T step, int64_t count)
{
    const int32_t n = static_cast<int32_t>(count);
    if (step == 1 && (std::is_integral_v<T> || start == 0)) {  // a fraction would be rounded again and again
        CountUp(dst, start + static_cast<T>(first), n);
        return;
    }
    CountUp(dst, static_cast<T>(first), n);
    AscendC::Muls(dst, dst, step, n), Barrier();
    AscendC::Adds(dst, dst, start, n), Barrier();
}

// dst[i] = start + i * step, worked out in int32 or float.
template <typename D, typename Start, typename Step>
__aicore__ inline void Iota(Scratch scratch, const Tile<D, 1>& dst, Start start, Step step)
{
    using T = std::conditional_t<std::is_integral_v<D>, int32_t, float>;
    const int64_t count = dst.shape[0], stride = dst.strides[0];
    if (count == 0) {
        return;
    }
    if constexpr (std::is_same_v<D, T>) {
        if (dst.offset % kBlockLanes<T> == 0 && (stride == 1 || count == 1)) {
            Count(dst.buffer[static_cast<uint32_t>(dst.offset)], 0, Convert<T>(start), Convert<T>(step), count);
            return;
        }
    }
    const int64_t room = RoundDown(scratch.bytes / 4 / sizeof(T), kBlockBytes);
    const LocalTensor<T> values = Carve<T>(scratch, Most(room, kBlockBytes));
    for (int64_t first = 0; first < count; first += values.GetSize()) {
        const int64_t size = Least(values.GetSize(), count - first);
        Count(values, first, Convert<T>(start), Convert<T>(step), size);
        Copy(scratch, Tile<D, 1>{dst.buffer, dst.offset + first * stride, {size}, {stride}},
             Tile<T, 1>{values, 0, {size}, {1}});
    }
}

}  // namespace tiles
