"""Generated kernels on the emulator, behind a thin entry."""

import tempfile
from functools import cache
from pathlib import Path

import attrs
import numpy as np

import tilecore as tc
from tilecore.device.audit import audit
from tilecore.emulator.compiler import LENIENT, TRAPS, Unit, including, program
from tilecore.emulator.launch import DEVICE, Binary, emulate
from tilecore.emulator.steps import log_of
from tilecore.engine.tiling import launch_of, origin_of
from tilecore.export.cpp import device_identifier
from tilecore.export.kernel.generate import INCLUDES, NAMESPACE, kernel_text
from tilecore.kernel.launch import Launch, Tensor
from tilecore.plugin import Plan, Strategy, layout_of

_NAMES = {"name": "Kernel", "record_type": "Record"}


def plan_of(t):
    return Plan(t.data, t.block_dim, t.tiling_key, t.workspace_bytes, t.schedule_mode)


def generated(t, **more):
    match = origin_of(t).match
    given = match.strategy, match.facts, plan_of(t), match.hw, launch_of(t).tensors
    return kernel_text(*given, **_NAMES, **more)


def emulated(kernel, t, inputs, floats=None):
    """The outputs, flat, with the log and its strict audit. `floats` are fields to add."""
    match = origin_of(t).match
    layout = match.strategy.layout(match.facts, t.tiling_key)
    return _run(kernel, launch_of(t), layout, t.data, inputs, floats or {})


class Bench:
    """A kernel with no strategy around it. Each tensor is given by its size and dtype."""

    def __init__(self, kernel, example, hw="ascend910b", **tensors):
        members = {"name": "bench", "record": type(example), "kernel": staticmethod(kernel)}
        self._function, self._hw = kernel, tc.hardware(hw)
        self._tensors = {
            name: Tensor(name, *spec, "output" if name == "y" else "input")
            for name, spec in tensors.items()
        }
        strategy = type("Bench", (Strategy,), members)()
        given = strategy, None, Plan(example, 1), self._hw, self._tensors
        self.kernel = kernel_text(*given, **_NAMES)

    def launch(self, record, block_dim=1, **more):
        def kernel(core):
            return self._function(core, record, None)

        return Launch(kernel, self._hw, self._tensors, block_dim, **more)

    def emulated(self, record, inputs=None, **launch):
        layout = layout_of(type(record))
        return _run(self.kernel, self.launch(record, **launch), layout, record, inputs or {}, {})


def _run(kernel, launch, layout, record, inputs, floats):
    source = _source(kernel, layout, floats, len(launch.tensors))
    built = _built(source, tuple(kernel.headers.items()), launch.hw.npu_arch)
    tiling = layout.pack(record) + np.float32(list(floats.values())).tobytes()
    binary = Binary(built, attrs.evolve(launch, tail_bytes=32), tuple(launch.tensors), tiling)
    outputs, journal = emulate(binary, inputs)
    log = log_of(journal)
    return list(outputs.values()), log, audit(log, strict=True)


def _source(kernel, layout, floats, tensors):
    fields = (
        f"{x.c_type} {device_identifier(x.name)}{''.join(f'[{n}]' for n in x.shape)};"
        for x in layout.fields
    )
    addresses = ", ".join(f"given[{at}]" for at in range(tensors + 1))
    lines = [
        *(f'#include "{each}"' for each in INCLUDES),
        f"struct Own {{ {' '.join(fields)} }};",
        f"struct Record : Own {{ {' '.join(f'float {each};' for each in floats)} }};",
        f"namespace {NAMESPACE} {{\n{kernel.text}}}",
        'extern "C" void tilecore_entry(uint8_t** given) {',
        f"AscendC::TPipe pipe; {NAMESPACE}::Kernel kernel;",
        f"kernel.Init({addresses}, *(Record*)given[{tensors + 1}], pipe); kernel.Process(); }}",
    ]
    return "\n".join(lines) + "\n"


@cache
def _built(source, headers, arch):
    folder = Path(tempfile.mkdtemp())
    for name, text in (*headers, ("kernel.cpp", source)):
        (folder / name).write_text(text, encoding="utf-8")
    flags = ("-O0", f"-D__NPU_ARCH__={arch}", *LENIENT, *TRAPS)
    return program([DEVICE, Unit(including(folder / "kernel.cpp"), flags)])
