// GlobalTensor and LocalTensor, and buffers that a kernel places itself.
#pragma once

#include "device.h"

namespace AscendC {

enum class TPosition : int32_t {
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC,
    SPM, SHM = SPM, TSCM, C2PIPE2GM, C2PIPE2LOCAL, MAX,
};
using QuePosition = TPosition;
enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT };
enum class CacheRwMode { READ = 1, WRITE, RW };
enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC, NCDHW, NDC1HWC0, FRACTAL_Z_3D };

template <typename T>
using PrimT = T;

struct ShapeInfo {
    uint8_t shapeDim = 0, originalShapeDim = 0;
    uint32_t shape[8] = {}, originalShape[8] = {};
    DataFormat dataFormat = DataFormat::ND;

    ShapeInfo() = default;
    ShapeInfo(uint8_t rank, const uint32_t sizes[], DataFormat format = DataFormat::ND)
        : ShapeInfo(rank, sizes, rank, sizes, format) {}
    ShapeInfo(uint8_t rank, const uint32_t sizes[], uint8_t originalRank, const uint32_t original[],
              DataFormat format)
        : shapeDim(rank), originalShapeDim(originalRank), dataFormat(format) {
        for (int axis = 0; axis < rank && axis < 8; ++axis) shape[axis] = sizes[axis];
        for (int axis = 0; axis < originalRank && axis < 8; ++axis) originalShape[axis] = original[axis];
    }
};

}  // namespace AscendC

namespace tilecore {

constexpr Memory memory_at(AscendC::TPosition position) {
    using P = AscendC::TPosition;
    switch (position) {
        case P::A1: case P::B1: case P::C1: case P::TSCM: return Memory::L1;
        case P::A2: return Memory::L0A;
        case P::B2: return Memory::L0B;
        case P::CO1: return Memory::L0C;
        case P::C2: return Memory::BIAS;
        case P::C2PIPE2GM: return Memory::FIXPIPE;
        default: return Memory::UB;
    }
}

constexpr int64_t align_up(int64_t number, int64_t unit) { return (number + unit - 1) / unit * unit; }

// What `tensor(index)` gives: an element that can be read or assigned.
template <typename Tensor>
struct Element {
    using T = typename Tensor::PrimType;
    Tensor tensor;
    int64_t index;
    Site at;

    operator T() const { return tensor.GetValue(index, at); }
    template <typename U, typename = std::enable_if_t<std::is_arithmetic_v<U> && !std::is_arithmetic_v<T>>>
    explicit operator U() const { return U(T(*this)); }
    const Element& operator=(T value) const { return tensor.SetValue(index, value, at), *this; }
    const Element& operator=(const Element& other) const { return *this = T(other); }
    const Element& operator+=(T value) const { return *this = T(T(*this) + value); }
    const Element& operator-=(T value) const { return *this = T(T(*this) - value); }
    const Element& operator*=(T value) const { return *this = T(T(*this) * value); }
    const Element& operator/=(T value) const { return *this = T(T(*this) / value); }
};

}  // namespace tilecore

namespace AscendC {

template <typename T>
class GlobalTensor {
public:
    using PrimType = T;
    T* pointer = nullptr;
    uint64_t size = 0;

    void SetGlobalBuffer(T* buffer, uint64_t count = 0) { pointer = buffer, size = count; }
    T* GetPhyAddr(uint64_t offset = 0) const { return pointer + offset; }
    uint64_t GetSize() const { return size; }
    GlobalTensor operator[](uint64_t offset) const { return {pointer + offset, size > offset ? size - offset : 0}; }
    template <CacheRwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode) const {}

    template <typename U>
    GlobalTensor<U> ReinterpretCast() const {
        return {reinterpret_cast<U*>(pointer), size * sizeof(T) / sizeof(U)};
    }

    T GetValue(uint64_t index, TILECORE_SITE) const {
        return *reinterpret_cast<T*>(tilecore::scalar_in(at, pointer + index, sizeof(T), false));
    }

    void SetValue(uint64_t index, T value, TILECORE_SITE) const {
        *reinterpret_cast<T*>(tilecore::scalar_in(at, pointer + index, sizeof(T), true)) = value;
    }

    tilecore::Element<GlobalTensor> operator()(uint64_t index, TILECORE_SITE) const {
        return {*this, int64_t(index), at};
    }
};

template <typename T>
class LocalTensor {
public:
    using PrimType = T;
    tilecore::Local place;

    LocalTensor() = default;
    explicit LocalTensor(const tilecore::Local& place) : place(place) {}
    LocalTensor(TPosition position, uint32_t address, uint32_t count, TILECORE_SITE)
        : place(tilecore::allocate(at, tilecore::memory_at(position), address, int64_t(count) * sizeof(T))) {}

    uint32_t GetSize() const { return place.bytes * 8 / tilecore::width_in_bits<T>; }
    uint32_t GetLength() const { return place.bytes; }
    void SetSize(uint32_t count) { place.bytes = int64_t(count) * sizeof(T); }
    void SetBufferLen(uint32_t bytes) { place.bytes = bytes; }
    uint64_t GetPhyAddr(uint32_t offset = 0) const { return uint64_t(tilecore::pointer_to((*this)[offset].place)); }
    template <typename U>
    void SetAddrWithOffset(LocalTensor<U>& source, uint32_t offset) { place = source[offset].place; }
    void SetUserTag(int32_t value) { tag = value; }
    int32_t GetUserTag() const { return tag; }
    void SetShapeInfo(const ShapeInfo& given) { info = given; }
    ShapeInfo GetShapeInfo() const { return info; }

    LocalTensor operator[](uint32_t offset) const {
        int64_t bytes = int64_t(offset) * tilecore::width_in_bits<T> / 8;
        return LocalTensor({place.buffer, place.address + bytes, place.bytes > bytes ? place.bytes - bytes : 0});
    }

    template <typename U>
    LocalTensor<U> ReinterpretCast() const { return LocalTensor<U>(place); }

    T GetValue(uint32_t index, TILECORE_SITE) const {
        return *reinterpret_cast<T*>(tilecore::scalar_in(at, place, index, tilecore::dtype_of<T>, false));
    }

    template <typename U>
    void SetValue(uint32_t index, U value, TILECORE_SITE) const {
        T converted = static_cast<T>(value);
        *reinterpret_cast<T*>(tilecore::scalar_in(at, place, index, tilecore::dtype_of<T>, true)) = converted;
    }

    tilecore::Element<LocalTensor> operator()(uint32_t index, TILECORE_SITE) const { return {*this, index, at}; }

private:
    int32_t tag = 0;
    ShapeInfo info;
};

template <Hardware hardware = Hardware::UB>
class LocalMemAllocator {
public:
    LocalMemAllocator(uint32_t address = 0) : next(address) {}
    uint32_t GetCurAddr() const { return next; }

    template <typename T>
    LocalTensor<T> Alloc(uint32_t count, TILECORE_SITE) {
        constexpr auto memory = tilecore::Memory(int(hardware) - int(Hardware::UB));
        tilecore::Local place = tilecore::allocate(at, memory, next, int64_t(count) * sizeof(T));
        next += place.bytes;
        return LocalTensor<T>(place);
    }

    template <typename T, uint32_t count>
    LocalTensor<T> Alloc(TILECORE_SITE) { return Alloc<T>(count, at); }
    template <TPosition, typename T>
    LocalTensor<T> Alloc(uint32_t count, TILECORE_SITE) { return Alloc<T>(count, at); }
    template <TPosition, typename T, uint32_t count>
    LocalTensor<T> Alloc(TILECORE_SITE) { return Alloc<T>(count, at); }

private:
    uint32_t next;
};

}  // namespace AscendC
