"""A kernel file with no host side. If its `main` launches it with <<<>>>, that stands for one."""

import re
from functools import cached_property

import numpy as np

from tilecore.emulator.codes import ND
from tilecore.emulator.cpp import calls
from tilecore.emulator.definition import Bound
from tilecore.emulator.entry import LAUNCH, Kernel, roles
from tilecore.emulator.folder import Folder
from tilecore.emulator.interface import Call, Hosted, Parameter
from tilecore.emulator.key import Selected
from tilecore.emulator.launch import Binary, emulate
from tilecore.emulator.scan import Entry, Scan
from tilecore.emulator.structs import layout_from
from tilecore.kernel.launch import Launch, Tensor
from tilecore.values.arith import product
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import Unsupported
from tilecore.values.record import Layout

# As in include/tilecore/direct.h.
_RUN_MAIN = 2**64 - 1
_SEEN = np.dtype(
    [
        *((x, "i8") for x in ("blocks", "number", "workspace", "size")),
        ("bytes", "i8", 64),
        ("data", "u1", 2**16),
    ]
)


class KernelAlone(Kernel):
    def __init__(self, folder: Folder) -> None:
        super().__init__(folder, None)
        self._hosted: dict[object, Hosted] = {}

    @cached_property
    def _launches(self) -> list[str]:
        """The names of the kernels that the file launches."""
        found = LAUNCH.findall(self.folder.text(self.file))
        return [re.findall(r"(\w+)\s*(?:<|$)", function)[0] for function, _ in found]

    def source(self) -> str:
        """The file's own `main` is renamed, and each launch becomes a call."""
        start = '#include "tilecore/direct.h"\n' * bool(self._launches)
        text = self.with_launches_as(r"::tilecore::launched<&\1>(\2)")
        return f"{start}#define main tilecore_main\n{text}"

    def entry(self, scan: Scan) -> Entry:
        launched = [each for each in scan.entries if each.bare_name in self._launches]
        if len({each.name for each in launched}) > 1:
            names = ", ".join(each.bare_name for each in launched)
            if len({len(each.parameters) for each in launched}) > 1:
                raise Unsupported(f"the emulator lacks files that launch several kernels ({names})")
        return launched[0] if launched else super().entry(scan)

    def launcher(self, scan: Scan, chosen: Selected | None, tensors: int) -> str:
        if not self._launches:
            return super().launcher(scan, chosen, tensors)
        main = "&tilecore_main" if re.search(r"\btilecore_main\s*\(", scan.text) else "+[] {}"
        return f"::tilecore::run_direct({main}, arguments, {roles(self.entry(scan), tensors)});"

    def bound(self, call: Call) -> tuple[list[Bound], list[Bound]]:
        """The entry's pointers name the tensors, as in DTYPE_X."""
        entry = self.entry(self.scan())
        names = [x for x, text in zip(entry.parameter_names, entry.parameters) if "*" in text]
        given = [*call.inputs.items(), *call.outputs.items()]
        roles(entry, len(given))
        found = [
            Bound(Parameter(title, "optional", ()), {name: spec}, spec.dtype, ND)
            if spec
            else Bound(Parameter(title, "optional", ()), {}, "float32", ND)
            for title, (name, spec) in zip(names, given)
        ]
        return found[: len(call.inputs)], found[len(call.inputs) :]

    def layout(self, call: Call) -> Layout | None:
        """The one struct that it reads, or that it takes by value."""
        scan = self.scan()
        macros = r"REGISTER_TILING_DEFAULT|GET_TILING_DATA\w*_WITH_STRUCT"
        names = {words[0] for _, words in calls(macros, scan.text) if words}
        names |= {x.split()[-2] for x in self.entry(scan).parameters if "*" not in x and " " in x}
        return layout_from(names.pop(), {}, scan.text) if len(names) == 1 else None

    def launched(self, call: Call) -> Hosted:
        """Run `main` as far as its first launch. The key is the number of that launch."""
        self.bound(call)  # refuses a file that has no entry for these tensors
        memo = (*call.inputs.items(), *call.outputs.items())
        if memo not in self._hosted:
            self._hosted[memo] = self._launched(call) if self._launches else Hosted()
        return self._hosted[memo]

    def _launched(self, call: Call) -> Hosted:
        tensors = {"seen": Tensor("seen", _SEEN.itemsize, "uint8", "output", prefilled=True)}
        launch = Launch(lambda _: None, self.folder.hw, tensors, 1, tiling_key=_RUN_MAIN)
        program = self.program(self.build(*self.bound(call), 0))
        outputs, _ = emulate(Binary(program, launch, ("seen",)), {})
        (seen,) = outputs["seen"].view(_SEEN)
        if not seen["blocks"]:
            return Hosted(notes=("main does not reach its launch, so blockDim is not known",))
        notes = [
            f"main gives the kernel {size} bytes for {name}, but the call has {ours}"
            for (name, spec), size in zip(
                (*call.inputs.items(), *call.outputs.items()), seen["bytes"]
            )
            if spec and size and size != (ours := product(spec.shape) * itemsize(spec.dtype))
        ]
        system, workspace = self.folder.hw.system_workspace_bytes, int(seen["workspace"])
        workspace -= system if workspace >= system else 0
        data = seen["data"][: seen["size"]].tobytes()
        return Hosted(
            int(seen["blocks"]), int(seen["number"]), workspace, 0, data, (), tuple(notes)
        )
