"""The header that a host includes to call the tiler."""

from collections.abc import Iterable

from tilecore.export import cpp
from tilecore.export.planner.types import Struct
from tilecore.export.planner.unit import Unit, struct_definitions
from tilecore.export.request import Request
from tilecore.kernel.strategy import Strategy


def strategy_text(strategy: Strategy) -> str:
    return f"k{cpp.camel(strategy.name)}"


def api_definitions(
    unit: Unit,
    request: Request,
    strategies: Iterable[Strategy],
    most_bytes: int,
    done: set[Struct],
    has_tags: bool = False,
) -> list[list[str]]:
    """`done` gains the structs that the header defines."""
    op, hw = request.first.op, request.hw
    chips = [name for name, _ in request.chips.values()]
    done.add(hw)
    if isinstance(dma := hw.fields.get("dma"), Struct):
        unit.whole(dma)  # callers set its fields, which must stay when a planner stops reading one
    settings = [
        f"{kind.cpp} {cpp.identifier(name)}{_start(unit, request, name)};  "
        + cpp.remark(request.specs[name].doc)
        for name, kind in request.settings.items()
    ]
    attributes = [
        f"{kind.cpp} {cpp.identifier(name)} = {request.attribute_default(name)};"
        for name, kind in request.attrs.items()
    ]
    inputs = ", ".join(f"optional {name}" if name in op.optional else name for name in op.inputs)
    return [
        [
            f"using tilecore::{name};"
            for name in ("DType", "Int", "Ints", "List", "Status", "Tensor")
        ],
        [f"enum class Chip {{ {', '.join(['kOther', *chips])} }};"],
        *struct_definitions(hw.fields.values(), done),
        [
            "// Start from Profile(), and then set what the platform reports.",
            *cpp.block(
                "struct Hardware",
                ["Chip chip;", *(f"{x.cpp} {n};" for n, x in hw.fields.items())],
                "};",
            ),
            "Hardware Profile(Chip chip);",
        ],
        cpp.block("struct Attributes", attributes, "};"),
        [
            "// A call's settings. One that is set rules out the strategies that lack it.",
            *cpp.block("struct Settings", settings, "};"),
        ],
        cpp.block(
            "struct Request",
            [
                f"Tensor inputs[{len(op.inputs)}];  {cpp.remark(inputs)}",
                "Attributes attrs;",
                "Settings settings;",
                f"Hardware hw = Profile(Chip::{chips[0]});",
                f"std::string_view strategy = {cpp.string(request.first.strategy or '')};"
                "  // a name or a family, as exported; empty for any",
            ],
            "};",
        ),
        [
            f"enum class Strategy {{ {', '.join(map(strategy_text, strategies))} }};",
            "const char* NameOf(Strategy strategy);",
        ],
        [f"constexpr size_t kMostDataBytes = {most_bytes};"],
        [*_RESULT.split("\n"), *["  int tag = 0;  // of the variant"] * has_tags, "};"],
        _TILE.split("\n"),
    ]


def _start(unit: Unit, request: Request, name: str) -> str:
    if name not in request.shared_settings:
        return ""
    return f" = {unit.literal(request.shared_settings[name], request.settings[name]).text}"


_RESULT = """\
// Unless the status is kOk, only `reason` is meaningful.
struct Result {
  const char* reason = "";  // static text; {braces} name the numbers that Python would print
  Strategy strategy{};
  uint64_t tiling_key = 0;  // each strategy numbers its own
  uint32_t block_dim = 0;
  uint64_t workspace_bytes = 0;  // without the system's part
  uint32_t schedule_mode = 0;
  List<Ints> outputs;       // their shapes
  const char* record = "";  // the name of the struct in `data`
  size_t data_bytes = 0;
  alignas(8) unsigned char data[kMostDataBytes];"""

_TILE = """\
// Any number of threads may call this at once. It does not allocate, and does not throw.
[[nodiscard]] Status Tile(const Request& request, Result& result);"""
