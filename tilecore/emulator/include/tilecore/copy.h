// DataCopy and DataCopyPad: rows that keep their layout and their type.
#pragma once

#include "dma.h"

namespace AscendC {

// In blocks for DataCopy. DataCopyPad takes it too, in the units of DataCopyExtParams.
struct DataCopyParams {
    uint16_t blockCount, blockLen;
    union {
        uint16_t srcGap, srcStride;
    };
    union {
        uint16_t dstGap, dstStride;
    };

    constexpr DataCopyParams() : DataCopyParams(1, 0, 0, 0) {}
    constexpr DataCopyParams(uint16_t count, uint16_t length, uint16_t srcGap, uint16_t dstGap)
        : blockCount(count), blockLen(length), srcGap(srcGap), dstGap(dstGap) {}
};

struct DataCopyExtParams {
    using Gap = std::conditional_t<tilecore::IS_950, int64_t, uint32_t>;
    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    Gap srcStride = 0, dstStride = 0;
    uint32_t rsv = 0;

    DataCopyExtParams() = default;
    constexpr DataCopyExtParams(uint16_t count, uint32_t bytes, Gap srcStride, Gap dstStride, uint32_t rsv)
        : blockCount(count), blockLen(bytes), srcStride(srcStride), dstStride(dstStride), rsv(rsv) {}
};

template <typename T>
struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue = {};

    DataCopyPadExtParams() = default;
    constexpr DataCopyPadExtParams(bool isPad, uint8_t left, uint8_t right, T value)
        : isPad(isPad), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

// Its value is the bits of an element.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

enum class PaddingMode : uint8_t { Normal, Compact };
enum class DataCopyMVType : uint8_t { UB_TO_OUT, OUT_TO_UB };

struct LoopModeFields {
    uint32_t loop1Size = 0, loop2Size = 0;
    uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0;
};
using LoopModeParams = tilecore::Params<LoopModeFields, 2>;

}  // namespace AscendC

namespace tilecore {

constexpr int64_t MOST_ROWS = 4095, MOST_U16 = 65535, MOST_U21 = (1 << 21) - 1, MOST_U40 = (int64_t(1) << 40) - 1;

struct CopyRegisters : Registers {
    AscendC::LoopModeParams loops[2] = {{1, 1}, {1, 1}};  // by DataCopyMVType
    bool has_pad_value = false;
    uint64_t pad_value = 0;
};

struct Padding {
    bool has_value;
    int left, right;  // in elements
    uint64_t value;
};

template <typename T>
uint64_t raw_bits(const T& value) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T) < 8 ? sizeof(T) : 8);
    return bits;
}

// The call, once its type is known to be one that the chip copies.
template <typename T>
Call copying(Site at, const char* name) {
    Call call = {at, name};
    call.takes(dtype_of<T>, IS_950 || !is_one_of<T, bool, tilecore::complex32, tilecore::complex64, fp8_e4m3fn_t, fp8_e5m2_t>);
    return call;
}

// The 950's loop mode repeats every copy between GM and UB.
inline Rows looped(Rows rows, Memory memory, AscendC::DataCopyMVType way) {
    if (!IS_950 || memory != Memory::UB) return rows;
    const AscendC::LoopModeParams& mode = state<CopyRegisters>().loops[int(way)];
    rows.times(mode.loop1Size, mode.loop1SrcStride, mode.loop1DstStride);
    return rows.times(mode.loop2Size, mode.loop2SrcStride, mode.loop2DstStride);
}

inline Rows whole_blocks(int64_t bytes) { return bytes / BLOCK * BLOCK; }

// The cube's two tables have larger blocks, and the Fixpipe buffer's gaps go from start to start.
inline Rows block_rows(Call call, const AscendC::DataCopyParams& params, Memory target = Memory::UB) {
    call.within("blockCount", params.blockCount, 0, MOST_ROWS);
    if (IS_950 && target == Memory::BIAS) call.multiple("blockLen", params.blockLen, 2);
    int64_t unit = BLOCK * (target == Memory::FIXPIPE ? 4 : target == Memory::BIAS ? 2 : 1);
    if (IS_950 && unit > BLOCK) unit /= 2;
    int64_t bytes = params.blockLen * unit, skipped = target == Memory::FIXPIPE ? 0 : bytes;
    return Rows(bytes).times(params.blockCount, skipped + params.srcGap * BLOCK, skipped + params.dstGap * unit);
}

inline void check_element_start(Call call, const void* global, int width) {
    if (int64_t off = reinterpret_cast<uintptr_t>(global) % width) {
        fault(call.at, "alignment", "%s starts %ld bytes into an element of %d in GM", call.name, long(off), width);
    }
}

inline void load_blocks(Call call, Typed dst, const void* src, const Rows& rows) {
    check_element_start(call, src, dst.dtype.bytes);
    load(call, dst, src, looped(rows, dst.memory(), AscendC::DataCopyMVType::OUT_TO_UB));
}

inline void store_blocks(Call call, const void* dst, Typed src, const Rows& rows) {
    check_element_start(call, dst, src.dtype.bytes);
    store(call, dst, src, looped(rows, src.memory(), AscendC::DataCopyMVType::UB_TO_OUT));
}

inline void move_blocks(Call call, Typed dst, Typed src, const Rows& rows) {
    Memory from = src.memory(), to = dst.memory();
    if (from == Memory::UB && to == Memory::UB) return move(call, PIPE_V, dst, src, rows);
    if (from == Memory::UB && to == Memory::L1) {
        if (!IS_950) unsupported(call.at, "DataCopy from UB to L1, which goes through Matmul");
        return move(call, PIPE_MTE3, dst, src, rows);
    }
    if (from != Memory::L1 || (to != Memory::BIAS && to != Memory::FIXPIPE)) call.no_path(name_of(from), name_of(to));
    bool is_bias = to == Memory::BIAS;
    Call{call.at, name_of(to)}.takes(dst.dtype, dst.dtype.bytes == (is_bias ? 4 : 8));
    move(call, is_bias ? PIPE_MTE1 : PIPE_FIX, dst, src, rows, is_bias ? 2 * BLOCK : 4 * BLOCK);
}

// Whether there is something to copy, and the gaps are fit to follow.
inline bool check_rows(Call call, const AscendC::DataCopyExtParams& params, int width, bool is_load, bool is_compact) {
    if (!params.blockCount || !params.blockLen) return false;
    if (is_compact) Call{call.at, "PaddingMode::Compact"}.only_on_950();
    call.within("blockCount", params.blockCount, 0, MOST_ROWS);
    call.within("blockLen", params.blockLen, 0, MOST_U21);
    call.multiple("blockLen", params.blockLen, width);
    if (!IS_950 || params.blockCount == 1) return true;
    int64_t least = is_load ? -int64_t(params.blockLen) : 0, local = is_compact ? INT64_MAX : MOST_U16;
    return call.within("srcStride", params.srcStride, least, is_load ? MOST_U40 : local) &&
           call.within("dstStride", params.dstStride, 0, is_load ? local : MOST_U40);
}

// The documents promise a value only where some pad is above 0. Every other spare byte is undefined.
inline void load_padded(Call call, Typed dst, const void* src, const AscendC::DataCopyExtParams& params, Padding pad,
                        bool is_compact) {
    int width = dst.dtype.bytes;
    if (dst.memory() != Memory::UB && !(IS_950 && dst.memory() == Memory::L1)) {
        call.no_path("GM", name_of(dst.memory()));
    }
    if (!check_rows(call, params, width, true, is_compact)) return;
    call.within("leftPadding", pad.left, 0, BLOCK / width), call.within("rightPadding", pad.right, 0, BLOCK / width);
    bool is_padded = pad.left || pad.right;
    if (width == 8 && pad.has_value && is_padded && pad.value) {
        fault(call.at, "dma", "paddingValue of %s must be 0 for %s", call.name, dst.dtype.name);
    }
    if (!pad.has_value) {
        pad.has_value = state<CopyRegisters>().has_pad_value, pad.value = state<CopyRegisters>().pad_value;
    }

    int64_t count = params.blockCount, bytes = params.blockLen, left = is_compact ? 0 : pad.left * width;
    int64_t end = is_compact ? count * bytes : left + bytes;  // of the data in a padded row
    int64_t padded = align_up(is_compact ? end : end + pad.right * width, BLOCK);
    int64_t pitch = is_compact ? bytes : padded + params.dstStride * BLOCK;
    constexpr auto WAY = AscendC::DataCopyMVType::OUT_TO_UB;
    Rows data = looped(Rows(bytes).times(count, bytes + params.srcStride, pitch), dst.memory(), WAY);
    Rows whole = looped(Rows(padded).times(is_compact ? 1 : count, 0, pitch), dst.memory(), WAY);
    if (data.is_empty()) return;

    Step step(call.at, call.name, "load", PIPE_MTE2);
    uint8_t* target = dst.written(step, "dst", whole.target(width));
    data.copy(target + left, step.transfers(Mode::READ, src, 1, data.source(1)));
    if (padded == end - left) return;
    whole.each([&](int64_t, int64_t to) {
        if (!is_padded || !pad.has_value) return spoil(target + to, left), spoil(target + to + end, padded - end);
        spread(target + to, left, &pad.value, width), spread(target + to + end, padded - end, &pad.value, width);
    });
}

inline void store_exact(Call call, const void* dst, Typed src, const AscendC::DataCopyExtParams& params,
                        bool is_compact) {
    if (src.memory() != Memory::UB) call.no_path(name_of(src.memory()), "GM");
    if (!check_rows(call, params, src.dtype.bytes, false, is_compact)) return;
    int64_t bytes = params.blockLen, pitch = is_compact ? bytes : align_up(bytes, BLOCK) + params.srcStride * BLOCK;
    Rows rows = Rows(bytes).times(params.blockCount, pitch, bytes + params.dstStride);
    store(call, dst, src, looped(rows, Memory::UB, AscendC::DataCopyMVType::UB_TO_OUT));
}

inline AscendC::DataCopyExtParams widened(const AscendC::DataCopyParams& params) {
    return {params.blockCount, params.blockLen, params.srcGap, params.dstGap, 0};
}

template <typename T>
Padding padding_of(const AscendC::DataCopyPadExtParams<T>& pad) {
    return {pad.isPad, pad.leftPadding, pad.rightPadding, raw_bits(pad.paddingValue)};
}

}  // namespace tilecore

namespace AscendC {

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, uint32_t count, TILECORE_SITE) {
    load_blocks(tilecore::copying<T>(at, "DataCopy"), dst, src.pointer, tilecore::whole_blocks(count * sizeof(T)));
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, TILECORE_SITE) {
    store_blocks(tilecore::copying<T>(at, "DataCopy"), dst.pointer, src, tilecore::whole_blocks(count * sizeof(T)));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, TILECORE_SITE) {
    move_blocks(tilecore::copying<T>(at, "DataCopy"), dst, src, tilecore::whole_blocks(count * sizeof(T)));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params, TILECORE_SITE) {
    tilecore::Call call = tilecore::copying<T>(at, "DataCopy");
    load_blocks(call, dst, src.pointer, block_rows(call, params));
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params, TILECORE_SITE) {
    tilecore::Call call = tilecore::copying<T>(at, "DataCopy");
    store_blocks(call, dst.pointer, src, block_rows(call, params));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params, TILECORE_SITE) {
    tilecore::Call call = tilecore::copying<T>(at, "DataCopy");
    move_blocks(call, dst, src, block_rows(call, params, tilecore::memory_of(dst.place)));
}

template <typename T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<std::common_type_t<T>>& pad, TILECORE_SITE) {
    load_padded(tilecore::copying<T>(at, "DataCopyPad"), dst, src.pointer, params, tilecore::padding_of(pad),
                mode == PaddingMode::Compact);
}

template <typename T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params,
                 const DataCopyPadParams& pad, TILECORE_SITE) {
    load_padded(tilecore::copying<T>(at, "DataCopyPad"), dst, src.pointer, tilecore::widened(params),
                tilecore::padding_of(pad), mode == PaddingMode::Compact);
}

template <typename T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params,
                 TILECORE_SITE) {
    store_exact(tilecore::copying<T>(at, "DataCopyPad"), dst.pointer, src, params, mode == PaddingMode::Compact);
}

template <typename T, PaddingMode mode = PaddingMode::Normal>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params, TILECORE_SITE) {
    DataCopyPad<T, mode>(dst, src, tilecore::widened(params), at);
}

template <typename T, TPosition = TPosition::MAX>
void SetPadValue(T value) {
    auto& registers = tilecore::state<tilecore::CopyRegisters>();
    registers.has_pad_value = true, registers.pad_value = tilecore::raw_bits(value);
}

inline void SetLoopModePara(const LoopModeParams& params, DataCopyMVType way, TILECORE_SITE) {
    using namespace tilecore;
    Call call = {at, "SetLoopModePara"};
    call.only_on_950();
    auto check = [&](const char* field, int64_t stride, bool is_local) {
        if (is_local) call.multiple(field, stride, BLOCK, "alignment");
        return call.within(field, stride, 0, is_local ? MOST_U21 : MOST_U40);
    };
    bool is_load = way == DataCopyMVType::OUT_TO_UB;
    if (call.within("loop1Size", params.loop1Size, 0, MOST_U21) &&
        call.within("loop2Size", params.loop2Size, 0, MOST_U21) &&
        check("loop1SrcStride", params.loop1SrcStride, !is_load) &&
        check("loop1DstStride", params.loop1DstStride, is_load) &&
        check("loop2SrcStride", params.loop2SrcStride, !is_load) &&
        check("loop2DstStride", params.loop2DstStride, is_load)) {
        state<CopyRegisters>().loops[int(way)] = params;
    }
}

inline void ResetLoopModePara(DataCopyMVType way) {
    tilecore::state<tilecore::CopyRegisters>().loops[int(way)] = {1, 1};
}

}  // namespace AscendC
