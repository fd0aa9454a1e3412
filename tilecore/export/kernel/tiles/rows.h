// Rows of a table in GM, at indices that pipe S reads from UB.
#pragma once

#include "scalar.h"
#include "transfer.h"

namespace tiles {

template <typename T>
__aicore__ inline Tile<T, 1> RowOf(const Tile<T, 2>& tile, int64_t row)
{
    return {tile.buffer, tile.offset + row * tile.strides[0], {tile.shape[1]}, {tile.strides[1]}};
}

// Row i comes from `offset + indices[i] * pitch`.
template <typename T, typename Index>
__aicore__ inline void GatherRows(const Tile<T, 2>& tile, const GlobalTensor<T>& table, const Tile<Index, 1>& indices,
                                  int64_t rows, int64_t pitch, int64_t offset)
{
    for (int64_t row = 0; row < tile.shape[0] && tile.shape[1] > 0; ++row) {
        Load(RowOf(tile, row), table, offset + RowAt(indices, row, rows) * pitch);
    }
}

// Row i is added at `offset + indices[i] * pitch`.
template <typename T, typename Index>
__aicore__ inline void ScatterRows(const GlobalTensor<T>& table, const Tile<Index, 1>& indices, const Tile<T, 2>& tile,
                                   int64_t rows, int64_t pitch, int64_t offset)
{
    AscendC::SetAtomicAdd<T>();
    for (int64_t row = 0; row < tile.shape[0] && tile.shape[1] > 0; ++row) {
        Store(table, offset + RowAt(indices, row, rows) * pitch, RowOf(tile, row));
    }
    AscendC::SetAtomicNone();
}

// Row i replaces the one at `offset + indices[i] * pitch`. The barrier makes the last of an index win.
template <typename T, typename Index>
__aicore__ inline void PutRows(const GlobalTensor<T>& table, const Tile<Index, 1>& indices, const Tile<T, 2>& tile,
                               int64_t rows, int64_t pitch, int64_t offset)
{
    for (int64_t row = 0; row < tile.shape[0] && tile.shape[1] > 0; ++row) {
        Store(table, offset + RowAt(indices, row, rows) * pitch, RowOf(tile, row));
        AscendC::PipeBarrier<PIPE_MTE3>();
    }
}

}  // namespace tiles
