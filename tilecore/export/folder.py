"""Writing an export's files, and never over one that an export did not write."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from tilecore.values.destinations import locked, require_folder
from tilecore.values.errors import InputError
from tilecore.values.files import check_format, parse_json, read_text, replacing, write_atomically
from tilecore.values.version import FORMAT

MANIFEST = "tilecore_export.json"

# A file's owner (the stem of an operator's files, or "" if they share it), its path and its bytes.
File = tuple[str, str, bytes]
# By path: the owner, and the digests that the file may have. There are two during an export.
Written = dict[str, list[str]]


def require_usable(folder: Path) -> None:
    """Refuse what can be refused before there is anything to write."""
    if os.path.isfile(folder):  # noqa: PTH113
        raise InputError(f"{folder} is a file; an export needs a folder")
    require_folder(folder)
    _manifest(folder)


def write_files(folder: Path, files: Iterable[File]) -> list[str]:
    """All of the files or, if one is refused, none. Their owners' outdated files are removed."""
    require_usable(folder)
    with tempfile.TemporaryDirectory() as scratch:
        new: Written = {}
        for owner, name, content in files:
            new[name] = [owner, hashlib.sha256(content).hexdigest()]
            Path(scratch, new[name][1]).write_bytes(content)
        _make(folder)
        with locked(folder / MANIFEST):
            _install(folder, new, Path(scratch))
    return list(new)


def _install(folder: Path, new: Written, scratch: Path) -> None:
    written = _manifest(folder)
    for name, (_, digest) in new.items():
        _check(folder, name, [*written.get(name, [""])[1:], digest])
    # Should this stop half way, the next export knows both the old files and the new.
    _save(folder, written | {x: [*new[x], *written.get(x, [""])[1:]] for x in new})
    for name, (_, digest) in new.items():
        if _digest(folder / name) != digest:
            _make((folder / name).parent)
            with replacing(folder / name) as place:
                shutil.copyfile(scratch / digest, place)
    owners = {owner for owner, _ in new.values()}
    for name in [x for x in written if x not in new and written[x][0] in owners]:
        _remove(folder, name, written.pop(name)[1:])
    _save(folder, written | new)


def _manifest(folder: Path) -> Written:
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return {}
    stored = parse_json(read_text(path), str(path))
    match stored:
        case {"format": version, "files": dict(files)} if all(
            map(_is_entry, files, files.values())
        ):
            check_format(version, str(path), InputError)
            return files
    raise InputError(
        f"{path} is not an export's list of its files; move it, or choose another folder"
    )


def _is_entry(name: str, entry: object) -> bool:
    inside = not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts
    return inside and isinstance(entry, list) and {type(each) for each in entry} == {str}


def _check(folder: Path, name: str, digests: list[str]) -> None:
    path = folder / name
    for parent in PurePosixPath(name).parents:
        if os.path.lexists(folder / parent) and not (folder / parent).is_dir():
            raise InputError(f"{folder / parent} is in the way of {path}; nothing was written")
    if os.path.lexists(path) and _digest(path) not in digests:
        why = "was changed since it was exported" if digests[1:] else "was not written by an export"
        raise InputError(f"{path} {why}; move it, or choose another folder. Nothing was written")


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error


def _remove(folder: Path, name: str, digests: list[str]) -> None:
    """A file that was changed is now its author's, and stays."""
    if _digest(folder / name) in digests:
        with contextlib.suppress(OSError):
            (folder / name).unlink()
            for parent in PurePosixPath(name).parents[:-1]:
                (folder / parent).rmdir()


def _save(folder: Path, written: Written) -> None:
    text = json.dumps({"format": FORMAT, "files": dict(sorted(written.items()))}, indent=1)
    write_atomically(folder / MANIFEST, text + "\n")
