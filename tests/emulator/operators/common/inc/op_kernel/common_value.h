#pragma once
constexpr int FROM_COMMON = 70;
