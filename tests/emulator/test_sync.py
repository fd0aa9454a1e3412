"""The rule `sync` on Ascend C itself: queues, and a kernel's own ping-pong flags."""

import numpy as np
import pytest

from tests.emulator.support import Snippets
from tests.support import needs_compiler
from tilecore.cost.model import Model
from tilecore.sync.kernels import own_flags

pytestmark = needs_compiler
X = np.arange(64 * 20, dtype=np.float32)

QUEUES = """
TPipe pipe; TQue<TPosition::VECIN, 1> in; TQue<TPosition::VECOUT, 1> out;
pipe.InitBuffer(in, COPIES, 256); pipe.InitBuffer(out, COPIES, 256);
for (int i = 0; i < 20; ++i) {
  auto a = in.AllocTensor<float>();
  DataCopy(a, gm<float>(0)[i * 64], 64);
  in.EnQue(a); a = in.DeQue<float>();
  auto b = out.AllocTensor<float>();
  Add(b, a, a, 64);
  in.FreeTensor(a);
  out.EnQue(b); b = out.DeQue<float>();
  DataCopy(gm<float>(1)[i * 64], b, 64);
  out.FreeTensor(b);
}"""
PING_PONG = """
LocalTensor<float> both(TPosition::VECCALC, 0, 128);
SetFlag<HardEvent::MTE3_MTE2>(0); SetFlag<HardEvent::MTE3_MTE2>(1);
for (int i = 0; i < 20; ++i) {
  auto a = both[i % 2 * 64];
  WaitFlag<HardEvent::MTE3_MTE2>(i % 2);
  DataCopy(a, gm<float>(0)[i * 64], 64);
  SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0);
  Add(a, a, a, 64);
  SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0);
  DataCopy(gm<float>(1)[i * 64], a, 64);
  SetFlag<HardEvent::MTE3_MTE2>(i % 2);
}
WaitFlag<HardEvent::MTE3_MTE2>(0); WaitFlag<HardEvent::MTE3_MTE2>(1);"""
SOUND = {
    "barriers": PING_PONG.replace("Add(a,", "Adds(a, a, 0.f, 64); PipeBarrier<PIPE_V>(); Add(a,"),
    "one": QUEUES.replace("COPIES", "1"),
    "two": QUEUES.replace("COPIES", "2"),
    "own": PING_PONG,
}
FAULTY = {
    "the event MTE2_V": SOUND["two"].replace("in.EnQue(a); a = in.DeQue<float>();", ""),
    "the event MTE3_MTE2": PING_PONG.replace("both[i % 2 * 64]", "both[0]"),
    "waits for ever": PING_PONG.replace("SetFlag<HardEvent::MTE3_MTE2>(1);", ""),
    "never waited for": PING_PONG.replace("WaitFlag<HardEvent::MTE3_MTE2>(1);", ""),
}
IDS = """
TPipe pipe;
for (int i = 0; i < 2; ++i) gm<float>(1).SetValue(i, pipe.AllocEventID<HardEvent::M_MTE1>());
gm<float>(1).SetValue(2, pipe.AllocEventID<HardEvent::MTE1_M>());"""
KERNELS = Snippets(SOUND | FAULTY | {"ids": IDS})


def ran(name):
    return KERNELS.run(name, [X], [(X.size, "float32")])


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel(name):
    listing, verdict = own_flags(ran(name).log, strict=True)
    assert not verdict.hazards and "loop" in str(listing)


@pytest.mark.parametrize("words", FAULTY)
def test_a_planted_fault(words):
    faults = ran(words).report.faults
    assert any(
        f.rule == "sync" and words in f.message and ": core 0: " in f.message for f in faults
    )


def test_a_pipe_keeps_three_event_ids_of_the_cube_for_itself():
    assert list(ran("ids").outputs[0][:3]) == [3, 4, 0]


def test_two_copies_are_estimated_to_be_quicker_than_one():
    one, two = (Model(log := ran(name).log).time_us(log.launch.hw) for name in ("one", "two"))
    assert two < one
