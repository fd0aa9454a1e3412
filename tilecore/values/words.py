"""A record as the vendor's unit tests print it: its bytes as signed int64 words in decimal."""

import re
from typing import Any

from tilecore.values.arith import align_down, align_up, product
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import InputError, brief
from tilecore.values.record import Layout

_WORD = 8
# Words are pasted from C++, with its quotes, braces and continued lines.
_AROUND = re.compile(r"""[\s,;"'\\{}\[\]()\u201c\u201d\uff0c]+""")


def packed_words(text: str) -> bytes:
    raw = bytearray()
    for word in filter(None, _AROUND.split(text)):
        if not re.fullmatch(r"-?[0-9]{1,20}", word) or not -(2**63) <= int(word) < 2**64:
            raise InputError(f"{brief(word)} is not an int64 word in decimal")
        raw += (int(word) % 2**64).to_bytes(_WORD, "little")
    return bytes(raw)


def dropped_fields(layout: Layout, given: bytes | str) -> list[str]:
    """Those that do not lie whole in what is given: the tests drop a last part under 8 bytes."""
    length = len(packed_words(given) if isinstance(given, str) else given)
    return [
        f.name for f in layout.fields if f.offset + product(f.shape) * itemsize(f.dtype) > length
    ]


def record_from(layout: Layout, given: bytes | str, ours: Any = None) -> Any:
    """The record in these bytes or words. `ours` supplies a last part that words leave out."""
    if not isinstance(given, str):
        return layout.unpack(given)
    raw, name = packed_words(given), layout.record.__name__
    if len(raw) not in (align_down(layout.size, _WORD), align_up(layout.size, _WORD)):
        raise InputError(
            f"{name} takes {layout.size} bytes, but {len(raw) // _WORD} words "
            f"({len(raw)} bytes) were given: host and kernel disagree about the struct"
        )
    if any(raw[layout.size :]):
        raise InputError(
            f"{name} takes {layout.size} bytes, but the words hold data up to byte "
            f"{len(raw)}: host and kernel disagree about the struct"
        )
    if ours is None and (dropped := dropped_fields(layout, given)):
        raise InputError(
            f"{len(raw) // _WORD} words leave out {', '.join(dropped)}, the last "
            f"{layout.size - len(raw)} bytes of {name}: add one more word, or give the bytes"
        )
    filler = bytes(layout.size) if ours is None else layout.pack(ours)
    return layout.unpack((raw + filler[len(raw) :])[: layout.size])
