"""An operator: a numpy function, with its dtypes, an example and its ALG_CONFIG."""

import inspect
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import attrs
import numpy as np

from tilecore.graph import in_place
from tilecore.graph.forms import Trace, as_written, is_ours
from tilecore.graph.graph import Graph
from tilecore.graph.own_rewrites import rows_for
from tilecore.graph.primitive import Spec
from tilecore.graph.rebinding import is_users
from tilecore.graph.rewrites import Rewrite, rewritten
from tilecore.graph.trace.builder import Builder, frozen
from tilecore.graph.trace.constants import is_ndarray, together
from tilecore.graph.trace.masked import Masked
from tilecore.graph.trace.stacks import as_tensor
from tilecore.graph.trace.tracer import Tracer
from tilecore.values.dtypes import dtype_name
from tilecore.values.errors import (
    InputError,
    PluginError,
    TilecoreError,
    brief,
    crash_text,
    unknown,
    users_line,
)
from tilecore.values.frozen import FrozenMap
from tilecore.values.pickling import reduced
from tilecore.values.shapes import Shape, as_shape

REQUIRED = inspect.Parameter.empty
_SMALL_WINDOW = 32
_OUR_CLASSES = re.compile(r"\b(Tracer|Stack|Masked)\b")  # as Python's own messages name them
_ATTRIBUTE_TYPES: dict[type, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false"),
    int: ((int, float, tuple), "a number or a list"),
    float: ((int, float), "a number"),
    str: ((str,), "text"),
}


# Quoted, since naming `np.random` imports it, which `tile` has no use for.
Sampler = Callable[["np.random.Generator", Sequence[Spec | None], Mapping[str, Any]], Sequence[Any]]


@attrs.frozen(eq=False, repr=False)
class Operator:
    """What `@operator` makes. Calling it calls the function."""

    function: Callable[..., Any]
    name: str
    inputs: tuple[str, ...]
    optional: frozenset[str]
    defaults: FrozenMap[Any]  # by attribute; REQUIRED where there is none
    dtypes: tuple[str, ...] | None
    input_dtypes: FrozenMap[str]
    example: tuple[Shape | None, ...]
    example_attrs: FrozenMap[Any]
    alg_config: Mapping[str, Any]
    sample: Sampler | None
    outputs: tuple[str, ...] = ()  # their names, if it gives them
    _takes_kwargs: bool = False

    def __call__(self, *args: Any, **attributes: Any) -> Any:
        return self.function(*args, **attributes)

    def __repr__(self) -> str:
        return f"Operator({self.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self, self._module)

    def __deepcopy__(self, memo: object) -> "Operator":
        return self

    @property
    def _module(self) -> str:
        return getattr(self.function, "__module__", None) or ""

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").split("\n")[0]

    def takes(self, attribute: str) -> bool:
        """Whether the function names this attribute, or receives it in `**kwargs`."""
        is_free = isinstance(attribute, str) and attribute not in self.inputs
        return attribute in self.defaults or (self._takes_kwargs and is_free)

    def attributes(self, given: Mapping[str, Any] | None) -> FrozenMap[Any]:
        """Every attribute's value, checked against the function's signature."""
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f"attrs must map names to values, not {brief(given)}")
        values = dict(self.defaults)
        for name, value in (given or {}).items():
            if not self.takes(name):
                raise InputError(unknown(f"attribute of {self.name}", name, self.defaults))
            values[name] = self._typed(name, frozen(value))
        for name, value in values.items():
            if value is REQUIRED:
                raise InputError(f"{self.name} needs the attribute '{name}'")
        return FrozenMap(values)

    def _typed(self, name: str, value: Any) -> Any:
        if isinstance(value, np.dtype | type):
            value = dtype_name(value)
        default = self.defaults.get(name)
        if type(default) is bool and type(value) is int and value in (0, 1):
            return bool(value)
        allowed, words = _ATTRIBUTE_TYPES.get(type(default), (None, ""))
        if value is None:
            return None if type(default) is int else default
        if allowed is not None and type(value) not in allowed:
            raise InputError(f"attribute {name} of {self.name} must be {words}, not {brief(value)}")
        if isinstance(value, dict | set):
            raise InputError(f"attribute {name} of {self.name} cannot be {brief(value)}")
        return value

    def trace(self, specs: Sequence[Spec | None], values: Mapping[str, Any]) -> tuple[Graph, bool]:
        """The graph for these inputs, and whether it holds for their sizes alone."""
        trace = self._traced(specs, values, as_numbers=True)
        return as_written(trace) or trace.graph, bool(trace.sizes.guards.conditions)

    def _traced(
        self,
        specs: Sequence[Spec | None],
        values: Mapping[str, Any],
        table: Sequence[Rewrite] = (),
        as_numbers: bool = False,
    ) -> Trace:
        try:
            builder, graph = self._attempted(specs, values, as_numbers, None)
        except TilecoreError:
            if not is_users(self.function):
                raise
            builder, graph = self._attempted(specs, values, as_numbers, set())
        if graph.rules or not all(is_ours(node.op) for node in graph.nodes):
            builder.sizes.guards.settle()  # a closure of theirs may hold a size
        rows = (*table, *rows_for(builder, table))
        outputs, used, units = rewritten(builder, graph.outputs, rows)
        if used:
            graph = builder.finish(outputs, self.outputs)
        graph = in_place.marked(graph, builder.returned)
        return Trace(graph, builder.sizes, builder.crops_on_numbers, used, units)

    def _attempted(
        self,
        specs: Sequence[Spec | None],
        values: Mapping[str, Any],
        as_numbers: bool,
        sites: set[Hashable] | None,
    ) -> tuple[Builder, Graph]:
        """With `sites` the function gets a stand-in for numpy, and those make tensors."""
        builder, function, known = Builder(as_numbers), self.function, len(sites or ())
        if sites is not None:
            from tilecore.graph.trace.stand_in import StandIn  # few functions need it

            stand_in = StandIn(builder, sites)
            function = stand_in.given_to(function)
            builder.most_apart = _SMALL_WINDOW  # larger ones may have passed the limit on nodes
        try:
            return builder, self._trace(builder, specs, values, function)
        except TilecoreError:
            if sites is not None:
                sites |= stand_in.wanted()
            if len(sites or ()) == known:
                if as_numbers or not builder.sizes.known:
                    raise
                as_numbers = True  # it may need real ints
        return self._attempted(specs, values, as_numbers, sites)

    def _trace(
        self,
        builder: Builder,
        specs: Sequence[Spec | None],
        values: Mapping[str, Any],
        function: Callable[..., Any] | None = None,
    ) -> Graph:
        tracers = [
            None
            if spec is None
            else Tracer(builder, builder.add_input(name, spec.shape, spec.dtype))
            for name, spec in zip(self.inputs, specs)
        ]
        builder.inputs = [each for each in tracers if each is not None]
        result = None
        try:
            result = (function or self.function)(*tracers, **values)
            return self._finished(builder, result)
        except TilecoreError as error:
            place = users_line(error) or _masked_line(result) or self._place()
            raise type(error)(f"{self.name}: {error}{place}") from error
        except (Exception, SystemExit) as error:
            given = f" with attributes {brief(dict(values))}" if values else ""
            text = _OUR_CLASSES.sub("tensor", crash_text(error))
            raise InputError(f"{self.name} failed{given}: {text}") from error

    def _place(self) -> str:
        """Where a user's function begins, for what is refused only after it has returned."""
        code = getattr(self.function, "__code__", None)
        if code is None or (self.function.__module__ or "").startswith("tilecore."):
            return ""
        return f" ({Path(code.co_filename).name}:{code.co_firstlineno})"

    def _finished(self, builder: Builder, result: Any) -> Graph:
        results = as_tensor(list(result) if isinstance(result, tuple | list) else [result])
        results = together(results) if any(map(is_ndarray, results)) else results
        for each in results:
            if isinstance(each, Masked):
                each.refuse("returning")
        if not results or not all(isinstance(each, Tracer) for each in results):
            raise InputError(
                f"it must return tensors computed from its inputs, not {brief(result)}"
            )
        if any(each.builder is not builder for each in results):
            raise InputError("it returns a tensor that was kept from an earlier call")
        if self.outputs and len(self.outputs) != len(results):
            names = ", ".join(self.outputs)
            raise InputError(f"it returns {len(results)} tensors, but its outputs are {names}")
        builder.returned = {
            x.like: at for at, each in enumerate(results) for x in builder.inputs if x is each
        }
        return builder.finish([each.node for each in results], self.outputs)


def _masked_line(result: Any) -> str:
    """Where a result whose size depends on the data was made."""
    results = result if isinstance(result, tuple | list) else [result]
    return next((each.line for each in results if isinstance(each, Masked)), "")


@attrs.frozen
class Library:
    """The `OPERATORS` and `ALIASES` of a module that is imported only when a name is not found.

    Its names give way to all others, so a library can grow without breaking a plugin.
    """

    module: str


@overload
def operator(function: Callable[..., Any], /) -> Operator: ...


@overload
def operator(
    *,
    name: str | None = None,
    dtypes: Sequence[Any] | None = None,
    input_dtypes: Mapping[str, Any] | None = None,
    example: Sequence[Sequence[int] | None] = (),
    example_attrs: Mapping[str, Any] | None = None,
    alg_config: Mapping[str, Any] | None = None,
    sample: Sampler | None = None,
    outputs: Sequence[str] = (),
) -> Callable[[Callable[..., Any]], Operator]: ...


def operator(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    dtypes: Sequence[Any] | None = None,
    input_dtypes: Mapping[str, Any] | None = None,
    example: Sequence[Sequence[int] | None] = (),
    example_attrs: Mapping[str, Any] | None = None,
    alg_config: Mapping[str, Any] | None = None,
    sample: Sampler | None = None,
    outputs: Sequence[str] = (),
) -> Any:
    """Make an operator of a numpy function.

    Positional parameters are inputs (optional if they default to None); keyword-only ones are
    attributes. `dtypes` lists what the inputs may be; the default is whatever the chip has.
    `input_dtypes` gives the dtype of inputs such as indices, for calls that name one dtype only.
    `example` and `example_attrs` are a typical call. `sample(rng, specs, attrs)` makes valid
    inputs for `check` where random ones would not do. `outputs` names the outputs.
    A function with `**kwargs` receives there the attributes that it does not name.
    """

    def decorate(function: Callable[..., Any]) -> Operator:
        title = name or function.__name__
        inputs, optional, defaults, takes_kwargs = _signature(title, function)
        for key in input_dtypes or {}:
            if key not in inputs:
                raise PluginError(f"input_dtypes of {title}: {unknown('input', key, inputs)}")
        return Operator(
            function,
            title,
            tuple(inputs),
            frozenset(optional),
            FrozenMap(defaults),
            None if dtypes is None else tuple(map(dtype_name, dtypes)),
            FrozenMap({key: dtype_name(each) for key, each in (input_dtypes or {}).items()}),
            tuple(None if shape is None else as_shape(shape) for shape in example),
            FrozenMap(example_attrs or {}),
            alg_config or {},
            sample,
            _output_names(title, outputs, inputs),
            takes_kwargs,
        )

    return decorate if function is None else decorate(function)


def _output_names(title: str, given: Any, inputs: Sequence[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) or not np.iterable(given) else tuple(given)
    for position, name in enumerate(names):
        if not isinstance(name, str) or not name.isidentifier():
            raise PluginError(f"an output of {title} needs a name such as 'y', not {brief(name)}")
        if name in (*inputs, *names[:position]):
            raise PluginError(f"{title} has two tensors named '{name}'; rename the output")
    return names


def _signature(
    title: str, function: Callable[..., Any]
) -> tuple[list[str], list[str], dict[str, Any], bool]:
    inputs, optional, defaults, takes_kwargs = [], [], {}, False
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            defaults[name] = frozen(parameter.default)
        elif parameter.kind is parameter.VAR_KEYWORD:
            takes_kwargs = True
        elif parameter.kind is parameter.VAR_POSITIONAL:
            raise PluginError(f"operator {title} must name each input, not *{name}")
        elif parameter.default is None or parameter.default is REQUIRED:
            inputs.append(name)
            optional += [name] * (parameter.default is None)
        else:
            raise PluginError(
                f"input {name} of {title} defaults to {brief(parameter.default)}; "
                "put `*` before it to make it an attribute"
            )
    if not inputs:
        raise PluginError(f"operator {title} has no inputs")
    return inputs, optional, defaults, takes_kwargs
