// Calls that move elements by offsets or by a pattern: Gather, Scatter, Gatherb and GatherMask.
#pragma once

#include "mask.h"

namespace AscendC {

struct GatherRepeatFields {
    int64_t dstBlkStride = 1, dstRepStride = 8;
};
using GatherRepeatParams = tilecore::Params<GatherRepeatFields, 2>;

struct GatherMaskFields {
    int64_t src0BlockStride = 1, repeatTimes = 0, src0RepeatStride = 8, src1RepeatStride = 8;
};
using GatherMaskParams = tilecore::Params<GatherMaskFields, 4>;

enum class GatherMaskMode : uint8_t { VERSION_V1, VERSION_V2 };
constexpr GatherMaskMode defaultGatherMaskMode = GatherMaskMode::VERSION_V2;

}  // namespace AscendC

namespace tilecore::simd {

constexpr Instruction GATHER = {"Gather", "", WORDS, X8 | X64, MOVES, "take"};
constexpr Instruction SCATTER = {"Scatter", "", NONE, WORDS | X8 | X64, MOVES, "take"};
constexpr Instruction GATHERB = {"Gatherb", "", U16 | U32, WORDS | X8 | X64, MOVES, "take"};
constexpr Instruction GATHER_MASK = {"GatherMask", "", WORDS, X8, MOVES, "copy"};

// The side of a Gather or a Scatter that offsets address, in units of `bytes`.
class Table {
public:
    Table(const Call& call, const Operand& operand, int bytes) : call(call), operand(operand), bytes(bytes) {}

    // It may not lie in `other`, which ends at `other_end`.
    void admit(uint32_t offset, const Operand& other, int64_t other_end) {
        least = min(least, offset), most = max(most, offset);
        int64_t address = operand.place.address + offset;
        if (offset % bytes) {
            fault(call.at, "alignment", "an offset of %s gives byte %u of %s, which is no multiple of %d", call.name,
                  offset, operand.role, bytes);
        }
        if (address >= other.place.address && address < other_end) {
            check_apart(call, other.role, other.place, other_end - other.place.address, operand.role,
                        moved(operand.place, offset), bytes);
        }
    }

    // The log has the range from the least offset to the greatest.
    uint8_t* declare(Step& step, bool is_written) const {
        if (call.on_950 && bytes <= 2) check_range(call, "an offset", most, 0, (bytes << 16) - 1);
        step.operand(operand.role, operand.place, operand.dtype, 0, BLOCK, is_written);
        int64_t count = ceil_div(int64_t(most) - least + bytes, operand.dtype.bytes);
        return step.operand(operand.role, moved(operand.place, least), operand.dtype, count, 1, is_written) - least;
    }

private:
    const Call& call;
    const Operand& operand;
    int bytes;
    uint32_t least = UINT32_MAX, most = 0;
};

inline void move_by_offsets(const Call& call, const Form& form, const Operand& dense, const Operand& spread,
                            const Local& offsets_place, uint32_t base, bool scatters) {
    Lanes lanes = lanes_of(call, form, dense.bits);
    if (!lanes.repeats) return;
    Operand listed = {scatters ? "dstOffset" : "srcOffset", offsets_place, dtype_of<uint32_t>, 32};
    Step step = call.step();
    uint8_t* start = declare(step, call, lanes, dense, !scatters);
    auto* offsets = reinterpret_cast<const uint32_t*>(declare(step, call, lanes, listed, false));
    if (!scatters) check_overlap(call, lanes, dense, listed);
    int width = dense.dtype.bytes;
    int64_t dense_end = dense.end_address(lanes);
    Table table(call, spread, width);
    lanes.each([&](int64_t repeat, int lane) {
        table.admit(base + offsets[repeat * lanes.per_repeat + lane], dense, dense_end);
    });
    uint8_t* far = table.declare(step, scatters);
    Seen seen;
    lanes.each([&](int64_t repeat, int lane) {
        uint32_t offset = base + offsets[repeat * lanes.per_repeat + lane];
        uint8_t* near = start + dense.offset(lanes, repeat, lane);
        if (!scatters) return copy_element(near, far + offset, width);
        if (!seen.add(offset)) fault(call.at, "instruction", "Scatter writes byte %u of dst twice", offset);
        copy_element(far + offset, near, width);
    });
}

template <typename T>
void move_by_offsets(const Instruction& instruction, Site at, const Form& form, const LocalTensor<T>& dst,
                     const LocalTensor<T>& src, const Local& offsets, uint32_t base) {
    Call call = call_of(instruction, at);
    check_type(call, type_of<T>, form.is_count || sizeof(T) == 8);
    if (instruction.both)
        move_by_offsets(call, form, lanes_in("dst", dst, form.dst), lanes_in("src", src), offsets, base, false);
    else move_by_offsets(call, form, lanes_in("src", src, form.src0), lanes_in("dst", dst), offsets, base, true);
}

inline void gather_blocks(const Call& call, const Operand& dst, const Operand& src, const LocalTensor<uint32_t>& listed,
                          int64_t repeats) {
    int per_block = BLOCK / dst.dtype.bytes;
    Lanes lanes = counted(checked_count(call, "repeatTime", repeats, MOST_REPEATS) * 8 * per_block, 8 * per_block);
    if (!lanes.repeats) return;
    Step step = call.step();
    uint8_t* to = declare(step, call, lanes, dst, true);
    const uint32_t* offsets = step.reads("offset", listed, 8 * repeats);
    check_apart(call, "dst", dst.place, dst.end_address(lanes) - dst.place.address, "offset", listed.place,
                32 * repeats);
    Table table(call, src, BLOCK);
    for (int64_t block = 0; block < 8 * repeats; ++block) table.admit(offsets[block], dst, dst.end_address(lanes));
    const uint8_t* from = table.declare(step, false);
    for (int64_t block = 0; block < 8 * repeats; ++block) {
        __builtin_memmove(to + dst.offset(lanes, block / 8, block % 8 * per_block), from + offsets[block], BLOCK);
    }
}

// `pattern` is a tensor of bits, or a byte of them that serves all lanes. Gives the count of those kept.
inline uint64_t gather_by_pattern(const Call& call, const Operand& dst, Operand src, Operand pattern, bool is_counter,
                                  int64_t count, const AscendC::GatherMaskParams& given) {
    state<VectorState>().reset_mask();
    int64_t repeats = checked_count(call, "repeatTimes", given.repeatTimes, 65535), kept = 0;
    count = is_counter ? checked_count(call, "mask", count, INT32_MAX) : REPEAT_BITS / src.bits;
    Lanes lanes = counted(count, REPEAT_BITS / src.bits).in_every_repeat(repeats);
    if (!lanes.repeats) return 0;
    src.strides = {given.src0BlockStride, given.src0RepeatStride, 255},
    pattern.strides = {1, given.src1RepeatStride, 1, 255};
    Step step = call.step();
    const uint8_t *from = declare(step, call, lanes, src, false), *bits = declare(step, call, lanes, pattern, false);
    auto keeps = [&](int64_t repeat, int lane) {
        return bits[pattern.kind == Operand::VALUE ? 0 : pattern.offset(lanes, repeat, lane)] >> lane % 8 & 1;
    };
    lanes.each([&](int64_t repeat, int lane) { kept += keeps(repeat, lane); });
    int width = dst.dtype.bytes;
    uint8_t* to = step.operand("dst", dst.place, dst.dtype, kept, BLOCK, true);
    // It may pack its source toward the front.
    if (dst.place.address > src.place.address) {
        check_apart(call, "dst", dst.place, kept * width, "src0", src.place,
                    src.end_address(lanes) - src.place.address);
    }
    int64_t done = 0;
    lanes.each([&](int64_t repeat, int lane) {
        if (keeps(repeat, lane) && done < kept)
            copy_element(to + width * done++, from + src.offset(lanes, repeat, lane), width);
    });
    return kept;
}

}  // namespace tilecore::simd

namespace AscendC {

// `repStride` is that of the side that has no offsets.
#define TILECORE_BY_OFFSETS(Name, INSTRUCTION, MOST_STRIDE)                                                           \
    template <typename T>                                                                                             \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offset,              \
              uint32_t baseAddr, int64_t count, TILECORE_SITE) {                                                      \
        move_by_offsets(tilecore::simd::INSTRUCTION, at, TILECORE_BY_COUNT, dst, src, offset.place, baseAddr);        \
    }                                                                                                                 \
    template <typename T>                                                                                             \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offset,              \
              uint32_t baseAddr, tilecore::simd::Mask mask, int64_t repeatTime, int64_t repStride, TILECORE_SITE) {   \
        tilecore::simd::Strides strides = {1, repStride, 1, MOST_STRIDE};                                             \
        move_by_offsets(tilecore::simd::INSTRUCTION, at, {false, true, mask, repeatTime, strides, strides}, dst, src, \
                        offset.place, baseAddr);                                                                      \
    }
TILECORE_BY_OFFSETS(Gather, GATHER, 65535)
TILECORE_BY_OFFSETS(Scatter, SCATTER, 255)
#undef TILECORE_BY_OFFSETS

    template <typename T>
    void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offset,
                 int64_t repeatTime, const GatherRepeatParams& repeatParams, TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of(GATHERB, at);
    check_type(call, type_of<T>);
    Strides strides = {repeatParams.dstBlkStride ? repeatParams.dstBlkStride : 1, repeatParams.dstRepStride, 255, 255};
    gather_blocks(call, lanes_in("dst", dst, strides), lanes_in("src", src), offset, repeatTime);
}

template <typename T, typename U, GatherMaskMode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<U>& src1Pattern,
                bool reduceMode, int64_t mask, const GatherMaskParams& gatherMaskParams, uint64_t& rsvdCnt,
                TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of(GATHER_MASK, at);
    check_type(call, type_of<T>);
    if (!std::is_same_v<U, Unsigned<T>>) {
        tilecore::fault(at, "instruction", "GatherMask of %s takes a pattern of %s, not %s", name_of(type_of<T>),
                        name_of(type_of<Unsigned<T>>), name_of(type_of<U>));
    }
    rsvdCnt = gather_by_pattern(call, lanes_in("dst", dst), lanes_in("src0", src0),
                                bits_in("src1Pattern", src1Pattern.place), reduceMode, mask, gatherMaskParams);
}

template <typename T, GatherMaskMode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, int64_t src1Pattern, bool reduceMode,
                int64_t mask, const GatherMaskParams& gatherMaskParams, uint64_t& rsvdCnt, TILECORE_SITE) {
    using namespace tilecore::simd;
    constexpr uint8_t PATTERNS[] = {0, 0x55, 0xAA, 0x11, 0x22, 0x44, 0x88, 0xFF};
    Call call = call_of(GATHER_MASK, at);
    check_type(call, type_of<T>), check_range(call, "src1Pattern", src1Pattern, 1, 7);
    rsvdCnt = gather_by_pattern(call, lanes_in("dst", dst), lanes_in("src0", src0),
                                scalar<uint8_t>("src1Pattern", PATTERNS[src1Pattern & 7]), reduceMode, mask,
                                gatherMaskParams);
}

}  // namespace AscendC
