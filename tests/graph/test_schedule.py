import numpy as np
import pytest

import tilecore as tc
from tilecore.engine.default import default_engine
from tilecore.plugin import Switches, schedule


def graph_of(op, count, dtype="float32"):
    return default_engine()._pose(op, [(8,)] * count, dtype, None).graph


@pytest.mark.parametrize(
    ("mul_add", "early_stores", "in_place", "in_ub", "with_registers"),
    [
        (False, False, False, 5, 5),
        (True, False, False, 5, 5),
        (False, True, False, 5, 4),
        (True, True, False, 4, 3),
        (False, False, True, 4, 4),
        (False, True, True, 4, 3),
    ],
)
def test_adam_reaches_the_known_minima(mul_add, early_stores, in_place, in_ub, with_registers):
    graph = graph_of("adam_apply_one_assign", 10)
    switches = Switches(mul_add, early_stores, in_place)
    registers = dict.fromkeys(graph.inputs[4:], "float32")
    plain = schedule(graph.outputs, switches=switches)
    held = schedule(graph.outputs, switches=switches, held=registers)
    assert (len(plain.buffers), len(held.buffers)) == (in_ub, with_registers)
    assert plain.exact and held.exact
    assert plain.logical == 5


def test_exact_identities_are_dropped():
    graph = graph_of(tc.operator(lambda x: np.exp(x * 1) / 1), 1)
    assert [step.op.name for step in schedule(graph.outputs).instructions if step.op] == ["exp"]


def test_widening_is_budgeted_unless_compute_is_native():
    graph = graph_of("sinh", 1, "float16")
    assert schedule(graph.outputs).widest == 4
    assert schedule(graph.outputs, compute="native").widest == 2


def test_expanding_a_broadcast_takes_room_for_its_source():
    graph = graph_of("add", 2)
    assert len(schedule(graph.outputs).buffers) == 2
    assert len(schedule(graph.outputs, expand=graph.inputs).buffers) == 3


def test_a_large_graph_is_ordered_greedily_says_so_and_still_runs():
    @tc.operator
    def tangle(a, b):
        rng = np.random.default_rng(0)
        values = [a, b]
        for _ in range(150):
            left, right = rng.choice(len(values), 2)
            values.append(np.maximum(values[left], values[right]) * 0.75)
        return sum(values[100:])

    assert not schedule(graph_of(tangle, 2).outputs).exact
    assert tc.check(tc.tile(tangle, [(5, 40), (40,)])).ok
