// What a vector call is, apart from its operands: its name, and the dtypes that each chip gives it.
#pragma once

#include "../tensor.h"

namespace tilecore::simd {

using AscendC::LocalTensor;

// A set of dtypes. Those that the emulator does not know have no bit.
using Types = uint32_t;
constexpr Types BOOL = 1, I4 = 2, I8 = 4, U8 = 8, I16 = 1 << 4, U16 = 1 << 5, I32 = 1 << 6, U32 = 1 << 7,
                I64 = 1 << 8, U64 = 1 << 9, E4M3 = 1 << 10, E5M2 = 1 << 11, F16 = 1 << 12, BF16 = 1 << 13,
                F32 = 1 << 14, F64 = 1 << 15, C64 = 1 << 16;
constexpr Types NONE = 0, X8 = I8 | U8, X16 = I16 | U16, X32 = I32 | U32, X64 = I64 | U64, FP8 = E4M3 | E5M2;
constexpr Types INTEGERS = X8 | X16 | X32 | X64, FLOATS = F16 | F32, USUAL = I16 | I32 | FLOATS;
constexpr Types WORDS = X16 | X32 | FLOATS | BF16;  // all of 16 and 32 bits

template <typename T>
constexpr Types type_of = is_one_of<T, bool>           ? BOOL
                          : std::is_integral_v<T>      ? (std::is_signed_v<T> ? I8 : U8) * sizeof(T) * sizeof(T)
                          : is_one_of<T, float>        ? F32
                          : is_one_of<T, half>         ? F16
                          : is_one_of<T, bfloat16_t>   ? BF16
                          : is_one_of<T, double>       ? F64
                          : is_one_of<T, int4b_t>      ? I4
                          : is_one_of<T, fp8_e4m3fn_t> ? E4M3
                          : is_one_of<T, fp8_e5m2_t>   ? E5M2
                          : is_one_of<T, complex64>    ? C64
                                                       : NONE;

// The type in which T is computed.
template <typename T>
using Wide = std::conditional_t<(type_of<T> & (FP8 | F16 | BF16)) != 0, float, T>;

// The integer that is as wide as T.
template <typename T>
using Unsigned = std::conditional_t<(sizeof(T) < 4), std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                                    std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

// As the type of a parameter, it takes no part in deduction, so an argument of another type converts.
template <typename T>
using Given = std::enable_if_t<true, T>;

enum Traits : unsigned {
    PLAIN = 0,
    CHAINS = 1,       // src1 may be what an earlier repeat wrote
    FLUSHES = 2,      // on the 950, a subnormal result is 0 by default
    BY_HALVES = 4,    // the 910B takes 32-bit integers as twice as many of 16 bits
    MOVES = 8,        // it does no arithmetic
};

struct Instruction {
    const char* name;
    const char* op;  // as Step takes it
    Types both, only_950;
    unsigned traits = PLAIN;
    const char* kind = "map";

    template <typename T>
    constexpr bool knows() const { return type_of<T> & (both | only_950); }
};

struct Call : Instruction {
    Site at;
    bool on_950;  // the runtime is built once for both chips

    Step step() const { return Step(at, name, kind, PIPE_V, op); }
};

static inline Call call_of(const Instruction& instruction, Site at) { return {instruction, at, IS_950}; }

// These report a fault, and are in runtime/vector.cpp. A dtype that neither chip takes ends the run.
void check_type(const Call& call, Types type, bool is_count_form = true);
void check_cast(const Call& call, Types from, Types to, unsigned modes, int mode);
void check_950(const Call& call, const char* form);
bool check_range(const Call& call, const char* argument, int64_t value, int64_t least, int64_t most);
bool check_apart(const Call& call, const char* role, const Local& place, int64_t bytes, const char* other_role,
                 const Local& other, int64_t other_bytes);
const char* name_of(Types type);

// `count`, or 0 if it is negative. The 950 does not promise that a call of no work does nothing.
int64_t checked_count(const Call& call, const char* argument, int64_t count, int64_t most);

// A tensor that the call may write anything to, but for a `result` that lies in it.
void use_scratch(Step& step, const Call& call, const char* role, const Local& place, int64_t bytes,
                 const Local& result = {});

inline Local moved(const Local& place, int64_t bytes) {
    return {place.buffer, place.address + bytes, place.bytes - bytes};
}

// What GetPhyAddr gave. An address of UB has 32 bits, so a kernel may have dropped the others.
inline Local place_of(Site at, uint32_t address) {
    auto start = reinterpret_cast<uint64_t>(pointer_to({}));
    return local_at(at, start + uint32_t(address - start));
}

constexpr int64_t ceil_div(int64_t number, int64_t unit) { return (number + unit - 1) / unit; }

template <typename T>
T undefined() {
    T value;
    return spoil(&value, sizeof value), value;
}

}  // namespace tilecore::simd
