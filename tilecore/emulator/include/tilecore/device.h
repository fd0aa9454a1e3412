// What the API's calls ask of the runtime (runtime/device.cpp): memory, findings, and the log.
#pragma once

#include <initializer_list>

#include "builtins.h"

namespace tilecore {

#if defined(__NPU_ARCH__) && __NPU_ARCH__ == 3510
constexpr bool IS_950 = true;
#else
constexpr bool IS_950 = false;
#endif
constexpr int64_t BLOCK = 32;  // bytes

// The user's line. Every call of the API ends in the parameter TILECORE_SITE.
class Site {
public:
    const char* file;
    int line;

    static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return Site(file, line);
    }

private:
    constexpr explicit Site(const char* file, int line) : file(file), line(line) {}
};
#define TILECORE_SITE ::tilecore::Site at = ::tilecore::Site::here()

// A rule is one of values/report.py. Each line reports each rule once.
#define TILECORE_PRINTF __attribute__((format(printf, 3, 4)))
void fault(Site at, const char* rule, const char* format, ...) TILECORE_PRINTF;
void caution(Site at, const char* rule, const char* format, ...) TILECORE_PRINTF;  // a fault when strict
[[noreturn]] void stop(Site at, const char* rule, const char* format, ...) TILECORE_PRINTF;
void note(Site at, const char* format, ...) __attribute__((format(printf, 2, 3)));
[[noreturn]] void unsupported(Site at, const char* what);

enum class Memory : uint8_t { UB, L1, L0A, L0B, L0C, BIAS, FIXPIPE, COUNT };

// What a LocalTensor is: a place in one of the block's buffers.
struct Local {
    int buffer = -1;  // none, until it is given one
    int64_t address = 0;  // in its memory
    int64_t bytes = 0;
};

// A new buffer of fresh memory. It is copy number `copy` of `copies`.
Local allocate(Site at, Memory memory, int64_t address, int64_t bytes, int copy = 0, int copies = 1);
Memory memory_of(const Local& place);
int64_t room_at(const Local& place);  // the bytes from there to the end of its buffer
int64_t capacity(Memory memory);
int64_t allocated(Memory memory);  // the end of the highest buffer since the pipe was made or reset
void free_buffers();
uint8_t* pointer_to(const Local& place);
Local local_at(Site at, uint64_t pointer);  // the reverse, for UB
Local buffer_holding(Site at, Memory memory, int64_t address);
// UB that no buffer has, for a call that takes its scratch from there. It is no buffer of the budget.
Local spare_ub(Site at, int64_t address, int64_t bytes);

// Make bytes undefined. The kernel is run with several fillers, and its results must not change.
void spoil(void* bytes, int64_t count);

struct Axis {
    int64_t size, stride;  // in elements
};
using Axes = std::initializer_list<Axis>;  // outermost first
constexpr int MOST_AXES = 6;

struct Shape {
    int rank = 0;
    Axis axes[MOST_AXES];

    Shape(int64_t count) : rank(1), axes{{count, 1}} {}
    Shape(Axes given) {
        for (Axis axis : given) axes[rank++] = axis;
    }
};

enum class Mode { READ, WRITE, ACCUMULATE };

// One step of the log, which is written when this goes out of scope. Name every operand before you
// touch it: that checks its alignment and bounds, and gives a pointer that is safe for its shape.
//
// `kind` is that of the like step of Core: load, store, map, fold, copy, fill, iota, take or mmad.
// `op` is numpy's name for what a map or a fold computes. The estimate prices a `call` that its
// table lacks by that.
class Step {
public:
    Step(Site at, const char* call, const char* kind, pipe_t pipe, const char* op = "");
    Step(const Step&) = delete;
    ~Step();

    // The first operand that is written is the result. `role` names the argument in a fault.
    template <typename Tensor>
    auto* reads(const char* role, const Tensor& tensor, const Shape& shape, int alignment = BLOCK) {
        using T = typename Tensor::PrimType;
        return reinterpret_cast<const T*>(operand(role, tensor.place, dtype_of<T>, shape, alignment, false));
    }

    template <typename Tensor>
    auto* writes(const char* role, const Tensor& tensor, const Shape& shape, int alignment = BLOCK) {
        using T = typename Tensor::PrimType;
        return reinterpret_cast<T*>(operand(role, tensor.place, dtype_of<T>, shape, alignment, true));
    }

    uint8_t* operand(const char* role, const Local& place, Dtype dtype, const Shape& shape, int alignment,
                     bool is_written);

    // The side in GM, once the others are named. Its shape counts elements of `width` bytes.
    uint8_t* transfers(Mode mode, const void* start, int width, const Shape& shape);

    void repeat(int64_t instructions);  // for a call that is many, and that `op` does not price

private:
    Site at;
    const char* call;
};

// The scalar unit's accesses. A loop of them is logged as one step.
uint8_t* scalar_in(Site at, const Local& place, int64_t index, Dtype dtype, bool is_written);
uint8_t* scalar_in(Site at, const void* global, int width, bool is_written);

// `kind` is set, wait, lock, unlock or pipe_barrier. A queue's flag belongs to its `buffer`.
void signal(Site at, const char* kind, pipe_t source, pipe_t target, int id, int buffer = -1);
void meet_all_blocks(Site at);

// Each block has its own State{}. One that derives from Registers, as the vector mask and the
// atomic mode do, starts again with a new TPipe or InitSocState.
struct Registers {};
void* block_state(const void* key, size_t bytes, bool is_register, bool* is_new);
void reset_registers();

template <typename State>
State& state() {
    static char key;
    bool is_new;
    auto* found = static_cast<State*>(block_state(&key, sizeof(State), std::is_base_of_v<Registers, State>, &is_new));
    if (is_new) *found = State{};
    return *found;
}

struct Launch {
    int64_t block, blocks;
    uint64_t tiling_key;
    int64_t tiling_bytes;
    int event_ids, max_buffers;
    int64_t reserved_ub;  // the end of UB's capacity, which the platform does not offer
    uint8_t* workspace;  // the user's part
};
extern Launch launch;

// KERNEL_TASK_TYPE's name, such as "KERNEL_TYPE_AIV_ONLY".
void set_kernel_type(const char* name);

}  // namespace tilecore

// The generated wrapper defines it: one pointer for each input and output, then workspace and tiling.
extern "C" void tilecore_entry(uint8_t** arguments);
