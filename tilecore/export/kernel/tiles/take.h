// Rows of a table in UB, picked by indices in UB.
#pragma once

#include "map.h"
#include "scalar.h"

namespace tiles {

struct AddOffsets : Instruction<int32_t> {
    template <typename... Args>
    __aicore__ static inline void Run(Args... args) { AscendC::Add(args...); }
};

// Operand 0 of its nests is the result, and 1 the table.
template <typename T, typename Index>
class Taker {
public:
    __aicore__ inline Taker(const LocalTensor<T>& dst, const LocalTensor<T>& table, const Tile<Index, 1>& indices,
                            const Axis& picks, int64_t rows)
        : dst_(dst), table_(table), indices_(indices), picks_(picks), rows_(rows) {}

    // Long rows take a copy each, so pipe S reads their indices.
    __aicore__ inline void CopyRows(const Scratch& scratch, const Nest& row)
    {
        SetAndWait<AscendC::HardEvent::V_S>();
        Nest nest = row;
        for (int64_t at = 0; at < picks_.size; ++at) {
            nest.start.of[0] = row.start.of[0] + at * picks_.strides[0];
            nest.start.of[1] = row.start.of[1] + RowAt(indices_, at, rows_) * picks_.strides[1];
            CopyNest(scratch, nest, dst_, table_);
        }
        SetAndWait<AscendC::HardEvent::S_V>();
    }

    // Short rows are gathered, with an offset for each element.
    __aicore__ inline void GatherRows(Scratch scratch, Nest row)
    {
        const Axis columns = row.RemoveLongest();
        const int64_t room = Most(kLeastSlotLanes, RoundDown(scratch.bytes / 6 / sizeof(int32_t), kLeastSlotLanes));
        picked_ = Carve<int32_t>(scratch, room), offsets_ = Carve<int32_t>(scratch, room);
        values_ = Carve<int32_t>(scratch, room);
        scratch_ = scratch;
        const int64_t width = Least(columns.size, room);
        const int64_t height = room / width > kBlockBytes ? RoundDown(room / width, kBlockBytes) : room / width;
        for (int64_t first = 0; first < picks_.size; first += height) {
            const Axis down = Resized(picks_, Least(height, picks_.size - first));
            PickRows(first, down.size);
            for (int64_t pass = 0; pass < row.Count(); ++pass) {
                for (int64_t column = 0; column < columns.size; column += width) {
                    Offsets start = Moved(row.At(pass), columns, column);
                    start.of[0] += first * picks_.strides[0];
                    GatherPiece(start, down, Resized(columns, Least(width, columns.size - column)));
                }
            }
        }
    }

private:
    // The byte offset of each row. An index out of range gives the nearest row, and is not noticed.
    __aicore__ inline void PickRows(int64_t first, int64_t count)
    {
        const int32_t n = static_cast<int32_t>(count), rows = static_cast<int32_t>(rows_);
        constexpr int64_t kWords = sizeof(Index) / sizeof(int32_t);  // the low word of an index is enough
        const int64_t stride = indices_.strides[0] * kWords;
        const int64_t offset = indices_.offset * kWords + first * stride;
        Copy(scratch_, Tile<int32_t, 1>{picked_, 0, {count}, {1}},
             Tile<int32_t, 1>{As<int32_t>(indices_.buffer), offset, {count}, {stride}});
        AscendC::ShiftRight(values_, picked_, 31, n), Barrier();  // -1 for a negative index
        AscendC::Muls(values_, values_, -rows, n), Barrier();
        AscendC::Add(picked_, picked_, values_, n), Barrier();
        AscendC::Maxs(picked_, picked_, 0, n), Barrier();
        AscendC::Mins(picked_, picked_, rows - 1, n), Barrier();
        AscendC::Muls(picked_, picked_, static_cast<int32_t>(picks_.strides[1] * sizeof(T)), n), Barrier();
    }

    __aicore__ inline void GatherPiece(const Offsets& start, const Axis& down, const Axis& along)
    {
        const int32_t n = static_cast<int32_t>(along.size);
        CountUp(values_, 0, n);
        AscendC::Muls(values_, values_, static_cast<int32_t>(along.strides[1] * sizeof(T)), n), Barrier();
        AscendC::Adds(values_, values_, static_cast<int32_t>(start.of[1] * sizeof(T)), n), Barrier();
        // In scratch the piece is dense, with its axes in the order that they have in the result.
        const bool isByRow = Magnitude(along.strides[0]) < Magnitude(down.strides[0]);
        const int64_t pitch = isByRow ? along.size : 1, step = isByRow ? 1 : down.size;
        Nest sum, copy;
        sum.Insert({down.size, {pitch, 1, 0}}), sum.Insert({along.size, {step, 0, 1}});
        MapNest<AddOffsets>(scratch_, sum, offsets_, picked_, values_);
        const LocalTensor<T> values = values_.ReinterpretCast<T>();
        AscendC::Gather(values, table_, offsets_.ReinterpretCast<uint32_t>(), 0, static_cast<uint32_t>(down.size * n));
        Barrier();
        copy.start.of[0] = start.of[0];
        copy.Insert({down.size, {down.strides[0], pitch}}), copy.Insert({along.size, {along.strides[0], step}});
        CopyNest(scratch_, copy, dst_, values);
    }

    LocalTensor<T> dst_, table_;
    Tile<Index, 1> indices_;
    Axis picks_;
    int64_t rows_;
    Scratch scratch_;
    LocalTensor<int32_t> picked_, offsets_, values_;
};

constexpr int64_t kLongRowBytes = 1024;

// dst[i] = table[indices[i]].
template <typename T, int Rank, typename Index>
__aicore__ inline void Take(const Scratch& scratch, const Tile<T, Rank>& dst, const Tile<T, Rank>& table,
                            const Tile<Index, 1>& indices)
{
    // Gather moves 64-bit elements as pairs of words.
    using Word = std::conditional_t<sizeof(T) == 8, int32_t, T>;
    constexpr int64_t kWords = sizeof(T) / sizeof(Word);
    Nest row;
    row.start = {{dst.offset * kWords, table.offset * kWords}};
    row.Insert({kWords, {1, 1}});
    for (int axis = 1; axis < Rank; ++axis) {
        row.Insert({dst.shape[axis], {dst.strides[axis] * kWords, table.strides[axis] * kWords}});
    }
    if (row.Count() == 0 || dst.shape[0] == 0) {
        return;
    }
    row.Merge();
    const Axis picks = {dst.shape[0], {dst.strides[0] * kWords, table.strides[0] * kWords}};
    Taker<Word, Index> taker(As<Word>(dst.buffer), As<Word>(table.buffer), indices, picks, table.shape[0]);
    if (row.rank > 0 && row.axes[0].strides[0] == 1 && row.axes[0].size * sizeof(Word) >= kLongRowBytes) {
        taker.CopyRows(scratch, row);
    } else {
        taker.GatherRows(scratch, row);
    }
}

}  // namespace tiles
