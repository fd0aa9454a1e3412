// Vector instructions.
#pragma once

#include "tensor.h"

namespace AscendC {

template <typename T>
void Add(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int32_t count, TILECORE_SITE) {
    tilecore::Step step(at, "Add", "map", PIPE_V, "add");
    T* to = step.writes("dst", dst, count);
    const T *a = step.reads("src0", src0, count), *b = step.reads("src1", src1, count);
    for (int32_t lane = 0; lane < count; ++lane) to[lane] = a[lane] + b[lane];
}

}  // namespace AscendC
