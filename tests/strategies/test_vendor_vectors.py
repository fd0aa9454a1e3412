import pytest

import tilecore as tc
from tests.support import assert_matches, vectors


@pytest.mark.parametrize("name", ["elementwise", "broadcast"])
def test_every_record_equals_the_vendors(name):
    for number, case in enumerate(vectors(name)):
        tiling = assert_matches(case)
        if number % 10 == 0:
            assert tc.audit(tiling).ok, case
