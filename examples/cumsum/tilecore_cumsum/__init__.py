"""A cumulative sum for tilecore."""

from tilecore.plugin import hookimpl

from .operators import cumsum
from .strategy import Scan


@hookimpl
def tilecore_operators():
    return [cumsum]


@hookimpl
def tilecore_strategies():
    return [Scan()]
