// One vector instruction over rows that start on blocks, in as few calls as its forms allow.
#pragma once

#include "nest.h"

namespace tiles {

constexpr int64_t kMostRepeats = 255;
constexpr int64_t kMostRepeatStride = 255;  // in blocks

__aicore__ inline void Barrier() { AscendC::PipeBarrier<PIPE_V>(); }

// Takes whole blocks from the front of the scratch.
template <typename T>
__aicore__ inline LocalTensor<T> Carve(Scratch& scratch, int64_t count)
{
    const int64_t bytes = RoundUp(count * sizeof(T), kBlockBytes);
    if (bytes > scratch.bytes) {
        AscendC::Trap();  // the tiling left too little UB
    }
    LocalTensor<T> part = scratch.buffer.template ReinterpretCast<T>();
    part.SetSize(static_cast<uint32_t>(bytes / sizeof(T)));
    scratch.buffer = scratch.buffer[static_cast<uint32_t>(bytes)];
    scratch.bytes -= bytes;
    return part;
}

template <typename U, typename T>
__aicore__ inline LocalTensor<U> As(const LocalTensor<T>& tensor) { return tensor.template ReinterpretCast<U>(); }

template <typename T>
__aicore__ inline auto AsFloats(const LocalTensor<T>& tensor)
{
    return As<std::conditional_t<sizeof(T) == 2, half, float>>(tensor);
}

// An operation is a struct with `Run`, and these facts.
template <typename Result, typename Source = Result>
struct Instruction {
    using Out = Result;
    using In = Source;
    using First = Source;  // the type of the first source, which may be a condition
    static constexpr bool kRepeats = true;  // Run takes a mask, repeats and strides
    static constexpr bool kCounts = true;  // Run takes a count
    static constexpr bool kChains = false;  // a repeat may read as src1 what the one before it wrote
    static constexpr bool kReduces = false;  // Reduce folds the lanes of each repeat
    static constexpr int kScalar = 0;  // which source is passed as a scalar, from 1
    static constexpr int kTemporaries = 0;
    static constexpr int64_t kLibraryBytes = 0;
    static constexpr bool kCompares = false;  // it reads its sources to the end of a repeat
    static constexpr bool kApart = false;  // its result may not overlap a source
};

// Several calls on dense operands. Its Run takes scratch first.
template <typename Result, typename Source = Result>
struct Routine : Instruction<Result, Source> {
    static constexpr bool kRepeats = false;
};

// Rows of `columns` lanes, after `head` lanes that stay as they are.
struct Area {
    int64_t rows, head, columns;
};

// An operand whose rows start on blocks. If it is `spread`, one block stands for a whole row.
template <typename T>
struct Rows {
    LocalTensor<T> buffer;
    int64_t offset, pitch;
    bool spread;
};

template <typename T>
__aicore__ inline LocalTensor<T> Lane(const Rows<T>& rows, int64_t row, int64_t lane)
{
    return rows.buffer[static_cast<uint32_t>(rows.offset + row * rows.pitch + (rows.spread ? 0 : lane))];
}

template <typename Scalar>
__aicore__ inline Scalar Lane(const Scalar& scalar, int64_t, int64_t) { return scalar; }

template <typename T, typename U>
__aicore__ inline bool IsSame(const LocalTensor<T>& a, const LocalTensor<U>& b)
{
    return As<uint8_t>(a).GetPhyAddr() == As<uint8_t>(b).GetPhyAddr();
}

template <typename T, typename Scalar>
__aicore__ inline bool IsSame(const LocalTensor<T>&, const Scalar&) { return false; }

// An operand's strides in blocks. A scalar fits any form.
struct Blocks {
    bool isDense = true;
    int64_t within = 1;  // between the blocks of a repeat
    int64_t along = 0;  // between repeats along a row
    int64_t down = 0;  // between rows
};

template <typename T>
__aicore__ inline Blocks BlocksOf(const Rows<T>& rows, int64_t lanes, int64_t columns)
{
    if (rows.spread) {
        return {rows.pitch == 0, 0, 0, rows.pitch / kBlockLanes<T>};
    }
    return {rows.pitch == columns, 1, lanes / kBlockLanes<T>, rows.pitch / kBlockLanes<T>};
}

template <typename Scalar>
__aicore__ inline Blocks BlocksOf(const Scalar&, int64_t, int64_t) { return {}; }

template <typename Op, typename Y, typename A, typename B, typename... Form>
__aicore__ inline void Call(const Y& y, const A& a, const B& b, Form... form)
{
    if constexpr (std::is_same_v<B, None>) {
        Op::Run(y, a, form...);
    } else {
        Op::Run(y, a, b, form...);
    }
}

__aicore__ inline uint64_t LowBits(int64_t count) { return count <= 0 ? 0 : count >= 64 ? ~0ULL : (1ULL << count) - 1; }

// dst[i] = first + i, for lanes of 4 bytes. On the 910B, CreateVecIndex writes its first block on pipe S without
// waiting for V, and to wait would hold up the next loads. So there each bit of i is added in turn.
template <typename T>
__aicore__ inline void CountUp(const LocalTensor<T>& dst, T first, int32_t count)
{
#if TILES_950
    AscendC::CreateVecIndex(dst, first, count), Barrier();
#else
    constexpr int32_t kLanes = kRepeatBytes / sizeof(T);
    AscendC::Duplicate(dst, first, count < kLanes ? count : kLanes), Barrier();
    for (int32_t bit = 1; bit < count; bit *= 2) {
        if (bit < kLanes) {
            const uint64_t hasBit = ~0ULL / ((1ULL << bit) + 1) << bit;  // 0xAA..., 0xCC..., 0xF0...
            uint64_t mask[2] = {hasBit & LowBits(count), 0};
            AscendC::Adds(dst, dst, static_cast<T>(bit), mask, 1, AscendC::UnaryRepeatParams{1, 1, 8, 8});
        } else {
            AscendC::Adds(dst[bit], dst, static_cast<T>(bit), static_cast<int32_t>(Least(bit, count - bit)));
        }
        Barrier();
    }
#endif
}

template <typename Op, typename A, typename B>
class Issuer {
public:
    using Y = Rows<typename Op::Out>;

    __aicore__ inline Issuer(const Area& area, const Y& y, const A& a, const B& b)
        : area_(area), y_(y), a_(a), b_(b), blocks_{BlocksOf(y, kLanes, area.columns),
          BlocksOf(a, kLanes, area.columns), BlocksOf(b, kLanes, area.columns)} {}

    __aicore__ inline void Run()
    {
        bool isDense = area_.head == 0;
        bool canGoDown = Op::kChains || y_.pitch != 0;
        if (y_.pitch != 0 && y_.pitch < area_.head + area_.columns) {
            // Neighbouring rows share a block, and a repeat may not read what the one before it wrote.
            canGoDown = !IsSame(Lane(y_, 0, 0), Lane(a_, 0, 0)) && !IsSame(Lane(y_, 0, 0), Lane(b_, 0, 0));
        }
        for (const Blocks& each : blocks_) {
            isDense = isDense && each.isDense;
            canGoDown = canGoDown && each.down >= 0 && each.down <= kMostRepeatStride;
        }
        if (isDense) {
            area_ = {1, 0, area_.rows * area_.columns};
        }
        const int64_t strips = Parts(area_.head + area_.columns, kLanes);
        if (canGoDown && strips * Parts(area_.rows, kMostRepeats) < area_.rows) {
            Down(strips);
            return;
        }
        for (int64_t row = 0; row < area_.rows; ++row) {
            AwaitEarlierRows(row);
            Along(row);
        }
    }

private:
    static constexpr int64_t kWidest = sizeof(typename Op::In) > sizeof(typename Op::Out) ? sizeof(typename Op::In)
                                                                                          : sizeof(typename Op::Out);
    static constexpr int64_t kLanes = kRepeatBytes / kWidest;

    // Each repeat takes one row of a strip.
    __aicore__ inline void Down(int64_t strips)
    {
        for (int64_t row = 0; row < area_.rows; row += kMostRepeats) {
            AwaitEarlierRows(row);
            for (int64_t strip = 0; strip < strips; ++strip) {
                Repeat(row, strip * kLanes, Least(area_.rows - row, kMostRepeats), true);
            }
        }
    }

    __aicore__ inline void Along(int64_t row)
    {
        if constexpr (Op::kCounts) {
            if (area_.head == 0 && blocks_[1].within == 1 && blocks_[2].within == 1) {
                Call<Op>(Lane(y_, row, 0), Lane(a_, row, 0), Lane(b_, row, 0), static_cast<int32_t>(area_.columns));
                return;
            }
        }
        const int64_t end = area_.head + area_.columns;
        for (int64_t lane = 0, repeats = 0; lane < end; lane += repeats * kLanes) {
            repeats = lane < area_.head ? 1 : Most(1, Least((end - lane) / kLanes, kMostRepeats));
            Repeat(row, lane, repeats, false);
        }
    }

    __aicore__ inline void Repeat(int64_t row, int64_t lane, int64_t repeats, bool goesDown)
    {
        const int64_t first = area_.head - lane, end = Least(area_.head + area_.columns - lane, kLanes);
        uint64_t mask[2] = {LowBits(end) & ~LowBits(first), LowBits(end - 64)};
        uint8_t within[3], between[3];
        for (int k = 0; k < 3; ++k) {
            within[k] = static_cast<uint8_t>(blocks_[k].within);
            between[k] = static_cast<uint8_t>(goesDown ? blocks_[k].down : blocks_[k].along);
        }
        const auto y = Lane(y_, row, lane);
        const uint8_t times = static_cast<uint8_t>(repeats);
        if constexpr (std::is_same_v<B, Rows<typename Op::In>>) {
            Call<Op>(y, Lane(a_, row, lane), Lane(b_, row, lane), mask, times,
                     AscendC::BinaryRepeatParams{1, within[1], within[2], between[0], between[1], between[2]});
        } else {
            Call<Op>(y, Lane(a_, row, lane), b_, mask, times,
                     AscendC::UnaryRepeatParams{1, within[1], between[0], between[1]});
        }
    }

    // In a fold, all rows have one result.
    __aicore__ inline void AwaitEarlierRows(int64_t row) const
    {
        if (row > 0 && y_.pitch == 0) {
            Barrier();
        }
    }

    Area area_;
    const Y& y_;
    const A& a_;
    const B& b_;
    const Blocks blocks_[3];
};

template <typename Op, typename A, typename B = None>
__aicore__ inline void Issue(const Area& area, const Rows<typename Op::Out>& y, const A& a, const B& b = {})
{
    Issuer<Op, A, B>(area, y, a, b).Run();
    Barrier();
}

// Cast, rounding as numpy does: toward zero for an integer, and else to the nearest even.
template <typename To, typename From>
struct Move : Instruction<To, From> {
    template <typename... Form>
    __aicore__ static inline void Run(const LocalTensor<To>& y, const LocalTensor<From>& a, Form... form)
    {
        using AscendC::RoundMode;
        constexpr bool kFromInteger = std::is_integral_v<From>, kToInteger = std::is_integral_v<To>;
        constexpr RoundMode kMode = kToInteger && !kFromInteger ? RoundMode::CAST_TRUNC
                                    : kToInteger || sizeof(To) > sizeof(From) ? RoundMode::CAST_NONE
                                                                              : RoundMode::CAST_RINT;
        AscendC::Cast(y, a, kMode, form...);
    }
};

template <typename T>
struct Move<T, T> : Instruction<T> {
    static constexpr bool kCounts = false;

    __aicore__ static inline void Run(const LocalTensor<T>& y, const LocalTensor<T>& a, uint64_t* mask, uint8_t repeats,
                                      const AscendC::UnaryRepeatParams& p)
    {
        AscendC::Copy(y, a, mask, repeats, {p.dstBlkStride, p.srcBlkStride, p.dstRepStride, p.srcRepStride});
    }
};

template <typename T>
struct Duplicate : Instruction<T> {
    static constexpr int kScalar = 1;

    __aicore__ static inline void Run(const LocalTensor<T>& y, T a, int32_t count) { AscendC::Duplicate(y, a, count); }

    __aicore__ static inline void Run(const LocalTensor<T>& y, T a, uint64_t* mask, uint8_t repeats,
                                      const AscendC::UnaryRepeatParams& p)
    {
        AscendC::Duplicate(y, a, mask, repeats, p.dstBlkStride, p.dstRepStride);
    }
};

}  // namespace tiles
