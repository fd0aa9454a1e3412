"""Every row of the table of maps and casts, on the emulator, within `check`'s bounds."""

import itertools

import numpy as np
import pytest

import tilecore as tc
from tests.export.tiles_support import (
    CHIPS,
    Trial,
    chip,
    random_memory,
    region,
    results,
    seen,
    snippets,
    tile,
)
from tests.support import needs_compiler
from tilecore.graph.maps import CAST, MAPS, MUL_ADD, WHERE
from tilecore.graph.primitive import Primitive
from tilecore.graph.reference import MAP_ROUNDINGS
from tilecore.kernel.instructions.maps import ROWS
from tilecore.kernel.instructions.recipes import Operand, map_recipe
from tilecore.operators.special import erf, quotient
from tilecore.values.dtypes import DTYPES, is_inexact, numpy_dtype
from tilecore.values.errors import Decline

F16, BF16, F32, I32 = "float16", "bfloat16", "float32", "int32"
COUNT = 2000
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-6, -1e-12, 80, -80, np.inf, -np.inf, np.nan]
EXTREME = [0, 1, -1, 2, -2, 7, 31, 32, 33, 2**24 + 1, 2**30, 2**31 - 1, -(2**31), 1 - 2**31]
LEAKY = Primitive(
    "leaky", lambda x: np.maximum(x, x / 4), ascendc="Muls(y, a, 0.25f, n); Max(y, y, a, n)"
)
ARITY = {WHERE: 3, MUL_ADD: 3, quotient: 2}
PRIMITIVES = (*MAPS.values(), MUL_ADD, erf, quotient, LEAKY)


def signature(op, dtype):
    """The dtypes of the result and the sources, if the tracer gives `op` this dtype."""
    if op.takes != "any" and dtype != {"float": F32, "bool": "bool"}[op.takes]:
        return None
    sources = [dtype] * ARITY.get(op, getattr(op.reference, "nin", 1))
    if isinstance(op.reference, np.ufunc):
        taken = numpy_dtype(dtype).char * len(sources)
        if not any(each.startswith(taken) for each in op.reference.types):
            return None
    elif (op in (MUL_ADD, quotient) and dtype == "bool") or (op is LEAKY and dtype != F32):
        return None
    result = op.dtype(*sources) if op.dtype else dtype
    return result, *(["bool", *sources[1:]] if op is WHERE else sources)


def recipe(op, dtypes, hw=CHIPS[0]):
    return map_recipe(chip(hw), op, dtypes[0], tuple(map(Operand, dtypes[1:])))


def call(op, dtypes):
    tiles = [tile(number, dtype, 1) for number, dtype in enumerate(dtypes)]
    return lambda calls: calls.map(
        op, *tiles[:3], *tiles[:1] * (len(tiles) > 3) if op is MUL_ADD else tiles[3:]
    )


STEPS = {
    f"{op.name}-{dtype}": (op, dtypes)
    for op, dtype in itertools.product(PRIMITIVES, (F32, I32, "bool"))
    if (dtypes := signature(op, dtype))
}
LACKING = {"reciprocal-int32"}
CASTS = [(F32, F16), (F32, I32), (F32, "int8"), (F32, "bool"), (BF16, F16), (BF16, "uint8")]
CASTS += [(I32, BF16), (I32, "int8"), (I32, "int16"), ("int64", F32), ("int8", I32), ("bool", BF16)]
STEPS |= {f"{a}-to-{b}": (CAST, (b, a)) for a, b in CASTS}
STEPS |= {
    "maximum-int8": (MAPS[np.maximum], ("int8",) * 3),
    "less-float16": (MAPS[np.less], ("bool", F16, F16)),
}
# One step for each row and dtype.
BUILT = {
    (found.row, found.dtype, found.target, name if op is CAST else ""): name
    for name, (op, dtypes) in STEPS.items()
    if name not in LACKING and (found := recipe(op, dtypes))
}
PROGRAM = snippets({name: call(*STEPS[name]) for name in BUILT.values()})
WIDE = {
    "add": (MAPS[np.add], ("int64",) * 3),
    "subtract": (MAPS[np.subtract], ("int8",) * 3),
    "fp8": (CAST, ("float8_e4m3fn", F32)),
}
WIDE_PROGRAM = snippets({name: call(*step) for name, step in WIDE.items()}, ["ascend950"])


def operands(rng, op, dtypes):
    """Every pair of special values, then random ones of many sizes."""
    found = []
    for position, dtype in enumerate(dtypes[1:]):
        if dtype == "bool":
            found.append(rng.random(COUNT) < 0.5)
            continue
        listed = SPECIAL if is_inexact(dtype) else EXTREME
        paired = np.repeat(listed, len(listed)) if position else np.tile(listed, len(listed))
        values = rng.standard_normal(COUNT) * 10 ** rng.uniform(-4, 2, COUNT)
        if not is_inexact(dtype):
            values = rng.integers(-(2**31), 2**31, COUNT) >> rng.integers(0, 31, COUNT)
        values[: len(paired)] = paired
        if position and not is_inexact(dtype) and op.name in ("power", "left_shift", "right_shift"):
            values = np.abs(values) % 40
        if op is CAST and is_inexact(dtype) and not is_inexact(dtypes[0]):
            values = np.clip(np.nan_to_num(values), -127 * (dtypes[0] != "uint8"), 127)
        found.append(values.astype(numpy_dtype(dtype)))
    return found


def assert_as_numpy(program, name, op, dtypes, hw):
    sources = operands(np.random.default_rng(0), op, dtypes)
    regions = [region(number, dtype, 0, (COUNT,), (1,)) for number, dtype in enumerate(dtypes)]
    memory = random_memory(None, [], None)
    for where, values in zip([*regions[1:], regions[0]], sources * (1 + (op is MUL_ADD))):
        if where is not regions[0] or op is MUL_ADD:
            seen(memory, where)[...] = sources[-1] if where is regions[0] else values
    scratch = recipe(op, dtypes, hw).least_scratch(regular=True)
    (found,) = results(program, name, hw, [Trial(regions, memory, scratch)])
    wide = [x.astype(np.float64) if is_inexact(x.dtype.name) else x for x in sources]
    wanted = np.asarray(op.reference(*wide, **({"to": dtypes[0]} if op is CAST else {})))
    if not is_inexact(dtypes[0]):
        np.testing.assert_array_equal(found, wanted.astype(found.dtype))
        return
    size = np.abs(wanted)
    if op.name in ("mul_add", "logaddexp"):  # these cancel, in numpy too
        size = np.fmax(size, np.abs(wide[0] * wide[1]) if op is MUL_ADD else 1)
    spec = DTYPES[dtypes[0]]
    bound = (1.001 if op is CAST else MAP_ROUNDINGS) * 2.0**-spec.precision * size
    bound += max(spec.smallest, 2.0**-126)
    rounded, found = wanted.astype(found.dtype).astype(np.float64), found.astype(np.float64)
    right = (np.abs(found - wanted) <= bound) & np.isfinite(wanted)
    right |= (found == rounded) | (np.isnan(found) & np.isnan(rounded))
    assert [(*(x[at] for x in wide), found[at], wanted[at]) for at in np.flatnonzero(~right)] == []


@needs_compiler
@pytest.mark.parametrize("name", BUILT.values())
def test_a_row_computes_what_numpy_does(name):
    """The 950 has the same rows, and a second build is slow."""
    with np.errstate(all="ignore"):
        assert_as_numpy(PROGRAM, name, *STEPS[name], "ascend910b")


@needs_compiler
@pytest.mark.parametrize("name", WIDE)
def test_only_the_950_has_wide_arithmetic(name):
    with np.errstate(all="ignore"):
        assert_as_numpy(WIDE_PROGRAM, name, *WIDE[name], "ascend950")
    with pytest.raises(Decline, match="no instruction"):
        recipe(*WIDE[name], "ascend910b")


def test_every_map_has_a_row_or_a_reason():
    assert set(ROWS) <= {op.name for op in PRIMITIVES}
    for name in LACKING:
        with pytest.raises(Decline, match="no instruction computes reciprocal in int32"):
            recipe(*STEPS[name])


def test_a_primitive_without_calls_says_what_it_lacks():
    bare = Primitive("add", np.subtract)
    report = tc.audit(tc.tile(tc.operator(lambda x: bare(x, x), name="f"), [(64,)]), strict=True)
    assert "the primitive 'add' has no Ascend C: give it `ascendc`" in report.faults[0].message
