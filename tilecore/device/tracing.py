"""Running with data, while one block tells of each step that it takes."""

import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from tilecore.device.log import Event, Region
from tilecore.device.running import Memory, RunningCore
from tilecore.kernel.core import Barrier
from tilecore.kernel.launch import Launch, Source, kernel_line
from tilecore.kernel.view import View
from tilecore.values.dtypes import Array

# For each step: how to tell of its arguments, and which of them is the view that it is about.
_STEPS = {
    "load": ("{tensor}[{offset}]{strides} -> {view}", "view"),
    "store": ("{view} -> {tensor}[{offset}]{strides}{accumulate}", "view"),
    "gather": ("{tensor}[{offset} + {indices} * {pitch}] -> {view}", "view"),
    "scatter": ("{view} -> {tensor}[{offset} + {indices} * {pitch}]{accumulate}", "view"),
    "take": ("{dst} = {src} at {indices}", "dst"),
    "map": ("{dst} = {op}({srcs})", "dst"),
    "fold": ("{dst} = {op} of {src} along {axis}", "dst"),
    "mmad": ("{acc} {init} {a} @ {b}", "acc"),
    "copy": ("{dst} = {src}", "dst"),
    "copy_scaled": ("{dst} = {src} * {scales}", "dst"),
    "fill": ("{dst} = {value}", "dst"),
    "iota": ("{dst} = {start}, in steps of {step}", "dst"),
    "read": ("{view}, within [{low}, {high}]", "view"),
}


@attrs.frozen
class Traced:
    """One step. `values` is the live view of `buffer` that it wrote, or that it sent out."""

    passes: tuple[int, ...]  # the value of each enclosing `core.loop`
    kind: str
    text: str
    source: Source
    buffer: str | None = None
    values: Array | None = None


class TracingCore(RunningCore):
    def __init__(
        self, launch: Launch, index: int, memory: Memory, tell: Callable[[Traced], None]
    ) -> None:
        super().__init__(launch, index, memory)
        self._tell = tell
        self._passes: tuple[int, ...] = ()
        for kind in _STEPS:
            setattr(self, kind, self._telling(kind, getattr(self, kind)))

    def loop(self, start: int, stop: int) -> Iterator[int]:
        outer = self._passes
        for value in range(start, stop):
            self._passes = (*outer, value)
            yield value
        self._passes = outer

    def barrier(self) -> Barrier:
        self._tell(Traced((), "barrier", "", kernel_line(sys._getframe())))
        return super().barrier()

    def _telling(self, kind: str, step: Callable[..., Any]) -> Callable[..., Any]:
        signature, (template, subject) = inspect.signature(step), _STEPS[kind]

        def traced(*args: Any, **options: Any) -> Any:
            bound = signature.bind(*args, **options)
            bound.apply_defaults()
            view: View = bound.arguments[subject]
            text = template.format(**{k: _words(k, v) for k, v in bound.arguments.items()})
            told = Traced(self._passes, kind, text, kernel_line(sys._getframe()))
            try:
                result = step(*args, **options)
            except Exception:
                self._tell(told)
                raise
            self._tell(attrs.evolve(told, buffer=view._buffer.name, values=view._array))
            return result

        return traced


def told_of(event: Event) -> Traced:
    """A step of a log, which has no values."""
    step = event.step
    reads, writes = (", ".join(map(_place, side)) for side in (step.reads, step.writes))
    if flag := step.flag:
        text = f"{flag.source}_{flag.target} {flag.queue or flag.id}"
    elif transfer := step.transfer:
        tensor = f"{transfer.tensor}[{event.offset}]"
        sides = (tensor, writes) if transfer.mode == "read" else (reads, tensor)
        text = " -> ".join(each or "a scalar" for each in sides)
    elif writes:
        text = f"{writes} = {step.op.name if step.op else step.kind}({reads})"
    else:
        text = reads or step.pipe
    return Traced(event.passes, step.kind, text, step.source)


def _place(region: Region) -> str:
    return _view_text(region.buffer, region.shape, region.dtype, region.start)


def _view_text(buffer: str, shape: tuple[int, ...], dtype: str, start: int) -> str:
    sizes = "x".join(map(str, shape))
    return f"{buffer}<{sizes or 1} {dtype}{f' from {start}' * (start > 0)}>"


def _words(name: str, value: Any) -> str:
    if isinstance(value, View):
        array, buffer = value._array, value._buffer
        start = (array.ctypes.data - buffer.planes[value.dtype].ctypes.data) // array.itemsize
        return _view_text(buffer.name, value.shape, value.dtype, start)
    match name:
        case "srcs":
            return ", ".join(_words("", each) for each in value)
        case "op":
            return str(getattr(value, "name", None) or value.__name__)
        case "strides":
            return "" if value is None else f" by {[int(each) for each in value]}"
        case "accumulate":
            return ", added" if value else ""
        case "init":
            return "=" if value else "+="
    return str(value)
