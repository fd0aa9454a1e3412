"""Sliding windows: each output element depends on a neighbourhood of the input."""

from tilecore.strategies.window.stencil import Stencil

STRATEGIES = (Stencil(),)
