// Logging and checks. Errors are kept, since they say why a host refuses; the rest is dropped.
#pragma once

#include <sstream>

#include "types.h"

namespace tilecore {

void log_error(const char* file, int line, const char* format, ...);

template <typename... Values>
std::string listed(const char* what, const Values&... values) {
    std::ostringstream text;
    const char* separator = ": ";
    text << what;
    ((text << separator << values, separator = "; "), ...);
    return text.str();
}

}  // namespace tilecore

#define TILECORE_LOG(...) \
    do { ::tilecore::log_error(__FILE__, __LINE__, __VA_ARGS__); } while (0)
#define TILECORE_INVALID(what, ...) TILECORE_LOG("%s", ::tilecore::listed("invalid " what, __VA_ARGS__).c_str())

#define OP_LOGD(...) do {} while (0)
#define OP_LOGI OP_LOGD
#define OP_LOGW OP_LOGD
#define OP_EVENT OP_LOGD
#define OP_LOGD_FULL OP_LOGD
#define OP_LOG_FULL OP_LOGD
#define OP_LOGE(op, ...) TILECORE_LOG(__VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT OP_LOGE
#define D_OP_LOGD OP_LOGD
#define D_OP_LOGI OP_LOGD
#define D_OP_LOGW OP_LOGD
#define D_OP_LOGE OP_LOGE
#define REPORT_INNER_ERR_MSG OP_LOGD  // it repeats an error that is logged too
#define REPORT_PREDEFINED_ERR_MSG OP_LOGD
#define CheckLogLevel(...) 0
#define likely(condition) (condition)
#define unlikely(condition) (condition)

#define OP_CHECK_IF(condition, log, leave) \
    do { if (condition) { log; leave; } } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, TILECORE_LOG("%s is nullptr", #pointer), return ge::GRAPH_FAILED)

#define OP_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(op, ...) TILECORE_INVALID("argument", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG_WITH_REASON(op, ...) TILECORE_INVALID("setting", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE(op, ...) TILECORE_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT(op, ...) TILECORE_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE(op, ...) TILECORE_INVALID("length", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE(op, ...) TILECORE_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM(op, ...) TILECORE_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE(op, ...) TILECORE_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_STRIDE(op, ...) TILECORE_INVALID("stride", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUM(op, ...) TILECORE_INVALID("number of tensors", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE(op, ...) TILECORE_INVALID("value", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT(op, ...) TILECORE_INVALID("input", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_FORMAT_WITH_REASON OP_LOGE_FOR_INVALID_FORMAT
#define OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON OP_LOGE_FOR_INVALID_FORMAT
#define OP_LOGE_FOR_INVALID_LISTSIZE_WITH_REASON OP_LOGE_FOR_INVALID_LISTSIZE
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON OP_LOGE_FOR_INVALID_SHAPESIZE
#define OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPESIZE
#define OP_LOGE_FOR_INVALID_TENSORNUMS_WITH_REASON OP_LOGE_FOR_INVALID_TENSORNUM
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_WITH_INVALID_ATTR OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_WITH_INVALID_ATTR_SIZE OP_LOGE_FOR_INVALID_LISTSIZE
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_WITH_INVALID_INPUT_FORMAT OP_LOGE_FOR_INVALID_FORMAT
#define OP_LOGE_WITH_INVALID_INPUT_SHAPE OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_WITH_INVALID_INPUT_SHAPESIZE OP_LOGE_FOR_INVALID_SHAPESIZE
