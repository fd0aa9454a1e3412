"""Template tiling keys: the kernel's arguments that a key stands for. host/key.h encodes them."""

from collections.abc import Mapping, Sequence

import attrs

from tilecore.emulator.cpp import calls, constant
from tilecore.values.errors import InputError
from tilecore.values.report import DeviceError, Fault

KERNEL_TYPES = {0: "AIV_ONLY", 1: "AIC_ONLY", 4: "MIX_AIV_1_0", 5: "MIX_AIC_1_0"}
KERNEL_TYPES |= {6: "MIX_AIC_1_1", 7: "MIX_AIC_1_2"}
_LIST = 1  # ASCENDC_TPL_UI_LIST
_INVALID = 2**64 - 1


@attrs.frozen
class Selected:
    """A key's values, and what its ASCENDC_TPL_ARGS_SEL says besides."""

    values: tuple[int, ...]
    kernel_type: str | None = None
    struct: str | None = None


def selected(text: str, key: int, tensors: Mapping[str, Mapping[str, int]]) -> Selected | None:
    """None if preprocessed `text` declares no key. `tensors` resolves ASCENDC_TPL_INPUT(0).

    It has the numbers of each such macro's "DATATYPE" and "FORMAT".
    """
    declared = next(calls("ASCENDC_TPL_ARGS_DECL", text), None)
    if declared is None:
        return None

    def numbers(kind: str, words: Sequence[str]) -> list[int]:
        plain = ["".join(word.split()) for word in words]
        found = [tensors.get(x, {}).get(kind, constant(y, text)) for x, y in zip(plain, words)]
        if None in found:
            raise InputError(f"the tiling key's value {words[found.index(None)]} is not a number")
        listed = [each for each in found if each is not None]
        return _unsigned(listed) if kind == "UINT" else listed

    def refusal(why: str) -> DeviceError:
        return DeviceError(Fault("record", f"the tiling key {key} selects no kernel: {why}"))

    if key == _INVALID:
        raise refusal("the host gave GET_TPL_TILING_KEY values that its declaration lacks")
    values, rest, kernel_type = {}, key, None
    for macro, (name, *words) in calls(r"ASCENDC_TPL_\w+_DECL", ",".join(declared[1])):
        kind = macro.removeprefix("ASCENDC_TPL_").removesuffix("_DECL")
        bits = numbers("", words[:1])[0] if kind == "UINT" else 1 if kind == "BOOL" else 8
        rest, values[name] = divmod(rest, 2**bits)
        if kind == "UINT":
            listed = numbers(kind, words[1:])
            if values[name] >= len(listed):
                raise refusal(f"it has place {values[name]} for {name}, which lists {len(listed)}")
            values[name] = listed[values[name]]
        elif kind == "KERNEL_TYPE":
            kernel_type = KERNEL_TYPES.get(values[name])
    if rest:
        raise refusal("it has more bits than ASCENDC_TPL_ARGS_DECL declares")
    choices = [",".join(each) for _, each in calls("ASCENDC_TPL_ARGS_SEL", text)]
    for choice in choices or [""]:
        parts = {
            (macro.removeprefix("ASCENDC_TPL_").removesuffix("_SEL"), name): words
            for macro, (name, *words) in calls(r"ASCENDC_TPL_\w+_SEL", choice)
        }
        fields = [(kind, name, words) for (kind, name), words in parts.items() if name in values]
        if all(values[name] in numbers(kind, words) for kind, name, words in fields):
            more = dict(parts.keys())
            if "KERNEL_TYPE" in more:
                kernel_type = KERNEL_TYPES.get(numbers("", [more["KERNEL_TYPE"]])[0])
            return Selected(tuple(values.values()), kernel_type, more.get("TILING_STRUCT"))
    told = ", ".join(f"{name}={value}" for name, value in values.items())
    raise refusal(f"ASCENDC_TPL_SEL does not list {told}")


def _unsigned(given: Sequence[int]) -> list[int]:
    """After its form comes a list, or else a count of ranges, their ends, and single values."""
    form, *rest = given
    if form == _LIST or not rest:
        return rest
    ends, singles = rest[1 : 1 + 2 * rest[0]], rest[1 + 2 * rest[0] :]
    return [x for low, high in zip(ends[::2], ends[1::2]) for x in range(low, high + 1)] + singles
