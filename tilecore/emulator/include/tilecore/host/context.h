// The contexts of the shape rule and the tiling function, and how these are registered.
// runtime/host.cpp fills `tilecore::node` from the call, and reads it afterwards.
#pragma once

#include <cstdlib>

#include "platform.h"
#include "tensors.h"

namespace gert {

struct AnchorInstanceInfo {
    size_t start, count;
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
};

class TilingData {
public:
    static constexpr size_t CAPACITY = 1 << 18;
    size_t GetCapacity() const { return CAPACITY; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t given) { size = given; }
    void* GetData() { return bytes; }
    const void* GetData() const { return bytes; }

    void* Expand(size_t more) { return more > CAPACITY - size ? nullptr : bytes + (size += more) - more; }

    template <typename T>
    ge::graphStatus Append(const T* items, size_t count) {
        void* end = Expand(count * sizeof(T));
        return end ? (memcpy(end, items, count * sizeof(T)), ge::GRAPH_SUCCESS) : ge::GRAPH_FAILED;
    }

    template <typename T>
    ge::graphStatus Append(const T& item) { return Append(&item, 1); }

private:
    size_t size;
    alignas(64) char bytes[CAPACITY];
};

}  // namespace gert

namespace tilecore {

// The inputs or the outputs. An absent one has no tensor, so those after it move up.
struct Side {
    std::vector<gert::Tensor> tensors;
    std::vector<gert::AnchorInstanceInfo> parameters;

    gert::Tensor* at(size_t index) { return index < tensors.size() ? &tensors[index] : nullptr; }
    gert::AnchorInstanceInfo* parameter(size_t index) { return index < parameters.size() ? &parameters[index] : nullptr; }

    gert::Tensor* at(size_t index, size_t member) {
        auto* found = parameter(index);
        return found && member < found->count ? at(found->start + member) : nullptr;
    }
};

struct Node {
    const char* name;
    Side inputs, outputs;
    gert::RuntimeAttrs attrs;
    void* compile_info;
    const char* record;  // the name of its type, amid other text
    uint64_t tiling_key;
    uint32_t block_dim, schedule_mode, local_memory_bytes;
    size_t workspaces[16], workspace_count;
    bool needs_atomic;
};
inline Node node;
inline gert::TilingData tiling_data;

inline gert::StorageShape* shapes_of(gert::Tensor* tensor) { return tensor ? &tensor->shape : nullptr; }
inline gert::Shape* shape_of(gert::Tensor* tensor) { return tensor ? &tensor->shape.MutableOriginShape() : nullptr; }
inline ge::DataType dtype_in(gert::Tensor* tensor) { return tensor ? tensor->dtype : ge::DT_UNDEFINED; }
inline gert::Tensor* itself(gert::Tensor* tensor) { return tensor; }

// Only graphs with unknown shapes ask for these, so they are declared and never called.
inline gert::Range<gert::Shape>* no_shapes(gert::Tensor*) { return nullptr; }
inline gert::Range<gert::Tensor>* no_tensors(gert::Tensor*) { return nullptr; }
inline gert::Stride* no_stride(gert::Tensor*) { return nullptr; }
inline bool is_view(gert::Tensor*) { return false; }

}  // namespace tilecore

// An input is asked for by its place among the tensors, or by its place in the definition.
#define TILECORE_INPUT_GETTERS(Result, verb, What, from)                                                          \
    Result verb##Input##What(size_t index) const { return tilecore::from(tilecore::node.inputs.at(index)); }      \
    Result verb##RequiredInput##What(size_t index) const { return verb##DynamicInput##What(index, 0); }           \
    Result verb##OptionalInput##What(size_t index) const { return verb##DynamicInput##What(index, 0); }           \
    Result verb##DynamicInput##What(size_t index, size_t member) const {                                          \
        return tilecore::from(tilecore::node.inputs.at(index, member));                                           \
    }

namespace gert {

struct ComputeNodeInfo {
    const char* GetNodeName() const { return tilecore::node.name; }
    const char* GetNodeType() const { return tilecore::node.name; }
    const RuntimeAttrs* GetAttrs() const { return &tilecore::node.attrs; }
    size_t GetInputsNum() const { return tilecore::node.inputs.tensors.size(); }
    size_t GetOutputsNum() const { return tilecore::node.outputs.tensors.size(); }
    size_t GetIrInputsNum() const { return tilecore::node.inputs.parameters.size(); }
    size_t GetIrOutputsNum() const { return tilecore::node.outputs.parameters.size(); }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t index) const { return tilecore::node.inputs.parameter(index); }
    const AnchorInstanceInfo* GetOutputInstanceInfo(size_t index) const { return tilecore::node.outputs.parameter(index); }
    const CompileTimeTensorDesc* GetInputTdInfo(size_t index) const { return tilecore::node.inputs.at(index); }
    const CompileTimeTensorDesc* GetOutputTdInfo(size_t index) const { return tilecore::node.outputs.at(index); }
};

struct ExtendedKernelContext : ComputeNodeInfo {
    const ComputeNodeInfo* GetComputeNodeInfo() const { return this; }
    size_t GetComputeNodeInputNum() const { return GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return GetOutputsNum(); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t index) const { return GetInputInstanceInfo(index); }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t index) const { return GetOutputInstanceInfo(index); }
    TILECORE_INPUT_GETTERS(const CompileTimeTensorDesc*, Get, Desc, itself)
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return GetOutputTdInfo(index); }
};

struct InferShapeContext : ExtendedKernelContext {
    TILECORE_INPUT_GETTERS(const Shape*, Get, Shape, shape_of)
    TILECORE_INPUT_GETTERS(const Tensor*, Get, Tensor, itself)
    Shape* GetOutputShape(size_t index) const { return tilecore::shape_of(tilecore::node.outputs.at(index)); }
};

struct InferDataTypeContext : ExtendedKernelContext {
    TILECORE_INPUT_GETTERS(ge::DataType, Get, DataType, dtype_in)
    ge::DataType GetOutputDataType(size_t index) const { return tilecore::dtype_in(tilecore::node.outputs.at(index)); }

    ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype) {
        Tensor* output = tilecore::node.outputs.at(index);
        return output ? (output->dtype = dtype, ge::GRAPH_SUCCESS) : ge::GRAPH_PARAM_INVALID;
    }
};

using TensorRange = Range<Tensor>;
struct InferShapeRangeContext : ExtendedKernelContext {
    TILECORE_INPUT_GETTERS(const Range<Shape>*, Get, ShapeRange, no_shapes)
    TILECORE_INPUT_GETTERS(const TensorRange*, Get, TensorRange, no_tensors)
    Range<Shape>* GetOutputShapeRange(size_t) const { return nullptr; }
};

struct TilingParseContext : ExtendedKernelContext {
    fe::PlatFormInfos* GetPlatformInfo() const { return &tilecore::chip; }
    const char* GetCompiledJson() const { return "{}"; }
    template <typename T>
    T* GetCompiledInfo() const { return static_cast<T*>(tilecore::node.compile_info); }
};

struct TilingContext : ExtendedKernelContext {
    TILECORE_INPUT_GETTERS(const StorageShape*, Get, Shape, shapes_of)
    TILECORE_INPUT_GETTERS(const Tensor*, Get, Tensor, itself)
    TILECORE_INPUT_GETTERS(const Stride*, Get, Stride, no_stride)
    TILECORE_INPUT_GETTERS(bool, , IsView, is_view)
    const StorageShape* GetOutputShape(size_t index) const { return tilecore::shapes_of(tilecore::node.outputs.at(index)); }
    fe::PlatFormInfos* GetPlatformInfo() const { return &tilecore::chip; }
    int32_t GetDeterministic() const { return 0; }
    int32_t GetDeterministicLevel() const { return 0; }
    template <typename T = void>
    const T* GetCompileInfo() const { return static_cast<const T*>(tilecore::node.compile_info); }

#define TILECORE_PROPERTY(Name, member)                                                    \
    decltype(tilecore::node.member) Get##Name() const { return tilecore::node.member; }    \
    ge::graphStatus Set##Name(decltype(tilecore::node.member) given) { return tilecore::node.member = given, 0; }
    TILECORE_PROPERTY(TilingKey, tiling_key)
    TILECORE_PROPERTY(BlockDim, block_dim)
    TILECORE_PROPERTY(SimdNumBlocks, block_dim)
    TILECORE_PROPERTY(ScheduleMode, schedule_mode)
    TILECORE_PROPERTY(LocalMemorySize, local_memory_bytes)
    TILECORE_PROPERTY(DynUBufSize, local_memory_bytes)
    TILECORE_PROPERTY(NeedAtomic, needs_atomic)
#undef TILECORE_PROPERTY

    size_t GetWorkspaceNum() const { return tilecore::node.workspace_count; }
    size_t* GetWorkspaceSizes(size_t count) const {
        return count > 16 ? nullptr : (tilecore::node.workspace_count = count, tilecore::node.workspaces);
    }

    TilingData* GetRawTilingData() const { return &tilecore::tiling_data; }

    template <typename T>
    T* GetTilingData() const {
        if (sizeof(T) > TilingData::CAPACITY) return nullptr;
        tilecore::node.record = __PRETTY_FUNCTION__;
        tilecore::tiling_data.SetDataSize(sizeof(T));
        return static_cast<T*>(tilecore::tiling_data.GetData());
    }
};

}  // namespace gert

namespace tilecore {

// What one statement registers for an operator.
struct Functions {
    const char *name, *file;
    int line;
    ge::graphStatus (*shapes)(gert::InferShapeContext*) = nullptr;
    ge::graphStatus (*dtypes)(gert::InferDataTypeContext*) = nullptr;
    ge::graphStatus (*parse)(gert::TilingParseContext*) = nullptr;
    ge::graphStatus (*tiling)(gert::TilingContext*) = nullptr;
    void* (*new_compile_info)() = nullptr;
    uint64_t read_inputs = 0;  // a bit for each whose values the host reads
    Functions* next = nullptr;

    Functions& InferShape(decltype(shapes) given) { return shapes = given, *this; }
    Functions& InferDataType(decltype(dtypes) given) { return dtypes = given, *this; }
    Functions& Tiling(decltype(tiling) given, size_t = 0) { return tiling = given, *this; }
    Functions& InferShapeRange(ge::graphStatus (*)(gert::InferShapeRangeContext*)) { return *this; }
    Functions& InferOutDataTypeSameWithFirstInput() { return *this; }
    Functions& OutputShapeDependOnCompute(std::initializer_list<int32_t>) { return *this; }
    Functions& GenSimplifiedKey(ge::graphStatus (*)(gert::TilingContext*, char*)) { return *this; }
    template <typename... Any>
    Functions& PrivateAttr(const Any&...) { return *this; }

    template <typename T>
    Functions& TilingParse(decltype(parse) given) {
        new_compile_info = []() -> void* { return new T(); };
        return parse = given, *this;
    }

    Functions& InputsDataDependency(std::initializer_list<int32_t> inputs) {
        for (int32_t index : inputs) read_inputs |= uint64_t(1) << index;
        return *this;
    }

    Functions& TilingInputsDataDependency(std::initializer_list<int32_t> inputs, std::initializer_list<int> = {}) {
        return InputsDataDependency(inputs);
    }
};

inline Functions* registered;  // the latest first

inline Functions& functions_of(const char* name, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    auto* added = new Functions{name, file, line};
    added->next = registered;
    return *(registered = added);
}

}  // namespace tilecore

namespace gert {
using OpImplRegisterV2 = tilecore::Functions;
enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };
}  // namespace gert

#define TILECORE_JOIN_NOW(a, b) a##b
#define TILECORE_JOIN(a, b) TILECORE_JOIN_NOW(a, b)
#define TILECORE_STATIC(Type) static Type TILECORE_JOIN(tilecore_registered_, __COUNTER__)
#define IMPL_OP(name) TILECORE_STATIC(auto&) = ::tilecore::functions_of(#name)
#define IMPL_OP_OPTILING IMPL_OP
#define IMPL_OP_INFERSHAPE IMPL_OP
#define DEVICE_IMPL_OP_OPTILING IMPL_OP
#define ASCENDC_EXTERN_C
