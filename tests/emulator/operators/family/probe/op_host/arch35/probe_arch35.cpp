#include "atvoss/elewise/elewise_tiling.h"

namespace optiling {
ge::graphStatus TilingFor950(gert::TilingContext*) { return ge::GRAPH_FAILED; }
}
