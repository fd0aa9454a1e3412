"""The vendor's names for the built-in operators, as TTK, cann-bench and msprof tables have them."""

from itertools import combinations
from typing import Any

import attrs

from tilecore.plugin import Alias, Decline, Shape, TableCall

_EITHER = (False, True)
# ge::DataType, in which Cast's dst_type is given.
_GE_DTYPES = {
    **dict(enumerate(("float32", "float16", "int8", "int32", "uint8"))),
    **dict(enumerate(("int16", "uint16", "uint32", "int64", "uint64", "float64", "bool"), 6)),
    16: "complex64",
    27: "bfloat16",
}


def _with(call: TableCall, inputs: int | None = None, **values: Any) -> TableCall:
    return attrs.evolve(call, inputs=call.inputs[:inputs], attrs={**(call.attrs or {}), **values})


def _only(found: list[dict[str, Any]], what: str) -> dict[str, Any]:
    if len(found) != 1:
        raise Decline(f"the table does not record {what}, and its shapes do not settle that")
    return found[0]


def _first(call: TableCall) -> Shape:
    return (call.inputs[0] if call.inputs else None) or ()


def _foldings(shape: Shape, output: Shape | None) -> list[dict[str, Any]]:
    """Each choice of axes that gives this output. Choices that differ in axes of size 1 are one."""
    found: dict[tuple[int, ...], dict[str, Any]] = {}
    for count in range(1, len(shape) + 1 if len(shape) <= 8 else 0):
        for axes in combinations(range(len(shape)), count):
            kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
            dropped = tuple(size for axis, size in enumerate(shape) if axis not in axes)
            if output in (kept, dropped, dropped or (1,)):
                found.setdefault(kept, {"axes": axes, "keepdims": output == kept})
    return list(found.values())


def _reduce(call: TableCall) -> TableCall:
    """The vendor passes the axes as a second tensor, whose values a table may not have."""
    if call.attrs is not None and ("axes" in call.attrs or len(call.inputs) == 1):
        return _with(call, 1)
    return _with(call, 1, **_only(_foldings(_first(call), call.output), "the axes"))


def _arg_reduce(call: TableCall) -> TableCall:
    if call.attrs is not None and ("axis" in call.attrs or len(call.inputs) == 1):
        return _with(call, 1)
    single = [each for each in _foldings(_first(call), call.output) if len(each["axes"]) == 1]
    found = _only(single, "the axis")
    return _with(call, 1, axis=found["axes"][0], keepdims=found["keepdims"])


def _softmax(call: TableCall) -> TableCall:
    axis = (call.attrs or {}).get("axis")
    if not isinstance(axis, list | tuple):
        return call
    if len(axis) != 1:
        raise Decline(f"our softmax takes one axis, not {axis}")
    return _with(call, axis=axis[0])


def _norm(call: TableCall) -> TableCall:
    """The vendor normalises over as many axes as gamma has."""
    values = dict(call.attrs or {})
    gamma, rank = (*call.inputs, None)[1] or (), len(_first(call))
    if list(values.pop("normalized_shape", gamma)) != list(gamma):
        raise Decline(f"normalized_shape is not the shape of gamma, {list(gamma)}")
    axis = values.setdefault("axis", -max(1, len(gamma)))
    if values.pop("begin_params_axis", axis) not in (axis, axis - rank, axis + rank):
        raise Decline("our norms need begin_params_axis to equal begin_norm_axis")
    return attrs.evolve(call, attrs=values)


def _cast(call: TableCall) -> TableCall:
    to = (call.attrs or {}).get("to", call.output_dtype)
    return call if to is None else _with(call, to=_GE_DTYPES.get(to, to))


def _broadcast_to(call: TableCall) -> TableCall:
    shape = (call.attrs or {}).get("shape", call.output)
    return _with(call, 1) if shape is None else _with(call, 1, shape=shape)


def _gather(call: TableCall) -> TableCall:
    if call.attrs is not None and ("axis" in call.attrs or len(call.inputs) == 2):
        return _with(call, 2)
    table, indices = _first(call), (*call.inputs, None)[1] or ()
    found = [
        {"axis": axis}
        for axis in range(len(table))
        if call.output == (*table[:axis], *indices, *table[axis + 1 :])
    ]
    return _with(call, 2, **_only(found, "the axis"))


def _matmul(call: TableCall) -> TableCall:
    a, b = _first(call)[-2:], ((*call.inputs, None)[1] or ())[-2:]
    if call.attrs is not None or len(a + b) < 4:
        return call
    found = [
        {"transpose_a": flip_a, "transpose_b": flip_b}
        for flip_a in _EITHER
        for flip_b in _EITHER
        if a[not flip_a] == b[flip_b] and (call.output or ())[-2:] == (a[flip_a], b[not flip_b])
    ]
    # A square operand hides its transposition; the row is then marked as taking the defaults.
    is_settled = len(found) == 1 or (found and any(found[0].values()))
    return _with(call, **found[0]) if is_settled else call


def _conv2d(call: TableCall) -> TableCall:
    """The vendor gives strides for all of NCHW, and pads as top, bottom, left, right."""
    values = dict(call.attrs or {})
    strides = values.get("strides")
    if isinstance(strides, list) and len(strides) == 4:
        top, bottom, left, right = values.get("pads", (0, 0, 0, 0))
        dilations = values.get("dilations", (1, 1, 1, 1))
        return _with(
            call, strides=strides[2:], dilations=dilations[2:], pads=(top, left, bottom, right)
        )
    if call.attrs is None:
        raise Decline("the table does not record strides, pads and dilations")
    return call


_AXES = {"keep_dims": "keepdims", "keepdim": "keepdims", "dim": "axes", "axis": "axes"}
_AXIS = {"keep_dims": "keepdims", "keepdim": "keepdims", "dim": "axis", "dimension": "axis"}
_SOFTMAX = {"dim": "axis", "axes": "axis"}
_NORM = {"eps": "epsilon", "begin_norm_axis": "axis"}
_FLIPS = {
    **dict.fromkeys(("transpose_x1", "adj_x1"), "transpose_a"),
    **dict.fromkeys(("transpose_x2", "adj_x2"), "transpose_b"),
}
_FOLDS = ("sum", "mean", "max", "min", "prod", "any", "all")
_MATMULS = ("MatMulV2", "MatMulV3", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")

ALIASES = (
    Alias("add", ("AddV2",), neutral={"alpha": (1,)}),
    Alias("sub", neutral={"alpha": (1,)}),
    Alias("div", ("RealDiv",)),
    Alias("exp", neutral={"base": (-1,), "scale": (1,), "shift": (0,)}),
    Alias("silu", ("Swish",), neutral={"scale": (1,)}),
    Alias("gelu", ("GeluV2",)),
    Alias("where", ("Select", "SelectV2")),
    Alias("cast", renamed={"dst_type": "to"}, adapt=_cast),
    Alias("broadcast_to", ("BroadcastToD",), adapt=_broadcast_to),
    *(
        Alias(op, (f"{op}D",), _AXES, {"noop_with_empty_axes": (False,)}, _reduce)
        for op in (*(f"reduce_{fold}" for fold in _FOLDS), "euclidean_norm")
    ),
    *(Alias(op, (f"{op}V2", f"{op}D"), _AXIS, adapt=_arg_reduce) for op in ("argmax", "argmin")),
    *(
        Alias(op, (f"{op}V2",), _SOFTMAX, {"half_to_float": (False,)}, _softmax)
        for op in ("softmax", "log_softmax")
    ),
    Alias("layer_norm", ("LayerNormV3",), _NORM, adapt=_norm),
    Alias("rms_norm", renamed=_NORM, adapt=_norm),
    Alias("add_rms_norm", renamed={"eps": "epsilon"}),
    Alias("matmul", _MATMULS, _FLIPS, {"offset_x": (0,), "enable_hf32": (False,)}, _matmul),
    Alias(
        "conv2d",
        ("Conv2DV2",),
        {"groups": "group"},
        {"data_format": ("NCHW",), "offset_x": (0,), "enable_hf32": (False,)},
        _conv2d,
    ),
    Alias("gather", ("GatherV2",), neutral={"batch_dims": (0,)}, adapt=_gather),
    Alias("scatter_add", neutral={"use_locking": _EITHER}),
)
