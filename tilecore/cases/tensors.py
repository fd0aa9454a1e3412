"""The tensors that a table's row states, and how its outputs compare with ours."""

import re
from collections.abc import Iterator, Mapping, Sequence

import attrs

from tilecore.cases.cells import shapes_in, words_in
from tilecore.cases.literals import literal
from tilecore.values.arith import dense_strides
from tilecore.values.dtypes import dtype_name
from tilecore.values.errors import InputError, Unsupported, brief
from tilecore.values.shapes import Shape

_IN_PLACE = re.compile(r"(?i:aclnninplace).*|.*[a-z\d]_(\.\w+)?")


@attrs.frozen
class Tensor:
    """None stands for what the table does not state."""

    shape: Shape | None
    dtype: str | None = None
    format: str | None = None


Tensors = list[Tensor | None]  # None for an absent one


def tensors_in(cells: Mapping[str, str], side: str, least: int = 1) -> Tensors:
    """The "input" or "output" tensors. One dtype or format stands for all."""
    text = cells.get(f"{side}_shapes", "")
    dtypes, formats = (words_in(cells.get(f"{side}_{each}", "")) for each in ("dtypes", "formats"))
    dtypes = [each and _our_name(each) for each in dtypes]
    # An output's shape may be left to the tool: empty, a rule's name, or with -1 in it.
    if side == "output" and re.fullmatch(r"\W?[A-Za-z_/]*\W?|.*-\d.*", text) and text != '""':
        return [Tensor(None, dtype) for dtype in dtypes if dtype]
    shapes = shapes_in(text, least)
    if len(dtypes) == len(shapes):
        shapes = [shape if dtype else None for shape, dtype in zip(shapes, dtypes)]
    elif len(dtypes) == sum(shape is not None for shape in shapes) > 1:
        given = iter(dtypes)
        dtypes = [None if shape is None else next(given) for shape in shapes]
    elif side == "input" and len(dtypes) > 1 and any(shapes[len(dtypes) :]):
        raise InputError(f"the row has {len(shapes)} shapes, but {len(dtypes)} dtypes")
    return [
        None if shape is None else Tensor(shape, _nth(dtypes, place), _nth(formats, place))
        for place, shape in enumerate(shapes)
    ]


def _our_name(dtype: str) -> str:
    try:
        return dtype_name(dtype)
    except InputError:
        return dtype  # the row is skipped only if it needs this tensor


def _nth(words: Sequence[str | None], place: int) -> str | None:
    return words[0] if len(words) == 1 else words[place] if place < len(words) else None


def split_arguments(
    tensors: Tensors, cells: Mapping[str, str], api: str, most: int
) -> tuple[Tensors, Tensors]:
    """An API's tensor arguments as inputs, of which it has at `most` so many, and outputs."""
    written = _indexes(cells.get("output_indexes", ""), len(tensors))
    updated = _indexes(cells.get("in_place_indexes", ""), len(tensors))
    if _IN_PLACE.fullmatch(api):
        written = updated = written or [0]
    elif not written and api.lower().startswith("aclnn"):
        written = list(range(min(most, len(tensors) - 1), len(tensors)))
    inputs = [
        each for place, each in enumerate(tensors) if place in updated or place not in written
    ]
    return inputs, [tensors[place] for place in written]


def _indexes(cell: str, count: int) -> list[int]:
    places = [int(each) for each in re.findall(r"-?\d{1,9}", cell)]
    if not all(-count <= place < count for place in places):
        raise InputError(f"the output indexes {brief(cell)} do not fit the row's {count} tensors")
    return [place % count for place in places]


def view_notes(tensors: Tensors, cell: str) -> Iterator[str]:
    listed = literal(cell or "()")
    for place, (tensor, strides) in enumerate(zip(tensors, listed if type(listed) is list else ())):
        if tensor and tensor.shape and type(strides) is list:
            steps = zip(tensor.shape, strides, dense_strides(tensor.shape))
            if any(size > 1 and stride != dense for size, stride, dense in steps):
                yield f"the table's tensor {place} is a strided view; it is tiled as a dense one"


def output_notes(op: str, ours: Sequence[Tensor], stated: Tensors) -> list[str]:
    """What to say of outputs that are not the table's. Ours must be among them, in their order.

    An operator of the same name may still be another operator, so a misfit is `Unsupported`.
    """
    notes, missing, waiting = [], [], list(ours)
    for place, theirs in enumerate(stated):
        if theirs is None:
            continue
        misfit = waiting and _misfit(op, waiting[0], theirs)
        if misfit and (len(waiting) == len(ours) or len(waiting) >= len(stated) - place):
            raise Unsupported(misfit)
        if misfit or not waiting:
            missing.append(str(place + 1))
        elif (shape := waiting.pop(0).shape) != theirs.shape and theirs.shape is not None:
            notes.append(
                f"output {place + 1} has {len(shape or ())} axes, and the table's has "
                f"{len(theirs.shape)}; they differ only in axes of size 1"
            )
    count = sum(each is not None for each in stated)
    if missing:
        notes.append(
            f"the table has {count} outputs, but our {op} does not compute "
            f"output{'s' * (len(missing) > 1)} {' and '.join(missing)}"
        )
    if waiting and count:
        notes.append(f"our {op} computes {len(ours)} outputs, and the table has {count}")
    return notes


def _misfit(op: str, ours: Tensor, theirs: Tensor) -> str | None:
    if theirs.shape is not None and _squeezed(theirs.shape) != _squeezed(ours.shape or ()):
        return (
            f"the table's output is {list(theirs.shape)}, but our {op} gives "
            f"{list(ours.shape or ())}: the row has another meaning, or a mistake"
        )
    if theirs.dtype and _our_name(theirs.dtype) != ours.dtype:
        return f"the table's output is {theirs.dtype}, but our {op} gives {ours.dtype}"
    return None


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
