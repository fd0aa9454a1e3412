#pragma once

#include "kernel_operator.h"
#include "scale_add_tiling_data.h"

namespace NsScaleAdd {

using namespace AscendC;

template <typename T, int COPIES>
class ScaleAdd {
public:
    __aicore__ inline void Init(GM_ADDR x, GM_ADDR b, GM_ADDR y, const ScaleAddTilingData& tiling, TPipe& pipe) {
        int64_t start = GetBlockIdx() * tiling.perCore;
        length = min(tiling.perCore, tiling.total - start);
        perTile = tiling.perTile;
        alpha = static_cast<T>(tiling.alpha);
        xGm.SetGlobalBuffer((__gm__ T*)x + start);
        bGm.SetGlobalBuffer((__gm__ T*)b + start);
        yGm.SetGlobalBuffer((__gm__ T*)y + start);
        pipe.InitBuffer(xQueue, COPIES, perTile * sizeof(T));
        pipe.InitBuffer(bQueue, COPIES, perTile * sizeof(T));
        pipe.InitBuffer(yQueue, COPIES, perTile * sizeof(T));
    }

    __aicore__ inline void Process() {
        for (int64_t offset = 0; offset < length; offset += perTile) {
            uint32_t count = min(perTile, length - offset);
            CopyIn(xQueue, xGm[offset], count);
            CopyIn(bQueue, bGm[offset], count);
            Compute(count);
            CopyOut(yGm[offset], count);
        }
    }

private:
    __aicore__ inline DataCopyExtParams OneRow(uint32_t count) {
        return {1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0};
    }

    __aicore__ inline void CopyIn(TQue<TPosition::VECIN, 1>& queue, const GlobalTensor<T>& from, uint32_t count) {
        LocalTensor<T> tile = queue.template AllocTensor<T>();
        DataCopyPad(tile, from, OneRow(count), DataCopyPadExtParams<T>{false, 0, 0, 0});
        queue.EnQue(tile);
    }

    __aicore__ inline void Compute(uint32_t count) {
        LocalTensor<T> x = xQueue.template DeQue<T>();
        LocalTensor<T> b = bQueue.template DeQue<T>();
        LocalTensor<T> y = yQueue.template AllocTensor<T>();
        Muls(y, x, alpha, count);
        PipeBarrier<PIPE_V>();
        Add(y, y, b, count);
        yQueue.EnQue(y);
        xQueue.FreeTensor(x);
        bQueue.FreeTensor(b);
    }

    __aicore__ inline void CopyOut(const GlobalTensor<T>& to, uint32_t count) {
        LocalTensor<T> y = yQueue.template DeQue<T>();
        DataCopyPad(to, y, OneRow(count));
        yQueue.FreeTensor(y);
    }

    TQue<TPosition::VECIN, 1> xQueue, bQueue;
    TQue<TPosition::VECOUT, 1> yQueue;
    GlobalTensor<T> xGm, bGm, yGm;
    int64_t length, perTile;
    T alpha;
};

}  // namespace NsScaleAdd
