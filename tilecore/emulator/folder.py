"""Which files of an operator's folder are built for a chip."""

import os
import re
from pathlib import Path

from tilecore.emulator.includes import Headers, dependencies, headers_of, source_text
from tilecore.emulator.interface import SourceCode
from tilecore.values.errors import InputError, Unsupported, brief, unknown
from tilecore.values.files import read_bytes
from tilecore.values.hardware import Hardware

# What marks a folder or a file as one chip's own.
_MARKS = {2201: ("arch22", "arch32"), 3510: ("arch35", "v35", "apt")}
_MARK = re.compile(r"(?:^|[/_])(arch\d\d|v35|apt)(?=[/_.])")
_SOURCES = (".cpp", ".cc", ".asc")
_NOT_BUILT = {"op_api", "tests", "test", "build", "build_out"}
_REGISTERS_TILING = re.compile(r"\.\s*(Set)?Tiling\s*\(")
_CHOICE = "TILECORE_OPERATOR"


class Folder:
    """The sources as they are now. `is_current` tells whether they still are."""

    def __init__(self, code: SourceCode, hw: Hardware) -> None:
        if hw.npu_arch not in _MARKS:
            raise Unsupported(
                f"the emulator has the 910B and the 950 (npu_arch 2201 and 3510), "
                f"but {hw.name} has npu_arch {hw.npu_arch}"
            )
        for each in code.includes:
            if not each.is_dir():
                raise InputError(f"the include folder {each} does not exist")
        self.code, self.hw, self.is_file = code, hw, code.path.is_file()
        if not (self.is_file or (code.path / "op_host").is_dir()):
            why = "has no op_host folder" if code.path.exists() else "does not exist"
            raise InputError(f"{code.path} {why}; give an operator's folder or a kernel's file")
        self.flags = tuple(map(_define_flag, code.defines))
        self._files = self._listed()
        self._read = {path: read_bytes(path) for path in self._files}

    def is_current(self) -> bool:
        try:
            is_same = all(path.read_bytes() == raw for path, raw in self._read.items())
        except OSError:
            return False
        return is_same and self._files == self._listed()

    def text(self, path: Path) -> str:
        return source_text(self._read[path])

    def headers(self, sources: list[Path]) -> Headers:
        home = self.code.path.parent if self.is_file else self.code.path
        operator = next((x.parent for x in (home, home.parent) if x.name == "op_kernel"), home)
        own = [*{each.parent: 0 for each in sources}, operator / "op_host", operator / "op_kernel"]
        own = [each for each in dict.fromkeys(own) if each.is_dir()]
        found = headers_of(sources, operator, [*self.code.includes, *own])
        self._read |= found.raw
        return found

    def host(self) -> tuple[str, list[Path]]:
        """The operator's name, and its host files. The chip's own come last, and so prevail."""
        files = self._sources("op_host")
        defined = {
            name: path
            for path in files
            for name in re.findall(r"\bOP_ADD\s*\(\s*(\w+)", self.text(path))
        }
        name = self._chosen(sorted(defined))
        others = {path for path in defined.values() if path != defined[name]}
        elsewhere = {path.parent for path in others} - {defined[name].parent}
        files = [path for path in files if path not in others and path.parent not in elsewhere]
        if not any(_REGISTERS_TILING.search(self.text(path)) for path in files):
            files += self._borrowed(name)
        ours = [path for path in files if self._fit(path) >= 0]
        has_tiling = any(_REGISTERS_TILING.search(self.text(path)) for path in ours)
        return name, sorted(ours if has_tiling else files, key=self._fit)

    def host_text_besides(self, files: list[Path]) -> str:
        """The host's code that is left out, with the headers that declare it."""
        others = [x for x in self._read if "op_host" in x.parts and x not in files]
        stems = {x.stem for x in others if x.suffix in _SOURCES}
        return "\n".join(self.text(x) for x in others if x.stem in stems)

    def kernel(self, entry: str, stem: str) -> Path:
        """The file with the entry: the one that the definition names, or else the chip's own."""

        def rank(path: Path) -> tuple[bool, bool, bool, int]:
            has_entry = re.search(rf"\bvoid\s+{re.escape(entry)}\s*\(", self.text(path))
            return bool(has_entry), self._fit(path) >= 0, path.stem == stem, self._fit(path)

        files = self._sources("op_kernel")
        if not (files := [x for x in files if "__global__" in self.text(x)] or files):
            raise InputError(f"{self.code.path / 'op_kernel'} has no .cpp or .asc file")
        return max(files, key=rank)

    def _borrowed(self, name: str) -> list[Path]:
        """An operator's second version often has its tiling in the folder of the first."""
        for folder in dependencies(self.code.path):
            self._read |= {path: read_bytes(path) for path in _walked(folder)}
            files = [x for x in _walked(folder) if x.suffix in _SOURCES]
            if any(re.search(rf"OPTILING\s*\(\s*{name}\s*\)", self.text(x)) for x in files):
                return [path for path in files if "OP_ADD" not in self.text(path)]
        return []

    def _chosen(self, names: list[str]) -> str:
        given = dict(each.partition("=")[::2] for each in self.code.defines).get(_CHOICE)
        if not names:
            raise InputError(f"no file in {self.code.path / 'op_host'} has an OP_ADD")
        if given is None and len(names) > 1:
            raise InputError(
                f"{self.code.path} defines {', '.join(names)}; "
                f"choose one with --define {_CHOICE}={names[0]}"
            )
        if given is not None and given not in names:
            raise InputError(unknown("operator", given, names))
        return given or names[0]

    def _fit(self, path: Path) -> int:
        """1 for this chip's own file, 0 for one that all share, and -1 for another chip's."""
        marks = _MARK.findall(re.split("/op_host|/op_kernel", path.as_posix())[-1])
        return 0 if not marks else 1 if marks[0] in _MARKS[self.hw.npu_arch] else -1

    def _sources(self, side: str) -> list[Path]:
        within = [path for path in self._files if path.is_relative_to(self.code.path / side)]
        return [path for path in within if path.suffix in _SOURCES]

    def _listed(self) -> list[Path]:
        if self.is_file:
            return [self.code.path]
        return [*_walked(self.code.path / "op_host"), *_walked(self.code.path / "op_kernel")]


def _walked(top: Path) -> list[Path]:
    found = []
    for folder, folders, names in os.walk(top):
        folders[:] = [x for x in folders if x not in _NOT_BUILT and x[0] != "."]
        found += [Path(folder, x) for x in names if x[0] != "." and x.endswith((*_SOURCES, ".h"))]
    return sorted(found)


def _define_flag(define: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(=[^\n\r\0]*)?", define, re.ASCII):
        raise InputError(f"a define is NAME or NAME=VALUE on one line, not {brief(define)}")
    return f"-D{define}"
