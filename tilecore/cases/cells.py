"""The ways in which tables write shapes, dtypes and attributes in one cell."""

import re
from typing import Any

from tilecore.cases.literals import assignments, literal, shape_from, tidy
from tilecore.values.errors import InputError, Unsupported, brief
from tilecore.values.shapes import Shape, as_shape

_BEFORE_A_KEY = re.compile(r"[;,\s]+(?=[A-Za-z_][\w.]*\s*=)")
_CROSSED = re.compile(r"\d[x*\u00d7]\d|scalar|none", re.IGNORECASE)


def shapes_in(cell: str, least: int = 1) -> list[Shape | None]:
    """`[[8, 16], [16]]`, `((8, 16), (16,))`, `8,16;16` or `8x16, 16`: `least` shapes or more."""
    text = tidy(cell).strip('"').strip()
    listed: list[Any]
    if ";" in text or "|" in text:
        listed = [shape_from(part.strip() or "scalar") for part in re.split("[;|]", text)]
    elif text.startswith(("[", "(")) and not re.search(r"\d[xX]\d", text):
        value = literal(re.sub(r"([\])])\s+([\[(])", r"\1,\2", text))
        listed = value if isinstance(value, list) else [value]
        if all(type(item) is int for item in listed):
            listed = [listed]
    elif _CROSSED.search(text) or len(text.split(",")) == least > 1:
        joined = re.sub(r"\s*([x*\u00d7])\s*", r"\1", text, flags=re.IGNORECASE)
        listed = [shape_from(part) for part in re.split(r"[,\s]+", joined)]
    else:
        listed = [shape_from(text or "scalar")]
    if any(isinstance(each, list) and list in map(type, each) for each in listed):
        raise Unsupported("an input is a list of tensors")
    return [
        None if each is None else as_shape([each] if type(each) is int else each) for each in listed
    ]


def words_in(cell: str) -> list[str | None]:
    """`('float16', None)`, `["half"]` or `FLOAT;INT64`, with None for an absent input's."""
    words = re.findall(r"[\w.:]+", tidy(cell))
    absent = ("none", "null", "undefined", "dt_undefined")
    return [None if word.lower() in absent else word for word in words]


def table_in(cell: str, what: str) -> dict[str, Any]:
    """`{"axis": -1}`, `{'axis': -1}` or `axis=-1; keepdims=true`."""
    text = tidy(cell)
    if not text.startswith("{"):
        return assignments(filter(None, _BEFORE_A_KEY.split(text.rstrip(";"))), what)
    value = literal(text)
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{what} must map names to values, not {brief(text)}")
    return value
