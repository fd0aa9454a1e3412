"""The lookup table, for the cases that no generated planner serves."""

from collections.abc import Sequence
from typing import Any

import attrs

from tilecore.engine.tiling import Tiling, layout_for, origin_of
from tilecore.export import cpp
from tilecore.export.api_header import strategy_text
from tilecore.export.data_header import Records, members
from tilecore.export.request import Request
from tilecore.export.samples import Call, Sample

_LOOK_UP = """\
// Fills in the result, if the request is one of the table's.
bool LookUp(const Request& request, Result& result) {
  for (const Case& each : kCases) {
    const int64_t* sizes = each.sizes;
    const auto next_shape = [&sizes] {
      Ints shape;
      for (int64_t rank = *sizes++; rank > 0; --rank) shape.Append(*sizes++);
      return shape;
    };
    bool same = true;
    for (const Tensor& input : request.inputs) {
      same = same && (input.dtype == DType::kAbsent || next_shape() == input.shape);
    }
    if (!same || !IsCall(each.call, request)) continue;
    for (int i = 0; i < each.outputs; ++i) result.outputs.Append(next_shape());
    result.strategy = each.strategy;
    result.tiling_key = each.tiling_key;
    result.block_dim = each.block_dim;
    result.workspace_bytes = each.workspace_bytes;
    result.schedule_mode = each.schedule_mode;
    result.record = each.record;
    result.data_bytes = each.data_bytes;
    std::memcpy(result.data, each.data, each.data_bytes);
    return true;
  }
  return false;
}"""


def table_definitions(
    samples: Sequence[Sample], request: Request, records: Records
) -> list[list[str]]:
    unique = {sample.call: sample.tiling for sample in reversed(samples)}
    calls: dict[Call, int] = {}
    data, rows, longest = [], [], 1
    for number, (call, tiling) in enumerate(reversed(unique.items())):
        name, layout = records.name(layout_for(tiling)), layout_for(tiling)
        sizes = [x for shape in (*call.shapes, *tiling.outputs) for x in (len(shape), *shape)]
        longest = max(longest, len(sizes) + len(call.inputs))
        data.append(f"constexpr {name} kData{number}{{{_values(tiling)}}};")
        launch = (tiling.tiling_key, tiling.block_dim, tiling.workspace_bytes, tiling.schedule_mode)
        row = [
            _braced(sizes),
            calls.setdefault(attrs.evolve(call, inputs=()), len(calls)),
            len(tiling.outputs),
            f"Strategy::{strategy_text(origin_of(tiling).match.strategy)}",
            *(f"{value}u" for value in launch),
            *(cpp.string(name), f"&kData{number}", layout.size),
        ]
        rows.append(f"{{{', '.join(map(str, row))}}},")
    fields = [
        f"int64_t sizes[{longest}];  // the rank and sizes of each input, then of each output",
        "int call;",
        "int outputs;",
        "Strategy strategy;",
        "uint64_t tiling_key;",
        "uint32_t block_dim;",
        "uint64_t workspace_bytes;",
        "uint32_t schedule_mode;",
        "const char* record;",
        "const void* data;",
        "size_t data_bytes;",
    ]
    tests = [
        line
        for call, at in calls.items()
        for line in (f"case {at}:", f"  return {request.call_test(call)};")
    ]
    return [
        ["// ---- The table of cases"],
        data,
        cpp.block("struct Case", fields, "};"),
        cpp.block("constexpr Case kCases[] =", rows, "};"),
        [
            "// Whether all but the shapes is as it was for a case.",
            *cpp.block(
                "bool IsCall(int call, const Request& request)",
                [*cpp.block("switch (call)", tests), "return false;"],
            ),
        ],
        _LOOK_UP.split("\n"),
    ]


def _values(tiling: Tiling) -> str:
    return ", ".join(
        f"/*{cpp.identifier(field.name)}=*/{_braced(getattr(tiling.data, field.name), field.dtype)}"
        if field.name
        else "{}"
        for field in members(layout_for(tiling))
    )


def _braced(value: Any, dtype: str = "int64") -> str:
    if isinstance(value, tuple | list):
        return f"{{{', '.join(_braced(item, dtype) for item in value)}}}"
    if dtype == "float32":
        return f"static_cast<float>({cpp.number(float(value))})"
    return cpp.number(int(value)) + "u" * (int(value) >= 2**63)
