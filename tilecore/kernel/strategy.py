"""What a strategy is: a match on the graph, a planner, a record and a kernel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import attrs

from tilecore.graph.graph import Graph
from tilecore.kernel.core import Barrier, Core
from tilecore.values.errors import Decline
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout, layout_of
from tilecore.values.settings import Settings
from tilecore.values.shapes import Shapes

if TYPE_CHECKING:  # so that a bare `Strategy` or `Plan` is one of anything
    from typing_extensions import TypeVar

    F = TypeVar("F", default=Any)
    S = TypeVar("S", bound=Settings, default=Any)
    R = TypeVar("R", default=Any)
else:
    from typing import TypeVar

    F, S, R = TypeVar("F"), TypeVar("S"), TypeVar("R")

Stage = tuple[str, Sequence[Sequence[int]]]


@attrs.frozen
class Plan(Generic[R]):
    """A planner's answer: the record, and how to launch the kernel."""

    data: R
    block_dim: int
    tiling_key: int = 0
    workspace_bytes: int = 0
    schedule_mode: int = 0


@attrs.frozen
class KeyField:
    """Part of a tiling key. As in the vendor's encoding, it holds a position in `values`.

    A strategy's fields fill the key from bit 0 upward.
    """

    name: str
    values: tuple[int, ...] = (0, 1)
    bits: int = 1


class Strategy(Generic[F, S, R]):
    """One way to tile. Subclass it, and return an instance from `tilecore_strategies`.

    A strategy keeps no state. Its docstring's first line is what `tilecore strategies` shows.
    Subclass `Strategy[Facts, Settings, Record]`, and mypy checks that its parts go together.
    """

    name: ClassVar[str]  # "family" or "family.variant"
    priority: ClassVar[int] = 0  # higher is tried first
    record: ClassVar[type[R]]  # an attrs class of `c_field`s
    settings: ClassVar[type[S]] = Settings  # type: ignore[assignment]
    key: ClassVar[tuple[KeyField, ...]] = ()  # what the bits of its tiling key mean
    uses_cube: ClassVar[bool] = False  # blocks are then cube cores
    takes_views: ClassVar[bool] = False  # it reads `Shapes.input_accesses` and `output_accesses`
    tabulated: ClassVar[bool] = False  # its planner searches, so `export` writes a table of cases
    last_resort: ClassVar[Mapping[str, Any]] = {}  # settings to try once all have declined
    generated_settings: ClassVar[Mapping[str, Any]] = {}  # keep it to what `generate` can stage

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    def match(self, graph: Graph, hw: Hardware, config: S) -> F:
        """The compile-time facts for this graph, or raise `Decline`.

        Facts are a frozen value that holds whatever a C++ kernel would have compiled in: tensor
        names, dtypes, scheduled programs. They are cached, and serve every size.
        """
        return graph  # type: ignore[return-value]

    def plan(self, shapes: Shapes, facts: F, hw: Hardware, config: S) -> Plan[R]:
        """The tiling for these sizes, or raise `Decline`.

        Write it as a pure function, and bind it with `plan = staticmethod(function)`.
        """
        raise Decline("it has no planner: it only checks TilingData that you give it")

    def kernel(self, core: Core, r: R, facts: F) -> Iterator[Barrier] | None:
        """One block's work, from the record `r`. It is a generator if it has barriers."""
        raise NotImplementedError

    def layout(self, facts: F, tiling_key: int) -> Layout:
        """The record's C layout. Override it to give named array lengths their values."""
        return layout_of(self.record)

    def expected_key(self, r: R, facts: F) -> int | None:
        """The tiling key of the kernel that reads this record. Any other is then a fault."""
        return None

    def contradictions(self, plan: Plan[R], facts: F) -> Iterable[str]:
        """A message for each way in which the record disagrees with itself or with its launch.

        The first is a `record` fault, and the kernel does not run. No more are asked for, so a
        generator may rely on what it has tested so far.
        """
        return ()

    def expected_sizes(self, shapes: Shapes, facts: F) -> Mapping[str, Any]:
        """The fields that only repeat the shapes, with their values. Any other is a fault."""
        return {}

    def resolved(self, plan: Plan[R], facts: F, config: S) -> Mapping[str, Any]:
        """What the planner chose for the settings left to it. Pinning these gives `plan` again."""
        return {}

    def describe(self, r: R, facts: F) -> Iterable[str]:
        """A few lines that tell a person how the record splits the work."""
        return ()

    def stages(self, shapes: Shapes, r: R, facts: F) -> Iterable[Stage]:
        """Each step that normalises the shapes, in words, with the shapes after it."""
        return ()

    def candidates(
        self, shapes: Shapes, facts: F, hw: Hardware, config: S
    ) -> Iterable[Mapping[str, Any]]:
        """Changes to `config` that `tune` should try, the most promising first."""
        return ()


@attrs.frozen
class Family:
    """The `STRATEGIES` of a module that is imported only when their turn comes.

    They all belong to the family `name`, and none has a higher `priority`. If `reserved` is given,
    only the variants in it keep their names when another plugin has them too.
    """

    name: str
    priority: int
    module: str
    reserved: tuple[str, ...] | None = None
