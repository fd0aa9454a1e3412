// Ascend C for a stock C++ compiler, written from the vendor's API documents.
// Every call computes its values at once, holds itself to the chip's rules, and logs a step.
#pragma once

#include "tilecore/builtins.h"
#include "tilecore/entry.h"
#include "tilecore/pipe.h"
#include "tilecore/sync.h"
#include "tilecore/system.h"
#include "tilecore/tensor.h"
#include "tilecore/traits.h"

#include "tilecore/atomic.h"
#include "tilecore/copy.h"
#include "tilecore/nddma.h"

#include "tilecore/cube_loads.h"
#include "tilecore/fixpipe.h"
#include "tilecore/mmad.h"

#include "tilecore/library_maps.h"
#include "tilecore/library_rows.h"

#include "tilecore/vector.h"

#include "tilecore/addressable.h"
