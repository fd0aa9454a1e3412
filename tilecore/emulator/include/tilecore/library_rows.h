// The library's calls on rows and columns: reductions, running sums, SoftMax and Broadcast.
#pragma once

#include "library.h"

namespace AscendC {

// A is an axis that stays, and R one that is reduced.
namespace Pattern::Reduce {
struct AR { static constexpr bool ALONG_ROWS = true; };
struct RA { static constexpr bool ALONG_ROWS = false; };
}  // namespace Pattern::Reduce

struct SumParams { uint32_t outter = 1, inner, n; };
using MeanParams = SumParams;

enum class CumSumAlgorithm { CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY };
struct CumSumConfig {
    bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
    CumSumAlgorithm algorithm = {};
};
inline constexpr CumSumConfig defaultCumSumConfig = {true, false, true};
struct CumSumInfo { uint32_t outter = 0, inner = 0; };

enum class SoftmaxMode { SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC };
struct SoftmaxConfig {
    bool isCheckTiling = true;
    uint32_t oriSrcM = 0, oriSrcK = 0;
    SoftmaxMode mode = {};
};
inline constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG;
struct SoftMaxShapeInfo { uint32_t srcM, srcK, oriSrcM, oriSrcK; };

}  // namespace AscendC

namespace tilecore {

struct Matrix {
    int64_t rows, columns, pitch;

    operator Shape() const { return {{rows, pitch}, {columns, 1}}; }
};

constexpr int64_t power_of_two_in(int64_t number) { return int64_t(1) << (63 - __builtin_clzll(number)); }

// Neighbours are joined in pairs, and each pair is rounded to Sum, as on the chip.
template <typename Sum, typename T, typename Join>
Sum folded(const T* first, int64_t count, int64_t stride, Join join) {
    if (count == 1) return Sum(*first);
    int64_t left = power_of_two_in(count - 1);
    return Sum(
        join(folded<Sum>(first, left, stride, join), folded<Sum>(first + left * stride, count - left, stride, join)));
}

enum class Fold { SUM, MEAN, PRODUCT, MAX, MIN };

template <Fold FOLD, typename Sum, typename T>
void fold_matrix(Routine& routine, const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& src,
                 Matrix matrix, bool along_rows) {
    auto join = [](Sum a, Sum b) -> Sum {
        if (FOLD == Fold::MAX || FOLD == Fold::MIN) return a != a || (FOLD == Fold::MAX ? a > b : a < b) ? a : b;
        return FOLD == Fold::PRODUCT ? a * b : a + b;
    };
    auto [rows, columns, pitch] = matrix;
    T* results = routine.writes("dst", dst, along_rows ? Matrix{rows, 1, 1} : Matrix{1, columns, columns});
    const T* values = routine.reads("src", src, matrix);
    int64_t count = along_rows ? columns : rows;
    for (int64_t at = 0; at < (along_rows ? rows : columns); ++at) {
        Sum result = folded<Sum>(values + at * (along_rows ? pitch : 1), count, along_rows ? 1 : pitch, join);
        results[at] = FOLD == Fold::MEAN ? T(result / count) : T(result);
    }
}

constexpr const char* op_of(Fold fold) {
    return fold == Fold::MAX ? "maximum" : fold == Fold::MIN ? "minimum" : fold == Fold::PRODUCT ? "multiply" : "add";
}

template <Fold FOLD, bool IS_TAKEN, bool REUSES, typename T>
void reduce_by_pattern(Call call, const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& src,
                       Scratch scratch, const uint32_t* shape, bool is_padded, bool along_rows) {
    int64_t rows = shape[0], columns = shape[1], padded = align_up(columns, BLOCK / sizeof(T));
    if (!call.takes(dtype_of<T>, IS_TAKEN) || !rows || !columns) return;
    if (!IS_950 && !is_padded) {
        (padded == columns ? caution : fault)(call.at, "instruction", "srcInnerPad of %s must be true on this chip",
                                              call.name);
    }
    if constexpr (IS_TAKEN) {
        // The 950 takes rows as the shape gives them.
        Matrix matrix = {rows, columns, IS_950 && FOLD != Fold::MEAN ? columns : padded};
        Routine routine(call, "fold", op_of(FOLD));
        fold_matrix<FOLD, T>(routine, dst, src, matrix, along_rows);
        if (REUSES) return routine.destroys("src", src.place, ((rows - 1) * matrix.pitch + columns) * sizeof(T));
        int64_t elements = !along_rows    ? power_of_two_in(rows) * padded
                           : columns > 64 ? rows * power_of_two_in(columns)
                                          : 0;
        // The least scratch is known for sums alone.
        routine.uses(scratch, FOLD == Fold::SUM || FOLD == Fold::MEAN ? elements * sizeof(T) : 0, elements * sizeof(T));
    }
}

template <Fold FOLD, typename Sum, typename T>
void sum_rows(Call call, const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& src, Scratch scratch,
              AscendC::SumParams params) {
    if (!call.takes(dtype_of<T>, is_half_or_float<T>) || !call.within("n", params.n, 1, params.inner, "instruction")) {
        return;
    }
    call.multiple("inner", params.inner, BLOCK / sizeof(T), "alignment");
    if constexpr (is_half_or_float<T>) {
        if (!params.outter) return;
        Routine routine(call, "fold", "add");
        fold_matrix<FOLD, Sum>(routine, dst, src, {params.outter, params.n, params.inner}, true);
        int64_t repeats = (params.n * sizeof(T) + 255) / 256;  // each leaves a partial sum
        int64_t bytes = repeats > 1 ? params.outter * align_up(repeats * sizeof(T), BLOCK) : 0;
        routine.uses(scratch, bytes, bytes);
    }
}

template <typename T>
void running_sum(Call call, const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& last_row,
                 const AscendC::LocalTensor<T>& src, Scratch scratch, AscendC::CumSumInfo info,
                 AscendC::CumSumConfig config) {
    int64_t rows = info.outter, columns = info.inner;
    if (!call.takes(dtype_of<T>, is_half_or_float<T>) || !call.within("outter", rows, 1, UINT32_MAX, "instruction") ||
        !call.within("inner", columns, 1, UINT32_MAX, "instruction")) return;
    call.multiple("inner", columns, BLOCK / sizeof(T), "alignment");
    if constexpr (is_half_or_float<T>) {
        Routine routine(call, "map", "add", InPlace::ALLOWED);
        routine.step.repeat(config.isLastAxis ? 3 : 1);  // it adds rows, between two transposes
        T* results = routine.writes("dst", dst, rows * columns);
        T* last = config.outputLastRow ? routine.writes("lastRow", last_row, columns) : nullptr;
        const T* values = routine.reads("src", src, rows * columns);
        Axis along = {columns, 1}, across = {rows, columns};
        if (!config.isLastAxis) along = {rows, columns}, across = {columns, 1};
        for (int64_t line = 0; line < across.size; ++line) {
            float sum = 0;
            for (int64_t step = 0, at = line * across.stride; step < along.size; ++step, at += along.stride) {
                results[at] = sum += values[at];
            }
        }
        if (last) __builtin_memmove(last, results + (rows - 1) * columns, columns * sizeof(T));
        int64_t least = config.isLastAxis ? 2 * 16 * columns * sizeof(T) : 0;
        routine.uses(scratch, least, least * align_up(rows, 16) / 16);
    }
}

// `sums` and `maxima` get a block for each row.
template <typename T, typename U>
void softmax(Call call, const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<U>* sums,
             const AscendC::LocalTensor<U>* maxima, const AscendC::LocalTensor<T>& src, Scratch scratch,
             AscendC::SoftMaxShapeInfo info, bool is_nz) {
    if (is_nz) unsupported(call.at, "SoftMax with isDataFormatNZ");
    if (!info.srcM || !info.srcK) {
        AscendC::ShapeInfo shape = src.GetShapeInfo();
        if (!call.within("the rank of src", shape.shapeDim, 1, 8, "instruction")) return;
        info = {1, shape.shape[shape.shapeDim - 1], 1, shape.originalShape[max(shape.originalShapeDim, 1) - 1]};
        for (int axis = 0; axis + 1 < shape.shapeDim; ++axis) info.srcM *= shape.shape[axis];
    }
    int64_t rows = info.srcM, pitch = info.srcK, columns = info.oriSrcK, lanes = BLOCK / sizeof(U);
    if (!call.takes(dtype_of<T>, is_half_or_float<T>) || !call.within("oriSrcK", columns, 1, pitch, "instruction")) {
        return;
    }
    call.multiple("srcK", pitch, BLOCK / sizeof(T), "alignment");
    if constexpr (is_half_or_float<T>) {
        Routine routine(call, "map", "", InPlace::ALLOWED);
        routine.step.repeat(9);
        T* results = routine.writes("dst", dst, Matrix{rows, pitch, pitch});
        U* sum_blocks = sums ? routine.writes("sum", *sums, rows * lanes) : nullptr;
        U* max_blocks = sums ? routine.writes("max", *maxima, rows * lanes) : nullptr;
        const T* values = routine.reads("src", src, Matrix{rows, columns, pitch});
        for (int64_t row = 0; row < rows; ++row, values += pitch, results += pitch) {
            float top = values[0];
            double sum = 0;
            for (int64_t at = 1; at < columns; ++at) top = max(top, float(values[at]));
            for (int64_t at = 0; at < columns; ++at) sum += __builtin_expf(values[at] - top);
            for (int64_t at = 0; at < columns; ++at) results[at] = __builtin_expf(values[at] - top) / sum;
            spoil(results + columns, (pitch - columns) * sizeof(T));
            for (int64_t at = 0; sums && at < lanes; ++at) *sum_blocks++ = sum, *max_blocks++ = top;
        }
        routine.uses(scratch, pitch * sizeof(float), rows * pitch * sizeof(float));  // a row at least
    }
}

// Returns the end of what it wrote.
inline uint8_t* stretch(uint8_t* target, const uint8_t* source, int64_t width, int rank, const uint32_t* to,
                        const uint32_t* from) {
    int64_t inner = width;
    bool is_plain = true;
    for (int axis = 0; axis < rank; ++axis) inner *= axis ? from[axis] : 1, is_plain &= to[axis] == from[axis];
    if (is_plain) {
        int64_t bytes = rank ? inner * from[0] : width;
        __builtin_memmove(target, source, bytes);
        return target + bytes;
    }
    for (uint32_t at = 0; at < to[0]; ++at) {
        target = stretch(target, source + (from[0] > 1 ? at * inner : 0), width, rank - 1, to + 1, from + 1);
    }
    return target;
}

// `axis` is the one that may grow, or -1 if all may.
template <typename T>
void broadcast(Call call, const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& src, Scratch scratch,
               int rank, int axis, const uint32_t* to, const uint32_t* from) {
    call.takes(dtype_of<T>, IS_950 || is_one_of<T, int8_t, uint8_t, half, float>);
    if (!call.within("dim", rank, 1, axis < 0 ? 9 : 2, "instruction")) return;
    int64_t results = 1, sources = 1, width = sizeof(T), row = to[rank - 1];
    for (int at = 0; at < rank; ++at) {
        results *= to[at], sources *= from[at];
        if (to[at] == from[at] || (from[at] == 1 && (axis < 0 || axis == at || rank == 1))) continue;
        return fault(call.at, "instruction", "%s cannot turn a size of %u into %u on axis %d", call.name, from[at],
                     to[at], at);
    }
    if (!results) return;
    if (!IS_950 && rank == 2 && axis == 0) call.multiple("srcShape[1]", row, BLOCK / width, "alignment");
    Routine routine(call, "copy", "");
    auto* target = reinterpret_cast<uint8_t*>(routine.writes("dst", dst, results));
    stretch(target, reinterpret_cast<const uint8_t*>(routine.reads("src", src, sources)), width, rank, to, from);
    if (IS_950) return;
    int64_t wide = max(width, 2), lanes = BLOCK / wide;  // bytes pass through half
    int64_t least = lanes * (BLOCK + (rank == 2 && row % lanes ? align_up(row * wide, BLOCK) : 0));
    int64_t copies = width == 1 ? align_up(2 * results, BLOCK) + align_up(2 * sources, BLOCK) : 0;
    routine.uses(scratch, least + copies, least * (axis == 1 ? align_up(to[0], lanes) / lanes : 1) + copies);
}

}  // namespace tilecore

#define TENSOR const LocalTensor<T>&
#define TMP const LocalTensor<uint8_t>& tmp
#define REDUCE_FORM(Name, FOLD, is_taken, scratch, ...)                                                            \
    template <typename T, typename pattern, bool isReuseSource = false>                                            \
    void Name(TENSOR dst, TENSOR src, __VA_ARGS__, bool srcInnerPad, TILECORE_SITE) {                              \
        using namespace tilecore;                                                                                  \
        reduce_by_pattern<Fold::FOLD, is_taken, isReuseSource>({at, #Name}, dst, src, scratch, shape, srcInnerPad, \
                                                               pattern::ALONG_ROWS);                               \
    }
#define REDUCE(Name, FOLD, is_taken)                                  \
    REDUCE_FORM(Name, FOLD, is_taken, tmp, TMP, const uint32_t shape[]) \
    REDUCE_FORM(Name, FOLD, is_taken, {}, const uint32_t shape[])

namespace AscendC {

REDUCE(ReduceSum, SUM, (is_one_of<T, float> || (IS_950 && is_whole_number<T> && sizeof(T) >= 4)))
REDUCE(ReduceMean, MEAN, (is_one_of<T, float>))
REDUCE(ReduceProd, PRODUCT, (is_one_of<T, float>))
REDUCE(ReduceMax, MAX, (IS_950 ? is_real_number<T> : is_half_or_float<T>))
REDUCE(ReduceMin, MIN, (IS_950 ? is_real_number<T> : is_half_or_float<T>))
REDUCE(ReduceAny, MAX, (is_one_of<T, uint8_t, float>))
REDUCE(ReduceAll, MIN, (is_one_of<T, uint8_t, float>))

template <typename T, int32_t reduceDim = -1, bool isReuseSource = false, bool isBasicBlock = false>
void Sum(TENSOR dst, TENSOR src, tilecore::Scratch tmp, const SumParams& params, TILECORE_SITE) {
    tilecore::sum_rows<tilecore::Fold::SUM, T>({at, "Sum"}, dst, src, tmp, params);
}

template <typename T, int32_t reduceDim = -1, bool isReuseSource = false, bool isBasicBlock = false>
void Sum(TENSOR dst, TENSOR src, const SumParams& params, TILECORE_SITE) { Sum(dst, src, {}, params, at); }

template <typename T, typename accType = T, bool isReuseSource = false, bool isBasicBlock = false,
          int32_t reduceDim = -1>
void Mean(TENSOR dst, TENSOR src, tilecore::Scratch tmp, const MeanParams& params, TILECORE_SITE) {
    tilecore::sum_rows<tilecore::Fold::MEAN, accType>({at, "Mean"}, dst, src, tmp, params);
}

template <typename T, typename accType = T, bool isReuseSource = false, bool isBasicBlock = false,
          int32_t reduceDim = -1>
void Mean(TENSOR dst, TENSOR src, const MeanParams& params, TILECORE_SITE) {
    Mean<T, accType>(dst, src, {}, params, at);
}

template <typename T, const CumSumConfig& config = defaultCumSumConfig>
void CumSum(TENSOR dst, TENSOR lastRow, TENSOR src, tilecore::Scratch tmp, const CumSumInfo& info, TILECORE_SITE) {
    tilecore::running_sum({at, "CumSum"}, dst, lastRow, src, tmp, info, config);
}

template <typename T, const CumSumConfig& config = defaultCumSumConfig>
void CumSum(TENSOR dst, TENSOR lastRow, TENSOR src, const CumSumInfo& info, TILECORE_SITE) {
    CumSum<T, config>(dst, lastRow, src, {}, info, at);
}

// Its SoftMaxTiling only says in what pieces the chip works.
#define SOFTMAX(scratch, ...)                                                                                         \
    template <typename T, bool isReuseSource = false, bool isBasicBlock = false,                                      \
              const SoftmaxConfig& = SOFTMAX_DEFAULT_CFG, typename Tiling>                                            \
    void SoftMax(TENSOR dst, TENSOR src, __VA_ARGS__, const SoftMaxShapeInfo& info = {}, TILECORE_SITE) {             \
        tilecore::softmax<T, T>({at, "SoftMax"}, dst, nullptr, nullptr, src, scratch, info, false);                   \
    }                                                                                                                 \
    template <typename T, bool isReuseSource = false, bool isBasicBlock = false, bool isDataFormatNZ = false,         \
              const SoftmaxConfig& = SOFTMAX_DEFAULT_CFG, typename U, typename Tiling>                                \
    void SoftMax(TENSOR dst, const LocalTensor<U>& sum, const LocalTensor<U>& max, TENSOR src, __VA_ARGS__,           \
                 const SoftMaxShapeInfo& info = {}, TILECORE_SITE) {                                                  \
        tilecore::softmax({at, "SoftMax"}, dst, &sum, &max, src, scratch, info, isDataFormatNZ);                      \
    }
SOFTMAX(tmp, TMP, const Tiling&)
SOFTMAX({}, const Tiling&)

#define BROADCAST(Name)                                                                                     \
    template <typename T, int32_t dim, int32_t axis, bool isReuseSource = false>                            \
    void Name(TENSOR dst, TENSOR src, const uint32_t dstShape[], const uint32_t srcShape[],                 \
              tilecore::Scratch tmp = {}, TILECORE_SITE) {                                                  \
        tilecore::broadcast({at, #Name}, dst, src, tmp, dim, axis, dstShape, srcShape);                     \
    }
BROADCAST(Broadcast)
BROADCAST(BroadCast)

// The 950's form, of any rank.
struct BroadcastTiling { uint32_t rank; };

template <typename T, int constRank = -1, uint32_t* = nullptr, uint32_t* = nullptr>
void GetBroadcastTilingInfo(uint32_t rank, const uint32_t*, const uint32_t*, bool, BroadcastTiling& tiling) {
    tiling.rank = rank;
}

template <typename T, int constRank = -1, uint32_t* = nullptr, uint32_t* = nullptr, bool = false>
void Broadcast(TENSOR dst, TENSOR src, const uint32_t* dstShape, const uint32_t* srcShape, BroadcastTiling* tiling,
               TILECORE_SITE) {
    broadcast(tilecore::of_950(at, "Broadcast with a BroadcastTiling"), dst, src, {}, tiling->rank, -1, dstShape,
              srcShape);
}

}  // namespace AscendC

#undef TENSOR
#undef TMP
#undef REDUCE_FORM
#undef REDUCE
#undef SOFTMAX
#undef BROADCAST
