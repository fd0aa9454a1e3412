"""What the probes infer must hold for calls that they never tried."""

import pytest

import tilecore as tc
from tilecore.export.freedom import freedom_of
from tilecore.export.planners import Planners
from tilecore.export.probing import Prober
from tilecore.export.samples import sample_of
from tilecore.export.survey import Survey
from tilecore.export.tiler import tiler_for
from tilecore.export.translate.unit import Unit


@tc.operator
def weighted(x, w, scale):
    return (x * w).sum(1) / scale


@pytest.mark.parametrize(
    ("op", "case", "others"),
    [
        # It refuses scalars, but not other inputs of one element.
        ("add_rms_norm", [(8, 64), (8, 64), (64,)], [[(1,)] * 3, [(1,), (), (1,)], [()] * 3]),
        # Here facts follow from several ranks at once, which a few probes fit by chance.
        (
            weighted,
            [(8, 30, 7), (30, 1), (7,)],
            [
                [(2,) * a, (2,) * b, (2,) * c]
                for a in (2, 5, 8)
                for b in (1, a)
                for c in (1, a - 1, a)
            ],
        ),
    ],
)
def test_a_key_has_the_facts_of_every_call_with_that_key(op, case, others):
    engine = tc.Engine()
    sample = sample_of(engine, engine.tile(op, case), {})
    freedom = freedom_of(engine, sample.call)
    survey = Survey(engine, [sample], freedom, Planners(Unit()))
    (form,) = survey.forms
    table = {survey.key_of(probe): survey.result_of(probe) for probe in survey.exported(form)}
    prober = Prober(engine, freedom, [sample.tiling.tiling_key])
    probes = [prober.of_call(sample.call.with_shapes(tuple(x)), form.attrs) for x in others]
    known = [probe for probe in probes if survey.key_of(probe) in table]
    assert len(known) > len(others) // 2
    assert [table[survey.key_of(probe)] for probe in known] == list(map(survey.result_of, known))


@pytest.mark.parametrize(
    ("op", "inputs", "values", "tabled"),
    [
        ("broadcast_to", [(1, 8)], {"shape": (4, 8)}, 0),
        (tc.operator(lambda x, scale: x * scale[:, None]), [(9, 9), (9,)], {}, 1),
    ],
)
def test_which_cases_need_a_table(op, inputs, values, tabled):
    engine = tc.Engine()
    sample = sample_of(engine, engine.tile(op, inputs, attrs=values), {})
    assert tiler_for(engine, [sample]).tabled == tabled
