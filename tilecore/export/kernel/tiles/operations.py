"""A row of the table of instructions as a C++ struct, which `tiles::Map` and `tiles::Fold` take."""

import re

from tilecore.kernel.instructions import maps
from tilecore.kernel.instructions.recipes import CHAINING, LIBRARY_BYTES, Recipe
from tilecore.values.dtypes import DTYPES
from tilecore.values.errors import Decline

_TEMPORARIES = {"t": "T", "f": "float", "i": "int32_t", "b": "uint8_t"}


def c_type(dtype: str) -> str:
    """The element type of a tile, a `GlobalTensor` or a register."""
    if DTYPES[dtype].packed:
        raise Decline(f"the chip keeps two {dtype} in a byte, and no tile function does")
    return f"tiles::{dtype.title()}" if dtype in ("bool", "complex64") else DTYPES[dtype].c_name


def struct_name(recipe: Recipe) -> str:
    """An instruction is named as in Ascend C, and anything else by its primitive."""
    if recipe.instruction and "::" not in recipe.row.calls:
        return recipe.instruction
    words = re.findall(r"[A-Za-z0-9]+", recipe.name)
    return "".join(word[0].upper() + word[1:] for word in words)


def struct_arguments(recipe: Recipe) -> str:
    return ", ".join(c_type(each) for each in (recipe.dtype, recipe.condition) if each)


def struct(name: str, recipe: Recipe) -> str:
    """The definition, for every dtype of the row."""
    has_own_result = recipe.row.result and recipe.row.dtypes != maps.BOOL
    result = c_type(recipe.result) if has_own_result else "T"
    parameters = "typename T, typename Condition" if recipe.condition else "typename T"
    base = "Instruction" if recipe.instruction else "Routine"
    members = _instruction(recipe, result) if recipe.instruction else _routine(recipe, result)
    body = "".join(f"    {line}\n" if line else "\n" for line in members)
    types = "T" if result == "T" else f"{result}, T"
    return f"template <{parameters}>\nstruct {name} : {base}<{types}> {{\n{body}}};\n"


def _instruction(recipe: Recipe, result: str) -> list[str]:
    call, lines = recipe.instruction, []
    if call in maps.WITH_SCALAR:
        lines.append(f"static constexpr int kScalar = {len(recipe.arguments)};")
    if call in CHAINING:
        lines.append("static constexpr bool kChains = !std::is_same_v<T, int16_t>;")
    if reduce := maps.FOLDS.get(call):
        order = "" if reduce.endswith("Sum") else ", AscendC::ReduceOrder::ORDER_ONLY_VALUE"
        lines += [
            "static constexpr bool kReduces = !std::is_integral_v<T>;",
            "",
            "template <typename... Args>",
            "__aicore__ static inline void Reduce(Args... args)",
            "{",
            f"    AscendC::{reduce}(args...{order});",
            "}",
        ]
    lines += [""] * bool(lines)
    if mode := re.search(r"RoundMode::\w+", recipe.row.calls):
        return [
            *lines,
            "template <typename... Form>",
            "__aicore__ static inline void "
            f"Run(const LocalTensor<{result}>& y, const LocalTensor<T>& a, Form... form)",
            "{",
            f"    AscendC::{call}(y, a, AscendC::{mode[0]}, form...);",
            "}",
        ]
    run = f"__aicore__ static inline void Run(Args... args) {{ AscendC::{call}(args...); }}"
    return [*lines, "template <typename... Args>", run]


def _routine(recipe: Recipe, result: str) -> list[str]:
    facts = ["using First = Condition;"] if recipe.condition else []
    if recipe.temporaries:
        facts.append(f"static constexpr int kTemporaries = {len(recipe.temporaries)};")
    if recipe.uses("tmp"):
        facts.append(f"static constexpr int64_t kLibraryBytes = {LIBRARY_BYTES};")
    if recipe.uses("whole"):
        facts.append("static constexpr bool kCompares = true;")
    if recipe.is_apart:
        facts.append("static constexpr bool kApart = true;")
    types = ["Condition" if recipe.condition else "T", "T", "T"]
    sources = [f"LocalTensor<{t}> {each}" for t, each in zip(types, recipe.arguments)]
    sources += ["None"] * (3 - len(sources))
    scratch = "Scratch scratch" if recipe.temporaries or recipe.uses("tmp") else "Scratch"
    body = ["using namespace AscendC;"] if "::" in recipe.row.calls else []
    if recipe.uses("whole"):
        body.append("const int32_t whole = static_cast<int32_t>(RoundUp(n, kLeastSlotLanes));")
    count = "whole" if recipe.uses("whole") else "n"
    for each in recipe.temporaries:
        size = "RoundUp(n, kLeastSlotLanes) / 8" if each == "bits" else count
        body.append(f"const auto {each} = Carve<{_TEMPORARIES[each[0]]}>(scratch, {size});")
    if recipe.uses("tmp"):
        body.append("const auto tmp = Carve<uint8_t>(scratch, scratch.bytes);")
    body += [f"AscendC::{call.removeprefix('AscendC::')}, Barrier();" for call in recipe.calls]
    return [
        *facts,
        *[""] * bool(facts),
        f"__aicore__ static inline void Run({scratch}, LocalTensor<{result}> y,",
        f"{' ' * 34}{', '.join(sources)}, int32_t n)",
        "{",
        *(f"    {line}" for line in body),
        "}",
    ]
