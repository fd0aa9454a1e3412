import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import tilecore as tc
from tests.support import ROOT
from tilecore.plugin import InputError, Primitive, Strategy, product
from tilecore.sweep import sweep
from tilecore.sweep.hunt import trials_for

ENGINE = tc.Engine(installed=False)


def trials(op, count=150, **options):
    return list(islice(trials_for(ENGINE, op, **options)[1], count))


def test_a_seed_repeats():
    assert trials("add", 30, seed=3) == trials("add", 30, seed=3) != trials("add", 30, seed=4)


def test_it_reaches_the_shapes_where_tilers_break():
    found = trials("add", 200, hw="all")
    sizes = [max(map(product, each.inputs)) for each in found]
    assert {0, 1} <= set(sizes)
    assert any(2**31 <= size < 2**32 for size in sizes) and any(size >= 2**32 for size in sizes)
    assert max(len(each.inputs[0]) for each in found) >= 8
    assert sum(a != b for a, b in (each.inputs for each in found)) > 40
    assert {each.hw for each in found} == {hw.name for hw in ENGINE._registry.chips.all}
    assert any(each.config for each in found) and any(each.hw_set for each in found)


def test_related_sizes_attributes_and_optional_inputs_all_vary():
    found = trials("conv2d", vary=False)
    assert len({each.inputs[0][1] for each in found}) > 15
    assert len({each.attrs.get("group") for each in found}) >= 3
    assert len({each.attrs.get("pads") for each in found}) > 10
    assert {each.inputs[2] is None for each in found} == {True, False}
    assert not any(each.config or each.hw_set or each.strategy for each in found)


def test_text_attributes_are_learnt_from_the_operator():
    assert {each.attrs.get("approximate") for each in trials("gelu", 30)} == {None, "tanh"}


def test_what_is_given_holds_in_every_case():
    given = {"dtype": "float16", "attrs": {"axes": [0]}, "config": {"max_cores": 4}}
    for each in trials("reduce_sum", 40, hw_set={"ub_bytes": 65536}, **given):
        assert (each.dtype, each.attrs["axes"]) == ("float16", (0,))
        assert (each.config["max_cores"], each.hw_set["ub_bytes"]) == (4, 65536)


def test_sizes_that_differ_by_one_move_together():
    def shape(values, edges):
        if len(values) != 1 or edges != (values[0] + 1,):
            raise InputError("there is one more edge than values")
        return values

    widths = Primitive("widths", lambda values, edges: values * np.diff(edges), shape)

    class Crashing(Strategy):
        name, record = "crashing", type(tc.tile("exp", [(1,)]).data)

        def plan(self, shapes, facts, hw, config):
            assert shapes.inputs[0][0] < 1000
            raise tc.plugin.Decline("it only crashes")

        def kernel(self, core, r, facts): ...

    op = tc.operator(name="area", example=[(40,), (41,)])(lambda a, b: widths(a, b))
    (finding,) = sweep(op, engine=tc.Engine([Crashing()], installed=False)).findings
    assert finding.trial.inputs == ((1000,), (1001,))
    assert finding.failures[0].rule == "crash"


def test_an_operator_without_an_example():
    result = sweep(tc.operator(lambda a, b: a * b + 1), budget=10)
    assert result.ok and result.counts["checked"]


@pytest.mark.parametrize(
    ("toy", "bug", "more"),
    [
        ("Flat", "tail as a remainder", "exp"),
        ("Rows", "sums kept in float16", "reduce_sum --seed 2"),
        ("Columns", "workspace for 64 cores", "reduce_sum --hw all"),
        ("Columns", "order-dependent sums", "reduce_sum"),
    ],
)
def test_the_printed_case_and_command_repeat_the_failure(cli, toy, bug, more):
    source = (ROOT / "tests" / "sweep" / "faulty.py").read_text()
    hook = f"@hookimpl\ndef tilecore_strategies():\n    return [{toy}({bug!r})]\n"
    Path("my toy.py").write_text(f"{source}\nfrom tilecore.plugin import hookimpl\n{hook}")
    done = cli(f"sweep {more} --strategy toy --plugin 'my toy.py'")
    assert done.status == 1
    told = dict(line.split(":", 1) for line in done.out.splitlines() if ": " in line)
    assert cli(told["repeat"].replace("tilecore", "", 1)).status == 1
    Path("case.jsonl").write_text(told["case"])
    assert cli("tile --cases case.jsonl --plugin 'my toy.py'").status == 0
    assert json.loads(told["case"])["strategy"] == "toy"


def test_json_and_bad_input(cli):
    (line,) = cli("sweep relu --budget 5 --json").lines
    assert line["ok"] and line["checked"] + line["audited"] + line["skipped"] == 5
    for bad in ("nope", "relu --hw nope", "relu --strategy matmul", "relu --set nope=1"):
        assert cli(f"sweep {bad}").status == 2
    assert "do not broadcast" in cli("sweep add --shape 3 --shape 4").err
