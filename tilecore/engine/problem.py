"""What is to be tiled: an operator with checked shapes, dtypes and attributes, and its graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from attrs import Factory

from tilecore.graph.graph import Graph
from tilecore.graph.keys import Bindings, exact_key
from tilecore.graph.operator import Operator
from tilecore.graph.primitive import Spec
from tilecore.values.dtypes import dtype_name, kind_of
from tilecore.values.errors import InputError, brief
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape, Shapes, as_shape, with_units

DEFAULT_DTYPE = "float32"
_REMEMBERED = 4096
Key = tuple[Any, ...]


@attrs.frozen(eq=False)
class Signature:
    """All of a problem but its sizes. `dtypes` has None for each absent input."""

    operator: Operator
    dtypes: tuple[str | None, ...]
    attrs: FrozenMap[Any]
    graph: Graph
    read_shapes: bool = False  # the graph holds for these sizes alone
    bindings: Bindings = Factory(Bindings)


@attrs.frozen(eq=False)
class Problem:
    signature: Signature
    inputs: tuple[Shape | None, ...]  # as they were given
    shapes: Shapes

    @property
    def graph(self) -> Graph:
        return self.signature.graph

    @property
    def present(self) -> tuple[Shape, ...]:
        """The given shapes. Those in `shapes` also have the axes that the function adds."""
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
    """Poses problems. A new shape pays for no tracing, unless the function reads shapes."""

    def __init__(self) -> None:
        self._signatures: dict[Key, Signature] = {}

    def pose(
        self, operator: Operator, inputs: Any, dtype: Any, given: Mapping[str, Any] | None
    ) -> Problem:
        if not isinstance(inputs, (list, tuple)):
            raise InputError(f"inputs must be a list of shapes, not {brief(inputs)}")
        shapes: list[Shape | None] = []
        traits: list[Any] = []
        for each in inputs:
            own = getattr(each, "dtype", None)
            shape = None if each is None else as_shape(getattr(each, "shape", each))
            shapes.append(shape)
            if shape is None:
                traits.append(None)
            else:
                traits.append((len(shape), shape.count(1) == len(shape), own and str(own)))
        while traits and traits[-1] is None:
            del shapes[-1], traits[-1]
        key = (operator, exact_key(dtype), exact_key(given), *traits)
        signature = self._signatures.get(key) or self._signatures.get((key, *shapes))
        if signature is None or not signature.bindings.hold():
            dtypes = _dtypes(operator, shapes, [each and each[2] for each in traits], dtype)
            signature = self._traced(key, operator, shapes, dtypes, operator.attributes(given))
        if signature.graph._remarks.read_units and not signature.read_shapes:
            signature = self._for_these_units(key, signature, shapes)
        present = tuple([shape for shape in shapes if shape is not None])
        if signature.graph.unit_axes:
            present = tuple(map(with_units, present, signature.graph.unit_axes))
        try:
            outputs = signature.graph.output_shapes(present)
        except InputError as error:
            raise InputError(f"{operator.name}: {error}") from error
        return Problem(signature, tuple(shapes), Shapes(present, outputs, signature.graph._tensors))

    def _traced(
        self,
        key: Key,
        operator: Operator,
        shapes: Sequence[Shape | None],
        dtypes: tuple[str | None, ...],
        values: FrozenMap[Any],
    ) -> Signature:
        graph, read_shapes = operator.trace(_specs(shapes, dtypes), values)
        bindings = Bindings(operator.function)
        signature = Signature(operator, dtypes, values, graph, read_shapes, bindings)
        self._keep((key, *shapes) if read_shapes else key, signature)
        self._keep((signature, _units(shapes)), signature)
        return signature

    def _for_these_units(
        self, key: Key, signature: Signature, shapes: Sequence[Shape | None]
    ) -> Signature:
        """`x += y` does not grow a size of 1 in x as `x + y` would. Only tracing tells."""
        if not any(1 in shape for shape in shapes if shape):
            return signature
        units = (signature, _units(shapes))
        if units not in self._signatures:
            operator, specs = signature.operator, _specs(shapes, signature.dtypes)
            if operator.trace(specs, signature.attrs)[1]:
                return self._traced(key, operator, shapes, signature.dtypes, signature.attrs)
            self._keep(units, signature)
        return signature

    def _keep(self, key: Key, signature: Signature) -> None:
        if len(self._signatures) >= _REMEMBERED:
            self._signatures.clear()
        self._signatures[key] = signature


def _units(shapes: Sequence[Shape | None]) -> tuple[bool, ...]:
    return tuple([size == 1 for shape in shapes if shape for size in shape])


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
