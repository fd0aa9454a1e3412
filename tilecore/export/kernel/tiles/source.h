// A source of a map, brought piece by piece into the lanes where its results lie.
//
// A vector instruction reads whole blocks, with no stride between lanes. A source that lies
// otherwise goes to scratch first: by Brcb if it has one value for each row, and else by Gather.
#pragma once

#include "issue.h"

namespace tiles {

constexpr int64_t kLeastSlotLanes = 128;  // a slot of scratch has a multiple of this many lanes of 4 bytes

// Part of a step. In scratch, element (r, c) is at lane `head + r * width + c`.
struct Piece {
    Offsets start;
    Axis down, along;
    int64_t head;  // the lanes before the first result in its block
    int64_t width;
    bool isFlat;  // the rows of results lie back to back, off blocks, so they count as one row

    __aicore__ inline int64_t Lanes() const { return head + (down.size - 1) * width + along.size; }
    __aicore__ inline Area Extent() const
    {
        return isFlat ? Area{1, head, down.size * along.size} : Area{down.size, head, along.size};
    }
};

// What a step asks of scratch, and what its sources allow.
struct Needs {
    int64_t slots = 0;
    bool hasSpare = false;  // one more slot, for a source on its way to its own
    bool holdsPieces = false;  // some slot holds every lane of a piece
    int64_t mostColumns = INT32_MAX, mostRows = INT32_MAX;
};

// The byte offsets by which Gather makes a piece. They serve every piece of the same shape.
class GatherTable {
public:
    LocalTensor<int32_t> offsets;

    // `work` is overwritten. Lanes that hold no element repeat one that does.
    template <typename T>
    __aicore__ inline void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t start, int64_t pitch,
                                  int64_t step, const Piece& piece)
    {
        const int64_t rows = piece.down.size, columns = piece.along.size;
        const int64_t behind = -Least(0, (rows - 1) * pitch) - Least(0, (columns - 1) * step);
        if (rows > rows_ || columns != columns_ || piece.head != head_ || behind != behind_) {
            rows_ = rows, columns_ = columns, head_ = piece.head, behind_ = behind;
            Fill(dst.template ReinterpretCast<float>(), pitch * sizeof(T), step * sizeof(T), behind * sizeof(T), piece);
        }
        const int64_t first = start - behind, block = RoundDown(first, kBlockLanes<T>);
        AscendC::Gather(dst, src[static_cast<uint32_t>(block)], offsets.ReinterpretCast<uint32_t>(),
                        static_cast<uint32_t>((first - block) * sizeof(T)), static_cast<uint32_t>(piece.Lanes()));
        Barrier();
    }

private:
    __aicore__ inline void Fill(const LocalTensor<float>& row, int64_t pitch, int64_t step, int64_t base,
                                const Piece& piece)
    {
        const int32_t n = static_cast<int32_t>(piece.Lanes());
        if (rows_ == 1) {
            CountUp(offsets, static_cast<int32_t>(-head_), n);
            if (head_ > 0) {
                AscendC::Maxs(offsets, offsets, 0, n), Barrier();
            }
            AscendC::Muls(offsets, offsets, static_cast<int32_t>(step), n), Barrier();
        } else {  // only floats divide, and they hold every offset in UB exactly
            const LocalTensor<float> lane = offsets.ReinterpretCast<float>();
            const float width = static_cast<float>(piece.width);
            CountUp(lane, static_cast<float>(-head_), n);
            AscendC::Maxs(lane, lane, 0.0f, n), Barrier();
            AscendC::Muls(row, lane, 1.000001f / width, n), Barrier();  // never just below a whole number
            AscendC::Cast(row, row, AscendC::RoundMode::CAST_FLOOR, n), Barrier();
            AscendC::Axpy(lane, row, -width, n), Barrier();
            AscendC::Mins(lane, lane, static_cast<float>(columns_ - 1), n), Barrier();
            AscendC::Muls(lane, lane, static_cast<float>(step), n), Barrier();
            AscendC::Axpy(lane, row, static_cast<float>(pitch), n), Barrier();
            AscendC::Cast(offsets, lane, AscendC::RoundMode::CAST_RINT, n), Barrier();
        }
        if (base > 0) {
            AscendC::Adds(offsets, offsets, static_cast<int32_t>(base), n), Barrier();
        }
    }

    int64_t rows_ = 0, columns_ = 0, head_ = 0, behind_ = 0;
};

template <typename Op, int K>
using SourceType = std::conditional_t<K == 1, typename Op::First, typename Op::In>;

// Source K of Op, which is a scalar or None.
template <typename Op, int K, typename Data>
class Source {
public:
    using T = SourceType<Op, K>;
    static constexpr int64_t kLanes = 1;
    static constexpr bool kIsStaged = !std::is_same_v<Data, None> && Op::kScalar != K;

    __aicore__ inline explicit Source(const Data& value) : value_(value) {}
    __aicore__ inline bool IsRegular(const Nest&, const Piece&) const { return true; }
    template <typename D>
    __aicore__ inline bool Shares(const LocalTensor<D>&) const { return false; }
    __aicore__ inline void Limit(const Piece&, int64_t, Needs&) const {}

    __aicore__ inline void Ask(bool, const Piece&, Needs& needs) const { needs.slots += kIsStaged; }

    __aicore__ inline void Reserve(Scratch& scratch, int64_t slotLanes, int64_t used)
    {
        if constexpr (kIsStaged) {
            values_ = Carve<float>(scratch, slotLanes).template ReinterpretCast<T>();
            const int64_t count = Op::kRepeats ? kBlockLanes<T> : Least(slotLanes, used);
            AscendC::Duplicate(values_, Convert<T>(value_), static_cast<int32_t>(count)), Barrier();
        }
    }

    __aicore__ inline auto Fetch(const Piece&, const LocalTensor<float>&) const
    {
        if constexpr (kIsStaged) {
            return Rows<T>{values_, 0, 0, true};
        } else if constexpr (Op::kScalar == K) {
            return Convert<T>(value_);
        } else {
            return None{};
        }
    }

private:
    Data value_;
    LocalTensor<T> values_;
};

// Source K of Op, which is a tile of S.
template <typename Op, int K, typename S>
class Source<Op, K, LocalTensor<S>> {
public:
    using T = SourceType<Op, K>;
    static constexpr int64_t kLanes = kBlockLanes<S>;

    __aicore__ inline explicit Source(const LocalTensor<S>& buffer) : buffer_(buffer) {}

    // Whether all its rows are dense, and start on blocks.
    __aicore__ inline bool IsRegular(const Nest& outer, const Piece& all) const
    {
        return outer.IsAligned(K, kLanes) && all.down.strides[K] % kLanes == 0 && IsDense(all.along);
    }

    template <typename D>
    __aicore__ inline bool Shares(const LocalTensor<D>& other) const { return IsSame(buffer_, other); }

    __aicore__ inline void Ask(bool isRegular, const Piece& all, Needs& needs)
    {
        hasTable_ = !isRegular;
        hasValues_ = hasTable_ || kConverts || Op::kCompares || (!Op::kRepeats && all.down.size > 1);
        needs.slots += hasValues_ + hasTable_;
        needs.hasSpare = needs.hasSpare || (hasTable_ && (kConverts || !Op::kRepeats));
        needs.holdsPieces = needs.holdsPieces || (hasValues_ && (kConverts || !Spreads(all)));
    }

    // Bytes are widened in the spare slot, and the 950 gathers 16-bit elements only from 128 KiB.
    __aicore__ inline void Limit(const Piece& all, int64_t slotLanes, Needs& needs) const
    {
        if (hasTable_ && sizeof(S) <= 2) {
            const int64_t reach = (sizeof(S) == 1 ? slotLanes : 32768) - kBlockBytes;  // for each axis
            needs.mostColumns = Least(needs.mostColumns, Steps(reach, all.along.strides[K]));
            needs.mostRows = Least(needs.mostRows, Steps(reach, all.down.strides[K]));
        }
    }

    __aicore__ inline void Reserve(Scratch& scratch, int64_t slotLanes, int64_t)
    {
        if (hasValues_) {
            values_ = Carve<float>(scratch, slotLanes).template ReinterpretCast<T>();
        }
        if (hasTable_) {
            table_.offsets = Carve<int32_t>(scratch, slotLanes);
        }
    }

    __aicore__ inline Rows<T> Fetch(Piece piece, const LocalTensor<float>& spare)
    {
        if (piece.down.size == 1) {
            piece.down.strides[K] = piece.width;
        }
        if (LiesInPlace(piece)) {
            return Fitted({buffer_, piece.start.of[K] - piece.head, piece.down.strides[K], false}, piece);
        }
        if constexpr (sizeof(S) == 1) {
            return GatheredBytes(piece, spare.ReinterpretCast<half>());
        } else if constexpr (sizeof(S) <= 4) {
            const bool movesOn = kConverts || (!Op::kRepeats && Spreads(piece));
            const auto slot = movesOn ? spare.ReinterpretCast<S>() : values_.template ReinterpretCast<S>();
            const Rows<S> rows =
                Spreads(piece) ? Spread(piece, slot) : Gathered(piece, slot, buffer_, piece.start.of[K]);
            if constexpr (!kConverts) {
                if (!movesOn) {
                    return rows;
                }
            }
            return Staged(rows, piece);
        } else {
            AscendC::Trap();  // 64-bit elements are read only where they lie
            return {};
        }
    }

private:
    static constexpr bool kConverts = !std::is_same_v<S, T>;

    __aicore__ static inline bool IsDense(const Axis& axis) { return axis.size == 1 || axis.strides[K] == 1; }
    __aicore__ static inline int64_t Steps(int64_t reach, int64_t stride)
    {
        return stride == 0 ? INT32_MAX : 1 + reach / Magnitude(stride);
    }

    // Whether it has one value for each row.
    __aicore__ static inline bool Spreads(const Piece& piece)
    {
        const bool isOneRow = piece.down.size == 1 || piece.down.strides[K] == 0;
        return piece.along.strides[K] == 0 && (isOneRow || !piece.isFlat);
    }

    __aicore__ static inline bool LiesInPlace(const Piece& piece)
    {
        const int64_t first = piece.start.of[K] - piece.head, pitch = piece.down.strides[K];
        const bool rowsFit = piece.down.size == 1 || (piece.isFlat ? pitch == piece.width : pitch % kLanes == 0);
        const int64_t lowest = first + Least(0, (piece.down.size - 1) * pitch);
        return IsDense(piece.along) && lowest >= 0 && first % kLanes == 0 && rowsFit;
    }

    // A routine takes rows only at the pitch of its results.
    __aicore__ inline Rows<T> Fitted(const Rows<S>& rows, const Piece& piece)
    {
        if constexpr (kConverts) {
            return Staged(rows, piece);
        } else if constexpr (Op::kRepeats) {
            return rows;
        } else {
            const int64_t read = Op::kCompares ? RoundUp(piece.Lanes(), kLeastSlotLanes) : 0;
            return rows.pitch == piece.width && rows.offset + read <= buffer_.GetSize() ? rows : Staged(rows, piece);
        }
    }

    __aicore__ inline Rows<T> Staged(const Rows<S>& rows, const Piece& piece)
    {
        const Rows<T> staged = {values_, 0, piece.width, false};
        Issue<Move<T, S>>(piece.Extent(), staged, rows);
        return staged;
    }

    // A block for each row.
    __aicore__ inline Rows<S> Spread(Piece piece, const LocalTensor<S>& slot)
    {
        const int64_t start = piece.start.of[K], pitch = piece.down.strides[K];
        const int64_t rows = pitch == 0 ? 1 : piece.down.size;
        if (start % kLanes == 0 && (rows == 1 || pitch == 1)) {
            AscendC::Brcb(slot, buffer_[static_cast<uint32_t>(start)], static_cast<uint8_t>(Parts(rows, 8)), {1, 8});
            Barrier();
        } else {
            const Piece blocks = {{}, {rows}, {kLanes}, 0, kLanes, false};
            table_.Gather(slot, buffer_, start, pitch, 0, blocks);
        }
        return {slot, 0, rows == 1 ? 0 : kLanes, true};
    }

    template <typename U>
    __aicore__ inline Rows<U> Gathered(Piece piece, const LocalTensor<U>& slot, const LocalTensor<U>& from,
                                       int64_t start)
    {
        const int64_t pitch = piece.down.strides[K];
        const bool repeatsRow = pitch == 0 && Op::kRepeats && !piece.isFlat;
        piece.down.size = repeatsRow ? 1 : piece.down.size;
        table_.Gather(slot, from, start, pitch, piece.along.strides[K], piece);
        return {slot, 0, repeatsRow ? 0 : piece.width, false};
    }

    // The 910B gathers no bytes, so all that the piece spans becomes half first.
    __aicore__ inline Rows<half> GatheredBytes(const Piece& piece, const LocalTensor<half>& spare)
    {
        const int64_t down = (piece.down.size - 1) * piece.down.strides[K];
        const int64_t along = (piece.along.size - 1) * piece.along.strides[K];
        const int64_t start = piece.start.of[K], first = RoundDown(start + Least(0, down) + Least(0, along), kLanes);
        const int64_t count = start + Most(0, down) + Most(0, along) + 1 - first;
        Move<half, S>::Run(spare, buffer_[static_cast<uint32_t>(first)], static_cast<int32_t>(count)), Barrier();
        return Gathered(piece, values_, spare, start - first);
    }

    LocalTensor<S> buffer_;
    LocalTensor<T> values_;
    GatherTable table_;
    bool hasValues_ = false, hasTable_ = false;
};

}  // namespace tiles
