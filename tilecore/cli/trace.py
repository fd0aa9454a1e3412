"""What `check --trace` prints and saves."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tilecore.device.running import Memory, RunningCore, execute
from tilecore.device.tracing import Traced, TracingCore, told_of
from tilecore.engine.tiling import Tiling, launch_of, origin_of
from tilecore.kernel.core import Core
from tilecore.kernel.launch import Launch
from tilecore.report.text import table
from tilecore.values import limits
from tilecore.values.dtypes import Array
from tilecore.values.errors import InputError, TilecoreError, brief, unknown
from tilecore.values.files import write_atomically
from tilecore.values.report import DeviceError

_MOST_STEPS = 10_000
_MOST_FILES = 200


@attrs.frozen
class Request:
    core: int
    steps: range
    dumps: tuple[str, ...]
    folder: Path


def steps_from(text: str | None) -> range:
    """`12`, `12:20`, `12:` or `:20`, with both ends included."""
    found = re.fullmatch(r"(\d{0,9})(:?)(\d{0,9})", (text or "").strip())
    first = int(found[1] or 0) if found else 0
    if found is None or (found[3] and int(found[3]) < first):
        raise InputError(f"--steps takes a step or FIRST:LAST, not {brief(text)}")
    only_one = found[1] and not found[2]
    return range(first, (first if only_one else int(found[3] or limits.DATA_STEPS)) + 1)


class _Enough(TilecoreError):
    """Stops the run once the last wanted step has been taken."""


class Trace:
    """One block's steps on these inputs. A tiling that breaks rules runs as far as it can."""

    def __init__(self, tiling: Tiling, inputs: Sequence[Array], request: Request) -> None:
        self.rows: list[dict[str, Any]] = []
        self.notes: list[str] = []
        self._request, self._taken, self._saved = request, 0, 0
        if not 0 <= request.core < min(tiling.block_dim, limits.BLOCKS):
            raise InputError(f"there is no core {request.core}: block_dim is {tiling.block_dim}")
        if origin_of(tiling).source:
            self._replay(tiling, inputs)
        else:
            self._run(tiling, inputs)
        if not self.rows:
            self.notes.append(f"core {request.core} takes {self._taken} steps")

    def _replay(self, tiling: Tiling, inputs: Sequence[Array]) -> None:
        """Ascend C leaves a log of its steps, but not of their values."""
        from tilecore.engine.emulated import examined

        if self._request.dumps:
            raise InputError("--dump needs a Python kernel; in Ascend C, use AscendC::printf")
        log = examined(tiling, inputs).log
        with suppress(_Enough):
            for event in log.replay(self._request.core) if log else ():
                self._add(told_of(event))

    def _run(self, tiling: Tiling, inputs: Sequence[Array]) -> None:
        request, names = self._request, [each.name for each in tiling.buffers]
        for name in request.dumps:
            if name not in names:
                raise InputError(unknown("buffer", name, names))
        named = {node.name: x for node, x in zip(origin_of(tiling).problem.traced.inputs, inputs)}
        # The other blocks matter only if they can hand over data at a barrier.
        others = range(min(tiling.block_dim, limits.BLOCKS)) if tiling.schedule_mode else ()
        order = [request.core, *(each for each in others if each != request.core)]
        try:
            execute(launch_of(tiling), named, order=order, new_core=self._new_core)
        except _Enough:
            pass
        except DeviceError as error:
            self.notes.append(f"the trace stopped after {self._taken} steps: {error}")

    def _new_core(self, launch: Launch, index: int, memory: Memory) -> Core:
        if index == self._request.core:
            return TracingCore(launch, index, memory, self._add)
        return RunningCore(launch, index, memory)

    def _add(self, step: Traced) -> None:
        number, self._taken = self._taken, self._taken + 1
        if number >= self._request.steps.stop:
            raise _Enough
        if len(self.rows) >= _MOST_STEPS:
            self.notes.append(f"the trace is cut short; --steps {number}: shows what follows")
            raise _Enough
        if number in self._request.steps:
            row = {"step": number, "passes": list(step.passes), "kind": step.kind}
            row |= {"text": step.text, "values": _summary(step.values), "source": str(step.source)}
            self.rows.append(row | self._dump(number, step))

    def _dump(self, number: int, step: Traced) -> dict[str, str]:
        request = self._request
        if step.values is None or step.buffer is None or step.buffer not in request.dumps:
            return {}
        self._saved += 1
        if self._saved == _MOST_FILES + 1:
            self.notes.append(f"{_MOST_FILES} files are saved; --steps {number}: saves the next")
        if self._saved > _MOST_FILES:
            return {}
        name = re.sub(r"[^\w.-]", "_", step.buffer)
        path, content = request.folder / f"core{request.core}_step{number}_{name}.npy", io.BytesIO()
        np.save(content, _loadable(step.values))
        try:
            request.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write in {request.folder}: {error.strerror}") from error
        write_atomically(path, content.getvalue())
        return {"file": str(path)}

    def lines(self) -> Iterator[str]:
        yield f"core {self._request.core}:"
        rows = [
            (
                row["step"],
                ".".join(map(str, row["passes"])),
                row["source"],
                row["kind"],
                f"{row['text']}  {row['values']}"
                + f"  saved as {row.get('file')}" * ("file" in row),
            )
            for row in self.rows
        ]
        yield table([("step", "iteration", "line", "", ""), *rows], "  ")


def _loadable(values: Array) -> Array:
    """numpy alone cannot read back bfloat16 or fp8, and float32 holds them exactly."""
    return values if values.dtype.type.__module__ == "numpy" else values.astype(np.float32)


def _summary(values: Array | None) -> str:
    if values is None or not values.size:
        return ""
    numbers = np.abs(values) if values.dtype.kind == "c" else values.astype(np.float64)
    known = numbers[~np.isnan(numbers)]
    parts = [f"{known.min():.6g} to {known.max():.6g}"] if known.size else []
    parts += [f"{numbers.size - known.size} NaN"] * (known.size < numbers.size)
    return f"({'magnitude ' * (values.dtype.kind == 'c')}{', '.join(parts)})"
