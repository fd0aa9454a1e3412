// Single elements, which pipe S reads.
#pragma once

#include "tile.h"

namespace tiles {

template <typename To, typename T>
__aicore__ inline To LoadScalar(const GlobalTensor<T>& tensor, int64_t offset)
{
    return Convert<To>(tensor.GetValue(static_cast<uint64_t>(offset)));
}

template <typename To, typename T, int Rank>
__aicore__ inline To Read(const Tile<T, Rank>& tile)
{
    return Convert<To>(tile.buffer.GetValue(static_cast<uint32_t>(tile.offset)));
}

// A bound or an index that comes from data stops the kernel unless it lies in [low, high].
__aicore__ inline int64_t Checked(int64_t value, int64_t low, int64_t high)
{
    if (value < low || value > high) {
        AscendC::Trap();
    }
    return value;
}

// Index `at`, where a negative one counts from the end, as in numpy.
template <typename T>
__aicore__ inline int64_t RowAt(const Tile<T, 1>& indices, int64_t at, int64_t rows)
{
    const T index = indices.buffer.GetValue(static_cast<uint32_t>(indices.offset + at * indices.strides[0]));
    const int64_t row = Checked(static_cast<int64_t>(index), -rows, rows - 1);
    return row < 0 ? row + rows : row;
}

}  // namespace tiles
