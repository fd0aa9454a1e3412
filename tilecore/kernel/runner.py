"""Running a scheduled elementwise region on one tile after another."""

from collections.abc import Callable, Mapping, Sequence
from operator import index as as_int
from typing import Any

from tilecore.graph.graph import Node
from tilecore.graph.lowering import FILL
from tilecore.graph.maps import CAST
from tilecore.graph.schedule import Instruction, Program, Slot
from tilecore.kernel.core import Core
from tilecore.kernel.view import View

Load = Callable[[Node, View, View | None], None]
Store = Callable[[int, View], None]


class Runner:
    """A `Program` on a core, in buffers that the kernel has allocated: one for each of its own."""

    def __init__(self, core: Core, program: Program, buffers: Sequence[View]) -> None:
        core.require(
            len(buffers) >= len(program.buffers),
            f"the schedule needs {len(program.buffers)} buffers, but has {len(buffers)}",
        )
        self._core, self._program, self._buffers = core, program, buffers
        self._bound: dict[tuple[int, ...], list[tuple[Instruction, View, list[Any]]]] = {}

    def run(
        self,
        shape: Sequence[int],
        load: Load,
        store: Store,
        held: Mapping[Node, View] | None = None,
    ) -> None:
        """Compute one dense tile of `shape`.

        `load(leaf, view, spare)` must fill the view; `spare` is scratch for a leaf that was
        scheduled to `expand`. `store(port, view)` gets each output, by its position, and must be
        done with it on return. `held` gives the held leaves, as views that broadcast to `shape`.
        """
        core, sizes = self._core, tuple(map(as_int, shape))
        if sizes not in self._bound:
            self._bound[sizes] = self._bind(sizes)
        for step, view, args in self._bound[sizes]:
            if step.leaf is not None:
                load(step.leaf, view, args[0])
            elif step.op is None:
                store(step.port, view)
            elif step.op is FILL:
                core.fill(view, args[-1])
            else:
                if held:
                    args = [held[arg] if type(arg) is Node else arg for arg in args]
                if step.op is CAST:
                    core.copy(view, args[0])
                else:
                    core.map(step.op, view, *args)

    def _bind(self, shape: tuple[int, ...]) -> list[tuple[Instruction, View, list[Any]]]:
        views: dict[Slot, View] = {}

        def bound(arg: Any) -> Any:
            if type(arg) is not Slot:
                return arg
            if arg not in views:
                views[arg] = self._buffers[arg.buffer].carve(shape, arg.dtype)
            return views[arg]

        return [
            (step, bound(step.slot), [bound(arg) for arg in step.args or (step.spare,)])
            for step in self._program.instructions
        ]
