// The steps of a vector core. Each sets and awaits the flags that its operands need, and then calls its tile function.
#pragma once

#include "buffers.h"

namespace staged {

class VectorCore : public VectorPipes {
public:
    tiles::Scratch scratch{};

    template <typename T, int Rank, typename Tensor>
    __aicore__ inline void Load(const View<T, Rank>& view, Tensor& tensor, int64_t offset, const Dims<Rank>& strides)
    {
        if constexpr (std::is_same_v<Tensor, SharedTensor<T>>) {
            Order<PIPE_MTE2>(Writes(view), Reads(tensor));
        } else {
            Order<PIPE_MTE2>(Writes(view));
        }
        tiles::Load(*view, tensor, offset, strides);
    }

    template <typename T, int Rank, typename Tensor>
    __aicore__ inline void Load(const View<T, Rank>& view, Tensor& tensor, int64_t offset)
    {
        Load(view, tensor, offset, tiles::DenseStrides(view.shape));
    }

    template <typename T, int Rank, typename Tensor>
    __aicore__ inline void Store(Tensor& tensor, int64_t offset, const View<T, Rank>& view, const Dims<Rank>& strides)
    {
        if constexpr (std::is_same_v<Tensor, SharedTensor<T>>) {
            Order<PIPE_MTE3>(Writes(tensor), Reads(view));
        } else {
            Order<PIPE_MTE3>(Reads(view));
        }
        tiles::Store(tensor, offset, *view, strides);
    }

    template <typename T, int Rank, typename Tensor>
    __aicore__ inline void Store(Tensor& tensor, int64_t offset, const View<T, Rank>& view)
    {
        Store(tensor, offset, view, tiles::DenseStrides(view.shape));
    }

    template <typename Op, typename Result, typename... Sources>
    __aicore__ inline void Map(const Result& dst, const Sources&... sources)
    {
        OrderOnVector(dst, sources...);
        tiles::Map<Op>(scratch, *dst, Now(sources)...);
    }

    template <typename Op, typename Result, typename... Sources>
    __aicore__ inline void MapDense(const Result& dst, const Sources&... sources)
    {
        OrderOnVector(dst, sources...);
        tiles::MapDense<Op>(*dst, Now(sources)...);
    }

    template <typename Result, typename Source>
    __aicore__ inline void Copy(const Result& dst, const Source& source)
    {
        OrderOnVector(dst, source);
        tiles::Copy(scratch, *dst, Now(source));
    }

    template <typename Result, typename Scalar>
    __aicore__ inline void Fill(const Result& dst, Scalar value)
    {
        OrderOnVector(dst);
        tiles::Fill(scratch, *dst, value);
    }

    template <typename Op, uint32_t Axes, typename Product = tiles::None, typename Result, typename... Sources>
    __aicore__ inline void Fold(const Result& dst, const Sources&... sources)
    {
        OrderOnVector(dst, sources...);
        tiles::Fold<Op, Axes, Product>(scratch, *dst, Now(sources)...);
    }

private:
    template <typename T, int Rank>
    __aicore__ static inline tiles::Tile<T, Rank> Now(const View<T, Rank>& view) { return *view; }

    template <typename Scalar>
    __aicore__ static inline Scalar Now(const Scalar& scalar) { return scalar; }

    template <typename Result, typename... Sources>
    __aicore__ inline void OrderOnVector(const Result& dst, const Sources&... sources)
    {
        Order<PIPE_V>(Writes(dst), Operand(sources)...);
    }

    template <typename T, int Rank>
    __aicore__ inline Use<Mode::kRead> Operand(const View<T, Rank>& view) { return Reads(view); }

    template <typename Scalar>
    __aicore__ inline Use<Mode::kRead> Operand(const Scalar&) { return {&registers_, nullptr, 0, false}; }

    Buffer registers_;  // stands for every scalar. No step writes it, so none waits for it
};

}  // namespace staged
