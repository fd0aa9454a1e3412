"""A user's Ascend C operator, unchanged: its definition, its host's tiling, and its kernel."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import attrs

from tilecore.emulator.alone import KernelAlone
from tilecore.emulator.compiler import compiled
from tilecore.emulator.definition import Bound, bound
from tilecore.emulator.entry import Kernel
from tilecore.emulator.folder import Folder
from tilecore.emulator.host import Host
from tilecore.emulator.interface import REQUIRED, Call, Definition, Hosted, Parameter, SourceCode
from tilecore.emulator.launch import DEVICE, Argument, Binary
from tilecore.emulator.structs import layout_from
from tilecore.kernel.launch import Launch
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout

__all__ = [
    "REQUIRED",
    "Call",
    "Definition",
    "Hosted",
    "Parameter",
    "SourceCode",
    "binary_of",
    "definition_of",
    "hosted",
    "prebuild",
    "record_of",
]

_MOST_OPEN = 32


class _Operator:
    """A folder, and all that has been learnt from it."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.host = folder, Host(folder)
        self._layouts: dict[str, Layout | None] = {}

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.folder, self.host.described)

    def layout(self, name: str) -> Layout | None:
        if name not in self._layouts:
            by_macros = self.host.described.structs
            self._layouts[name] = layout_from(name, by_macros, self.host.headers.text)
        return self._layouts[name]


_open: dict[tuple[SourceCode, Hardware], _Operator | KernelAlone] = {}


def _opened(code: SourceCode, hw: Hardware) -> _Operator | KernelAlone:
    found = _open.pop((code, hw), None)
    if found is None or not found.folder.is_current():
        folder = Folder(code, hw)
        found = KernelAlone(folder) if folder.is_file else _Operator(folder)
    _open[code, hw] = found
    if len(_open) > _MOST_OPEN:
        del _open[next(iter(_open))]
    return found


def prebuild(code: SourceCode, hw: Hardware) -> None:
    """Build the emulated chip while the host side builds."""
    _opened(code, hw)
    with ThreadPoolExecutor(1) as pool:
        device = pool.submit(compiled, [DEVICE])
        definition_of(code, hw)
        device.result()


def definition_of(code: SourceCode, hw: Hardware) -> Definition:
    found = _opened(code, hw)
    if isinstance(found, KernelAlone):
        return Definition(found.entry(found.scan()).bare_name)
    return found.host.described.definition


def hosted(code: SourceCode, hw: Hardware, call: Call) -> Hosted:
    """Raises NoTilingError if the host refuses, or if the definition lacks these dtypes."""
    found = _opened(code, hw)
    return found.launched(call) if isinstance(found, KernelAlone) else found.host.tile(call)


def record_of(code: SourceCode, hw: Hardware, call: Call, hosted: Hosted) -> Layout | None:
    """The TilingData's fields, where its declaration is plain enough to be read."""
    found = _opened(code, hw)
    if isinstance(found, KernelAlone):
        layout = found.layout(call)
    else:
        layout = found.layout(hosted.record_name) if hosted.record_name else None
    is_unknown = isinstance(found, KernelAlone) and not hosted.data
    return layout if layout and (is_unknown or layout.size == len(hosted.data)) else None


def binary_of(code: SourceCode, hw: Hardware, call: Call, launch: Launch, tiling: bytes) -> Binary:
    """The kernel for these dtypes and this key. Raises DeviceError if the key selects none."""
    found = _opened(code, hw)
    if isinstance(found, KernelAlone):
        kernel: Kernel = found
        inputs, outputs = found.bound(call)
    else:
        kernel = found.kernel
        inputs, outputs = bound(found.host.described, call)
    build = kernel.build(inputs, outputs, launch.tiling_key)
    sources = {each.parameter.name: each.tensors for each in inputs}
    aliases = {
        name: source
        for each in outputs
        for name, source in zip(each.tensors, sources.get(each.parameter.name, ()))
    }
    cleared = {name for each in outputs if each.parameter.is_cleared for name in each.tensors}
    tensors = {
        name: attrs.evolve(each, prefilled=each.prefilled or name in cleared or name in aliases)
        for name, each in launch.tensors.items()
    }
    launch = attrs.evolve(launch, tensors=tensors, uses_cube=build.uses_cube)
    arguments = tuple(map(_argument, (*inputs, *outputs)))
    return Binary(kernel.program(build), launch, arguments, tiling, aliases)


def _argument(given: Bound) -> Argument:
    if given.parameter.kind == "dynamic":
        return {name: spec.shape for name, spec in given.tensors.items()}
    return next(iter(given.tensors), None)
