"""Graphs whose addresses are data. A tiling never sees index values, so it holds for any."""

from tilecore.strategies.gather.bags import Bags
from tilecore.strategies.gather.csr import SparseRows
from tilecore.strategies.gather.resident import ResidentTable
from tilecore.strategies.gather.rows import RowTransfers
from tilecore.strategies.gather.scatter import ScatterAdd
from tilecore.strategies.gather.update import Update

STRATEGIES = (ResidentTable(), RowTransfers(), ScatterAdd(), SparseRows(), Update(), Bags())
