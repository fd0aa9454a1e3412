"""What is to be tiled: an operator with checked shapes, dtypes and attributes, and its graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import attrs
from attrs import Factory

from tilecore.graph.forms import Form, first_form, second_form
from tilecore.graph.graph import Graph, Node
from tilecore.graph.keys import Bindings, exact_key
from tilecore.graph.operator import Operator
from tilecore.graph.primitive import Spec
from tilecore.graph.rewrites import Rewrite
from tilecore.values.dtypes import dtype_name, kind_of
from tilecore.values.errors import InputError, NoTilingError, brief
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape, Shapes, as_shape

DEFAULT_DTYPE = "float32"
_REMEMBERED = 4096
_TESTED = 16  # traces of one call whose guards are tested. An older one serves its own sizes only.
T = TypeVar("T")
Key = tuple[Any, ...]


@attrs.frozen(eq=False)
class Signature:
    """All of a problem but its sizes. `dtypes` has None for each absent input."""

    operator: Operator
    dtypes: tuple[str | None, ...]
    attrs: FrozenMap[Any]
    form: Form
    bindings: Bindings = Factory(Bindings)

    @property
    def graph(self) -> Graph:
        return self.form.graph

    @property
    def rewrites(self) -> tuple[Rewrite, ...]:
        return self.form.trace.rewrites


@attrs.frozen(eq=False)
class Problem:
    """`graph` and `shapes` are what strategies see. The rest is as the function has it."""

    signature: Signature
    inputs: tuple[Shape | None, ...]
    shapes: Shapes
    outputs: tuple[Shape, ...] = ()

    @property
    def graph(self) -> Graph:
        return self.signature.form.graph

    @cached_property
    def traced(self) -> Graph:
        """The graph with its views, for these sizes. Its inputs and outputs are the tensors."""
        return self.signature.form.trace.at(self.present).with_numbers()

    @property
    def traced_shapes(self) -> dict[Node, Shape]:
        return self.traced.shapes(self.present)

    @property
    def present(self) -> tuple[Shape, ...]:
        return tuple([shape for shape in self.inputs if shape is not None])

    @property
    def specs(self) -> list[Spec | None]:
        return _specs(self.inputs, self.signature.dtypes)

    @property
    def dtype(self) -> str | tuple[str | None, ...]:
        """One name, if that says it all; else one for each input."""
        operator, dtypes = self.signature.operator, self.signature.dtypes
        for name in dtypes:
            implied = (operator.input_dtypes.get(each, name) for each in operator.inputs)
            is_main = name is not None and (operator.dtypes is None or name in operator.dtypes)
            if name and is_main and all(own in (None, each) for own, each in zip(dtypes, implied)):
                return name
        return dtypes


class Problems:
    """Poses problems. A new shape pays for no tracing, unless it breaks a guard."""

    def __init__(self) -> None:
        self._signatures: dict[Key, tuple[Signature, ...]] = {}  # the latest first

    def pose(
        self,
        operator: Operator,
        inputs: Any,
        dtype: Any,
        given: Mapping[str, Any] | None,
        rewrites: tuple[Rewrite, ...] = (),
    ) -> Problem:
        if not isinstance(inputs, (list, tuple)):
            raise InputError(f"inputs must be a list of shapes, not {brief(inputs)}")
        shapes: list[Shape | None] = []
        traits: list[Any] = []
        for each in inputs:
            if each is None:
                shapes.append(None)
                traits.append(None)
                continue
            own = getattr(each, "dtype", None)
            shapes.append(shape := as_shape(getattr(each, "shape", each)))
            traits.append((len(shape), shape.count(1) == len(shape), own and str(own)))
        while traits and traits[-1] is None:
            del shapes[-1], traits[-1]
        key = (operator, rewrites, exact_key(dtype), exact_key(given), *traits)
        present = tuple([shape for shape in shapes if shape is not None])
        signature = self._known(key, present)
        if signature is None or not signature.bindings.hold():
            dtypes = _dtypes(operator, shapes, [each and each[2] for each in traits], dtype)
            values = operator.attributes(given)
            trace = partial(operator._traced, _specs(shapes, dtypes), values, rewrites)
            form = first_form(trace(), partial(trace, as_numbers=True))
            signature = Signature(operator, dtypes, values, form, Bindings(operator.function))
            self._keep(key, present, signature)
        return _posed(signature, tuple(shapes), present)

    def as_spelled(self, problem: Problem) -> Problem:
        """The same call without rewrites."""
        signature = problem.signature
        return self.pose(signature.operator, problem.inputs, problem.dtype, signature.attrs)

    def or_as_spelled(self, verb: Callable[[Problem], T], problem: Problem) -> T:
        """Where nothing serves what the rewrites have made, the function goes without them."""
        try:
            return verb(problem)
        except NoTilingError:
            if not problem.signature.rewrites:
                raise
        return verb(self.as_spelled(problem))

    def other_form(self, problem: Problem) -> Problem | None:
        """For a problem from `pose`, the same call with the second form of its graph."""
        first, present = problem.signature, problem.present
        signature = self._known((first,), present)
        if signature is None:
            trace = partial(
                first.operator._traced, problem.specs, first.attrs, first.rewrites, as_numbers=True
            )
            if (form := second_form(first.form, present, trace)) is None:
                return None
            signature = attrs.evolve(first, form=form)
            self._keep((first,), present, signature)
        return _posed(signature, problem.inputs, present)

    def _known(self, key: Key, present: tuple[Shape, ...]) -> Signature | None:
        for signature in self._signatures.get(key, ()):
            if signature.form.is_best_for(present):
                return signature
        return self._signatures.get((key, present), (None,))[0]

    def _keep(self, key: Key, present: tuple[Shape, ...], signature: Signature) -> None:
        if len(self._signatures) >= _REMEMBERED:
            self._signatures.clear()
        others = self._signatures.get(key, ())
        self._signatures[key] = (signature, *others[: _TESTED - 1])
        self._signatures[key, present] = (signature,)


def _posed(
    signature: Signature, inputs: tuple[Shape | None, ...], present: tuple[Shape, ...]
) -> Problem:
    try:
        return Problem(signature, inputs, *signature.form.shapes(present))
    except InputError as error:
        raise InputError(f"{signature.operator.name}: {error}") from error


def _specs(shapes: Sequence[Shape | None], dtypes: Sequence[str | None]) -> list[Spec | None]:
    return [None if s is None else Spec(s, str(d)) for s, d in zip(shapes, dtypes)]


def _dtypes(
    operator: Operator, shapes: Sequence[Shape | None], own: Sequence[str | None], dtype: Any
) -> tuple[str | None, ...]:
    names = operator.inputs
    given = [name for name, shape in zip(names, shapes) if shape is not None]
    if len(shapes) > len(names) or not {*names} - operator.optional <= {*given}:
        listed = ", ".join(f"optional {n}" if n in operator.optional else n for n in names)
        count = sum(shape is not None for shape in shapes)
        raise InputError(f"{operator.name} takes {len(names)} inputs ({listed}), but got {count}")
    if isinstance(dtype, list | tuple) and len(dtype) == 1:
        dtype = dtype[0] if len(given) > 1 else dtype
    if isinstance(dtype, list | tuple):
        if len(dtype) == len(given):
            chosen = dict(zip(given, dtype))
        elif len(shapes) <= len(dtype) <= len(names):
            chosen = dict(zip(names, dtype))
        else:
            raise InputError(f"{operator.name} got {len(dtype)} dtypes for {len(given)} inputs")
    else:
        allowed = operator.dtypes or (DEFAULT_DTYPE,)
        default = DEFAULT_DTYPE if DEFAULT_DTYPE in allowed else allowed[0]
        chosen = {}
        for name, its_own in zip(names, own):
            if name in operator.input_dtypes:
                chosen[name] = its_own or operator.input_dtypes[name]
            else:
                chosen[name] = (its_own or default) if dtype is None else dtype
    return tuple(
        None if shape is None else _checked(operator, name, dtype_name(chosen[name]))
        for name, shape in zip(names, shapes)
    )


def _checked(operator: Operator, name: str, dtype: str) -> str:
    if usual := operator.input_dtypes.get(name):
        if kind_of(dtype) != kind_of(usual):
            raise InputError(f"input {name} of {operator.name} must be like {usual}, not {dtype}")
    elif operator.dtypes is not None and dtype not in operator.dtypes:
        raise InputError(f"{operator.name} takes {', '.join(operator.dtypes)}, not {dtype}")
    return dtype
