"""Any attention that the family accepts is right, on every chip and in tiny memories."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tilecore as tc
from tests.strategies.cube_support import chips, pins, tile_or_skip
from tests.support import assert_right

lengths = st.sampled_from([1, 2, 5, 16, 33, 70]) | st.integers(0, 100)
head_sizes = st.sampled_from([1, 8, 16, 24, 64, 70])
configs = pins(
    bm=[32, 64],
    bn=[32, 64],
    bk=[32, 64],
    split_kv=[1, 2, 3, 5],
    use_double_buffer=[True, False],
    max_cores=[1, 3],
)


@st.composite
def problems(draw):
    batch, kv_heads = draw(st.integers(1, 2)), draw(st.integers(1, 2))
    heads, keys, size = kv_heads * draw(st.sampled_from([1, 2, 5])), draw(lengths), draw(head_sizes)
    shapes = [
        (batch, heads, draw(lengths), size),
        (batch, kv_heads, keys, size),
        (batch, kv_heads, keys, draw(head_sizes)),
    ]
    layout = draw(st.sampled_from(["bnsd", "bsnd"]))
    if layout == "bsnd":
        shapes = [(b, s, n, d) for b, n, s, d in shapes]
    scale = draw(st.sampled_from([None, None, 1, -0.5, 0]))
    return shapes, {"causal": draw(st.booleans()), "layout": layout, "scale": scale}


@settings(max_examples=settings().max_examples // 2)
@given(problems(), chips(), st.sampled_from(["float16", "bfloat16", "float32"]), configs)
def test_any_attention_is_right_and_keeps_its_pins(problem, hw, dtype, config):
    assume(dtype in hw.dtypes)
    inputs, attrs = problem
    tiling = tile_or_skip("flash_attention", inputs, dtype, hw, attrs, config=config)
    assert_right(tiling)
    assert config.items() <= dict(tiling.config).items()
    again = tc.tile("flash_attention", inputs, dtype, hw, attrs, tiling.config, tiling.strategy)
    assert again == tiling


@settings(max_examples=settings().max_examples // 4)
@given(chips(), st.integers(2, 5), st.integers(0, 2**32))
def test_split_keys_give_the_same_bits_in_any_core_order(hw, split, seed):
    rng = np.random.default_rng(seed)
    inputs = [rng.standard_normal((1, 2, n, 16)).astype("float16") for n in (3, 200, 200)]
    tiling = tile_or_skip("flash_attention", inputs, hw=hw, config={"split_kv": split, "bn": 32})
    (shuffled,) = tc.run(tiling, *inputs, core_order=rng.permutation(tiling.block_dim).tolist())
    assert shuffled.tobytes() == tc.run(tiling, *inputs)[0].tobytes()
