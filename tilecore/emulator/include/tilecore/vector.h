// The basic vector calls. vector/lanes.h has the mechanism that they share.
#pragma once

#include "vector/cast.h"
#include "vector/elementwise.h"
#include "vector/fill.h"
#include "vector/select.h"
