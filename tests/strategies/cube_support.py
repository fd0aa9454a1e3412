"""What the tests of the cube's families share."""

from hypothesis import assume
from hypothesis import strategies as st

import tilecore as tc
from tests.support import edited

ALL_CHIPS = [
    *("ascend310b1", "ascend310p3", "ascend910a", "ascend910_9382"),
    *(f"ascend910b{model}" for model in range(1, 5)),
    *(f"ascend950pr_{model}" for model in (9579, 9589, 9599)),
]


@st.composite
def chips(draw):
    """A built-in chip, often with tiny memories, few cores or another cube."""
    name, changes = draw(st.sampled_from(ALL_CHIPS)), {}
    if draw(st.booleans()):
        for key in ("l0a_bytes", "l0b_bytes", "l0c_bytes"):
            changes[key] = draw(st.sampled_from([4096, 5000, 16384]))
        changes["l1_bytes"] = draw(st.sampled_from([20000, 32768, 65536]))
        changes["ub_bytes"] = draw(st.sampled_from([17000, 32768, 65536]))
    if draw(st.booleans()):
        changes["cube_cores"] = draw(st.integers(1, 5))
        changes["vector_cores"] = changes["cube_cores"] * draw(st.integers(1, 3))
    if draw(st.integers(0, 5)) == 5:
        changes["cube"] = {"float16": [32, 32, 32]}
        if "l0c_bytes" in changes:
            changes["l0c_bytes"] = 16384  # attention needs room for two of its tiles
    return tc.hardware(name, **changes)


def pins(**choices):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


def tile_or_skip(*args, config, **options):
    """With nothing set there must be a tiling. Pins may be refused, with a way out."""
    try:
        return tc.tile(*args, config=config, **options)
    except tc.TilecoreError as error:
        assert config and ("nearest valid" in str(error) or "smallest blocks" in str(error))
        assume(False)


def assert_edits_fail(tiling, free):
    """Each number of the record is wrong if off by one, but for those with `free` choices."""
    for name, value in tiling.to_dict()["data"].items():
        if name not in free and not isinstance(value, list):
            for wrong in (value - 1, value + 1):
                assert not tc.audit(edited(tiling, **{name: wrong})).ok, (name, wrong)
