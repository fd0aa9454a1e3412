// Shapes, tensors and attributes, as the host's contexts hand them out.
#pragma once

#include <cstring>
#include <vector>

#include "types.h"

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;

    Shape() = default;
    Shape(const std::initializer_list<int64_t>& sizes) {
        for (int64_t size : sizes) AppendDim(size);
    }

    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t given) { rank = given; }
    bool IsScalar() const { return rank == 0; }
    void SetScalar() { rank = 0; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? sizes[axis] : kInvalidDimValue; }
    const int64_t& operator[](size_t axis) const { return sizes[axis]; }
    int64_t& operator[](size_t axis) { return sizes[axis]; }

    void SetDim(size_t axis, int64_t size) {
        if (axis < kMaxDimNum) sizes[axis] = size, rank = axis < rank ? rank : axis + 1;
    }

    Shape& AppendDim(int64_t size) { return SetDim(rank, size), *this; }

    int64_t GetShapeSize() const {
        int64_t count = 1;
        for (size_t axis = 0; axis < rank; ++axis) {
            if (ge::MulOverflow(count, GetDim(axis), count)) return kInvalidDimValue;
        }
        return count;
    }

    bool operator==(const Shape& other) const { return rank == other.rank && !memcmp(sizes, other.sizes, 8 * rank); }
    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    size_t rank = 0;
    int64_t sizes[kMaxDimNum] = {};
};

struct Stride : Shape {
    using Shape::Shape;
    int64_t GetStride(size_t axis) const { return GetDim(axis); }
};

class StorageShape {
public:
    StorageShape() = default;
    StorageShape(const std::initializer_list<int64_t>& origin, const std::initializer_list<int64_t>& stored)
        : origin(origin), stored(stored) {}
    const Shape& GetOriginShape() const { return origin; }
    const Shape& GetShape() const { return origin; }
    const Shape& GetStorageShape() const { return stored; }
    Shape& MutableOriginShape() { return origin; }
    Shape& MutableShape() { return origin; }
    Shape& MutableStorageShape() { return stored; }
    bool operator==(const StorageShape& other) const { return origin == other.origin && stored == other.stored; }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }

private:
    Shape origin, stored;
};

struct StorageFormat {
    ge::Format format = ge::FORMAT_ND;
    ge::Format GetOriginFormat() const { return format; }
    ge::Format GetStorageFormat() const { return format; }
};

struct CompileTimeTensorDesc : StorageFormat {
    ge::DataType dtype = ge::DT_UNDEFINED;
    ge::DataType GetDataType() const { return dtype; }
    const StorageFormat& GetFormat() const { return *this; }
};

enum TensorPlacement { kOnDeviceHbm, kOnHost, kFollowing };

// It has data only where the definition says that the host depends on its values.
struct Tensor : CompileTimeTensorDesc {
    StorageShape shape;
    void* data = nullptr;

    const StorageShape& GetShape() const { return shape; }
    const Shape& GetStorageShape() const { return shape.GetStorageShape(); }
    const Shape& GetOriginShape() const { return shape.GetOriginShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), dtype); }
    TensorPlacement GetPlacement() const { return data ? kOnHost : kOnDeviceHbm; }
    void* GetAddr() const { return data; }
    template <typename T>
    T* GetData() const { return static_cast<T*>(data); }
};

template <typename T>
struct Range {
    T *least = nullptr, *most = nullptr;
    T* GetMin() const { return least; }
    T* GetMax() const { return most; }
    void SetMin(T* given) { least = given; }
    void SetMax(T* given) { most = given; }
};

struct ContinuousVector {
    size_t size;
    void* items;
    size_t GetSize() const { return size; }
    size_t GetCapacity() const { return size; }
    const void* GetData() const { return items; }
    void* MutableData() { return items; }
};

template <typename T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(items); }
    T* MutableData() { return static_cast<T*>(items); }
};

struct ContinuousVectorVector {
    size_t size;
    ContinuousVector* items;
    size_t GetSize() const { return size; }
    const ContinuousVector* Get(size_t index) const { return index < size ? items + index : nullptr; }
};

// As in CANN, an attribute is bare memory, so one that is read as another type reads wrongly.
struct RuntimeAttrs {
    std::vector<void*> values;

    size_t GetAttrNum() const { return values.size(); }
    template <typename T>
    const T* GetAttrPointer(size_t index) const {
        return index < values.size() ? static_cast<const T*>(values[index]) : nullptr;
    }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto* GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto* GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }
    auto* GetListListInt(size_t index) const { return GetAttrPointer<ContinuousVectorVector>(index); }
};

}  // namespace gert
