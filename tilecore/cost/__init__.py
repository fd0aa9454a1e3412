"""The cost model: how long the steps of a kernel's log would take on a chip."""
