#pragma once

#include "tilecore/system.h"

namespace Ops::Base {

constexpr uint32_t GetUbBlockSize() { return tilecore::BLOCK; }
constexpr uint32_t GetVRegSize() { return AscendC::GetVecLen(); }

}  // namespace Ops::Base
