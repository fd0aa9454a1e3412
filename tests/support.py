"""What many test files share."""

import json
from pathlib import Path

import attrs
import pytest

import tilecore as tc
from tilecore.emulator.compiler import compiler
from tilecore.plugin import Plan, Strategy, c_field

ROOT = Path(__file__).parents[1]
VECTORS = ROOT / "tests" / "data" / "vectors"
# One of each kind of core and DMA.
CHIPS = ["ascend950", "ascend910b", "ascend910", "ascend310p", "ascend310b"]
A2, A5 = BIG_CHIPS = ("ascend910b", "ascend950")
needs_compiler = pytest.mark.skipif(compiler() is None, reason="there is no C++ compiler")


def vectors(name):
    return [json.loads(line) for line in (VECTORS / f"{name}.jsonl").read_text().splitlines()]


def tile_case(case):
    keys = ("op", "inputs", "dtype", "hw", "attrs", "config", "strategy")
    return tc.tile(**{key: case[key] for key in keys if key in case})


def assert_matches(case):
    """The case's tiling, which has every value that the case expects."""
    tiling = tile_case(case)
    result, expect = tiling.to_dict(), dict(case["expect"])
    data = expect.pop("data", {})
    assert {key: result[key] for key in expect} == expect, case
    assert {key: result["data"][key] for key in data} == data, case
    return tiling


def assert_right(tiling, inputs=None):
    """It passes `check`, which audits too, and its record survives packing."""
    report = tc.check(tiling, inputs)
    assert report.ok, (tiling, report.faults)
    assert tiling.with_data(tiling.pack()) == tiling


def edited(tiling, **changes):
    """The tiling with other launch values or record fields."""
    stored = tiling.to_dict()
    for key, value in changes.items():
        (stored["data"] if key in stored["data"] else stored)[key] = value
    return tc.Tiling.from_dict(stored)


def within(part, whole):
    """A later release may add keys."""
    if isinstance(part, dict):
        return all(key in whole and within(value, whole[key]) for key, value in part.items())
    return part == whole


def rules(report):
    return {fault.rule for fault in report.faults}


def as_strategy(kernel, blocks=1, cube=False, **launch):
    """A strategy that runs this kernel whatever the graph, for kernels that break a rule."""

    class Fixed(Strategy):
        name, record, uses_cube = "fixed", Nothing, cube

        def plan(self, shapes, facts, hw, config):
            return Plan(Nothing(unused=0), blocks, **launch)

        def kernel(self, core, r, facts):
            return kernel(core)

    return Fixed()


@attrs.frozen
class Nothing:
    unused: int = c_field("int32")
