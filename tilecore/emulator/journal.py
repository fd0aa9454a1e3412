"""What a kernel's run leaves, as runtime/journal.h writes it: findings, buffers and steps."""

import json
import linecache
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tilecore.emulator.process import Finished
from tilecore.kernel.launch import CppLine, Launch, Tensor
from tilecore.values.dtypes import Array
from tilecore.values.errors import Unsupported
from tilecore.values.report import Fault

ENTRY = np.dtype([("step", "i4"), ("block", "i4"), ("offset", "i8")])
_NAMED = (
    re.compile(r"InitBuffer\s*\(\s*(?:this\s*->\s*)?([\w.>\[\]-]+)"),
    re.compile(r"(\w+)\s*=[^=]"),
    re.compile(r"LocalTensor\s*<.*?>\s+(\w+)"),
)


@attrs.frozen
class Placed:
    """One copy of a buffer. Scratch that a call takes from spare UB has no `copies`."""

    name: str
    source: CppLine
    memory: str
    address: int
    bytes: int
    copy: int
    copies: int

    @property
    def title(self) -> str:
        return f"{self.name}[{self.copy}]" if self.copies > 1 else self.name


@attrs.frozen(eq=False)
class Journal:
    """`steps` are distinct and still as they were written; `entries` has each that was taken."""

    launch: Launch
    tensors: Sequence[Tensor]
    finished: Finished
    head: dict[str, Any]
    entries: Array

    @property
    def steps(self) -> list[list[Any]]:
        steps: list[list[Any]] = self.head.get("steps", [])
        return steps

    @property
    def is_complete(self) -> bool:
        return self.head.get("ending") == "finished" and self.finished.failure is None

    @cached_property
    def buffers(self) -> list[Placed]:
        """A line that makes buffers at several addresses, as a loop does, numbers them."""
        found: list[Placed] = []
        names: dict[tuple[Any, ...], str] = {}
        used: Counter[str] = Counter()
        for file, line, memory, address, size, copy, copies in self.head.get("buffers", ()):
            source, key = line_of(file, line), (file, line, memory, address - copy * size)
            if key not in names:
                name = _name_at(file, line) if copies else "scratch"
                used[name] += 1
                names[key] = name + f"#{used[name]}" * (used[name] > 1)
            found.append(Placed(names[key], source, memory, address, size, copy, copies))
        return found

    def graded(self, *grades: str) -> tuple[Fault, ...]:
        """The findings of the grades "fault", "stop", "caution", "note" or "undefined"."""
        return tuple(
            Fault(rule, line_of(file, line).told(block, self._filled(text, buffer)))
            for grade, rule, file, line, block, buffer, text in self.head.get("findings", ())
            if grade in grades
        )

    @property
    def faults(self) -> tuple[Fault, ...]:
        overflows = (each for each in self._overflows() if each.rule == "capacity")
        return (*overflows, *self.graded("fault", "stop"), *self._ending())

    @property
    def cautions(self) -> tuple[Fault, ...]:
        overflows = (each for each in self._overflows() if each.rule != "capacity")
        return (*overflows, *self.graded("caution"))

    @property
    def notes(self) -> tuple[str, ...]:
        printed = self.finished.printed.strip()
        said = [f"the kernel printed: {printed}"] * bool(printed)
        return (*(each.message for each in self.graded("note")), *said)

    def budgets(self) -> Iterator[tuple[int, list[Placed]]]:
        """Each different set of buffers that a block holds at once, with a block that does."""
        kinds = [step[0] in ("alloc", "reset") for step in self.steps]
        marks = self.entries[np.array(kinds, np.bool_)[self.entries["step"]]]
        held: dict[int, list[int]] = {}
        sets: dict[tuple[int, ...], int] = {}
        for number, block in zip(marks["step"].tolist(), marks["block"].tolist()):
            if self.steps[number][0] == "alloc":
                held.setdefault(block, []).append(self.steps[number][-1])
            else:
                sets.setdefault(tuple(held.pop(block, ())), block)
        for block, numbers in held.items():
            sets.setdefault(tuple(numbers), block)
        for each, block in sets.items():
            yield block, [self.buffers[number] for number in each]

    def _overflows(self) -> Iterator[Fault]:
        """Kernels that take all of UB are common, so its reserved end is only a caution."""
        hw, reported = self.launch.hw, set[str]()
        for block, buffers in self.budgets():
            for memory in {each.memory for each in buffers} - reported - {"fixpipe"}:
                own = [each for each in buffers if each.memory == memory]
                room = hw.capacity(memory)
                if over := [each for each in own if each.address + each.bytes > room]:
                    used = max(each.address + each.bytes for each in over)
                    items = " + ".join(
                        f"{b.name} {b.copies} x {b.bytes}" for b in own if not b.copy
                    )
                    message = f"{memory} needs {used} bytes but has {room}: {items}"
                    if memory == "ub" and used <= hw.ub_bytes:
                        message += f"; the platform reserves the last {hw.ub_reserved_bytes}"
                        yield Fault("instruction", over[0].source.told(block, message))
                    else:
                        reported.add(memory)
                        yield Fault("capacity", over[0].source.told(block, message))

    def _ending(self) -> Iterator[Fault]:
        what = self.finished.failure
        if self.head.get("ending") == "endless":
            what = f"does not end within the limit of {self.head['most_steps']} steps"
        elif not self.head:
            what = what or "exits"
        file, line, block = self.head.get("last", ("", 0, 0))
        if what and file:
            message = f"the kernel {what}; this is the last call that it made"
            yield Fault("launch", line_of(file, line).told(block, message))
        elif what:
            yield Fault("launch", f"the kernel {what}")

    def _filled(self, text: str, buffer: int) -> str:
        if buffer < 0:
            return text
        return text.replace(
            "{}", f"{self.buffers[buffer].memory} buffer '{self.buffers[buffer].title}'"
        )


def journal_from(finished: Finished, launch: Launch, tensors: Sequence[Tensor]) -> Journal:
    """Raises Unsupported if the kernel made a call that the emulator lacks."""
    line, ended, rest = finished.answer.partition(b"\n")
    head = json.loads(os.fsdecode(line)) if ended else {}
    entries = np.frombuffer(rest, ENTRY, len(rest) // ENTRY.itemsize)
    journal = Journal(launch, tensors, finished, head, entries)
    for grade, _, file, number, _, _, text in head.get("findings", ()):
        if grade == "unsupported":
            raise Unsupported(f"{line_of(file, number)}: the emulator lacks {text}")
    return journal


def line_of(file: str, line: int) -> CppLine:
    """From the current folder, if it lies below that."""
    path, here = Path(os.path.normpath(file)), Path.cwd()
    return CppLine(str(path.relative_to(here) if path.is_relative_to(here) else path), line)


def _name_at(file: str, line: int) -> str:
    """What the source calls the buffer that this line makes."""
    linecache.checkcache(file)
    text = " ".join(linecache.getline(file, line + more) for more in (0, 1)).partition(";")[0]
    found = next(filter(None, (pattern.search(text) for pattern in _NAMED)), None)
    return found[1] if found else f"line {line}"
