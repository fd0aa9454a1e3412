// Flags, barriers and locks. They only write steps: the hazard checker judges them from the log.
#pragma once

#include "tensor.h"

namespace tilecore {

constexpr uint8_t event(pipe_t source, pipe_t target) { return source * 8 + target; }

// The block's event ids that are in use, and whether it places its buffers itself.
struct Events {
    uint64_t taken[64] = {};
    uint32_t mutexes = 0;
    bool is_static = false;
};

inline int lowest_free_id(Site at, uint8_t kind) {
    int id = __builtin_ctzll(~state<Events>().taken[kind]);
    if (id >= launch.event_ids) {
        stop(at, "sync", "all %d ids of this event are taken: each queue buffer holds one until FreeAllEvent",
             launch.event_ids);
    }
    return id;
}

inline int take_id(Site at, uint8_t kind) {
    int id = lowest_free_id(at, kind);
    state<Events>().taken[kind] |= uint64_t(1) << id;
    return id;
}

inline void release_id(uint8_t kind, int id) { state<Events>().taken[kind] &= ~(uint64_t(1) << (id & 63)); }

inline void flag(Site at, const char* action, uint8_t kind, int id) {
    constexpr int STATIC_IDS = 6;
    if (state<Events>().is_static && id >= STATIC_IDS) {
        fault(at, "sync", "uses event id %d, but a kernel with static tensors has ids 0 to %d", id, STATIC_IDS - 1);
    }
    if (kind / 8 != kind % 8) return signal(at, action, pipe_t(kind / 8), pipe_t(kind % 8), id);
    caution(at, "sync", "an event from a pipe to itself is not documented; it counts here as PipeBarrier");
    if (*action == 'w') signal(at, "pipe_barrier", pipe_t(kind / 8), pipe_t(kind / 8), 0);
}

inline void lock(Site at, const char* action, pipe_t pipe, int id) {
    constexpr int MUTEXES = 28;
    if (!IS_950) fault(at, "instruction", "this chip has no Mutex");
    if (id >= MUTEXES) fault(at, "sync", "uses mutex %d, but a kernel has 0 to %d", id, MUTEXES - 1);
    signal(at, action, pipe, pipe, id);
}

}  // namespace tilecore

inline void pipe_barrier(pipe_t pipe, TILECORE_SITE) {
    if (pipe == PIPE_S) return tilecore::fault(at, "instruction", "PipeBarrier does not take PIPE_S");
    tilecore::signal(at, "pipe_barrier", pipe == PIPE_ALL ? PIPE_S : pipe, pipe, 0);
}

inline void set_flag(pipe_t source, pipe_t target, int id, TILECORE_SITE) {
    tilecore::flag(at, "set", tilecore::event(source, target), id);
}

inline void wait_flag(pipe_t source, pipe_t target, int id, TILECORE_SITE) {
    tilecore::flag(at, "wait", tilecore::event(source, target), id);
}

namespace AscendC {

inline void Barrier() {}  // it holds back only the compiler

#define TILECORE_BOTH_WAYS(A, B) \
    A##_##B = tilecore::event(PIPE_##A, PIPE_##B), B##_##A = tilecore::event(PIPE_##B, PIPE_##A)
enum class HardEvent : uint8_t {
    TILECORE_BOTH_WAYS(MTE2, V), TILECORE_BOTH_WAYS(MTE3, V), TILECORE_BOTH_WAYS(MTE2, MTE3),
    TILECORE_BOTH_WAYS(S, V), TILECORE_BOTH_WAYS(S, MTE2), TILECORE_BOTH_WAYS(S, MTE3),
    TILECORE_BOTH_WAYS(MTE2, MTE1), TILECORE_BOTH_WAYS(MTE1, M), TILECORE_BOTH_WAYS(M, FIX),
    TILECORE_BOTH_WAYS(MTE3, MTE1), TILECORE_BOTH_WAYS(MTE1, V), TILECORE_BOTH_WAYS(M, V),
    TILECORE_BOTH_WAYS(MTE2, M), TILECORE_BOTH_WAYS(MTE2, FIX), TILECORE_BOTH_WAYS(MTE3, FIX),
    TILECORE_BOTH_WAYS(MTE1, FIX), TILECORE_BOTH_WAYS(FIX, S), TILECORE_BOTH_WAYS(M, S),
    V_V = tilecore::event(PIPE_V, PIPE_V), FIX_FIX = tilecore::event(PIPE_FIX, PIPE_FIX), MAX = 63,
};
#undef TILECORE_BOTH_WAYS

using TEventID = int8_t;
using MutexID = uint8_t;

template <HardEvent kind>
void SetFlag(int32_t id, TILECORE_SITE) { tilecore::flag(at, "set", uint8_t(kind), id); }

template <HardEvent kind>
void WaitFlag(int32_t id, TILECORE_SITE) { tilecore::flag(at, "wait", uint8_t(kind), id); }

template <pipe_t pipe>
void PipeBarrier(TILECORE_SITE) { pipe_barrier(pipe, at); }

template <pipe_t source, pipe_t target>
struct TQueSync {
    void SetFlag(TEventID id, TILECORE_SITE) { set_flag(source, target, id, at); }
    void WaitFlag(TEventID id, TILECORE_SITE) { wait_flag(source, target, id, at); }
};

struct Mutex {
    template <pipe_t pipe>
    static void Lock(MutexID id, TILECORE_SITE) { tilecore::lock(at, "lock", pipe, id); }
    template <pipe_t pipe>
    static void Unlock(MutexID id, TILECORE_SITE) { tilecore::lock(at, "unlock", pipe, id); }
};

inline MutexID AllocMutexID() {
    uint32_t& taken = tilecore::state<tilecore::Events>().mutexes;
    int id = __builtin_ctzll(~uint64_t(taken));
    taken |= uint64_t(1) << id;
    return id;
}

inline void ReleaseMutexID(MutexID id) { tilecore::state<tilecore::Events>().mutexes &= ~(uint64_t(1) << id); }

template <bool isAIVOnly = true>
void SyncAll(TILECORE_SITE) { tilecore::meet_all_blocks(at); }

// The software form, which counts arrivals in GM.
template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t usedCores = 0, TILECORE_SITE) {
    if (usedCores && usedCores != tilecore::launch.blocks) tilecore::unsupported(at, "SyncAll among some of the cores");
    tilecore::meet_all_blocks(at);
}

enum class MemDsbT { ALL, DDR, UB, SEQ };
template <MemDsbT>
void DataSyncBarrier() {}

}  // namespace AscendC
