// Sorting, from the greatest score down. Equal scores keep their order.
#pragma once

#include "lanes.h"

namespace AscendC {

constexpr uint8_t MRG_SORT_ELEMENT_LEN = 4;

template <typename T>
struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;

    MrgSortSrcList() = default;
    MrgSortSrcList(const LocalTensor<T>& src1, const LocalTensor<T>& src2, const LocalTensor<T>& src3,
                   const LocalTensor<T>& src4)
        : src1(src1), src2(src2), src3(src3), src4(src4) {}
};

struct MrgSort4Info {
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    int64_t validBit = 0, repeatTimes = 1;

    MrgSort4Info() = default;
    MrgSort4Info(const uint16_t lengths[4], bool ifExhaustedSuspension, int64_t validBit, int64_t repeatTimes)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
          ifExhaustedSuspension(ifExhaustedSuspension), validBit(validBit), repeatTimes(repeatTimes) {}
};

}  // namespace AscendC

namespace tilecore::simd {

// What sorted tensors hold. The two bytes after a half are undefined.
template <typename T>
struct alignas(8) Pair {
    T score;
    uint32_t index;
};

struct Merged {
    int64_t taken[4];  // from each list
};

template <typename T>
Call sorting_call(const char* name, Site at) {
    Call call = call_of({name, "", FLOATS, NONE, MOVES, "take"}, at);
    return check_type(call, type_of<T>), call;
}

// With no `to`, it only counts.
template <typename T>
Merged merge(Pair<T>* to, const Pair<T>* const* lists, const int64_t* lengths, int count, bool stops_early) {
    for (Merged done = {};;) {
        int best = -1;
        for (int list = 0; list < count; ++list) {
            if (done.taken[list] == lengths[list]) {
                if (stops_early) return done;
            } else if (best < 0 || lists[list][done.taken[list]].score > lists[best][done.taken[best]].score) {
                best = list;
            }
        }
        if (best < 0) return done;
        if (to) __builtin_memmove(to++, lists[best] + done.taken[best], sizeof *to);
        ++done.taken[best];
    }
}

// Each 32 elements, or else all of them by way of `tmp`.
template <typename T>
void sort(const char* name, Site at, const LocalTensor<T>& dst, const LocalTensor<T>& scores,
          const LocalTensor<uint32_t>& indices, int64_t repeats, const Local* tmp) {
    Call call = sorting_call<T>(name, at);
    if constexpr (type_of<T> & FLOATS) {
        int64_t count = 32 * min(checked_count(call, "repeatTime", repeats, MOST_REPEATS), MOST_REPEATS);
        if (!count) return;
        Step step = call.step();
        T* to = step.writes("dst", dst, count * 8 / sizeof(T));
        const T* score = step.reads("src0", scores, count);
        const uint32_t* index = step.reads("src1", indices, count);
        check_apart(call, "dst", dst.place, 8 * count, "src0", scores.place, count * sizeof(T));
        check_apart(call, "dst", dst.place, 8 * count, "src1", indices.place, count * sizeof *index);
        static Pair<T> rooms[2][32 * MOST_REPEATS];
        __builtin_memset(rooms[0], undefined<uint8_t>(), 8 * count);
        for (int64_t at = 0; at < count; ++at) rooms[0][at].score = score[at], rooms[0][at].index = index[at];
        int now = 0;
        for (int64_t run = 1; run < (tmp ? count : 32); run *= 2, now ^= 1) {
            for (int64_t at = 0; at < count; at += 2 * run) {
                int64_t lengths[] = {min(run, count - at), max(min(run, count - at - run), 0)};
                const Pair<T>* lists[] = {rooms[now] + at, rooms[now] + at + lengths[0]};
                merge(rooms[now ^ 1] + at, lists, lengths, 2, false);
            }
        }
        if (tmp && count > 32) use_scratch(step, call, "tmp", *tmp, 8 * count);
        __builtin_memcpy(to, rooms[now], 8 * count);
    }
}

template <typename T>
void merge_lists(Site at, const LocalTensor<T>& dst, const AscendC::MrgSortSrcList<T>& src,
                 const AscendC::MrgSort4Info& given) {
    Call call = sorting_call<T>("MrgSort", at);
    if constexpr (type_of<T> & FLOATS) {
        int count = given.validBit == 3 ? 2 : given.validBit == 7 ? 3 : given.validBit == 15 ? 4 : 0;
        if (!count) stop(at, "instruction", "validBit of MrgSort is %ld, not 3, 7 or 15", long(given.validBit));
        const char* roles[] = {"src1", "src2", "src3", "src4"};
        Local places[] = {src.src1.place, src.src2.place, src.src3.place, src.src4.place};
        int64_t lengths[4], repeats = checked_count(call, "repeatTimes", given.repeatTimes, MOST_REPEATS);
        bool can_repeat = count == 4 && !given.ifExhaustedSuspension;
        for (int list = 0; list < count; ++list) {
            check_range(call, "a list's length", lengths[list] = given.elementLengths[list], 0, 4095);
            can_repeat &=
                lengths[list] == lengths[0] && places[list].address == places[0].address + 8 * list * lengths[0];
        }
        if (repeats > 1 && !can_repeat) {
            fault(at, "instruction", "MrgSort repeats only over four adjacent lists of one length, with no suspension"),
                repeats = 1;
        }
        if (!repeats) return;
        Step step = call.step();
        constexpr int64_t PER_PAIR = 8 / sizeof(T);
        const Pair<T>* lists[4];
        for (int list = 0; list < count; ++list) {
            Shape shape = {{repeats, 4 * lengths[0] * PER_PAIR}, {lengths[list] * PER_PAIR, 1}};
            lists[list] =
                reinterpret_cast<const Pair<T>*>(step.reads(roles[list], LocalTensor<T>(places[list]), shape, 8));
        }
        const int64_t* taken =
            (state<Merged>() = merge<T>(nullptr, lists, lengths, count, given.ifExhaustedSuspension)).taken;
        int64_t total = taken[0] + taken[1] + taken[2] + taken[3];
        auto* to = reinterpret_cast<Pair<T>*>(step.writes("dst", dst, repeats * total * PER_PAIR));
        for (int list = 0; list < count; ++list) {
            check_apart(call, "dst", dst.place, 8 * repeats * total, roles[list], places[list],
                        8 * ((repeats - 1) * total + lengths[list]));
        }
        for (int64_t repeat = 0; repeat < repeats; ++repeat) {
            merge(to + repeat * total, lists, taken, count, false);
            for (int list = 0; list < count; ++list) lists[list] += total;
        }
    }
}

}  // namespace tilecore::simd

namespace AscendC {

template <typename T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<uint32_t>& src1,
            int64_t repeatTime, TILECORE_SITE) {
    tilecore::simd::sort("Sort32", at, dst, src0, src1, repeatTime, nullptr);
}

template <typename T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& concat, const LocalTensor<uint32_t>& index,
          const LocalTensor<T>& tmp, int64_t repeatTime, TILECORE_SITE) {
    tilecore::simd::sort("Sort", at, dst, concat, index, repeatTime, isFullSort ? &tmp.place : nullptr);
}

template <typename T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params, TILECORE_SITE) {
    tilecore::simd::merge_lists(at, dst, src, params);
}

template <typename T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& sortList, const uint16_t elementCountList[4],
             uint32_t sortedNum[4], int64_t validBit, int64_t repeatTime, TILECORE_SITE) {
    tilecore::simd::merge_lists(at, dst, sortList, {elementCountList, isExhaustedSuspension, validBit, repeatTime});
    for (int list = 0; isExhaustedSuspension && list < 4; ++list)
        sortedNum[list] = tilecore::state<tilecore::simd::Merged>().taken[list];
}

inline void GetMrgSortResult(uint16_t& list1, uint16_t& list2, uint16_t& list3, uint16_t& list4) {
    const int64_t* taken = tilecore::state<tilecore::simd::Merged>().taken;
    list1 = taken[0], list2 = taken[1], list3 = taken[2], list4 = taken[3];
}

// These chips sort the scores as they are.
template <typename T>
void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int64_t, TILECORE_SITE) {
    tilecore::simd::sorting_call<T>("Concat", at), concat = src;
}

// A repeat is 32 pairs, as in the vendor's example and operators. Its table of parameters says 256 bytes of scores.
template <typename T>
void Extract(const LocalTensor<T>& dstValue, const LocalTensor<uint32_t>& dstIndex, const LocalTensor<T>& sorted,
             int64_t repeatTime, TILECORE_SITE) {
    using namespace tilecore::simd;
    Call call = sorting_call<T>("Extract", at);
    int64_t count = 32 * checked_count(call, "repeatTime", repeatTime, MOST_REPEATS);
    if (!count) return;
    tilecore::Step step(at, "Extract", "copy", PIPE_V);
    T* scores = step.writes("dstValue", dstValue, count);
    uint32_t* indices = step.writes("dstIndex", dstIndex, count);
    auto* pairs = reinterpret_cast<const Pair<T>*>(step.reads("sorted", sorted, count * 8 / sizeof(T)));
    check_apart(call, "dstValue", dstValue.place, count * sizeof(T), "sorted", sorted.place, 8 * count);
    for (int64_t pair = 0; pair < count; ++pair) scores[pair] = pairs[pair].score, indices[pair] = pairs[pair].index;
}

// Both count elements of T.
template <typename T>
constexpr uint32_t GetSortOffset(uint32_t elemOffset) { return elemOffset * 8 / sizeof(T); }
template <typename T>
constexpr uint32_t GetSortLen(uint32_t elemCount) { return GetSortOffset<T>(elemCount); }

}  // namespace AscendC
