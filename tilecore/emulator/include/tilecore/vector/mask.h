// What a kernel says about lanes: strides, the mask register, and the saturation switch.
#pragma once

#include "../dma.h"
#include "lanes.h"

namespace AscendC {

constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {}, FULL_MASK = ~0ull;
constexpr int32_t B16_BYTE_SIZE = 2, B16_DATA_NUM_PER_BLOCK = 16, B16_DATA_NUM_PER_REPEAT = 128, ONE_BLK_HALF_NUM = 16;
constexpr int32_t B32_BYTE_SIZE = 4, B32_DATA_NUM_PER_BLOCK = 8, B32_DATA_NUM_PER_REPEAT = 64, ONE_BLK_FLOAT_NUM = 8;
constexpr uint8_t HALF_DEFAULT_REPEAT_STRIDE = 4, ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2, BRCB_BROADCAST_NUMBER = 8;
enum class MaskMode : uint8_t { NORMAL, COUNTER };
enum class SaturationMode : uint8_t { FLOAT, CAST };

// The fields of all such structs are wider than the chip's, so that a value that does not fit is seen.
struct UnaryRepeatFields {
    int64_t dstBlkStride = 1, srcBlkStride = 1, dstRepStride = 8, srcRepStride = 8;
    bool halfBlock = false, repeatStrideMode = false, strideSizeMode = false;
    uint32_t blockNumber = 8;
};
using UnaryRepeatParams = tilecore::Params<UnaryRepeatFields, 4>;

struct BinaryRepeatFields {
    int64_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    int64_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false;
    uint32_t blockNumber = 8;
};
using BinaryRepeatParams = tilecore::Params<BinaryRepeatFields, 6>;

inline void SetMaskCount() { tilecore::state<tilecore::simd::VectorState>().is_counter = true; }
inline void SetMaskNorm() { tilecore::state<tilecore::simd::VectorState>().is_counter = false; }

template <typename T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t maskHigh, uint64_t maskLow) {
    uint64_t* mask = tilecore::state<tilecore::simd::VectorState>().mask;
    mask[0] = maskLow, mask[1] = maskHigh;
}

template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int64_t len, TILECORE_SITE) {
    using namespace tilecore::simd;
    if (mode == MaskMode::COUNTER) SetVectorMask<T>(0, len);
    else set_mask(call_of({"SetVectorMask"}, at), len, REPEAT_BITS / 8 / sizeof(T));
}

// The documents lack it, but the vendor's own operators call it.
struct AscendCUtils {
    template <typename T>
    static void SetMask(int64_t len, TILECORE_SITE) {
        tilecore::caution(at, "instruction", "AscendCUtils::SetMask is not in the documents; use SetVectorMask");
        SetVectorMask<T>(len, at);
    }
};

inline void ResetMask() { SetVectorMask<half>(FULL_MASK, FULL_MASK); }

template <int8_t startBit, int8_t endBit>
int64_t GetCtrlSpr() {
    return tilecore::state<tilecore::simd::VectorState>().control >> startBit & ((2ull << (endBit - startBit)) - 1);
}

template <int8_t startBit, int8_t endBit>
void SetCtrlSpr(int64_t value, TILECORE_SITE) {
    auto& now = tilecore::state<tilecore::simd::VectorState>();
    now.control ^= ((GetCtrlSpr<startBit, endBit>() ^ value) & ((2ull << (endBit - startBit)) - 1)) << startBit;
    if (now.control & now.INTEGERS_SATURATE) tilecore::unsupported(at, "integer arithmetic that saturates (CTRL[53])");
    if (now.control & now.CASTS_WRAP) tilecore::unsupported(at, "Cast that does not saturate (CTRL[59])");
}

template <SaturationMode mode, int8_t BIT = mode == SaturationMode::FLOAT ? 48 : 59>
void SetSaturationFlag(bool enableSat, TILECORE_SITE) { SetCtrlSpr<BIT, BIT>(!enableSat, at); }

template <SaturationMode mode, int8_t BIT = mode == SaturationMode::FLOAT ? 48 : 59>
bool GetSaturationFlag() { return !GetCtrlSpr<BIT, BIT>(); }

}  // namespace AscendC

namespace tilecore::simd {

inline Form by_repeat(bool sets_mask, Mask mask, int64_t repeats, const AscendC::UnaryRepeatParams& given) {
    return {false, sets_mask, mask, repeats,
            {given.dstBlkStride, given.dstRepStride, 65535, 255},
            {given.srcBlkStride, given.srcRepStride, 65535, 255}};
}

inline Form by_repeat(bool sets_mask, Mask mask, int64_t repeats, const AscendC::BinaryRepeatParams& given) {
    return {false, sets_mask, mask, repeats,
            {given.dstBlkStride, given.dstRepStride, 255, 255},
            {given.src0BlkStride, given.src0RepStride, 255, 255},
            {given.src1BlkStride, given.src1RepStride, 255, 255}};
}

}  // namespace tilecore::simd

// The last parameters of a repeat form, whose strides are Unary or Binary, and their Form.
#define TILECORE_REPEATS(Arity) ::tilecore::simd::Mask mask, int64_t repeatTime, const Arity##RepeatParams& repeatParams
#define TILECORE_BY_REPEAT ::tilecore::simd::by_repeat(isSetMask, mask, repeatTime, repeatParams)
#define TILECORE_BY_COUNT ::tilecore::simd::by_count(count)
