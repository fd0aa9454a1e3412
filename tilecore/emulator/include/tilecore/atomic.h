// Stores that combine with what GM holds, and the fill that prepares GM for them.
#pragma once

#include "dma.h"

namespace tilecore {

template <typename T>
void combine(Atomic::Kind kind, uint8_t* target, const uint8_t* source, int64_t bytes) {
    auto* to = reinterpret_cast<T*>(target);
    auto* from = reinterpret_cast<const T*>(source);
    for (int64_t at = 0; at < bytes / int64_t(sizeof(T)); ++at) {
        if (kind == Atomic::ADD) to[at] = to[at] + from[at];
        else if (from[at] != from[at] || (kind == Atomic::MAX ? from[at] > to[at] : from[at] < to[at])) {
            to[at] = from[at];
        }
    }
}

template <typename T>
void set_atomic(Call call, Atomic::Kind kind) {
    call.takes(dtype_of<T>, is_one_of<T, int8_t, int16_t, int32_t, half, bfloat16_t, float>);
    Atomic& atomic = state<Atomic>();
    atomic.kind = kind, atomic.combine = combine<std::conditional_t<std::is_convertible_v<T, float>, T, uint8_t>>;
}

// The value passes through free UB, so what uses that UB next must wait for MTE3.
inline void fill_global(Call call, void* start, int64_t bytes, const void* value, Dtype dtype) {
    constexpr int64_t MOST_STAGED = 255 * 256;
    if (!bytes) return;
    if (allocated(Memory::UB)) caution(call.at, "capacity", "%s is documented only before InitBuffer", call.name);
    Typed stage = {free_ub(call.at), dtype};
    int64_t piece = min(min(bytes, MOST_STAGED), stage.place.bytes);
    if (!piece) return fault(call.at, "capacity", "%s needs free UB, and the buffers have left none", call.name);
    {
        Step step(call.at, call.name, "fill", PIPE_V);
        spread(stage.written(step, "the scratch", piece / dtype.bytes), piece, value, dtype.bytes);
    }
    int id = lowest_free_id(call.at, event(PIPE_V, PIPE_MTE3));
    signal(call.at, "set", PIPE_V, PIPE_MTE3, id), signal(call.at, "wait", PIPE_V, PIPE_MTE3, id);
    for (int64_t done = 0; done < bytes; done += piece) {
        store(call, static_cast<uint8_t*>(start) + done, stage, min(piece, bytes - done));
    }
}

template <typename T>
void fill_global(Call call, const AscendC::GlobalTensor<T>& dst, uint64_t count, T value) {
    call.takes(dtype_of<T>, is_one_of<T, int16_t, uint16_t, int32_t, uint32_t, half, float> ||
                                (IS_950 && is_one_of<T, int8_t, uint8_t, int64_t, uint64_t, bfloat16_t>));
    fill_global(call, dst.pointer, count * sizeof(T), &value, dtype_of<T>);
}

}  // namespace tilecore

namespace AscendC {

template <typename T>
void SetAtomicAdd(TILECORE_SITE) { tilecore::set_atomic<T>({at, "SetAtomicAdd"}, tilecore::Atomic::ADD); }
template <typename T>
void SetAtomicMax(TILECORE_SITE) { tilecore::set_atomic<T>({at, "SetAtomicMax"}, tilecore::Atomic::MAX); }
template <typename T>
void SetAtomicMin(TILECORE_SITE) { tilecore::set_atomic<T>({at, "SetAtomicMin"}, tilecore::Atomic::MIN); }
template <typename T>
void SetAtomicType(TILECORE_SITE) {
    tilecore::set_atomic<T>({at, "SetAtomicType"}, tilecore::state<tilecore::Atomic>().kind);
}
inline void DisableDmaAtomic() { tilecore::state<tilecore::Atomic>().kind = tilecore::Atomic::NONE; }
inline void SetAtomicNone() { DisableDmaAtomic(); }

template <typename T>
void Fill(const GlobalTensor<T>& dst, uint64_t count, T value, TILECORE_SITE) {
    tilecore::fill_global({at, "Fill"}, dst, count, value);
}

// Its earlier names.
template <typename T>
void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, T value, TILECORE_SITE) {
    tilecore::fill_global({at, "InitGlobalMemory"}, dst, count, value);
}

template <typename T>
void InitOutput(const GlobalTensor<T>& dst, uint32_t count, T value = T(), TILECORE_SITE) {
    tilecore::fill_global({at, "InitOutput"}, dst, count, value);
}

}  // namespace AscendC
