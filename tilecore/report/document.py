"""A document, apart from the form in which it is written. A plain `str` is a paragraph."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import attrs

from tilecore.report.text import cell_text


@attrs.frozen
class Code:
    text: str


@attrs.frozen
class Bullets:
    items: tuple[str, ...] = attrs.field(converter=tuple[str, ...])


@attrs.frozen
class Table:
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Self:
        return cls(tuple(header), tuple(tuple(map(cell_text, row)) for row in rows))


@attrs.frozen
class Picture:
    name: str
    caption: str
    svg: str


Block = str | Code | Bullets | Table | Picture


@attrs.frozen
class Section:
    title: str
    blocks: tuple[Block, ...] = attrs.field(converter=tuple[Block, ...])


@attrs.frozen
class Chapter:
    """All that is said of one tiling, or of one comparison."""

    title: str
    lead: tuple[Block, ...]
    sections: tuple[Section, ...] = ()
