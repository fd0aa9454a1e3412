#pragma once

#include "tilecore/arithmetic.h"
