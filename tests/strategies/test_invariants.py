"""A wrong key or field is a fault in every built-in strategy, unless it makes another tiling."""

import functools

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.stored_operators import (
    block_scaled,
    cache_write,
    float_table,
    int_table,
    least_three,
    norm_backward,
    ranked,
    running_total,
    weighted_bags,
)
from tests.support import as_strategy, edited, rules, tile_case, vectors
from tilecore.engine.default import default_engine
from tilecore.engine.execution import size_faults
from tilecore.engine.tiling import launch_of, layout_for
from tilecore.plugin import KeyField
from tilecore.values.report import DeviceError


@tc.operator
def weighted_mean(x, w, b):
    return (x * w).mean(axis=1) + b


@tc.operator
def shifted_sum(x, s):
    return x.sum(axis=1) + s


@tc.operator
def gated_product(a, b, gate):
    return (a @ b) * gate


@tc.operator
def woven(x, y):
    return np.stack([x[::-1, ::2], x[::-1, 1::2] + y.T], -1), y[1:]


@tc.operator
def sliced_sum(x, s):
    return x[1:, 2:-1].sum(axis=1) + s[::2]


@tc.operator
def centred_beside(x, y):
    return np.concatenate([x[1:] - x[1:].mean(-1, keepdims=True), y[:, :-1]], -1)


MX = {"dtype": ["float4_e2m1fn"] * 2 + ["float8_e8m0fnu"] * 2}
F16, POOL = {"dtype": "float16"}, {"attrs": {"kernel_shape": [3, 3]}}
INDEXED = {"dtype": ["float32", "float32", "int32"]}
QKV = [(2, 4, 20, 16), (2, 2, 70, 16), (2, 2, 70, 16)]
CALLS = [
    ("elementwise", "exp", [(2001,)], {}),
    ("elementwise", "exp", [(0,)], {}),
    ("broadcast.single_split", "add", [(5, 7, 300), (7, 1)], {}),
    ("broadcast.single_split", "add", [(5, 0, 3), (3,)], {}),
    ("reduction.base", weighted_mean, [(5, 30, 70), (30, 1), (70,)], {}),
    ("reduction.group", "reduce_sum", [(2, 60000)], {"attrs": {"axes": [1]}}),
    ("reduction.arg", "argmax", [(9, 70)], {"attrs": {"axis": 1}}),
    ("reduction.empty", shifted_sum, [(7, 0, 500), (500,)], {}),
    ("reduction.empty", "reduce_sum", [(0, 5)], {"attrs": {"axes": [1]}}),
    ("reduction.strided", sliced_sum, [(10, 70), (18,)], {}),
    ("rowwise.resident", centred_beside, [(10, 70), (9, 6)], {}),
    ("rowwise.resident", "layer_norm", [(30, 100), (100,), (100,)], {}),
    ("rowwise.transposed", "softmax", [(300, 7)], {}),
    ("rowwise.streamed", "softmax", [(5, 300)], {"config": {"chunk": 128}}),
    ("rowwise.split", "softmax", [(2, 300)], {"config": {"splits": 3}}),
    ("matmul.cube", gated_product, [(3, 40, 70), (3, 70, 50), (40, 1)], F16),
    ("matmul.cube", "matmul", [(40, 200), (200, 50)], F16 | {"config": {"split_k": 2}}),
    ("matmul.vector", "matmul", [(9, 20), (20, 10)], {"dtype": "int32"}),
    ("matmul.fused", "matmul", [(40, 70), (70, 50)], {"dtype": ["float16", "int8"]}),
    ("matmul.fused_vector", "matmul", [(9, 20), (20, 10)], {"dtype": "int32"}),
    ("matmul.low_bit", block_scaled, [(40, 128), (128, 70), (40, 4), (4, 70)], MX),
    ("attention.flash", "flash_attention", QKV, F16),
    ("attention.fused", "flash_attention", QKV, F16),
    ("attention.fused_vector", "flash_attention", QKV, {"hw": "ascend310p"}),
    ("attention.vector", "flash_attention", QKV, {"hw": "ascend310p"}),
    ("window.stencil", "edge", [(40, 50)], {"config": {"tiled_cnt_h": 16, "tiled_cnt_w": 16}}),
    ("window.pool", "max_pool2d", [(2, 3, 20, 31)], POOL),
    ("window.fir", "fir", [(3, 200), (5,)], {}),
    ("window.depthwise", "conv2d", [(2, 3, 9, 10), (3, 1, 3, 3)], {"attrs": {"group": 3}}),
    ("window.conv2d", "conv2d", [(2, 3, 9, 10), (20, 3, 3, 3)], F16),
    ("window.direct", "conv2d", [(2, 2, 9, 10), (3, 2, 3, 3)], {}),
    ("gather.rows", "gather", [(50, 70), (40,)], {}),
    ("gather.resident", "gather", [(50, 3), (4000,)], {}),
    ("gather.scatter", "scatter_add", [(20, 30), (40,), (40, 30)], {}),
    ("gather.update", cache_write, [(20, 30), (7, 30), (7,)], INDEXED),
    ("gather.bags", weighted_bags, [(20, 30), (9, 4), (9, 4)], INDEXED),
    ("gather.csr", "csr_matmul", [(60,), (60,), (11,), (9, 20)], {}),
    ("fft.resident", "fft", [(6, 60)], {}),
    ("fft.four_step", "fft", [(2, 360)], {}),
    ("fft.bluestein", "fft", [(3, 53)], {}),
    ("scan.carry", running_total, [(3, 40)], {}),
    ("sort.resident", ranked, [(3, 4)], {}),
    ("sort.merge", ranked, [(5,)], {}),
    ("sort.select", least_three, [(700,)], {}),
    ("two_axis.resident", norm_backward, [(200, 90), (200, 90), (200, 1), (90,)], {}),
    ("table.floats", float_table, [(3,)], {}),
    ("table.integers", int_table, [(3,)], {}),
    ("view.strided", woven, [(9, 20), (10, 9)], {"config": {"tile_elements": 50}}),
]
each_call = pytest.mark.parametrize("call", range(len(CALLS)), ids=[call[0] for call in CALLS])

# Fields that may have another value, with nothing else changed. Such a tiling must pass `check`.
CHOICE = "the tiler's choice, which no other field repeats"
TILE = "a tile's size, where the count of tiles stays the same"
ROOM = "a buffer or a pitch with room to spare"
CORES = "fewer cores than blocks, so that the last blocks idle"
FREE = {
    "elementwise": {CHOICE: "n_buffer_num", TILE: "tiled_cnt"},
    "broadcast": {TILE: "ub_factor", ROOM: "per_buf_bytes", "more axes of size 1": "rank"},
    "reduction": {
        TILE: "a_ub_factor r_ub_factor",
        ROOM: "pre_buf_size post_buf_size cache_buf_ub_size staging_bytes",
        "the one core of an empty launch, in use or not": "used_core_num",
    },
    "rowwise": {
        CHOICE: "n_buffer_num keep_parameters",
        TILE: "tile",
        ROOM: "staging_bytes",
        CORES: "used_cores",
    },
    "matmul": {
        CHOICE: "iterateOrder swizzle dbL0C ubM ubN transA transB baseK l1K resident computeFirst",
        TILE: "baseM baseN",
    },
    "attention": {CHOICE: "bn l1_k ub_rows", TILE: "bv"},
    "window": {
        CHOICE: "n_buffer_num part_shape l1_channels base_k l0c_copies",
        TILE: "tile_shape",
        "never set by the vendor's tiler": "tail_elem_cnt",
    },
    "gather": {
        CHOICE: "n_buffer_num table_copies index_parts path_cores flat_run",
        TILE: "tile_indices tile_columns tile_tables",
        ROOM: "pitch",
        CORES: "used_cores",
    },
    "fft": {CHOICE: "n_buffer_num pass_widths", ROOM: "tile_points", CORES: "used_cores"},
    "scan": {CHOICE: "tile"},
    "sort": {CHOICE: "tile_length tile_lines group tile_groups"},
    "two_axis": {CHOICE: "n_buffer_num tile_rows strip", ROOM: "pitch"},
    "table": {},
    "view": {
        CHOICE: "n_buffer_num tiles row_axes first_cores run_strides",
        ROOM: "buffer_elements in_bytes out_bytes",
        CORES: "used_cores",
    },
}


@functools.cache
def tiling_of(call):
    strategy, op, inputs, options = CALLS[call]
    tiling = tc.tile(op, inputs, strategy=strategy, **options)
    assert tiling.strategy == strategy
    return tiling


def mutants(tiling):
    """Each number of the record, made wrong in five ways."""
    for field in layout_for(tiling).fields:
        values = np.array(getattr(tiling.data, field.name), object)
        for place in np.ndindex(values.shape):
            value = values[place]
            for wrong in sorted({2 * value, value + 1, value - 1, 0, -value} - {value}):
                changed = values.copy()
                changed[place] = wrong
                data = attrs.evolve(tiling.data, **{field.name: changed.tolist()})
                yield field.name, attrs.evolve(tiling, data=data)


def test_every_built_in_strategy_is_tried():
    assert {call[0] for call in CALLS} == set(default_engine()._registry.strategies)


@each_call
def test_a_wrong_field_is_a_fault_or_another_tiling(call):
    tiling = tiling_of(call)
    assert tc.audit(tiling).ok
    passing = [(name, mutant) for name, mutant in mutants(tiling) if tc.audit(mutant).ok]
    free = FREE[tiling.strategy.partition(".")[0]]
    assert {name for name, _ in passing} <= set(" ".join(free.values()).split())
    for name, mutant in dict(passing).items():
        assert tc.check(mutant).ok, (name, mutant)


@each_call
def test_any_other_key_is_a_fault(call):
    tiling = tiling_of(call)
    for key in {*range(9), 256, 1000003, 2**64 - 1} - {tiling.tiling_key}:
        (fault,) = tc.audit(attrs.evolve(tiling, tiling_key=key)).faults
        assert fault.rule == "record" and f"{key}" in fault.message


@pytest.mark.parametrize("op", ["exp", "softmax", "reduce_sum", "add"])
def test_a_key_that_selects_no_kernel_is_read_and_then_fails(op):
    tiling = tc.tile(op, [(8, 100), (100,)][: 1 + (op == "add")])
    for wrong in (
        edited(tiling, tiling_key=1000003),
        edited(tiling, tiling_key=1),
        tiling.with_data(tiling.pack(), tiling_key=1000003),
    ):
        assert rules(tc.check(wrong)) == {"record"} and wrong.pack() == tiling.pack()
        with pytest.raises(DeviceError, match="tiling_key"):
            tc.run(wrong, *[np.ones(shape, "float32") for shape in tiling.inputs])


@pytest.mark.parametrize(
    ("fields", "key", "ok"),
    [
        ((), 1000003, True),
        ((KeyField("a"), KeyField("b", (4, 8, 2), bits=2)), 5, True),
        ((KeyField("a"), KeyField("b", (4, 8, 2), bits=2)), 6, False),
        ((KeyField("a"), KeyField("b", (4, 8, 2), bits=2)), 8, False),
    ],
)
def test_a_plugin_is_held_only_to_the_keys_that_it_declares(fields, key, ok):
    strategy = as_strategy(lambda core: None, tiling_key=key)
    type(strategy).key = fields
    tiling = tc.Engine([strategy]).tile("exp", [(0,)], strategy="fixed")
    assert rules(tc.audit(tiling)) == (set() if ok else {"record"})


def test_fields_that_our_kernels_ignore():
    edge = tc.tile("edge", [(100, 100)])
    (fault,) = tc.audit(edited(edge, total_cnt=20000)).faults
    assert fault.rule == "record" and "total_cnt 20000" in fault.message
    group = tc.tile("reduce_sum", [(8, 100000)], attrs={"axes": [1]}, strategy="reduction.group")
    (fault,) = tc.audit(edited(group, a_small_core_loop_cnt=-1)).faults
    assert str(fault) == "record: a_small_core_loop_cnt is -1, but the other fields imply 0"


def test_the_sound_record_of_another_shape_is_a_fault():
    wide, tall = tc.tile("edge", [(32, 64)]), tc.tile("edge", [(64, 32)])
    report = tc.audit(wide.with_data(tall.pack(), block_dim=tall.block_dim))
    assert str(report.faults[0]) == "record: height is 64, but the shapes imply 32"


@pytest.mark.parametrize("name", ["elementwise", "broadcast", "reduction", "stencil"])
def test_the_vendors_records_have_no_contradiction(name):
    for case in vectors(name):
        tiling = tile_case(case)
        assert launch_of(tiling).contradiction is None and not size_faults(tiling), case
