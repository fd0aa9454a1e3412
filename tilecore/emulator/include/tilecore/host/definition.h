// An operator's definition: its inputs, outputs, attributes and chips.
#pragma once

#include <list>

#include "context.h"
#include "graph.h"

// A setting that changes nothing on the emulator.
#define TILECORE_IGNORED(Name) \
    template <typename... Any> auto& Name(const Any&...) { return *this; }

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope { ALL, TILING };
enum class InitValueType { INIT_VALUE_UINT64_T };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };
enum class FormatCheckOption { DEFAULT, STRICT };

struct ScalarVar {
    double value = 0;
    ScalarVar() = default;
    template <typename T>
    ScalarVar(ScalarType, T given) : value(given) {}
};

struct OpParamDef {
    std::string name, followed;
    Option option = REQUIRED;
    std::vector<ge::DataType> dtypes;
    std::vector<ge::Format> formats;
    bool is_any_dtype = false;  // the list is a choice, not columns
    bool has_initial_value = false, is_read = false, has_computed_shape = false;
    double initial_value = 0;

    OpParamDef& ParamType(Option given) { return option = given, *this; }
    OpParamDef& DataType(std::vector<ge::DataType> given) { return dtypes = given, *this; }
    OpParamDef& DataTypeList(std::vector<ge::DataType> given) { return is_any_dtype = true, DataType(given); }
    OpParamDef& Format(std::vector<ge::Format> given) { return formats = given, *this; }
    OpParamDef& FormatList(std::vector<ge::Format>) { return *this; }
    OpParamDef& UnknownShapeFormat(std::vector<ge::Format>) { return *this; }
    OpParamDef& DataTypeForBinQuery(std::vector<ge::DataType>) { return *this; }
    OpParamDef& FormatForBinQuery(std::vector<ge::Format>) { return *this; }
    OpParamDef& ValueDepend(Option given, DependScope = DependScope::ALL) { return is_read = given != IGNORE, *this; }
    OpParamDef& OutputShapeDependOnCompute() { return has_computed_shape = true, *this; }
    OpParamDef& InitValue(uint64_t value) { return has_initial_value = true, initial_value = value, *this; }
    OpParamDef& InitValue(const ScalarVar& given) { return has_initial_value = true, initial_value = given.value, *this; }
    OpParamDef& InitValue(const std::vector<ScalarVar>& given) { return InitValue(given.at(0)); }

    OpParamDef& Follow(const char* input, FollowType what = FollowType::ALL) {
        if (what == FollowType::ALL || what == FollowType::DTYPE) followed = input;
        return *this;
    }

    TILECORE_IGNORED(AutoContiguous) TILECORE_IGNORED(IgnoreContiguous) TILECORE_IGNORED(Scalar)
    TILECORE_IGNORED(ScalarList) TILECORE_IGNORED(To) TILECORE_IGNORED(Version) TILECORE_IGNORED(Comment)
};

}  // namespace ops

namespace tilecore {

std::string json_of(int64_t number);
std::string json_of(double number);
std::string json_of(const char* text);
inline std::string json_of(bool flag) { return flag ? "true" : "false"; }

template <typename T>
std::string json_of(const std::vector<T>& items) {
    std::string text;
    for (const T& item : items) text += "," + json_of(item);
    return "[" + text.erase(0, 1) + "]";
}

template <typename T>
T& named(std::list<T>& items, const char* name) {
    for (T& each : items) {
        if (each.name == name) return each;
    }
    items.emplace_back().name = name;
    return items.back();
}

}  // namespace tilecore

namespace ops {

struct OpAttrDef {
    std::string name, type, value = "null";
    Option option = REQUIRED;

    OpAttrDef& AttrType(Option given) { return option = given, *this; }
#define TILECORE_ATTRIBUTE(Name, ...)                      \
    OpAttrDef& Name() { return type = #Name, *this; }      \
    OpAttrDef& Name(__VA_ARGS__ given) { return value = tilecore::json_of(given), Name(); }
    TILECORE_ATTRIBUTE(Bool, bool)
    TILECORE_ATTRIBUTE(Int, int64_t)
    TILECORE_ATTRIBUTE(Float, float)
    TILECORE_ATTRIBUTE(String, const char*)
    TILECORE_ATTRIBUTE(ListBool, std::vector<bool>)
    TILECORE_ATTRIBUTE(ListInt, std::vector<int64_t>)
    TILECORE_ATTRIBUTE(ListFloat, std::vector<float>)
    TILECORE_ATTRIBUTE(ListListInt, std::vector<std::vector<int64_t>>)
#undef TILECORE_ATTRIBUTE
    TILECORE_IGNORED(Version) TILECORE_IGNORED(Comment)
};

// One chip's settings. Its inputs and outputs replace the definition's of the same names.
struct OpAICoreConfig {
    std::string name, file, entry;
    std::list<OpParamDef> inputs, outputs;

    OpAICoreConfig(const char* = "") {}
    OpParamDef& Input(const char* name) { return tilecore::named(inputs, name); }
    OpParamDef& Output(const char* name) { return tilecore::named(outputs, name); }

    OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) {
        if (!strcmp(key, "opFile.value")) file = value;
        if (!strcmp(key, "opInterface.value")) entry = value;
        return *this;
    }

    TILECORE_IGNORED(DynamicCompileStaticFlag) TILECORE_IGNORED(DynamicFormatFlag)
    TILECORE_IGNORED(DynamicRankSupportFlag) TILECORE_IGNORED(DynamicShapeSupportFlag)
    TILECORE_IGNORED(NeedCheckSupportFlag) TILECORE_IGNORED(PrecisionReduceFlag)
};

struct OpAICoreDef {
    std::list<OpAICoreConfig> configs;
    tilecore::Functions* functions;

    OpAICoreDef& SetTiling(decltype(functions->tiling) given) { return functions->Tiling(given), *this; }

    OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& config = {}) {
        (tilecore::named(configs, chip) = config).name = chip;
        return *this;
    }

    TILECORE_IGNORED(SetCheckSupport) TILECORE_IGNORED(SetOpSelectFormat) TILECORE_IGNORED(SetOpSupportInfo)
    TILECORE_IGNORED(SetOpSpecInfo) TILECORE_IGNORED(SetParamGeneralize) TILECORE_IGNORED(LaunchWithZeroEleOutputTensors)
};

class OpDef {
public:
    // The names are ours, so that a subclass's own members do not hide them.
    OpAICoreConfig tilecore_common;
    std::list<OpAttrDef> tilecore_attrs;
    OpAICoreDef tilecore_core;

    explicit OpDef(const char* name, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        tilecore_core.functions = &tilecore::functions_of(name, file, line);
    }

    OpParamDef& Input(const char* name) { return tilecore_common.Input(name); }
    OpParamDef& Output(const char* name) { return tilecore_common.Output(name); }
    OpAttrDef& Attr(const char* name) { return tilecore::named(tilecore_attrs, name); }
    OpAICoreDef& AICore() { return tilecore_core; }

    OpDef& SetInferShape(decltype(tilecore::Functions::shapes) given) {
        return tilecore_core.functions->InferShape(given), *this;
    }

    OpDef& SetInferDataType(decltype(tilecore::Functions::dtypes) given) {
        return tilecore_core.functions->InferDataType(given), *this;
    }

    TILECORE_IGNORED(SetInferShapeRange) TILECORE_IGNORED(FormatMatchMode) TILECORE_IGNORED(EnableFallBack)
    TILECORE_IGNORED(Comment)
};

}  // namespace ops

namespace tilecore {

struct Defined {
    const char* name;
    ops::OpDef* (*make)();
    const Defined* next;
    static inline const Defined* latest;

    Defined(const char* name, ops::OpDef* (*make)()) : name(name), make(make), next(latest) { latest = this; }
};

}  // namespace tilecore

#define OP_ADD(Name, ...) \
    TILECORE_STATIC(::tilecore::Defined)(#Name, []() -> ::ops::OpDef* { return new Name(#Name); })
