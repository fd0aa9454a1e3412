"""Plain values and the readers of their files. Nothing here knows a graph or a kernel."""
