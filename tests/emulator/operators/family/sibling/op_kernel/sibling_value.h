#pragma once
constexpr int FROM_SIBLING = 7;
