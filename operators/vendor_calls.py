"""The vendor's calls, rewritten as calls of the built-in operators."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import attrs

from tilecore.plugin import Decline, Shape, TableCall, ceil_div, normal_axes, product

EITHER = (False, True)
NORM_NAMES = {"eps": "epsilon", "begin_norm_axis": "axis", "normalized_shape": "normalized_shape"}
# ge::DataType and aclDataType, in which attributes give a dtype.
_GE_DTYPES = {
    **dict(enumerate(("float32", "float16", "int8", "int32", "uint8"))),
    **dict(enumerate(("int16", "uint16", "uint32", "int64", "uint64", "float64", "bool"), 6)),
    16: "complex64",
    27: "bfloat16",
    29: "int4",
    35: "float8_e5m2",
    36: "float8_e4m3fn",
    37: "float8_e8m0fnu",
    40: "float4_e2m1fn",
}
_TORCH_DTYPES = {1: "int8", 3: "int32", 5: "float16", 6: "float32", 15: "bfloat16"}
_HF32_MODE = 0x40  # a bit of opImplMode


def _with(call: TableCall, inputs: int | None = None, /, **values: Any) -> TableCall:
    return attrs.evolve(call, inputs=call.inputs[:inputs], attrs={**(call.attrs or {}), **values})


def _taking(call: TableCall, *names: str) -> tuple[TableCall, *tuple[Any, ...]]:
    """The call without these attributes, and then their values."""
    if call.attrs is None:
        return call, *(None for _ in names)
    rest = {name: value for name, value in call.attrs.items() if name not in names}
    return attrs.evolve(call, attrs=rest), *map(call.attrs.get, names)


def _noted(call: TableCall, note: str) -> TableCall:
    return attrs.evolve(call, notes=(*call.notes, note))


def _reshaped(call: TableCall, *first: Shape) -> TableCall:
    return attrs.evolve(call, inputs=(*first, *call.inputs[len(first) :]))


def _typed(call: TableCall) -> TableCall:
    """An attribute `dtype` states the output's, which the reader of the table then checks."""
    rest, dtype = _taking(call, "dtype")
    return attrs.evolve(rest, output_dtype=call.output_dtype or _GE_DTYPES.get(dtype, dtype))


def _only(found: list[dict[str, Any]], what: str) -> dict[str, Any]:
    if len(found) != 1:
        raise Decline(f"the table does not record {what}, and its shapes do not settle that")
    return found[0]


def _first(call: TableCall) -> Shape:
    return (call.inputs[0] if call.inputs else None) or ()


def _second(call: TableCall) -> Shape:
    return (*call.inputs, None, None)[1] or ()


def refusing(reason: str) -> Callable[[TableCall], TableCall]:
    """For a name that looks like one of ours, but means something else."""

    def adapt(call: TableCall) -> TableCall:
        raise Decline(reason)

    return adapt


def without(*names: str) -> Callable[[TableCall], TableCall]:
    """For attributes that change nothing at any value, such as the count of the inputs."""
    return lambda call: _taking(call, *names)[0]


def naming_dtype(attribute: str) -> Callable[[TableCall], TableCall]:
    """For an attribute that gives the first output's dtype, by its number or not at all."""

    def adapt(call: TableCall) -> TableCall:
        given = (call.attrs or {}).get(attribute, call.output_dtype)
        if type(given) is int and given not in _GE_DTYPES:
            raise Decline(
                f"tilecore has no dtype for {call.output_dtype or f'{attribute} {given}'}"
            )
        return call if given is None else _with(call, **{attribute: _GE_DTYPES.get(given, given)})

    return adapt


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


def reduce(call: TableCall) -> TableCall:
    """The vendor passes the axes as a second tensor, whose values a table may not have."""
    call, noop = _taking(_typed(call), "noop")
    axes = (call.attrs or {}).get("axes")
    if axes == [] or (axes is None and call.inputs[1:] == ((0,),)):
        # A kernel, which has the second tensor, takes no axes to mean none; an API, all.
        is_noop = len(call.inputs) > 1 if noop is None else noop
        if is_noop and product(_first(call) if call.output is None else call.output) != 1:
            raise Decline("with no axes the row only copies its input")
        return _with(call, 1, axes=None)
    if call.attrs is not None and ("axes" in call.attrs or len(call.inputs) == 1):
        return _with(call, 1)
    return _with(call, 1, **_only(_foldings(_first(call), call.output), "the axes"))


def torch_reduce(call: TableCall) -> TableCall:
    """PyTorch sums and multiplies integers in int64."""
    call = reduce(call)
    is_whole = any("int" in (each or "") for each in call.dtypes)
    return attrs.evolve(call, output_dtype=call.output_dtype or "int64") if is_whole else call


def torch_div(call: TableCall) -> TableCall:
    call, mode = _taking(call, "rounding_mode")
    is_whole = all("int" in (each or "") for each in call.dtypes)
    if mode != ("trunc" if is_whole else None):
        raise Decline(f"ours rounds integers alone, toward zero; this has rounding_mode {mode}")
    return call


def arg_reduce(call: TableCall) -> TableCall:
    call = _typed(call)
    if str(call.output_dtype).lower().endswith("int32"):
        note = "the table's indices are int32, but ours are int64"
        call = _noted(attrs.evolve(call, output_dtype=None), note)
    if call.attrs is not None and ("axis" in call.attrs or len(call.inputs) == 1):
        return _with(call, 1)
    single = [each for each in _foldings(_first(call), call.output) if len(each["axes"]) == 1]
    found = _only(single, "the axis")
    return _with(call, 1, axis=found["axes"][0], keepdims=found["keepdims"])


def softmax(call: TableCall) -> TableCall:
    call = _typed(call)
    axis = (call.attrs or {}).get("axis")
    if not isinstance(axis, list | tuple):
        return call
    if len(axis) != 1:
        raise Decline(f"our softmax takes one axis, not {axis}")
    return _with(call, axis=axis[0])


def norm(call: TableCall) -> TableCall:
    """The vendor normalises over as many axes as gamma, beta or `normalized_shape` has."""
    call, shape, params_axis = _taking(call, "normalized_shape", "begin_params_axis")
    x, gamma = _first(call), next(filter(None, call.inputs[1:]), ())
    shape = gamma if shape is None else (shape,) if type(shape) is int else tuple(shape)
    if gamma and shape != gamma:
        raise Decline(f"normalized_shape is not the shape of gamma, {list(gamma)}")
    axis = (call.attrs or {}).get("axis", -max(1, len(shape)))
    if params_axis not in (None, axis, axis - len(x), axis + len(x)):
        raise Decline("our norms need begin_params_axis to equal begin_norm_axis")
    if call.attrs is None:
        call = _noted(call, "the table does not record epsilon: its default is used")
    return _with(call, axis=axis)


def layer_norm_v4(call: TableCall) -> TableCall:
    if len(call.inputs) == 1 and "normalized_shape" not in (call.attrs or {}):
        call = _noted(call, "the table does not record normalized_shape: the last axis is used")
    return norm(call)


def add_rms_norm(call: TableCall) -> TableCall:
    gamma = call.inputs[2] if len(call.inputs) > 2 else None
    if gamma and product(_first(call)[-len(gamma) : -1]) != 1:
        raise Decline(f"ours normalises the last axis alone, but gamma is {list(gamma)}")
    return call


cast = naming_dtype("to")


def broadcast_to(call: TableCall) -> TableCall:
    shape, x = (call.attrs or {}).get("shape", call.output), _first(call)
    if not isinstance(shape, list | tuple):
        return _with(call, 1)
    sizes = [x[axis - len(shape)] if size == -1 else size for axis, size in enumerate(shape)]
    return _with(call, 1, shape=sizes)


def addcmul(call: TableCall) -> TableCall:
    """The vendor's kernel takes the value as a fourth tensor."""
    if len(call.inputs) != 4:
        return call
    if product(call.inputs[3] or ()) != 1:
        raise Decline(f"our value is one number, not a tensor of {list(call.inputs[3] or ())}")
    if "value" not in (call.attrs or {}):
        call = _noted(call, "the fourth input is our attribute value, which takes its default")
    return _with(call, 3)


def select(call: TableCall) -> TableCall:
    """Select, unlike SelectV2, lines its condition up with the first axes."""
    condition = _first(call)
    return _reshaped(call, condition + (1,) * (len(_second(call)) - len(condition)))


def gelu(call: TableCall) -> TableCall:
    mode = (call.attrs or {}).get("approximate")
    return _with(call, approximate=("none", "tanh")[mode]) if type(mode) is int else call


def swiglu(call: TableCall) -> TableCall:
    """The vendor's takes one tensor, and cuts it in two along `dim`."""
    if len(call.inputs) != 1:
        return call
    x = _first(call)
    call, dim = _taking(call, "dim")
    halves = [(*x[:axis], size // 2, *x[axis + 1 :]) for axis, size in enumerate(x)]
    if dim is None:
        dim = halves.index(call.output) if call.output in halves else -1
    (axis,) = normal_axes(dim, len(x))
    if x[axis] % 2:
        raise Decline(f"axis {dim} of {list(x)} cannot be cut in two")
    note = "the two halves of the input are tiled as two dense tensors"
    return _noted(_reshaped(call, halves[axis], halves[axis]), note)


def gather(call: TableCall) -> TableCall:
    axis = (call.attrs or {}).get("axis")
    if isinstance(axis, list) and len(axis) == 1:
        return _with(call, 2, axis=axis[0])
    if call.attrs is not None and ("axis" in call.attrs or len(call.inputs) == 2):
        return _with(call, 2)
    table, indices = _first(call), _second(call)
    found = [
        {"axis": axis}
        for axis in range(len(table))
        if call.output == (*table[:axis], *indices, *table[axis + 1 :])
    ]
    return _with(call, 2, **_only(found, "the axis"))


def cube(call: TableCall) -> TableCall:
    """Some attributes only let the cube trade digits for speed."""
    call, math_type, hf32, mode = _taking(call, "cubeMathType", "enable_hf32", "opImplMode")
    may_round = math_type in (1, 2, 3) or hf32 or (mode or 0) & _HF32_MODE
    if may_round and "float32" in call.dtypes[:2]:
        return _noted(call, "the row lets the cube round float32 inputs; we keep their dtype")
    return call


def _narrow_bias(call: TableCall) -> TableCall:
    """The vendor's result keeps 16 bits beside a float32 bias; ours would widen."""
    a, b, bias, *_ = (*call.dtypes, None, None, None)
    if bias != "float32" or a not in ("float16", "bfloat16") or call.output_dtype != a:
        return call
    note = f"the table's bias is float32, but is tiled as {a}, so that the output is {a}"
    return _noted(attrs.evolve(call, dtypes=(a, b, a)), note)


def matmul(call: TableCall) -> TableCall:
    call = _narrow_bias(call)
    a, b = _first(call)[-2:], _second(call)[-2:]
    if call.attrs is not None or len(a + b) < 4:
        return cube(call)
    found = [
        {"transpose_a": flip_a, "transpose_b": flip_b}
        for flip_a in EITHER
        for flip_b in EITHER
        if a[not flip_a] == b[flip_b] and (call.output or ())[-2:] == (a[flip_a], b[not flip_b])
    ]
    # A square operand hides its transposition; the row is then marked as taking the defaults.
    is_settled = len(found) == 1 or (found and any(found[0].values()))
    return _with(call, **found[0]) if is_settled else call


def fused_matmul(call: TableCall) -> TableCall:
    if call.attrs is None:
        raise Decline("the table does not record fused_op_type")
    call, fused = _taking(call, "fused_op_type")
    activation = {"": "none", "relu": "relu", "gelu_erf": "gelu"}.get(fused or "")
    if activation is None:
        raise Decline(f"ours cannot fuse {fused!r}")
    return _with(matmul(call), activation=activation)


def quant_matmul(call: TableCall) -> TableCall:
    call, number = _taking(_typed(call), "output_dtype")
    dtype = call.output_dtype or _TORCH_DTYPES.get(number, number)
    return call if dtype is None else _with(call, out_dtype=dtype)


def attention(call: TableCall) -> TableCall:
    if (call.attrs or {}).get("causal") and _first(call)[-2] != _second(call)[-2]:
        raise Decline("is_causal aligns the first query with the first key; ours aligns the last")
    return call


def _spatial(sizes: Any) -> Any:
    """The vendor's kernels give a window's sizes for all of NCHW."""
    if not isinstance(sizes, list) or len(sizes) != 4:
        return sizes
    if sizes[:2] != [1, 1]:
        raise Decline(f"our windows slide over the last two axes of NCHW, so not as in {sizes}")
    return sizes[2:]


def _two(sizes: Any) -> list[int]:
    listed = [sizes] if type(sizes) is int else list(sizes)
    return listed * (2 // len(listed))


def _padded(call: TableCall, mode: Any, kernel: Any) -> TableCall:
    """Our pads are top, left, bottom, right; the vendor's are top, bottom, left, right."""
    values = call.attrs or {}
    pads, mode = values.get("pads", 0), str(mode).upper()
    if mode == "SAME":
        steps, gaps = (_two(values.get(name, 1)) for name in ("strides", "dilations"))
        totals = [
            max(0, (ceil_div(size, step) - 1) * step + (width - 1) * gap + 1 - size)
            for size, width, step, gap in zip(_first(call)[2:], _two(kernel), steps, gaps)
        ]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    elif mode == "VALID":
        pads = 0
    elif mode not in ("NONE", "CALCULATED", "SPECIFIC"):
        raise Decline(f"ours has no padding mode {mode}")
    elif isinstance(pads, list) and len(pads) == 4:
        pads = [pads[0], pads[2], pads[1], pads[3]]
    return _with(call, pads=pads)


def conv2d(call: TableCall) -> TableCall:
    if call.attrs is None:
        raise Decline("the table does not record strides, pads and dilations")
    call, mode = _taking(cube(_narrow_bias(call)), "pad_mode")
    values = call.attrs or {}
    strides = values.get("strides")
    if mode is None and not (isinstance(strides, list) and len(strides) == 4):
        return call
    call = _with(call, strides=_spatial(strides), dilations=_spatial(values.get("dilations", 1)))
    return _padded(call, mode, _second(call)[2:])


def convolution(call: TableCall) -> TableCall:
    """As aclnn and PyTorch spell it. One along a line is one on an image of height 1."""
    call, _, _ = _taking(cube(_narrow_bias(call)), "output_padding", "kernel_size")
    x, w, values = _first(call), _second(call), call.attrs or {}
    if len(x) > 4:
        raise Decline(f"ours slides over one or two axes, not {len(x) - 2}")
    if isinstance(values.get("pads"), str):
        return _padded(call, values["pads"], w[2:])
    if len(x) == len(w) == 3:
        left, right = _two(values.get("pads", 0))
        steps = {name: [1, _two(values.get(name, 1))[0]] for name in ("strides", "dilations")}
        flat = _reshaped(call, (*x[:2], 1, x[2]), (*w[:2], 1, w[2]))
        return _with(flat, pads=[0, left, 0, right], **steps)
    return _padded(call, None, w[2:])


def depthwise(call: TableCall) -> TableCall:
    return convolution(_with(call, group=_first(call)[1]))


def pool(call: TableCall) -> TableCall:
    """As the vendor's kernels spell it. MaxPoolV2 has its sizes as tensors too."""
    if call.attrs is None:
        raise Decline("the table does not record ksize, strides and padding")
    call, mode, is_global, exclusive = _taking(call, "padding", "global_pooling", "exclusive")
    values = call.attrs or {}
    if is_global:
        return attrs.evolve(call, inputs=call.inputs[:1], attrs={"kernel_shape": _first(call)[2:]})
    kernel, strides = _spatial(values["kernel_shape"]), _spatial(values.get("strides", 1))
    call = _with(call, 1, kernel_shape=kernel, strides=strides)
    if mode in ("SAME", "VALID"):
        call = _with(call, ceil_mode=False)
    if exclusive is not None:
        call = _with(call, count_include_pad=not exclusive)
    return _padded(call, mode, kernel)


def api_pool(call: TableCall) -> TableCall:
    """As aclnn and PyTorch spell it: with no strides, windows lie side by side."""
    call = cube(call)
    values = call.attrs or {}
    call = _with(call, strides=values.get("strides") or values["kernel_shape"])
    return _reshaped(call, (1, *_first(call))) if len(_first(call)) == 3 else call
