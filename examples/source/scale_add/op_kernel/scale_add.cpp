#include "scale_add.h"
#include "scale_add_tiling_key.h"

template <int COPIES>
__global__ __aicore__ void scale_add(GM_ADDR x, GM_ADDR b, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(ScaleAddTilingData);
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
    NsScaleAdd::ScaleAdd<DTYPE_X, COPIES> op;
    op.Init(x, b, y, tilingData, pipe);
    op.Process();
}
