"""The built-in strategies' kernels as Ascend C: on the emulator, against the Python kernels."""

import importlib

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.export.kernels import Bench, emulated, generated, plan_of
from tests.support import ROOT, needs_compiler
from tilecore import plugin as tp
from tilecore.cost.estimate import estimate_of
from tilecore.cost.model import Model
from tilecore.device.dry import record
from tilecore.engine.samples import sample_inputs
from tilecore.engine.tiling import launch_of
from tilecore.export.kernel.generate import NotStaged

A2, A5 = "ascend910b", "ascend950pr_9579"
FEW = {"max_cores": 2}
WINDOW = {"kernel_shape": (3, 3), "pads": (1, 1, 1, 1)}
# Each has several calls that one kernel must serve.
FAMILIES = {
    "elementwise": ("add", A5, {}, [[(n,)] * 2 for n in (400_000, 70_001, 5)]),
    "reduction": (
        "reduce_sum",
        A5,
        {"attrs": {"axes": 1}, "strategy": "reduction.base"},
        [[(70, 900)], [(3, 90_000)]],
    ),
    "gather": (
        "gather",
        A2,
        {"dtype": ["float16", "int32"], "strategy": "gather.rows"},
        [[(90, 300), (900,)], [(7, 33), (5,)]],
    ),
    "window": ("max_pool2d", A2, {"attrs": WINDOW}, [[(1, 3, 20, 30)], [(2, 2, 9, 70)]]),
    "stencil": ("edge", A2, {}, [[(40, 70)], [(9, 3000)]]),
    "cube": ("gemm", A2, {}, [[(300, 700), (700, 200), (200,)], [(40, 33), (33, 50), (50,)]]),
}


def tiled(family, calls=None):
    op, hw, options, usual = FAMILIES[family]
    options = {"dtype": "float16", "hw": hw, "config": FEW, **options}
    return [tc.tile(op, shapes, **options) for shapes in calls or usual]


def run(kernel, t, reference=None, **more):
    """The emulator's log, once the outputs and the strict audit are found right."""
    inputs = sample_inputs(t, np.random.default_rng(0))
    outputs, log, report = emulated(kernel, t, dict(zip(launch_of(t).tensors, inputs)), **more)
    assert report.faults == ()
    wanted = np.ravel(tc.run(reference or t, *inputs))
    np.testing.assert_allclose(outputs[0], wanted, rtol=2e-3, atol=2e-3 * np.abs(wanted).mean())
    return log


@needs_compiler
@pytest.mark.parametrize("family", FAMILIES)
def test_one_kernel_serves_several_records(family):
    tilings = tiled(family)
    kernel = generated(tilings[0])
    assert max(map(len, kernel.text.splitlines())) <= 120
    for t in tilings:
        assert kernel.serves(plan_of(t))
        # The estimate counts the calls of the tile functions without running them.
        logged, counted = estimate_of(Model(run(kernel, t)), 0), tc.estimate(t)
        assert logged.pipes.get("V", 0) == pytest.approx(
            counted.pipes.get("V", 0), rel=0.2, abs=0.1
        )


@needs_compiler
def test_the_910b_makes_gathers_offsets_without_createvecindex():
    # The vendor's CreateVecIndex writes to UB on pipe S there, and would race with V.
    t = tiled("stencil")[0]
    kinds = {each.step.kind for each in run(generated(t), t).replay(0)}
    assert "take" in kinds and "iota" not in kinds


@needs_compiler
def test_a_rowwise_kernel_serves_every_rank_and_order_of_axes():
    calls = {(3, 9000): -1, (60_001,): 0, (2, 900, 5): 1, (2, 3, 2, 3, 2, 5, 3, 7): (1, 3, 5, 7)}
    config = {"splits": 3, "max_cores": 6}
    tilings = [
        tc.tile("softmax", [x], "float16", A2, {"axis": y}, strategy="rowwise.split", config=config)
        for x, y in calls.items()
    ]
    kernel = generated(tilings[0])
    assert kernel.guards == () and [t.data.rank for t in tilings] == [2, 1, 3, 8]
    for t in tilings:
        run(kernel, t)


@needs_compiler
def test_a_long_sum_down_columns_keeps_its_bound():
    x = np.full((200000, 2), 0.1, "float32")
    t = tc.tile("reduce_sum", [x], attrs={"axes": 0}, config=FEW)
    (total,), _, report = emulated(generated(t), t, {"x": x})
    assert report.faults == ()
    np.testing.assert_allclose(total, x.sum(0, float), rtol=3e-6)


@needs_compiler
def test_a_plugin_gets_its_kernel_too(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "cumsum")
    engine = tc.Engine(plugins=[importlib.import_module("tilecore_cumsum")])
    t = engine.tile("cumsum", [(3, 70, 24)], "float32", A5, {"axis": 1})
    run(generated(t), t)


def test_a_top_k_gets_its_kernel():
    t = tc.tile(tc.operator(lambda x: np.sort(x)[:, :3]), [(2, 1500)], "float16", A2)
    assert t.strategy == "sort.select" and generated(t).serves(plan_of(t))


@needs_compiler
def test_loads_and_stores_overlap_the_arithmetic():
    t = tiled("elementwise")[0]
    found = estimate_of(Model(run(generated(t), t)), 0)
    assert found.time_us < 1.05 * tc.estimate(t).time_us
    assert found.time_us - found.launch_us < 1.1 * max(found.pipes.values())


@needs_compiler
@pytest.mark.parametrize(
    ("family", "shapes"), [("reduction", [(200, 4096)]), ("gather", [(9000, 300), (300,)])]
)
def test_the_estimate_of_a_kernel_is_its_tilings(family, shapes):
    t = tiled(family, [shapes])[0]
    found = estimate_of(Model(run(generated(tiled(family)[0]), t)), 0)
    assert found.time_us == pytest.approx(tc.estimate(t).time_us, rel=0.1)


def test_kernels_are_short():
    assert generated(tiled("elementwise")[0]).text.count("\n") < 150
    longest = tc.tile("softmax", [(3, 60_001)], "float16", A2, strategy="rowwise.split")
    assert generated(longest).text.count("\n") < 600


@needs_compiler
def test_a_constant_of_the_graph_is_read_from_the_record():
    @tc.operator
    def shifted(x, *, shift=0.25):
        return x + shift

    example, other = (tc.tile(shifted, [(99,)], "float32", A5, {"shift": x}) for x in (0.25, -7.5))
    kernel = generated(example, constants={0.25: "shift"})
    assert "0.25" not in kernel.text
    run(kernel, example, other, floats={"shift": -7.5})


def test_vector_work_beside_the_cube_is_refused():
    @tc.operator
    def squashed(a, b):
        return np.tanh(a @ b)

    with pytest.raises(NotStaged, match=r"\.py:\d+: .* this one needs both"):
        generated(tc.tile(squashed, [(64, 64)] * 2, "float16", A2))


@attrs.frozen
class Passes:
    count: int = tp.c_field("int32")
    copies: int = tp.c_field("int32")


def halves_kernel(core, r, facts):
    """More buffers than an event has ids. Each is filled in halves, and summed only then."""
    buffers = [core.alloc(f"x{n}", "ub", (16,), "float32", r.copies) for n in range(9)]
    total = core.alloc("total", "ub", (16,), "float32")
    for at in core.loop(0, r.count):
        core.fill(total, 0)
        for each in buffers:
            core.load(each[:8], "x", 16 * at)
            core.map(np.add, total[:8], total[:8], each[:8])
            if at == 0:  # what V has read is not written over, so the buffer must not turn
                core.load(each[8:], "x", 8)
                core.map(np.add, total, total, each)
        core.store("y", 16 * at, total)


@needs_compiler
@pytest.mark.parametrize(("count", "copies"), [(0, 2), (5, 1), (5, 2), (7, 3)])
def test_buffers_turn_where_the_audit_says(count, copies):
    tensors = dict.fromkeys("xy", (16 * 7, "float32"))
    bench, x = Bench(halves_kernel, Passes(count=1, copies=2), **tensors), np.arange(16.0 * 7)
    passes = Passes(count=count, copies=copies)
    (found,), log, report = bench.emulated(passes, {"x": x.astype("float32")})
    assert not [fault for fault in report.faults if fault.rule != "coverage"]
    wanted = 9 * x.reshape(7, 2, 8) * [[1], [0]]
    wanted[0] += 9 * x[:16].reshape(2, 8)
    assert found[: 16 * count].tolist() == wanted.ravel()[: 16 * count].tolist()

    def loads(of):
        return [each.step for each in of.replay(0) if each.step.pipe == "MTE2" and each.step.writes]

    turns = dict.fromkeys(range(9), -1 if copies > 1 else 0)
    pairs = zip(loads(record(bench.launch(passes), batched=False)), loads(log), strict=True)
    for said, done in pairs:
        number = int(said.writes[0].buffer[1:])
        turns[number] += said.turns
        assert done.writes[0].start // 16 == turns[number] % copies
