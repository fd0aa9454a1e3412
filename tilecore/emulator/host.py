"""Building an operator's host side, and running it: runtime/host.cpp is the other end."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tilecore.emulator.codes import NAMES
from tilecore.emulator.compiler import (
    LENIENT,
    RUNTIME,
    TRAPS,
    BuildError,
    Unit,
    cache_folder,
    digest,
    including,
    program,
)
from tilecore.emulator.definition import (
    Bound,
    Described,
    bound,
    chip_among,
    chip_name,
    described_from,
)
from tilecore.emulator.diagnosis import diagnosed, undefined
from tilecore.emulator.folder import Folder
from tilecore.emulator.includes import Headers
from tilecore.emulator.interface import REQUIRED, Call, Hosted
from tilecore.emulator.journal import line_of
from tilecore.emulator.process import Finished, run_limited
from tilecore.values import limits
from tilecore.values.dtypes import numpy_dtype
from tilecore.values.errors import InputError, NoTilingError, brief
from tilecore.values.hardware import Hardware
from tilecore.values.report import Fault

Rows = Mapping[str, list[list[Any]]]

_FLAGS = ("-O0", *LENIENT, *TRAPS, "-fsanitize=null")
_START = '#include "tilecore/host.h"\n'
_CLASH = re.compile(r"redefinition|redeclar|conflict|ambigu|multiple def|undefined reference")
_ATTRIBUTE_DTYPES = {"Bool": "bool", "Int": "int64", "Float": "float32"}
_HBM_BYTES, _FIXPIPE_BYTES = 2**36, 2048  # a profile has neither
_MOST_ERRORS, _SLACK_BYTES = 3, 128


class Host:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.hw = folder, folder.hw
        self.name, self.files = folder.host()
        self.headers = folder.headers(self.files)

    def unit(self, files: Sequence[Path], headers: Headers) -> Unit:
        text = _START + "".join(map(including, files))
        return Unit(text, (*_FLAGS, *self.folder.flags), headers.search_path())

    @cached_property
    def program(self) -> Path:
        """One unit builds fastest. Where its files clash or need others, each is built apart."""
        runtime = RUNTIME / "host.cpp"
        clashes = cache_folder() / digest(["clashes", *self.headers.raw.values()])
        with diagnosed("host side", self.headers.text):
            if not clashes.exists():
                try:
                    return self._linked([self.unit([runtime, *self.files], self.headers)])
                except BuildError as error:
                    if not _CLASH.search(error.output):
                        raise
                    clashes.touch()
            beside = [
                path.with_suffix(".cpp") for path in self.headers.raw if "op_host" in path.parts
            ]
            more = [
                x
                for x in beside
                if x.is_file()
                and x not in self.files
                and not x.is_relative_to(self.folder.code.path)
            ]
            headers = self.folder.headers([*self.files, *more])
            units = [self.unit([path], headers) for path in (*more, *self.files)]
            return self._linked([Unit(including(runtime), _FLAGS), *units])

    def _linked(self, units: Sequence[Unit]) -> Path:
        """Shared files may name what only another chip's files define. It is never called."""
        try:
            return program(units)
        except BuildError as error:
            names = [
                re.findall(r"\w+", re.split(r"[(\[<]", x)[0])[-1] for x in undefined(error.output)
            ]
            left_out = self.folder.host_text_besides(self.files)
            if not names or not all(name in left_out for name in names):
                raise
        return program(units, ("-no-pie", "-Wl,--unresolved-symbols=ignore-all"))

    @cached_property
    def described(self) -> Described:
        rows, finished = self._run([0])
        if failure := _failure(rows, finished):
            raise InputError(f"the definition of {self.name} cannot be read: {failure.message}")
        if not rows["chip"]:
            raise InputError(f"the OP_ADD of {self.name} is left out by the preprocessor")
        return described_from(self.name, rows, self.hw)

    def tile(self, call: Call) -> Hosted:
        described = self.described
        if not described.has_tiling:
            raise InputError(f"no file in op_host registers a tiling function for {self.name}")
        inputs, outputs = bound(described, call)
        request = [1, *_side(inputs, call), *_side(outputs, call), *_attributes(described, call)]
        rows, finished = self._run(request)
        notes = tuple(self._notes(call, finished))
        if rows["refused"]:
            stage, file, line = rows["stage"][-1]
            said = [_told(*each) for each in rows["error"][:_MOST_ERRORS]]
            said = said or [_told(file, line, "it fails, and logs no reason")]
            what = f"the {stage} of {self.name} refuses"
            raise NoTilingError(f"{what}: {'; '.join(said)} (on {self.hw.name})")
        if failure := _failure(rows, finished) or _early_exit(rows):
            return Hosted(faults=(failure,), notes=notes)
        ((blocks, key, workspace, mode, data, record),) = rows["tiled"]
        system = self.hw.system_workspace_bytes
        workspace -= system if workspace >= system else 0
        others = list(_other_outputs(outputs, rows))
        faults = tuple(each for each in others if isinstance(each, Fault))
        notes += tuple(each for each in others if isinstance(each, str))
        record = re.sub(r".*\bT = |[;\]].*", "", record)
        return Hosted(blocks, key, workspace, mode, bytes.fromhex(data), faults, notes, record)

    def _run(self, request: Sequence[int | str]) -> tuple[Rows, Finished]:
        words = [_sent(self.name.encode()), *_chip(self.hw), *request]
        finished = run_limited(self.program, " ".join(map(str, words)), limits.HOST_SECONDS)
        rows = defaultdict(list)
        for line in finished.answer.split(b"\n")[:-1]:
            kind, *row = json.loads(line.decode(errors="replace"))
            rows[kind].append(row)
        return rows, finished

    def _notes(self, call: Call, finished: Finished) -> Iterator[str]:
        definition = self.described.definition
        if not chip_among(definition.chips, self.hw):
            listed = ", ".join(definition.chips) or "no chip"
            yield f"{self.name} is defined for {listed}, and not for {chip_name(self.hw)}"
        known = set(map(_plain_name, definition.attrs))
        unseen = [
            f"{name}={brief(value)}"
            for name, value in call.attrs.items()
            if _plain_name(name) not in known and value is not None
        ]
        if unseen:
            yield f"{self.name} has no such attribute, so it does not see {', '.join(unseen)}"
        if printed := finished.printed.strip():
            yield f"the host printed: {printed}"


def _told(file: str, line: int, text: str) -> str:
    return f"{line_of(file, line)}: {text.strip()}" if file else text


def _failure(rows: Rows, finished: Finished) -> Fault | None:
    last: list[Any] = rows["stage"][-1] if rows["stage"] else ["host side", "", 0]
    stage, file, line = last
    if rows["trapped"]:
        file, line, what = rows["trapped"][0]
        return Fault("launch", _told(file, line, f"the {stage} {what}"))
    if finished.failure:
        which = f"the {stage} that is registered here" if rows["stage"] else f"the {stage}"
        return Fault("launch", _told(file, line, f"{which} {finished.failure}"))
    return None


def _early_exit(rows: Rows) -> Fault | None:
    return None if rows["tiled"] else _failure(rows, Finished(b"", "", "exits"))


def _other_outputs(outputs: Sequence[Bound], rows: Rows) -> Iterator[Fault | str]:
    """A scalar may be one element, and a negative size is not known until the kernel runs.

    Other unit axes, or no shape at all, is only a note: an aclnn caller brings its own output.
    """
    places = {stage: (file, line) for stage, file, line in rows["stage"]}
    specs = [(each.parameter.name, spec) for each in outputs for spec in each.tensors.values()]
    for (name, spec), (shape,) in zip(specs, rows["shape"]):
        if min(shape, default=0) >= 0 and (tuple(shape) or (1,)) != (spec.shape or (1,)):
            text = f"the shape rule gives {name} the shape {tuple(shape)}, not {spec.shape}"
            sizes = [[size for size in each if size != 1] for each in (shape, spec.shape)]
            text = _told(*places["shape rule"], text)
            yield Fault("record", text) if shape and sizes[0] != sizes[1] else text
    for (name, spec), (code,) in zip(specs, rows["dtype"]):
        if (dtype := NAMES[min(code, len(NAMES) - 1)]) != spec.dtype:
            text = f"the dtype rule gives {name} the dtype {dtype}, not {spec.dtype}"
            yield Fault("record", _told(*places["dtype rule"], text))


def _sent(raw: bytes) -> str:
    return f"{len(raw)} {raw.hex()}"


def _chip(hw: Hardware) -> Iterator[int | str]:
    yield from (_sent(b"Ascend" + x[6:].upper().encode()) for x in (hw.name, chip_name(hw)))
    yield from (hw.npu_arch, hw.vector_cores, hw.cube_cores, hw.block_bytes, hw.cache_line_bytes)
    yield from (hw.vector_bytes, hw.system_workspace_bytes)
    yield from (hw.l0a_bytes, hw.l0b_bytes, hw.l0c_bytes, hw.l1_bytes, hw.l2_bytes)
    yield from (hw.usable_ub_bytes, _HBM_BYTES, _FIXPIPE_BYTES, hw.bias_bytes)


def _side(side: Sequence[Bound], call: Call) -> Iterator[int | str]:
    yield len(side)
    for each in side:
        yield len(each.tensors)
        for name, spec in each.tensors.items():
            yield from (NAMES.index(spec.dtype), each.format, len(spec.shape), *spec.shape)
            if not each.parameter.is_value_dependent:
                yield 0
            elif name in call.values:
                yield from (
                    1,
                    _sent(np.asarray(call.values[name], numpy_dtype(spec.dtype)).tobytes()),
                )
            else:
                raise InputError(f"the host reads the values of the input {name}; give its data")


def _plain_name(name: str) -> str:
    """So that keepdims is keep_dims and keepDims."""
    return name.replace("_", "").lower()


def _attributes(described: Described, call: Call) -> Iterator[int | str]:
    given = {_plain_name(name): value for name, value in call.attrs.items() if value is not None}
    yield len(described.attribute_types)
    for name, kind in described.attribute_types.items():
        value = given.get(_plain_name(name), described.definition.attrs[name])
        if value is REQUIRED:
            raise InputError(f"{described.definition.name} needs the attribute {name} ({kind})")
        try:
            yield from (kind.count("List"), *_attribute(kind, value))
        except (TypeError, ValueError, OverflowError, KeyError):
            raise InputError(f"the attribute {name} is {kind}, not {brief(value)}") from None


def _attribute(kind: str, value: Any) -> list[int | str]:
    if kind == "String":
        return [_sent(str.encode(value))]
    if kind == "ListListInt":
        return [len(value), *(word for each in value for word in _attribute("ListInt", each))]
    given = np.array(value, ndmin=1)
    with np.errstate(all="ignore"):
        stored = given.astype(_ATTRIBUTE_DTYPES[kind.removeprefix("List")])
    is_list = kind.startswith("List")
    is_exact = given.dtype.kind in "biuf" and ("Float" in kind or np.array_equal(given, stored))
    if not is_exact or given.ndim > 1 or not (is_list or given.size == 1):
        raise ValueError(value)
    # Hosts read a bool as an integer, and past the end of a list. What they find must not vary.
    return [*[given.size] * is_list, _sent(stored.tobytes() + bytes(_SLACK_BYTES))]
