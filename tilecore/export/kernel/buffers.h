// Buffers with several copies, and the flags and barriers between the steps that use them.
//
// Before each step, a kernel tells Pipes::Order what the step writes and reads. As a TQue does, each copy of a
// buffer remembers who used it last, so the order holds under any branch and for any number of passes.
#pragma once

#include "tiles.h"

namespace staged {

using AscendC::GlobalTensor;
using AscendC::HardEvent;
using AscendC::TPosition;
using tiles::Dims;

constexpr int kPipes = 4;       // of one core
constexpr int kMostCopies = 4;  // more would bring no more overlap
constexpr int kEarlyFlags = 4;  // ids of one event that may be set and not yet awaited

// The steps that last used some memory. A pipe's steps are numbered from 1.
struct Usage {
    int writer = 0;
    int64_t written = 0;
    int64_t read[kPipes] = {};  // since it was written
};

// A tensor in GM that one block writes and then uses again.
template <typename T>
struct SharedTensor : GlobalTensor<T> {
    Usage usage;
};

// Points a tensor at `address`. Returns the address after its `size` elements.
template <typename T>
__aicore__ inline GM_ADDR Bind(GlobalTensor<T>& tensor, GM_ADDR address, int64_t size = 0)
{
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
    return address + size * sizeof(T);
}

class Buffer;

// Part of whichever copy of a buffer is the current one. `*view` is that part now.
template <typename T, int Rank>
struct View {
    Buffer* buffer;
    int64_t offset;
    Dims<Rank> shape;
    Dims<Rank> strides;

    __aicore__ inline tiles::Tile<T, Rank> operator*() const;
};

class Buffer {
public:
    // Returns the bytes that all copies take.
    template <TPosition position>
    __aicore__ inline int64_t Init(AscendC::TPipe& pipe, int64_t bytes, int64_t copies = 1)
    {
        constexpr bool inL0 = position == TPosition::A2 || position == TPosition::B2 || position == TPosition::CO1;
        // The bias table is filled from L1 in units of 64 bytes, which may widen to twice that.
        constexpr int64_t unit = inL0                        ? 512
                                 : position == TPosition::C2 ? 128
                                 : position == TPosition::A1 ? 64
                                                             : tiles::kBlockBytes;
        bytes_ = tiles::RoundUp(bytes, unit);
        copies_ = copies < kMostCopies ? copies : kMostCopies;
        if (bytes_ > 0) {
            AscendC::TBuf<position> memory;
            pipe.InitBuffer(memory, static_cast<uint32_t>(bytes_ * copies_));
            first_ = memory.template Get<uint8_t>();
        }
        return bytes_ * copies_;
    }

    template <typename T, int Rank>
    __aicore__ inline View<T, Rank> As(const Dims<Rank>& shape, const Dims<Rank>& strides, int64_t offset = 0)
    {
        return {this, offset, shape, strides};
    }

    template <typename T, int Rank>
    __aicore__ inline View<T, Rank> As(const Dims<Rank>& shape)
    {
        return {this, 0, shape, tiles::DenseStrides(shape)};
    }

    __aicore__ inline AscendC::LocalTensor<uint8_t> Current() const
    {
        AscendC::LocalTensor<uint8_t> copy = first_[static_cast<uint32_t>(copy_ * bytes_)];
        copy.SetSize(static_cast<uint32_t>(bytes_));
        return copy;
    }

private:
    template <pipe_t...>
    friend class Pipes;

    AscendC::LocalTensor<uint8_t> first_;
    int64_t bytes_ = 0;
    int64_t copies_ = 1;
    int64_t copy_ = 0;
    Usage usages_[kMostCopies];
    int64_t firstRead_[kPipes] = {};  // the lowest byte that each pipe has read since the last write
};

template <typename T, int Rank>
__aicore__ inline tiles::Tile<T, Rank> View<T, Rank>::operator*() const
{
    return tiles::View<T, Rank>(buffer->Current(), shape, strides, offset);
}

// What is left of UB after `used` bytes.
__aicore__ inline tiles::Scratch Leftover(AscendC::TPipe& pipe, int64_t used)
{
    Buffer rest;
    const int64_t left = tiles::RoundDown(tiles::Most(tiles::kUbBytes - used, 0), tiles::kBlockBytes);
    rest.Init<TPosition::VECCALC>(pipe, left);
    return {left > 0 ? rest.Current() : AscendC::LocalTensor<uint8_t>(), left};
}

enum class Mode { kWrite, kRead, kIndex };

// One operand of a step. It has a `buffer` on chip, and a `usage` in GM.
template <Mode mode>
struct Use {
    Buffer* buffer;
    Usage* usage;
    int64_t first;  // byte
    bool anew;      // the step does not add to what was there
};

template <typename T, int Rank>
__aicore__ inline Use<Mode::kWrite> Writes(const View<T, Rank>& view, bool anew = true)
{
    return {view.buffer, nullptr, view.offset * static_cast<int64_t>(sizeof(T)), anew};
}

template <typename T, int Rank>
__aicore__ inline Use<Mode::kRead> Reads(const View<T, Rank>& view)
{
    return {view.buffer, nullptr, view.offset * static_cast<int64_t>(sizeof(T)), false};
}

// The scalar pipe reads these, whichever pipe takes the step.
template <typename T, int Rank>
__aicore__ inline Use<Mode::kIndex> Indices(const View<T, Rank>& view)
{
    return {view.buffer, nullptr, view.offset * static_cast<int64_t>(sizeof(T)), false};
}

template <typename T>
__aicore__ inline Use<Mode::kWrite> Writes(SharedTensor<T>& tensor)
{
    return {nullptr, &tensor.usage, 0, false};
}

template <typename T>
__aicore__ inline Use<Mode::kRead> Reads(SharedTensor<T>& tensor)
{
    return {nullptr, &tensor.usage, 0, false};
}

// The event from one pipe to another.
template <pipe_t from, pipe_t to>
struct EventOf;

#define STAGED_EVENTS(A, B)                                   \
    template <>                                               \
    struct EventOf<PIPE_##A, PIPE_##B> {                      \
        static constexpr HardEvent kind = HardEvent::A##_##B; \
    };                                                        \
    template <>                                               \
    struct EventOf<PIPE_##B, PIPE_##A> {                      \
        static constexpr HardEvent kind = HardEvent::B##_##A; \
    };
STAGED_EVENTS(S, V)
STAGED_EVENTS(S, MTE2)
STAGED_EVENTS(S, MTE3)
STAGED_EVENTS(V, MTE2)
STAGED_EVENTS(V, MTE3)
STAGED_EVENTS(MTE2, MTE3)
STAGED_EVENTS(MTE2, MTE1)
STAGED_EVENTS(MTE2, M)
STAGED_EVENTS(MTE2, FIX)
STAGED_EVENTS(MTE1, M)
STAGED_EVENTS(MTE1, FIX)
STAGED_EVENTS(M, FIX)
#undef STAGED_EVENTS

// How far one pipe is known to have come, as another pipe sees it.
class Link {
public:
    // Makes `to` wait until `from` has finished its step `number`. `from` has been given `issued` steps.
    template <pipe_t from, pipe_t to>
    __aicore__ inline void Await(int64_t number, int64_t issued)
    {
        if constexpr (from == to) {
            // The scalar pipe keeps its order, and each tile function on V ends with a barrier.
            if constexpr (from != PIPE_S && from != PIPE_V) {
                if (done_ < number) {
                    AscendC::PipeBarrier<from>();
                    done_ = issued;
                }
            }
        } else {
            constexpr HardEvent kind = EventOf<from, to>::kind;
            while (done_ < number && waits_ < sets_) {
                AwaitOldest<kind>();
            }
            if (done_ < number) {
                tiles::SetAndWait<kind>();
                done_ = issued;
            }
        }
    }

    // Sets the flag for a later Await now, so that it will not wait for the steps in between.
    template <pipe_t from, pipe_t to>
    __aicore__ inline void Announce(int64_t number, int64_t issued)
    {
        if constexpr (from != to && from != PIPE_S && to != PIPE_S) {
            constexpr HardEvent kind = EventOf<from, to>::kind;
            if (number <= done_ || (waits_ < sets_ && number <= covered_[(sets_ - 1) % kEarlyFlags])) {
                return;
            }
            if (sets_ - waits_ == kEarlyFlags) {
                AwaitOldest<kind>();
            }
            if (sets_ < kEarlyFlags) {
                ids_[sets_] = GetTPipePtr()->AllocEventID<kind>();
            }
            AscendC::SetFlag<kind>(ids_[sets_ % kEarlyFlags]);
            covered_[sets_++ % kEarlyFlags] = issued;
        }
    }

    // Awaits the flags that are still set, and gives their ids back.
    template <pipe_t from, pipe_t to>
    __aicore__ inline void Close()
    {
        if constexpr (from != to) {
            constexpr HardEvent kind = EventOf<from, to>::kind;
            while (waits_ < sets_) {
                AwaitOldest<kind>();
            }
            for (int at = 0; at < sets_ && at < kEarlyFlags; ++at) {
                GetTPipePtr()->ReleaseEventID<kind>(ids_[at]);
            }
        }
    }

private:
    template <HardEvent kind>
    __aicore__ inline void AwaitOldest()
    {
        AscendC::WaitFlag<kind>(ids_[waits_ % kEarlyFlags]);
        done_ = covered_[waits_++ % kEarlyFlags];
    }

    int64_t done_ = 0;
    int64_t sets_ = 0;
    int64_t waits_ = 0;
    int64_t covered_[kEarlyFlags] = {};
    AscendC::TEventID ids_[kEarlyFlags] = {};
};

template <pipe_t... pipes>
class Pipes {
public:
    // Call it just before a step on `pipe`, and before `*view`: a write may turn its buffer to the next copy.
    template <pipe_t pipe, Mode... modes>
    __aicore__ inline void Order(const Use<modes>&... uses)
    {
        if constexpr (pipe == PIPE_V) {
            ReleaseLoaded(uses...);
        }
        (MayTurn<pipe>(uses, uses...), ...);
        (Await<modes == Mode::kIndex ? PIPE_S : pipe>(uses), ...);
        // The reads come first, so that a step in place counts as a write.
        ((modes == Mode::kWrite ? void() : NoteRead(Place(modes == Mode::kIndex ? PIPE_S : pipe), uses)), ...);
        ((modes == Mode::kWrite ? NoteWrite(Place(pipe), uses) : void()), ...);
    }

    // Call it last. The next kernel must find no flag set.
    __aicore__ inline void Close() { (CloseAll<pipes>(), ...); }

private:
    __aicore__ static inline constexpr int Place(pipe_t pipe)
    {
        int place = 0;
        static_cast<void>(((pipe == pipes || (++place, false)) || ...));
        return place;
    }

    template <Mode mode>
    __aicore__ static inline Usage& UsageOf(const Use<mode>& use)
    {
        return use.buffer != nullptr ? use.buffer->usages_[use.buffer->copy_] : *use.usage;
    }

    // A buffer turns when a step that does not read it writes over what another pipe has read. That is certain
    // where both begin at the same byte. To miss a turn costs time, but never a value.
    template <pipe_t pipe, Mode mode, Mode... modes>
    __aicore__ inline void MayTurn(const Use<mode>& use, const Use<modes>&... all)
    {
        if constexpr (mode == Mode::kWrite) {
            Buffer* buffer = use.buffer;
            if (!use.anew || buffer->copies_ == 1 || ((modes != Mode::kWrite && all.buffer == buffer) || ...)) {
                return;
            }
            const Usage& usage = UsageOf(use);
            if (((pipes != pipe && usage.read[Place(pipes)] > 0 && buffer->firstRead_[Place(pipes)] == use.first) ||
                 ...)) {
                (links_[Place(pipes)][Place(pipe)].template Announce<pipes, pipe>(usage.read[Place(pipes)],
                                                                                  issued_[Place(pipes)]),
                 ...);
                buffer->copy_ = buffer->copy_ + 1 == buffer->copies_ ? 0 : buffer->copy_ + 1;
            }
        }
    }

    // A buffer with one copy never turns. So once V has moved on from what was loaded there, the next load is let in.
    template <Mode... modes>
    __aicore__ inline void ReleaseLoaded(const Use<modes>&... uses)
    {
        constexpr int vector = Place(PIPE_V), loads = Place(PIPE_MTE2);
        if (loaded_ != nullptr && ((uses.buffer != loaded_) && ...)) {
            const int64_t read = loaded_->usages_[0].read[vector];
            links_[vector][loads].template Announce<PIPE_V, PIPE_MTE2>(read, issued_[vector]);
            loaded_ = nullptr;
        }
        ((loaded_ = modes == Mode::kRead && uses.buffer->copies_ == 1 && UsageOf(uses).writer == loads ? uses.buffer
                                                                                                       : loaded_),
         ...);
    }

    // A read waits for the write before it. A write waits for the reads since, which have waited for that write.
    template <pipe_t to, Mode mode>
    __aicore__ inline void Await(const Use<mode>& use)
    {
        const Usage& usage = UsageOf(use);
        const bool afterReads = mode == Mode::kWrite && ((usage.read[Place(pipes)] > 0) || ...);
        (links_[Place(pipes)][Place(to)].template Await<pipes, to>(
             afterReads ? usage.read[Place(pipes)] : usage.writer == Place(pipes) ? usage.written : 0,
             issued_[Place(pipes)]),
         ...);
    }

    template <Mode mode>
    __aicore__ inline void NoteRead(int place, const Use<mode>& use)
    {
        Usage& usage = UsageOf(use);
        if (use.buffer != nullptr && (usage.read[place] == 0 || use.first < use.buffer->firstRead_[place])) {
            use.buffer->firstRead_[place] = use.first;
        }
        usage.read[place] = ++issued_[place];
    }

    template <Mode mode>
    __aicore__ inline void NoteWrite(int place, const Use<mode>& use)
    {
        UsageOf(use) = {place, ++issued_[place], {}};
    }

    template <pipe_t to>
    __aicore__ inline void CloseAll()
    {
        (links_[Place(pipes)][Place(to)].template Close<pipes, to>(), ...);
    }

    int64_t issued_[kPipes] = {};
    Buffer* loaded_ = nullptr;  // what V has lately read of a load
    Link links_[kPipes][kPipes];
};

using VectorPipes = Pipes<PIPE_S, PIPE_MTE2, PIPE_V, PIPE_MTE3>;

struct CubeCore : Pipes<PIPE_MTE2, PIPE_MTE1, PIPE_M, PIPE_FIX> {
    tiles::Scratch scratch{};
};

}  // namespace staged
