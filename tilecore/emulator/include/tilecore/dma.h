// The one mechanism behind every copy: rows of bytes, laid out by strides on each side.
#pragma once

#include "sync.h"

namespace tilecore {

inline const char* name_of(Memory memory) {
    const char* names[] = {"UB", "L1", "L0A", "L0B", "L0C", "the bias table", "the Fixpipe buffer"};
    return names[int(memory)];
}

// A call of the API, and the rules that it holds its arguments to.
struct Call {
    Site at;
    const char* name;

    bool within(const char* field, int64_t value, int64_t least, int64_t most, const char* rule = "dma") const {
        if (value >= least && value <= most) return true;
        fault(at, rule, "%s of %s is %ld; it must be %ld to %ld", field, name, long(value), long(least), long(most));
        return false;
    }

    void multiple(const char* field, int64_t value, int64_t unit, const char* rule = "dma") const {
        if (value % unit) {
            fault(at, rule, "%s of %s is %ld, which is no multiple of %ld", field, name, long(value), long(unit));
        }
    }

    bool takes(Dtype dtype, bool is_taken) const {
        if (!is_taken) fault(at, "instruction", "%s does not take %s on this chip", name, dtype.name);
        return is_taken;
    }

    void only_on_950(const char* rule = "dma") const {
        if (!IS_950) fault(at, rule, "this chip has no %s; the 950 has", name);
    }

    [[noreturn]] void no_path(const char* from, const char* to) const {
        stop(at, "dma", "%s has no path from %s to %s on this chip", name, from, to);
    }
};

// A struct of parameters. Its constructor takes the first LEAST fields or more, in order.
template <typename Fields, int LEAST>
struct Params : Fields {
    Params() = default;
    template <typename... Values, typename = std::enable_if_t<sizeof...(Values) >= LEAST>>
    constexpr Params(Values... values) : Fields{values...} {}
};

// A LocalTensor of any type.
struct Typed {
    Local place;
    Dtype dtype;

    template <typename T>
    Typed(const AscendC::LocalTensor<T>& tensor) : place(tensor.place), dtype(dtype_of<T>) {}
    Typed(const Local& place, Dtype dtype) : place(place), dtype(dtype) {}

    Memory memory() const { return memory_of(place); }

    const uint8_t* read(Step& step, const char* role, const Shape& shape, int alignment = BLOCK) const {
        return step.operand(role, place, dtype, shape, alignment, false);
    }

    uint8_t* written(Step& step, const char* role, const Shape& shape, int alignment = BLOCK) const {
        return step.operand(role, place, dtype, shape, alignment, true);
    }
};

// Rows of `bytes`, in nested loops. Strides count bytes, from start to start.
struct Rows {
    struct Loop {
        int64_t size, from, to;
    };
    int64_t bytes;
    int depth = 0;
    Loop loops[MOST_AXES - 1];  // innermost first

    Rows(int64_t bytes) : bytes(bytes) {}

    Rows& times(int64_t size, int64_t from, int64_t to) {
        if (size != 1) loops[depth++] = {size, from, to};
        return *this;
    }

    bool is_empty() const {
        bool is_so = !bytes;
        for (int at = 0; at < depth; ++at) is_so |= !loops[at].size;
        return is_so;
    }

    Shape source(int width) const { return side(&Loop::from, width); }
    Shape target(int width) const { return side(&Loop::to, width); }

    // Visits each row, by its offsets in the source and in the target.
    template <typename Visit>
    void each(Visit visit) const {
        if (is_empty()) return;
        int64_t turns[MOST_AXES] = {}, from = 0, to = 0;
        for (int at = 0;; from += loops[at].from, to += loops[at].to) {
            visit(from, to);
            for (at = 0; at < depth && ++turns[at] == loops[at].size; turns[at++] = 0) {
                from -= (loops[at].size - 1) * loops[at].from, to -= (loops[at].size - 1) * loops[at].to;
            }
            if (at == depth) return;
        }
    }

    void copy(uint8_t* target, const uint8_t* source) const {
        each([&](int64_t from, int64_t to) { __builtin_memmove(target + to, source + from, bytes); });
    }

private:
    Shape side(int64_t Loop::*stride, int width) const {
        Shape shape = Axes{};
        for (int at = depth; at--;) shape.axes[shape.rank++] = {loops[at].size, loops[at].*stride / width};
        shape.axes[shape.rank++] = {(bytes + width - 1) / width, 1};
        return shape;
    }
};

// How a store meets what GM holds. The type is the register's, whatever the copy's is.
struct Atomic : Registers {
    enum Kind { NONE, ADD, MAX, MIN } kind = NONE;
    void (*combine)(Kind, uint8_t*, const uint8_t*, int64_t) = nullptr;

    Mode mode() const { return kind ? Mode::ACCUMULATE : Mode::WRITE; }

    void put(uint8_t* target, const uint8_t* source, int64_t bytes) const {
        kind ? combine(kind, target, source, bytes) : void(__builtin_memcpy(target, source, bytes));
    }
};

inline void load(Call call, Typed dst, const void* src, const Rows& rows) {
    if (dst.memory() != Memory::UB && dst.memory() != Memory::L1) call.no_path("GM", name_of(dst.memory()));
    if (rows.is_empty()) return;
    Step step(call.at, call.name, "load", PIPE_MTE2);
    uint8_t* target = dst.written(step, "dst", rows.target(dst.dtype.bytes));
    rows.copy(target, step.transfers(Mode::READ, src, 1, rows.source(1)));
}

inline void store(Call call, const void* dst, Typed src, const Rows& rows) {
    if (src.memory() != Memory::UB && (IS_950 || src.memory() != Memory::L1)) call.no_path(name_of(src.memory()), "GM");
    if (rows.is_empty()) return;
    const Atomic& atomic = state<Atomic>();
    Step step(call.at, call.name, "store", PIPE_MTE3);
    const uint8_t* source = src.read(step, "src", rows.source(src.dtype.bytes));
    uint8_t* target = step.transfers(atomic.mode(), dst, 1, rows.target(1));
    rows.each([&](int64_t from, int64_t to) { atomic.put(target + to, source + from, rows.bytes); });
}

inline void move(Call call, pipe_t pipe, Typed dst, Typed src, const Rows& rows, int alignment = BLOCK) {
    if (rows.is_empty()) return;
    Step step(call.at, call.name, "copy", pipe);
    uint8_t* target = dst.written(step, "dst", rows.target(dst.dtype.bytes), alignment);
    rows.copy(target, src.read(step, "src", rows.source(src.dtype.bytes)));
}

// Repeats one element over `bytes`.
inline void spread(uint8_t* target, int64_t bytes, const void* element, int width) {
    for (int64_t at = 0; at < bytes; ++at) target[at] = static_cast<const uint8_t*>(element)[at % width];
}

// The UB that a TPipe has left free, which a call takes when it is given no scratch.
inline Local free_ub(Site at) {
    int64_t start = align_up(allocated(Memory::UB), BLOCK), bytes = capacity(Memory::UB) - start;
    return spare_ub(at, start, bytes > 0 ? bytes : 0);
}

}  // namespace tilecore
