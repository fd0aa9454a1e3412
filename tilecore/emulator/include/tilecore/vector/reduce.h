// Reductions of pairs, blocks, repeats and whole tensors. A sum is a pairwise tree, rounded at each level.
#pragma once

#include "formulas.h"
#include "mask.h"

namespace AscendC {

enum class ReduceType { SUM, MAX, MIN };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

}  // namespace AscendC

namespace tilecore::simd {

using AscendC::ReduceOrder;
using AscendC::ReduceType;

// What the last reduction left in registers.
struct Reduced {
    uint64_t sum = undefined<uint64_t>(), best = sum, index = sum;
};

template <typename T>
uint64_t word_of(T value) { return __builtin_bit_cast(Unsigned<T>, value); }

template <typename T>
T value_in(uint64_t word) { return __builtin_bit_cast(T, Unsigned<T>(word)); }

template <ReduceType TYPE, typename T>
struct Reduction {
    static constexpr bool SUMS = TYPE == ReduceType::SUM;
    static constexpr const char* OP = SUMS ? "add" : TYPE == ReduceType::MAX ? "maximum" : "minimum";
    using Value = Wide<T>;

    static constexpr Value identity() {
        if constexpr (SUMS) return 0;
        else if constexpr (is_one_of<Value, float>)
            return TYPE == ReduceType::MAX ? -__builtin_inff() : __builtin_inff();
        else return T(Unsigned<T>(std::is_signed_v<T>) << (8 * sizeof(T) - 1)) - (TYPE == ReduceType::MIN);
    }

    static Value joined(Value a, Value b) {
        return SUMS ? rounded<T>(a + b) : TYPE == ReduceType::MAX ? larger(a, b) : smaller(a, b);
    }

    // The lanes of one repeat. Those that are off change no result.
    struct Repeat {
        Value lanes[256 / min(sizeof(T), size_t(2))];

        template <typename S>
        void read(const Lanes& on, const Operand& src, const uint8_t* start, int64_t repeat) {
            alignas(8) uint8_t room[256];
            int end = on.end_of(repeat);
            auto* from = static_cast<const S*>(load(on, src, start, repeat, 0, end, room));
            for (int lane = 0; lane < end; ++lane) lanes[lane] = from[lane];
            for (int lane = on.first || on.has_gaps ? 0 : end; lane < on.per_repeat; ++lane) {
                if (!on.has(repeat, lane)) lanes[lane] = identity();
            }
        }

        // It leaves one result for each `group` lanes at the front.
        Value fold(int count, int group) {
            for (; group > 1; group /= 2) {
                count /= 2;
                for (int lane = 0; lane < count; ++lane) lanes[lane] = joined(lanes[2 * lane], lanes[2 * lane + 1]);
            }
            return lanes[0];
        }
    };

    // The first lane that holds the extreme. NaN beats every number.
    struct Best {
        Value value;
        int64_t index = -1;

        void offer(Value other, int64_t at) {
            bool wins = value == value && (other != other || (TYPE == ReduceType::MAX ? other > value : other < value));
            if (index < 0 || wins) value = other, index = at;
        }

        void offer(const Repeat& row, const Lanes& on, int64_t repeat, int64_t base) {
            for (int lane = on.first; lane < on.end_of(repeat); ++lane) {
                if (on.has(repeat, lane)) offer(row.lanes[lane], base + lane);
            }
        }

        void keep() const { state<Reduced>().best = word_of(T(value)), state<Reduced>().index = index; }
    };
};

// The results of `lanes`, if each `group` gives one.
inline Lanes results_of(const Lanes& lanes, int group) {
    return {lanes.per_repeat / group, lanes.repeats, lanes.first / group, int(ceil_div(lanes.end, group)),
            int(ceil_div(lanes.last_end, group))};
}

inline Lanes all_of(int per_repeat, int64_t repeats) { return {per_repeat, repeats, 0, per_repeat, per_repeat}; }

// Results may replace lanes that have been read.
inline void check_results(const Call& call, const Lanes& lanes, Operand dst, const Operand& src, int group) {
    dst.bits = max(src.bits / group, 1);
    check_overlap(call, lanes, dst, src);
}

inline Form by_strides(bool sets_mask, Mask mask, int64_t repeats, int64_t dst_repeat, int64_t src_block,
                       int64_t src_repeat) {
    return {false, sets_mask, mask, repeats, {1, dst_repeat}, {src_block, src_repeat}};
}

// One result for each GROUP lanes. Where all of them are off, the 910B writes nothing.
template <ReduceType TYPE, int GROUP, typename T>
void reduce_groups(const char* name, Site at, Form form, const LocalTensor<T>& dst, const LocalTensor<T>& src) {
    Call call = call_of({name, Reduction<TYPE, T>::OP, FLOATS, NONE, PLAIN, "fold"}, at);
    check_type(call, type_of<T>);
    if constexpr (type_of<T> & FLOATS) {
        Lanes lanes = lanes_of(call, form, 8 * sizeof(T));
        if (!lanes.repeats) return;
        Lanes results =
            IS_950 && !lanes.is_counted ? all_of(lanes.per_repeat / GROUP, lanes.repeats) : results_of(lanes, GROUP);
        form.dst.unit = 256 / GROUP;
        Operand to = lanes_in("dst", dst, form.dst), from = lanes_in("src", src, form.src0);
        Step step = call.step();
        uint8_t* out = declare(step, call, results, to, true, min(form.dst.unit, BLOCK));
        const uint8_t* in = declare(step, call, lanes, from, false);
        check_results(call, lanes, to, from, GROUP);
        typename Reduction<TYPE, T>::Repeat row;
        results.each([&](int64_t repeat, int result) {
            if (result == results.first)
                row.template read<T>(lanes, from, in, repeat), row.fold(lanes.per_repeat, GROUP);
            bool is_written = IS_950;
            for (int lane = 0; lane < GROUP && !is_written; ++lane)
                is_written = lanes.has(repeat, result * GROUP + lane);
            if (is_written) *reinterpret_cast<T*>(out + to.offset(results, repeat, result)) = row.lanes[result];
        });
    }
}

template <ReduceType TYPE, typename D, typename S>
void reduce_repeats(const char* name, Site at, Form form, const LocalTensor<D>& dst, const LocalTensor<S>& src,
                    ReduceOrder order) {
    using R = Reduction<TYPE, D>;
    Call call = call_of({name, R::OP, FLOATS, X16 | X32, PLAIN, "fold"}, at);
    check_type(call, type_of<S>);
    constexpr Types RESULT = R::SUMS && type_of<S> & X16 ? type_of<S> << 2 : type_of<S>;  // integers sum in 32 bits
    if (type_of<D> != RESULT)
        stop(at, "instruction", "%s of %s gives %s, not %s", name, name_of(type_of<S>), name_of(RESULT),
             name_of(type_of<D>));
    if constexpr (type_of<S> & (FLOATS | X16 | X32) && type_of<D> == RESULT) {
        Lanes lanes = lanes_of(call, form, 8 * sizeof(S));
        if (!lanes.repeats) return;
        if (R::SUMS) order = ReduceOrder::ORDER_ONLY_VALUE;
        form.dst.unit = order == ReduceOrder::ORDER_ONLY_INDEX   ? 4
                        : order == ReduceOrder::ORDER_ONLY_VALUE ? sizeof(D)
                                                                 : 2 * sizeof(D);
        Operand to = lanes_in("dst", dst, form.dst), from = lanes_in("src", src, form.src0);
        Step step = call.step();
        uint8_t* out = declare(step, call, all_of(form.dst.unit / sizeof(D), lanes.repeats), to, true, form.dst.unit);
        const uint8_t* in = declare(step, call, lanes, from, false);
        check_results(call, lanes, to, from, lanes.per_repeat);
        typename R::Repeat row;
        typename R::Best overall;
        for (int64_t repeat = 0; repeat < lanes.repeats; ++repeat) {
            row.template read<S>(lanes, from, in, repeat);
            typename R::Best best;
            if constexpr (R::SUMS) best.value = row.fold(lanes.per_repeat, lanes.per_repeat);
            else best.offer(row, lanes, repeat, 0), overall.offer(best.value, repeat * lanes.per_repeat + best.index);
            uint64_t value = word_of(D(best.value)), index = best.index, WIDTH = 8 * sizeof(D);
            uint64_t by_order[] = {value | index << WIDTH, index | value << WIDTH, value, index};
            __builtin_memcpy(out + repeat * to.pitch(lanes), &by_order[int(order)], form.dst.unit);
        }
        if (!R::SUMS) overall.keep();
    }
}

// How ReduceSum joins its repeats.
enum class Joining { IN_SEQUENCE, AS_TREE, LANE_BY_LANE };

inline Joining joining_of(const Call& call, const Form& form, const Lanes& lanes, int width) {
    if (!call.on_950) return form.is_count ? Joining::IN_SEQUENCE : Joining::AS_TREE;
    return width == 8 || (lanes.is_counted && lanes.repeats > 1 && lanes.repeats <= 4) ? Joining::LANE_BY_LANE
                                                                                       : Joining::AS_TREE;
}

template <typename T>
Wide<T> sum_of(const Lanes& lanes, const Operand& src, const uint8_t* start, Joining joining) {
    using R = Reduction<ReduceType::SUM, T>;
    typename R::Repeat row, total = {};
    Wide<T> open[64], sum = 0;  // the subtrees that have no sibling yet
    int depth = 0;
    for (int64_t repeat = 0; repeat < lanes.repeats; ++repeat) {
        row.template read<T>(lanes, src, start, repeat);
        if (joining == Joining::LANE_BY_LANE) {
            for (int lane = 0; lane < lanes.per_repeat; ++lane)
                total.lanes[lane] = R::joined(total.lanes[lane], row.lanes[lane]);
            continue;
        }
        open[depth++] = row.fold(lanes.per_repeat, lanes.per_repeat);
        for (int64_t done = repeat + 1; depth > 1 && (joining == Joining::IN_SEQUENCE || done % 2 == 0); done /= 2) {
            --depth, open[depth - 1] = R::joined(open[depth - 1], open[depth]);
        }
    }
    while (depth) sum = R::joined(open[--depth], sum);
    return joining == Joining::LANE_BY_LANE ? total.fold(lanes.per_repeat, lanes.per_repeat) : sum;
}

// Each round leaves a value and an index for each repeat. To find the index, all rounds are kept.
inline int64_t extreme_scratch(int64_t repeats, int width, bool with_index) {
    int64_t first = 2 * width * repeats, second = 2 * width * ceil_div(first, 256),
            third = 2 * width * ceil_div(second, 256);
    return align_up(first, BLOCK) +
           with_index * (align_up(second, BLOCK) + (second > 2 * width) * align_up(third, BLOCK));
}

template <ReduceType TYPE, typename T>
void reduce_all(const char* name, Site at, Form form, const LocalTensor<T>& dst, const LocalTensor<T>& src,
                const Local& tmp, bool with_index) {
    using R = Reduction<TYPE, T>;
    constexpr Types ONLY_950 = R::SUMS ? X64 : X16 | X32 | X64;
    Call call = call_of({name, R::OP, FLOATS, ONLY_950, PLAIN, "fold"}, at);
    check_type(call, type_of<T>, form.is_count);
    if constexpr (type_of<T> & (FLOATS | ONLY_950)) {
        form.most_repeats = INT32_MAX;
        Lanes lanes = lanes_of(call, form, 8 * sizeof(T));
        if (!lanes.repeats) return;
        Operand from = lanes_in("src", src, form.src0);
        Step step = call.step();
        T* out = step.writes("dst", dst, 1 + with_index, sizeof(T) << with_index);
        const uint8_t* in = declare(step, call, lanes, from, false);
        int64_t scratch;
        if constexpr (R::SUMS) {
            Joining joining = joining_of(call, form, lanes, sizeof(T));
            out[0] = sum_of<T>(lanes, from, in, joining), state<Reduced>().sum = word_of(out[0]);
            scratch = joining == Joining::AS_TREE ? align_up(lanes.repeats * sizeof(T), BLOCK) : 0;
        } else {
            typename R::Repeat row;
            typename R::Best best;
            for (int64_t repeat = 0; repeat < lanes.repeats; ++repeat) {
                row.template read<T>(lanes, from, in, repeat),
                    best.offer(row, lanes, repeat, repeat * lanes.per_repeat);
            }
            if (with_index && sizeof(T) == 2) check_range(call, "the last index", lanes.count() - 1, 0, 65535);
            out[0] = best.value, best.keep(), state<Reduced>().index = undefined<uint64_t>();
            if (with_index) out[1] = value_in<T>(best.index);
            scratch = IS_950 ? 0 : extreme_scratch(lanes.repeats, sizeof(T), with_index);
        }
        if (scratch)
            use_scratch(step, call, "sharedTmpBuffer", tmp, scratch,
                        {dst.place.buffer, dst.place.address, int64_t(sizeof(T) << with_index)});
    }
}

}  // namespace tilecore::simd

namespace AscendC {

#define TILECORE_OPERANDS(Result) const LocalTensor<Result>& dst, const LocalTensor<T>& src
#define TILECORE_MASK_FIRST tilecore::simd::Mask mask, int64_t repeatTime
#define TILECORE_MASK_LAST int64_t repeatTime, tilecore::simd::Mask mask
#define TILECORE_STRIDES int64_t dstRepStride, int64_t srcBlkStride, int64_t srcRepStride
#define TILECORE_BY_STRIDES \
    tilecore::simd::by_strides(isSetMask, mask, repeatTime, dstRepStride, srcBlkStride, srcRepStride)

template <ReduceType reduceType, typename D, typename T, bool isSetMask = true>
void ReduceRepeat(TILECORE_OPERANDS(D), TILECORE_MASK_FIRST, TILECORE_STRIDES, ReduceOrder order = {}, TILECORE_SITE) {
    tilecore::simd::reduce_repeats<reduceType>("ReduceRepeat", at, TILECORE_BY_STRIDES, dst, src, order);
}

template <ReduceType reduceType, typename T, typename = T, bool isSetMask = true>
void ReduceDataBlock(TILECORE_OPERANDS(T), TILECORE_MASK_FIRST, TILECORE_STRIDES, TILECORE_SITE) {
    tilecore::simd::reduce_groups<reduceType, 32 / sizeof(T)>("ReduceDataBlock", at, TILECORE_BY_STRIDES, dst, src);
}

template <ReduceType reduceType, typename T, typename = T, bool isSetMask = true>
void ReducePairElem(TILECORE_OPERANDS(T), TILECORE_MASK_FIRST, TILECORE_STRIDES, TILECORE_SITE) {
    if (reduceType != ReduceType::SUM) tilecore::fault(at, "instruction", "ReducePairElem has only ReduceType::SUM");
    tilecore::simd::reduce_groups<reduceType, 2>("ReducePairElem", at, TILECORE_BY_STRIDES, dst, src);
}

// The names of those three up to CANN 8.5.
#define TILECORE_OLD_NAMES(Name, TYPE)                                                                                \
    template <typename T, bool isSetMask = true, typename D>                                                          \
    void WholeReduce##Name(TILECORE_OPERANDS(D), TILECORE_MASK_FIRST, TILECORE_STRIDES, ReduceOrder order = {},       \
                           TILECORE_SITE) {                                                                           \
        tilecore::simd::reduce_repeats<ReduceType::TYPE>("WholeReduce" #Name, at, TILECORE_BY_STRIDES, dst, src,      \
                                                         order);                                                      \
    }                                                                                                                 \
    template <typename T, bool isSetMask = true>                                                                      \
    void BlockReduce##Name(TILECORE_OPERANDS(T), TILECORE_MASK_LAST, TILECORE_STRIDES, TILECORE_SITE) {               \
        tilecore::simd::reduce_groups<ReduceType::TYPE, 32 / sizeof(T)>("BlockReduce" #Name, at, TILECORE_BY_STRIDES, \
                                                                        dst, src);                                    \
    }
TILECORE_OLD_NAMES(Sum, SUM) TILECORE_OLD_NAMES(Max, MAX) TILECORE_OLD_NAMES(Min, MIN)

template <typename T, bool isSetMask = true>
void PairReduceSum(TILECORE_OPERANDS(T), TILECORE_MASK_LAST, TILECORE_STRIDES, TILECORE_SITE) {
    tilecore::simd::reduce_groups<ReduceType::SUM, 2>("PairReduceSum", at, TILECORE_BY_STRIDES, dst, src);
}

template <typename T, bool isSetMask = true>
void RepeatReduceSum(TILECORE_OPERANDS(T), TILECORE_MASK_LAST, int64_t /* dstBlkStride */, int64_t srcBlkStride,
                     int64_t dstRepStride, int64_t srcRepStride, TILECORE_SITE) {
    tilecore::simd::reduce_repeats<ReduceType::SUM>("RepeatReduceSum", at, TILECORE_BY_STRIDES, dst, src, {});
}

// Only the extremes have an index.
#define TILECORE_REDUCE_ALL(Name, TYPE, with_index, ...)                                                              \
    template <typename T, bool isSetMask = true>                                                                      \
    void Name(TILECORE_OPERANDS(T), const LocalTensor<T>& sharedTmpBuffer, int64_t count, __VA_ARGS__) {              \
        tilecore::simd::reduce_all<ReduceType::TYPE>(#Name, at, tilecore::simd::by_count(count, isSetMask), dst, src, \
                                                     sharedTmpBuffer.place, with_index);                              \
    }                                                                                                                 \
    template <typename T>                                                                                             \
    void Name(TILECORE_OPERANDS(T), const LocalTensor<T>& sharedTmpBuffer, TILECORE_MASK_FIRST, int64_t srcRepStride, \
              __VA_ARGS__) {                                                                                          \
        tilecore::simd::reduce_all<ReduceType::TYPE>(                                                                 \
            #Name, at, tilecore::simd::by_strides(true, mask, repeatTime, 1, 1, srcRepStride), dst, src,              \
            sharedTmpBuffer.place, with_index);                                                                       \
    }
TILECORE_REDUCE_ALL(ReduceSum, SUM, false, TILECORE_SITE)
TILECORE_REDUCE_ALL(ReduceMax, MAX, calIndex, bool calIndex = false, TILECORE_SITE)
TILECORE_REDUCE_ALL(ReduceMin, MIN, calIndex, bool calIndex = false, TILECORE_SITE)

template <typename T>
T GetReduceRepeatSumSpr() { return tilecore::simd::value_in<T>(tilecore::state<tilecore::simd::Reduced>().sum); }
template <typename T>
T GetAccVal() { return GetReduceRepeatSumSpr<T>(); }
inline int64_t GetAccVal() { return tilecore::bits_of(GetAccVal<float>()); }  // the register's bits

template <typename T>
void GetReduceRepeatMaxMinSpr(T& maxMinValue, T& maxMinIndex, TILECORE_SITE) {
    using namespace tilecore::simd;
    if (tilecore::IS_950) tilecore::fault(at, "instruction", "the 950 has no GetReduceRepeatMaxMinSpr");
    maxMinValue = value_in<T>(tilecore::state<Reduced>().best),
    maxMinIndex = value_in<T>(tilecore::state<Reduced>().index);
}

template <typename T>
void GetReduceMaxMinCount(T& maxMinValue, T& maxMinIndex, TILECORE_SITE) {
    GetReduceRepeatMaxMinSpr(maxMinValue, maxMinIndex, at);
}

#undef TILECORE_OPERANDS
#undef TILECORE_MASK_FIRST
#undef TILECORE_MASK_LAST
#undef TILECORE_STRIDES
#undef TILECORE_BY_STRIDES
#undef TILECORE_OLD_NAMES
#undef TILECORE_REDUCE_ALL

}  // namespace AscendC
