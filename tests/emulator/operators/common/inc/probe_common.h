#pragma once
constexpr int COMMON_BLOCKS = 3;
