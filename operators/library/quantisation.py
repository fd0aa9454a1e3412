"""Quantisation to 8 or 4 bits, alone and after other work."""

from typing import Any

import attrs
import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.activations import gelu
from tilecore.operators.library.common import REAL, ROW, X, along, defined, limits, one_of, wide
from tilecore.plugin import Alias, Array, TableCall, numpy_dtype

_ROUNDINGS = {
    "round": np.rint,
    "rint": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}


def _quantised(x: Array, dtype: str, round_mode: str = "round") -> Any:
    """Integers saturate."""
    rounding = _ROUNDINGS[one_of("round_mode", round_mode.lower(), *_ROUNDINGS)]
    if "int" not in one_of("dtype", dtype, "int8", "uint8", "int4", "float8_e4m3fn", "float8_e5m2"):
        one_of(f"round_mode for {dtype}", round_mode.lower(), "round", "rint")
        return x.astype(numpy_dtype(dtype))
    return np.clip(rounding(x), *limits(dtype)).astype(numpy_dtype(dtype))


def _by_row(x: Array, smooth: Array | None, dtype: str) -> tuple[Any, Any]:
    """Each row, scaled so that its largest size is the dtype's, and its scale."""
    x = wide(x) if smooth is None else wide(x) * smooth
    scale = np.abs(x).max(-1, keepdims=True) / limits(dtype)[1]
    return _quantised(np.where(scale == 0, 0, x / scale), dtype), scale[..., 0]


@defined(X, attrs={"scale": 20.0, "offset": 1.0})
def ascend_quant(
    x: Array,
    *,
    scale: float,
    offset: float,
    sqrt_mode: bool = False,
    round_mode: str = "round",
    dst_type: str = "int8",
) -> Any:
    """x * scale + offset, rounded and saturated; sqrt_mode squares the scale"""
    y = wide(x) * (scale * scale if sqrt_mode else scale) + offset
    return _quantised(
        y if "int" in dst_type else np.clip(y, *limits(dst_type)), dst_type, round_mode
    )


@defined(X, ROW, ROW)
def ascend_quant_v2(
    x: Array,
    scale: Array,
    offset: Array | None = None,
    *,
    sqrt_mode: bool = False,
    round_mode: str = "round",
    dst_type: str = "int8",
    axis: int = -1,
) -> Any:
    """ascend_quant with a scale and an offset for each place along an axis"""
    factor = along(wide(scale), axis, x)
    y = x * (factor * factor if sqrt_mode else factor)
    return _quantised(y if offset is None else y + along(offset, axis, x), dst_type, round_mode)


@defined(X, ROW, ROW, dtypes=REAL, within=(0.1, 2))
def quantize(
    x: Array, scales: Array, zero_points: Array | None = None, *, dtype: str = "int8", axis: int = 1
) -> Any:
    """x / scales + zero_points along an axis, rounded"""
    axis = axis if scales.size > 1 else -1
    y = wide(x) / along(scales, axis, x)
    return _quantised(y if zero_points is None else y + along(zero_points, axis, x), dtype)


@defined(X, ROW, outputs="y scale")
def dynamic_quant(x: Array, smooth_scales: Array | None = None, *, dst_type: str = "int8") -> Any:
    """Each row of x * smooth_scales, scaled to fill the dtype and rounded, and its scale"""
    return _by_row(x, smooth_scales, dst_type)


@defined(X, ROW, outputs="y out_scale")
def gelu_quant(
    x: Array, input_scale: Array | None = None, *, approximate: str = "none", dst_type: str = "int8"
) -> Any:
    """dynamic_quant of gelu"""
    return _by_row(gelu(wide(x), approximate=approximate), input_scale, dst_type)


def _quantize(call: TableCall) -> TableCall:
    """The kernel names its dtype as PyTorch does."""
    dtype = str((call.attrs or {}).get("dtype", call.output_dtype or "int8"))
    ours = dtype.removeprefix("torch.").replace("qint", "int").replace("quint", "uint")
    return attrs.evolve(call, attrs={**(call.attrs or {}), "dtype": ours})


_TYPED = calls.naming_dtype("dst_type")
ALIASES = (
    *(Alias(op, adapt=_TYPED) for op in ("ascend_quant", "ascend_quant_v2")),
    Alias("quantize", adapt=_quantize),
    Alias("dynamic_quant", adapt=_TYPED, inputs=("x", "smooth_scales", "group_index")),
    Alias(
        "gelu_quant",
        neutral={"quant_mode": ("dynamic",), "round_mode": ("rint",)},
        adapt=_TYPED,
        inputs=("x", "input_scale", "input_offset"),
    ),
)
