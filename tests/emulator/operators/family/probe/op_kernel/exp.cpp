#include "../inc/common_value.h"
#include "../sibling/sibling_value.h"
#include "kernel_operator.h"
#include "kernel_operator_list_tensor_intf.h"

extern "C" __global__ __aicore__ void exp(GM_ADDR x, GM_ADDR list, GM_ADDR size, GM_ADDR xOut, GM_ADDR seen,
                                          GM_ADDR workspace, GM_ADDR tiling) {
    GET_TILING_DATA(data, tiling);
    if (AscendC::GetBlockIdx()) return;
    AscendC::GlobalTensor<DTYPE_SEEN> out;
    out.SetGlobalBuffer((__gm__ DTYPE_SEEN*)seen);
    if (TILING_KEY_IS(4)) {
        out.SetValue(0, -1);
    } else if (TILING_KEY_IS(5)) {
        float values[] = {float(data.inner.flag), float(data.value), float(data.axes[1]), float(size == nullptr),
                          float(AscendC::ListTensorDesc(list).GetSize()), FROM_COMMON + FROM_SIBLING + ORIG_DTYPE_SIZE,
                          float(__builtin_exp(data.members))};
        for (int at = 0; at < 7; ++at) out.SetValue(at, values[at]);
    }
}
