"""The reading without data: it logs each step, and checks the rules that one step can break."""

import sys
from collections.abc import Iterable, Sequence
from operator import index as as_int
from typing import Any

import attrs
import numpy as np

from tilecore.device import dma, fractals
from tilecore.device.copies import Copies
from tilecore.device.log import Log, Pipe, Region, Step, Transfer
from tilecore.device.masks import defined_in_all, first_undefined, mark, region_of
from tilecore.device.recorder import Recorder
from tilecore.graph.maps import CAST, primitive_of
from tilecore.graph.primitive import Primitive
from tilecore.kernel.core import SCALE_BLOCK, Barrier, Core, Operand
from tilecore.kernel.launch import Launch, RuleBroken, Tensor, kernel_line
from tilecore.kernel.view import Allocation, View
from tilecore.values.arith import align_up, dense_strides
from tilecore.values.dtypes import Array, is_inexact, itemsize, kind_of, number_dtype
from tilecore.values.errors import PluginError, unknown


def record(launch: Launch, *, batched: bool = True) -> Log:
    """Log every step of a launch. Unless `batched`, loops run pass by pass."""
    return Recorder(launch, batched).run(DryCore)


class DryCore(Core):
    """A class of blocks. Its views hold masks of which lanes are defined."""

    def __init__(self, recorder: Recorder, index: int) -> None:
        super().__init__(recorder.launch, index)
        self._recorder = recorder
        self._hw = recorder.launch.hw
        self._copies: dict[Allocation, Copies] = {}
        self._scaled: dict[str, bool] = {}  # whether what L0A and L0B hold came with block scales
        self._lost = ""  # the turn that may be why lanes are undefined
        recorder.looper.on_jump = self._jump

    def loop(self, start: int, stop: int) -> Iterable[int]:
        return self._recorder.looper.loop(start, stop)

    def barrier(self) -> Barrier:
        self._outside_loops("core.barrier")
        launch = self._launch
        if launch.schedule_mode != 1:
            message = f"a barrier needs schedule_mode 1, not {launch.schedule_mode}"
            self._recorder.fault("launch", message)
        if launch.block_dim > launch.cores:
            message = f"a barrier with blockDim {launch.block_dim} hangs on {launch.cores} cores"
            self._recorder.fault("launch", message)
        self._log("barrier", "S")
        return Barrier()

    def load(
        self,
        view: View,
        tensor: str,
        offset: int,
        strides: Sequence[int] | None = None,
        *,
        split: bool = True,
    ) -> None:
        if view.size:
            region = region_of(view)
            pipe, transfer = self._transfer(view, region, tensor, "read", strides, split)
            self._log("load", pipe, (), (view, region, True), transfer=transfer, offset=offset)

    def store(
        self,
        tensor: str,
        offset: int,
        view: View,
        strides: Sequence[int] | None = None,
        *,
        accumulate: bool = False,
        split: bool = True,
        relu: bool = False,
    ) -> None:
        if view.size:
            region = region_of(view)
            mode: dma.Mode = "accumulate" if accumulate else "write"
            pipe, transfer = self._transfer(view, region, tensor, mode, strides, split)
            if relu and pipe != "FIX":
                raise RuleBroken("dma", f"only a store from l0c applies a ReLU, not one of {view}")
            self._need_defined(view, f"stores to '{tensor}' at {offset}")
            self._log("store", pipe, (view,), transfer=transfer, offset=offset)

    def gather(
        self, view: View, tensor: str, indices: View, rows: int, pitch: int, offset: int = 0
    ) -> None:
        if view.size:
            region = region_of(view)
            pipe, transfer = self._indexed(view, region, tensor, "read", indices, rows, pitch)
            written = view, region, True
            self._log("gather", pipe, (indices,), written, transfer=transfer, offset=offset)

    def scatter(
        self,
        tensor: str,
        indices: View,
        view: View,
        rows: int,
        pitch: int,
        offset: int = 0,
        *,
        accumulate: bool = True,
    ) -> None:
        if view.size:
            region = region_of(view)
            mode: dma.Mode = "accumulate" if accumulate else "write"
            pipe, transfer = self._indexed(view, region, tensor, mode, indices, rows, pitch)
            self._need_defined(view, f"scatters to '{tensor}'")
            self._log("scatter", pipe, (view, indices), transfer=transfer, offset=offset)

    def take(self, dst: View, src: View, indices: View) -> None:
        self._on_one_vector_core(dst, [src, indices])
        taken = (indices.size, *src.shape[1:])
        if (dst.shape, dst.dtype, indices.shape) != (taken, src.dtype, taken[:1]):
            raise RuleBroken("bounds", f"the rows of {src} at {indices} do not give {dst}")
        if kind_of(indices.dtype) != "int":
            raise RuleBroken("bounds", f"{indices} holds {indices.dtype}, not integers")
        self._need_indices(indices)
        self._write("take", "V", dst, [src, indices], None, np.asarray(src._array.all(0)))

    def map(self, op: Any, dst: View, *srcs: Operand) -> None:
        views = [src for src in srcs if isinstance(src, View)]
        self._on_one_vector_core(dst, views)
        numbers = [(at, number_dtype(x)) for at, x in enumerate(srcs) if not isinstance(x, View)]
        self._write("map", "V", dst, views, primitive_of(op), numbers=tuple(numbers))

    def fold(
        self,
        op: Any,
        dst: View,
        src: View,
        axis: int | tuple[int, ...],
        weights: View | None = None,
    ) -> None:
        srcs = [src] if weights is None else [src, weights]
        self._on_one_vector_core(dst, srcs)
        if weights is not None and op is not np.add:
            raise PluginError(f"core.fold takes weights with np.add, not with {op!r}")
        axes = [each % len(src.shape) for each in (axis if isinstance(axis, tuple) else (axis,))]
        kept = tuple(1 if each in axes else size for each, size in enumerate(src.shape))
        dropped = tuple(size for each, size in enumerate(src.shape) if each not in axes)
        if dst.shape not in (kept, dropped):
            raise RuleBroken("bounds", f"reducing {src} along {axes} does not give {dst}")
        _need_broadcast(srcs[1:], src)
        defined: Any = defined_in_all(srcs)
        if defined is not True:
            defined = np.broadcast_to(defined, src.shape).all(tuple(axes)).reshape(dst.shape)
        self._write("fold", "V", dst, srcs, primitive_of(op), defined, axes=tuple(axes))

    def mmad(self, acc: View, a: View, b: View, init: bool) -> None:
        if [view._buffer.memory for view in (acc, a, b)] != ["l0c", "l0a", "l0b"]:
            raise RuleBroken("dma", f"the cube works on l0c, l0a and l0b, not {acc}, {a} and {b}")
        (m, k), (_, n) = a.shape, b.shape
        if (acc.shape, b.shape) != ((m, n), (k, n)):
            raise RuleBroken("bounds", f"{a} times {b} does not give {acc}")
        if a.dtype != b.dtype or a.dtype not in self._hw.cube:
            raise RuleBroken("launch", f"this cube cannot multiply {a.dtype} by {b.dtype}")
        if acc.dtype != ("float32" if is_inexact(a.dtype) else "int32"):
            raise RuleBroken("launch", f"the cube cannot accumulate {a.dtype} in {acc.dtype}")
        fractals.check_scaled_product(a, [self._scaled.get(each, False) for each in ("l0a", "l0b")])
        step_m, step_k, step_n = self._hw.cube[a.dtype]
        for view, steps in ((a, (step_m, step_k)), (b, (step_k, step_n)), (acc, (step_m, step_n))):
            self._in_whole_fractals(view, steps)
        defined: Array | bool = True
        if not (a._array.all() and b._array.all()):
            defined = np.outer(a._array.all(1), b._array.all(0))
        if not init:
            defined = defined & defined_in_all([acc])
        self._write("mmad", "M", acc, [a, b] if init else [a, b, acc], None, defined)

    def copy(self, dst: View, src: View) -> None:
        source, target = src._buffer.memory, dst._buffer.memory
        pipe = self._pipe(source, target)
        if source == target:
            self._on_one_vector_core(dst, [src])
        if src.dtype != dst.dtype and pipe in ("MTE1", "MTE3") and target != "bias":
            self._recorder.fault("dma", f"{pipe} cannot convert {src.dtype} to {dst.dtype}")
        self._scaled[target] = False
        self._write("copy", pipe, dst, [src], CAST)

    def copy_scaled(self, dst: View, src: View, scales: View) -> None:
        inner = fractals.check_scaled_copy(dst, src, scales, self._hw)
        self._scaled[dst._buffer.memory] = True
        defined = defined_in_all([src])
        if not scales._array.all():
            defined = defined & np.repeat(scales._array, SCALE_BLOCK, inner)
        self._write("copy", "MTE1", dst, [src, scales], CAST, defined)

    def fill(self, dst: View, value: complex) -> None:
        self._write("fill", dma.fill_pipe(dst._buffer.memory), dst, [])

    def iota(self, dst: View, start: float, step: float = 1) -> None:
        self._on_one_vector_core(dst, [])
        self._write("iota", "V", dst, [])

    def discard(self, view: View) -> None:
        view._array[...] = False

    def read(self, view: View, low: int, high: int) -> int:
        if view.size != 1 or kind_of(view.dtype) != "int":
            raise RuleBroken("bounds", f"core.read takes one integer, not {view.dtype} {view}")
        self._need_defined(view, "reads as a bound")
        self._log("read", "S", (view,))
        self._recorder.note(
            "bounds from data",
            f"the audit assumes that each bound read from '{view._buffer.name}' is in its range, "
            "and follows the highest; `run` and `check` follow the data",
        )
        return high

    def _new_plane(self, memory: str, size: int, dtype: str) -> Array:
        return np.zeros(size, np.bool_)

    def _admit(self, buffer: Allocation) -> None:
        self._outside_loops("core.alloc")
        if buffer.memory not in ("ub", "reg") and not self._launch.uses_cube:
            raise RuleBroken("launch", f"a vector core has no {buffer.memory}; set uses_cube")
        if not 0 <= buffer.unit < self.vectors:
            raise RuleBroken("launch", f"this cube core has no vector core {buffer.unit}")
        peers = [b for b in self._allocations if b.unit == buffer.unit and b.memory != "reg"]
        if sum(each.count for each in peers) > self._hw.max_buffers:
            self._recorder.note(
                "buffers",
                f"the kernel has more than {self._hw.max_buffers} buffers: "
                "a real one must cut them from fewer allocations",
            )
        super()._admit(buffer)
        total = sum(each.bytes * each.count for each in peers if each.memory == buffer.memory)
        self._recorder.allocate(buffer, total)
        if buffer.count > 1 and buffer.memory != "reg":
            self._copies[buffer] = Copies(buffer)

    def _declare(self, tensor: Tensor) -> None:
        known = self._recorder.tensors.setdefault(tensor.name, tensor)
        if known != tensor or tensor.size < 0:
            raise RuleBroken(
                "workspace", f"cores disagree about '{tensor.name}': {known}, {tensor}"
            )
        parts = [each for each in self._recorder.tensors.values() if each.role == "workspace"]
        needed = sum(part.size * itemsize(part.dtype) for part in parts)
        if needed > self._launch.workspace_bytes:
            self._recorder.fault(
                "workspace",
                f"'{tensor.name}' ends at byte {needed}, "
                f"but workspace_bytes is {self._launch.workspace_bytes}",
            )

    def _log(
        self,
        kind: str,
        pipe: Pipe,
        srcs: Sequence[View] = (),
        written: tuple[View, Region, Array | bool] | None = None,
        op: Primitive | None = None,
        transfer: Transfer | None = None,
        offset: Any = None,
        **details: Any,
    ) -> None:
        """Take a step. `written` is its target, with the lanes that it defines there."""
        source, phase = kernel_line(sys._getframe()), self._recorder.phase
        reads, writes = tuple(map(region_of, srcs)), written[1:2] if written else ()
        step = Step(kind, pipe, phase, source, reads, writes, op, transfer, **details)
        self._recorder.add(step, offset)
        for view, region in zip(srcs, reads):
            if copies := self._copies.get(view._buffer):
                is_index = transfer and transfer.indexed and view is srcs[-1]
                copies.read("S" if is_index else pipe, region)
        if written:
            if copies := self._copies.get(written[0]._buffer):
                copies.write(self._recorder.looper.frames[-1].batch, step, written)
            mark(*written)

    def _write(
        self,
        kind: str,
        pipe: Pipe,
        dst: View,
        srcs: list[View],
        op: Primitive | None = None,
        defined: Array | bool | None = None,
        **details: Any,
    ) -> None:
        """An on-chip step. Unless `defined` says otherwise, its sources broadcast to `dst`."""
        if defined is None:
            _need_broadcast(srcs, dst)
            defined = defined_in_all(srcs)
        if dst.size:
            if defined is not True:
                self._suspect_turns(srcs)
            self._log(kind, pipe, srcs, (dst, region_of(dst), defined), op, **details)

    def _transfer(
        self,
        view: View,
        region: Region,
        name: str,
        mode: dma.Mode,
        strides: Sequence[int] | None,
        split: bool,
    ) -> tuple[Pipe, Transfer]:
        recorder, hw, reading = self._recorder, self._hw, mode == "read"
        if (tensor := recorder.tensors.get(name)) is None:
            raise RuleBroken("bounds", unknown("tensor", name, recorder.tensors))
        what = f"the {'load' if reading else 'store'} between '{name}' and {view}"
        pipe = self._pipe(
            *((dma.GLOBAL, region.memory) if reading else (region.memory, dma.GLOBAL))
        )
        steps = dense_strides(view.shape) if strides is None else list(map(as_int, strides))
        if len(steps) != len(view.shape) or min(steps, default=0) < 0:
            raise RuleBroken("dma", f"{what} cannot have the strides {steps}")
        if tensor.dtype != view.dtype and pipe not in ("FIX", "S"):
            recorder.fault("dma", f"{what} cannot convert between {tensor.dtype} and {view.dtype}")
        if not reading and tensor.role == "input":
            recorder.fault("bounds", f"{what} writes to an input")
        axes = dma.merged_axes(region, steps)
        if reason := dma.misalignment(axes, region, mode, hw):
            recorder.fault("alignment", f"{what} {reason}")
        transfer, excess = dma.describe(name, itemsize(tensor.dtype), mode, axes, region, hw)
        if excess and not split:
            recorder.fault("dma", f"{what} is one instruction, but {excess}")
        elif excess:
            recorder.note("split", f"{what} is split into several instructions: {excess}")
        if not hw.dma.byte_exact and transfer.row_bytes % hw.block_bytes and pipe != "S":
            recorder.note(
                "byte-exact",
                f"{hw.name} has no byte-exact copy: a real kernel needs a workaround for rows "
                f"of {transfer.row_bytes} bytes in '{name}'",
            )
        return pipe, transfer

    def _indexed(
        self,
        view: View,
        region: Region,
        name: str,
        mode: dma.Mode,
        indices: View,
        rows: int,
        pitch: int,
    ) -> tuple[Pipe, Transfer]:
        if (
            len(view.shape) != 2
            or indices.shape != view.shape[:1]
            or kind_of(indices.dtype) != "int"
        ):
            raise RuleBroken("bounds", f"{indices} is not one integer for each row of {view}")
        self._need_indices(indices)
        count, width = view.shape
        # A stride that cannot merge keeps the rows apart, as their indices do.
        pipe, transfer = self._transfer(view, region, name, mode, (width + 1, 1), True)
        box = ((as_int(rows), as_int(pitch)), (width, 1))
        return pipe, attrs.evolve(transfer, box=box, instructions=count, indexed=True)

    def _pipe(self, source: str, target: str) -> Pipe:
        pipe = dma.pipe_between(source, target, self._hw.dma)
        if pipe is None:
            raise RuleBroken("dma", f"{self._hw.name} has no path from {source} to {target}")
        return pipe

    def _need_defined(self, view: View, use: str) -> None:
        if lanes := first_undefined(view):
            self._suspect_turns([view])
            self._recorder.fault("undefined", f"{use} {lanes}{self._lost}")

    def _need_indices(self, indices: View) -> None:
        self._need_defined(indices, "uses as indices")
        message = "the audit assumes that each index is in range; `run` and `check` test them"
        self._recorder.note("indices", message)

    def _jump(self) -> None:
        for copies in self._copies.values():
            copies.jump()

    def _suspect_turns(self, srcs: list[View]) -> None:
        for view in srcs:
            copies = self._copies.get(view._buffer)
            if not self._lost and copies and copies.turned_at and not view._array.all():
                self._lost = (
                    f"; '{view._buffer.name}' has {view._buffer.count} copies, and keeps nothing "
                    f"when it switches to the next at {copies.turned_at}"
                )

    def _on_one_vector_core(self, dst: View, srcs: list[View]) -> None:
        home = ("ub", dst._buffer.unit)
        for view in (dst, *srcs):
            place = (view._buffer.memory, view._buffer.unit)
            if place != home and (view is dst or place[0] != "reg"):
                raise RuleBroken("dma", f"vector core {home[1]} cannot reach {view}")

    def _in_whole_fractals(self, view: View, steps: tuple[int, int]) -> None:
        """The cube touches whole fractals, so the view must sit on them inside its buffer."""
        region = region_of(view)
        outer = 0 if region.strides[0] >= region.strides[1] else 1
        pitch, lines = region.strides[outer], align_up(view.shape[outer], steps[outer])
        room = len(view._buffer.plane(view.dtype))
        line, lane = divmod(region.start, max(pitch, 1))
        if pitch % steps[1 - outer] or lane % steps[1 - outer] or (line + lines) * pitch > room:
            self._recorder.fault(
                "alignment",
                f"{view}, with lines of {pitch} from element {region.start} of {room}, "
                f"does not lie on whole {steps[0]} x {steps[1]} fractals",
            )

    def _outside_loops(self, call: str) -> None:
        if len(self._recorder.looper.frames) > 1:
            raise PluginError(f"a kernel called {call} inside core.loop, or after leaving it early")


def _need_broadcast(srcs: list[View], dst: View) -> None:
    for src in srcs:
        sizes = zip(reversed(src.shape), reversed(dst.shape))
        if len(src.shape) > len(dst.shape) or any(n not in (1, m) for n, m in sizes):
            raise RuleBroken("bounds", f"{src} does not broadcast to {dst}")
