#!/bin/sh
# Builds the tilers, generates an operator, and tests both. The one argument is the build folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
build=${1:-$here/build}
cmake -S "$here" -B "$build" -DCMAKE_BUILD_TYPE=Release -DPYTHON="${PYTHON:-python3}"
cmake --build "$build"
cd "$build"
ctest --output-on-failure
