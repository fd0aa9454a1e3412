// Elementwise steps on tiles of any shape and strides, in pieces that fit the scratch.
#pragma once

#include "source.h"

namespace tiles {

template <typename Op, typename D, typename A, typename B, typename C>
class Mapper {
public:
    __aicore__ inline Mapper(const Nest& nest, const LocalTensor<D>& dst, const A& a, const B& b, const C& c)
        : outer_(nest), dst_(dst), a_(a), b_(b), c_(c) {}

    __aicore__ inline void Run(const Scratch& scratch)
    {
        Plan(scratch);
        const int64_t passes = outer_.Count();
        for (int64_t pass = 0; pass < passes; ++pass) {
            for (int64_t phase = 0; phase < Least(period_, rows_.size); ++phase) {
                RunRows(Moved(outer_.At(pass), rows_, phase), Parts(rows_.size - phase, period_));
            }
        }
    }

private:
    using Out = typename Op::Out;
    static constexpr int64_t kLanes = kBlockLanes<D>;
    static constexpr int64_t kGrain = kBlockLanes<half>;  // scratch holds nothing narrower
    static constexpr int64_t kLongRow = 512;  // a routine takes such rows one by one, where they lie
    static constexpr int64_t kMostSpreadRows = 8 * kMostRepeats;

    // A piece has the dense axis of the results and the longest other one. The rest are loops.
    __aicore__ inline void Plan(Scratch scratch)
    {
        all_.along = outer_.RemoveRow();
        all_.down = rows_ = outer_.RemoveLongest();
        const int64_t columns = all_.along.size, pitch = rows_.strides[0];
        const bool isAligned = outer_.IsAligned(0, kLanes) && pitch % kLanes == 0;
        const bool isRegular[] = {a_.IsRegular(outer_, all_), b_.IsRegular(outer_, all_), c_.IsRegular(outer_, all_)};
        all_.isFlat = pitch == columns && pitch % kLanes != 0 && columns <= kLeastSlotLanes / 2;
        // Rows that are `period_` apart start at the same place in a block.
        while (!all_.isFlat && period_ * pitch % kLanes != 0) {
            period_ *= 2;
        }
        for (int64_t& stride : all_.down.strides) {
            stride *= period_;
        }

        Needs needs;
        a_.Ask(isAligned && isRegular[0], all_, needs);
        b_.Ask(isAligned && isRegular[1], all_, needs);
        c_.Ask(isAligned && isRegular[2], all_, needs);
        isApart_ = Op::kApart && (a_.Shares(dst_) || b_.Shares(dst_) || c_.Shares(dst_));
        const bool hasResult = !std::is_same_v<Out, D> || (!Op::kRepeats && (isApart_ || !isAligned || rows_.size > 1));
        const int64_t slots = needs.slots + needs.hasSpare + hasResult + Op::kTemporaries;
        mostColumns_ = columns, mostRows_ = rows_.size;
        if (slots > 0) {
            const int64_t lanes = (scratch.bytes - Op::kLibraryBytes) / slots / static_cast<int64_t>(sizeof(float));
            const int64_t slotLanes = Most(kLeastSlotLanes, RoundDown(lanes, kLeastSlotLanes));
            needs.holdsPieces = needs.holdsPieces || hasResult || !Op::kRepeats;
            Cut(needs, slotLanes, isAligned ? 0 : kBlockBytes);
            const int64_t used = Least(mostRows_, rows_.size) * RoundUp(mostColumns_ + kBlockBytes, kGrain);
            a_.Reserve(scratch, slotLanes, used);
            b_.Reserve(scratch, slotLanes, used);
            c_.Reserve(scratch, slotLanes, used);
            spare_ = needs.hasSpare ? Carve<float>(scratch, slotLanes) : spare_;
            result_ = hasResult ? Carve<float>(scratch, slotLanes).template ReinterpretCast<Out>() : result_;
        }
        rest_ = scratch;
    }

    // Sets the size of a piece. `head` is the most lanes that come before its first result.
    __aicore__ inline void Cut(Needs needs, int64_t slotLanes, int64_t head)
    {
        a_.Limit(all_, slotLanes, needs), b_.Limit(all_, slotLanes, needs), c_.Limit(all_, slotLanes, needs);
        const int64_t columns = all_.along.size;
        mostColumns_ = Least(needs.holdsPieces ? slotLanes - head : columns, needs.mostColumns);
        mostColumns_ = mostColumns_ >= columns ? columns : Whole(mostColumns_, kBlockBytes);
        all_.isFlat = all_.isFlat && mostColumns_ == columns;
        int64_t rows = Least(slotLanes / kGrain, kMostSpreadRows);
        if (needs.holdsPieces) {
            const int64_t width = RoundUp(Least(head, kLanes - 1) + mostColumns_, kGrain);
            rows = all_.isFlat ? (slotLanes - head) / columns : Least(slotLanes / width, rows);
        }
        const bool isByRow =
            (!Op::kRepeats && columns >= kLongRow) || (!all_.isFlat && all_.down.strides[0] % kLanes != 0);
        mostRows_ = isByRow ? 1 : Whole(Least(rows, needs.mostRows), kLanes);
    }

    // A multiple of `unit` if it can be, so that the next piece starts as this one does.
    __aicore__ static inline int64_t Whole(int64_t size, int64_t unit)
    {
        return size > unit ? RoundDown(size, unit) : size;
    }

    __aicore__ inline void RunRows(const Offsets& start, int64_t rows)
    {
        Piece piece = all_;
        for (int64_t column = 0; column < all_.along.size; column += mostColumns_) {
            for (int64_t row = 0; row < rows; row += mostRows_) {
                piece.start = Moved(Moved(start, all_.along, column), all_.down, row);
                piece.down.size = Least(mostRows_, rows - row);
                piece.along.size = Least(mostColumns_, all_.along.size - column);
                piece.head = piece.start.of[0] % kLanes;
                piece.width = piece.isFlat ? piece.along.size : RoundUp(piece.head + piece.along.size, kGrain);
                RunPiece(piece);
            }
        }
    }

    __aicore__ inline void RunPiece(const Piece& piece)
    {
        const Rows<D> dst = {dst_, piece.start.of[0] - piece.head, piece.down.strides[0], false};
        const auto a = a_.Fetch(piece, spare_);
        const auto b = b_.Fetch(piece, spare_);
        const auto c = c_.Fetch(piece, spare_);
        if constexpr (std::is_same_v<Out, D>) {
            // A routine writes every lane from the first to the last.
            const bool hasGaps = piece.down.size > 1 && (dst.pitch != piece.along.size || dst.pitch != piece.width);
            if (Op::kRepeats || (piece.head == 0 && !hasGaps && !isApart_)) {
                Compute(piece, dst, a, b, c);
                return;
            }
        }
        if constexpr (!std::is_same_v<Out, D> || !Op::kRepeats) {
            const Rows<Out> result = {result_, 0, piece.width, false};
            Compute(piece, result, a, b, c);
            Issue<Move<D, Out>>(piece.Extent(), dst, result);
        }
    }

    template <typename X, typename Y, typename Z>
    __aicore__ inline void Compute(const Piece& piece, const Rows<Out>& y, const X& a, const Y& b, const Z& c)
    {
        if constexpr (Op::kRepeats) {
            Issue<Op>(piece.Extent(), y, a, b);
        } else {
            Op::Run(rest_, Lane(y, 0, 0), Lane(a, 0, 0), Lane(b, 0, 0), Lane(c, 0, 0),
                    static_cast<int32_t>(piece.Lanes()));
        }
    }

    Nest outer_;
    Axis rows_;
    Piece all_ = {};
    int64_t period_ = 1, mostColumns_ = 0, mostRows_ = 0;
    bool isApart_ = false;
    LocalTensor<D> dst_;
    Source<Op, 1, A> a_;
    Source<Op, 2, B> b_;
    Source<Op, 3, C> c_;
    LocalTensor<float> spare_;
    LocalTensor<Out> result_;
    Scratch rest_;
};

// Sources are whole buffers, in which `nest` places them, or scalars.
template <typename Op, typename D, typename A, typename B = None, typename C = None>
__aicore__ inline void MapNest(const Scratch& scratch, Nest nest, const LocalTensor<D>& dst, const A& a,
                               const B& b = {}, const C& c = {})
{
    if (nest.Count() > 0) {
        nest.Merge();
        Mapper<Op, D, A, B, C>(nest, dst, a, b, c).Run(scratch);
    }
}

// dst = Op(sources), where each is a tile or a scalar. dst may be a source, lane for lane.
template <typename Op, typename D, int Rank, typename... Sources>
__aicore__ inline void Map(const Scratch& scratch, const Tile<D, Rank>& dst, const Sources&... sources)
{
    MapNest<Op>(scratch, NestOf(dst, sources...), dst.buffer, DataOf(sources)...);
}

// Bytes are worked on as half, which holds them all.
template <typename T>
using Worked = std::conditional_t<sizeof(T) == 1, half, T>;

// Operand 1 of `nest` is the source. It converts as one Cast does.
template <typename D, typename S>
__aicore__ inline void CopyNest(const Scratch& scratch, Nest nest, const LocalTensor<D>& dst, const LocalTensor<S>& src)
{
    if constexpr (std::is_same_v<D, S> && sizeof(D) == 8) {  // as pairs of words
        for (int k = 0; k < 2; ++k) {
            nest.start.of[k] *= 2;
            for (int at = 0; at < nest.rank; ++at) {
                nest.axes[at].strides[k] *= 2;
            }
        }
        nest.Insert({2, {1, 1}});
        CopyNest(scratch, nest, dst.template ReinterpretCast<int32_t>(), src.template ReinterpretCast<int32_t>());
    } else {
        MapNest<Move<D, Worked<S>>>(scratch, nest, dst, src);
    }
}

template <typename D, int Rank, typename S, int SourceRank>
__aicore__ inline void Copy(const Scratch& scratch, const Tile<D, Rank>& dst, const Tile<S, SourceRank>& src)
{
    CopyNest(scratch, NestOf(dst, src), dst.buffer, src.buffer);
}

template <typename D, int Rank, typename Scalar>
__aicore__ inline void Fill(const Scratch& scratch, const Tile<D, Rank>& dst, Scalar value)
{
    if constexpr (sizeof(D) == 1) {
        Map<Move<D, half>>(scratch, dst, Convert<D>(value));
    } else if constexpr (sizeof(D) == 8) {  // each half of every element
        Tile<int32_t, Rank> words =
            {dst.buffer.template ReinterpretCast<int32_t>(), 2 * dst.offset, dst.shape, dst.strides};
        for (int axis = 0; axis < Rank; ++axis) {
            words.strides[axis] *= 2;
        }
        Fill(scratch, words, static_cast<int32_t>(Convert<D>(value)));
        ++words.offset;
        Fill(scratch, words, static_cast<int32_t>(Convert<D>(value) >> 32));
    } else {
        Map<Duplicate<D>>(scratch, dst, value);
    }
}

}  // namespace tiles
