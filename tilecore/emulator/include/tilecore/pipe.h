// TPipe, its buffers and its queues. A queue call is a flag, which is logged like the kernel's own.
#pragma once

#include "sync.h"

namespace AscendC {
class TPipe;
}

namespace tilecore {

// One copy of a queue's buffer.
struct Slot {
    Local place;
    bool is_free = true;
    int queue = -1;  // the one that holds it now, by that queue's first slot
    int64_t turn = 0;  // in that queue
    int kind = -1, id = 0;  // of the flag that was set for it and is not awaited yet
};

struct Pipe {
    static constexpr int MOST_SLOTS = 256;
    AscendC::TPipe* current = nullptr;
    Slot slots[MOST_SLOTS];
    int64_t cursors[MOST_SLOTS] = {};  // the copy that each queue tries first
    int used = 0;
    int64_t turns = 0;
};

// The event from the pipe that fills a buffer to the one that uses it, if there is one.
constexpr int forward_event(AscendC::TPosition source, AscendC::TPosition target) {
    using P = AscendC::TPosition;
    Memory from = memory_at(source), to = memory_at(target);
    if (source == P::VECCALC || target == P::VECCALC) return -1;
    if (source == P::GM) return event(PIPE_MTE2, to == Memory::UB ? PIPE_V : to == Memory::L1 ? PIPE_MTE1 : PIPE_M);
    if (to == Memory::L0C || from == Memory::L0C) return event(PIPE_M, PIPE_FIX);
    if (target == P::GM) return event(PIPE_V, PIPE_MTE3);
    if (to == Memory::FIXPIPE) return -1;
    if (from == Memory::L1) return event(PIPE_MTE1, PIPE_M);
    return to == Memory::L1 ? event(PIPE_MTE3, PIPE_MTE1) : event(PIPE_MTE2, PIPE_MTE3);
}

constexpr int reversed(int kind) { return kind < 0 ? kind : kind % 8 * 8 + kind / 8; }

constexpr AscendC::TPosition filled_from(AscendC::TPosition position) {
    using P = AscendC::TPosition;
    Memory memory = memory_at(position);
    if (position == P::VECOUT || position == P::VECCALC) return position;
    return memory == Memory::UB || memory == Memory::L1 ? P::GM : P::A1;
}

// Where a pipe, or a pool that is cut from it, puts its next buffer.
struct Arena {
    int64_t next[int(Memory::COUNT)] = {};
    int64_t end = INT64_MAX;

    Local cut(Site at, Memory memory, int64_t bytes, int copy = 0, int copies = 1) {
        int64_t& address = next[int(memory)];
        Local place = allocate(at, memory, address, align_up(bytes, BLOCK), copy, copies);
        if ((address += place.bytes) > end) {
            fault(at, "capacity", "the buffer ends %ld bytes past its TBufPool", long(address - end));
        }
        return place;
    }
};

class Queue {
public:
    void init(Site at, Arena& arena, Memory memory, int64_t copies, int64_t bytes) {
        Pipe& pipe = state<Pipe>();
        if (copies < 1 || pipe.used + copies > Pipe::MOST_SLOTS) {
            stop(at, "capacity", "InitBuffer asks for %ld copies, after %d others", long(copies), pipe.used);
        }
        first = pipe.used, count = copies;
        pipe.cursors[first] = 0;
        for (int copy = 0; copy < count; ++copy) {
            pipe.slots[pipe.used++] = Slot{arena.cut(at, memory, bytes, copy, count)};
        }
    }

    Local alloc(Site at) {
        Pipe& pipe = ready(at, "AllocTensor");
        for (int tried = 0; tried < count; ++tried) {
            Slot& slot = pipe.slots[first + pipe.cursors[first]++ % count];
            if (slot.is_free) {
                slot.is_free = false;
                await(at, slot);
                return slot.place;
            }
        }
        stop(at, "sync", "AllocTensor waits for ever: FreeTensor has returned none of the queue's %d buffers", count);
    }

    bool enqueue(Site at, const Local& place, int kind, int depth) {
        Pipe& pipe = ready(at, "EnQue");
        if (depth && queued() >= depth) stop(at, "sync", "EnQue finds its queue full, at a depth of %d", depth);
        Slot& slot = slot_of(at, "EnQue", place);
        slot.queue = first, slot.turn = pipe.turns++;
        raise(at, slot, kind);
        return true;
    }

    Local dequeue(Site at) {
        Pipe& pipe = ready(at, "DeQue");
        Slot* oldest = nullptr;
        for (Slot* slot = pipe.slots; slot < pipe.slots + pipe.used; ++slot) {
            if (slot->queue == first && (!oldest || slot->turn < oldest->turn)) oldest = slot;
        }
        if (!oldest) stop(at, "sync", "DeQue waits for ever: nothing was put in its queue by EnQue");
        oldest->queue = -1;
        await(at, *oldest);
        return oldest->place;
    }

    void free(Site at, const Local& place, int kind) {
        Slot& slot = slot_of(at, "FreeTensor", place);
        if (slot.is_free) return fault(at, "sync", "FreeTensor frees a buffer that is free already");
        slot.is_free = true;
        raise(at, slot, kind);
    }

    int32_t queued() const { return slots_where([&](const Slot& slot, int) { return slot.queue == first; }); }

    int32_t idle() const {
        return slots_where([&](const Slot& slot, int at) { return slot.is_free && at >= first && at < first + count; });
    }

    void release_events(Site at) const { release_events(at, first, first + count); }

    static void release_events(Site at, int from, int to) {
        for (int number = from; number < to; ++number) {
            Slot& slot = state<Pipe>().slots[number];
            if (slot.is_free) await(at, slot);
        }
    }

private:
    int first = -1, count = 0;

    template <typename Test>
    static int32_t slots_where(Test test) {
        Pipe& pipe = state<Pipe>();
        int32_t found = 0;
        for (int at = 0; at < pipe.used; ++at) found += test(pipe.slots[at], at);
        return found;
    }

    Pipe& ready(Site at, const char* call) const {
        if (first < 0) stop(at, "capacity", "%s uses a queue that has had no InitBuffer", call);
        return state<Pipe>();
    }

    static Slot& slot_of(Site at, const char* call, const Local& place) {
        Pipe& pipe = state<Pipe>();
        for (int number = 0; number < pipe.used; ++number) {
            if (pipe.slots[number].place.buffer == place.buffer) return pipe.slots[number];
        }
        stop(at, "sync", "%s gets a tensor that AllocTensor did not give", call);
    }

    static void raise(Site at, Slot& slot, int kind) {
        if (kind < 0) return;
        slot.kind = kind, slot.id = take_id(at, kind);
        signal(at, "set", pipe_t(kind / 8), pipe_t(kind % 8), 0, slot.place.buffer);
    }

    static void await(Site at, Slot& slot) {
        if (slot.kind < 0) return;
        signal(at, "wait", pipe_t(slot.kind / 8), pipe_t(slot.kind % 8), 0, slot.place.buffer);
        release_id(slot.kind, slot.id);
        slot.kind = -1;
    }
};

}  // namespace tilecore

namespace AscendC {

// What a queue's `mask` may point to. Its sizes only repeat those of InitBuffer.
struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

template <TPosition source, TPosition target, int32_t depth, auto mask = 0>
class TQueBind {
public:
    static constexpr auto MEMORY = tilecore::memory_at(target == TPosition::GM ? source : target);
    tilecore::Queue queue;

    template <typename T>
    LocalTensor<T> AllocTensor(TILECORE_SITE) { return LocalTensor<T>(queue.alloc(at)); }
    template <typename T>
    void AllocTensor(LocalTensor<T>& tensor, TILECORE_SITE) { tensor = AllocTensor<T>(at); }

    template <typename T>
    bool EnQue(const LocalTensor<T>& tensor, TILECORE_SITE) { return EnQue<source, target>(tensor, at); }
    template <TPosition from, TPosition to, typename T>
    bool EnQue(const LocalTensor<T>& tensor, TILECORE_SITE) {
        return queue.enqueue(at, tensor.place, tilecore::forward_event(from, to), depth);
    }

    template <typename T>
    LocalTensor<T> DeQue(TILECORE_SITE) { return LocalTensor<T>(queue.dequeue(at)); }
    template <TPosition from, TPosition to, typename T>
    LocalTensor<T> DeQue(TILECORE_SITE) { return DeQue<T>(at); }
    template <typename T>
    void DeQue(LocalTensor<T>& tensor, TILECORE_SITE) { tensor = DeQue<T>(at); }

    template <typename T>
    void FreeTensor(const LocalTensor<T>& tensor, TILECORE_SITE) {
        queue.free(at, tensor.place, tilecore::reversed(tilecore::forward_event(source, target)));
    }

    void FreeAllEvent(TILECORE_SITE) { queue.release_events(at); }
    bool HasTensorInQue() const { return queue.queued(); }
    int32_t GetTensorCountInQue() const { return queue.queued(); }
    bool VacantInQue() const { return queue.queued() < depth; }
    bool HasIdleBuffer() const { return queue.idle(); }
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<tilecore::filled_from(position),
                             position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

template <TPosition position = TPosition::VECCALC>
class TBuf {
public:
    tilecore::Local place;

    template <typename T>
    LocalTensor<T> Get() const { return LocalTensor<T>(place); }
    template <typename T>
    LocalTensor<T> Get(uint32_t count, TILECORE_SITE) const { return GetWithOffset<T>(count, 0, at); }
    template <typename T>
    LocalTensor<T> AllocTensor() const { return Get<T>(); }
    template <typename T>
    void FreeTensor(const LocalTensor<T>&) const {}

    template <typename T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset, TILECORE_SITE) const {
        int64_t bytes = int64_t(count) * sizeof(T);
        if (offset % tilecore::BLOCK) {
            tilecore::fault(at, "alignment", "GetWithOffset starts at byte %u, which is no multiple of 32", offset);
        }
        if (offset + bytes > place.bytes) {
            tilecore::fault(at, "bounds", "asks for bytes [%u, %ld) of a TBuf that has %ld", offset,
                            long(offset + bytes), long(place.bytes));
        }
        return LocalTensor<T>({place.buffer, place.address + offset, bytes});
    }
};

}  // namespace AscendC

namespace tilecore {

// What TPipe and TBufPool share.
class Buffers {
public:
    Arena arena;

    template <AscendC::TPosition source, AscendC::TPosition target, int32_t depth, auto mask>
    bool InitBuffer(AscendC::TQueBind<source, target, depth, mask>& que, uint8_t copies, uint32_t bytes,
                    TILECORE_SITE) {
        que.queue.init(at, arena, que.MEMORY, copies, bytes);
        return counted(at, copies);
    }

    template <AscendC::TPosition position>
    bool InitBuffer(AscendC::TBuf<position>& buffer, uint32_t bytes, TILECORE_SITE) {
        buffer.place = arena.cut(at, memory_at(position), bytes);
        return counted(at, 1);
    }

    template <typename Pool>
    bool InitBufPool(Pool& pool, uint32_t bytes) {
        int64_t& next = arena.next[int(Pool::MEMORY)];
        pool.place(next, align_up(bytes, BLOCK));
        next = pool.arena.end;
        return true;
    }

    template <typename Pool, typename Shared>
    bool InitBufPool(Pool& pool, uint32_t bytes, Shared& shared) {
        pool.place(shared.start, align_up(bytes, BLOCK));
        return true;
    }

protected:
    int buffers = 0;

private:
    bool counted(Site at, int more) {
        if ((buffers += more) > launch.max_buffers) {
            fault(at, "capacity", "this is buffer %d, but a TPipe has %d", buffers, launch.max_buffers);
        }
        return true;
    }
};

}  // namespace tilecore

namespace AscendC {

class TPipe : public tilecore::Buffers {
public:
    TPipe(TILECORE_SITE) : made(at) { Init(at); }
    TPipe(const TPipe&) = delete;
    ~TPipe() { Destroy(made); }

    void Init(TILECORE_SITE) {
        TPipe*& current = tilecore::state<tilecore::Pipe>().current;
        if (current && current != this) {
            tilecore::fault(at, "capacity", "makes a second TPipe, whose buffers would lie over those of the first");
        }
        current = this;
        tilecore::reset_registers();
        // The vendor's TPipe keeps ids 0 to 2 of M_MTE1 for its Matmul.
        tilecore::state<tilecore::Events>().taken[uint8_t(HardEvent::M_MTE1)] |= 0b111;
    }

    void Reset(TILECORE_SITE) {
        tilecore::Pipe& pipe = tilecore::state<tilecore::Pipe>();
        tilecore::Queue::release_events(at, 0, pipe.used);
        tilecore::free_buffers();
        pipe.used = buffers = 0, arena = {};
    }

    void Destroy(TILECORE_SITE) {
        if (tilecore::state<tilecore::Pipe>().current != this) return;
        Reset(at);
        pipe_barrier(PIPE_ALL, at);
        tilecore::state<tilecore::Pipe>().current = nullptr;
    }

    TEventID FetchEventID(HardEvent kind, TILECORE_SITE) { return tilecore::lowest_free_id(at, uint8_t(kind)); }
    template <HardEvent kind>
    TEventID FetchEventID(TILECORE_SITE) { return FetchEventID(kind, at); }
    template <HardEvent kind>
    TEventID AllocEventID(TILECORE_SITE) { return tilecore::take_id(at, uint8_t(kind)); }
    template <HardEvent kind>
    void ReleaseEventID(TEventID id) { tilecore::release_id(uint8_t(kind), id); }

private:
    tilecore::Site made;
};

template <TPosition position, uint32_t mostBuffers = 4>
class TBufPool : public tilecore::Buffers {
public:
    static constexpr auto MEMORY = tilecore::memory_at(position);
    int64_t start = 0;

    void place(int64_t address, int64_t bytes) { arena.next[int(MEMORY)] = start = address, arena.end = address + bytes; }

    void Reset(TILECORE_SITE) {
        tilecore::Queue::release_events(at, 0, tilecore::state<tilecore::Pipe>().used);
        arena.next[int(MEMORY)] = start, buffers = 0;
    }
};

inline void InitSocState() {
    tilecore::reset_registers();
    tilecore::state<tilecore::Events>().is_static = !tilecore::state<tilecore::Pipe>().current;
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr(TILECORE_SITE) {
    AscendC::TPipe* pipe = tilecore::state<tilecore::Pipe>().current;
    if (!pipe) tilecore::stop(at, "sync", "GetTPipePtr is null: the kernel has no TPipe now");
    return pipe;
}

namespace AscendC {
using ::GetTPipePtr;
}
