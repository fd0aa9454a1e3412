"""The `Core` of a kernel that is being staged: each step becomes a statement."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilecore.device import dma
from tilecore.device.log import Pipe
from tilecore.export.kernel import ir, terms
from tilecore.export.kernel.staging.flow import Flow
from tilecore.export.kernel.staging.values import (
    Range,
    Runtime,
    Unstageable,
    is_float,
    same,
    term_of,
)
from tilecore.export.kernel.staging.view import StagedView
from tilecore.export.kernel.steps import spelled
from tilecore.export.kernel.tiles import Calls
from tilecore.kernel.core import Barrier, Core
from tilecore.kernel.launch import Launch
from tilecore.values.arith import dense_strides, product
from tilecore.values.dtypes import Array, itemsize
from tilecore.values.errors import Decline, unknown
from tilecore.values.expr import Expr

_MIXED = "a generated kernel runs on cube cores or on vector cores, and this one needs both"


class StagedCore(Core):
    """`constants` has the run-time value of each number of the graph that the record holds."""

    def __init__(self, flow: Flow, launch: Launch, constants: Mapping[float, Any]) -> None:
        super().__init__(launch, 0)
        vars(self).update(index=Runtime(terms.BLOCK_INDEX), blocks=Runtime(terms.BLOCK_DIM))
        del self.tiling_key
        self.buffers: dict[Expr, ir.Buffer] = {}
        self._flow, self._constants = flow, constants
        self._dtypes = {name: tensor.dtype for name, tensor in launch.tensors.items()}
        self._homes: dict[tuple[ir.Buffer, int], Expr] = {}
        self._calls = Calls([launch.hw])  # only to learn at once what the chip cannot do

    def __getattr__(self, name: str) -> int:
        if name != "tiling_key":
            raise AttributeError(f"Core has no attribute '{name}'")
        return int(self._flow.resolved(Runtime(terms.TILING_KEY)))

    def alloc(
        self,
        name: str,
        memory: str,
        shape: Sequence[int],
        dtype: str,
        count: int = 1,
        unit: int = 0,
    ) -> StagedView:
        self._outside_loops("core.alloc")
        if self._launch.uses_cube and memory == "ub":
            raise Unstageable(_MIXED)
        buffer = ir.Buffer(name, memory, dtype if memory == "reg" else "uint8")
        # The arms of a branch share a buffer, but one path may use a name twice.
        taken = self._flow.changing(self._flow.allocated)
        number = taken[repr(buffer)] = int(self._flow.resolved(taken.get(repr(buffer), 0))) + 1
        home = self._homes.setdefault((buffer, number), terms.buffer(len(self._homes)))
        self.buffers[home] = buffer
        if memory != "reg":
            size = term_of(product(shape) * itemsize(dtype))
            self._flow.block.append(ir.Alloc(home, size, term_of(count)))
        return StagedView(memory, dtype, Runtime(home), 0, shape, dense_strides(shape))

    def workspace(self, name: str, size: int, dtype: str) -> str:
        self._outside_loops("core.workspace")
        self._dtypes[name] = dtype
        self._flow.block.append(ir.Workspace(ir.Global(name, dtype), term_of(size)))
        return name

    def require(self, condition: bool, message: str) -> None:
        """The planner keeps to it, and the audit checks it."""

    def barrier(self) -> Barrier:
        if self._launch.uses_cube:
            raise Unstageable(_MIXED)
        self._flow.block.append(ir.Signal("barrier"))
        return Barrier()

    def loop(self, start: int, stop: int) -> Any:
        return Range(start, stop, may_unroll=False)

    def load(
        self, view: Any, tensor: str, offset: int, strides: Any = None, *, split: bool = True
    ) -> None:
        dst, source = self._operand(view), self._global(tensor)
        args = dst, source, _integer(offset), _strides(strides)
        self._step("load", self._pipe(dma.GLOBAL, view.memory), args, dst, source)

    def store(
        self,
        tensor: str,
        offset: int,
        view: Any,
        strides: Any = None,
        *,
        accumulate: bool = False,
        split: bool = True,
        relu: bool = False,
    ) -> None:
        src, target = self._operand(view), self._global(tensor)
        args = target, _integer(offset), src, _strides(strides), bool(accumulate), bool(relu)
        pipe = self._pipe(view.memory, dma.GLOBAL)
        self._step("store", pipe, args, target, src).anew = not accumulate

    def gather(
        self, view: Any, tensor: str, indices: Any, rows: int, pitch: int, offset: int = 0
    ) -> None:
        dst, source, places = self._operand(view), self._global(tensor), self._operand(indices)
        args = dst, source, places, *map(_integer, (rows, pitch, offset))
        self._step("gather", "MTE2", args, dst, source).indices = places

    def scatter(
        self,
        tensor: str,
        indices: Any,
        view: Any,
        rows: int,
        pitch: int,
        offset: int = 0,
        *,
        accumulate: bool = True,
    ) -> None:
        src, target, places = self._operand(view), self._global(tensor), self._operand(indices)
        args = target, places, src, *map(_integer, (rows, pitch, offset))
        step = self._step("scatter" if accumulate else "put", "MTE3", args, target, src)
        step.indices, step.anew = places, False

    def take(self, dst: Any, src: Any, indices: Any) -> None:
        operands = tuple(map(self._operand, (dst, src, indices)))
        self._step("take", "V", operands, *operands)

    def map(self, op: Any, dst: Any, *srcs: Any) -> None:
        operands = tuple(map(self._operand, (dst, *srcs)))
        self._step("map", "V", (op, *operands), *operands)

    def fold(self, op: Any, dst: Any, src: Any, axis: Any, weights: Any = None) -> None:
        given = axis if isinstance(axis, tuple) else (axis,)
        axes = None if axis is None else tuple(int(x) % len(src.shape) for x in given)
        result, terms, factors = map(self._operand, (dst, src, weights))
        self._step("fold", "V", (op, result, terms, axes, factors), result, terms, factors)

    def mmad(self, acc: Any, a: Any, b: Any, init: bool) -> None:
        operands = tuple(map(self._operand, (acc, a, b)))
        # A copy from the bias table takes place within the product that follows it.
        tables = [home for home, buffer in self.buffers.items() if buffer.memory == "bias"]
        whole = (self._operand(StagedView("bias", "uint8", Runtime(x), 0, (), ())) for x in tables)
        args = *operands, _integer(init)
        self._step("mmad", "M", args, *operands, *whole).anew = term_of(init)

    def copy(self, dst: Any, src: Any) -> None:
        operands = self._operand(dst), self._operand(src)
        self._step("copy", self._pipe(src.memory, dst.memory), operands, *operands)

    def fill(self, dst: Any, value: complex) -> None:
        args = self._operand(dst), self._operand(value)
        self._step("fill", dma.fill_pipe(dst.memory), args, args[0])

    def iota(self, dst: Any, start: float, step: float = 1) -> None:
        args = tuple(map(self._operand, (dst, start, step)))
        self._step("iota", "V", args, args[0])

    def discard(self, view: Any) -> None:
        """Only the audit cares."""

    def read(self, view: Any, low: int, high: int) -> Any:
        src = self._operand(view)
        step = self._step("read", "S", (src, _integer(low), _integer(high)), None, src)
        step.result = self._flow.new_variable("value")
        self._flow.names[step.result] = ir.Name(1000, "value")  # until the kernel names it
        return Runtime(step.result)

    def _new_plane(self, memory: str, size: int, dtype: str) -> Array:
        raise Unstageable("a staged view has no elements")

    def _step(
        self, kind: str, pipe: Pipe, args: tuple[Any, ...], writes: Any, *reads: Any
    ) -> ir.Step:
        stored = (x for x in reads if isinstance(x, ir.Global | ir.Operand))
        step = ir.Step(kind, pipe, args, writes, tuple(stored))
        try:
            spelled(step, self._calls, lambda each: "")
        except Decline as refusal:
            raise Unstageable(str(refusal)) from None
        self._flow.block.append(step)
        return step

    def _operand(self, value: Any) -> Any:
        if isinstance(value, StagedView):
            return ir.Operand(value.term, value.dtype, value.memory)
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float):
            value = self._constants.get(value, value)
        if isinstance(value, Runtime):
            return ir.Operand(value.term, "float32" if is_float(value) else "int64", "reg")
        return value

    def _global(self, name: str) -> ir.Global:
        if name not in self._dtypes:
            raise KeyError(unknown("tensor", name, self._dtypes))
        return ir.Global(name, self._dtypes[name])

    def _pipe(self, source: str, target: str) -> Pipe:
        hw = self._launch.hw
        if (pipe := dma.pipe_between(source, target, hw.dma)) is None:
            raise Unstageable(f"{hw.name} has no path from {source} to {target}")
        return pipe

    def _outside_loops(self, call: str) -> None:
        if self._flow.loop_depth:
            raise Unstageable(f"{call} is called in a run-time loop")


def _integer(value: Any) -> ir.Integer:
    return ir.Integer(term_of(value))


def _strides(strides: Sequence[Any] | None) -> list[ir.Integer] | None:
    if strides is None or same(tuple(strides), (1,)):
        return None
    return [ir.Integer(terms.dims([*map(term_of, strides)]))]
