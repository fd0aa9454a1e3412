"""Each test of the kit fails the strategy that breaks its part of the contract."""

from itertools import count

import attrs
import pytest

from tests.sweep.faulty import Columns, Flat
from tilecore.plugin import Decline, Settings, setting
from tilecore.testing import StrategyContract


class Restless(Flat):
    def plan(self, shapes, node, hw, config, calls=count()):  # noqa: B008
        plan = super().plan(shapes, node, hw, config)
        return attrs.evolve(plan, workspace_bytes=next(calls))


class Remembering(Flat):
    def plan(self, shapes, node, hw, config):
        self.latest = shapes
        return super().plan(shapes, node, hw, config)


class Silent(Flat):
    def match(self, graph, hw, config):
        if graph.anchors:
            raise Decline
        return super().match(graph, hw, config)


class Vague(Flat):
    def plan(self, shapes, node, hw, config):
        if hw.ub_bytes < 1024:
            raise Decline("too small")
        return super().plan(shapes, node, hw, config)


class Lossy(Flat):
    def plan(self, shapes, node, hw, config):
        plan = super().plan(shapes, node, hw, config)
        record = attrs.evolve(plan.data)
        object.__setattr__(record, "shape", list(record.shape))
        return attrs.evolve(plan, data=record)


@attrs.frozen
class Spare(Settings):
    spare: int | None = setting(None, "bytes of workspace", low=0)


class Unresolved(Flat):
    settings = Spare

    def plan(self, shapes, node, hw, config):
        plan = super().plan(shapes, node, hw, config)
        return attrs.evolve(plan, workspace_bytes=config.spare or 0)

    def resolved(self, plan, node, config):
        return {"spare": 8}


class Carrying(Flat):
    def kernel(self, core, r, node):
        super().kernel(core, r, node)
        scratch = core.alloc("scratch", "reg", (), node.dtype)
        for counted, _ in enumerate(core.loop(0, min(r.length, 4))):
            core.load(scratch, "x", counted)


class Misspelt(Flat):
    def candidates(self, shapes, node, hw, config):
        yield {"max_coers": 2}


def contract_for(toy, **more):
    values = {"strategy": "toy", "plugins": (toy,), "operators": (toy.op,), "budget": 8}
    return type("Contract", (StrategyContract,), values | {"hw": "ascend950"} | more)()


@pytest.mark.parametrize(
    ("toy", "test", "said"),
    [
        (Columns("barrier forgotten"), "keeps_the_rules_and_computes_the_right_values", "race"),
        (Restless(), "is_deterministic", "and then"),
        (Columns("order-dependent sums"), "is_deterministic", "in reverse"),
        (Restless(), "keeps_no_state_between_calls", "after other calls"),
        (Remembering(), "keeps_no_state_between_calls", "its own latest"),
        (Silent(), "gives_reasons_for_its_refusals", "no reason"),
        (Vague(), "gives_reasons_for_its_refusals", "without numbers"),
        (Lossy(), "records_survive_packing", "from its bytes"),
        (Unresolved(), "its_resolved_settings_give_the_same_tiling", "under its own"),
        (Misspelt(), "its_candidates_can_be_tuned", "did you mean 'max_cores'"),
        (Carrying(), "loops_run_the_same_without_data", "must not carry"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_the_kit_notices(toy, test, said):
    with pytest.raises(AssertionError, match=said):
        getattr(contract_for(toy), f"test_{test}")()


def test_a_strategy_that_serves_nothing_does_not_pass():
    contract = contract_for(Flat(), operators=("add",))
    with pytest.raises(AssertionError, match="tiles no case of add"):
        contract.test_records_survive_packing()
