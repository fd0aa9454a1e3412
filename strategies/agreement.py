"""The words in which strategies state what holds for their records.

A record says several things twice, and a kernel on the board may rely on either. Each function
takes fields by name, and yields a message for each that breaks its rule.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tilecore.plugin import Settings, Strategy

if TYPE_CHECKING:  # so that a bare `SingleKernel` is one of anything
    from typing_extensions import TypeVar

    F = TypeVar("F", default=Any)
    S = TypeVar("S", bound=Settings, default=Any)
    R = TypeVar("R", default=Any)
else:
    from typing import TypeVar

    F, S, R = TypeVar("F"), TypeVar("S"), TypeVar("R")

COPIES = (1, 2)  # the range of a buffer's copies


class SingleKernel(Strategy[F, S, R]):
    """A strategy whose one kernel has the tiling key 0."""

    def expected_key(self, r: R, facts: F) -> int:
        return 0


def equal(r: object, **implied: object) -> Iterator[str]:
    for name, value in implied.items():
        given, value = _listed(getattr(r, name)), _listed(value)
        if given != value:
            yield f"{name} is {given}, but the other fields imply {value}"


def at_least(r: object, **lows: int) -> Iterator[str]:
    """Of an array, every element."""
    for name, low in lows.items():
        given = _listed(getattr(r, name))
        if (min(given, default=low) if isinstance(given, list) else given) < low:
            yield f"{name} is {given}, but must be at least {low}"


def within(r: object, **ranges: tuple[int, int]) -> Iterator[str]:
    for name, (low, high) in ranges.items():
        if not low <= (given := getattr(r, name)) <= high:
            yield f"{name} is {given}, but must be {low} to {high}"


def multiples(r: object, **units: int) -> Iterator[str]:
    for name, unit in units.items():
        if (given := getattr(r, name)) <= 0 or given % unit:
            yield f"{name} is {given}, but must be a positive multiple of {unit}"


def launched(r: object, name: str, block_dim: int, least: int = 1) -> Iterator[str]:
    """The cores in use are launched. Blocks beyond `least` may have nothing to do."""
    if not least <= (given := getattr(r, name)) <= block_dim:
        yield f"{name} is {given}, but block_dim is {block_dim}"


def broadcasting(name: str, shapes: Iterable[Sequence[int]], full: Sequence[int]) -> Iterator[str]:
    for shape in shapes:
        if any(size not in (1, whole) for size, whole in zip(shape, full)):
            yield f"{name} has {list(shape)}, which does not broadcast to {list(full)}"


def _listed(value: Any) -> Any:
    return [_listed(each) for each in value] if isinstance(value, list | tuple) else value
