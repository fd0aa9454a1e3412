"""What plugin authors import. The built-in strategies, operators and chips use nothing else."""

import pluggy

from tilecore.device.passes import lookup
from tilecore.graph.erf import ERF
from tilecore.graph.folds import COMBINE, neutral
from tilecore.graph.graph import Graph, Node, region
from tilecore.graph.indexing import COMBINE_AT, PUT, SCATTER_ADD, TAKE, check_indices
from tilecore.graph.lowering import on_chip
from tilecore.graph.operator import Library, Operator, operator
from tilecore.graph.ordering import Switches
from tilecore.graph.primitive import Bounded, Primitive, Spec
from tilecore.graph.reference import unit_roundoff
from tilecore.graph.rewrites import Rewrite, Site
from tilecore.graph.scans import SCANS
from tilecore.graph.schedule import Program, schedule
from tilecore.graph.sorting import ARGSORT, SORT
from tilecore.graph.spectral import FFT
from tilecore.graph.trace.tracer import check_shapes
from tilecore.kernel.core import Barrier, Core
from tilecore.kernel.counting import load_input
from tilecore.kernel.cuts import (
    WORTH_A_TILE,
    axis_runs,
    balanced_cut,
    cut_tile,
    even_piece,
    joined,
    joined_strides,
    largest_cut,
    tile_count,
)
from tilecore.kernel.fused import FusedTiles
from tilecore.kernel.grid import Grid, Tile, dealt, used_axes
from tilecore.kernel.instructions.budget import scratch_bytes
from tilecore.kernel.instructions.sets import instruction_set
from tilecore.kernel.region import FusedRegion, TileBuffer, fuse
from tilecore.kernel.runner import Runner
from tilecore.kernel.staging import Staging, staging_bytes
from tilecore.kernel.strategy import Family, KeyField, Plan, Stage, Strategy
from tilecore.kernel.view import View
from tilecore.values.alias import Alias, TableCall
from tilecore.values.arith import (
    align_down,
    align_up,
    broadcast_shape,
    broadcast_strides,
    ceil_div,
    dense_strides,
    float32,
    offset_of,
    padded,
    pinned,
    product,
    share,
    unravel,
    usable_cores,
    with_rank,
)
from tilecore.values.dtypes import (
    FLOATS,
    INTEGERS,
    Array,
    dtype_name,
    itembits,
    itemsize,
    kind_of,
    largest,
    numpy_dtype,
    promote,
    widened,
)
from tilecore.values.errors import ConfigError, Decline, InputError
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout, c_field, layout_of
from tilecore.values.settings import Settings, VectorSettings, setting
from tilecore.values.shapes import Access, Shape, Shapes, normal_axes
from tilecore.values.watched import at_launch

hookimpl = pluggy.HookimplMarker("tilecore")

__all__ = [
    "ARGSORT",
    "COMBINE",
    "COMBINE_AT",
    "ERF",
    "FFT",
    "FLOATS",
    "INTEGERS",
    "PUT",
    "SCANS",
    "SCATTER_ADD",
    "SORT",
    "TAKE",
    "WORTH_A_TILE",
    "Access",
    "Alias",
    "Array",
    "Barrier",
    "Bounded",
    "ConfigError",
    "Core",
    "Decline",
    "Family",
    "FusedRegion",
    "FusedTiles",
    "Graph",
    "Grid",
    "Hardware",
    "InputError",
    "KeyField",
    "Layout",
    "Library",
    "Node",
    "Operator",
    "Plan",
    "Primitive",
    "Program",
    "Rewrite",
    "Runner",
    "Settings",
    "Shape",
    "Shapes",
    "Site",
    "Spec",
    "Stage",
    "Staging",
    "Strategy",
    "Switches",
    "TableCall",
    "Tile",
    "TileBuffer",
    "VectorSettings",
    "View",
    "align_down",
    "align_up",
    "at_launch",
    "axis_runs",
    "balanced_cut",
    "broadcast_shape",
    "broadcast_strides",
    "c_field",
    "ceil_div",
    "check_indices",
    "check_shapes",
    "cut_tile",
    "dealt",
    "dense_strides",
    "dtype_name",
    "even_piece",
    "float32",
    "fuse",
    "hookimpl",
    "instruction_set",
    "itembits",
    "itemsize",
    "joined",
    "joined_strides",
    "kind_of",
    "largest",
    "largest_cut",
    "layout_of",
    "load_input",
    "lookup",
    "neutral",
    "normal_axes",
    "numpy_dtype",
    "offset_of",
    "on_chip",
    "operator",
    "padded",
    "pinned",
    "product",
    "promote",
    "region",
    "schedule",
    "scratch_bytes",
    "setting",
    "share",
    "staging_bytes",
    "tile_count",
    "unit_roundoff",
    "unravel",
    "usable_cores",
    "used_axes",
    "widened",
    "with_rank",
]
