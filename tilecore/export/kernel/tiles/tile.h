// The views that tile functions work on. Sizes, strides and offsets count elements.
//
// A tile function touches its operands on one pipe only. It orders its own inner calls, and one
// on V ends with PipeBarrier<PIPE_V>. Flags between pipes are the caller's.
#pragma once

#include "kernel_operator.h"

namespace tiles {

using AscendC::GlobalTensor;
using AscendC::LocalTensor;

constexpr int64_t kBlockBytes = 32;
constexpr int64_t kRepeatBytes = 256;
constexpr int32_t kEventId = 5;  // of V_S and S_V, which tile functions set and await at once

using Bool = uint8_t;  // 0 or 1

template <int Rank>
struct Dims {
    int64_t at[Rank > 0 ? Rank : 1];

    __aicore__ inline int64_t& operator[](int axis) { return at[axis]; }
    __aicore__ inline int64_t operator[](int axis) const { return at[axis]; }
};

// Part of a buffer: element i is at `offset + i . strides`. As a source it broadcasts as in numpy.
template <typename T, int Rank>
struct Tile {
    LocalTensor<T> buffer;  // all of one copy of the buffer
    int64_t offset;
    Dims<Rank> shape;
    Dims<Rank> strides;
};

// All the UB that the kernel's buffers leave, up to its end. It may be empty.
struct Scratch {
    LocalTensor<uint8_t> buffer;
    int64_t bytes;
};

template <int Rank>
__aicore__ inline Dims<Rank> DenseStrides(const Dims<Rank>& shape)
{
    Dims<Rank> strides{};
    int64_t stride = 1;
    for (int axis = Rank - 1; axis >= 0; --axis) {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    return strides;
}

// A buffer of bytes as a tile.
template <typename T, int Rank>
__aicore__ inline Tile<T, Rank> View(const LocalTensor<uint8_t>& buffer, const Dims<Rank>& shape,
                                     const Dims<Rank>& strides, int64_t offset = 0)
{
    return {buffer.template ReinterpretCast<T>(), offset, shape, strides};
}

template <typename T, int Rank>
__aicore__ inline Tile<T, Rank> View(const LocalTensor<uint8_t>& buffer, const Dims<Rank>& shape)
{
    return View<T, Rank>(buffer, shape, DenseStrides(shape));
}

}  // namespace tiles
