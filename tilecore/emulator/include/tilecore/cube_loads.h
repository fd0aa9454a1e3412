// The way into the cube: GM to L1, and on to L0A, L0B and the tables.
//
// A fractal is 16 rows of 32 bytes. Nz has the fractals of a matrix column by column, and Zz row by
// row. Zn, the layout of B in L0B, is the Nz of its transpose.
#pragma once

#include "copy.h"

namespace AscendC {

// These fields are wider than the chip's, so that a value past its limit is named and not cut.
struct Nd2NzFields {
    uint64_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
    uint64_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};
using Nd2NzParams = tilecore::Params<Nd2NzFields, 8>;

struct Dn2NzFields {
    uint64_t dnNum = 0, nValue = 0, dValue = 0, srcDnMatrixStride = 0, srcDValue = 0;
    uint64_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};
using Dn2NzParams = tilecore::Params<Dn2NzFields, 8>;

struct LoadData2DFields {
    uint32_t startIndex = 0, repeatTimes = 0, srcStride = 0, sid = 0, dstGap = 0;
    bool ifTranspose = false;
    uint8_t addrMode = 0;
};
using LoadData2DParams = tilecore::Params<LoadData2DFields, 3>;
using LoadData2dParams = LoadData2DParams;

struct LoadData2DV2Fields {
    uint32_t mStartPosition = 0, kStartPosition = 0, mStep = 0, kStep = 0;
    int32_t srcStride = 0;
    uint32_t dstStride = 0;
    bool ifTranspose = false;
    uint8_t sid = 0;
};
using LoadData2DParamsV2 = tilecore::Params<LoadData2DV2Fields, 8>;

struct LoadData2dTransposeFields {
    uint32_t startIndex = 0, repeatTimes = 0, srcStride = 0, dstGap = 0, dstFracGap = 0;
    uint8_t addrMode = 0;
};
using LoadData2dTransposeParams = tilecore::Params<LoadData2dTransposeFields, 3>;

struct LoadData2dTransposeV2Fields {
    uint32_t startIndex = 0, repeatTimes = 0, srcStride = 0, dstGap = 0, dstFracGap = 0, srcFracGap = 0;
    uint8_t addrMode = 0;
};
using LoadData2dTransposeParamsV2 = tilecore::Params<LoadData2dTransposeV2Fields, 6>;

template <typename T>
struct LoadData3DParamsV2 {
    uint8_t padList[4] = {};
    uint32_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
    uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
    bool enTranspose = false, enSmallK = false;
    T padValue = {};
    bool filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
};

template <typename T>
struct InitConstValueParams {
    uint32_t repeatTimes = 0, blockNum = 0, dstGap = 0;
    T initValue = {};

    InitConstValueParams() = default;
    InitConstValueParams(uint32_t repeatTimes, uint32_t blockNum, uint32_t dstGap, T value)
        : repeatTimes(repeatTimes), blockNum(blockNum), dstGap(dstGap), initValue(value) {}
};

}  // namespace AscendC

namespace tilecore {

constexpr int64_t SIDE = 16, FRACTAL = SIDE * BLOCK;

constexpr int64_t parts(int64_t number, int64_t unit) { return align_up(number, unit) / unit; }

// Where the fractals of some matrices lie. The strides count bytes.
struct Fractals {
    int64_t down, across, next_matrix = 0;

    int64_t offset(int64_t row, int64_t byte) const {
        return row / SIDE * down + row % SIDE * BLOCK + byte / BLOCK * across + byte % BLOCK;
    }

    Shape shape(int64_t matrices, int64_t rows, int64_t columns, int width) const {
        Axis each = {matrices, next_matrix / width}, along = {parts(columns * width, BLOCK), across / width};
        if (down == FRACTAL) return {each, along, {rows * BLOCK / width, 1}};
        return {each, along, {parts(rows, SIDE), down / width}, {FRACTAL / width, 1}};
    }
};

// Every LoadData: matrices that move from one layout of fractals to another.
struct FractalMove {
    int64_t matrices, rows, columns;  // of the source
    int64_t start;  // in bytes
    Fractals from, to;
    bool transposes;

    void run(Call call, Typed dst, Typed src) const {
        if (src.memory() != Memory::L1 || !is_l0(dst)) call.no_path(name_of(src.memory()), name_of(dst.memory()));
        if (!matrices || !rows || !columns) return;
        Step step(call.at, call.name, "copy", PIPE_MTE1);
        uint8_t* target = written(step, dst);
        src.place.address += start;
        copy(target, src.read(step, "src", from.shape(matrices, rows, columns, src.dtype.bytes)), src.dtype.bytes);
    }

    void run(Call call, Typed dst, const void* src) const {
        if (dst.memory() != Memory::L1 && (IS_950 || !is_l0(dst))) call.no_path("GM", name_of(dst.memory()));
        if (transposes) fault(call.at, "dma", "%s cannot transpose on the way from GM", call.name);
        if (!matrices || !rows || !columns) return;
        int width = dst.dtype.bytes;
        Step step(call.at, call.name, "load", PIPE_MTE2);
        uint8_t* target = written(step, dst);
        Shape shape = from.shape(matrices, rows, columns, width);
        copy(target, step.transfers(Mode::READ, static_cast<const uint8_t*>(src) + start, width, shape), width);
    }

private:
    static bool is_l0(Typed tensor) { return tensor.memory() == Memory::L0A || tensor.memory() == Memory::L0B; }

    uint8_t* written(Step& step, Typed dst) const {
        int64_t height = align_up(transposes ? columns : rows, SIDE), length = transposes ? rows : columns;
        return dst.written(step, "dst", to.shape(matrices, height, length, dst.dtype.bytes),
                           is_l0(dst) ? FRACTAL : BLOCK);
    }

    void copy(uint8_t* target, const uint8_t* source, int width) const {
        int64_t height = transposes ? columns : rows, bytes = (transposes ? rows : columns) * width;
        for (int64_t matrix = 0; matrix < matrices; ++matrix, target += to.next_matrix, source += from.next_matrix) {
            for (int64_t row = 0; row < align_up(height, SIDE); ++row) {
                for (int64_t byte = 0; byte < bytes; byte += BLOCK) {
                    uint8_t* block = target + to.offset(row, byte);
                    int64_t known = row < height ? min(BLOCK, bytes - byte) : 0;
                    if (known && !transposes) __builtin_memcpy(block, source + from.offset(row, byte), BLOCK);
                    for (int64_t at = 0, other = byte / width; transposes && at < known; at += width, ++other) {
                        __builtin_memcpy(block + at, source + from.offset(other, row * width), width);
                    }
                    spoil(block + known, BLOCK - known);
                }
            }
        }
    }
};

inline void check_repeats(Call call, int64_t start, int64_t repeats, int64_t stride, int64_t gap, bool descends) {
    call.within("startIndex", start, 0, MOST_U16), call.within("repeatTimes", repeats, 0, 255);
    call.within("srcStride", stride, 0, MOST_U16), call.within("dstGap", gap, 0, MOST_U16);
    if (descends) unsupported(call.at, "LoadData with addrMode");
}

inline FractalMove move_of(Call call, const AscendC::LoadData2DParams& params, int width) {
    check_repeats(call, params.startIndex, params.repeatTimes, params.srcStride, params.dstGap, params.addrMode);
    bool transposes = params.ifTranspose && width == 2;
    if (params.ifTranspose && !transposes) {
        fault(call.at, "instruction", "ifTranspose of LoadData takes 16-bit types only");
    }
    if (IS_950 && params.dstGap && params.repeatTimes > 1) {
        caution(call.at, "dma", "dstGap of LoadData is %u, but the documents say that this chip ignores it",
                params.dstGap);
    }
    return {params.repeatTimes, SIDE, BLOCK / width, params.startIndex * FRACTAL,
            {FRACTAL, 0, params.srcStride * FRACTAL}, {FRACTAL, 0, (params.dstGap + 1) * FRACTAL}, transposes};
}

inline FractalMove move_of(Call call, const AscendC::LoadData2DParamsV2& params, int width) {
    Call{call.at, "LoadData2DParamsV2"}.only_on_950();
    if (params.srcStride < 0) unsupported(call.at, "LoadData with a negative srcStride");
    call.within("mStep", params.mStep, 0, 255), call.within("kStep", params.kStep, 0, 255);
    // A transpose turns squares, which are two fractals unless the type has 16 bits.
    if (params.ifTranspose && width == 1) call.multiple("mStep", params.mStep, 2);
    if (params.ifTranspose && width == 4) call.multiple("kStep", params.kStep, 2);
    return {1, params.mStep * SIDE, params.kStep * BLOCK / width,
            (int64_t(params.kStartPosition) * params.srcStride + params.mStartPosition) * FRACTAL,
            {FRACTAL, params.srcStride * FRACTAL}, {FRACTAL, params.dstStride * FRACTAL}, params.ifTranspose};
}

// `unit` is the bytes that startIndex and srcStride count.
inline void transpose_squares(Call call, Typed dst, Typed src, const AscendC::LoadData2dTransposeParamsV2& params,
                              int64_t unit) {
    if (IS_950 && dst.memory() == Memory::L0A) call.no_path("L1", "L0A");
    check_repeats(call, params.startIndex, params.repeatTimes, params.srcStride, params.dstGap, params.addrMode);
    int64_t side = max(SIDE, BLOCK / dst.dtype.bytes);
    int64_t from = (params.srcFracGap + 1) * FRACTAL, to = (params.dstFracGap + 1) * FRACTAL;
    FractalMove{params.repeatTimes, side, side, params.startIndex * unit, {from, from, params.srcStride * unit},
                {to, to, (params.dstGap + 1) * FRACTAL}, true}.run(call, dst, src);
}

// With a filter of 1 by 1, a feature map is a matrix in Nz. The way to L0B always transposes it.
template <typename T>
FractalMove move_of(Call call, const AscendC::LoadData3DParamsV2<T>& params, Memory target) {
    if (IS_950 || raw_bits(params.padList) || params.filterSizeW || params.filterSizeH || params.filterW != 1 ||
        params.filterH != 1 || params.strideW != 1 || params.strideH != 1) {
        unsupported(call.at, IS_950 ? "LoadData3DParamsV2 on the 950" : "LoadData3DParamsV2 as a convolution");
    }
    constexpr int64_t LANES = BLOCK / sizeof(T);
    bool transposes = params.enTranspose || target == Memory::L0B;
    if (transposes) call.takes(dtype_of<T>, sizeof(T) > 1);
    call.within("l1H", params.l1H, 0, 32767), call.within("l1W", params.l1W, 0, 32767);
    call.multiple("kStartPt", params.kStartPt, LANES);
    int64_t height = int64_t(params.l1H) * params.l1W, length = params.channelSize;
    int64_t rows = max(min(params.mExtension, height - params.mStartPt), 0);
    int64_t columns = max(min(params.kExtension, length - params.kStartPt), 0);
    Fractals to = {parts(transposes ? align_up(params.mExtension, SIDE) : params.kExtension, LANES) * FRACTAL, FRACTAL};
    if (target == Memory::L0B) to = {FRACTAL, parts(params.kExtension, SIDE) * FRACTAL};
    return {
        1,  rows,      columns, (params.kStartPt / LANES * height + params.mStartPt) * BLOCK, {FRACTAL, height * BLOCK},
        to, transposes};
}

// Rows of GM become Nz, and each is filled up to a block with zeros. A DN source has them as columns.
inline void load_as_nz(Call call, Typed dst, const void* src, const AscendC::Nd2NzFields& params, bool is_dn) {
    auto [matrices, rows, columns, src_next, src_pitch, dst_across, dst_down, dst_next] = params;
    if (dst.memory() != Memory::L1 && (is_dn || dst.memory() != Memory::UB)) call.no_path("GM", name_of(dst.memory()));
    if (!matrices || !rows || !columns) return;
    int64_t width = dst.dtype.bytes, lanes = BLOCK / width, most = is_dn ? MOST_U40 : MOST_U16;
    bool is_sound = call.within(is_dn ? "dnNum" : "ndNum", matrices, 0, MOST_ROWS) &&
                    call.within("nValue", rows, 0, 16384) && call.within("dValue", columns, 0, min(most, MOST_U21));
    // A stride that is never taken may be anything.
    auto check = [&](const char* field, int64_t taken, int64_t stride, int64_t least, int64_t most) {
        is_sound = is_sound && (taken == 1 || call.within(field, stride, least, most));
    };
    check("srcDValue", is_dn ? columns : rows, src_pitch, 1, most);
    check(is_dn ? "srcDnMatrixStride" : "srcNdMatrixStride", matrices, src_next, 0, most);
    check("dstNzC0Stride", parts(columns, lanes), dst_across, 1, 16384);
    check("dstNzNStride", rows, dst_down, 1, 16384);
    check("dstNzMatrixStride", matrices, dst_next, 0, 16384);
    if (!is_sound) return;

    Axis each = {int64_t(matrices), int64_t(src_next)};
    Axis down = {int64_t(rows), is_dn ? 1 : int64_t(src_pitch)},
         along = {int64_t(columns), is_dn ? int64_t(src_pitch) : 1};
    Rows blocks = Rows(BLOCK).times(rows, down.stride * width, dst_down * BLOCK);
    blocks.times(matrices, src_next * width, dst_next * width);
    Step step(call.at, call.name, "load", PIPE_MTE2);
    uint8_t* target =
        dst.written(step, "dst", Rows(blocks).times(parts(columns, lanes), 0, dst_across * BLOCK).target(width));
    const uint8_t* source =
        step.transfers(Mode::READ, src, width, is_dn ? Shape{each, along, down} : Shape{each, down, along});
    for (int64_t done = 0; done < along.size; done += lanes, target += dst_across * BLOCK) {
        int64_t known = min(lanes, along.size - done), piece = is_dn ? 1 : known;
        blocks.each([&](int64_t from, int64_t to) {
            __builtin_memset(target + to, 0, BLOCK);
            for (int64_t at = 0; at < known; at += piece) {
                __builtin_memcpy(target + to + at * width, source + from + (done + at) * along.stride * width,
                                 piece * width);
            }
        });
    }
}

inline void fill_blocks(Call call, Typed dst, int64_t repeats, int64_t blocks, int64_t gap, const void* value) {
    bool is_l1 = dst.memory() == Memory::L1;
    if (!is_l1 && (IS_950 || (dst.memory() != Memory::L0A && dst.memory() != Memory::L0B))) {
        stop(call.at, "dma", "%s cannot write to %s on this chip", call.name, name_of(dst.memory()));
    }
    call.within("repeatTimes", repeats, 0, 32767), call.within("blockNum", blocks, 0, 32767),
        call.within("dstGap", gap, 0, 32767);
    int64_t unit = is_l1 ? BLOCK : FRACTAL;
    Rows rows = Rows(blocks * unit).times(repeats, 0, (blocks + gap) * unit);
    if (rows.is_empty()) return;
    Step step(call.at, call.name, "fill", is_l1 ? PIPE_MTE2 : PIPE_MTE1);
    uint8_t* target = dst.written(step, "dst", rows.target(dst.dtype.bytes), unit);
    rows.each([&](int64_t, int64_t to) { spread(target + to, rows.bytes, value, dst.dtype.bytes); });
}

template <typename T>
Call loading(Site at, const char* name) {
    Call call = copying<T>(at, name);
    if (sizeof(T) > 4) stop(at, "instruction", "%s does not take %s on this chip", name, dtype_of<T>.name);
    if (width_in_bits<T> == 4) unsupported(at, "the cube's calls on int4b_t");
    return call;
}

}  // namespace tilecore

namespace AscendC {

template <typename T, bool enableSmallC0 = false>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params, TILECORE_SITE) {
    if (enableSmallC0) tilecore::unsupported(at, "enableSmallC0");
    load_as_nz(tilecore::loading<T>(at, "DataCopy"), dst, src.pointer, params, false);
}

template <typename T, bool enableSmallC0 = false, typename Params,
          typename = std::enable_if_t<std::is_same_v<Params, Dn2NzParams>>>  // a bare list is an Nd2NzParams
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& params, TILECORE_SITE) {
    tilecore::Call{at, "Dn2NzParams"}.only_on_950();
    if (enableSmallC0) tilecore::unsupported(at, "enableSmallC0");
    load_as_nz(tilecore::loading<T>(at, "DataCopy"), dst, src.pointer, __builtin_bit_cast(Nd2NzFields, params), true);
}

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& params, TILECORE_SITE) {
    tilecore::Call call = tilecore::loading<T>(at, "LoadData");
    move_of(call, params, sizeof(T)).run(call, dst, src);
}

template <typename T>
void LoadData(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const LoadData2DParams& params, TILECORE_SITE) {
    tilecore::Call call = tilecore::loading<T>(at, "LoadData");
    move_of(call, params, sizeof(T)).run(call, dst, src.pointer);
}

template <typename T, typename Params, typename = std::enable_if_t<std::is_same_v<Params, LoadData2DParamsV2>>>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const Params& params, TILECORE_SITE) {
    tilecore::Call call = tilecore::loading<T>(at, "LoadData");
    move_of(call, params, sizeof(T)).run(call, dst, src);
}

template <typename T, typename Params, typename = std::enable_if_t<std::is_same_v<Params, LoadData2DParamsV2>>>
void LoadData(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& params, TILECORE_SITE) {
    tilecore::Call call = tilecore::loading<T>(at, "LoadData");
    move_of(call, params, sizeof(T)).run(call, dst, src.pointer);
}

template <typename T, typename U>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2<U>& params,
              TILECORE_SITE) {
    tilecore::Call call = tilecore::loading<T>(at, "LoadData");
    move_of(call, params, tilecore::memory_of(dst.place)).run(call, dst, src);
}

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& params, TILECORE_SITE) {
    auto [start, repeats, stride, gap, fractal_gap, mode] = params;
    transpose_squares(tilecore::loading<T>(at, "LoadDataWithTranspose"), dst, src,
                      {start, repeats, stride, gap, fractal_gap, 0, mode},
                      tilecore::FRACTAL * (sizeof(T) == 2 ? 1 : 2));
}

template <typename T, typename Params, typename = std::enable_if_t<std::is_same_v<Params, LoadData2dTransposeParamsV2>>>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const Params& params, TILECORE_SITE) {
    tilecore::Call{at, "LoadData2dTransposeParamsV2"}.only_on_950();
    if (sizeof(T) == 4) tilecore::unsupported(at, "LoadData2dTransposeParamsV2 on 32-bit types");
    transpose_squares(tilecore::loading<T>(at, "LoadDataWithTranspose"), dst, src, params, tilecore::FRACTAL);
}

template <typename T>
void Fill(const LocalTensor<T>& dst, const InitConstValueParams<std::common_type_t<T>>& params, TILECORE_SITE) {
    tilecore::Call call = {at, "Fill"};
    call.takes(tilecore::dtype_of<T>, sizeof(T) == 2 || sizeof(T) == 4);
    fill_blocks(call, dst, params.repeatTimes, params.blockNum, params.dstGap, &params.initValue);
}

// Its earlier name.
template <typename T>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<std::common_type_t<T>>& params,
                    TILECORE_SITE) {
    Fill(dst, params, at);
}

// The one copy that converts: a narrow bias on its way to the bias table.
template <typename T, typename U, typename = std::enable_if_t<!std::is_same_v<T, U>>>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& params, TILECORE_SITE) {
    using namespace tilecore;
    Call call = {at, "DataCopy between two types"};
    Memory from = memory_of(src.place), to = memory_of(dst.place);
    if (from != Memory::L1 || to != Memory::BIAS) call.no_path(name_of(from), name_of(to));
    call.takes(dtype_of<T>, is_one_of<T, float>);
    call.takes(dtype_of<U>, is_one_of<U, half> || (IS_950 && is_one_of<U, bfloat16_t>));
    if constexpr (is_one_of<T, float> && is_one_of<U, half, bfloat16_t>) {
        Rows narrow = block_rows(call, params, to), wide = narrow;
        if (narrow.is_empty()) return;
        wide.bytes *= 2;
        if (wide.depth) wide.loops[0].to += narrow.bytes;
        Step step(at, "DataCopy", "copy", PIPE_MTE1);
        T* target = step.writes("dst", dst, wide.target(sizeof(T)), 2 * BLOCK);
        const U* source = step.reads("src", src, narrow.source(sizeof(U)));
        wide.each([&](int64_t from, int64_t to) {
            for (int64_t at = 0; at < narrow.bytes / 2; ++at) target[to / 4 + at] = source[from / 2 + at];
        });
    }
}

}  // namespace AscendC
