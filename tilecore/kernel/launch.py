"""What the device is asked to run, and how a kernel's mistakes are traced to its source."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

import attrs

from tilecore.values.hardware import Hardware
from tilecore.values.report import Fault, Rule

if TYPE_CHECKING:
    from tilecore.kernel.core import Core

_ENGINE_FOLDERS = tuple(
    str(Path(__file__).parents[1] / name) for name in ("device", "kernel", "values")
)


@attrs.frozen
class Tensor:
    """A flat range of global memory."""

    name: str
    size: int
    dtype: str
    role: Literal["input", "output", "workspace"]
    read_whole: bool = False  # the result depends on every element
    prefilled: bool = False  # an output that holds zeros, or an input, before the launch
    same_as: str = ""  # the input whose memory this output is


@attrs.frozen
class Launch:
    """A kernel with its record bound, and everything that the host passes with it."""

    kernel: Callable[["Core"], Iterator[Any] | None]
    hw: Hardware
    tensors: Mapping[str, Tensor]
    block_dim: int
    workspace_bytes: int = 0
    schedule_mode: int = 0
    uses_cube: bool = False
    limit_divisor: int = 1  # divides the limits on reading it without data, for those who read many
    tiling_key: int = 0
    contradiction: str | None = None  # in the record, so that the kernel must not run
    # Ascend C moves whole blocks, so it may pass a tensor's end by less than this, and write an
    # element twice. Its undefined values are found by running it. None is for a Python kernel.
    tail_bytes: int | None = None

    @property
    def cores(self) -> int:
        """How many blocks the chip runs at once."""
        return self.hw.cube_cores if self.uses_cube else self.hw.vector_cores


class RuleBroken(Exception):
    """A kernel broke a rule so that it cannot go on."""

    def __init__(self, rule: Rule, message: str) -> None:
        super().__init__(message)
        self.rule = rule


@attrs.frozen
class Source:
    """A line of a kernel."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{'/'.join(Path(self.file).parts[-2:])}:{self.line}"

    def who(self, core: int) -> str:
        return f"core {core} ({self})"

    def told(self, core: int, message: str) -> str:
        return f"core {core}: {message} ({self})"


@attrs.frozen
class CppLine(Source):
    """A line of Ascend C. What happens there is told as a compiler would, for editors to follow."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def told(self, core: int, message: str) -> str:
        return f"{self}: core {core}: {message}"


def kernel_line(frame: FrameType) -> Source:
    """The innermost line of the kernel itself that led to `frame`."""
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_ENGINE_FOLDERS):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)


def fault_at(rule: Rule, core: int, message: str, source: Source) -> Fault:
    return Fault(rule, source.told(core, message))


def fault_from(error: Exception, core: int) -> Fault:
    """An exception that escaped a kernel. On the board, the same record would hang or trap."""
    lines = [Source(f.f_code.co_filename, line) for f, line in walk_tb(error.__traceback__)]
    outside = [
        source
        for source in lines
        if not source.file.startswith(_ENGINE_FOLDERS) and "numpy" not in Path(source.file).parts
    ]
    source = (outside or lines)[-1]
    if isinstance(error, RuleBroken):
        return fault_at(error.rule, core, str(error), source)
    is_typo = isinstance(error, AttributeError | NameError)
    what = "failed" if is_typo else "cannot run with this TilingData"
    message = f"the kernel {what}: {type(error).__name__}: {error}"
    return fault_at("record", core, message, source)
