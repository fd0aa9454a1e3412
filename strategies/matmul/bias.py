"""The two ways in which a bias starts the sums in L0C."""

from tilecore.plugin import Core, View, align_down, align_up, itemsize
from tilecore.strategies.cube import CubeRules
from tilecore.strategies.cube_unit import Multiplier
from tilecore.strategies.matmul.record import AnyRecord

_TABLE_BYTES = 64  # of its source, that a copy to the bias table moves at a time


class BiasTable:
    def __init__(
        self, core: Core, cube: Multiplier, r: AnyRecord, rules: CubeRules, dtype: str
    ) -> None:
        self._core, self._unit = core, _TABLE_BYTES // max(2, itemsize(dtype))
        columns = max(r.baseN, min(self._unit, rules.bias // rules.column_bytes))
        self._row = cube.operand("bias", (columns,), dtype, rules.copies)
        self._table = core.alloc("table", "bias", (columns,), rules.accumulator)

    def start(self, sums: View, tensor: str, offset: int, stride: int) -> None:
        core, row, table, columns = self._core, self._row, self._table, sums.shape[1]
        core.load(row[:columns], tensor, offset, (stride,))
        start = 0
        if align_up(columns, self._unit) > row.size > self._unit:
            # One copy would pass the end of the buffers, so a second overlaps the first.
            whole, start = align_down(columns, self._unit), row.size - self._unit
            core.copy(table[:whole], row[:whole])
        core.copy(table[start:columns], row[start:columns])
        core.copy(sums, table[:columns])


class BiasProduct:
    """A column of ones times the bias, for a dtype that the cube takes and the table does not."""

    def __init__(
        self, core: Core, cube: Multiplier, r: AnyRecord, rules: CubeRules, dtype: str
    ) -> None:
        self._core, self._cube = core, cube
        self._ones = cube.operand("ones", (r.baseM, rules.unit_k), dtype, 1)
        self._row = cube.operand(
            "bias", (rules.unit_k, align_up(r.baseN, rules.unit_k)), dtype, rules.copies
        )
        core.fill(self._ones, 1)

    def start(self, sums: View, tensor: str, offset: int, stride: int) -> None:
        row = self._row[:1, : sums.shape[1]]
        self._core.load(row, tensor, offset, (0, stride))
        self._cube.multiply(sums, self._ones[: sums.shape[0], :1], row, True)
