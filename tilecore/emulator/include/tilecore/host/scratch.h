// The sizes of scratch that the library's calls need. They are the figures to which the kernel's
// side holds each call (library_maps.h, library_rows.h), which are the 910B's.
#pragma once

#include <algorithm>

#include "../arithmetic.h"
#include "../library_tiling.h"
#include "graph.h"
#include "record.h"

namespace optiling {

#define TILECORE_EACH(name) TILING_DATA_FIELD_DEF(uint32_t, name)
BEGIN_TILING_DATA_DEF(SoftMaxTiling) TILECORE_SOFTMAX_FIELDS(TILECORE_EACH) END_TILING_DATA_DEF
#undef TILECORE_EACH

}  // namespace optiling

namespace tilecore {

// The least is so many repeats; with so many sources, the call takes one pass.
inline void scratch_range(const ge::Shape& shape, uint32_t width, uint32_t sizes, uint32_t& most, uint32_t& least) {
    least = sizes * 256, most = std::max<uint32_t>(least, sizes * shape.GetShapeSize() * width);
}

inline int64_t power_of_two_in(int64_t number) { return number > 0 ? int64_t(1) << (63 - __builtin_clzll(number)) : 0; }

}  // namespace tilecore

namespace AscendC {

// The sizes of the source that it needs for half, and for any other type.
#define TILECORE_SCRATCH(Name, half, other)                                                                          \
    inline void Get##Name##MaxMinTmpSize(const ge::Shape& shape, uint32_t width, bool, uint32_t& most, uint32_t& least) { \
        tilecore::scratch_range(shape, width, width == 2 ? half : other, most, least);                               \
    }                                                                                                                \
    inline void Get##Name##TmpBufferFactorSize(uint32_t width, uint32_t& sizes, uint32_t& extra) {                   \
        sizes = width == 2 ? half : other, extra = 0;                                                                \
    }
TILECORE_SCRATCH(Tanh, 4, 1) TILECORE_SCRATCH(Sinh, 4, 1) TILECORE_SCRATCH(Cosh, 6, 2)
TILECORE_SCRATCH(Asinh, 3, 3) TILECORE_SCRATCH(Acosh, 2, 1) TILECORE_SCRATCH(Atanh, 4, 1)
TILECORE_SCRATCH(Sin, 8, 3) TILECORE_SCRATCH(Cos, 8, 3) TILECORE_SCRATCH(Tan, 10, 4)
TILECORE_SCRATCH(Asin, 6, 2) TILECORE_SCRATCH(Acos, 6, 2) TILECORE_SCRATCH(Atan, 12, 5)
TILECORE_SCRATCH(Erf, 8, 3) TILECORE_SCRATCH(Erfc, 16, 7) TILECORE_SCRATCH(Lgamma, 13, 8)
TILECORE_SCRATCH(Sigmoid, 1, 1) TILECORE_SCRATCH(Log, 0, 0) TILECORE_SCRATCH(Log2, 1, 0) TILECORE_SCRATCH(Log10, 0, 0)
TILECORE_SCRATCH(Floor, 2, 0) TILECORE_SCRATCH(Ceil, 2, 1) TILECORE_SCRATCH(Round, 1, 0)
TILECORE_SCRATCH(Trunc, 2, 1) TILECORE_SCRATCH(Frac, 4, 0) TILECORE_SCRATCH(Sign, 3, 3)
TILECORE_SCRATCH(Fmod, 6, 0) TILECORE_SCRATCH(Xor, 1, 1) TILECORE_SCRATCH(Gelu, 3, 3)
#undef TILECORE_SCRATCH

inline void GetRoundMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape& shape, uint32_t width, bool reuses,
                                  uint32_t& most, uint32_t& least) {
    GetRoundMaxMinTmpSize(shape, width, reuses, most, least);
}

inline uint32_t GetGeluMaxTmpSize(const ge::Shape& shape, uint32_t width) {
    uint32_t most, least;
    return GetGeluMaxMinTmpSize(shape, width, false, most, least), most;
}

inline uint32_t GetGeluMinTmpSize(const ge::Shape&, uint32_t width) { return GetGeluMaxTmpSize({}, width); }

inline void GetPowerTmpBufferFactorSize(bool is_base_tensor, bool is_exponent_tensor, bool, uint32_t width, uint32_t& sizes,
                                        uint32_t& extra) {
    sizes = width == 2 ? 14 : is_base_tensor && is_exponent_tensor ? 4 : 5, extra = 0;
}

inline void GetPowerMaxMinTmpSize(const ge::Shape& base, const ge::Shape& exponent, bool is_integer, uint32_t width, bool,
                                  uint32_t& most, uint32_t& least) {
    uint32_t sizes, extra;
    GetPowerTmpBufferFactorSize(base.GetShapeSize() > 1, exponent.GetShapeSize() > 1, is_integer, width, sizes, extra);
    tilecore::scratch_range(base.GetShapeSize() > 1 ? base : exponent, width, sizes, most, least);
}

inline void GetBroadCastMaxMinTmpSize(const platform_ascendc::PlatformAscendC& platform, const ge::Shape& from,
                                      const ge::Shape& to, uint32_t width, bool, uint32_t& most, uint32_t& least) {
    using Ops::Base::CeilAlign;
    int64_t block = 32, wide = std::max(width, 2u), lanes = block / wide, row = to.GetDim(1);
    int64_t piece = lanes * (block + (row % lanes ? CeilAlign(row * wide, block) : 0));
    int64_t copies = width == 1 ? CeilAlign(2 * to.GetShapeSize(), block) + CeilAlign(2 * from.GetShapeSize(), block) : 0;
    least = piece + copies, most = piece * Ops::Base::CeilDiv(to.GetDim(0), lanes) + copies;
    if (platform.GetCurNpuArch() == NpuArch::DAV_3510) most = least = 0;
}

enum class ReducePattern : uint32_t { AR, RA, R };

inline void GetReduceSumMaxMinTmpSize(const ge::Shape& shape, ge::DataType dtype, ReducePattern pattern, bool, bool reuses,
                                      uint32_t& most, uint32_t& least) {
    int64_t rows = shape.GetDimNum() > 1 ? shape.GetDim(0) : 1, columns = shape.GetDim(shape.GetDimNum() - 1);
    int64_t width = ge::GetSizeByDataType(dtype);
    int64_t down = tilecore::power_of_two_in(rows) * Ops::Base::CeilAlign<int64_t>(columns * width, 32);
    int64_t along = columns > 64 ? rows * tilecore::power_of_two_in(columns) * width : 0;
    most = least = reuses ? 0 : pattern == ReducePattern::RA ? down : along;
}

inline constexpr auto &GetReduceMaxMaxMinTmpSize = GetReduceSumMaxMinTmpSize, &GetReduceMinMaxMinTmpSize = GetReduceSumMaxMinTmpSize,
                      &GetReduceMeanMaxMinTmpSize = GetReduceSumMaxMinTmpSize;

// A row in float at least, and all rows at most.
inline uint32_t GetSoftMaxMinTmpSize(const ge::Shape& shape, uint32_t, bool) { return 4 * shape.GetDim(shape.GetDimNum() - 1); }
inline uint32_t GetSoftMaxMaxTmpSize(const ge::Shape& shape, uint32_t, bool) { return 4 * shape.GetShapeSize(); }

inline void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t width, uint32_t room, tiling::SoftMaxTiling& plan) {
    uint32_t size = shape.GetShapeSize(), columns = std::max<int64_t>(1, shape.GetDim(shape.GetDimNum() - 1));
    uint32_t rows = size / columns, lanes = 32 / width, each = std::max(1u, std::min(rows, room / 4 / columns)), tail = rows % each;
    plan = {rows, columns, size, rows, lanes, rows * lanes, each, columns, each * columns,
            each, lanes, each * lanes, rows / each, tail, tail * columns, tail * lanes};
}

inline void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t width, uint32_t room, optiling::SoftMaxTiling& plan) {
    tiling::SoftMaxTiling plain;
    SoftMaxTilingFunc(shape, width, room, plain);
#define TILECORE_EACH(name) plan.set_##name(plain.name);
    TILECORE_SOFTMAX_FIELDS(TILECORE_EACH)
#undef TILECORE_EACH
}

// A sorted element is a score and an index, in 8 bytes. Only older chips need scratch for Concat.
inline uint32_t GetSortTmpSize(const platform_ascendc::PlatformAscendC&, uint32_t count, uint32_t) { return 8 * count; }
inline uint32_t GetConcatTmpSize(const platform_ascendc::PlatformAscendC&, uint32_t, uint32_t) { return 0; }

}  // namespace AscendC
