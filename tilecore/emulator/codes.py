"""CANN's numbers and names for dtypes and formats."""

from tilecore.values.dtypes import DTYPES

# In the order of their numbers, as in include/tilecore/host/types.h.
VENDOR_DTYPES = (
    *("FLOAT", "FLOAT16", "INT8", "INT32", "UINT8", "UNUSED", "INT16", "UINT16", "UINT32"),
    *("INT64", "UINT64", "DOUBLE", "BOOL", "STRING", "DUAL_SUB_INT8", "DUAL_SUB_UINT8"),
    *("COMPLEX64", "COMPLEX128", "QINT8", "QINT16", "QINT32", "QUINT8", "QUINT16", "RESOURCE"),
    *("STRING_REF", "DUAL", "VARIANT", "BF16", "UNDEFINED", "INT4", "UINT1", "INT2", "UINT2"),
    *("COMPLEX32", "HIFLOAT8", "FLOAT8_E5M2", "FLOAT8_E4M3FN", "FLOAT8_E8M0", "FLOAT6_E3M2"),
    *("FLOAT6_E2M3", "FLOAT4_E2M1", "FLOAT4_E1M2", "HIFLOAT4", "MAX"),
)
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "HWCN": 16, "NDHWC": 27}
FORMATS |= {"FRACTAL_NZ": 29, "NCDHW": 30, "DHWCN": 31, "NDC1HWC0": 32, "NCL": 47}
ND = FORMATS["ND"]

_RENAMED = {"FLOAT": "float32", "DOUBLE": "float64", "BF16": "bfloat16"}
_OURS = [_RENAMED.get(name, name.lower()) for name in VENDOR_DTYPES]
NAMES = tuple(
    ours if ours in DTYPES and not DTYPES[ours].packed else f"DT_{theirs}"
    for ours, theirs in zip(_OURS, VENDOR_DTYPES)
)


def c_type(dtype: str) -> str:
    """As a kernel spells it. A dtype that no call can have is only carried, so its bits will do."""
    return DTYPES[dtype].c_name if dtype in DTYPES else "uint8_t"
