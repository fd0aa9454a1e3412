#pragma once

#include <cstdint>

// Counts are in elements.
struct ScaleAddTilingData {
    int64_t total;
    int64_t perCore;
    uint32_t perTile;
    float alpha;
};
