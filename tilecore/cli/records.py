"""The options that bring a record from the user's own tiler."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from tilecore.cases.case import Case
from tilecore.cli.options import Common
from tilecore.engine.engine import Engine
from tilecore.engine.foreign import LAUNCH, Adopted, adopt, origin_for
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.tiling import one_kernel_only, origin_of
from tilecore.values.encoding import decoded
from tilecore.values.errors import InputError, brief
from tilecore.values.files import read_bytes
from tilecore.values.words import packed_words


@attrs.frozen
class Own:
    """What the user's tiler gave. The rest comes from the case."""

    record: bytes | str | None
    launch: dict[str, Any]

    def adopted(self, engine: Engine, case: Case) -> Adopted:
        if self.record is None:
            tiling = case.tiling(engine)
            if isinstance(tiling, Pipeline) and self.launch:
                raise one_kernel_only(tiling, next(iter(self.launch)))
            return Adopted(attrs.evolve(tiling, **self.launch) if self.launch else tiling, None, ())
        stored = case.stored is not None
        origin = origin_of(case.tiling(engine)) if stored else origin_for(engine, case.call)
        return adopt(origin, self.record, self.launch)

    def launched(self, engine: Engine, case: Case) -> Adopted:
        """The same, for a command that runs it."""
        found = self.adopted(engine, case)
        tiling, ours = found.tiling, found.ours
        if source := origin_of(tiling.parts[0]).source:
            is_alone = Path(source["path"]).is_file()
            if is_alone and not tiling.block_dim and "block_dim" not in self.launch:
                raise InputError("a kernel file has no tiling function, so give --block-dim")
            return found
        if self.record is None or "block_dim" in self.launch or ours == tiling:
            return found
        if ours is None:
            raise InputError(
                f"{tiling.strategy} has no tiling of its own for this, so give --block-dim too"
            )
        note = f"it is launched with our block_dim of {ours.block_dim}; --block-dim gives yours"
        return attrs.evolve(found, notes=(*found.notes, note))


def own_from(common: Common) -> Own:
    record = common.record
    given = {name: value for name in LAUNCH if (value := getattr(common, name)) is not None}
    if (record is not None or given) and common.is_batch:
        raise InputError("your TilingData and launch values are for one case: name an operator")
    if record is None and "tiling_key" in given and not common.source:
        raise InputError("--tiling-key says how to read your TilingData: give --record too")
    return Own(None if record is None else _bytes_or_words(record, common.encoding), given)


def _bytes_or_words(given: str, encoding: str | None) -> bytes | str:
    if not os.path.exists(given):  # noqa: PTH110, since Path refuses a long string of words
        if _are_words(given):
            return given
        raise InputError(
            f"--record {brief(given)} is neither a file nor a string of int64 words. Each word "
            "is 8 bytes of the struct: two uint32 fields a and b make the word a + b * 2^32"
        )
    raw = read_bytes(Path(given))
    # A struct that starts with the number 49 would read as "1" in UTF-16 without its mark.
    if b"\0" not in raw or raw.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        with suppress(InputError):
            text = "".join(decoded([raw], given, encoding)).removeprefix("\ufeff")
            if _are_words(text) or (text.isascii() and "".join(text.split()).isprintable()):
                return text  # so that a slip in one word is named
    return raw


def _are_words(text: str) -> bool:
    try:
        return bool(packed_words(text))
    except InputError:
        return False
