// NDDMA, the 950's load of up to five axes with a stride for each.
#pragma once

#include "copy.h"

namespace AscendC {

struct NdDmaConfig {
    static constexpr uint16_t unsetPad = 0xffff;
    bool isNearestValueMode = false;
    uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;  // for every axis, if set
    bool ascOptimize = false;
};
inline constexpr NdDmaConfig kDefaultNdDmaConfig;

// In elements. Axis 0 is the innermost.
template <uint8_t dim>
struct NdDmaLoopInfo {
    uint64_t loopSrcStride[dim] = {};
    uint32_t loopDstStride[dim] = {}, loopSize[dim] = {};
    uint8_t loopLpSize[dim] = {}, loopRpSize[dim] = {};
};

template <typename T, uint8_t dim>
struct NdDmaParams {
    NdDmaLoopInfo<dim> loopInfo;
    T constantValue;
};

using MultiCopyConfig = NdDmaConfig;
template <uint8_t dim>
using MultiCopyLoopInfo = NdDmaLoopInfo<dim>;
template <typename T, uint8_t dim>
using MultiCopyParams = NdDmaParams<T, dim>;
inline constexpr const NdDmaConfig& kDefaultMultiCopyConfig = kDefaultNdDmaConfig;

}  // namespace AscendC

namespace tilecore {

struct NdDma {
    static constexpr int MOST_RANK = 5;
    struct Loop {
        int64_t size, from, to, left, right;
    };
    int rank, width;
    bool is_nearest;
    uint64_t constant;
    Loop loops[MOST_RANK];

    void run(Call call, Typed dst, const void* src) const {
        call.only_on_950();
        if (dst.memory() != Memory::UB) call.no_path("GM", name_of(dst.memory()));
        if (!is_sound(call)) return;
        Shape read = Axes{}, written = Axes{};
        for (int axis = rank; axis--;) {
            const Loop& loop = loops[axis];
            read.axes[read.rank++] = {loop.size, loop.from};
            written.axes[written.rank++] = {loop.left + loop.size + loop.right, loop.to};
        }
        Step step(call.at, call.name, "load", PIPE_MTE2);
        uint8_t* target = dst.written(step, "dst", written);
        fill(rank - 1, target, step.transfers(Mode::READ, src, width, read));
    }

private:
    bool is_sound(Call call) const {
        constexpr int64_t MOST_U20 = (1 << 20) - 1;
        bool is_padded = false, ascends = true;
        int64_t reach = 0, last_stride = 0, clash = -1, clash_reach = 0;
        for (int axis = 0; axis < rank; ++axis) {
            auto [size, from, to, left, right] = loops[axis];
            if (!size || !call.within("loopSize", size, 0, MOST_U20)) return false;
            if (size > 1 && !call.within("loopSrcStride", from, 0, MOST_U40)) return false;
            is_padded |= left || right;
            if (left + size + right == 1) continue;
            if (!call.within("loopDstStride", to, 0, MOST_U20)) return false;
            if (clash < 0 && last_stride && to <= reach) clash = axis, clash_reach = reach;
            ascends &= to >= last_stride, last_stride = to, reach += (left + size + right - 1) * to;
        }
        if (ascends && clash >= 0) {
            fault(call.at, "dma", "loopDstStride[%ld] of %s is %ld, but the loops inside it reach element %ld",
                  long(clash), call.name, long(loops[clash].to), long(clash_reach));
        }
        if (width == 8 && is_padded && (is_nearest || constant)) {
            fault(call.at, "dma", "%s pads 64-bit elements only with the constant 0", call.name);
        }
        return true;
    }

    // A null source stands for the constant.
    void fill(int axis, uint8_t* target, const uint8_t* source) const {
        auto [size, from, to, left, right] = loops[axis];
        if (!axis && source && from == 1 && to == 1 && !left && !right) {
            return void(__builtin_memcpy(target, source, size * width));
        }
        for (int64_t at = -left; at < size + right; ++at, target += to * width) {
            int64_t nearest = at < 0 ? 0 : at < size ? at : size - 1;
            const uint8_t* inner = source && (is_nearest || nearest == at) ? source + nearest * from * width : nullptr;
            if (axis) fill(axis - 1, target, inner);
            else __builtin_memcpy(target, inner ? static_cast<const void*>(inner) : &constant, width);
        }
    }
};

}  // namespace tilecore

namespace AscendC {

template <typename T, uint8_t dim, const NdDmaConfig& config = kDefaultNdDmaConfig>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const NdDmaParams<T, dim>& params, TILECORE_SITE) {
    tilecore::Call call = {at, "DataCopy with NdDmaParams"};
    call.takes(tilecore::dtype_of<T>, !tilecore::is_one_of<T, fp8_e4m3fn_t, fp8_e5m2_t>);
    if (!call.within("dim", dim, 1, tilecore::NdDma::MOST_RANK)) return;
    tilecore::NdDma copy = {dim, sizeof(T), config.isNearestValueMode, tilecore::raw_bits(params.constantValue)};
    const NdDmaLoopInfo<dim>& info = params.loopInfo;
    for (int axis = 0; axis < dim; ++axis) {
        copy.loops[axis] = {info.loopSize[axis], int64_t(info.loopSrcStride[axis]), info.loopDstStride[axis],
                            config.loopLpSize == config.unsetPad ? info.loopLpSize[axis] : config.loopLpSize,
                            config.loopRpSize == config.unsetPad ? info.loopRpSize[axis] : config.loopRpSize};
    }
    copy.run(call, dst, src.pointer);
}

// Nothing is cached here.
inline void NdDmaDci(TILECORE_SITE) { tilecore::Call{at, "NdDmaDci"}.only_on_950(); }

}  // namespace AscendC
