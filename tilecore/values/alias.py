"""What other tools' case tables call an operator, and how they spell its call."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from tilecore.values.errors import PluginError
from tilecore.values.shapes import Shape

_ACLNN = re.compile(r"aclnn_?(?:inplace_?)?(\w+)", re.IGNORECASE)
_TORCH = re.compile(
    r"(?:aten::|F\.|torch_npu\.(?:npu_)?|torch\.(?:ops\.\w+\.(?:npu_)?|nn\.functional\.|Tensor\.)?)"
    r"(\w+)(?:\.(?:default|Tensor|int|self|dim|dim_IntList|out))?"
)


@attrs.frozen
class TableCall:
    """A row of a case table. `attrs` is None where the table records none, as in a profile."""

    inputs: tuple[Shape | None, ...]
    attrs: Mapping[str, Any] | None
    output: Shape | None = None  # the first, if the table has it
    output_dtype: str | None = None
    dtypes: tuple[str | None, ...] = ()  # of the inputs, None where the table has none
    notes: tuple[str, ...] = ()  # tell the user where the case departs from the row


@attrs.frozen
class Alias:
    """Other names of the operator `op`. Case and underscores do not count in a name.

    renamed: our name for each of their attributes.
    neutral: for each attribute that `op` lacks, the values at which it changes nothing.
    adapt: rewrites a call after those two, and may drop its last inputs. It raises `Decline`
        rather than guess.
    inputs: our name for each of their inputs, in their order. One that `op` lacks must be absent,
        and None marks one whose value an attribute or the shapes give.
    defaults: their defaults, where these are not ours. This and `inputs` do not hold where a
        user's own table calls `op` by our name.
    """

    op: str
    names: tuple[str, ...] = ()
    renamed: Mapping[str, str] = attrs.Factory(dict)
    neutral: Mapping[str, tuple[Any, ...]] = attrs.Factory(dict)
    adapt: Callable[[TableCall], TableCall] | None = None
    inputs: tuple[str | None, ...] = attrs.field(default=(), kw_only=True)
    defaults: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)


class Aliases:
    """Every operator's names. A user's come before the built-in ones."""

    def __init__(self) -> None:
        self._users: dict[str, Alias] = {}
        self._built_in: dict[str, Alias] = {}

    def add_operator(self, name: str, is_built_in: bool) -> None:
        (self._built_in if is_built_in else self._users).setdefault(squashed(name), Alias(name))

    def add(self, alias: Alias, is_built_in: bool) -> None:
        """Of several aliases of one operator, the last also holds for its own name."""
        table = self._built_in if is_built_in else self._users
        for name in (alias.op, *alias.names):
            if table.get(squashed(name), alias).op != alias.op:
                raise PluginError(f"the name '{name}' already stands for another operator")
            table[squashed(name)] = alias

    def fall_back_on(self, others: "Aliases") -> None:
        """Take their built-in names, where these are still free."""
        self._built_in = others._built_in | self._built_in

    def is_users(self, op: str) -> bool:
        return squashed(op) in self._users

    def matching(self, name: str) -> Iterator[Alias]:
        """What a table may mean by a name, the best first."""
        keys = [name]
        for family, pattern in (("aclnn", _ACLNN), ("torch", _TORCH)):
            if found := pattern.fullmatch(name):
                keys += [family + found[1], found[1]]
        for table in (self._users, self._built_in):
            yield from (table[key] for key in map(squashed, keys) if key in table)


def squashed(name: str) -> str:
    """`SoftMax_v2` and `softmaxv2` are one name."""
    return "".join(filter(str.isalnum, name.casefold()))
