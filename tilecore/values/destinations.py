"""Where results are written: refusing a place before the work, and sharing it with other runs."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tilecore.values.errors import InputError

# Names that say what a file holds. Any other name is the user's own choice.
_FORMATS = {".csv", ".html", ".json", ".jsonl", ".md", ".py", ".toml", ".xls", ".xlsx", ".yaml"}


def warn_of_suffix(path: Path, flag: str, suffix: str) -> None:
    """Say so before the work, if a name promises another format."""
    if path.suffix.lower() in _FORMATS - {suffix}:
        print(f"warning: {flag} writes a {suffix} file, though it is named {path}", file=sys.stderr)


def require_writable(path: Path, *inputs: Path | None) -> None:
    """Refuse a file that could not be replaced, or that is one of the command's `inputs`."""
    with _writing(path):
        with suppress(FileNotFoundError):
            path.stat()  # a loop of links, or too long a name
            if not path.is_file():
                raise InputError(f"cannot write {path}: it is not a regular file")
            if any(each and each.exists() and path.samefile(each) for each in inputs):
                raise InputError(f"writing {path} would overwrite the cases or settings in it")
            if not os.access(path, os.W_OK):
                raise InputError(f"cannot write {path}: it is read-only")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def require_folder(folder: Path) -> None:
    """Refuse a folder that could not be made, or written in."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise InputError(f"cannot write in {folder}: {nearest} is a file, not a folder")
    with _writing(folder):
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from changing `path` between this one's reading and its writing."""
    from filelock import FileLock

    target = path.resolve()
    lock = target.with_name(f".{target.name}.lock")
    with ExitStack() as stack:
        with _writing(path):
            stack.enter_context(FileLock(lock))
        # Removed while it is held: a run that waits for it sees that, and makes a new one.
        stack.callback(_remove, lock)
        yield


def _remove(lock: Path) -> None:
    with suppress(OSError):
        lock.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
