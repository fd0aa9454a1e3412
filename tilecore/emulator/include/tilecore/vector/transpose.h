// Calls that change a layout: Transpose, TransDataTo5HD, Interleave and DeInterleave.
#pragma once

#include "mask.h"

namespace AscendC {

constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

struct TransDataTo5HDFields {
    bool dstHighHalf = false, srcHighHalf = false;
    int64_t repeatTimes = 1, dstRepStride = 0, srcRepStride = 0;
};
using TransDataTo5HDParams = tilecore::Params<TransDataTo5HDFields, 5>;

enum class TransposeType : uint8_t {
    TRANSPOSE_TYPE_NONE,
    TRANSPOSE_ND2ND_B16 = 10,
    TRANSPOSE_NCHW2NHWC,
    TRANSPOSE_NHWC2NCHW
};

struct TransposeFields {
    int64_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};
using TransposeParamsExt = tilecore::Params<TransposeFields, 5>;

}  // namespace AscendC

namespace tilecore::simd {

constexpr Instruction TRANSPOSE = {"Transpose", "", X16 | F16, NONE, MOVES, "copy"};
constexpr Instruction TRANSPOSE_IMAGES = {"Transpose", "", X8 | X16 | X32 | FLOATS, FP8 | BF16, MOVES, "copy"};
constexpr Instruction TRANS_DATA = {"TransDataTo5HD", "", X8 | X16 | X32 | FLOATS, BF16, MOVES, "copy"};

inline void transpose_square(const Call& call, const Local& dst, const Local& src, Dtype dtype) {
    Step step = call.step();
    auto* to = reinterpret_cast<uint16_t*>(step.operand("dst", dst, dtype, 256, BLOCK, true));
    uint16_t from[256];
    __builtin_memcpy(from, step.operand("src", src, dtype, 256, BLOCK, false), sizeof from);
    if (dst.address != src.address) check_apart(call, "dst", dst, sizeof from, "src", src, sizeof from);
    for (int at = 0; at < 256; ++at) to[at] = from[at % 16 * 16 + at / 16];
}

inline void transpose_images(const Call& call, const Local& dst, const Local& src, const Local& tmp, Dtype dtype,
                             const AscendC::TransposeParamsExt& given) {
    int64_t plane = given.hSize * given.wSize, count = given.nSize * given.cSize * plane, width = dtype.bytes;
    check_range(call, "nSize", given.nSize, 0, 65535), check_range(call, "cSize", given.cSize, 0, 4095);
    check_range(call, "hSize * wSize", plane, 0, 4095);
    if (plane * width % BLOCK)
        fault(call.at, "alignment", "hSize * wSize of Transpose is %ld bytes, which is no multiple of 32",
              long(plane * width));
    if (count <= 0) return;
    Step step = call.step();
    uint8_t* to = step.operand("dst", dst, dtype, count, BLOCK, true);
    const uint8_t* from = step.operand("src", src, dtype, count, BLOCK, false);
    check_apart(call, "dst", dst, count * width, "src", src, count * width);
    bool to_nhwc = given.transposeType == AscendC::TransposeType::TRANSPOSE_NCHW2NHWC;
    use_scratch(step, call, "sharedTmpBuffer", tmp,
                (to_nhwc ? given.cSize + 2 : 2 * given.cSize + 1) * (width == 1 ? 32 : 16) * BLOCK);
    int64_t rows = to_nhwc ? given.cSize : plane, columns = to_nhwc ? plane : given.cSize;
    for (int64_t at = 0; at < count; ++at) {
        int64_t within = at % (rows * columns);
        copy_element(to + (at - within + within % columns * rows + within / columns) * width, from + at * width, width);
    }
}

// Two halves of `count` elements each, to or from one sequence in which they alternate. That is two tensors too, or
// else one.
inline void interleave(const Call& call, Dtype dtype, std::initializer_list<Local> halves,
                       std::initializer_list<Local> mixed, int64_t count, bool mixes) {
    if (count % 2) fault(call.at, "instruction", "count of %s is %ld, which is odd", call.name, long(count));
    if (!checked_count(call, "count", count, INT32_MAX)) return;
    int64_t half_count = count * mixed.size() / 2, width = dtype.bytes;
    Step step = call.step();
    uint8_t *apart[2], *together[2];
    for (size_t at = 0; at < 2; ++at) {
        apart[at] = step.operand(mixes ? "src" : "dst", halves.begin()[at], dtype, half_count, BLOCK, !mixes);
        if (at < mixed.size())
            together[at] = step.operand(mixes ? "dst" : "src", mixed.begin()[at], dtype, count, BLOCK, mixes);
        for (Local other : mixed)
            check_apart(call, "dst", halves.begin()[at], half_count * width, "src", other, count * width);
    }
    for (int64_t at = 0; at < 2 * half_count; ++at) {
        uint8_t *single = apart[at % 2] + at / 2 * width, *paired = together[at / count] + at % count * width;
        mixes ? copy_element(paired, single, width) : copy_element(single, paired, width);
    }
}

template <typename T>
Call interleaving(const char* name, Site at) {
    Call call = call_of({name, "", NONE, WORDS | X8 | X64, MOVES, "copy"}, at);
    return check_type(call, type_of<T>), call;
}

// The 16 blocks of one side of TransDataTo5HD.
struct BlockList {
    Local blocks[16];

    // Equally spaced blocks are one operand of the log. An 8-bit call touches half of each.
    void declare(Step& step, const char* role, Dtype dtype, int64_t repeats, int64_t stride, bool high_half,
                 bool is_written) {
        int64_t spacing = blocks[1].address - blocks[0].address, width = dtype.bytes;
        bool is_even = spacing >= 0 && spacing % BLOCK == 0;
        for (int at = 0; at < 16; ++at)
            is_even &= blocks[at].buffer == blocks[0].buffer && blocks[at].address == blocks[0].address + at * spacing;
        for (int at = 0; at < 16; ++at) {
            blocks[at] = moved(blocks[at], (repeats == 1) * stride * BLOCK);  // a single repeat starts one stride on
            Shape shape = {{repeats, stride * BLOCK / width},
                           {is_even ? 16 : 1, is_even * spacing / width},
                           {min(BLOCK / width, 16), 1}};
            if (is_even && at) continue;
            step.operand(role, blocks[at], dtype, 0, BLOCK, is_written);
            step.operand(role, moved(blocks[at], width == 1 && high_half ? 16 : 0), dtype, shape, 1, is_written);
        }
    }
};

inline void trans_data(const Call& call, Dtype dtype, BlockList& dst, BlockList& src,
                       const AscendC::TransDataTo5HDParams& given) {
    bool fits = check_range(call, "repeatTimes", given.repeatTimes, 0, MOST_REPEATS);
    fits &= check_range(call, "dstRepStride", given.dstRepStride, 0, 65535) &
            check_range(call, "srcRepStride", given.srcRepStride, 0, 65535);
    if (!fits || !given.repeatTimes) return;
    Step step = call.step();
    dst.declare(step, "dstList", dtype, given.repeatTimes, given.dstRepStride, given.dstHighHalf, true);
    src.declare(step, "srcList", dtype, given.repeatTimes, given.srcRepStride, given.srcHighHalf, false);
    int width = dtype.bytes, columns = width == 4 ? 8 : 16;
    int to_half = width == 1 && given.dstHighHalf ? 16 : 0, from_half = width == 1 && given.srcHighHalf ? 16 : 0;
    uint8_t *ub = pointer_to({}), rows[16][BLOCK];
    Seen written;
    for (int64_t repeat = 0; repeat < given.repeatTimes; ++repeat) {
        for (int row = 0; row < 16; ++row) {
            int64_t address = src.blocks[row].address + repeat * given.srcRepStride * BLOCK;
            if (written.has(address)) {
                fault(call.at, "instruction",
                      "dstList and srcList of TransDataTo5HD overlap: repeat %ld reads byte %ld of UB, which an "
                      "earlier one wrote",
                      long(repeat), long(address));
            }
            __builtin_memcpy(rows[row], ub + address, BLOCK);
        }
        for (int block = 0; block < 16; ++block) {
            int64_t address = dst.blocks[block].address + repeat * given.dstRepStride * BLOCK;
            written.add(address);
            for (int lane = 0, at = block * columns; lane < columns; ++lane, ++at) {
                copy_element(ub + address + to_half + lane * width, rows[at % 16] + from_half + at / 16 * width, width);
            }
        }
    }
}

// An entry of a list is a tensor, or its address.
template <typename T, typename Entry>
void trans_data(Site at, const Entry* dst, const Entry* src, const AscendC::TransDataTo5HDParams& given) {
    Call call = call_of(TRANS_DATA, at);
    check_type(call, type_of<T>);
    BlockList to, from;
    for (int block = 0; block < 16; ++block) {
        if constexpr (is_tensor<Entry>) to.blocks[block] = dst[block].place, from.blocks[block] = src[block].place;
        else to.blocks[block] = place_of(at, dst[block]), from.blocks[block] = place_of(at, src[block]);
    }
    trans_data(call, dtype_of<T>, to, from, given);
}

}  // namespace tilecore::simd

namespace AscendC {

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of(TRANSPOSE, at);
    check_type(call, type_of<T>);
    transpose_square(call, dst.place, src.place, tilecore::dtype_of<T>);
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& sharedTmpBuffer,
               const TransposeParamsExt& transposeParams, TILECORE_SITE) {
    using namespace tilecore::simd;
    if (transposeParams.transposeType == TransposeType::TRANSPOSE_TYPE_NONE) return;
    bool is_square = transposeParams.transposeType == TransposeType::TRANSPOSE_ND2ND_B16;
    Call call = call_of(is_square ? Instruction{"Transpose", "", U16, X16 | F16, MOVES, "copy"} : TRANSPOSE_IMAGES, at);
    check_type(call, type_of<T>);
    if (!is_square)
        return transpose_images(call, dst.place, src.place, sharedTmpBuffer.place, tilecore::dtype_of<T>,
                                transposeParams);
    check_range(call, "hSize", transposeParams.hSize, 16, 16),
        check_range(call, "wSize", transposeParams.wSize, 16, 16);
    transpose_square(call, dst.place, src.place, tilecore::dtype_of<T>);
}

template <typename T>
void Interleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src0,
                const LocalTensor<T>& src1, int64_t count, TILECORE_SITE) {
    interleave(tilecore::simd::interleaving<T>("Interleave", at), tilecore::dtype_of<T>, {src0.place, src1.place},
               {dst0.place, dst1.place}, count, true);
}

template <typename T>
void DeInterleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src0,
                  const LocalTensor<T>& src1, int64_t count, TILECORE_SITE) {
    interleave(tilecore::simd::interleaving<T>("DeInterleave", at), tilecore::dtype_of<T>, {dst0.place, dst1.place},
               {src0.place, src1.place}, count, false);
}

template <typename T>
void DeInterleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src, int64_t srcCount,
                  TILECORE_SITE) {
    interleave(tilecore::simd::interleaving<T>("DeInterleave", at), tilecore::dtype_of<T>, {dst0.place, dst1.place},
               {src.place}, srcCount, false);
}

template <typename T>
void TransDataTo5HD(const uint64_t* dstList, const uint64_t* srcList, const TransDataTo5HDParams& nchwconvParams,
                    TILECORE_SITE) {
    tilecore::simd::trans_data<T>(at, dstList, srcList, nchwconvParams);
}

template <typename T>
void TransDataTo5HD(const LocalTensor<T>* dstList, const LocalTensor<T>* srcList,
                    const TransDataTo5HDParams& nchwconvParams, TILECORE_SITE) {
    tilecore::simd::trans_data<T>(at, dstList, srcList, nchwconvParams);
}

template <typename T>
void TransDataTo5HD(const LocalTensor<uint64_t>& dst, const LocalTensor<uint64_t>& src,
                    const TransDataTo5HDParams& nchwconvParams, TILECORE_SITE) {
    const uint64_t *to, *from;
    {
        tilecore::Step step(at, "TransDataTo5HD", "read", PIPE_V);
        to = step.reads("dst", dst, 16), from = step.reads("src", src, 16);
    }
    tilecore::simd::trans_data<T>(at, to, from, nchwconvParams);
}

}  // namespace AscendC
