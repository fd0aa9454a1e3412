// The library's own part of a TilingData, for both sides.
#pragma once

#include <cstdint>

#define TILECORE_SOFTMAX_FIELDS(X)                                                                        \
    X(srcM) X(srcK) X(srcSize) X(outMaxM) X(outMaxK) X(outMaxSize) X(splitM) X(splitK) X(splitSize)       \
    X(reduceM) X(reduceK) X(reduceSize) X(rangeM) X(tailM) X(tailSplitSize) X(tailReduceSize)

namespace AscendC::tiling {

#define TILECORE_EACH(name) uint32_t name = 0;
struct SoftMaxTiling { TILECORE_SOFTMAX_FIELDS(TILECORE_EACH) };
#undef TILECORE_EACH

}  // namespace AscendC::tiling

using AscendC::tiling::SoftMaxTiling;
