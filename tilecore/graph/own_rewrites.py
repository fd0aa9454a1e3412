"""The rewrites that need what the tracer has seen, beside the graph."""

from typing import Any

import numpy as np

from tilecore.graph.graph import needed_by
from tilecore.graph.rewrites import Rewrite, Site
from tilecore.graph.trace import constants, index_arrays, index_writes
from tilecore.graph.trace.builder import Builder
from tilecore.values.arith import product


def rows_for(builder: Builder) -> list[Rewrite]:
    rows = {_SLICE_UPDATE: builder.slice_writes, _CONSTANT_TABLE: builder.long_constants}
    return [row for row, places in rows.items() if places]


def _as_table(site: Site) -> Any:
    """A constant array that takes many steps to compute, as a table."""
    if (array := site._builder.long_constants.get(site.node)) is None:
        return None
    return constants.listed(site.tensor(site.node), array, site.node.dtype).astype(site.node.dtype)


def _as_put(site: Site) -> Any:
    """A write into a few rows of an input, as a write at indices, so that it needs no copy."""
    builder = site._builder
    if site.node not in builder.slice_writes:
        return None
    source, key, value = builder.slice_writes[site.node]
    is_returned = (
        source in builder.returned and site._outputs[builder.returned[source]] is site.node
    )
    is_own = site.alone_needs(source) and source not in needed_by([value], list(builder.shapes))
    if not is_returned or not is_own:
        return None
    shape = site.shape(source)
    spans = [np.arange(size)[part] for part, size in zip(key, shape)]
    cut = [axis for axis, span in enumerate(spans) if span.size < shape[axis]]
    counts = [span.size for span in spans]
    if not cut or cut[-1] == len(shape) - 1 or not 0 < 2 * product(counts) <= product(shape):
        return None  # single elements, or most of the rows, are quicker to copy
    if cut == [len(shape) - 2] and all(type(x) is slice and x.step in (None, 1) for x in key):
        return None  # a stencil's border is written so, and must stay one launch
    rows = [part if np.ndim(span) else slice(span, span + 1) for part, span in zip(key, spans)]
    rows[cut[-1]] = spans[cut[-1]].reshape(-1)
    if any(not index_arrays.is_all(part) for part in rows[cut[-1] + 1 :]):
        return None
    new = np.broadcast_to(site.tensor(value), [len(span) for span in spans if np.ndim(span)])
    places = index_arrays.places(site.tensor(source), tuple(rows))
    return index_writes.with_put(places, new.reshape(counts))


_CONSTANT_TABLE = Rewrite("constant table", ("where", "cast", "multiply"), _as_table)
_SLICE_UPDATE = Rewrite("slice update", ("where", "concatenate", "reshape", "strided"), _as_put)
