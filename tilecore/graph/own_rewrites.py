"""The rewrites that need what the tracer has seen, beside the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecore.graph.graph import needed_by
from tilecore.graph.in_place import PUT_SLICE
from tilecore.graph.rewrites import Rewrite, Site
from tilecore.graph.size import sized, term_of
from tilecore.graph.trace import constants, index_arrays, index_writes
from tilecore.graph.trace.builder import Builder
from tilecore.graph.trace.slices import Span, span_of
from tilecore.values.arith import product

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


def _rows_written(site: Site) -> tuple[Any, tuple[Any, ...], list[Span], Any] | None:
    """Of a write into at most half of an input that the function returns, and reads nowhere else.

    It gives that input, the key, what it takes of each axis, and the values for all of that.
    """
    builder = site._builder
    if site.node not in builder.slice_writes:
        return None
    source, key, value = builder.slice_writes[site.node]
    if source not in builder.returned or site._outputs[builder.returned[source]] is not site.node:
        return None
    if not site.alone_needs(source) or source in needed_by([value], list(builder.shapes)):
        return None
    x = site.tensor(source)
    spans = [span_of(x, axis, part) for axis, part in enumerate(key)]
    counts = [sized(span.count, builder.sizes.guards) for span in spans]
    cut = [(n, size) for n, size in zip(counts, x.shape) if term_of(n) != term_of(size)]
    if not all(counts) or 2 * product([n for n, _ in cut]) > product([size for _, size in cut]):
        return None
    new = np.broadcast_to(site.tensor(value), [n for n, at in zip(counts, spans) if not at.drops])
    return x, key, spans, new.reshape(counts)


def _in_place(site: Site) -> Any:
    """Such a write, as a store into the slice, so that the input is not copied."""
    if (found := _rows_written(site)) is None:
        return None
    x, _, spans, new = found
    run = new.shape[-1]
    if run < x.shape[-1] and (spans[-1].step != 1 or run * x.dtype.itemsize < _SHORTEST_RUN):
        return None
    new = np.flip(new.astype(x.dtype), tuple(axis for axis, at in enumerate(spans) if at.step < 0))
    start = [at.start + min(at.step, 0) * (at.count - 1) for at in spans]
    return PUT_SLICE(x, new, start=start, steps=[abs(at.step) for at in spans])


def _at_indices(site: Site) -> Any:
    if site.node not in site._builder.slice_writes:
        return None
    source, key, value = site._builder.slice_writes[site.node]
    shape = site.shape(source)
    spans = [np.arange(size)[part] for part, size in zip(key, shape)]
    cut = [axis for axis, span in enumerate(spans) if span.size < shape[axis]]
    if not cut or cut[-1] == len(shape) - 1 or _rows_written(site) is None:
        return None
    if cut == [len(shape) - 2] and all(type(x) is slice and x.step in (None, 1) for x in key):
        return None
    if not all(map(index_arrays.is_all, key[cut[-1] + 1 :])):
        return None
    rows = [part if np.ndim(span) else slice(span, span + 1) for part, span in zip(key, spans)]
    rows[cut[-1]] = spans[cut[-1]].reshape(-1)
    new = np.broadcast_to(site.tensor(value), [len(span) for span in spans if np.ndim(span)])
    places = index_arrays.places(site.tensor(source), tuple(rows))
    return index_writes.with_put(places, new.reshape([span.size for span in spans]))


_WRITES = ("where", "concatenate", "reshape", "strided")
_CONSTANT_TABLE = Rewrite("constant table", ("where", "cast", "multiply"), _as_table)
_SLICE_UPDATE = Rewrite("slice update", _WRITES, _in_place)
# Stored tilings may have been traced with this row, and neither of those. It serves only them.
STORED_SLICE_UPDATE = Rewrite("slice update at indices", _WRITES, _at_indices)
