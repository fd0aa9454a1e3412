"""Random keys with index arrays, to read and to write: `run` gives what numpy gives.

To hunt, draw more: `TILECORE_DRAWS=8000 pytest tests/graph/test_indexing_against_numpy.py`.
"""

import os

import numpy as np
import pytest

from tests.graph.test_index_arrays import agreeing
from tests.support import CHIPS

DRAWS = int(os.environ.get("TILECORE_DRAWS", 400)) // 12
ARRAYS = ["i", "j", "i[:1]", "j[:, None]", "i // 2", "i[0, 0]", "j % 2", "[1, -1, 0]", "[[2], [0]]"]
OTHERS = [":", ":", "1", "-2", "1:", "::-1", ":2", "::2", "None"]
STEPS = [
    "return x[KEY]",
    "return (x * 2)[KEY] + 1",
    "return x.T.copy().T[KEY].sum(), x[KEY].max(-1 if x[KEY].ndim else None)",
    "x[KEY] = v; return x",
    "x[KEY] = 3; return x, x.sum(0)",
    "x[KEY] += v; return x",
    "y = -x; y[KEY] = v; y[KEY] *= 2; return y, x",
    "np.add.at(x, np.s_[KEY], v); return x",
    "y = np.ones_like(v, shape=x.shape); np.add.at(y, np.s_[KEY], v); return y",
    "np.minimum.at(x, np.s_[KEY], v); return x * 2",
]


def drawn(rng):
    """A function's source and its inputs. All axes have at least 3 elements."""
    while True:
        shape = rng.integers(3, 7, rng.integers(1, 5))
        parts = [*rng.choice(ARRAYS, rng.integers(1, 3)), *rng.choice(OTHERS, rng.integers(3))]
        key = ", ".join(rng.permutation(parts + ["..."] * (rng.random() < 0.3)))
        x = rng.integers(-9, 9, shape).astype(rng.choice(["float32", "float16", "int32"]))
        i, j = (rng.integers(-3, 3, s, rng.choice(["int32", "int64"])) for s in [(2, 3), 3])
        try:
            picked = eval(f"x[{key}]", {"x": x, "i": i, "j": j}).shape
        except IndexError:
            continue
        v = rng.integers(-9, 9, picked[rng.integers(2) :]).astype(x.dtype)
        return f"def drawn(x, i, j, v): {rng.choice(STEPS).replace('KEY', key)}", (x, i, j, v)


@pytest.mark.parametrize("seed", range(DRAWS))
def test_random_keys(seed):
    source, arrays = drawn(np.random.default_rng(seed))
    print(source, [(x.dtype.name, x.shape) for x in arrays])
    exec(source, scope := {"np": np})
    agreeing(scope["drawn"], *arrays, hw=CHIPS[seed % 2])
