"""The scheduler: an elementwise region, ordered and assigned to buffers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Literal

import attrs

from tilecore.graph.graph import Node, Number
from tilecore.graph.lowering import Lowered, Operation, Value, lower
from tilecore.graph.maps import CAST, MUL_ADD
from tilecore.graph.ordering import LOGICAL, Switches, best_order
from tilecore.graph.primitive import Primitive
from tilecore.values.dtypes import itemsize


@attrs.frozen
class Slot:
    """A buffer, read as one dtype."""

    buffer: int
    dtype: str


@attrs.frozen
class Instruction:
    """Load `leaf` into `slot`, compute `slot` from `args`, or store it as output `port`."""

    kind: Literal["load", "map", "store"]
    slot: Slot
    value: str  # the name of what the slot then holds
    live: int  # buffers in use during this step
    op: Primitive | None = None
    args: tuple[Slot | Node | Number, ...] = ()  # a Node is a held leaf
    leaf: Node | None = None
    spare: Slot | None = None  # room for a load's source, to be expanded from
    port: int = 0


@attrs.frozen
class Buffer:
    element_bytes: int
    transferred: bool  # loaded into or stored from, so a second copy brings overlap


@attrs.frozen(eq=False)
class Program:
    """A scheduled region. `len(buffers)` is its physical count P."""

    instructions: tuple[Instruction, ...]
    buffers: tuple[Buffer, ...]
    exact: bool  # whether the search finished, or the order is the best found within its budget
    _lowered: Lowered = attrs.field(repr=False)

    @cached_property
    def widest(self) -> int:
        """Bytes of the widest element that any buffer holds."""
        return max(buffer.element_bytes for buffer in self.buffers)

    @cached_property
    def loads(self) -> tuple[Node, ...]:
        return tuple(step.leaf for step in self.instructions if step.leaf is not None)

    @cached_property
    def logical(self) -> int:
        """The logical count L: the least peak with every switch off."""
        return best_order(self._lowered, LOGICAL).peak


def schedule(
    outputs: Sequence[Node],
    *,
    compute: str = "float32",
    dtypes: Sequence[str] | None = None,
    held: Mapping[Node, str] | None = None,
    loaded_as: Mapping[Node, str] | None = None,
    expand: Collection[Node] = (),
    dedicated: bool = False,
    switches: Switches = Switches(),  # noqa: B008
) -> Program:
    """Schedule the elementwise region that ends in `outputs`, which come out as `dtypes`.

    A leaf is loaded just before its first use, unless it is `held`: kept on chip by the kernel,
    in the given dtype, as a register or a fold's result is. A load gives the leaf's own dtype, or
    the one in `loaded_as`. Loads of the leaves in `expand` get a spare buffer, for chips whose
    loads cannot broadcast. With `dedicated`, each load and each output has a buffer of its own,
    all loads come first and all stores last.
    """
    wanted = tuple(dtypes or (node.dtype for node in outputs))
    if dedicated:
        switches = attrs.evolve(switches, mul_add=False)
    kept, loaded = tuple((held or {}).items()), tuple((loaded_as or {}).items())
    return _schedule(
        tuple(outputs), compute, wanted, kept, loaded, frozenset(expand), dedicated, switches
    )


@lru_cache(maxsize=4096)
def _schedule(
    outputs: tuple[Node, ...],
    compute: str,
    dtypes: tuple[str, ...],
    held: tuple[tuple[Node, str], ...],
    loaded_as: tuple[tuple[Node, str], ...],
    expand: frozenset[Node],
    dedicated: bool,
    switches: Switches,
) -> Program:
    lowered = lower(outputs, dtypes, dict(held), compute, dict(loaded_as))
    expanded = {v for each in lowered.operations for v in each.buffered if v.leaf in expand}
    order = best_order(lowered, switches, expanded)
    assigner = _Assigner(order.operations, lowered.outputs, expanded, switches, dedicated)
    instructions = assigner.run()
    buffers = tuple(
        Buffer(size, index in assigner.transferred) for index, size in enumerate(assigner.sizes)
    )
    return Program(instructions, buffers, order.exact, lowered)


class _Assigner:
    """Walks an order, taking a free buffer for each value and returning it after its last use."""

    def __init__(
        self,
        operations: Sequence[Operation],
        outputs: Sequence[Value],
        expanded: Collection[Value],
        switches: Switches,
        dedicated: bool,
    ) -> None:
        self.operations, self.outputs, self.expanded = operations, outputs, expanded
        self.switches, self.dedicated = switches, dedicated
        self.early = switches.early_stores and not dedicated
        self.uses = Counter(value for each in operations for value in each.buffered)
        self.uses.update(() if self.early else outputs)
        self.sizes: list[int] = []
        self.transferred: set[int] = set()
        self.free: list[int] = []
        self.slots: dict[Value, Slot] = {}
        self.instructions: list[Instruction] = []

    def run(self) -> tuple[Instruction, ...]:
        if self.dedicated:
            for operation in self.operations:
                self.load(operation)
        for operation in self.operations:
            self.load(operation)
            self.compute(operation)
        for value in () if self.early else self.outputs:
            self.store(value)
        return tuple(self.instructions)

    @property
    def live(self) -> int:
        return len(self.sizes) - len(self.free)

    def take(self, dtype: str, transfer: bool) -> Slot:
        size = itemsize(dtype)
        usable = self.free
        if self.dedicated:
            usable = [] if transfer else [index for index in usable if self.sizes[index] >= size]
        if usable:
            # Keeping transfers to few buffers leaves fewer to double.
            index = min(usable, key=lambda index: (index in self.transferred) != transfer)
            self.free.remove(index)
            self.sizes[index] = max(self.sizes[index], size)
        else:
            index = len(self.sizes)
            self.sizes.append(size)
        return Slot(index, dtype)

    def load(self, operation: Operation) -> None:
        missing = [v for v in operation.buffered if v.leaf is not None and v not in self.slots]
        for value in sorted(missing, key=lambda value: value not in self.expanded):
            slot = self.slots[value] = self.take(value.dtype, transfer=True)
            spare = self.take(value.dtype, transfer=True) if value in self.expanded else None
            self.instructions.append(
                Instruction("load", slot, value.name, self.live, leaf=value.leaf, spare=spare)
            )
            self.transferred.add(slot.buffer)
            if spare is not None:
                self.transferred.add(spare.buffer)
                self.free.append(spare.buffer)

    def compute(self, operation: Operation) -> None:
        result, is_output = operation.result, operation.result in self.outputs
        self.uses.subtract(operation.buffered)
        dying = [value for value in operation.buffered if not self.uses[value]]
        if self.dedicated:
            dying = [value for value in dying if value not in self.outputs]
        donor = self.donor(operation, dying)
        if donor is None:
            slot = self.take(result.dtype, transfer=is_output)
        else:
            slot = Slot(self.slots[donor].buffer, result.dtype)
        self.slots[result] = slot
        args = tuple(map(self.operand, operation.args))
        if operation.op is not CAST or args != (slot,):
            self.instructions.append(
                Instruction("map", slot, result.name, self.live, operation.op, args)
            )
        self.free += [self.slots[value].buffer for value in dying if value is not donor]
        if is_output and self.early:
            self.store(result)
            if not self.uses[result]:
                self.free.append(slot.buffer)

    def donor(self, operation: Operation, dying: list[Value]) -> Value | None:
        """The source whose buffer the result takes over, if any."""
        if operation.op is MUL_ADD:
            return next(value for value in dying if value is operation.args[2])
        if self.dedicated and operation.result in self.outputs:
            return None
        return next((v for v in dying if self.switches.may_overwrite(operation, v)), None)

    def operand(self, arg: Value | Number) -> Slot | Node | Number:
        if not isinstance(arg, Value):
            return arg
        return arg.leaf if arg.held and arg.leaf is not None else self.slots[arg]

    def store(self, value: Value) -> None:
        slot, port = self.slots[value], self.outputs.index(value)
        self.transferred.add(slot.buffer)
        self.instructions.append(Instruction("store", slot, value.name, self.live, port=port))
