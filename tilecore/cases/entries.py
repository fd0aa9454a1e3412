"""What a case file holds, before it is understood. A worker turns each entry into a `Case`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import attrs

from tilecore.cases.case import Case, Defaults, case_from, stored_case
from tilecore.engine.engine import Engine
from tilecore.values.errors import (
    HardwareError,
    InputError,
    NoTilingError,
    TilecoreError,
    Unsupported,
)
from tilecore.values.files import parse_json


class Entry(Protocol):
    @property
    def where(self) -> str:
        """Its place in its file."""

    @property
    def id(self) -> Any:
        """Its own name, if it has one."""

    @property
    def measured(self) -> tuple[str, float] | None:
        """Its operator and measured time, if it can tell them even when it makes no case."""

    def case(self, engine: Engine, defaults: Defaults) -> Case: ...


@attrs.frozen
class Given:
    """A JSON object, or with `is_text` the line that should hold one."""

    where: str
    content: Any
    is_text: bool = False
    is_tiling: bool = False
    measured: ClassVar[None] = None

    @property
    def id(self) -> Any:
        try:
            value = self._value()
        except InputError:
            return None
        return value.get("id") if isinstance(value, Mapping) else None

    def case(self, engine: Engine, defaults: Defaults) -> Case:
        return stored_case(self._value()) if self.is_tiling else case_from(self._value(), defaults)

    def _value(self) -> Any:
        return parse_json(self.content, self.where) if self.is_text else self.content


@attrs.frozen
class Unreadable:
    """The point from which a file could not be read. What came before it still counts."""

    where: str
    error: TilecoreError
    id: Any = None
    measured: ClassVar[None] = None

    def case(self, engine: Engine, defaults: Defaults) -> Case:
        raise self.error


@attrs.frozen
class Example:
    """An operator's own example. Among all operators, one that the options rule out is skipped."""

    where: str  # the operator's name
    among_all: bool = False
    id: Any = None
    measured: ClassVar[None] = None

    def case(self, engine: Engine, defaults: Defaults) -> Case:
        operator = engine._registry.operator(self.where)
        if not operator.example:
            failure = Unsupported if self.among_all else InputError
            raise failure(f"{operator.name} has no example; give a --shape for each input")
        call = defaults.fill({"op": operator.name, "inputs": operator.example})
        call["attrs"] = {**operator.example_attrs, **call.get("attrs", {})}
        chip = engine.hardware(call["hw"])
        # The usual dtype may be one that this chip, or its cube, lacks.
        others = [dtype for dtype in operator.dtypes or () if dtype in chip.dtypes]
        refusals: list[TilecoreError] = []
        for dtype in [call["dtype"]] if "dtype" in call else [None, *others]:
            try:
                Case(call | {"dtype": dtype}).tiling(engine)
            except (HardwareError, NoTilingError) as error:
                refusals.append(error)
            except TilecoreError as error:
                refusals.append(error)
                break
            else:
                return Case(call | {"dtype": dtype})
        if self.among_all and refusals[0].kind != "plugin":
            raise Unsupported(str(refusals[0]))
        return Case(call)
