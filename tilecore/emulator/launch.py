"""Launching a built kernel: its tensors in shared memory, and the request of runtime/device.cpp."""

import mmap
import os
from collections.abc import Iterator, Mapping, Sequence
from io import BufferedRandom
from pathlib import Path

import attrs
import numpy as np

from tilecore.emulator.compiler import RUNTIME, Unit, including
from tilecore.emulator.journal import Journal, journal_from
from tilecore.emulator.process import run_limited
from tilecore.kernel.launch import Launch, Tensor
from tilecore.values import limits
from tilecore.values.arith import align_up
from tilecore.values.dtypes import Array, itemsize, numpy_dtype
from tilecore.values.errors import LimitError
from tilecore.values.hardware import MEMORIES
from tilecore.values.shapes import Shape

DEVICE = Unit(including(RUNTIME / "device.cpp") + including(RUNTIME / "vector.cpp"), ("-O1",))
# As floats: NaN, huge, and all but zero. As integers: -1, huge, and hugely negative.
FILLERS = (0xFF, 0x7B, 0x80)
_MARGIN = 2**20  # as in device.cpp
_FIXPIPE_BYTES = 4096
_STEPS_TO_SIZE = 2000
_LEAST_STEPS, _STEPS_AN_ELEMENT = 500_000, 200

# A tensor's name, None for an absent one, or the names and shapes of a dynamic input.
Argument = str | Mapping[str, Shape] | None


@attrs.frozen(eq=False)
class Binary:
    """A program that is linked with `DEVICE`, and how it is launched.

    `arguments` has the entry's inputs and outputs; workspace and tiling follow them.
    A prefilled output starts as zeros, or as the input that `aliases` gives it.
    """

    program: Path
    launch: Launch
    arguments: tuple[Argument, ...]
    tiling: bytes = b""
    aliases: Mapping[str, str] = attrs.Factory(dict)

    @property
    def tensors(self) -> list[Tensor]:
        return [
            *self.launch.tensors.values(),
            Tensor("<workspace>", self.launch.workspace_bytes, "uint8", "workspace"),
            Tensor("<tiling>", len(self.tiling), "uint8", "input"),
        ]


@attrs.frozen
class Options:
    order: Sequence[int] | None = None  # of the blocks
    filler: int = FILLERS[0]  # every byte of fresh memory
    is_logged: bool = True
    traces_undefined: bool = False
    most_steps: int | None = None


def emulate(
    binary: Binary, inputs: Mapping[str, Array], options: Options | None = None
) -> tuple[dict[str, Array], Journal]:
    """Each output, flat, and what the run left. The outputs mean little unless it finished."""
    with _memory(binary) as file:
        places = dict(zip((each.name for each in binary.tensors), _offsets(binary)))
        given = {**inputs, **{name: inputs[source] for name, source in binary.aliases.items()}}
        for name, array in given.items():
            file.seek(places[name])
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        journal = _run(binary, file, options or Options(), is_filled=True)
        outputs = {}
        for tensor in binary.tensors:
            if tensor.role == "output":
                outputs[tensor.name] = np.empty(tensor.size, numpy_dtype(tensor.dtype))
                file.seek(places[tensor.name])
                file.readinto(outputs[tensor.name].view(np.uint8).data)
    return outputs, journal


def first_steps(binary: Binary) -> Journal:
    """The start of block 0, on zeros. It shows the buffers, at any size."""
    with _memory(binary) as file:
        return _run(binary, file, Options([0], most_steps=_STEPS_TO_SIZE), is_filled=False)


def _bytes(tensor: Tensor) -> int:
    return tensor.size * itemsize(tensor.dtype)


def _offsets(binary: Binary) -> list[int]:
    """Where each tensor starts in the shared file, and where that ends."""
    sizes = [align_up(_bytes(each) + _MARGIN, mmap.PAGESIZE) for each in binary.tensors]
    return [sum(sizes[:count]) for count in range(len(sizes) + 1)]


def _memory(binary: Binary) -> BufferedRandom:
    *_, tiling_at, end = _offsets(binary)
    descriptor = os.memfd_create("tilecore")
    os.ftruncate(descriptor, end)
    os.pwrite(descriptor, binary.tiling, tiling_at)
    return os.fdopen(descriptor, "r+b")


def _run(binary: Binary, file: BufferedRandom, options: Options, is_filled: bool) -> Journal:
    launch, tensors = binary.launch, binary.launch.tensors.values()
    endless = _LEAST_STEPS + _STEPS_AN_ELEMENT * sum(each.size for each in tensors)
    most = options.most_steps or min(endless, limits.DATA_STEPS // launch.limit_divisor)
    is_limited = most < endless and not options.most_steps
    options = attrs.evolve(options, most_steps=most)
    seconds = limits.KERNEL_SECONDS // launch.limit_divisor or 1
    seconds += sum(map(_bytes, tensors)) // limits.KERNEL_BYTES_A_SECOND * is_filled
    file.flush()
    request = " ".join(map(str, _request(binary, options, file.fileno(), is_filled)))
    finished = run_limited(binary.program, request, seconds, [file.fileno()])
    journal = journal_from(finished, launch, binary.tensors)
    if is_limited and journal.head.get("ending") == "endless":
        raise LimitError(f"the kernel takes more than {most} steps, the limit with data")
    return journal


def _request(binary: Binary, options: Options, file: int, is_filled: bool) -> Iterator[int]:
    launch, hw = binary.launch, binary.launch.hw
    order = range(launch.block_dim) if options.order is None else options.order
    yield from (options.filler, int(options.is_logged), int(options.traces_undefined))
    yield from (options.most_steps or 0, launch.block_dim, *divmod(launch.tiling_key, 2**32))
    yield from (hw.event_ids, hw.max_buffers, hw.ub_reserved_bytes, launch.cores)
    yield from (hw.ub_bytes, *map(hw.capacity, MEMORIES[1:]), _FIXPIPE_BYTES, len(order), *order)
    yield from (file, len(binary.tensors))
    for tensor, offset in zip(binary.tensors, _offsets(binary)):
        is_fresh = is_filled and tensor.role != "input" and not tensor.prefilled
        yield from (offset, _bytes(tensor), int(is_fresh))
    numbers = {tensor.name: number for number, tensor in enumerate(binary.tensors)}
    numbers |= {source: numbers[name] for name, source in binary.aliases.items()}
    yield len(binary.arguments) + 2
    for argument in (*binary.arguments, "<workspace>", "<tiling>"):
        if isinstance(argument, Mapping):
            words = _list_words(list(argument.values()))
            yield from (-2, len(words), len(argument), *words, *map(numbers.__getitem__, argument))
        else:
            yield -1 if argument is None else numbers[argument]


def _list_words(shapes: Sequence[Shape]) -> list[int]:
    """A dynamic input's descriptor, up to its pointers. The first rank also holds the count."""
    words = [
        word
        for number, shape in enumerate(shapes)
        for word in (len(shape) | (number or len(shapes)) << 32, *shape)
    ]
    return [8 * (len(words) + 1), *words]
