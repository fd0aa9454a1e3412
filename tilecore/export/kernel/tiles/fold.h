// Reductions. Terms are combined lane by lane, and only the last 256 bytes of a row across lanes.
//
// In their nests, operand 0 is the result, 1 the source and 2 the weights.
#pragma once

#include "map.h"

namespace tiles {

// `Op` combines two values. With weights, it is MulAddDst, and `Product` makes the first term.
template <typename Op, typename Product, typename D, typename S, typename W>
class Folder {
public:
    __aicore__ inline Folder(const Scratch& scratch, const LocalTensor<D>& dst, const LocalTensor<S>& src,
                             const W& weights)
        : scratch_(scratch), dst_(dst), src_(src), weights_(weights) {}

    __aicore__ inline void Run(Nest kept, Nest folded, bool isSum)
    {
        const bool isAlongRows = folded.rank > 0 && IsAlongRows(kept, folded.axes[0]);
        inGroups_ = isSum && !isAlongRows && IsLong(folded);
        if constexpr (std::is_same_v<D, T>) {
            Nest outer = kept;
            outer.RemoveRow();
            if (!isAlongRows && !inGroups_ && outer.IsAligned(0, kBlockLanes<T>)) {
                Accumulate(kept, folded, dst_, true);
                return;
            }
        }
        room_ = Most(kLanes, RoundDown(scratch_.bytes / (inGroups_ ? 4 : 2) / sizeof(T), kLanes));
        sums_ = Carve<T>(scratch_, room_);
        group_ = inGroups_ ? Carve<T>(scratch_, room_) : sums_;
        if (isAlongRows) {
            AlongRows(kept, folded);
        } else {
            DownColumns(kept, folded);
        }
    }

private:
    using T = typename Op::In;
    static constexpr bool kIsWeighted = !std::is_same_v<W, None>;
    static constexpr int64_t kLanes = kRepeatBytes / sizeof(T);
    static constexpr int64_t kGroup = 128;  // terms

    // Over a long run of like terms, the roundings all go one way. So such a sum is taken in groups.
    __aicore__ inline bool IsLong(const Nest& folded) const
    {
        if constexpr (std::is_same_v<T, float> && !kIsWeighted) {
            return folded.Count() > 2 * kGroup && scratch_.bytes >= 16 * kRepeatBytes;
        }
        return false;
    }

    __aicore__ inline void AccumulateGroups(const Nest& nest, Nest folded)
    {
        const Axis terms = folded.RemoveLongest();
        const int64_t step = Most(1, kGroup / folded.Count());
        Nest both = nest;
        both.start.of[1] = both.start.of[0];
        for (int at = 0; at < both.rank; ++at) {
            both.axes[at].strides[1] = both.axes[at].strides[0];
        }
        for (int64_t first = 0; first < terms.size; first += step) {
            Nest some = folded;
            some.start = Moved(folded.start, terms, first);
            some.Insert(Resized(terms, Least(step, terms.size - first)), 1);
            Accumulate(nest, some, first == 0 ? sums_ : group_, true);
            if (first > 0) {
                Chain(both, sums_, group_);
            }
        }
    }

    // A few terms are not worth the lanes, where there are many results.
    __aicore__ static inline bool IsAlongRows(const Nest& kept, const Axis& terms)
    {
        bool isInnermost = true;
        for (int at = 0; at < kept.rank; ++at) {
            const int64_t stride = Magnitude(kept.axes[at].strides[1]);
            isInnermost = isInnermost && (stride == 0 || stride > terms.strides[1] ||
                                          (stride == terms.strides[1] && kept.axes[at].size < terms.size));
        }
        return isInnermost && (terms.size > 4 || kept.Count() < kLanes);
    }

    // sums = Op(terms, sums) over both nests. If `starts`, the first term is not combined but copied.
    __aicore__ inline void Accumulate(Nest nest, const Nest& folded, const LocalTensor<T>& sums, bool starts)
    {
        for (int k = 1; k < kOperands; ++k) {
            nest.start.of[k] += folded.start.of[k];
        }
        if (!starts) {
            Combine(nest, sums);
        } else if constexpr (kIsWeighted) {
            MapNest<Product>(scratch_, nest, sums, src_, weights_);
        } else {
            CopyNest(scratch_, nest, sums, src_);
        }
        for (int at = 0; at < folded.rank; ++at) {
            Nest later = nest;
            later.start = Moved(nest.start, folded.axes[at], 1);
            later.Insert(Resized(folded.axes[at], folded.axes[at].size - 1));
            Combine(later, sums);
            nest.Insert(folded.axes[at]);
        }
    }

    __aicore__ inline void Combine(const Nest& nest, const LocalTensor<T>& sums)
    {
        if constexpr (kIsWeighted) {
            MapNest<Op>(scratch_, nest, sums, src_, weights_);
        } else {
            Chain(nest, sums, src_);
        }
    }

    template <typename U>
    __aicore__ inline void Chain(Nest nest, const LocalTensor<T>& sums, const LocalTensor<U>& terms)
    {
        nest.start.of[2] = nest.start.of[0];
        for (int at = 0; at < nest.rank; ++at) {
            nest.axes[at].strides[2] = nest.axes[at].strides[0];
        }
        MapNest<Op>(scratch_, nest, sums, terms, sums);
    }

    // The results do not start on blocks, or have another type, so they are made in scratch.
    __aicore__ inline void DownColumns(Nest kept, const Nest& folded)
    {
        const Axis columns = kept.Remove(0), rows = kept.RemoveLongest();
        const int64_t width = Least(RoundUp(columns.size, kBlockLanes<T>), room_), height = room_ / width;
        for (int64_t pass = 0; pass < kept.Count(); ++pass) {
            for (int64_t row = 0; row < rows.size; row += height) {
                for (int64_t column = 0; column < columns.size; column += width) {
                    const Offsets start = Moved(Moved(kept.At(pass), rows, row), columns, column);
                    const Axis along = Resized(columns, Least(width, columns.size - column));
                    const Axis down = Resized(rows, Least(height, rows.size - row));
                    const Nest piece = InScratch(start, along, down, width);
                    inGroups_ ? AccumulateGroups(piece, folded) : Accumulate(piece, folded, sums_, true);
                    Deliver(start, along, down, width);
                }
            }
        }
    }

    __aicore__ inline void AlongRows(Nest kept, Nest folded)
    {
        const Axis terms = folded.Remove(0), rows = kept.RemoveLongest();
        const Axis lanes = Resized(terms, Least(terms.size, kLanes));
        const int64_t whole = RoundDown(terms.size, lanes.size), width = RoundUp(lanes.size, kBlockLanes<T>);
        const int64_t height = Least(room_ / width, kMostRepeats);
        Nest strips = folded;
        strips.Insert({whole / lanes.size, {0, lanes.size * terms.strides[1], lanes.size * terms.strides[2]}}, 1);
        for (int64_t pass = 0; pass < kept.Count(); ++pass) {
            for (int64_t row = 0; row < rows.size; row += height) {
                const Offsets start = Moved(kept.At(pass), rows, row);
                const Axis down = Resized(rows, Least(height, rows.size - row));
                Accumulate(InScratch(start, lanes, down, width), strips, sums_, true);
                if (whole < terms.size) {
                    const Axis tail = Resized(terms, terms.size - whole);
                    Accumulate(InScratch(Moved(start, terms, whole), tail, down, width), folded, sums_, false);
                }
                FoldLanes(start, down, lanes.size, width);
            }
        }
    }

    // One result from each row of the sums.
    __aicore__ inline void FoldLanes(const Offsets& start, const Axis& down, int64_t lanes, int64_t width)
    {
        if constexpr (Op::kReduces) {
            const int32_t mask = static_cast<int32_t>(lanes), rows = static_cast<int32_t>(down.size);
            const int32_t pitch = static_cast<int32_t>(width / kBlockLanes<T>);
            if constexpr (std::is_same_v<D, T>) {
                const int32_t stride = static_cast<int32_t>(Most(1, down.strides[0]));
                Op::Reduce(dst_[static_cast<uint32_t>(start.of[0])], sums_, mask, rows, stride, 1, pitch), Barrier();
                return;
            }
            Op::Reduce(sums_, sums_, mask, rows, static_cast<int32_t>(width), 1, pitch), Barrier();
        } else {  // the far half of the lanes joins the near half, again and again
            for (int64_t near = kLanes / 2; near > 0; near /= 2) {
                if (lanes > near) {
                    Nest nest;
                    nest.start.of[1] = near;
                    nest.Insert({lanes - near, {1, 1}}), nest.Insert({down.size, {width, width}});
                    Chain(nest, sums_, sums_);
                    lanes = near;
                }
            }
        }
        Deliver(start, {}, down, width);
    }

    // A piece whose results go to the front of the sums, in rows of `width`.
    __aicore__ static inline Nest InScratch(Offsets start, Axis along, Axis down, int64_t width)
    {
        Nest nest;
        start.of[0] = 0, along.strides[0] = 1, down.strides[0] = width;
        nest.start = start;
        nest.Insert(along), nest.Insert(down);
        return nest;
    }

    __aicore__ inline void Deliver(const Offsets& start, const Axis& along, const Axis& down, int64_t width)
    {
        Nest nest;
        nest.start.of[0] = start.of[0];
        nest.Insert({along.size, {along.strides[0], 1}}), nest.Insert({down.size, {down.strides[0], width}});
        CopyNest(scratch_, nest, dst_, sums_);
    }

    Scratch scratch_;
    LocalTensor<D> dst_;
    LocalTensor<S> src_;
    W weights_;
    LocalTensor<T> sums_, group_;
    bool inGroups_ = false;
    int64_t room_ = 0;
};

constexpr uint32_t kToShape = ~0U;  // in place of bits: the axes along which `dst` has the size 1

// Folds `src` along the axes whose bits are set. `dst` drops them, or keeps them with the size 1.
// `empty` is the result where there are no terms.
template <typename Op, uint32_t Axes, typename Product = None, typename D, int Rank, typename Empty, typename S,
          int SourceRank, typename W = None>
__aicore__ inline void Fold(const Scratch& scratch, const Tile<D, Rank>& dst, Empty empty,
                            const Tile<S, SourceRank>& src, const W& weights = {})
{
    Nest kept, folded;
    kept.start = {{dst.offset, src.offset, OffsetOf(weights)}};
    for (int back = 1, backInDst = 1; back <= SourceRank; ++back) {
        const bool isFolded = Axes == kToShape ? dst.shape[Rank - back] == 1 : (Axes >> (SourceRank - back)) & 1;
        const Axis axis = {src.shape[SourceRank - back],
                           {isFolded ? 0 : StrideOf(dst, backInDst), StrideOf(src, back), StrideOf(weights, back)}};
        isFolded ? folded.Insert(axis, 1) : kept.Insert(axis);
        backInDst += !isFolded || Rank == SourceRank;
    }
    if (kept.Count() > 0 && folded.Count() == 0) {
        Fill(scratch, dst, empty);
    } else if (kept.Count() > 0) {
        kept.Merge(), folded.Merge();
        using Weights = std::decay_t<decltype(DataOf(weights))>;
        Folder<Op, Product, D, S, Weights> folder(scratch, dst.buffer, src.buffer, DataOf(weights));
        folder.Run(kept, folded, empty == 0);
    }
}

}  // namespace tiles
