// The loops of a step, with the stride of each operand in each.
#pragma once

#include "tile.h"

namespace tiles {

constexpr int kOperands = 4;  // the result, then up to three sources
constexpr int kMostAxes = 12;

struct None {};  // a source that a step does not have

struct Offsets {
    int64_t of[kOperands];
};

struct Axis {
    int64_t size = 1;
    int64_t strides[kOperands] = {};
};

__aicore__ inline Offsets Moved(Offsets offsets, const Axis& axis, int64_t steps)
{
    for (int k = 0; k < kOperands; ++k) {
        offsets.of[k] += steps * axis.strides[k];
    }
    return offsets;
}

__aicore__ inline Axis Resized(Axis axis, int64_t size)
{
    axis.size = size;
    return axis;
}

// Axis 0 is the innermost. No axis has the size 1.
struct Nest {
    Offsets start = {};
    int rank = 0;
    Axis axes[kMostAxes];

    __aicore__ inline int64_t Count() const
    {
        int64_t count = 1;
        for (int at = 0; at < rank; ++at) {
            count *= axes[at].size;
        }
        return count;
    }

    // Where pass `index` of all the loops begins.
    __aicore__ inline Offsets At(int64_t index) const
    {
        Offsets offsets = start;
        for (int at = 0; at < rank; ++at) {
            offsets = Moved(offsets, axes[at], index % axes[at].size);
            index /= axes[at].size;
        }
        return offsets;
    }

    // Keeps the axes in the order of operand `key`'s strides, with those of stride 0 last.
    __aicore__ inline void Insert(Axis axis, int key = 0)
    {
        if (axis.size == 1) {
            return;
        }
        if (axis.strides[key] < 0) {
            start = Moved(start, axis, axis.size - 1);
            for (int k = 0; k < kOperands; ++k) {
                axis.strides[k] = -axis.strides[k];
            }
        }
        int at = rank++;
        for (; at > 0 && IsInside(axis.strides[key], axes[at - 1].strides[key]); --at) {
            axes[at] = axes[at - 1];
        }
        axes[at] = axis;
    }

    __aicore__ inline Axis Remove(int at)
    {
        if (at >= rank) {
            return {};
        }
        const Axis axis = axes[at];
        for (--rank; at < rank; ++at) {
            axes[at] = axes[at + 1];
        }
        return axis;
    }

    __aicore__ inline Axis RemoveLongest()
    {
        int longest = 0;
        for (int at = 1; at < rank; ++at) {
            longest = axes[at].size > axes[longest].size ? at : longest;
        }
        return Remove(longest);
    }

    // The innermost axis, if operand `key` is dense along it.
    __aicore__ inline Axis RemoveRow(int key = 0) { return rank > 0 && axes[0].strides[key] == 1 ? Remove(0) : Axis{}; }

    // Joins the neighbours that every operand walks as one.
    __aicore__ inline void Merge()
    {
        for (int at = rank - 1; at > 0; --at) {
            bool follows = true;
            for (int k = 0; k < kOperands; ++k) {
                follows = follows && axes[at].strides[k] == axes[at - 1].strides[k] * axes[at - 1].size;
            }
            if (follows) {
                axes[at - 1].size *= Remove(at).size;
            }
        }
    }

    // Whether operand `k` is at a multiple of `lanes` in every pass.
    __aicore__ inline bool IsAligned(int k, int64_t lanes) const
    {
        int64_t bits = start.of[k];
        for (int at = 0; at < rank; ++at) {
            bits |= axes[at].strides[k];
        }
        return (bits & (lanes - 1)) == 0;
    }

private:
    __aicore__ static inline bool IsInside(int64_t stride, int64_t other)
    {
        return stride != 0 && (other == 0 || stride < other);
    }
};

// What a nest needs of a tile, and of a scalar. `back` counts axes from the last, which is 1.
template <typename T, int Rank>
__aicore__ inline int64_t StrideOf(const Tile<T, Rank>& tile, int back)
{
    return back <= Rank && tile.shape[Rank - back] != 1 ? tile.strides[Rank - back] : 0;
}

template <typename T, int Rank>
__aicore__ inline int64_t OffsetOf(const Tile<T, Rank>& tile) { return tile.offset; }

template <typename T, int Rank>
__aicore__ inline const LocalTensor<T>& DataOf(const Tile<T, Rank>& tile) { return tile.buffer; }

template <typename Scalar>
__aicore__ inline int64_t StrideOf(const Scalar&, int) { return 0; }

template <typename Scalar>
__aicore__ inline int64_t OffsetOf(const Scalar&) { return 0; }

template <typename Scalar>
__aicore__ inline Scalar DataOf(const Scalar& scalar) { return scalar; }

// The loops over `dst`, to which the sources broadcast.
template <typename T, int Rank, typename A, typename B = None, typename C = None>
__aicore__ inline Nest NestOf(const Tile<T, Rank>& dst, const A& a, const B& b = {}, const C& c = {})
{
    Nest nest;
    nest.start = {{dst.offset, OffsetOf(a), OffsetOf(b), OffsetOf(c)}};
    for (int back = 1; back <= Rank; ++back) {
        nest.Insert({dst.shape[Rank - back],
                     {StrideOf(dst, back), StrideOf(a, back), StrideOf(b, back), StrideOf(c, back)}});
    }
    return nest;
}

}  // namespace tiles
