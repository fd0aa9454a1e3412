"""What other tools' case tables call an operator, and how they spell its call."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilecore.values.shapes import Shape


@attrs.frozen
class TableCall:
    """A row of a case table. `attrs` is None where the table records none, as in a profile."""

    inputs: tuple[Shape | None, ...]
    attrs: Mapping[str, Any] | None
    output: Shape | None = None  # the first, if the table has it
    output_dtype: str | None = None


@attrs.frozen
class Alias:
    """Other names of the operator `op`. Case and underscores do not count in a name.

    renamed: our name for each of their attributes.
    neutral: for each attribute that `op` lacks, the values at which it changes nothing.
    adapt: rewrites a call after those two, and may drop its last inputs. It raises `Decline`
        rather than guess.
    """

    op: str
    names: tuple[str, ...] = ()
    renamed: Mapping[str, str] = attrs.Factory(dict)
    neutral: Mapping[str, tuple[Any, ...]] = attrs.Factory(dict)
    adapt: Callable[[TableCall], TableCall] | None = None


def squashed(name: str) -> str:
    """`SoftMax_v2` and `softmaxv2` are one name."""
    return "".join(filter(str.isalnum, name.casefold()))
