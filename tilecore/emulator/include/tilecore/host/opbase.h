// The host helpers that the operator repositories take from the vendor's opbase library.
#pragma once

#include <cmath>
#include <limits>
#include <memory>

#include "../arithmetic.h"
#include "../narrow.h"
#include "context.h"
#include "log.h"

namespace Ops::Base {

// A uint16_t is taken as the bits, and any other number by its value.
struct fp16_t {
    uint16_t val = 0;
    fp16_t() = default;
    fp16_t(uint16_t bits) : val(bits) {}
    template <typename T>
    fp16_t(T number) : val(tilecore::Narrow<uint16_t, 5, 10>(number).bits) {}
    operator float() const { return tilecore::Narrow<uint16_t, 5, 10>::from_bits(val); }
    float toFloat() const { return *this; }
};

struct bfloat16 {
    uint16_t value = 0;
    bfloat16() = default;
    bfloat16(float number) : value(tilecore::Narrow<uint16_t, 8, 7>(number).bits) {}
    operator float() const { return tilecore::Narrow<uint16_t, 8, 7>::from_bits(value); }
};

template <typename T>
bool IsFloatEqual(T a, T b) { return std::abs(a - b) <= std::numeric_limits<T>::epsilon(); }

template <typename Context> uint32_t GetAivCoreNum(Context*) { return tilecore::chip.vector_cores; }
template <typename Context> uint32_t GetAicCoreNum(Context*) { return tilecore::chip.cube_cores; }
template <typename Context> uint32_t GetUbSize(Context*) { return tilecore::chip.bytes[int(fe::LocalMemType::UB)]; }
template <typename Context> uint32_t GetUbBlockSize(Context*) { return tilecore::chip.block_bytes; }
template <typename Context> uint32_t GetVRegSize(Context*) { return tilecore::chip.vector_bytes; }
template <typename Context> uint32_t GetCacheLineSize(Context*) { return tilecore::chip.cache_line_bytes; }
template <typename Context> uint32_t GetWorkspaceSize(Context*) { return tilecore::chip.system_workspace_bytes; }
inline bool IsRegbaseSocVersion(const gert::ExtendedKernelContext* = nullptr) { return tilecore::chip.arch == 3510; }

inline std::string ToString(ge::DataType dtype) { return ge::TypeUtils::DataTypeToSerialString(dtype); }
inline std::string ToString(ge::Format format) { return ge::GetFormatName(format); }

inline std::string ToString(const gert::Shape& shape) {
    std::string text;
    for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) text += (axis ? ", " : "") + std::to_string(shape[axis]);
    return "[" + text + "]";
}

inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape ONE = {1};
    return shape.IsScalar() ? ONE : shape;
}

inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }
inline void SetUnknownRank(gert::Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }

inline bool IsUnknownShape(const gert::Shape& shape) {
    for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
        if (shape[axis] == ge::UNKNOWN_DIM) return true;
    }
    return false;
}

inline void SetUnknownShape(int64_t rank, gert::Shape& shape) {
    for (shape.SetScalar(); rank > 0; --rank) shape.AppendDim(ge::UNKNOWN_DIM);
}

// The values of an integer input. Its dtype decides how they are read.
template <typename = void>
bool GetValueToShape(const gert::Tensor* tensor, gert::Shape& values) {
    if (!tensor || !tensor->data) return false;
    values.SetScalar();
    for (int64_t at = 0; at < tensor->GetShapeSize(); ++at) {
        switch (tensor->dtype) {
            case ge::DT_INT32: values.AppendDim(tensor->GetData<int32_t>()[at]); break;
            case ge::DT_UINT32: values.AppendDim(tensor->GetData<uint32_t>()[at]); break;
            case ge::DT_INT64: case ge::DT_UINT64: values.AppendDim(tensor->GetData<int64_t>()[at]); break;
            default: return false;
        }
    }
    return true;
}

template <typename Context>
bool GetConstIntToShape(Context* context, int64_t input, gert::Shape& values) {
    return GetValueToShape(context->GetInputTensor(input), values);
}

template <typename Context, typename T>
bool GetConstInt(Context* context, int64_t input, T& value) {
    gert::Shape values;
    return GetConstIntToShape(context, input, values) && (value = values[0], true);
}

inline bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* result) {
    if (a->GetDimNum() < b->GetDimNum()) std::swap(a, b);
    gert::Shape whole = *a;
    for (size_t axis = 0, more = a->GetDimNum() - b->GetDimNum(); axis < b->GetDimNum(); ++axis) {
        int64_t &size = whole[axis + more], other = b->GetDim(axis);
        if (size == 1) size = other;
        else if (other != 1 && other != size) return false;
    }
    return *result = whole, true;
}

inline bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* result) {
    gert::Shape whole;
    for (const gert::Shape* each : shapes) {
        if (!each || !BroadcastShape(&whole, each, &whole)) return false;
    }
    return *result = whole, true;
}

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs) {
    std::vector<const gert::Shape*> shapes;
    for (size_t index = 0; index < inputs; ++index) shapes.push_back(context->GetInputShape(index));
    if (BroadcastShape(shapes, context->GetOutputShape(0))) return ge::GRAPH_SUCCESS;
    tilecore::log_error("", 0, "the inputs' shapes do not broadcast");
    return ge::GRAPH_FAILED;
}

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) { return InferShape4Broadcast(context, 2); }

inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
    for (size_t index = 0; index < context->GetOutputsNum(); ++index) *context->GetOutputShape(index) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

template <typename T>
ge::graphStatus ReducedShape(const gert::Shape* shape, const T* axes, int32_t count, bool keeps, gert::Shape* result) {
    int64_t rank = shape->GetDimNum(), reduced = 0;
    for (int32_t at = 0; at < count; ++at) {
        if (axes[at] < -std::max<int64_t>(rank, 1) || axes[at] >= std::max<int64_t>(rank, 1)) return ge::GRAPH_FAILED;
        reduced |= int64_t(1) << (axes[at] < 0 ? axes[at] + std::max<int64_t>(rank, 1) : axes[at]);
    }
    gert::Shape rest;
    for (int64_t axis = 0; axis < rank; ++axis) {
        if (!(reduced >> axis & 1)) rest.AppendDim(shape->GetDim(axis));
        else if (keeps) rest.AppendDim(1);
    }
    return *result = rest, ge::GRAPH_SUCCESS;
}

template <typename T>
ge::graphStatus ReduceDimsWithKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* result) {
    return ReducedShape(shape, axes, count, true, result);
}

template <typename T>
ge::graphStatus ReduceDimsWithoutKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* result) {
    return ReducedShape(shape, axes, count, false, result);
}

// The axes are the second input, and keep_dims is the first attribute.
inline ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context) {
    if (!context->GetInputShape(1)) return ge::GRAPH_SUCCESS;  // its caller has the axes as an attribute
    gert::Shape axes;
    const bool* keeps = context->GetAttrs()->GetBool(0);
    if (!keeps || !GetConstIntToShape(context, 1, axes)) return ge::GRAPH_FAILED;
    return ReducedShape(context->GetInputShape(0), &axes[0], axes.GetDimNum(), *keeps, context->GetOutputShape(0));
}

struct AiCoreParams {
    uint64_t ubSize = 0, numBlocks = 0, blockDim = 0, aicNum = 0, l1Size = 0, l0aSize = 0, l0bSize = 0, l0cSize = 0;
};

struct CompileInfoCommon {
    uint32_t aivNum, aicNum;
    uint64_t ubSize, l1Size, l0aSize, l0bSize, l0cSize, l2CacheSize;
    int64_t coreNum;
    int32_t socVersion;
    uint32_t rsvd;
};

// One of an operator's ways to tile. GRAPH_PARAM_INVALID passes the call on to the next.
class TilingBaseClass {
public:
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual void Reset(gert::TilingContext* context) { context_ = context; }

    ge::graphStatus DoTiling() {
        ge::graphStatus status;
        if ((status = GetShapeAttrsInfo()) || (status = GetPlatformInfo())) return status;
        if (!IsCapable()) return ge::GRAPH_PARAM_INVALID;
        if ((status = DoOpTiling()) || (status = DoLibApiTiling())) return status;
        if ((status = GetWorkspaceSize()) || (status = PostTiling())) return status;
        return context_->SetTilingKey(GetTilingKey());
    }

protected:
    virtual bool IsCapable() = 0;
    virtual ge::graphStatus GetPlatformInfo() = 0;
    virtual ge::graphStatus GetShapeAttrsInfo() = 0;
    virtual ge::graphStatus DoOpTiling() = 0;
    virtual ge::graphStatus DoLibApiTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual ge::graphStatus GetWorkspaceSize() = 0;
    virtual ge::graphStatus PostTiling() = 0;
    virtual void DumpTilingInfo() {}

    gert::TilingContext* context_;
    std::unique_ptr<platform_ascendc::PlatformAscendC> ascendcPlatform_;
    uint32_t blockDim_ = 0, numBlocks_ = 0;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    AiCoreParams aicoreParams_;
};

}  // namespace Ops::Base
