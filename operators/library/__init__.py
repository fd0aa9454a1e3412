"""The operators that the vendor's tables and model profiles name: one file a topic.

They have the vendor's inputs, attributes and outputs, and are imported only when one is named.
"""

from importlib import import_module
from pkgutil import iter_modules

from tilecore.plugin import Operator

_TOPICS = [import_module(f"{__name__}.{topic.name}") for topic in iter_modules(__path__)]

OPERATORS = tuple(
    member
    for topic in _TOPICS
    for member in vars(topic).values()
    if isinstance(member, Operator) and member.function.__module__ == topic.__name__
)
ALIASES = tuple(alias for topic in _TOPICS for alias in getattr(topic, "ALIASES", ()))
