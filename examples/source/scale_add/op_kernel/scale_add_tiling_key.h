#pragma once

#include "ascendc/host_api/tiling/template_argument.h"

// COPIES is 2 for double buffering.
ASCENDC_TPL_ARGS_DECL(ScaleAdd, ASCENDC_TPL_UINT_DECL(COPIES, ASCENDC_TPL_2_BW, ASCENDC_TPL_UI_LIST, 1, 2));

ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_UINT_SEL(COPIES, ASCENDC_TPL_UI_LIST, 1, 2)));
