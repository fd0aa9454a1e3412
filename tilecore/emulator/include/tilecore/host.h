// CANN as an operator's host code sees it. It comes before every host file, and stands for all the
// vendor's headers (includes.py), with the standard ones that they bring along.
#pragma once

#include <algorithm>
#include <array>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "host/context.h"
#include "host/definition.h"
#include "host/key.h"
#include "host/log.h"
#include "host/opbase.h"
#include "host/record.h"
#include "host/scratch.h"
#include "host/securec.h"

using std::map, std::string, std::vector;  // as the vendor's headers do
