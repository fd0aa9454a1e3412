"""Sliding windows: each output element depends on a neighbourhood of the input."""

from tilecore.strategies.window.conv import CubeConv
from tilecore.strategies.window.stencil import Stencil
from tilecore.strategies.window.vector import Depthwise, DirectConv, Fir, Pool

STRATEGIES = (Stencil(), Pool(), Fir(), Depthwise(), CubeConv(), DirectConv())
