"""Each kind of fault from the field is found within the default budget, and shrunk."""

import pytest

import tilecore as tc
from tests.sweep.faulty import Columns, Flat, LastAxes, Rows, Stencil
from tilecore.plugin import product
from tilecore.sweep import sweep

# The rules that may report it, and the most elements that the shrunk case may have.
FAULTS = [
    (Flat, "budget checked before the tile grew", {"capacity"}, 2**21),
    (Flat, "float32 copies not budgeted", {"capacity"}, 2**21),
    (Flat, "double buffering forgotten", {"capacity"}, 2**21),
    (Rows, "tile factor of zero", {"record"}, 2**16),
    (Rows, "resident goes negative", {"capacity"}, 2**16),
    (Flat, "tail as a remainder", {"coverage"}, 32),
    (Flat, "last core loops as often", {"bounds"}, 2**21),
    (Rows, "tail written at full size", {"bounds", "undefined"}, 1),
    (Flat, "empty", {"launch"}, 0),
    (Columns, "workspace for 64 cores", {"workspace"}, 65),
    (Flat, "offset passes 2^31", {"bounds"}, 2**31 + 2**20),
    (Flat, "count wraps", {"coverage"}, 2**32 + 2**20),
    (Flat, "structs differ", {"crash"}, 1),
    (Columns, "barrier without the launch mode", {"launch"}, 1),
    (Columns, "barrier forgotten", {"race"}, 2),
    (Flat, "blocks too large", {"idle"}, 2**15),
    (Columns, "order-dependent sums", {"order"}, 64),
    (Rows, "DMA field overflows", {"dma"}, 4096 * 2),
    (Rows, "unaligned rows", {"alignment"}, 4),
    (Rows, "sums kept in float16", {"numeric"}, 32),
    (LastAxes, "unsorted axes", {"bounds", "coverage"}, 2),
    (Stencil, "partial stencil tile", {"numeric"}, 257),
]


def swept(toy, bug, **options):
    engine = tc.Engine([toy(bug)], installed=False)
    idle = bug == "blocks too large"
    hw = "ascend910b" if bug == "unaligned rows" else None  # the 950's loads allow them
    return sweep(toy.op, engine=engine, strategy="toy", hw=hw, idle_cores=idle, **options)


@pytest.mark.parametrize(("toy", "bug", "rules", "most"), FAULTS, ids=[row[1] for row in FAULTS])
def test_it_is_found_and_shrunk(toy, bug, rules, most):
    (finding,) = swept(toy, bug).findings
    assert finding.failures[0].rule in rules
    assert product(finding.trial.inputs[0]) <= most


@pytest.mark.parametrize("toy", [Flat, Rows, Columns, LastAxes, Stencil])
def test_without_its_fault_a_toy_passes(toy):
    result = swept(toy, None, budget=30)
    assert result.ok, result.findings[0].to_dict()
    assert result.counts["checked"] > 10
