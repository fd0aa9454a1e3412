// Loads and stores between GM and UB. In their nests, operand 0 is the tile and 1 the tensor.
//
// A load fills the last block of each row, so it leaves the rest of that block undefined.
#pragma once

#include "nest.h"

namespace tiles {

constexpr int64_t kMostRows = 4095;  // of one DataCopyPad
constexpr int64_t kMostGapBytes = TILES_950 ? (1LL << 40) - 1 : UINT32_MAX;

// The bits of T, as a type that every chip copies.
template <typename T>
using Copied = std::conditional_t<sizeof(T) == 8, uint64_t,
                                  std::conditional_t<sizeof(T) == 1 && !std::is_integral_v<T>, uint8_t, T>>;

template <typename T>
class Transfer {
public:
    template <typename U, int Rank>
    __aicore__ inline Transfer(const Tile<U, Rank>& tile, const GlobalTensor<U>& tensor, int64_t offset,
                               const Dims<Rank>& strides)
        : local_(tile.buffer.template ReinterpretCast<T>())
    {
        global_.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(const_cast<__gm__ U*>(tensor.GetPhyAddr())));
        nest_.start = {{tile.offset, offset}};
        for (int axis = Rank - 1; axis >= 0; --axis) {
            nest_.Insert({tile.shape[axis], {tile.strides[axis], strides[axis]}});
        }
        nest_.Merge();
    }

    __aicore__ inline void Load()
    {
#if TILES_950
        if (nest_.Count() > 0 && !HasPlainRows()) {
            LoadByAxes();
            return;
        }
#endif
        CopyRows<true>();
    }

    __aicore__ inline void Store() { CopyRows<false>(); }

private:
    __aicore__ static inline bool IsRow(const Axis& axis) { return axis.strides[0] == 1 && axis.strides[1] == 1; }
    __aicore__ static inline bool IsAligned(const Axis& axis) { return axis.strides[0] % kBlockLanes<T> == 0; }

    // One call takes a dense row and one more axis. On the 950, rows may lie back to back in UB.
    template <bool kLoads>
    __aicore__ inline void CopyRows()
    {
        const int64_t length = nest_.rank > 0 && IsRow(nest_.axes[0]) ? nest_.Remove(0).size : 1;
        const bool isCompact = nest_.rank > 0 && !IsAligned(nest_.axes[0]);
        const Axis rows = isCompact ? nest_.Remove(0) : nest_.RemoveLongest();
        const int64_t bytes = length * sizeof(T), gap = rows.strides[1] * sizeof(T) - bytes;
        const bool canSkip = rows.size > 1 && gap >= 0 && gap <= kMostGapBytes;
        const int64_t most = !canSkip ? 1 : isCompact ? RoundDown(kMostRows, kBlockBytes) : kMostRows;
        AscendC::DataCopyExtParams params = {1, static_cast<uint32_t>(bytes), 0, 0, 0};
        if (canSkip) {
            (kLoads ? params.srcStride : params.dstStride) = gap;
            (kLoads ? params.dstStride : params.srcStride) =
                isCompact ? 0 : rows.strides[0] / kBlockLanes<T> - Parts(bytes, kBlockBytes);
        }
        const int64_t passes = bytes == 0 ? 0 : nest_.Count();
        for (int64_t pass = 0; pass < passes; ++pass) {
            for (int64_t row = 0; row < rows.size; row += most) {
                params.blockCount = static_cast<uint16_t>(Least(most, rows.size - row));
                CopyPad<kLoads>(Moved(nest_.At(pass), rows, row), params, isCompact);
            }
        }
    }

    template <bool kLoads>
    __aicore__ inline void CopyPad(const Offsets& start, const AscendC::DataCopyExtParams& params, bool isCompact)
    {
        const LocalTensor<T> local = local_[static_cast<uint32_t>(start.of[0])];
        const GlobalTensor<T> global = global_[static_cast<uint64_t>(start.of[1])];
#if TILES_950
        if (isCompact && kLoads) {
            AscendC::DataCopyPad<T, AscendC::PaddingMode::Compact>(local, global, params,
                                                                   AscendC::DataCopyPadExtParams<T>{});
            return;
        }
        if (isCompact) {
            AscendC::DataCopyPad<T, AscendC::PaddingMode::Compact>(global, local, params);
            return;
        }
#endif
        if constexpr (kLoads) {
            AscendC::DataCopyPad(local, global, params, AscendC::DataCopyPadExtParams<T>{});
        } else {
            AscendC::DataCopyPad(global, local, params);
        }
    }

#if TILES_950
    static constexpr int kNdDmaAxes = 5;

    __aicore__ inline bool HasPlainRows() const
    {
        const int first = nest_.rank > 0 && IsRow(nest_.axes[0]) ? 1 : 0;
        const int64_t length = first == 1 ? nest_.axes[0].size : 1;
        if (nest_.rank != first + 1) {
            return nest_.rank == first;
        }
        const Axis& rows = nest_.axes[first];
        return rows.strides[1] >= length && (IsAligned(rows) || (first == 1 && rows.strides[0] == length));
    }

    // NDDMA takes five axes with any strides. Those that are left for loops keep to blocks.
    __aicore__ inline void LoadByAxes()
    {
        Nest outer;
        outer.start = nest_.start;
        for (int at = nest_.rank - 1; at >= 0 && nest_.rank > kNdDmaAxes; --at) {
            if (IsAligned(nest_.axes[at])) {
                outer.Insert(nest_.Remove(at));
            }
        }
        AscendC::NdDmaParams<T, kNdDmaAxes> params = {};
        for (int at = 0, span = 1; at < kNdDmaAxes; ++at) {
            const Axis axis = at < nest_.rank ? nest_.axes[at] : Axis{1, {span, 0}};
            params.loopInfo.loopSize[at] = static_cast<uint32_t>(axis.size);
            params.loopInfo.loopDstStride[at] = static_cast<uint32_t>(axis.strides[0]);
            params.loopInfo.loopSrcStride[at] = static_cast<uint64_t>(axis.strides[1]);
            span = static_cast<int>(axis.size * axis.strides[0]);
        }
        AscendC::NdDmaDci();  // NDDMA has a cache of its own, which may hold old values
        for (int64_t pass = 0; pass < outer.Count(); ++pass) {
            const Offsets start = outer.At(pass);
            AscendC::DataCopy<T, kNdDmaAxes>(local_[static_cast<uint32_t>(start.of[0])],
                                             global_[static_cast<uint64_t>(start.of[1])], params);
        }
    }
#endif

    LocalTensor<T> local_;
    GlobalTensor<T> global_;
    Nest nest_;
};

template <typename T, int Rank>
__aicore__ inline void Load(const Tile<T, Rank>& tile, const GlobalTensor<T>& tensor, int64_t offset,
                            const Dims<Rank>& strides)
{
    Transfer<Copied<T>>(tile, tensor, offset, strides).Load();
}

template <typename T, int Rank>
__aicore__ inline void Load(const Tile<T, Rank>& tile, const GlobalTensor<T>& tensor, int64_t offset)
{
    Load(tile, tensor, offset, DenseStrides(tile.shape));
}

template <typename T, int Rank>
__aicore__ inline void Store(const GlobalTensor<T>& tensor, int64_t offset, const Tile<T, Rank>& tile,
                             const Dims<Rank>& strides)
{
    Transfer<Copied<T>>(tile, tensor, offset, strides).Store();
}

template <typename T, int Rank>
__aicore__ inline void Store(const GlobalTensor<T>& tensor, int64_t offset, const Tile<T, Rank>& tile)
{
    Store(tensor, offset, tile, DenseStrides(tile.shape));
}

template <typename T, int Rank>
__aicore__ inline void StoreAdd(const GlobalTensor<T>& tensor, int64_t offset, const Tile<T, Rank>& tile,
                                const Dims<Rank>& strides)
{
    AscendC::SetAtomicAdd<T>();
    Store(tensor, offset, tile, strides);
    AscendC::SetAtomicNone();
}

template <typename T, int Rank>
__aicore__ inline void StoreAdd(const GlobalTensor<T>& tensor, int64_t offset, const Tile<T, Rank>& tile)
{
    StoreAdd(tensor, offset, tile, DenseStrides(tile.shape));
}

}  // namespace tiles
