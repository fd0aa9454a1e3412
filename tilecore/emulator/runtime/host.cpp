// An operator's host side in a process: it describes the definition, or runs one call.
// host.py writes the request, and reads the answer: a JSON list on each line, whose first item says what it is.
#include <stdarg.h>

#include "process.h"
#include "tilecore/host.h"

namespace tilecore {

std::string json_of(int64_t number) { return std::to_string(number); }

std::string json_of(double number) {
    if (!std::isfinite(number)) return number > 0 ? "Infinity" : number < 0 ? "-Infinity" : "NaN";
    char text[32];
    snprintf(text, sizeof text, "%.17e", number);
    return text;
}

std::string json_of(const char* text) {
    std::string quoted = "\"";
    for (char escaped[8]; *text; ++text) {
        snprintf(escaped, sizeof escaped, uint8_t(*text) < ' ' || strchr("\"\\", *text) ? "\\u%04x" : "%c", *text);
        quoted += escaped;
    }
    return quoted + '"';
}

namespace runtime {

// One line of the answer. It is flushed, since the next thing may be a crash.
struct Line {
    explicit Line(const char* kind) { fprintf(answer, "[\"%s\"", kind); }
    ~Line() { fputs("]\n", answer), fflush(answer); }
    Line& json(const std::string& text) { return fprintf(answer, ",%s", text.c_str()), *this; }
    Line& operator<<(const char* text) { return fputc(',', answer), write_json_string(text), *this; }
    Line& operator<<(const std::string& text) { return *this << text.c_str(); }
    Line& operator<<(uint64_t number) { return json(std::to_string(number)); }
};

template <typename T>
std::string json_of_codes(const std::vector<T>& codes) {
    std::vector<int64_t> numbers;
    for (T code : codes) numbers.push_back(code);
    return json_of(numbers);
}

void describe(const char* side, const std::string& chip_name, const ::ops::OpParamDef& each) {
    (Line("parameter") << chip_name << side << each.name << each.option << each.followed << each.is_any_dtype
                       << each.is_read << each.has_computed_shape)
        .json(each.has_initial_value ? json_of(each.initial_value) : "null")
        .json(json_of_codes(each.dtypes))
        .json(json_of_codes(each.formats));
}

void describe(const ::ops::OpAICoreConfig& config) {
    Line("chip") << config.name << config.file << config.entry;
    for (auto& each : config.inputs) describe("input", config.name, each);
    for (auto& each : config.outputs) describe("output", config.name, each);
}

// A struct comes after those that it holds.
void describe(const ::optiling::TilingDef& record) {
    std::string fields;
    for (auto& field : record.tilecore_fields) {
        if (field.is_struct) describe(record.tilecore_struct(field));
        fields += ",[" + json_of(field.type) + "," + json_of(field.name) + "," + std::to_string(field.count) + "]";
    }
    (Line("struct") << record.tilecore_name).json("[" + fields.erase(0, 1) + "]");
}

void describe(const ::ops::OpDef& definition) {
    describe(definition.tilecore_common);
    for (auto& config : definition.tilecore_core.configs) describe(config);
    for (auto& each : definition.tilecore_attrs) {
        (Line("attribute") << each.name << each.type << (each.option == ::ops::REQUIRED)).json(each.value);
    }
    for (const Recorded* each = Recorded::latest; each; each = each->next) {
        ::optiling::TilingDef* record = each->make();
        describe(*record);
        Line("registered") << each->name << record->tilecore_name;
    }
    for (Functions* each = registered; each; each = each->next) {
        if (!strcmp(each->name, node.name)) Line("functions") << each->read_inputs << (each->tiling != nullptr);
    }
}

void read_chip() {
    chip.name = read_bytes(), chip.family = read_bytes();
    for (uint32_t* each : {&chip.arch, &chip.vector_cores, &chip.cube_cores, &chip.block_bytes, &chip.cache_line_bytes,
                           &chip.vector_bytes, &chip.system_workspace_bytes}) {
        *each = read_number();
    }
    for (uint64_t& bytes : chip.bytes) bytes = read_number();
}

void read_side(Side& side) {
    for (int64_t parameters = read_number(); parameters--;) {
        side.parameters.push_back({side.tensors.size(), size_t(read_number())});
        for (size_t members = side.parameters.back().count; members--;) {
            ::gert::Tensor& tensor = side.tensors.emplace_back();
            tensor.dtype = ::ge::DataType(read_number()), tensor.format = ::ge::Format(read_number());
            for (int64_t rank = read_number(); rank--;) tensor.shape.MutableOriginShape().AppendDim(read_number());
            tensor.shape.MutableStorageShape() = tensor.GetOriginShape();
            if (read_number()) tensor.data = read_bytes();
        }
    }
}

// A value of `depth` 0 is its bytes. A list has its length before its bytes, or before its lists.
void* read_attribute(int64_t depth) {
    if (!depth) return read_bytes();
    size_t size = read_number();
    if (depth == 1) return new ::gert::ContinuousVector{size, read_bytes()};
    auto* lists = new ::gert::ContinuousVector[size];
    for (size_t at = 0; at < size; ++at) lists[at] = *static_cast<::gert::ContinuousVector*>(read_attribute(1));
    return new ::gert::ContinuousVectorVector{size, lists};
}

// Whether the operator has this function. The process ends if it refuses.
template <typename Context>
bool run(const char* stage, ::ge::graphStatus (*Functions::*function)(Context*)) {
    for (Functions* each = registered; each; each = each->next) {
        if (strcmp(each->name, node.name) || !(each->*function)) continue;
        Line("stage") << stage << each->file << each->line;
        if (std::is_same_v<Context, ::gert::TilingParseContext>) node.compile_info = each->new_compile_info();
        Context context;
        if ((each->*function)(&context) == ::ge::GRAPH_SUCCESS) return true;
        Line("refused");
        fflush(nullptr), _exit(0);
    }
    return false;
}

void infer_outputs() {
    std::vector<::gert::Tensor> given = node.outputs.tensors;
    for (auto& each : node.outputs.tensors) each.shape = {};
    if (run("shape rule", &Functions::shapes)) {
        for (auto& each : node.outputs.tensors) Line("shape").json(::Ops::Base::ToString(each.GetOriginShape()));
    }
    if (run("dtype rule", &Functions::dtypes)) {
        for (auto& each : node.outputs.tensors) Line("dtype") << each.dtype;
    }
    node.outputs.tensors = given;
}

void tile() {
    read_side(node.inputs), read_side(node.outputs);
    for (int64_t count = read_number(); count--;) node.attrs.values.push_back(read_attribute(read_number()));
    infer_outputs();
    run("TilingParse function", &Functions::parse);
    run("tiling function", &Functions::tiling);
    std::string digits;
    for (size_t at = 0; at < tiling_data.GetDataSize() && at < tiling_data.GetCapacity(); ++at) {
        uint8_t byte = static_cast<uint8_t*>(tiling_data.GetData())[at];
        digits += "0123456789abcdef"[byte >> 4], digits += "0123456789abcdef"[byte & 15];
    }
    Line("tiled") << node.block_dim << node.tiling_key << node.workspaces[0] << node.schedule_mode << digits
                  << (node.record ? node.record : "");
}

}  // namespace runtime

void log_error(const char* file, int line, const char* format, ...) {
    char text[1000];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    runtime::Line("error") << file << line << text;
}

void trapped(const char* file, int line, const char* what) {
    runtime::Line("trapped") << file << line << what;
    fflush(nullptr), _exit(0);
}

}  // namespace tilecore

// From -fsanitize=null: a context returns null for what the call lacks, and hosts forget to check.
extern "C" void __ubsan_handle_type_mismatch_v1(::tilecore::CheckedLine* at, void*) {
    ::tilecore::trapped(at->file, at->line, "uses a null pointer");
}

int main() {
    ::tilecore::node.name = ::tilecore::read_bytes();
    ::tilecore::runtime::read_chip();
    for (auto* each = ::tilecore::Defined::latest; each; each = each->next) {
        if (strcmp(each->name, ::tilecore::node.name)) continue;
        ::ops::OpDef* definition = each->make();
        ::tilecore::read_number() ? ::tilecore::runtime::tile() : ::tilecore::runtime::describe(*definition);
        break;
    }
    fflush(nullptr), _exit(0);
}
