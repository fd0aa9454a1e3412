"""The price of a vector step: the calls of Ascend C that it takes, and their cycles.

A source kernel's log has the calls themselves. For a step of `Core`, `maps` and `folds` count the
calls that the tile functions (export/kernel/tiles) make for it, and must change when those do.
"""
