// Calls that fill or copy lanes without reading them as numbers: Duplicate, CreateVecIndex, Brcb and Copy.
#pragma once

#include "elementwise.h"

namespace AscendC {

struct BrcbRepeatFields {
    int64_t dstBlkStride = 1, dstRepStride = 8;
};
using BrcbRepeatParams = tilecore::Params<BrcbRepeatFields, 2>;

struct CopyRepeatFields {
    int64_t dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8;
};
using CopyRepeatParams = tilecore::Params<CopyRepeatFields, 4>;

}  // namespace AscendC

namespace tilecore::simd {

constexpr Instruction DUPLICATE = {"Duplicate", "", WORDS, BOOL | X8 | FP8 | X64 | C64, MOVES, "fill"};
constexpr Instruction CREATE_VEC_INDEX = {"CreateVecIndex", "", USUAL, I8 | I64, PLAIN, "iota"};
constexpr Instruction BRCB = {"Brcb", "", WORDS, X8 | X64, MOVES, "copy"};
constexpr Instruction COPY_LANES = {"Copy", "", WORDS, X8 | FP8 | X64, MOVES, "copy"};

template <typename T, typename S>
void duplicate(Site at, const Form& form, const LocalTensor<T>& dst, const S& value) {
    Call call = call_of(DUPLICATE, at);
    check_type(call, type_of<T>, form.is_count);
    map(call, lanes_of(call, form, 8 * sizeof(T)), COPY, {lanes_in("dst", dst, form.dst), scalar<T>("src", value)});
}

template <typename T>
void count_up(Site at, const Form& form, const LocalTensor<T>& dst, T first) {
    Call call = call_of(CREATE_VEC_INDEX, at);
    check_type(call, type_of<T>, form.is_count);
    if constexpr (CREATE_VEC_INDEX.knows<T>()) {
        Lanes lanes = lanes_of(call, form, 8 * sizeof(T));
        if (!lanes.repeats) return;
        Step step = call.step();
        Operand result = lanes_in("dst", dst, form.dst);
        uint8_t* start = declare(step, call, lanes, result, true);
        lanes.each([&](int64_t repeat, int lane) {
            *reinterpret_cast<T*>(start + result.offset(lanes, repeat, lane)) =
                T(Wide<T>(first) + (repeat * lanes.per_repeat + lane));
        });
    }
}

inline void spread_to_blocks(const Call& call, const Operand& dst, const Operand& src, int64_t repeats) {
    int width = dst.dtype.bytes, per_block = BLOCK / width;
    Lanes lanes = counted(checked_count(call, "repeatTime", repeats, MOST_REPEATS) * 8 * per_block, 8 * per_block);
    if (!lanes.repeats) return;
    Step step = call.step();
    uint8_t* to = declare(step, call, lanes, dst, true);
    const uint8_t* from = step.operand("src", src.place, src.dtype, 8 * repeats, BLOCK, false);
    bool overlaps = false;
    for (int64_t block = 0; block < 8 * repeats; ++block) {
        int64_t offset = dst.offset(lanes, block / 8, block % 8 * per_block);
        overlaps = overlaps ||
                   !check_apart(call, "dst", moved(dst.place, offset), BLOCK, "src", src.place, 8 * repeats * width);
        fill(to + offset, from + block * width, width, per_block);
    }
}

inline void copy_lanes(const Call& call, const Form& form, const Operand& dst, const Operand& src) {
    Lanes lanes = lanes_of(call, form, dst.bits);
    if (lanes.is_counted && !form.is_count)
        lanes = lanes.in_every_repeat(checked_count(call, "repeatTime", form.repeats, MOST_REPEATS));
    map(call, lanes, COPY, {dst, src});
}

}  // namespace tilecore::simd

namespace AscendC {

template <typename T, typename S>
void Duplicate(const LocalTensor<T>& dst, const S& scalarValue, int64_t count, TILECORE_SITE) {
    tilecore::simd::duplicate(at, TILECORE_BY_COUNT, dst, scalarValue);
}

template <typename T, bool isSetMask = true, typename S>
void Duplicate(const LocalTensor<T>& dst, const S& scalarValue, tilecore::simd::Mask mask, int64_t repeatTime,
               int64_t dstBlockStride, int64_t dstRepeatStride, TILECORE_SITE) {
    UnaryRepeatParams repeatParams = {dstBlockStride, 1, dstRepeatStride, 8};
    tilecore::simd::duplicate(at, TILECORE_BY_REPEAT, dst, scalarValue);
}

template <typename T>
void CreateVecIndex(const LocalTensor<T>& dst, tilecore::simd::Given<T> firstValue, int64_t count, TILECORE_SITE) {
    tilecore::simd::count_up(at, TILECORE_BY_COUNT, dst, firstValue);
}

template <typename T, bool isSetMask = true>
void CreateVecIndex(const LocalTensor<T>& dst, tilecore::simd::Given<T> firstValue, tilecore::simd::Mask mask,
                    int64_t repeatTime, int64_t dstBlkStride, int64_t dstRepStride, TILECORE_SITE) {
    UnaryRepeatParams repeatParams = {dstBlkStride, 1, dstRepStride, 8};
    tilecore::simd::count_up(at, TILECORE_BY_REPEAT, dst, firstValue);
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeatTime,
          const BrcbRepeatParams& repeatParams, TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of(BRCB, at);
    check_type(call, type_of<T>);
    spread_to_blocks(call, lanes_in("dst", dst, {repeatParams.dstBlkStride, repeatParams.dstRepStride}),
                     lanes_in("src", src), repeatTime);
}

template <typename T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, TILECORE_REPEATS(Copy), TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of(COPY_LANES, at);
    check_type(call, type_of<T>);
    copy_lanes(call, {false, isSetMask, mask, repeatTime},
               lanes_in("dst", dst, {repeatParams.dstStride, repeatParams.dstRepeatSize, 65535, 4095}),
               lanes_in("src", src, {repeatParams.srcStride, repeatParams.srcRepeatSize, 65535, 4095}));
}

template <typename T, bool = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count, TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of(COPY_LANES, at);
    check_950(call, "by count"), check_type(call, type_of<T>);
    copy_lanes(call, by_count(count), lanes_in("dst", dst), lanes_in("src", src));
}

}  // namespace AscendC
