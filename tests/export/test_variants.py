"""Wherever a variant's guards hold, its facts are those that the engine makes."""

import random

import attrs
import numpy as np
import pytest

import tilecore as tc
from tilecore.engine.tiling import origin_of
from tilecore.export.samples import sample_of
from tilecore.export.tiler import tiler_for
from tilecore.export.variants.free import free_attributes
from tilecore.export.variants.search import Variants
from tilecore.export.variants.variables import Values
from tilecore.plugin import Strategy, at_launch, hookimpl
from tilecore.strategies.elementwise import Elementwise
from tilecore.values import expr
from tilecore.values.frozen import FrozenMap
from tilecore.values.watched import Guards, term_of


@at_launch
def squares(count: int) -> list[int]:
    return [each * each for each in range(count)]


USES = [
    lambda n: 3 * n + 1 - n // 2,
    lambda n: n > 4,
    lambda n: not n,
    lambda n: 12 % (n + 1),
    lambda n: len(range(n)),
    lambda n: "abcdefghij"[n],
    lambda n: {7: 1}.get(n, 0),
    lambda n: f"{n}" == "7",
    lambda n: int(np.float32(n) / 2),
    lambda n: max(n, 3) + n.bit_length(),
    lambda n: squares(n),
    lambda n: sum(squares(n)),
    lambda n: 9 in squares(n),
    lambda n: squares(n) == [0, 1],
    lambda n: squares(n + 1)[-1],
    lambda n: len(squares(n)[2:]) if n + 1 != 6 else -1,
]


@pytest.mark.parametrize("use", USES)
def test_a_term_is_right_wherever_its_guards_hold(use):
    n = expr.variable("n")
    for example in range(9):
        guards = Guards()
        with guards.switched(True):
            term = term_of(use(guards.watch(n, example)))
        for other in range(9):
            if all(expr.evaluate(x, {n: other}) == value for x, value in guards.values.items()):
                assert expr.evaluate(term, {n: other}) == term_of(use(other))
            else:
                assert other != example


def explored(engine, op, inputs, **given):
    call = sample_of(engine, engine.tile(op, inputs, **given), given).call
    variants = Variants(engine, free_attributes(engine, [call]))
    variants.explore([call])
    return call, variants


@tc.operator
def quantised(a, b, gamma):
    total = a + b
    y = total / np.sqrt((total * total).mean(-1, keepdims=True)) * gamma
    step = np.abs(y).max(-1) / 127
    return np.rint(y / step[..., None]).astype(np.int8), total, step


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("reduce_sum", [(8, 64)]),
        ("layer_norm", [(8, 64), (64,)]),
        (quantised, [(8, 64), (8, 64), (64,)]),
        (tc.operator(lambda x, w: (x * w).sum(1) + 1), [(8, 30, 64), (64,)]),
    ],
)
def test_few_variants_have_the_facts_of_all_ranks_and_axes(op, inputs):
    engine, rng = tc.Engine(), random.Random(0)
    call, variants = explored(engine, op, inputs)
    assert len([*variants]) < 40
    for rank in range(2, variants.most_rank + 1):
        shapes = tuple((2,) * (rank if len(x) > 1 else 1) for x in inputs)
        values = {name: rng.randrange(-rank, rank) for name in variants.free.lists}
        other = call.with_shapes(shapes, attrs=FrozenMap(call.attrs | values))
        match, variant = origin_of(other.tile(engine)).match, variants.find(other)
        (turn,) = (each for each in variant.turns if each.strategy is match.strategy)
        with variant.guards.switched(True):
            term = term_of(turn.facts.folded)
        assert Values(variants.free.as_requested(other), variants.free)[term] == match.facts.folded


def test_a_fused_norm_and_quantisation_stays_short():
    engine = tc.Engine()
    tiling = engine.tile(quantised, [(8192, 8192), (8192, 8192), (8192,)])
    tiler = tiler_for(engine, [sample_of(engine, tiling, {})])
    assert not tiler.notes and tiler.files["quantised_tiling.cpp"].count("\n") < 2000


class Choosy(Elementwise):
    name = "choosy"
    priority = 1000

    def match(self, graph, hw, config):
        if graph.inputs[0].rank == 11 or hw.ub_bytes < 100_000 or config.max_cores == 3:
            return Strategy.plan(self, None, None, hw, config)  # declines
        return super().match(graph, hw, config)


class Plugin:
    @hookimpl
    def tilecore_strategies(self):
        return [Choosy()]


def test_what_a_plugins_match_reads_becomes_a_guard():
    engine = tc.Engine([Plugin()])
    call, variants = explored(engine, "exp", [(64, 64)])
    for rank in range(33):
        other = call.with_shapes(((2,) * rank,))
        assert (variants.find(other).turns[0].strategy.name == "choosy") == (rank != 11)
    assert variants.find(attrs.evolve(call, hw=tc.hardware(ub_bytes=100_000)))
    assert not variants.find(attrs.evolve(call, hw=tc.hardware(ub_bytes=99_968)))
    assert not variants.find(attrs.evolve(call, config=FrozenMap(max_cores=3)))


def test_a_function_that_cannot_take_watched_values_is_traced_for_each_rank():
    op = tc.operator(lambda x: x * {int: 2}[type(x.ndim)])
    call, variants = explored(tc.Engine(), op, [(64, 64)])
    assert variants.find(call.with_shapes(((5, 9, 2),))).form
    assert not variants.find(call.with_shapes(((2,) * 20,)))


@pytest.mark.parametrize(
    ("op", "inputs", "values"),
    [
        ("broadcast_to", [(1, 8)], {"shape": (4, 8)}),
        (tc.operator(lambda x, scale: x * scale[:, None]), [(9, 9), (9,)], {}),
    ],
)
def test_these_need_no_table(op, inputs, values):
    engine = tc.Engine()
    sample = sample_of(engine, engine.tile(op, inputs, attrs=values), {})
    assert tiler_for(engine, [sample]).tabled == 0
