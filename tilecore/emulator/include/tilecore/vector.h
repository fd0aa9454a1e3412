// The basic vector calls. vector/lanes.h has the mechanism that they share.
#pragma once

#include "vector/cast.h"
#include "vector/elementwise.h"
#include "vector/fill.h"
#include "vector/gather.h"
#include "vector/reduce.h"
#include "vector/select.h"
#include "vector/sort.h"
#include "vector/transpose.h"
