"""Building a kernel for one call: its macros, its TilingData type, and the call of its entry."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from tilecore.emulator.codes import FORMATS, NAMES, VENDOR_DTYPES, c_type
from tilecore.emulator.compiler import LENIENT, TRAPS, Unit, including, program
from tilecore.emulator.cpp import calls
from tilecore.emulator.definition import Bound, Described
from tilecore.emulator.diagnosis import diagnosed
from tilecore.emulator.folder import Folder
from tilecore.emulator.key import Selected, selected
from tilecore.emulator.launch import DEVICE
from tilecore.emulator.scan import Entry, Scan
from tilecore.emulator.structs import struct_text
from tilecore.values.errors import InputError, Unsupported

LAUNCH = re.compile(r"(?<![\w:])([\w:]+\s*(?:<[^;{}]*?>\s*)?)<<<(.*?)>>>", re.DOTALL)
_FLAGS = ("-O1", "-ftree-vectorize", "-fno-math-errno", *LENIENT, *TRAPS)
_CORES = {2201: 220, 3510: 310}  # __CCE_AICORE__
_IS_CUBE = "#define TILECORE_CUBE\n"
_CUBE = re.compile(r"\b(Mmad\w*|Fixpipe|LoadData\w*)\s*[<(]")
_MIXED = re.compile(r"\bCrossCore(Set|Wait)Flag\b|\b__mix__\s*\(\s*1\s*,\s*[12]")
_CONSTANTS = "".join(
    f"#define {side}{kind}_{name} {number}\n"
    for kind, numbers in (("DT", dict(zip(VENDOR_DTYPES, range(99)))), ("FORMAT", FORMATS))
    for name, number in numbers.items()
    for side in ("", "C_")
)


@attrs.frozen
class Build:
    """A kernel's one unit."""

    unit: Unit
    uses_cube: bool


class Kernel:
    """`described` is None for a file that has no host side."""

    def __init__(self, folder: Folder, described: Described | None) -> None:
        self.folder, self.described = folder, described
        if described is None:
            self.name, self.file = folder.code.path.stem, folder.code.path
        else:
            snake = re.sub(
                r"(?<=[a-z\d])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", described.definition.name
            )
            self.name = described.kernel_entry or snake.lower()
            self.file = folder.kernel(self.name, described.kernel_file)
        self.headers = folder.headers([self.file])
        self.text = self.headers.text
        self._search_path = self.headers.search_path()
        self._scans: dict[str, Scan] = {}
        self._builds: dict[tuple[str, int, int], Build] = {}
        self._programs: dict[Unit, Path] = {}

    def program(self, build: Build) -> Path:
        if build.unit not in self._programs or not self._programs[build.unit].exists():
            with diagnosed("kernel", self.text):
                self._programs[build.unit] = program([DEVICE, build.unit])
        return self._programs[build.unit]

    def build(self, inputs: Sequence[Bound], outputs: Sequence[Bound], key: int) -> Build:
        macros = "".join(_tensor_macros([*inputs, *outputs]))
        if "TILING_KEY_VAR" in self.text:  # any other kernel serves all its keys with one build
            macros += f"#define TILING_KEY_VAR {key}UL\n"
        memo = (macros, key, len(inputs) + len(outputs))
        if memo not in self._builds:
            self._builds[memo] = self._build(macros, inputs, outputs, key)
        return self._builds[memo]

    def scan(self, macros: str = "") -> Scan:
        if macros not in self._scans:
            with diagnosed("kernel", self.text):
                self._scans[macros] = Scan(self._unit(macros, "", ""))
        return self._scans[macros]

    def entry(self, scan: Scan) -> Entry:
        entries = {each.bare_name.replace("_", "").lower(): each for each in scan.entries}
        if not entries:
            raise InputError(f"{self.file} has no __global__ function")
        return entries.get(self.name.replace("_", "").lower(), scan.entries[0])

    def source(self) -> str:
        """An operator's build has no use for a launch beside the entry."""
        return self.with_launches_as("::tilecore::ignore")

    def with_launches_as(self, replacement: str) -> str:
        """The file's text, since no C++ compiler reads <<<>>>. Its lines keep their numbers."""
        text = self.folder.text(self.file)
        if not LAUNCH.search(text):
            return including(self.file)

        def replaced(found: re.Match[str]) -> str:
            call = found.expand(replacement)
            return call + "\n" * (found[0].count("\n") - call.count("\n"))

        named = including(self.file).replace("#include", "#line 1", 1)
        return f"{named}{LAUNCH.sub(replaced, text)}\n"

    def launcher(self, scan: Scan, chosen: Selected | None, tensors: int) -> str:
        """The statement that runs the kernel on `arguments`."""
        entry = self.entry(scan)
        function = f"&::{entry.name}{_template_arguments(entry, chosen)}"
        if entry.plain_types:  # the cast tells it from a built-in function of the same name
            function = f"(void (*)({entry.plain_types})){function}"
        return f"::tilecore::call({function}, arguments, {roles(entry, tensors)});"

    def _build(
        self, macros: str, inputs: Sequence[Bound], outputs: Sequence[Bound], key: int
    ) -> Build:
        scan = self.scan(macros)
        entry = self.entry(scan)
        tensors = {
            f"ASCENDC_TPL_{side}({at})": {"DATATYPE": NAMES.index(x.dtype), "FORMAT": x.format}
            for side, listed in (("INPUT", inputs), ("OUTPUT", outputs))
            for at, x in enumerate(listed)
        }
        chosen = selected(scan.text, key, tensors)
        kernel_type = chosen and chosen.kernel_type and f"KERNEL_TYPE_{chosen.kernel_type}"
        uses_cube = entry.is_cube or bool(_CUBE.search(scan.text))
        if uses_cube and (mixed := _MIXED.search(scan.text)):
            raise Unsupported(
                f"{scan.line_at(mixed.start())}: the emulator lacks {mixed[0]} "
                "(kernels that use the cube and the vector cores together)"
            )
        macros += _IS_CUBE * uses_cube
        structs = {x[0] for _, x in calls(r"GET_TILING_DATA\w*_WITH_STRUCT", scan.text) if x}
        structs |= {"" for _ in calls("GET_TILING_DATA", scan.text)}
        macros += "#define TILECORE_ONE_RECORD\n" * (len(structs) == 1)
        before = "".join(self._records(scan, chosen, key))
        # An extern "C" entry that is named `exp` must not take the place of libm's.
        if entry.is_c and entry.plain_types:
            before += f'extern "C" void {entry.name}({entry.plain_types}) asm("tilecore_kernel");\n'
        body = f'::tilecore::set_kernel_type("{kernel_type}");' if kernel_type else ""
        body += self.launcher(scan, chosen, len(inputs) + len(outputs))
        after = f'extern "C" void tilecore_entry(uint8_t** arguments) {{ {body} }}\n'
        return Build(self._unit(macros, before, after), uses_cube)

    def _records(self, scan: Scan, chosen: Selected | None, key: int) -> Iterator[str]:
        """The structs that the host declares by macros, and the type that GET_TILING_DATA reads."""
        default = next((x[0] for _, x in calls("REGISTER_TILING_DEFAULT", scan.text)), None)
        if described := self.described:
            for name, members in described.structs.items():
                if not re.search(rf"\b(struct|class)\s+{name}\s*[{{:]", scan.text):
                    yield struct_text(name, members)
            names = (f"{described.definition.name}_{key}", described.definition.name)
            default = default or next(filter(None, map(described.registered.get, names)), None)
        record = (chosen and chosen.struct) or default
        for _, (condition, struct) in calls("REGISTER_TILING_FOR_TILINGKEY", scan.text):
            test = re.sub(r"\bTILING_KEY_VAR\b", f"{key}UL", condition.replace('"', ""))
            record = f"std::conditional_t<({test}), {struct}, {record or struct}>"
        if record:
            yield f"#define TILECORE_RECORD {record}\n"

    def _unit(self, macros: str, before: str, after: str) -> Unit:
        arch = self.folder.hw.npu_arch
        unit = "" if arch == 3510 else "_CUBE" if _IS_CUBE in macros else "_VEC"
        text = f"#define __NPU_ARCH__ {arch}\n#define __CCE_AICORE__ {_CORES[arch]}\n{macros}"
        text += f"#define __DAV_C{_CORES[arch]}{unit}__\n"
        text += f'#include "kernel_operator.h"\n{_CONSTANTS}{before}{self.source()}{after}'
        return Unit(text, (*_FLAGS, *self.folder.flags), self._search_path)


def roles(entry: Entry, tensors: int) -> str:
    """tilecore::Roles: after the tensors, a single pointer is told by its name."""
    pointers = [name for name, each in zip(entry.parameter_names, entry.parameters) if "*" in each]
    if not tensors <= len(pointers) <= tensors + 2:
        raise InputError(
            f"{entry.source}: {entry.bare_name} takes {len(pointers)} pointers "
            f"({', '.join(pointers)}), but there are {tensors} inputs and outputs, "
            "and then at most workspace and tiling"
        )
    is_workspace = len(pointers) > tensors and "tiling" not in pointers[tensors].lower()
    return f"{{{tensors}, {int(is_workspace or len(pointers) == tensors + 2)}}}"


def _tensor_macros(parameters: Sequence[Bound]) -> Iterator[str]:
    """A user's --define of the same name prevails."""
    for each in parameters:
        name = re.sub(r"\W", "_", each.parameter.name.upper(), flags=re.ASCII)
        values = (c_type(each.dtype), NAMES.index(each.dtype), each.format)
        for macro, value in zip(("DTYPE", "ORIG_DTYPE", "FORMAT"), values):
            yield f"#ifndef {macro}_{name}\n#define {macro}_{name} {value}\n#endif\n"


def _template_arguments(entry: Entry, chosen: Selected | None) -> str:
    if not entry.template:
        return ""
    values = chosen.values if chosen else ()
    if any("=" not in each for each in entry.template[len(values) :]):
        raise InputError(
            f"{entry.source}: {entry.bare_name} has {len(entry.template)} template parameters, "
            f"but an ASCENDC_TPL_ARGS_DECL gives it {len(values)}"
        )
    words = [
        c_type(NAMES[min(value, len(NAMES) - 1)])
        if re.match(r"(typename|class)\b", parameter)
        else f"::tilecore::KeyValue{{{value}}}"
        for parameter, value in zip(entry.template, values)
    ]
    return f"<{', '.join(words)}>"
