// The cube's steps: GM to L1, on to L0A, L0B and the bias table, Mmad, and Fixpipe back to GM.
//
// A kernel sees plain matrices, and these functions keep them as fractals of 16 rows of 32 bytes.
// In L1 a whole buffer is one matrix in NZ. In L0 a tile lies at the start of its buffer, packed
// as Mmad wants it.
#pragma once

#include "tile.h"

namespace tiles {

constexpr int64_t kFractalRows = 16;
constexpr int64_t kMostNzStride = 65535;
constexpr int64_t kMostNzRows = 16384;

// Where a tile lies in its L1 buffer. A transposed tile is seen as it is stored.
template <typename T>
struct Nz {
    bool isTransposed;
    int64_t rows, columns, pitch, height, row, column;
    LocalTensor<T> buffer;

    __aicore__ inline explicit Nz(const Tile<T, 2>& tile)
        : isTransposed(tile.strides[1] != 1), rows(tile.shape[isTransposed]), columns(tile.shape[!isTransposed]),
          pitch(tile.strides[isTransposed]), height(RoundDown(tile.buffer.GetSize() / pitch, kFractalRows)),
          row(tile.offset / pitch), column(tile.offset % pitch), buffer(tile.buffer) {}

    // From the tile's corner. `right` is a multiple of a block's lanes.
    __aicore__ inline LocalTensor<T> At(int64_t down, int64_t right) const
    {
        return buffer[static_cast<uint32_t>((column + right) * height + (row + down) * kBlockLanes<T>)];
    }
};

// Rows that are further apart than one copy can skip are copied one by one.
template <typename T>
__aicore__ inline void LoadL1(const Tile<T, 2>& tile, const GlobalTensor<T>& tensor, int64_t offset,
                              const Dims<2>& strides)
{
    const Nz<T> nz(tile);
    const int64_t stride = strides[nz.isTransposed];
    const int64_t most = stride > 0 && stride <= kMostNzStride ? kMostNzRows : 1;
    AscendC::Nd2NzParams params;
    params.ndNum = 1;
    params.dValue = nz.columns;
    params.srcNdMatrixStride = 0;
    params.srcDValue = most > 1 ? stride : nz.columns;
    params.dstNzC0Stride = nz.height;
    params.dstNzNStride = 1;
    params.dstNzMatrixStride = 0;
    for (int64_t row = 0; row < nz.rows && nz.columns > 0; row += most) {
        params.nValue = Least(most, nz.rows - row);
        AscendC::DataCopy(nz.At(row, 0), tensor[offset + row * stride], params);
    }
}

// A bias: one row, which stays dense.
template <typename T>
__aicore__ inline void LoadL1(const Tile<T, 1>& tile, const GlobalTensor<T>& tensor, int64_t offset)
{
    const uint16_t count = static_cast<uint16_t>(tile.shape[0]);
    AscendC::DataCopy(tile.buffer[tile.offset], tensor[offset], AscendC::Nd2NzParams{1, 1, count, 0, count, 1, 1, 0});
}

template <typename T>
__aicore__ inline void LoadL1(const Tile<T, 1>& tile, const GlobalTensor<T>& tensor, int64_t offset, const Dims<1>& strides)
{
    if (strides[0] != 1 && tile.shape[0] > 1) {
        AscendC::Trap();
    }
    LoadL1(tile, tensor, offset);
}

template <typename T>
__aicore__ inline void LoadL1(const Tile<T, 2>& tile, const GlobalTensor<T>& tensor, int64_t offset)
{
    LoadL1(tile, tensor, offset, DenseStrides(tile.shape));
}

// `tile` is a whole buffer. Fill takes no bytes, so they go in pairs.
template <typename T, typename V>
__aicore__ inline void FillL1(const Tile<T, 2>& tile, V value)
{
    if (tile.shape[0] * tile.shape[1] != tile.buffer.GetSize()) {
        AscendC::Trap();
    }
    const uint16_t blocks = static_cast<uint16_t>(tile.buffer.GetSize() / kBlockLanes<T>);
    if constexpr (sizeof(T) == 1) {
        const uint16_t pair = static_cast<uint8_t>(value) * 0x101;
        AscendC::Fill(tile.buffer.template ReinterpretCast<uint16_t>(), AscendC::InitConstValueParams<uint16_t>(1, blocks, 0, pair));
    } else {
        AscendC::Fill(tile.buffer, AscendC::InitConstValueParams<T>(1, blocks, 0, Convert<T>(value)));
    }
}

// Bytes turn in squares of two fractals. After an odd number of fractals, the spare one lands on
// the start of the next column in L0, so the columns are loaded in order.
template <bool kIsLeft, typename T>
__aicore__ inline void TurnBytes(const LocalTensor<T>& dst, const Nz<T>& src)
{
    constexpr int64_t kSide = kBlockLanes<T>, kFractal = kFractalRows * kSide;
    constexpr bool kByRows = kIsLeft && !TILES_950;  // the 910B's L0A has its fractals row by row
    const int64_t high = Parts(src.columns, kFractalRows), deep = Parts(src.rows, kSide);
#if TILES_950
    AscendC::LoadData2DParamsV2 params;
    params.mStartPosition = 0;
    params.kStartPosition = 0;
    params.mStep = kSide / kFractalRows;
    params.kStep = Parts(src.columns, kSide);
    params.srcStride = src.height / kFractalRows;
    params.dstStride = high;
    params.ifTranspose = true;
#else
    AscendC::LoadData2dTransposeParams params;
    params.repeatTimes = Parts(src.columns, kSide);
    params.srcStride = src.height / kSide;
    params.dstGap = kByRows ? 2 * deep - 1 : 1;
    params.dstFracGap = kByRows ? deep - 1 : 0;
#endif
    for (int64_t column = 0; column < deep; ++column) {
        const LocalTensor<T> to = dst[static_cast<uint32_t>(column * (kByRows ? 1 : high) * kFractal)];
#if TILES_950
        AscendC::LoadData(to, src.At(column * kSide, 0), params);
#else
        AscendC::LoadDataWithTranspose(to, src.At(column * kSide, 0), params);
#endif
        if (!kByRows && high % 2 == 1) {
            AscendC::PipeBarrier<PIPE_MTE1>();
        }
    }
}

// Both operands go to L0 as `lines` rows of `depth`, the inner axis. If `turns`, L1 has the transpose.
template <bool kIsLeft, typename T>
__aicore__ inline void LoadL0(const Tile<T, 2>& dst, const Nz<T>& src, bool turns)
{
    constexpr int64_t kLanes = kBlockLanes<T>;
    const int64_t lines = dst.shape[kIsLeft ? 0 : 1], depth = dst.shape[kIsLeft ? 1 : 0];
    if (lines == 0 || depth == 0) {
        return;
    }
    if (dst.offset != 0) {
        AscendC::Trap();
    }
    if constexpr (sizeof(T) == 1) {
        if (turns) {
            return TurnBytes<kIsLeft>(dst.buffer, src);
        }
    }
    const int64_t high = Parts(lines, kFractalRows);
#if TILES_950
    AscendC::LoadData2DParamsV2 params;
    params.mStartPosition = 0;
    params.kStartPosition = 0;
    params.mStep = Parts(src.rows, kFractalRows);
    params.kStep = (turns ? RoundUp(src.columns, kFractalRows) : RoundUp(src.columns, kLanes)) / kLanes;
    params.srcStride = src.height / kFractalRows;
    params.dstStride = high;
    params.ifTranspose = turns;
    AscendC::LoadData(dst.buffer, src.At(0, 0), params);
#else
    if constexpr (sizeof(T) == 4) {
        if (turns) {  // only the convolution's load turns floats
            AscendC::LoadData3DParamsV2<T> params;
            params.l1H = 1;
            params.l1W = src.height;
            params.channelSize = src.pitch;
            params.mStartPt = src.row;
            params.kStartPt = src.column;
            params.mExtension = RoundUp(src.rows, kFractalRows);
            params.kExtension = RoundUp(src.columns, kFractalRows);
            params.strideW = params.strideH = params.filterW = params.filterH = 1;
            params.dilationFilterW = params.dilationFilterH = 1;
            params.enTranspose = true;
            AscendC::LoadData(dst.buffer, src.buffer, params);
            return;
        }
    }
    // L0A has the fractals row by row, and L0B column by column. A call fills one such run.
    const int64_t deep = Parts(depth, kLanes);
    const int64_t runs = kIsLeft ? high : deep, pitch = kIsLeft ? Parts(RoundUp(depth, kFractalRows), kLanes) : high;
    const bool runsAcross = kIsLeft != turns;  // in L1
    AscendC::LoadData2DParams params;
    params.repeatTimes = kIsLeft ? deep : high;
    params.srcStride = runsAcross ? src.height / kFractalRows : 1;
    params.ifTranspose = turns;
    for (int64_t run = 0; run < runs; ++run) {
        const LocalTensor<T> from = runsAcross ? src.At(run * kFractalRows, 0) : src.At(0, run * kLanes);
        AscendC::LoadData(dst.buffer[static_cast<uint32_t>(run * pitch * kFractalRows * kLanes)], from, params);
    }
#endif
}

template <typename T>
__aicore__ inline void LoadL0A(const Tile<T, 2>& dst, const Tile<T, 2>& src)
{
    const Nz<T> nz(src);
    LoadL0<true>(dst, nz, nz.isTransposed);
}

template <typename T>
__aicore__ inline void LoadL0B(const Tile<T, 2>& dst, const Tile<T, 2>& src)
{
    const Nz<T> nz(src);
    LoadL0<false>(dst, nz, !nz.isTransposed);
}

// It moves multiples of 64 bytes of its source.
template <typename T, typename S>
__aicore__ inline void LoadBias(const Tile<T, 1>& dst, const Tile<S, 1>& src)
{
    const int64_t length = Parts(src.shape[0] * sizeof(S), 2 * kBlockBytes) * (TILES_950 ? 2 : 1);
    AscendC::DataCopy(dst.buffer[dst.offset], src.buffer[src.offset],
                      AscendC::DataCopyParams{1, static_cast<uint16_t>(length), 0, 0});
}

// Nothing but Mmad writes to L0C, so the next Mmad starts from the bias.
template <typename T>
__aicore__ inline void StartFromBias(Scratch& scratch, const Tile<T, 1>& bias)
{
    scratch.bias = bias.buffer[bias.offset].template ReinterpretCast<uint8_t>();
    scratch.hasBias = true;
}

template <typename Sum, typename T>
__aicore__ inline void Mmad(Scratch& scratch, const Tile<Sum, 2>& sums, const Tile<T, 2>& a, const Tile<T, 2>& b,
                            bool init)
{
    if (sums.offset != 0 || a.offset != 0 || b.offset != 0) {
        AscendC::Trap();
    }
    AscendC::MmadParams params;
    params.m = Most(a.shape[0], 2);  // with one row, A would be read as a plain vector
    params.k = a.shape[1];
    params.n = b.shape[1];
    params.kDirectionAlign = !TILES_950;
    params.cmatrixInitVal = init;
    if (scratch.hasBias && !init) {
        AscendC::Mmad(sums.buffer, a.buffer, b.buffer, scratch.bias.ReinterpretCast<Sum>(), params);
        // The kernel takes the table as read by now, so its next bias waits here.
        SetAndWait<AscendC::HardEvent::M_MTE1>();
    } else {
        AscendC::Mmad(sums.buffer, a.buffer, b.buffer, params);
    }
    scratch.hasBias = false;
    AscendC::PipeBarrier<PIPE_M>();
}

// `sums` is a whole product, and the tensor's rows are dense.
template <bool kRelu = false, typename T, typename Sum>
__aicore__ inline void StoreL0C(const Scratch& scratch, const GlobalTensor<T>& tensor, int64_t offset,
                                const Tile<Sum, 2>& sums, const Dims<2>& strides)
{
    if (sums.offset != 0 || scratch.hasBias) {
        AscendC::Trap();
    }
    AscendC::FixpipeParamsV220 params;
    params.mSize = sums.shape[0];
    params.nSize = sums.shape[1];
    params.srcStride = RoundUp(sums.shape[0], kFractalRows);
    params.dstStride = Most(strides[0], 1);
    params.reluEn = kRelu;
    params.quantPre = std::is_same_v<T, half> ? QuantMode_t::F322F16
                      : std::is_same_v<T, bfloat16_t> ? QuantMode_t::F322BF16 : QuantMode_t::NoQuant;
    AscendC::Fixpipe(tensor[offset], sums.buffer, params);
}

template <bool kRelu = false, typename T, typename Sum>
__aicore__ inline void StoreL0C(const Scratch& scratch, const GlobalTensor<T>& tensor, int64_t offset,
                                const Tile<Sum, 2>& sums)
{
    StoreL0C<kRelu>(scratch, tensor, offset, sums, DenseStrides(sums.shape));
}

}  // namespace tiles
