// An operator that shows what its host sees, and that fails as its attribute `mode` says.
#include "probe_common.h"
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "util/math_util.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(Inner)
TILING_DATA_FIELD_DEF(uint8_t, flag);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(InnerOp, Inner)

BEGIN_TILING_DATA_DEF(ProbeData)
TILING_DATA_FIELD_DEF(uint16_t, members);
TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
TILING_DATA_FIELD_DEF(int64_t, value);
TILING_DATA_FIELD_DEF_ARR(int32_t, 2, axes);
TILING_DATA_FIELD_DEF(uint32_t, letters);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Exp, ProbeData)

struct Info { uint64_t ub; };

static ge::graphStatus Parse(gert::TilingParseContext* context) {
    platform_ascendc::PlatformAscendC(context->GetPlatformInfo())
        .GetCoreMemSize(platform_ascendc::CoreMemType::UB, context->GetCompiledInfo<Info>()->ub);
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus TilingFor950(gert::TilingContext* context);

static ge::graphStatus Tiling(gert::TilingContext* context) {
    if (Ops::Base::IsRegbaseSocVersion(context)) return TilingFor950(context);
    const gert::RuntimeAttrs* attrs = context->GetAttrs();
    std::string mode = attrs->GetStr(0);
    volatile int zero = 0;
    OP_CHECK_IF(mode.find("refuse") == 0, OP_LOGE(context, "told to %s", mode.c_str()), return ge::GRAPH_FAILED);
    if (mode == "divide") zero = 1 / zero;
    if (mode == "null") zero = context->GetInputShape(9)->GetStorageShape().GetDim(0);
    if (mode == "crash") zero = attrs->GetStr(0)[int64_t(1) << 46];
    if (mode == "exit") exit(0);
    while (mode == "hang") zero = 0;

    ProbeData data;
    int32_t axes[2] = {};
    for (size_t at = 0; at < attrs->GetListInt(1)->GetSize(); ++at) axes[at] = attrs->GetListInt(1)->GetData()[at];
    const gert::Tensor* size = context->GetOptionalInputTensor(2);
    data.set_members(context->GetIrInputInstanceInfo(1)->GetInstanceNum());
    data.inner.set_flag(*attrs->GetBool(2));
    data.set_value(size ? size->GetData<int64_t>()[0] : -1);
    data.set_axes(axes);
    data.set_letters(mode.size());
    data.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(data.GetDataSize());
    context->SetBlockDim(COMMON_BLOCKS);
    context->SetTilingKey(5);
    context->SetScheduleMode(1);
    context->GetWorkspaceSizes(1)[0] = mode == "small" ? 64 : (16 << 20) + context->GetCompileInfo<Info>()->ub;
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(Exp).Tiling(Tiling).TilingParse<Info>(Parse);

}  // namespace optiling

namespace ops {

static ge::graphStatus InferShape(gert::InferShapeContext* context) {
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    *context->GetOutputShape(1) = {8};
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus InferDataType(gert::InferDataTypeContext* context) {
    return context->SetOutputDataType(1, ge::DT_FLOAT);
}

struct Exp : OpDef {
    explicit Exp(const char* name) : OpDef(name) {
        Input("x").DataType({ge::DT_FLOAT, ge::DT_BF16, ge::DT_INT4, ge::DT_FLOAT8_E4M3FN});
        Input("list").ParamType(DYNAMIC).Follow("x");
        Input("size").ParamType(OPTIONAL).DataTypeList({ge::DT_INT64}).ValueDepend(OPTIONAL);
        Output("x").Follow("x");
        Output("seen").DataType({ge::DT_FLOAT, ge::DT_BF16, ge::DT_FLOAT, ge::DT_FLOAT}).InitValue(0);
        Attr("mode").AttrType(OPTIONAL).String("\"plain\"");
        Attr("axes").AttrType(OPTIONAL).ListInt({4, -2});
        Attr("keep_dims").AttrType(REQUIRED).Bool();
        SetInferShape(InferShape).SetInferDataType(InferDataType);
        AICore().AddConfig("ascend910_93");
    }
};

OP_ADD(Exp);

}  // namespace ops
