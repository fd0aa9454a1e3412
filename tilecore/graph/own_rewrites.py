"""The rewrites that need what the tracer has seen, beside the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecore.graph.graph import Node, needed_by
from tilecore.graph.in_place import PUT_SLICE
from tilecore.graph.rewrites import Rewrite, Site
from tilecore.graph.trace import constants, index_arrays, index_writes
from tilecore.graph.trace.builder import Builder
from tilecore.values.arith import product
from tilecore.values.dtypes import itemsize

_SHORTEST_RUN = 32  # bytes. Shorter pieces of rows are quicker to copy with their rows.


def rows_for(builder: Builder, table: Sequence[Rewrite]) -> list[Rewrite]:
    """The rows to add to a table. With no table, the graph stays as it is spelt."""
    if not table or STORED_SLICE_UPDATE in table:
        return []
    rows = {_SLICE_UPDATE: builder.slice_writes, _CONSTANT_TABLE: builder.long_constants}
    return [row for row, places in rows.items() if places]


def _as_table(site: Site) -> Any:
    """A constant array that takes many steps to compute, as a table."""
    if (array := site._builder.long_constants.get(site.node)) is None:
        return None
    return constants.listed(site.tensor(site.node), array, site.node.dtype).astype(site.node.dtype)


def _rows_written(site: Site) -> tuple[Node, tuple[Any, ...], list[Any], Any] | None:
    """Of a write into at most half of an input that the function returns, and reads nowhere else.

    It gives that input, the key, the places along each axis, and the values for all of them.
    """
    builder = site._builder
    if site.node not in builder.slice_writes:
        return None
    source, key, value = builder.slice_writes[site.node]
    if source not in builder.returned or site._outputs[builder.returned[source]] is not site.node:
        return None
    if not site.alone_needs(source) or source in needed_by([value], list(builder.shapes)):
        return None
    spans = [np.arange(size)[part] for part, size in zip(key, site.shape(source))]
    counts = [span.size for span in spans]
    if not 0 < 2 * product(counts) <= product(site.shape(source)):
        return None
    new = np.broadcast_to(site.tensor(value), [len(span) for span in spans if np.ndim(span)])
    return source, key, spans, new.reshape(counts)


def _in_place(site: Site) -> Any:
    """Such a write, as a store into the slice, so that the input is not copied."""
    if (found := _rows_written(site)) is None:
        return None
    source, _, spans, new = found
    steps = [int(span[1] - span[0]) if span.size > 1 else 1 for span in spans]
    is_cut = spans[-1].size < site.shape(source)[-1]
    if is_cut and (steps[-1] != 1 or spans[-1].size * itemsize(source.dtype) < _SHORTEST_RUN):
        return None
    new = np.flip(new.astype(source.dtype), [axis for axis, by in enumerate(steps) if by < 0])
    start = [int(span.min()) for span in spans]
    return PUT_SLICE(site.tensor(source), new, start=start, steps=list(map(abs, steps)))


def _at_indices(site: Site) -> Any:
    if (found := _rows_written(site)) is None:
        return None
    (source, key, spans, new), shape = found, site.shape(found[0])
    cut = [axis for axis, span in enumerate(spans) if span.size < shape[axis]]
    if cut[-1] == len(shape) - 1 or not all(map(index_arrays.is_all, key[cut[-1] + 1 :])):
        return None
    if cut == [len(shape) - 2] and all(type(x) is slice and x.step in (None, 1) for x in key):
        return None
    rows = [part if np.ndim(span) else slice(span, span + 1) for part, span in zip(key, spans)]
    rows[cut[-1]] = spans[cut[-1]].reshape(-1)
    return index_writes.with_put(index_arrays.places(site.tensor(source), tuple(rows)), new)


_WRITES = ("where", "concatenate", "reshape", "strided")
_CONSTANT_TABLE = Rewrite("constant table", ("where", "cast", "multiply"), _as_table)
_SLICE_UPDATE = Rewrite("slice update", _WRITES, _in_place)
# Stored tilings may have been traced with this row, and neither of those. It serves only them.
STORED_SLICE_UPDATE = Rewrite("slice update at indices", _WRITES, _at_indices)
