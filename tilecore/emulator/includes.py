"""Finding the headers that an operator includes, as its repository's build would."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from tilecore.emulator.compiler import INCLUDE, cache_folder, digest, including
from tilecore.emulator.cpp import without_comments
from tilecore.values.files import read_bytes, write_atomically

# CANN's headers for which host.h or kernel_operator.h stands. Those come first in every build, so
# these are empty. A name of theirs that we lack is reported where it is used.
_STOOD_FOR = re.compile(
    r"""(op_common/)?(register|exe_graph|graph|runtime|platform|tiling|log|err|util|base)/.*
    | (op_common/)?(op_host/)?(util/.*|infershape_\w+_util\.h|tiling_base_(util|class)\.h)
    | (ascendc/)?(host_api|basic_api|adv_api|simt_api|micro_api|c_api|lib|impl)/.*
    | utils/(std|debug)/.* | kernel_tiling/.* | securec\.h | tiling_api\.h | template_argument\.h
    | kernel_(\w+_intf|common|type|tpipe|tensor|utils|log|macros|event|struct_\w+)\.h""",
    re.VERBOSE,
)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include\s*[<"]([^>"\n]+)[>"]', re.MULTILINE)
_COMMON = ("common/inc", "common/include", "common/inc/op_host", "common/inc/op_graph", "")
_MOST_UP = 4  # of "../" in an include


@attrs.frozen
class Headers:
    """Source files with all that they include."""

    raw: dict[Path, bytes]
    folders: tuple[Path, ...]
    stand_ins: dict[str, str]  # the text of each include that no folder has

    @property
    def text(self) -> str:
        return "\n".join(map(source_text, self.raw.values()))

    def search_path(self) -> tuple[Path, ...]:
        """The stand-ins are written to a folder that is named by its content."""
        name = digest(part for pair in sorted(self.stand_ins.items()) for part in pair)
        folder = cache_folder().joinpath("headers", name, *["_"] * _MOST_UP)
        folder.mkdir(parents=True, exist_ok=True)
        for include, text in self.stand_ins.items():
            if not (path := folder / include).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, os.fsencode(text))
        return (*self.folders, folder)


def source_text(raw: bytes) -> str:
    """Without comments, which are all that is not ASCII, in whatever encoding."""
    return without_comments(re.sub(r"\r\n?", "\n", raw.decode("utf-8-sig", "replace")))


def repository_of(folder: Path) -> Path | None:
    """The folder above an operator that has the repository's common headers."""
    marks = ("common/inc", "common/include")
    return next((x for x in folder.parents if any((x / mark).is_dir() for mark in marks)), None)


def headers_of(sources: Iterable[Path], operator: Path, own: Sequence[Path]) -> Headers:
    """`own` is searched first, and then the repository's common folders."""
    root = repository_of(operator)
    common = [root / each for each in _COMMON if (root / each).is_dir()] if root else []
    found = Headers({}, (*own, *common, *dependencies(operator)), {})
    waiting = list(sources)
    for path in waiting:
        if path in found.raw:
            continue
        found.raw[path] = read_bytes(path)
        for name in _INCLUDE.findall(source_text(found.raw[path])):
            if header := _first_file(each / name for each in (path.parent, *found.folders)):
                waiting.append(header)
            elif (INCLUDE / name).is_file() or not _stays_inside(name):
                continue
            elif header := _first_file(_installed(name, operator, root)):
                waiting.append(header)
                found.stand_ins[name] = including(header)
            elif _STOOD_FOR.fullmatch(name):
                found.stand_ins[name] = ""
    return found


def dependencies(operator: Path) -> list[Path]:
    """The op_host of each operator that the CMake files list after DEPENDENCIES."""
    files = (operator / "CMakeLists.txt", operator / "op_host/CMakeLists.txt")
    text = "".join(source_text(read_bytes(each)) for each in files if each.is_file())
    names = " ".join(re.findall(r"\bDEPENDENCIES\s+([a-z\d_\s]+)", text)).split()
    root = repository_of(operator)
    families = [operator.parent, *(sorted(root.iterdir()) if root and names else ())]
    found = (family / name / "op_host" for name in names for family in families)
    return [each for each in dict.fromkeys(found) if each.is_dir()]


def _first_file(paths: Iterable[Path]) -> Path | None:
    return next((Path(os.path.normpath(each)) for each in paths if each.is_file()), None)


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and Path(name).parts.count("..") <= _MOST_UP


def _installed(name: str, operator: Path, root: Path | None) -> Iterator[Path]:
    """Kernels are installed side by side, so "../NAME/file.h" is in operator NAME's op_kernel."""
    parts = [each for each in Path(name).parts if each != ".."]
    if ".." not in name or len(parts) < 2:
        return
    sibling, *rest = parts
    yield operator.parent.joinpath(sibling, "op_kernel", *rest)
    if root and sibling in ("inc", "common"):
        yield from (root.joinpath(each, "op_kernel", *rest) for each in _COMMON[:2])
    if root:
        yield from (each.joinpath(sibling, "op_kernel", *rest) for each in sorted(root.iterdir()))
