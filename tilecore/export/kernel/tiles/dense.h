// Elementwise steps on dtypes whose calls take only a count. Every tile is dense, from a block.
#pragma once

#include "tile.h"

namespace tiles {

template <typename Op, typename T, int Rank>
__aicore__ inline LocalTensor<T> DenseOperand(const Tile<T, Rank>& tile)
{
    return tile.buffer[static_cast<uint32_t>(tile.offset)];
}

template <typename Op, typename Scalar>
__aicore__ inline typename Op::In DenseOperand(Scalar value) { return Convert<typename Op::In>(value); }

template <typename Op, typename D, int Rank, typename... Sources>
__aicore__ inline void MapDense(const Tile<D, Rank>& dst, const Sources&... sources)
{
    int64_t count = 1;
    for (int axis = 0; axis < Rank; ++axis) {
        count *= dst.shape[axis];
    }
    if (count > 0) {
        Op::Run(DenseOperand<Op>(dst), DenseOperand<Op>(sources)..., static_cast<int32_t>(count));
        AscendC::PipeBarrier<PIPE_V>();
    }
}

}  // namespace tiles
