"""The vendor's names for the built-in operators: of kernels, aclnn APIs and PyTorch functions.

A name also stands for `aclnnName`, `aclnnInplaceName` and `torch.name`, unless that is listed.
Of an operator's aliases, the last is for its own name.
"""

from tilecore.operators import vendor_calls as calls
from tilecore.operators.vendor_calls import EITHER
from tilecore.plugin import Alias

_KEEP = dict.fromkeys(("keep_dims", "keepdim"), "keepdims")
_AXES = {
    **_KEEP,
    **dict.fromkeys(("dim", "dims", "axis"), "axes"),
    **dict.fromkeys(("noop_with_empty_axes", "noop_with_empty_dims"), "noop"),
}
_AXIS = {**_KEEP, "dim": "axis", "dimension": "axis"}
_LAYER_NORM = {"cudnn_enable": EITHER, "impl_mode": (0, 1, 2)}
_CUBE = {name: name for name in ("cubeMathType", "enable_hf32", "opImplMode")}
_MATMUL = {
    **_CUBE,
    **dict.fromkeys(("transpose_x1", "adj_x1", "trans_a"), "transpose_a"),
    **dict.fromkeys(("transpose_x2", "adj_x2", "trans_b"), "transpose_b"),
}
_QUANT = {
    **dict.fromkeys(("transpose_x1", "transpose_x2"), (False,)),
    "group_size": (0,),
    "scale_dtype": (6, 5, 15, None),  # repeats the tensor's own
}
_QUANT_INPUTS = {
    "QuantBatchMatmulV3": ("scale", "offset", "bias", "pertoken_scale"),
    "QuantMatmulV3": ("scale", "offset", "bias"),
    "QuantMatmulV4": ("scale", "offset", "pertoken_scale", "bias"),
    "torch.quant_matmul": ("scale", "offset", "pertoken_scale", "bias"),
    "QuantMatmulV5": ("x1_scale", "scale", "y_scale", "x1_offset", "x2_offset", "y_offset", "bias"),
}
_SLIDING = {
    **_CUBE,
    **dict.fromkeys(("padding", "paddings"), "pads"),
    "stride": "strides",
    "dilation": "dilations",
}
_CONV = {**_SLIDING, "groups": "group", **{n: n for n in ("output_padding", "kernel_size")}}
_NCHW = {"data_format": ("NCHW",)}
_POOL = {"ksize": "kernel_shape", "padding_mode": "padding"}
_API_POOL = {**_SLIDING, "kernel_size": "kernel_shape"}
_PLAIN_POOL = {**_NCHW, "divisor_override": (0, None), "auto_pad": (0,), "return_indices": (False,)}
_IN_PLACE = {"inplace": EITHER}
_FOLDS = {
    "reduce_sum": ("Sum",),
    "reduce_mean": ("Mean", "MeanV2"),
    "reduce_max": ("Amax", "aclnnMax", "aclnnMaxV2"),
    "reduce_min": ("Amin", "aclnnMin"),
    "reduce_prod": ("Prod", "ProdDim"),
    "reduce_any": ("Any",),
    "reduce_all": ("All",),
    "euclidean_norm": (),
}

_ELEMENTWISE = (
    Alias("add", ("AddV2",), neutral={"alpha": (1,)}),
    Alias("sub", ("Subtract",), neutral={"alpha": (1,)}),
    Alias("mul", ("Multiply",)),
    Alias("div", ("torch.div", "torch.divide", "torch.true_divide"), adapt=calls.torch_div),
    Alias("div", ("RealDiv",)),
    Alias("exp", neutral={"base": (-1,), "scale": (1,), "shift": (0,)}),
    *(Alias(op, neutral=_IN_PLACE) for op in ("relu", "mish")),
    Alias("silu", ("Swish",), neutral={"scale": (1,), "beta_optional": (1, None), **_IN_PLACE}),
    Alias("gelu", ("GeluV2", "torch.gelu"), adapt=calls.gelu),
    Alias("gelu", adapt=calls.gelu, defaults={"approximate": "tanh"}),
    Alias("swiglu", adapt=calls.swiglu),
    Alias("tanh_grad", ("TanhBackward",)),
    Alias("tanh_grad", neutral={"complex_conj": EITHER}, inputs=("y", "dy")),
    Alias("where", ("torch.select",), adapt=calls.refusing("torch.select takes a slice")),
    Alias("where", ("Select",), adapt=calls.select),
    Alias("where", ("SelectV2", "SWhere")),
    Alias("cast", renamed={"dst_type": "to", "dtype": "to"}, adapt=calls.cast),
    Alias("addcmul", adapt=calls.addcmul),
    Alias("broadcast_to", ("BroadcastToD", "Expand"), {"size": "shape"}, adapt=calls.broadcast_to),
)

_REDUCTIONS = (
    *(
        Alias(f"reduce_{op}", (f"torch.{op}",), _AXES, adapt=calls.torch_reduce)
        for op in ("sum", "prod")
    ),
    *(Alias(op, (f"{op}D", *names), _AXES, adapt=calls.reduce) for op, names in _FOLDS.items()),
    *(
        alias
        for op in ("argmax", "argmin")
        for alias in (
            Alias(op, (f"torch.{op}",), _AXIS, adapt=calls.arg_reduce, defaults={"axis": None}),
            Alias(op, (f"{op}V2", f"{op}D"), _AXIS, adapt=calls.arg_reduce),
        )
    ),
    *(
        Alias(
            op,
            (f"{op}V2",),
            {"dim": "axis", "axes": "axis"},
            {"half_to_float": (False,)},
            calls.softmax,
        )
        for op in ("softmax", "log_softmax")
    ),
    Alias(
        "layer_norm",
        ("LayerNormV4",),
        calls.NORM_NAMES,
        adapt=calls.layer_norm_v4,
        inputs=("x", None, "gamma", "beta"),
    ),
    Alias(
        "layer_norm",
        ("LayerNormV3", "aclnnLayerNorm", "LayerNormWithImplMode", "torch.layer_norm"),
        calls.NORM_NAMES,
        _LAYER_NORM,
        calls.norm,
    ),
    Alias("layer_norm", renamed=calls.NORM_NAMES, adapt=calls.norm, defaults={"epsilon": 1e-7}),
    Alias("rms_norm", renamed=calls.NORM_NAMES, adapt=calls.norm, defaults={"epsilon": 1e-6}),
    Alias(
        "add_rms_norm",
        ("InplaceAddRmsNorm",),
        {"eps": "epsilon"},
        adapt=calls.add_rms_norm,
        defaults={"epsilon": 1e-6},
    ),
)

_PRODUCTS = (
    Alias("matmul", ("torch.linear",), defaults={"transpose_b": True}),
    Alias(
        "matmul",
        ("FusedMatMul",),
        {**_MATMUL, "fused_op_type": "fused_op_type"},
        {"inner_precise": (1, 0)},
        calls.fused_matmul,
        inputs=("a", "b", "bias", "x3"),
    ),
    Alias(
        "matmul",
        ("MatMulV2", "MatMulV3", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Mm", "Bmm"),
        _MATMUL,
        {"offset_x": (0,)},
        calls.matmul,
    ),
    Alias("gemm", ("Addmm", "Baddbmm"), _CUBE, adapt=calls.cube, inputs=("c", "a", "b")),
    Alias("gemm", renamed=_MATMUL, adapt=calls.cube),
    *(
        Alias("quant_matmul", (name,), {}, _QUANT, calls.quant_matmul, inputs=("a", "b", *inputs))
        for name, inputs in _QUANT_INPUTS.items()
    ),
    Alias("quant_matmul"),
    Alias(
        "flash_attention",
        ("ScaledDotProductAttention",),
        {"is_causal": "causal"},
        {"dropout_p": (0,), "enable_gqa": EITHER, "attn_mask": (None,)},
        calls.attention,
    ),
    Alias("flash_attention"),
    Alias("fft", ("torch.fft.fft",), {}, {"dim": (-1,), "n": (None,), "norm": (None, "backward")}),
)

_WINDOWS = (
    Alias(
        "conv2d",
        ("Convolution", "Conv1d", "torch.conv2d"),
        _CONV,
        {**_NCHW, "transposed": (False,)},
        calls.convolution,
    ),
    Alias("conv2d", ("ConvDepthwise2d",), _CONV, _NCHW, calls.depthwise),
    Alias(
        "conv2d",
        ("Conv2DV2",),
        {**_CUBE, "groups": "group"},
        {**_NCHW, "offset_x": (0,)},
        calls.conv2d,
    ),
    Alias("max_pool2d", ("MaxPool", "MaxPoolV2", "MaxPoolV3"), _POOL, _NCHW, calls.pool),
    Alias(
        "max_pool2d", ("aclnnMaxPool", "torch.max_pool2d"), _API_POOL, _PLAIN_POOL, calls.api_pool
    ),
    Alias("max_pool2d", neutral=_NCHW),
    Alias("avg_pool2d", ("AvgPool", "AvgPoolV2"), _POOL, _PLAIN_POOL, calls.pool),
    Alias(
        "avg_pool2d",
        ("aclnnAvgPool2d", "torch.avg_pool2d"),
        _API_POOL,
        _PLAIN_POOL,
        calls.api_pool,
        defaults={"count_include_pad": True},
    ),
    Alias("avg_pool2d", neutral=_NCHW),
)

_BY_ELEMENT = calls.refusing("this API has an index for each element; ours has one for each slice")
_INDEXING = (
    Alias("gather", ("aclnnGather", "torch.gather"), adapt=_BY_ELEMENT),
    Alias("gather", ("torch.nn.functional.embedding", "F.embedding"), inputs=("indices", "table")),
    Alias("gather", ("aclnnGatherV2", "IndexSelect", "Embedding"), {"dim": "axis"}),
    Alias(
        "gather",
        ("GatherV2", "GatherV3"),
        {},
        {"batch_dims": (0,), "negative_index_support": EITHER, "is_preprocessed": (False,)},
        calls.gather,
    ),
    Alias("scatter_add", ("aclnnScatterAdd", "torch.scatter_add"), adapt=_BY_ELEMENT),
    Alias("scatter_add", neutral={"use_locking": EITHER}),
)

ALIASES = (*_ELEMENTWISE, *_REDUCTIONS, *_PRODUCTS, *_WINDOWS, *_INDEXING)
