"""A tape gives the bits that the kernel gives when it runs itself."""

import numpy as np
import pytest

import tilecore as tc
from tests.support import as_strategy
from tilecore.device.running import execute
from tilecore.device.tape import taped
from tilecore.engine.samples import sample_inputs
from tilecore.engine.tiling import launch_of


def assert_same_bits(tiling, is_taped=True):
    launch, tapes = launch_of(tiling), []
    names = [name for name, each in launch.tensors.items() if each.role == "input"]
    inputs = dict(zip(names, sample_inputs(tiling, np.random.default_rng(0))))
    before = {name: each.copy() for name, each in inputs.items()}

    def shortcut(*arguments):
        tapes.append(taped(*arguments))
        return tapes[0]

    order = range(tiling.block_dim)[::-1]
    quick, plain = execute(launch, inputs, order=order, shortcut=shortcut), execute(launch, inputs)
    assert bool(tapes[0]) == is_taped
    assert {x: y.tobytes() for x, y in quick.items()} == {x: y.tobytes() for x, y in plain.items()}
    assert all(inputs[name].tobytes() == each.tobytes() for name, each in before.items())


@pytest.mark.parametrize(("hw", "dtype"), [("ascend950", "float32"), ("ascend910b", "float16")])
@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("add", [(20011,)] * 2, {}),
        ("sigmoid", [(20011,)], {}),
        ("add", [(7, 5, 301), (5, 1)], {}),
        ("reduce_sum", [(301, 130)], {"axes": 0}),
        ("reduce_sum", [(5, 9001)], {"axes": 1}),
        ("reduce_max", [(3, 50, 7, 33)], {"axes": [0, 2]}),
        ("softmax", [(70, 99)], {}),
        ("softmax", [(1, 20000)], {}),
        ("gather", [(900, 40), (700,)], {}),
    ],
)
def test_built_in_kernels(op, shapes, attrs, hw, dtype):
    chip = {"base": hw, "ub_bytes": 32768, "vector_cores": 5}
    assert_same_bits(tc.tile(op, shapes, dtype, chip, attrs))


def tiling_of(kernel):
    strategy = as_strategy(kernel, 2, schedule_mode=1)
    tiling = (engine := tc.Engine([strategy], installed=False)).tile(
        "exp", [(128,)], strategy="fixed"
    )
    assert engine.audit(tiling).ok
    return tiling


def test_a_borrowed_tile_is_copied_when_a_part_of_it_is_used():
    def kernel(core):
        a, b = (core.alloc(name, "ub", (16,), "float32") for name in "ab")
        for n in core.loop(4 * core.index, 4 * core.index + 4):
            core.load(a, "x", 16 * n)
            core.map(np.add, a[8:], a[:8], 1)
            core.map(np.multiply, b, a, 2)
            core.store("out0", 16 * n, b)
            core.fill(b[:8], 0)  # must not reach the output, which has lent its tile to `b`

    assert_same_bits(tiling_of(kernel))


def test_each_block_keeps_its_own_data_across_a_barrier():
    def kernel(core):
        a, b = (core.alloc(name, "ub", (64,), "float32") for name in "ab")
        core.load(a, "x", 64 * core.index)
        core.map(np.negative, b[:], a)
        yield core.barrier()
        yield core.barrier()
        core.map(np.multiply, b, a, b)
        core.store("out0", 64 * core.index, b)

    assert_same_bits(tiling_of(kernel))


def test_a_number_that_differs_between_passes_gets_no_tape():
    def kernel(core):
        a = core.alloc("a", "ub", (16,), "float32")
        for n in core.loop(4 * core.index, 4 * core.index + 4):
            core.load(a, "x", 16 * n)
            core.map(np.add, a, a, n)
            core.store("out0", 16 * n, a)

    assert_same_bits(tiling_of(kernel), is_taped=False)


def test_a_large_run_matches_numpy():
    x = np.random.default_rng(0).random((1100, 1000), np.float32)
    assert np.array_equal(tc.run(tc.tile("add", [x, x]), x, x)[0], x + x)
    (sums,) = tc.run(tc.tile("reduce_sum", [x], attrs={"axes": 0}), x)
    np.testing.assert_allclose(sums.ravel(), x.sum(0, np.float64), rtol=3e-7)
