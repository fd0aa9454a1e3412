"""Running a few lines of Ascend C. Building is slow, so a file's cases share one program."""

import tempfile
from functools import cache
from pathlib import Path

import attrs
import numpy as np

import tilecore as tc
from tilecore.device.audit import audit
from tilecore.emulator.compiler import LENIENT, TRAPS, Unit, including, program
from tilecore.emulator.launch import DEVICE, FILLERS, Binary, Options, emulate
from tilecore.emulator.steps import log_of
from tilecore.kernel.launch import Launch, Tensor

_START = """#include "kernel_operator.h"
using namespace AscendC;
using tilecore::complex64;
// Argument `number` as a tensor: the inputs, then the outputs, then the workspace.
static uint8_t** given;
template <typename T> GlobalTensor<T> gm(int number) { return {(T*)given[number]}; }
"""


@attrs.frozen
class Ran:
    outputs: list
    log: object
    report: object

    @property
    def rules(self):
        return {fault.rule for fault in self.report.faults}


class Snippets:
    """Bodies of kernels, by name. `shared` is C++ that they may all use."""

    def __init__(self, bodies, shared=""):
        self.bodies, self.shared = bodies, shared
        self._program = cache(self._built)

    def _built(self, arch):
        cases = "".join(
            f"static void case_{n}() {{\n{body}\n}}\n"
            for n, body in enumerate(self.bodies.values())
        )
        table = ", ".join(f"case_{n}" for n in range(len(self.bodies)))
        entry = (
            'extern "C" void tilecore_entry(uint8_t** arguments) { given = arguments;\n'
            f"void (*cases[])() = {{{table}}}; cases[tilecore::launch.tiling_key](); }}\n"
        )
        path = Path(tempfile.mkdtemp(), "snippets.cpp")
        path.write_text(_START + self.shared + "\n" + cases + entry)
        flags = ("-O0", f"-D__NPU_ARCH__={arch}", *LENIENT, *TRAPS)
        return program([DEVICE, Unit(including(path), flags)])

    def run(self, name, inputs=(), outputs=(), hw="ascend910b", filler=FILLERS[0], **launch):
        """`outputs` has the size and dtype of each. `launch` has fields of `Launch`."""
        chip, inputs = tc.hardware(hw), {f"x{n}": np.asarray(x) for n, x in enumerate(inputs)}
        tensors = [Tensor(n, x.size, x.dtype.name, "input") for n, x in inputs.items()]
        tensors += [Tensor(f"y{n}", *each, "output") for n, each in enumerate(outputs)]
        named = {each.name: each for each in tensors}
        values = {"block_dim": 1, "tail_bytes": 32, "tiling_key": list(self.bodies).index(name)}
        binary = Binary(
            self._program(chip.npu_arch), Launch(None, chip, named, **values | launch), tuple(named)
        )
        found, journal = emulate(binary, inputs, Options(filler=filler))
        log = log_of(journal)
        return Ran(list(found.values()), log, audit(log))
