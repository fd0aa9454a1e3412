"""The result: a record, its launch values, and everything that is needed to run it again."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

import attrs

from tilecore.device.sizing import Buffer, buffers_of
from tilecore.engine.fingerprint import fingerprint, graph_digest
from tilecore.engine.invariants import contradiction
from tilecore.engine.problem import Problem
from tilecore.engine.selection import Contender, Match, Refusal, choose
from tilecore.graph.accesses.touched import elements_read
from tilecore.graph.in_place import updated_inputs
from tilecore.kernel.core import Barrier, Core
from tilecore.kernel.launch import Launch, RuleBroken, Tensor
from tilecore.kernel.strategy import Plan
from tilecore.values.arith import product
from tilecore.values.errors import InputError
from tilecore.values.frozen import FrozenMap, plain
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout
from tilecore.values.settings import declared
from tilecore.values.shapes import Shape
from tilecore.values.version import FORMAT


@attrs.frozen
class Readers:
    """The ways to make a tiling again, which `tilecore.engine` provides."""

    from_dict: Callable[[Mapping[str, Any], Any], "Tiling"]
    with_record: Callable[["Tiling", bytes | str, Mapping[str, int]], "Tiling"]
    pickled: Callable[["Tiling"], tuple[Any, ...]]


@attrs.frozen(eq=False)
class Origin:
    """How a tiling came about."""

    problem: Problem
    match: Match
    plan: Plan
    refusals: tuple[Refusal, ...] = ()
    source: Mapping[str, Any] | None = None  # the user's Ascend C, as `tile` takes it
    whole: Problem | None = None  # the call that this is a part of


@attrs.frozen(eq=False, repr=False)
class Tiling:
    """How one operator call is cut, on one chip. Equal tilings compute and launch alike."""

    data: Any
    block_dim: int
    tiling_key: int
    workspace_bytes: int
    schedule_mode: int
    _origin: Origin
    _passed: set[str] = attrs.field(factory=set, init=False)  # checks that need not be repeated
    _readers: ClassVar[Readers]

    @property
    def _problem(self) -> Problem:
        return self._origin.problem

    @property
    def parts(self) -> tuple["Tiling", ...]:
        """One tiling for each launch, in order."""
        return (self,)

    @property
    def op(self) -> str:
        return self._problem.signature.operator.name

    @property
    def inputs(self) -> tuple[Shape | None, ...]:
        return self._problem.inputs

    @property
    def outputs(self) -> tuple[Shape, ...]:
        return self._problem.outputs

    @property
    def dtype(self) -> str | tuple[str | None, ...]:
        return self._problem.dtype

    @property
    def hw(self) -> Hardware:
        return self._origin.match.hw

    @property
    def strategy(self) -> str:
        return self._origin.match.strategy.name

    @cached_property
    def config(self) -> Mapping[str, Any]:
        """Every setting, with the planner's choice for those that were left to it."""
        match, hw = self._origin.match, self.hw
        chosen = {"max_cores": hw.cube_cores if match.strategy.uses_cube else hw.vector_cores}
        chosen |= match.strategy.resolved(self._origin.plan, match.facts, match.settings)
        given = {name: getattr(match.settings, name) for name in declared(type(match.settings))}
        return FrozenMap({k: chosen.get(k) if v is None else v for k, v in given.items()})

    @cached_property
    def buffers(self) -> tuple[Buffer, ...]:
        """The on-chip budget of one core, as the kernel allocates it."""
        if self._origin.source:
            return tuple(self._origin.match.facts.buffers(self))
        return buffers_of(launch_of(self))

    def pack(self) -> bytes:
        """The record's bytes, as the kernel reads them."""
        return layout_for(self).pack(self.data)

    def with_data(self, raw: bytes | str, **launch: int) -> "Tiling":
        """This tiling with another record: a C++ tiler's bytes, or a unit test's int64 words.

        `block_dim`, `tiling_key`, `workspace_bytes` and `schedule_mode` stay, unless given.
        """
        return Tiling._readers.with_record(self, raw, launch)

    def to_dict(self) -> dict[str, Any]:
        """What `tilecore tile --json` prints."""
        return {
            **call_entries(self),
            **({"part_of": part_entries(self._origin)} if self._origin.whole else {}),
            **({"source": plain(self._origin.source)} if self._origin.source else {}),
            "config": plain(self.config),
            "block_dim": self.block_dim,
            "tiling_key": self.tiling_key,
            "workspace_bytes": self.workspace_bytes,
            "schedule_mode": self.schedule_mode,
            "buffers": [
                {"memory": b.memory, "name": b.name, "bytes": b.bytes, "count": b.count}
                for b in self.buffers
            ],
            "data": layout_for(self).to_dict(self.data),
        }

    @staticmethod
    def from_dict(d: Mapping[str, Any], engine: Any = None) -> "Tiling":
        """The tiling that `to_dict` described. Its record is taken as given, not planned again."""
        return Tiling._readers.from_dict(d, engine)

    def _identity(self) -> tuple[Any, ...]:
        launch = (self.block_dim, self.tiling_key, self.workspace_bytes, self.schedule_mode)
        call = (self.op, self.inputs, self.dtype, self.attrs, self.hw, self.strategy, self.config)
        # By its fields, since a plugin file that is loaded twice defines its record twice.
        return (attrs.astuple(self.data, recurse=False), *launch, *call, self._origin.source)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tiling) or self._identity() != other._identity():
            return False
        ours, theirs = self._problem.traced, other._problem.traced
        return ours is theirs or graph_digest(ours) == graph_digest(theirs)

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        return Tiling._readers.pickled(self)

    def __deepcopy__(self, memo: object) -> "Tiling":
        return self

    def __copy__(self) -> "Tiling":
        return self

    def __repr__(self) -> str:
        return (
            f"Tiling({self.op} of {list(self.inputs)} on {self.hw.name}: {self.strategy}, "
            f"block_dim={self.block_dim}, data={self.data})"
        )

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self._problem.signature.attrs


def call_entries(tiling: Tiling) -> dict[str, Any]:
    """What every tiling's dict begins with."""
    problem = tiling._problem
    return {
        "format": FORMAT,
        **_problem_entries(problem),
        "hw": tiling.hw.to_dict(),
        "strategy": tiling.strategy,
    }


def _problem_entries(problem: Problem) -> dict[str, Any]:
    own, updated = fingerprint(problem), updated_inputs(problem.signature.form.trace.graph)
    return {
        "op": problem.signature.operator.name,
        **({"fingerprint": own} if own else {}),
        "inputs": plain(problem.inputs),
        "outputs": plain(problem.outputs),
        **({"in_place": updated} if updated else {}),
        "dtype": plain(problem.dtype),
        "attrs": plain(problem.signature.attrs),
    }


def part_entries(origin: Origin) -> dict[str, Any]:
    """The whole call, and the tensors of it that this part reads and writes."""
    assert origin.whole is not None
    operator, graph = origin.problem.signature.operator, origin.problem.traced
    return {
        **_problem_entries(origin.whole),
        "reads": {node.name: node.dtype for node in graph.inputs},
        "writes": {name: node.dtype for name, node in zip(operator.outputs, graph.outputs)},
    }


def one_kernel_only(tiling: Tiling, what: str) -> InputError:
    return InputError(
        f"{tiling.op} is a pipeline of {len(tiling.parts)} launches, and only one kernel has a "
        f"{what}; take it from each of its `parts`"
    )


def origin_by(problem: Problem, hw: Hardware, contenders: Iterable[Contender]) -> Origin:
    return Origin(problem, *choose(problem, hw, contenders))


def tiling_from(origin: Origin) -> Tiling:
    plan = origin.plan
    return Tiling(
        plan.data, plan.block_dim, plan.tiling_key, plan.workspace_bytes, plan.schedule_mode, origin
    )


def origin_of(tiling: Tiling) -> Origin:
    """Raises InputError for a pipeline."""
    return _checked(tiling)._origin


def problem_of(tiling: Tiling) -> Problem:
    return _checked(tiling)._problem


def _checked(tiling: Tiling) -> Tiling:
    if not isinstance(tiling, Tiling):
        raise InputError(f"expected a Tiling, as tile() returns, not a {type(tiling).__name__}")
    return tiling


def layout_for(tiling: Tiling) -> Layout:
    match = origin_of(tiling).match
    key = match.strategy.expected_key(tiling.data, match.facts)
    return match.strategy.layout(match.facts, tiling.tiling_key if key is None else key)


def tensors_of(problem: Problem) -> dict[str, Tensor]:
    graph, read = problem.traced, elements_read(problem.graph, problem.shapes)
    updated = updated_inputs(graph)
    read = {name: count for name, count in read.items() if name not in updated.values()}
    tensors = [
        Tensor(node.name, size, node.dtype, "input", read.get(node.name) == size)
        for node, size in zip(graph.inputs, map(product, problem.present))
    ] + [
        Tensor(
            name,
            product(shape),
            node.dtype,
            "output",
            False,
            name in updated,
            updated.get(name, ""),
        )
        for name, node, shape in zip(graph.output_names, graph.outputs, problem.outputs)
    ]
    return {tensor.name: tensor for tensor in tensors}


def launch_of(tiling: Tiling) -> Launch:
    """What the device sees: the kernel with its record, and flat tensors. No shape gets through."""
    problem, match = origin_of(tiling).problem, origin_of(tiling).match
    launched = (tiling.block_dim, tiling.tiling_key, tiling.workspace_bytes, tiling.schedule_mode)
    flaw = contradiction(match.strategy, Plan(tiling.data, *launched), match.facts)

    def kernel(core: Core) -> Iterator[Barrier] | None:
        if flaw is not None:
            raise RuleBroken("record", flaw)
        return match.strategy.kernel(core, tiling.data, match.facts)

    return Launch(
        kernel,
        match.hw,
        tensors_of(problem),
        tiling.block_dim,
        tiling.workspace_bytes,
        tiling.schedule_mode,
        match.strategy.uses_cube,
        tiling_key=tiling.tiling_key,
        contradiction=flaw,
    )
