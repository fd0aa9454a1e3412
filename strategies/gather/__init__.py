"""Graphs whose addresses are data. A tiling never sees index values, so it holds for any."""

from tilecore.strategies.gather.csr import SparseRows
from tilecore.strategies.gather.lookup import ResidentTable, RowTransfers
from tilecore.strategies.gather.scatter import ScatterAdd

STRATEGIES = (ResidentTable(), RowTransfers(), ScatterAdd(), SparseRows())
