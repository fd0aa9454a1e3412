#include <algorithm>

#include "../op_kernel/scale_add_tiling_data.h"
#include "../op_kernel/scale_add_tiling_key.h"
#include "log/log.h"
#include "register/op_impl_registry.h"
#include "tiling/platform/platform_ascendc.h"
#include "util/math_util.h"

namespace optiling {

constexpr int64_t LINE_BYTES = 512;  // each core and each tile starts on such a boundary
constexpr int64_t QUEUES = 3;

static ge::graphStatus Tiling(gert::TilingContext* context) {
    const gert::Shape& shape = context->GetInputShape(0)->GetStorageShape();
    OP_CHECK_IF(shape != context->GetInputShape(1)->GetStorageShape(),
                OP_LOGE(context, "x and b must have the same shape"), return ge::GRAPH_FAILED);

    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    uint64_t ubBytes = 0;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);
    int64_t cores = platform.GetCoreNumAiv();
    int64_t itemBytes = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    int64_t line = LINE_BYTES / itemBytes;

    int64_t total = shape.GetShapeSize();
    int64_t perCore = std::max(line, Ops::Base::CeilAlign(Ops::Base::CeilDiv(total, cores), line));
    int64_t room = static_cast<int64_t>(ubBytes) / QUEUES / itemBytes;
    int64_t copies = perCore <= room ? 1 : 2;

    auto* tiling = context->GetTilingData<ScaleAddTilingData>();
    OP_CHECK_NULL_WITH_CONTEXT(context, tiling);
    tiling->total = total;
    tiling->perCore = perCore;
    tiling->perTile = std::min(perCore, Ops::Base::FloorAlign(room / copies, line));
    tiling->alpha = *context->GetAttrs()->GetFloat(0);

    context->SetBlockDim(std::max<int64_t>(1, Ops::Base::CeilDiv(total, perCore)));
    context->SetTilingKey(GET_TPL_TILING_KEY(copies));
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(ScaleAdd).Tiling(Tiling);

}  // namespace optiling
