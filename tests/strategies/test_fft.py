import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import BIG_CHIPS, CHIPS, assert_right, edited, rules

lengths = st.integers(1, 130) | st.sampled_from([256, 343, 509, 1000, 1024, 2310])
chips = st.fixed_dictionaries(
    {"base": st.sampled_from(CHIPS), "vector_cores": st.sampled_from([1, 3, 8])},
    optional={"ub_bytes": st.sampled_from([2048, 5000, 20000])},
)
TINY = {"base": "ascend910b", "ub_bytes": 4096, "vector_cores": 3}
CASES = [
    ("fft.resident", 60, 1),
    ("fft.four_step", 360, 2),
    ("fft.four_step", 2**10 * 3, 3),
    ("fft.bluestein", 29, 1),
    ("fft.bluestein", 101, 2),
]


def small_case(strategy, length, **config):
    return tc.tile("fft", [(4, length)], hw=TINY, config=config, strategy=strategy)


@tc.operator
def along(x, *, axis=0, inverse=False):
    return (np.fft.ifft if inverse else np.fft.fft)(x, axis=axis)


@given(st.sampled_from([0, 1, 2, 7]), lengths, chips, st.booleans())
def test_any_length(batch, length, hw, inverse):
    call = ("fft", [(batch, length)], None, hw, {"inverse": inverse})
    tiling = tc.tile(*call)
    assert_right(tiling)
    assert tc.tile(*call, tiling.config, tiling.strategy) == tiling


@given(
    st.tuples(st.integers(0, 3), st.integers(1, 70), st.sampled_from([0, 1, 3, 4, 9, 21])),
    st.sampled_from(["complex64", "float16", "float32", "int8"]),
    chips,
    st.booleans(),
    st.sampled_from([None, "fft.bluestein"]),
)
def test_any_axis_of_any_dtype(shape, dtype, hw, inverse, strategy):
    hw["ub_bytes"] = max(hw.get("ub_bytes", 50000), 5000)  # a block of int8 is 32 points wide
    attrs = {"axis": 1, "inverse": inverse}
    assert_right(tc.tile(along, [shape], dtype, hw, attrs, strategy=strategy))


@pytest.mark.parametrize(
    ("length", "strategy", "passes"),
    [
        (1000, "fft.resident", 1),
        (4096, "fft.resident", 1),
        (17 * 64, "fft.resident", 1),
        (47 * 43, "fft.bluestein", 1),
        (47 * 2**15, "fft.four_step", 2),
        (2**20, "fft.four_step", 2),
        (10**9, "fft.four_step", 3),
        (53, "fft.bluestein", 1),
        (10007, "fft.bluestein", 2),
    ],
)
def test_the_length_chooses_the_strategy(length, strategy, passes):
    tiling = tc.tile("fft", [(3, length)], hw="ascend910b")
    assert (tiling.strategy, tiling.data.passes) == (strategy, passes)
    assert tiling.schedule_mode == (passes > 1) == (tiling.workspace_bytes > 0)
    assert tc.audit(tiling).ok


@pytest.mark.parametrize(("strategy", "length", "passes"), CASES)
def test_the_kernel_matches_the_definition_without_numpys_transform(
    strategy, length, passes, monkeypatch
):
    tiling = small_case(strategy, length)
    assert tiling.data.passes == passes
    monkeypatch.setattr(np, "fft", None)
    x = np.zeros((4, length), np.complex64)
    places = [0, 1, length // 3, length - 1]
    x[range(4), places] = 1
    expected = np.exp(-2j * np.pi * np.outer(places, range(length)) / length)
    np.testing.assert_allclose(tc.run(tiling, x)[0], expected, atol=5e-6)


@pytest.mark.parametrize(("strategy", "length", "passes"), CASES)
def test_tones_chirps_and_infinities_raise_no_false_alarm(strategy, length, passes):
    at = np.arange(length)
    tone, chirp = np.exp(14j * np.pi * at / length), np.exp(1j * np.pi * at**2 / length)
    x = np.array([tone, chirp, np.ones(length), np.where(at == 3, np.inf, 1)], np.complex64)
    assert_right(small_case(strategy, length), [x])


@pytest.mark.parametrize(("strategy", "length", "passes"), CASES)
def test_a_wrong_record_fails_the_audit(strategy, length, passes):
    tiling = small_case(strategy, length)
    record = tiling.to_dict()["data"]
    for field in ("outer", "length", "inner", "size", "passes"):
        for wrong in (0, record[field] - 1, record[field] + 1):
            assert not tc.audit(edited(tiling, **{field: wrong})).ok, (field, wrong)
    for field in ("pass_lengths", "radices"):
        for wrong in ([record[field][0] + 1, *record[field][1:]], [*record[field][:-1], 2]):
            assert rules(tc.audit(edited(tiling, **{field: wrong}))) == {"record"}
    assert rules(tc.audit(edited(tiling, tile_points=4096))) == {"capacity"}
    assert not tc.audit(edited(tiling, block_dim=tiling.block_dim - 1)).ok
    if passes > 1:
        assert rules(tc.audit(edited(tiling, schedule_mode=0))) == {"launch"}
        short = tiling.workspace_bytes - 8
        assert rules(tc.audit(edited(tiling, workspace_bytes=short))) == {"workspace"}


def test_the_kernel_performs_the_stages_that_the_record_names():
    tiling = small_case("fft.resident", 60)
    assert tiling.data.radices[:4] == (4, 5, 3, 0)
    other = edited(tiling, radices=[2, 15, 2] + [0] * (len(tiling.data.radices) - 3))
    x = np.random.default_rng(0).random((4, 60)).astype(np.complex64)
    assert_right(other)
    assert tc.run(other, x)[0].tobytes() != tc.run(tiling, x)[0].tobytes()


def test_check_notices_one_point_dropped_from_a_long_transform():
    from tilecore.engine.accuracy import wrong_elements
    from tilecore.graph.reference import Evaluation
    from tilecore.plugin import Spec

    x = np.random.default_rng(0).uniform(1, 2, 2**18) * np.resize([1, 1, -1, 1j, -1, -1j], 2**18)
    x *= np.exp(2j * np.pi * np.random.default_rng(1).random(len(x)))
    graph, _ = along.trace([Spec(x.shape, "complex64")], {})
    (want,) = Evaluation().outputs(graph, [x])
    x[12345] = 0
    assert wrong_elements(np.fft.fft(x), want).all()


def test_settings_are_kept_or_refused():
    tiling = small_case("fft", 64, max_radix=2, passes=3, tile_points=40, n_buffer_num=1)
    assert (set(tiling.data.radices), tiling.data.pass_lengths[:4]) == ({0, 2}, (4, 4, 4, 0))
    assert (tiling.data.tile_points, tiling.data.n_buffer_num) == (40, 1)
    assert_right(tiling)
    for points in (63, 137):
        with pytest.raises(tc.TilecoreError, match=f"is {points}, but it must be 64 to 136"):
            small_case("fft.resident", 64, tile_points=points)
    with pytest.raises(tc.TilecoreError, match="6 prime factors, too few for 7 passes"):
        small_case("fft.four_step", 64, passes=7)


@pytest.mark.parametrize(
    ("shape", "dtype", "words"),
    [
        ((4, 0), None, "at least 1 point"),
        ((), None, "takes no scalar"),
        ((8,), "float32", "takes complex64"),
        ((2**31 - 1,), None, "exceed the 1073741824"),
    ],
)
def test_bad_input_is_named(shape, dtype, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile("fft", [shape], dtype)


@pytest.mark.parametrize("length", [24, 29, 360, 101])
def test_work_around_a_users_own_transform_is_fused(length):
    @tc.operator
    def power(real, imaginary, gain, bias):
        spectrum = np.fft.fft(real + bias + 1j * imaginary, norm="ortho")
        return (np.abs(spectrum) ** 2 * gain + bias).astype("float16")

    hw = TINY | {"ub_bytes": 12000}
    assert_right(tc.tile(power, [(5, length)] * 3 + [()], "float32", hw))
    assert_right(tc.tile(power, [(5, length), (length,), (5, length), ()], "float32", hw))


@pytest.mark.parametrize("shape", [(3, 60), (2, 2048), (3, 59), (2, 307), (2, 512, 3)])
@pytest.mark.parametrize("chip", BIG_CHIPS)
def test_a_window_and_a_gain_broadcast(shape, chip):
    @tc.operator
    def spectrum(x, window, gain):
        return np.fft.fft(x * window, axis=1) * gain

    units = (1,) * (len(shape) - 2)
    shapes = [shape, (shape[1], *units), (shape[0], 1, *units)]
    assert_right(tc.tile(spectrum, shapes, "float32", tc.hardware(chip, ub_bytes=32768)))
