// Integer arithmetic as in Python: division rounds down. By zero it gives 0, so a value may be worked out before
// the test that says whether it is needed.
#pragma once

#include "tiles.h"

namespace staged {

using tiles::Dims;

__aicore__ inline int64_t Div(int64_t a, int64_t b)
{
    if (b == 0) {
        return 0;
    }
    const int64_t quotient = a / b;
    return (a < 0) != (b < 0) && quotient * b != a ? quotient - 1 : quotient;
}

__aicore__ inline int64_t Mod(int64_t a, int64_t b) { return b == 0 ? 0 : a - Div(a, b) * b; }

__aicore__ inline int64_t CeilDiv(int64_t count, int64_t size) { return Div(count + size - 1, size); }

__aicore__ inline int64_t AlignUp(int64_t count, int64_t unit) { return CeilDiv(count, unit) * unit; }

__aicore__ inline int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }

__aicore__ inline int64_t Max(int64_t a, int64_t b) { return a < b ? b : a; }

// Where a worker's run of jobs starts. The first `jobs % workers` workers take one more than the others.
__aicore__ inline int64_t ShareStart(int64_t jobs, int64_t workers, int64_t worker)
{
    return worker * Div(jobs, workers) + Min(worker, Mod(jobs, workers));
}

// Whether a loop that goes by `step` has not yet reached `stop`.
__aicore__ inline bool Within(int64_t at, int64_t stop, int64_t step)
{
    return step > 0 ? at < stop : step < 0 && at > stop;
}

__aicore__ inline int64_t PowerOfTwo(int64_t bits) { return int64_t{1} << Min(Max(bits, 0), 62); }

__aicore__ inline int64_t BitLength(int64_t value)
{
    int64_t bits = 0;
    for (; value != 0; value /= 2) {
        ++bits;
    }
    return bits;
}

__aicore__ inline int64_t Isqrt(int64_t value)
{
    int64_t root = 0;
    for (int64_t bit = PowerOfTwo(BitLength(value) / 2); bit > 0; bit /= 2) {
        root += root + bit <= value / (root + bit) ? bit : 0;
    }
    return root;
}

// An array of TilingData, in 64 bits.
template <int Rank, typename T>
__aicore__ inline Dims<Rank> DimsOf(const T* numbers)
{
    Dims<Rank> dims{};
    for (int axis = 0; axis < Rank; ++axis) {
        dims[axis] = numbers[axis];
    }
    return dims;
}

// The first `rank` entries, moved to the end. The unused ones then stand for outer axes of the size 1.
template <int Rank>
__aicore__ inline Dims<Rank> UsedAxes(const Dims<Rank>& entries, int64_t rank)
{
    Dims<Rank> dims{};
    for (int axis = 0; axis < Rank; ++axis) {
        dims[axis] = entries[(axis + rank) % Rank];
    }
    return dims;
}

template <int Rank>
__aicore__ inline Dims<Rank> Filled(int64_t value)
{
    Dims<Rank> dims{};
    for (int axis = 0; axis < Rank; ++axis) {
        dims[axis] = value;
    }
    return dims;
}

template <int Rank>
__aicore__ inline Dims<Rank + 1> Prepend(int64_t first, const Dims<Rank>& others)
{
    Dims<Rank + 1> dims = {first};
    for (int axis = 0; axis < Rank; ++axis) {
        dims[axis + 1] = others[axis];
    }
    return dims;
}

template <int Rank>
__aicore__ inline Dims<Rank + 1> Append(const Dims<Rank>& others, int64_t last)
{
    Dims<Rank + 1> dims = Filled<Rank + 1>(last);
    for (int axis = 0; axis < Rank; ++axis) {
        dims[axis] = others[axis];
    }
    return dims;
}

template <int Rank>
__aicore__ inline int64_t Product(const Dims<Rank>& sizes)
{
    int64_t total = 1;
    for (int axis = 0; axis < Rank; ++axis) {
        total *= sizes[axis];
    }
    return total;
}

template <int Rank>
__aicore__ inline int64_t OffsetOf(const Dims<Rank>& position, const Dims<Rank>& strides)
{
    int64_t offset = 0;
    for (int axis = 0; axis < Rank; ++axis) {
        offset += position[axis] * strides[axis];
    }
    return offset;
}

// The position of item `number` in a row-major grid. The first axis does not wrap.
template <int Rank>
__aicore__ inline Dims<Rank> Unravel(int64_t number, const Dims<Rank>& shape)
{
    Dims<Rank> position{};
    for (int axis = Rank - 1; axis > 0; --axis) {
        position[axis] = Mod(number, shape[axis]);
        number = Div(number, shape[axis]);
    }
    position[0] = number;
    return position;
}

// The tile that has `factor` indices of axis `split`, and all of each later axis.
template <int Rank>
__aicore__ inline Dims<Rank> CutTile(const Dims<Rank>& shape, int64_t split, int64_t factor)
{
    Dims<Rank> tile{};
    for (int axis = 0; axis < Rank; ++axis) {
        tile[axis] = axis < split ? 1 : axis == split ? factor : Max(1, shape[axis]);
    }
    return tile;
}

// The tiles along each axis of `shape`.
template <int Rank>
__aicore__ inline Dims<Rank> Counts(const Dims<Rank>& shape, const Dims<Rank>& tile)
{
    Dims<Rank> counts{};
    for (int axis = 0; axis < Rank; ++axis) {
        counts[axis] = CeilDiv(shape[axis], tile[axis]);
    }
    return counts;
}

// What is left for the last tile along each axis.
template <int Rank>
__aicore__ inline Dims<Rank> Tails(const Dims<Rank>& shape, const Dims<Rank>& tile)
{
    Dims<Rank> tails{};
    for (int axis = 0; axis < Rank; ++axis) {
        tails[axis] = shape[axis] - (CeilDiv(shape[axis], tile[axis]) - 1) * tile[axis];
    }
    return tails;
}

// Where a tile starts. Tiles are numbered in row-major order.
template <int Rank>
__aicore__ inline Dims<Rank> TileOrigin(int64_t number, const Dims<Rank>& counts, const Dims<Rank>& tile)
{
    Dims<Rank> origin{};
    for (int axis = Rank - 1; axis >= 0; --axis) {
        if (counts[axis] > 1) {
            origin[axis] = Mod(number, counts[axis]) * tile[axis];
            number = Div(number, counts[axis]);
        }
    }
    return origin;
}

template <int Rank>
__aicore__ inline Dims<Rank> TileShape(const Dims<Rank>& origin, const Dims<Rank>& counts, const Dims<Rank>& tile,
                                       const Dims<Rank>& tails)
{
    Dims<Rank> shape{};
    for (int axis = 0; axis < Rank; ++axis) {
        shape[axis] = origin[axis] == (counts[axis] - 1) * tile[axis] ? tails[axis] : tile[axis];
    }
    return shape;
}

}  // namespace staged
