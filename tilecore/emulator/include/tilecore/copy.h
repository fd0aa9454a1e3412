// Copies between GM and UB.
#pragma once

#include "tensor.h"

namespace AscendC {

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, uint32_t count, TILECORE_SITE) {
    int64_t moved = count * sizeof(T) / tilecore::BLOCK * tilecore::BLOCK / sizeof(T);
    if (!moved) return;
    tilecore::Step step(at, "DataCopy", "load", PIPE_MTE2);
    T* to = step.writes("dst", dst, moved);
    __builtin_memcpy(to, step.transfers(tilecore::Mode::READ, src.pointer, sizeof(T), moved), moved * sizeof(T));
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, TILECORE_SITE) {
    int64_t moved = count * sizeof(T) / tilecore::BLOCK * tilecore::BLOCK / sizeof(T);
    if (!moved) return;
    tilecore::Step step(at, "DataCopy", "store", PIPE_MTE3);
    const T* from = step.reads("src", src, moved);
    __builtin_memcpy(step.transfers(tilecore::Mode::WRITE, dst.pointer, sizeof(T), moved), from, moved * sizeof(T));
}

}  // namespace AscendC
