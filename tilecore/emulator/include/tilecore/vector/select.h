// Compare and Select, which meet in a mask of one bit for each element.
#pragma once

#include "elementwise.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

}  // namespace AscendC

namespace tilecore::simd {

using AscendC::CMPMODE;
using AscendC::SELMODE;

struct CmpMask {
    struct Bytes {
        uint8_t of[16];
    } bytes = undefined<Bytes>();
};

// A relation is the outcomes for which it holds.
struct Relation {
    const char* op;
    int below, equal, above, unordered;

    template <typename T>
    uint8_t operator()(T first, T second, T) const {
        Wide<T> a = first, b = second;
        return ((a < b) & below) | ((a == b) & equal) | ((a > b) & above) | (((a != a) | (b != b)) & unordered);
    }
};

constexpr Relation RELATIONS[] = {
    {"less", 1, 0, 0, 0},       {"greater", 0, 0, 1, 0},       {"equal", 0, 1, 0, 0},
    {"less_equal", 1, 1, 0, 0}, {"greater_equal", 0, 1, 1, 0}, {"not_equal", 1, 0, 1, 1},
};

// A comparison works on whole repeats. The 910B ignores the mask.
inline Lanes compared_lanes(const Call& call, Form form, int bits) {
    int per_repeat = REPEAT_BITS / bits;
    if (int64_t rest = form.mask.count % per_repeat; form.is_count && rest > 0) {
        caution(call.at, "instruction",
                "count of %s is %ld, which is no multiple of %d (256 bytes); the last %ld are not compared", call.name,
                long(form.mask.count), per_repeat, long(rest));
        form.mask.count -= rest;
    }
    if (form.is_count || call.on_950 || state<VectorState>().is_counter) return lanes_of(call, form, bits);
    return counted(checked_count(call, "repeatTime", form.repeats, MOST_REPEATS) * per_repeat, per_repeat);
}

template <typename T>
void compare(Call call, const Form& form, const Local& dst, const Operand& src0, const Operand& src1, CMPMODE mode) {
    const Relation& relation = RELATIONS[int(mode)];
    call.op = relation.op;
    check_type(call, type_of<T>, form.is_count);
    if (!IS_950 && type_of<T> == I32 && mode != CMPMODE::EQ) {
        fault(call.at, "instruction", "%s of int32 has only CMPMODE::EQ on the 910B", call.name);
    }
    if constexpr (type_of<T> & (INTEGERS | WORDS | F64)) {
        map(call, compared_lanes(call, form, width_in_bits<T>), loop_of<uint8_t, T>(relation),
            {bits_in("dst", dst), src0, src1});
    }
}

constexpr Instruction COMPARE = {"Compare", "", FLOATS | I32, INTEGERS | BF16 | F64};
constexpr Instruction COMPARES = {"Compares", "", COMPARE.both, COMPARE.only_950};
constexpr Instruction SELECT = {"Select", "where", FLOATS, INTEGERS | BF16 | C64, MOVES};

template <typename T>
void compare_tensors(Site at, const Form& form, const Local& dst, const LocalTensor<T>& src0,
                     const LocalTensor<T>& src1, CMPMODE mode) {
    compare<T>(call_of(COMPARE, at), form, dst, lanes_in("src0", src0, form.src0), lanes_in("src1", src1, form.src1),
               mode);
}

template <int SCALAR_INDEX, typename A, typename B>
void compare_scalar(Site at, const Form& form, const Local& dst, const A& src0, const B& src1, CMPMODE mode) {
    using T = typename std::conditional_t<is_tensor<A>, A, B>::PrimType;
    Call call = call_of(COMPARES, at);
    auto [first, second] = tensor_and_scalar<T, SCALAR_INDEX>(call, form, src0, src1);
    compare<T>(call, form, dst, first, second, mode);
}

// On the 910B Select takes the last 8 KiB of UB. Public operators have buffers there that are idle
// by then, so only data that is still needed is a fault, which the results show.
inline void take_end_of_ub(const Call& call) {
    int64_t start = align_up(capacity(Memory::UB), 1024) - 8192, end = allocated(Memory::UB);
    if (call.on_950 || end <= start) return;
    caution(call.at, "instruction", "Select takes UB from byte %ld as scratch, but the buffers reach byte %ld",
            long(start), long(end));
    spoil(pointer_to({}) + start, capacity(Memory::UB) - start);
}

template <typename T>
void select(Site at, const Form& form, const LocalTensor<T>& dst, const Operand& bits, const Operand& src0,
            const Operand& src1) {
    Call call = call_of(SELECT, at);
    check_type(call, type_of<T>, form.is_count);
    using Lane = Unsigned<T>;
    auto function = [](Lane a, Lane b, uint8_t bit) { return Lane(b ^ ((a ^ b) & -Lane(bit))); };
    map(call, lanes_of(call, form, width_in_bits<T>), loop_of<Lane, Lane, Lane, uint8_t>(function),
        {lanes_in("dst", dst, form.dst), src0, src1, bits});
}

template <int SCALAR_INDEX, typename T, typename A, typename B>
void select_by_mode(Site at, const Form& form, const LocalTensor<T>& dst, const Local& mask, const A& src0,
                    const B& src1, SELMODE mode) {
    Call call = call_of(SELECT, at);
    bool has_scalar = mode == SELMODE::VSEL_TENSOR_SCALAR_MODE, is_reused = mode == SELMODE::VSEL_CMPMASK_SPR;
    Operand bits = bits_in("selMask", mask, is_reused ? Strides{1, 0} : Strides{});
    if (!is_reused) take_end_of_ub(call);
    if constexpr (is_tensor<A> && is_tensor<B>) {
        if (!has_scalar)
            return select(at, form, dst, bits, lanes_in<T>("src0", src0, form.src0),
                          lanes_in<T>("src1", src1, form.src1));
    } else if (!has_scalar) {
        fault(at, "instruction", "Select with a scalar needs VSEL_TENSOR_SCALAR_MODE, not mode %d", int(mode));
    }
    auto [first, second] = tensor_and_scalar<T, SCALAR_INDEX>(call, form, src0, src1);
    select(at, form, dst, bits, first, second);
}

// The CmpMask register as an operand, of which every repeat takes the same bits.
inline Operand cmp_mask_bits() {
    Operand bits = bits_in("CmpMask", {}, {1, 0});
    return bits.kind = Operand::REGISTER, bits.value = uint64_t(&state<CmpMask>().bytes), bits;
}

template <typename T>
T cmp_mask_as() {
    T value;
    return __builtin_memcpy(&value, &state<CmpMask>().bytes, sizeof value), value;
}

}  // namespace tilecore::simd

namespace AscendC {

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode,
             int64_t count, TILECORE_SITE) {
    tilecore::simd::compare_tensors(at, TILECORE_BY_COUNT, dst.place, src0, src1, cmpMode);
}

template <typename T, typename U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode,
             TILECORE_REPEATS(Binary), TILECORE_SITE) {
    tilecore::simd::compare_tensors(at, TILECORE_BY_REPEAT, dst.place, src0, src1, cmpMode);
}

// One repeat, into the CmpMask register.
template <typename T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode, tilecore::simd::Mask mask,
             const BinaryRepeatParams& repeatParams, TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = call_of({"Compare", RELATIONS[int(cmpMode)].op, FLOATS, NONE}, at);
    Form form = by_repeat(isSetMask, mask, 1, repeatParams);
    check_type(call, type_of<T>);
    tilecore::state<CmpMask>() = {};
    if constexpr (type_of<T> & FLOATS) {
        map(call, lanes_of(call, form, 8 * sizeof(T)), loop_of<uint8_t, T>(RELATIONS[int(cmpMode)]),
            {cmp_mask_bits(), lanes_in("src0", src0, form.src0), lanes_in("src1", src1, form.src1)});
    }
}

#define TILECORE_COMPARES(Name)                                                                                  \
    template <typename = BinaryDefaultType, typename = BinaryDefaultType, bool isSetMask = true,                 \
              const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename U, typename A, typename B>            \
    void Name(const LocalTensor<U>& dst, const A& src0, const B& src1, CMPMODE cmpMode, int64_t count,           \
              TILECORE_SITE) {                                                                                   \
        tilecore::simd::compare_scalar<config.scalarTensorIndex>(at, TILECORE_BY_COUNT, dst.place, src0, src1,   \
                                                                 cmpMode);                                       \
    }                                                                                                            \
    template <typename = BinaryDefaultType, typename = BinaryDefaultType, bool isSetMask = true,                 \
              const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename U, typename A, typename B>            \
    void Name(const LocalTensor<U>& dst, const A& src0, const B& src1, CMPMODE cmpMode, TILECORE_REPEATS(Unary), \
              TILECORE_SITE) {                                                                                   \
        tilecore::simd::compare_scalar<config.scalarTensorIndex>(at, TILECORE_BY_REPEAT, dst.place, src0, src1,  \
                                                                 cmpMode);                                       \
    }
TILECORE_COMPARES(Compares) TILECORE_COMPARES(CompareScalar)
#undef TILECORE_COMPARES

template <typename T>
void GetCmpMask(const LocalTensor<T>& dst, TILECORE_SITE) {
    tilecore::Step step(at, "GetCmpMask", "fill", PIPE_V);
    __builtin_memcpy(step.writes("dst", LocalTensor<uint8_t>(dst.place), 16, 16),
                     &tilecore::state<tilecore::simd::CmpMask>().bytes, 16);
}

template <typename T>
void SetCmpMask(const LocalTensor<T>& src, TILECORE_SITE) {
    tilecore::Step step(at, "SetCmpMask", "copy", PIPE_V);
    __builtin_memcpy(&tilecore::state<tilecore::simd::CmpMask>().bytes,
                     step.reads("src", LocalTensor<uint8_t>(src.place), 16, 16), 16);
}

template <typename = BinaryDefaultType, typename = BinaryDefaultType,
          const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename T, typename U, typename A, typename B>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const A& src0, const B& src1, SELMODE selMode,
            int64_t count, TILECORE_SITE) {
    tilecore::simd::select_by_mode<config.scalarTensorIndex>(at, TILECORE_BY_COUNT, dst, selMask.place, src0, src1,
                                                             selMode);
}

template <typename = BinaryDefaultType, typename = BinaryDefaultType, bool isSetMask = true,
          const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename T, typename U, typename A, typename B>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const A& src0, const B& src1, SELMODE selMode,
            TILECORE_REPEATS(Binary), TILECORE_SITE) {
    tilecore::simd::select_by_mode<config.scalarTensorIndex>(at, TILECORE_BY_REPEAT, dst, selMask.place, src0, src1,
                                                             selMode);
}

// CmpMask holds the scalar.
template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, int64_t repeatTime,
            const BinaryRepeatParams& repeatParams, TILECORE_SITE) {
    using namespace tilecore::simd;
    Form form = by_repeat(false, 0, repeatTime, repeatParams);
    select(at, form, dst, bits_in("selMask", selMask.place), lanes_in("src0", src0, form.src0),
           scalar<T>("CmpMask", cmp_mask_as<T>()));
}

// CmpMask holds the bits, or else the low word of their address.
template <typename T, SELMODE selMode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int64_t repeatTime,
            const BinaryRepeatParams& repeatParams, TILECORE_SITE) {
    using namespace tilecore::simd;
    Form form = by_repeat(false, 0, repeatTime, repeatParams);
    Operand bits = cmp_mask_bits();
    if (selMode != SELMODE::VSEL_CMPMASK_SPR) bits = bits_in("selMask", place_of(at, cmp_mask_as<uint32_t>()));
    select(at, form, dst, bits, lanes_in("src0", src0, form.src0), lanes_in("src1", src1, form.src1));
}

}  // namespace AscendC
