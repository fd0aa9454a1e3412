// Fixpipe: the way out of L0C, with a ReLU, a cast or a quantisation, and a change of layout.
#pragma once

#include "mmad.h"

// A mode with a V has a factor for each column.
enum QuantMode_t {
    NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8,
    QF322FP8_PRE, VQF322FP8_PRE, QS322BF16_PRE, VQS322BF16_PRE, QF322F16_PRE, VQF322F16_PRE,  // the 950's
    QF322BF16_PRE, VQF322BF16_PRE, QF322F32_PRE, VQF322F32_PRE,
};

namespace AscendC {

using ::QuantMode_t;
enum class CO2Layout : uint8_t { NZ, ROW_MAJOR, COLUMN_MAJOR };

struct FixpipeConfig {
    CO2Layout format;
    bool isToUB = false;
};
inline constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ}, CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR},
                               CFG_COLUMN_MAJOR = {CO2Layout::COLUMN_MAJOR};

struct FixpipeV220Fields {
    uint32_t nSize = 0, mSize = 0, srcStride = 0, dstStride = 0;
    bool reluEn = false;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    uint32_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
    uint8_t unitFlag = 0;
    bool isChannelSplit = false;
};
using FixpipeParamsV220 = tilecore::Params<FixpipeV220Fields, 4>;

struct Nz2NdParams {
    uint32_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
};

struct Nz2DnParams {
    uint32_t dnNum = 1, srcNzMatrixStride = 0, dstDnMatrixStride = 0, srcNzC0Stride = 0;
};

template <CO2Layout format>
struct FixpipeArch3510Fields {
    uint32_t nSize = 0, mSize = 0, srcStride = 0, dstStride = 0;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    bool reluEn = false, subBlockId = false, isChannelSplit = false;
    uint8_t unitFlag = 0, dualDstCtl = 0;
    std::conditional_t<format == CO2Layout::COLUMN_MAJOR, Nz2DnParams, Nz2NdParams> params = {};
};
template <CO2Layout format = CO2Layout::ROW_MAJOR>
using FixpipeParamsArch3510 = tilecore::Params<FixpipeArch3510Fields<format>, 4>;

// Its earlier name.
template <CO2Layout format = CO2Layout::ROW_MAJOR>
using FixpipeParamsC310 = FixpipeParamsArch3510<format>;

struct DataCopyCO12DstFields {
    uint32_t nSize = 0, mSize = 0, dstStride = 0, srcStride = 0;
    QuantMode_t quantPre = NoQuant;
    uint8_t reluPre = 0;
    bool channelSplit = false, nz2ndEn = false;
    uint8_t unitFlag = 0, sid = 0;
};
using DataCopyCO12DstParams = tilecore::Params<DataCopyCO12DstFields, 8>;

}  // namespace AscendC

namespace tilecore {

// What the DataCopy form takes from registers, and Fixpipe from its arguments.
struct FixpipeRegisters : Registers {
    AscendC::Nz2NdParams matrices = {0};
    uint64_t factor = 0;
    Local factors;
};

// Every form of the call. Strides count elements.
struct Drain {
    AscendC::CO2Layout layout;
    int64_t m, n, src_across, dst_stride;
    QuantMode_t mode;
    uint64_t factor;
    bool has_relu, splits;
    int unit_flag;
    Rows::Loop matrices = {1, 0, 0};
    int64_t src_down = SIDE;
    Local factors = {};

    bool has_factor() const { return mode >= DEQF16; }
    bool has_factors() const { return has_factor() && (mode - DEQF16) % 2; }
};

template <typename To, typename From>
constexpr bool converts(QuantMode_t mode) {
    constexpr bool IS_FLOAT = is_one_of<From, float>, IS_INT = is_one_of<From, int32_t>;
    switch (mode) {
        case NoQuant: return (IS_FLOAT || IS_INT) && is_one_of<To, From>;
        case F322F16: return IS_FLOAT && is_one_of<To, half>;
        case F322BF16: return IS_FLOAT && is_one_of<To, bfloat16_t>;
        case DEQF16: case VDEQF16: return IS_INT && is_one_of<To, half>;
        case QF322B8_PRE: case VQF322B8_PRE: return IS_FLOAT && is_one_of<To, int8_t, uint8_t>;
        case REQ8: case VREQ8: return IS_INT && is_one_of<To, int8_t, uint8_t>;
        case QF322FP8_PRE: case VQF322FP8_PRE: return IS_950 && IS_FLOAT && is_one_of<To, fp8_e4m3fn_t>;
        case QS322BF16_PRE: case VQS322BF16_PRE: return IS_950 && IS_INT && is_one_of<To, bfloat16_t>;
        case QF322F16_PRE: case VQF322F16_PRE: return IS_950 && IS_FLOAT && is_one_of<To, half>;
        case QF322BF16_PRE: case VQF322BF16_PRE: return IS_950 && IS_FLOAT && is_one_of<To, bfloat16_t>;
        default: return IS_950 && IS_FLOAT && is_one_of<To, float>;
    }
}

// A factor's bits: 13-31 the top of a float, 32-35 a shift that 36 turns on, 37-45 an offset, 46 a sign.
template <typename To, typename From>
To quantised(From value, uint64_t factor) {
    if constexpr (std::is_integral_v<From>) {
        if (!IS_950 && factor >> 36 & 1) value = max(min(value >> ((factor >> 32 & 15) + 1), INT16_MAX), INT16_MIN);
    }
    float scaled = value * float_of(factor & 0xFFFFE000u);
    if constexpr (is_one_of<To, int8_t, uint8_t>) {
        int offset = int64_t(factor << 18) >> 55, least = factor >> 46 & 1 ? -128 : 0;
        int whole = scaled == scaled ? int(__builtin_rintf(max(min(scaled, 255), -256))) : 0;
        return max(min(whole + offset, least + 255), least);
    } else {
        return To(scaled);
    }
}

inline bool check_drain(Call call, const Drain& drain, Typed src, int width) {
    using Layout = AscendC::CO2Layout;
    check_memory(call, "src", src.place, Memory::L0C);
    if (!drain.m || !drain.n || !drain.matrices.size) return false;
    if (drain.layout == Layout::COLUMN_MAJOR) Call{call.at, "CFG_COLUMN_MAJOR"}.only_on_950();
    if (drain.layout == Layout::NZ) call.multiple("nSize", drain.n, drain.splits ? SIDE / 2 : SIDE);
    if (drain.splits && (drain.layout != Layout::NZ || width != 4 || drain.unit_flag)) {
        fault(call.at, "dma", "%s splits channels only for float in NZ, with no unitFlag", call.name);
    }
    if (drain.has_factors() && drain.factors.buffer < 0) {
        stop(call.at, "instruction", "quantPre of %s needs a tensor of factors", call.name);
    }
    return call.within("nSize", drain.n, 0, 4095) && call.within("srcStride", drain.src_across / SIDE, 0, MOST_U16) &&
           call.within("mSize", drain.m, 0, IS_950 || drain.layout == Layout::NZ ? MOST_U16 : 8192) &&
           call.within("dstStride", drain.dst_stride, 1, INT64_MAX) &&
           call.within("srcNzC0Stride", drain.src_down / SIDE, 1, MOST_U16);
}

// Columns [first, first + n) go to GM, or else to `local`. In NZ, a fractal there is `lanes` wide.
template <typename To, typename From>
void drain_columns(Call call, To* global, Local local, Local src, const Drain& drain, const uint64_t* factors,
                   int64_t first, int64_t n, int64_t lanes) {
    using Layout = AscendC::CO2Layout;
    Axis each = {drain.matrices.size, drain.matrices.to};
    Axis down = {drain.m, drain.dst_stride}, groups = {1, 0}, along = {n, 1};
    if (drain.layout == Layout::NZ) down.stride = lanes, groups = {n / lanes, drain.dst_stride}, along.size = lanes;
    if (drain.layout == Layout::COLUMN_MAJOR) down.stride = 1, along.stride = drain.dst_stride;
    Shape shape = along.stride > 1 ? Shape{each, along, down} : Shape{each, groups, down, along};

    Atomic atomic = global ? state<Atomic>() : Atomic{};
    Step step(call.at, call.name, global ? "store" : "copy", PIPE_FIX);
    To* target = global ? nullptr : step.writes("dst", AscendC::LocalTensor<To>(local), shape);
    src.address += first / SIDE * drain.src_across * sizeof(From);
    const From* source = step.reads(
        "src", AscendC::LocalTensor<From>(src),
        {{each.size, drain.matrices.from}, {parts(n, SIDE), drain.src_across}, {drain.m, drain.src_down}, {SIDE, 1}},
        2 * BLOCK);
    if (drain.has_factors()) step.reads("the factors", AscendC::LocalTensor<uint64_t>(drain.factors)[first], n);
    if (global) target = reinterpret_cast<To*>(step.transfers(atomic.mode(), global, sizeof(To), shape));

    for (int64_t matrix = 0; matrix < each.size; ++matrix, source += drain.matrices.from, target += each.stride) {
        for (int64_t column = 0; column < n; ++column) {
            const From* from = source + column / SIDE * drain.src_across + column % SIDE;
            To* to = target + column / along.size * groups.stride + column % along.size * along.stride;
            for (int64_t row = 0; row < drain.m; ++row, from += drain.src_down, to += down.stride) {
                From value = drain.has_relu && *from < 0 ? 0 : *from;
                To result =
                    drain.has_factor() ? quantised<To>(value, factors[first + column]) : To(value);
                atomic.put(reinterpret_cast<uint8_t*>(to), reinterpret_cast<uint8_t*>(&result), sizeof(To));
            }
        }
    }
}

template <typename To, typename From>
void drain_to(Call call, To* global, Local local, const AscendC::LocalTensor<From>& src, const Drain& drain) {
    if (!check_drain(call, drain, src, sizeof(To))) return;
    if (!converts<To, From>(drain.mode)) {
        return fault(call.at, "instruction", "quantPre of %s does not turn %s into %s on this chip", call.name,
                     dtype_of<From>.name, dtype_of<To>.name);
    }
    if constexpr (is_one_of<From, float, int32_t> && std::is_convertible_v<float, To>) {
        for (int64_t matrix = 0; matrix < drain.matrices.size; ++matrix) {
            state<UnitFlags>().pass(call, PIPE_FIX, drain.unit_flag, src[matrix * drain.matrices.from].place,
                                    {parts(drain.n, SIDE), drain.src_across * 4}, parts(drain.m, SIDE));
        }
        uint64_t factors[4096];  // they are taken first, so dst may lie over them
        auto* given = drain.has_factors() ? reinterpret_cast<uint64_t*>(pointer_to(drain.factors)) : nullptr;
        for (int64_t at = 0; at < drain.n; ++at) factors[at] = given ? given[at] : drain.factor;
        // In NZ, bytes join two fractals into one, and an odd one stays as it is.
        int64_t lanes = drain.splits ? SIDE / 2 : sizeof(To) == 1 ? 2 * SIDE : SIDE;
        int64_t odd = drain.layout == AscendC::CO2Layout::NZ && sizeof(To) == 1 ? drain.n % lanes : 0,
                even = drain.n - odd;
        if (even) drain_columns<To, From>(call, global, local, src.place, drain, factors, 0, even, lanes);
        int64_t done = even / lanes * drain.dst_stride;
        local.address += done * sizeof(To);
        if (global) global += done;
        if (odd) drain_columns<To, From>(call, global, local, src.place, drain, factors, even, odd, SIDE);
    }
}

template <typename To, typename From>
void drain_to(Call call, const AscendC::GlobalTensor<To>& dst, const AscendC::LocalTensor<From>& src,
              const Drain& drain) {
    if (!dst.pointer) stop(call.at, "bounds", "dst of %s is a GlobalTensor that has no buffer", call.name);
    if (int64_t off = reinterpret_cast<uintptr_t>(dst.pointer) % BLOCK; off && drain.layout == AscendC::CO2Layout::NZ) {
        fault(call.at, "alignment", "dst of %s starts %ld bytes into a 32-byte block; in NZ it must start on one", call.name,
              long(off));
    }
    drain_to(call, dst.pointer, {}, src, drain);
}

template <typename To, typename From>
void drain_to(Call call, const AscendC::LocalTensor<To>& dst, const AscendC::LocalTensor<From>& src,
              const Drain& drain) {
    Memory memory = memory_of(dst.place);
    if (memory != Memory::L1 && !(IS_950 && memory == Memory::UB)) call.no_path("L0C", name_of(memory));
    if (!IS_950 && (drain.layout != AscendC::CO2Layout::NZ || sizeof(To) == 4)) {
        fault(call.at, "dma", "on this chip, %s writes to L1 only in NZ, and only types of 8 or 16 bits", call.name);
    }
    drain_to(call, static_cast<To*>(nullptr), dst.place, src, drain);
}

// `unit` is the elements that srcNdStride counts.
inline Rows::Loop matrices_of(Call call, AscendC::Nz2NdParams given, int64_t unit) {
    if (given.ndNum > 1) {
        call.within("ndNum", given.ndNum, 0, MOST_U16);
        call.within("srcNdStride", given.srcNdStride, 0, unit == SIDE ? MOST_U16 : 512);
        call.within("dstNdStride", given.dstNdStride, 1, unit == SIDE ? UINT32_MAX : MOST_U16);
    }
    return {given.ndNum, given.srcNdStride * unit, given.dstNdStride};
}

inline Drain drain_of(Call call, const AscendC::FixpipeParamsV220& params, AscendC::CO2Layout layout, int width) {
    bool is_nz = layout == AscendC::CO2Layout::NZ;
    Drain drain = {layout,
                   params.mSize,
                   params.nSize,
                   params.srcStride * SIDE,
                   params.dstStride * (is_nz ? BLOCK / width : 1),
                   params.quantPre,
                   params.deqScalar,
                   params.reluEn,
                   params.isChannelSplit,
                   params.unitFlag};
    if (!is_nz) drain.matrices = matrices_of(call, {params.ndNum, params.srcNdStride, params.dstNdStride}, SIDE * SIDE);
    return drain;
}

template <AscendC::CO2Layout LAYOUT>
Drain drain_of(Call call, const AscendC::FixpipeParamsArch3510<LAYOUT>& params, AscendC::CO2Layout layout, int) {
    Call{call.at, "FixpipeParamsArch3510"}.only_on_950();
    if (layout != LAYOUT) {
        stop(call.at, "instruction", "the config of %s and its parameters name two layouts", call.name);
    }
    if (params.dualDstCtl || params.subBlockId) unsupported(call.at, "Fixpipe to a second vector core");
    Drain drain = {layout, params.mSize, params.nSize, params.srcStride * SIDE, params.dstStride,
                   params.quantPre, params.deqScalar, params.reluEn, params.isChannelSplit, params.unitFlag};
    if constexpr (LAYOUT == AscendC::CO2Layout::COLUMN_MAJOR) {
        auto [count, src_next, dst_next, src_down] = params.params;
        drain.matrices = matrices_of(call, {count, src_next, dst_next}, SIDE), drain.src_down = src_down * SIDE;
    } else if (LAYOUT == AscendC::CO2Layout::ROW_MAJOR) {
        drain.matrices = matrices_of(call, params.params, SIDE);
    }
    return drain;
}

inline Drain drain_of(Call call, const AscendC::DataCopyCO12DstParams& params, int width) {
    const FixpipeRegisters& registers = state<FixpipeRegisters>();
    AscendC::FixpipeParamsV220 same = {params.nSize,
                                       params.mSize,
                                       params.srcStride,
                                       params.dstStride,
                                       params.reluPre == 1,
                                       params.quantPre,
                                       registers.factor,
                                       1,
                                       0,
                                       0,
                                       params.unitFlag,
                                       params.channelSplit};
    call.within("reluPre", params.reluPre, 0, 1);
    Drain drain = drain_of(call, same, params.nz2ndEn ? AscendC::CO2Layout::ROW_MAJOR : AscendC::CO2Layout::NZ, width);
    if (params.nz2ndEn && !registers.matrices.ndNum) {
        fault(call.at, "dma", "nz2ndEn of DataCopy needs SetFixpipeNz2ndFlag first");
    } else if (params.nz2ndEn)
        drain.matrices = matrices_of(call, registers.matrices, IS_950 ? SIDE : SIDE * SIDE);
    drain.factors = registers.factors;
    return drain;
}

}  // namespace tilecore

namespace AscendC {

// `Tensor` is GlobalTensor or LocalTensor.
template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR, template <typename> class Tensor,
          typename Params = FixpipeParamsV220>
void Fixpipe(const Tensor<T>& dst, const LocalTensor<U>& src, const Params& params, TILECORE_SITE) {
    tilecore::Call call = {at, "Fixpipe"};
    drain_to(call, dst, src, drain_of(call, params, config.format, sizeof(T)));
}

template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR, template <typename> class Tensor,
          typename Params = FixpipeParamsV220>
void Fixpipe(const Tensor<T>& dst, const LocalTensor<U>& src, const LocalTensor<uint64_t>& factors,
             const Params& params, TILECORE_SITE) {
    tilecore::Call call = {at, "Fixpipe"};
    tilecore::check_memory(call, "cbufWorkspace", factors.place, tilecore::Memory::L1);
    tilecore::Drain drain = drain_of(call, params, config.format, sizeof(T));
    drain.factors = factors.place;
    drain_to(call, dst, src, drain);
}

template <typename T, typename U, template <typename> class Tensor>
void DataCopy(const Tensor<T>& dst, const LocalTensor<U>& src, const DataCopyCO12DstParams& params, TILECORE_SITE) {
    tilecore::Call call = {at, "DataCopy"};
    drain_to(call, dst, src, drain_of(call, params, sizeof(T)));
}

inline void SetFixpipeNz2ndFlag(uint32_t ndNum, uint32_t srcNdStride, uint32_t dstNdStride) {
    tilecore::state<tilecore::FixpipeRegisters>().matrices = {ndNum, srcNdStride, dstNdStride};
}

inline void SetFixpipePreQuantFlag(uint64_t factor) { tilecore::state<tilecore::FixpipeRegisters>().factor = factor; }

// The vendor's examples count on it to wait for the copy of the factors.
template <typename T, bool setRelu = false>
void SetFixPipeConfig(const LocalTensor<T>& factors, bool clearsUnitFlags = false, TILECORE_SITE) {
    using namespace tilecore;
    if (clearsUnitFlags) state<UnitFlags>().clear();
    if (memory_of(factors.place) != Memory::FIXPIPE) return;
    state<FixpipeRegisters>().factors = factors.place;
    pipe_barrier(PIPE_FIX, at);
}

template <typename T>
void SetFixPipeConfig(const LocalTensor<T>&, const LocalTensor<T>& factors, bool clearsUnitFlags = false,
                      TILECORE_SITE) {
    SetFixPipeConfig(factors, clearsUnitFlags, at);
}

}  // namespace AscendC
