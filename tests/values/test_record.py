import ctypes

import attrs
import pytest

import tilecore as tc
from tests.support import edited, rules
from tilecore.plugin import c_field, layout_of


@attrs.frozen
class Mixed:
    flag: int = c_field("uint8")
    total: int = c_field("int64")
    sizes: tuple = c_field("int16", "axes")
    scale: float = c_field("float32")
    last: int = c_field("int8")


class MixedInC(ctypes.LittleEndianStructure):
    _fields_ = (
        ("flag", ctypes.c_uint8),
        ("total", ctypes.c_int64),
        ("sizes", ctypes.c_int16 * 3),
        ("scale", ctypes.c_float),
        ("last", ctypes.c_int8),
    )


def test_a_record_packs_as_c_lays_it_out():
    layout = layout_of(Mixed, axes=3)
    record = Mixed(flag=1, total=-(2**40), sizes=[1, 2, -3], scale=0.1, last=7)
    assert layout.pack(record) == bytes(MixedInC(1, -(2**40), (1, 2, -3), 0.1, 7))
    assert layout.unpack(layout.pack(record)) == record


def test_bytes_of_another_length_are_refused_with_both_sizes():
    with pytest.raises(tc.TilecoreError, match="takes 28 bytes, but 32"):
        tc.tile("exp", [(99,)]).with_data(bytes(32))


def test_a_field_that_overflows_its_type_is_a_record_fault():
    assert rules(tc.audit(edited(tc.tile("exp", [(99,)]), total_cnt=2**32))) == {"record"}
