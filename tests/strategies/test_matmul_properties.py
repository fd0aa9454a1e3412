"""Any product that the family accepts is right, on every chip and in tiny memories."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tilecore as tc
from tests.strategies.cube_support import chips, pins, tile_or_skip
from tests.support import assert_right

sizes = st.sampled_from([1, 1, 2, 15, 16, 17, 33, 48, 100, 130]) | st.integers(0, 200)


configs = pins(
    bm=[32, 64],
    bn=[32, 96],
    bk=[32, 64, 160],
    bk0=[32, 64],
    split_k=[1, 2, 3, 7],
    use_double_buffer=[True, False],
    swizzle=[0, 1, 2, 3],
    resident=["none", "a", "b"],
    max_cores=[1, 3],
)


@st.composite
def products(draw):
    m, n, k = draw(sizes), draw(sizes), draw(sizes)
    batch = draw(st.lists(st.integers(1, 3), max_size=2))
    flips = {"transpose_a": draw(st.booleans()), "transpose_b": draw(st.booleans())}

    def part_of(shape):
        kept = shape[draw(st.integers(0, len(shape))) :]
        return [size if draw(st.booleans()) else 1 for size in kept]

    a = part_of(batch) + ([k, m] if flips["transpose_a"] else [m, k])
    b = part_of(batch) + ([n, k] if flips["transpose_b"] else [k, n])
    output = [*batch, m, n]
    if draw(st.integers(0, 5)) == 5:
        a, output = [k], output[:-2] + output[-1:]
    if draw(st.integers(0, 5)) == 5:
        b, output = [k], output[:-1]
    bias = draw(st.sampled_from([None, output[-1:], part_of(output)]))
    activation = draw(st.sampled_from(["none", "none", "relu", "gelu", "silu", "sigmoid"]))
    return [a, b, bias], {**flips, "activation": activation}


@given(products(), chips(), st.sampled_from(["float16", "bfloat16", "float32", "int8"]), configs)
def test_any_product_is_right_and_keeps_its_pins(problem, hw, dtype, config):
    assume(dtype in hw.dtypes and (dtype in hw.cube or hw.ub_bytes > 2**16 or dtype == "float32"))
    inputs, attrs = problem
    tiling = tile_or_skip("matmul", inputs, dtype, hw, attrs, config=config)
    assert_right(tiling)
    assert config.items() <= dict(tiling.config).items()
    assert tc.tile("matmul", inputs, dtype, hw, attrs, tiling.config, tiling.strategy) == tiling


@settings(max_examples=settings().max_examples // 4)
@given(chips(), st.integers(2, 9), st.integers(0, 2**32))
def test_split_k_gives_the_same_bits_in_any_core_order(hw, split, seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.standard_normal(shape).astype("float16") for shape in ((20, 700), (700, 40)))
    tiling = tc.tile("matmul", [a, b], hw=hw, config={"split_k": split})
    (shuffled,) = tc.run(tiling, a, b, core_order=rng.permutation(tiling.block_dim).tolist())
    assert shuffled.tobytes() == tc.run(tiling, a, b)[0].tobytes()
