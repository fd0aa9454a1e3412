"""Host repos that embed tilecore side by side, in one process."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilecore as tc

HOSTS = 4


def host_engine(number, folder):
    """Every host has an operator `own` and a chip `board`, and they all differ."""

    @tc.operator(name="own")
    def own(x):
        return x.sum(-1) if number % 2 else x * (number + 2)

    config = folder / f"host{number}.toml"
    family = "reduction" if number % 2 else "elementwise"
    config.write_text(f'[[entry]]\nop = "own"\n{family} = {{max_cores = {number + 2}}}\n')
    board = tc.hardware("ascend950", name="board", ub_bytes=65536 * (number + 1))
    return tc.Engine([own, board], config_file=config, installed=False)


def work(engine):
    tilings = [engine.tile("own", [(rows, 300)], hw="board") for rows in range(200, 260)]
    assert engine.check(tilings[0]).ok
    return tilings


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_threads_with_their_own_engines_or_a_shared_one_agree(tmp_path, eager_switching):
    start, shared = threading.Barrier(HOSTS, timeout=60), host_engine(HOSTS, tmp_path)

    def host(number):
        start.wait()
        return work(host_engine(number, tmp_path)), work(shared)

    with ThreadPoolExecutor(HOSTS) as pool:
        results = list(pool.map(host, range(HOSTS)))
    for number, (own, common) in enumerate(results):
        assert own == work(host_engine(number, tmp_path))
        assert (own[0].config["max_cores"], own[0].hw.ub_bytes) == (
            number + 2,
            65536 * (number + 1),
        )
        assert common == work(host_engine(HOSTS, tmp_path))
    with pytest.raises(tc.TilecoreError, match="unknown operator"):
        tc.tile("own", [(8,)])
