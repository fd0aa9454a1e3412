"""The engine: it finds plugins, picks a strategy, and runs, checks and audits the result.

Reading a tiling back takes the whole engine, which is built on `Tiling`. So that imports point one
way, `Tiling` is handed its readers here. Each is imported when it is first used.
"""

from collections.abc import Mapping
from typing import Any

from tilecore.engine.tiling import Readers, Tiling


def _from_dict(stored: Mapping[str, Any], engine: Any) -> Tiling:
    from tilecore.engine.default import default_engine
    from tilecore.engine.stored import restore

    return restore(stored, engine or default_engine())


def _with_record(tiling: Tiling, raw: bytes | str, launch: Mapping[str, int]) -> Tiling:
    from tilecore.engine.foreign import with_record

    return with_record(tiling, raw, launch)


def _pickled(tiling: Tiling) -> tuple[Any, ...]:
    from tilecore.engine.stored import pickled

    return pickled(tiling)


Tiling._readers = Readers(_from_dict, _with_record, _pickled)
