// The views that tile functions work on. Sizes, strides and offsets count elements.
//
// A tile function touches its operands on one pipe only. It orders its own inner calls, and one
// on V ends with PipeBarrier<PIPE_V>. Flags between pipes are the caller's.
#pragma once

#include <type_traits>

#include "kernel_operator.h"

namespace tiles {

using AscendC::GlobalTensor;
using AscendC::LocalTensor;

constexpr int64_t kBlockBytes = 32;
constexpr int64_t kRepeatBytes = 256;

#if defined(__NPU_ARCH__) && __NPU_ARCH__ == 3510
#define TILES_950 1
using Complex64 = complex64;
#else
#define TILES_950 0
struct Complex64 {  // the 910B has no such type, and only copies it
    float real, imag;
};
#endif

using Bool = uint8_t;  // 0 or 1

template <typename T>
constexpr int64_t kBlockLanes = kBlockBytes / sizeof(T);

__aicore__ inline int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }
__aicore__ inline int64_t Most(int64_t a, int64_t b) { return a < b ? b : a; }
__aicore__ inline int64_t Magnitude(int64_t a) { return a < 0 ? -a : a; }
__aicore__ inline int64_t Parts(int64_t size, int64_t unit) { return (size + unit - 1) / unit; }
__aicore__ inline int64_t RoundUp(int64_t size, int64_t unit) { return Parts(size, unit) * unit; }
__aicore__ inline int64_t RoundDown(int64_t size, int64_t unit) { return size / unit * unit; }
__aicore__ inline float Infinity() { return __builtin_inff(); }
__aicore__ inline float NaN() { return __builtin_nanf(""); }

// The second pipe of `event` waits for all that the first has been given. Under a TPipe, ids must come from it.
template <AscendC::HardEvent event>
__aicore__ inline void SetAndWait()
{
    const AscendC::TEventID id = GetTPipePtr()->FetchEventID(event);
    AscendC::SetFlag<event>(id);
    AscendC::WaitFlag<event>(id);
}

// The scalar unit converts 16-bit floats only to and from float, and float only to and from signed integers.
template <typename To, typename From>
__aicore__ inline To Convert(From value)
{
    if constexpr (std::is_same_v<To, From>) {
        return value;
    } else if constexpr (std::is_same_v<From, bfloat16_t>) {
        return Convert<To>(AscendC::ToFloat(value));
    } else if constexpr (std::is_same_v<To, bfloat16_t>) {
        return AscendC::ToBfloat16(Convert<float>(value));
    } else if constexpr (std::is_same_v<From, half>) {
        return Convert<To>(static_cast<float>(value));
    } else if constexpr (std::is_same_v<To, half>) {
        return static_cast<half>(Convert<float>(value));
    } else if constexpr (std::is_unsigned_v<From> && std::is_same_v<To, float>) {
        const uint64_t bits = value;  // if it is halved, its lowest bit still decides the rounding
        return bits >> 63 ? 2 * static_cast<float>(static_cast<int64_t>(bits >> 1 | (bits & 1)))
                          : static_cast<float>(static_cast<int64_t>(bits));
    } else if constexpr (std::is_same_v<From, float> && std::is_unsigned_v<To>) {
        return static_cast<To>(static_cast<int64_t>(value < 0x1p63f ? value : value - 0x1p64f));
    } else {
        return static_cast<To>(value);
    }
}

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

// All the UB that the kernel's buffers leave below kUbBytes. It may be empty.
struct Scratch {
    LocalTensor<uint8_t> buffer;
    int64_t bytes;
    LocalTensor<uint8_t> bias = {};  // on a cube core: what the next Mmad starts from, if `hasBias`
    bool hasBias = false;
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
