"""What passes between the engine and a user's Ascend C operator."""

from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any, Literal

from attrs import Factory, frozen

from tilecore.graph.primitive import Spec
from tilecore.values.dtypes import Array
from tilecore.values.frozen import FrozenMap
from tilecore.values.report import Fault


class _Marker(Enum):
    REQUIRED = "required"


REQUIRED = _Marker.REQUIRED  # in place of an attribute's default


@frozen
class SourceCode:
    """An operator's folder, or one kernel file. Paths are absolute; a define is NAME=VALUE."""

    path: Path
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()


@frozen
class Parameter:
    """An input or output of a definition. It has a dtype in each column, and a kernel for each."""

    name: str
    kind: Literal["required", "optional", "dynamic"]
    dtypes: tuple[str, ...]  # numpy's names, or else the vendor's
    is_cleared: bool = False  # InitValue(0)
    is_value_dependent: bool = False


@frozen
class Definition:
    """The OpDef, for one chip. A kernel file alone has only a name."""

    name: str
    inputs: tuple[Parameter, ...] = ()
    outputs: tuple[Parameter, ...] = ()
    attrs: FrozenMap[Any] = Factory(FrozenMap)  # each one's default, or REQUIRED
    chips: tuple[str, ...] = ()


@frozen
class Call:
    """By the tilecore operator's names, in order. `values` has the inputs that the host reads."""

    inputs: Mapping[str, Spec | None]
    outputs: Mapping[str, Spec]
    attrs: Mapping[str, Any] = Factory(dict)
    values: Mapping[str, Array] = Factory(dict)


@frozen
class Hosted:
    """What the host side gave. `block_dim` is 0 if it failed, or if a kernel alone has none."""

    block_dim: int = 0
    tiling_key: int = 0
    workspace_bytes: int = 0  # the user's part
    schedule_mode: int = 0
    data: bytes = b""
    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    record_name: str = ""  # of the TilingData's type
