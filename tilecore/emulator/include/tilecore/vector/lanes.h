// The one mechanism behind the count, mask and bit-mask forms: which lanes a call works on, where
// each operand keeps them, and a loop over them. runtime/vector.cpp has all that needs no dtype.
#pragma once

#include "instruction.h"

namespace tilecore::simd {

constexpr int REPEAT_BITS = 2048, MOST_REPEATS = 255;

// A `mask` argument: so many lanes, or a bit for each.
struct Mask {
    int64_t count = 0;
    const uint64_t* bits = nullptr;

    template <typename N, typename = std::enable_if_t<std::is_convertible_v<N, int64_t>>>
    Mask(N count) : count(count) {}
    Mask(const uint64_t* bits) : bits(bits) {}
};

struct VectorState : Registers {
    bool is_counter = false;  // then mask[0] counts the elements of a whole call
    uint64_t mask[2] = {~0ull, ~0ull};
    // The documents differ on whether 16-bit floats saturate at launch. Here they do not, as in numpy.
    uint64_t control = KEEPS_INFINITY | 1ull << 60;

    static constexpr uint64_t KEEPS_INFINITY = 1ull << 48, INTEGERS_SATURATE = 1ull << 53, CASTS_WRAP = 1ull << 59;
    void reset_mask() { is_counter = false, mask[0] = mask[1] = ~0ull; }
};

struct Strides {
    static constexpr int64_t DENSE = INT64_MIN;
    int64_t block = 1, repeat = DENSE;
    int64_t most_block = 65535, most_repeat = 65535;  // what their fields hold
    int64_t unit = BLOCK;                             // of `repeat`, in bytes
};

// The arguments that follow the operands.
struct Form {
    bool is_count, sets_mask;
    Mask mask;
    int64_t repeats = 1;
    Strides dst, src0, src1;
    int64_t most_repeats = MOST_REPEATS;
};

inline Form by_count(int64_t count, bool sets_mask = true) { return {true, sets_mask, count}; }

// Lanes [first, end) of each repeat, but for the gaps of a bit mask. A count may cut the last short.
struct Lanes {
    int per_repeat;
    int64_t repeats;
    int first, end, last_end;
    bool is_counted = false, has_gaps = false;
    uint64_t mask[2] = {};

    int end_of(int64_t repeat) const { return repeat == repeats - 1 ? last_end : end; }
    int64_t count() const { return repeats ? (repeats - 1) * per_repeat + last_end : 0; }
    bool has(int64_t repeat, int lane) const {
        return lane >= first && lane < end_of(repeat) && (!has_gaps || mask[lane / 64 % 2] >> lane % 64 & 1);
    }

    template <typename Visit>
    void each(Visit visit) const {
        for (int64_t repeat = 0; repeat < repeats; ++repeat) {
            for (int lane = first; lane < end_of(repeat); ++lane) {
                if (has(repeat, lane)) visit(repeat, lane);
            }
        }
    }

    // Copy and GatherMask take a count as the lanes of one repeat, however many blocks that is.
    Lanes in_every_repeat(int64_t times) const {
        int lanes = count();
        return {lanes, lanes ? times : 0, 0, lanes, lanes};
    }
};

Lanes counted(int64_t count, int per_repeat);
// It sets the mask register as the call does. `bits` is the width of the widest operand.
Lanes lanes_of(const Call& call, const Form& form, int bits);
void set_mask(const Call& call, int64_t lanes, int per_repeat);

struct Operand {
    enum Kind {
        LANES,
        REGISTER,       // lanes outside UB, to which `value` points
        VALUE,          // in every lane
        FIRST_ELEMENT,  // likewise
    };

    const char* role;
    Local place;
    Dtype dtype;
    int bits;  // of a lane. Loops see a lane of 1 or 4 bits as a byte.
    Strides strides = {};
    Kind kind = LANES;
    uint64_t value = 0;

    int64_t pitch(const Lanes& lanes) const {
        return strides.repeat == Strides::DENSE ? lanes.per_repeat * bits / 8 : strides.repeat * strides.unit;
    }

    // In bytes, from the operand's start.
    int64_t offset(const Lanes& lanes, int64_t repeat, int lane) const {
        int64_t byte = int64_t(lane) * bits / 8;
        return repeat * pitch(lanes) + byte / BLOCK * strides.block * BLOCK + byte % BLOCK;
    }

    int64_t end_address(const Lanes& lanes) const {
        int64_t last = lanes.repeats - 1, before = last ? offset(lanes, last - 1, lanes.end - 1) : 0;
        return place.address + max(before, offset(lanes, last, lanes.last_end - 1)) + dtype.bytes;
    }
};

template <typename T>
Operand lanes_in(const char* role, const LocalTensor<T>& tensor, const Strides& strides = {}) {
    return {role, tensor.place, dtype_of<T>, width_in_bits<T>, strides};
}

inline Operand bits_in(const char* role, const Local& place, const Strides& strides = {}) {
    return {role, place, dtype_of<uint8_t>, 1, strides};
}

template <typename T>
constexpr bool is_tensor = false;
template <typename T>
constexpr bool is_tensor<LocalTensor<T>> = true;

// A scalar argument. The 950 also takes the first element of a tensor.
template <typename T, typename S>
Operand scalar(const char* role, const S& given) {
    Operand operand = {role, {}, dtype_of<T>, 8 * sizeof(T), {}, Operand::VALUE};
    if constexpr (is_tensor<S>) {
        operand.place = given.place, operand.kind = Operand::FIRST_ELEMENT;
    } else if constexpr (type_of<T> != NONE && std::is_constructible_v<T, S>) {
        T value = static_cast<T>(given);
        __builtin_memcpy(&operand.value, &value, sizeof value);
    } else {
        static_assert(type_of<T> == NONE || type_of<T> & (C64 | I4),
                      "the scalar does not convert to the tensor's type");
    }
    return operand;
}

// Check an operand, and log the lanes of it that the call touches. Gives its start.
uint8_t* declare(Step& step, const Call& call, const Lanes& lanes, const Operand& operand, bool is_written,
                 int alignment = BLOCK);
void check_overlap(const Call& call, const Lanes& lanes, const Operand& dst, const Operand& src);

// Lanes [from, from + count) of a repeat, side by side: where they are, or else in `room`.
const void* load(const Lanes& lanes, const Operand& operand, const uint8_t* start, int64_t repeat, int from, int count,
                 uint8_t* room);
void fill(void* to, const void* element, int width, int count);

inline void copy_element(uint8_t* to, const uint8_t* from, int width) {
    if (width == 4) __builtin_memmove(to, from, 4);
    else if (width == 2) __builtin_memmove(to, from, 2);
    else __builtin_memmove(to, from, width);
}

// A set of addresses in UB. There is one at a time.
struct Seen {
    Seen();
    bool has(int64_t address) const;
    bool add(int64_t address);  // whether it is new
};

// It computes `count` lanes that lie side by side.
struct Loop {
    void (*run)(const void* function, int count, void* to, const void* const* from);
    const void* function;  // null, if `count` is in bytes
};

// The first operand is the result, and up to three sources follow.
void map(const Call& call, const Lanes& lanes, Loop loop, std::initializer_list<Operand> operands);

template <typename D, typename A, typename B, typename C, typename Function>
__attribute__((flatten)) void each_lane(const void* function, int count, void* result, const void* const* from) {
    Function compute = *static_cast<const Function*>(function);
    D* to = static_cast<D*>(result);
    auto* a = static_cast<const A*>(from[0]);
    auto* b = static_cast<const B*>(from[1]);
    auto* c = static_cast<const C*>(from[2]);
#pragma GCC ivdep
    for (int lane = 0; lane < count; ++lane) to[lane] = compute(a[lane], b[lane], c[lane]);
}

// `function` takes three lanes, of which it ignores those that have no operand.
template <typename D, typename A, typename B = A, typename C = A, typename Function>
Loop loop_of(const Function& function) {
    return {each_lane<D, A, B, C, Function>, &function};
}

extern const Loop COPY, UNDEFINED;  // for any dtype

}  // namespace tilecore::simd
