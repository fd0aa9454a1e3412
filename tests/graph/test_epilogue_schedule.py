import numpy as np

import tilecore as tc
from tilecore.plugin import Spec, Switches, schedule


def epilogue(**options):
    root_of_sum = tc.operator(lambda x: np.sqrt(x.sum()))
    graph, _ = root_of_sum.trace([Spec((8,), "float16")], {})
    return schedule(graph.outputs, loaded_as={graph.anchors[0]: "float32"}, **options)


def test_a_leaf_can_be_loaded_wider_than_its_dtype():
    steps = [(step.kind, step.slot.dtype) for step in epilogue().instructions]
    assert steps == [
        ("load", "float32"),
        ("map", "float32"),
        ("map", "float16"),
        ("store", "float16"),
    ]


def test_narrowing_in_place_saves_a_buffer():
    assert len(epilogue().buffers) == 2
    assert len(epilogue(switches=Switches(narrow_in_place=True)).buffers) == 1
