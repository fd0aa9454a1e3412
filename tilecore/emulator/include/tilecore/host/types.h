// The graph engine's statuses, dtypes and formats.
#pragma once

#include <cstdint>
#include <string>

// In the order of their numbers, with their bits. dtypes.py has the same order.
#define TILECORE_DTYPES(X)                                                                                    \
    X(FLOAT, 32) X(FLOAT16, 16) X(INT8, 8) X(INT32, 32) X(UINT8, 8) X(UNUSED, 0) X(INT16, 16) X(UINT16, 16)   \
    X(UINT32, 32) X(INT64, 64) X(UINT64, 64) X(DOUBLE, 64) X(BOOL, 8) X(STRING, 0) X(DUAL_SUB_INT8, 8)        \
    X(DUAL_SUB_UINT8, 8) X(COMPLEX64, 64) X(COMPLEX128, 128) X(QINT8, 8) X(QINT16, 16) X(QINT32, 32)          \
    X(QUINT8, 8) X(QUINT16, 16) X(RESOURCE, 64) X(STRING_REF, 0) X(DUAL, 40) X(VARIANT, 64) X(BF16, 16)       \
    X(UNDEFINED, 0) X(INT4, 4) X(UINT1, 1) X(INT2, 2) X(UINT2, 2) X(COMPLEX32, 32) X(HIFLOAT8, 8)             \
    X(FLOAT8_E5M2, 8) X(FLOAT8_E4M3FN, 8) X(FLOAT8_E8M0, 8) X(FLOAT6_E3M2, 6) X(FLOAT6_E2M3, 6)               \
    X(FLOAT4_E2M1, 4) X(FLOAT4_E1M2, 4) X(HIFLOAT4, 4) X(MAX, 0)

#define TILECORE_FORMATS(X)                                                                                   \
    X(NCHW, 0) X(NHWC, 1) X(ND, 2) X(NC1HWC0, 3) X(FRACTAL_Z, 4) X(NC1HWC0_C04, 12) X(FRACTAL_Z_C04, 13)      \
    X(CHWN, 14) X(HWCN, 16) X(C1HWNCoC0, 25) X(NDHWC, 27) X(FRACTAL_ZZ, 28) X(FRACTAL_NZ, 29) X(NCDHW, 30)    \
    X(DHWCN, 31) X(NDC1HWC0, 32) X(FRACTAL_Z_3D, 33) X(CN, 34) X(NC, 35) X(DHWNC, 36) X(RESERVED, 40)         \
    X(ALL, 41) X(NULL, 42) X(NCL, 47) X(FRACTAL_NZ_C0_16, 50) X(FRACTAL_NZ_C0_32, 51) X(MAX, 255)

namespace ge {

using char_t = char;
using float32_t = float;
using float64_t = double;
using graphStatus = uint32_t;
using Status = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_NOT_CHANGED = 1343242304, GRAPH_PARAM_INVALID = 50331649;
constexpr graphStatus GRAPH_PARAM_OUT_OF_RANGE = 50331656, GRAPH_NULL_PTR = 50331657;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
constexpr int32_t kDataTypeSizeBitOffset = 1000;

#define TILECORE_EACH(name, bits) DT_##name,
enum DataType { TILECORE_DTYPES(TILECORE_EACH) };
#undef TILECORE_EACH
#define TILECORE_EACH(name, number) FORMAT_##name = number,
enum Format { TILECORE_FORMATS(TILECORE_EACH) };
#undef TILECORE_EACH

class AscendString {
public:
    AscendString(const char* given = "") : text(given ? given : "") {}
    const char* GetString() const { return text.c_str(); }
    size_t GetLength() const { return text.size(); }
    bool operator==(const AscendString& other) const { return text == other.text; }
    bool operator!=(const AscendString& other) const { return text != other.text; }
    bool operator<(const AscendString& other) const { return text < other.text; }

private:
    std::string text;
};

// Bytes; for a type that is narrower than a byte, 1000 and its bits; -1 if it has no size.
inline int GetSizeByDataType(DataType dtype) {
#define TILECORE_EACH(name, bits) bits,
    static const int BITS[] = {TILECORE_DTYPES(TILECORE_EACH)};
#undef TILECORE_EACH
    int bits = unsigned(dtype) < DT_MAX ? BITS[dtype] : 0;
    return !bits ? -1 : bits < 8 ? kDataTypeSizeBitOffset + bits : bits / 8;
}

inline int64_t GetSizeInBytes(int64_t count, DataType dtype) {
    int size = GetSizeByDataType(dtype);
    if (size < 0 || count < 0) return -1;
    return size > kDataTypeSizeBitOffset ? (count * (size - kDataTypeSizeBitOffset) + 7) / 8 : count * size;
}

inline const char* GetFormatName(Format format) {
#define TILECORE_EACH(name, number) if (format == number) return #name;
    TILECORE_FORMATS(TILECORE_EACH)
#undef TILECORE_EACH
    return "RESERVED";
}

inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }
inline int32_t GetSubFormat(int32_t format) { return format >> 8 & 0xFFFF; }

struct TypeUtils {
    static bool GetDataTypeLength(DataType dtype, uint32_t& bytes) {
        int size = GetSizeByDataType(dtype);
        if (size > 0) bytes = size;
        return size > 0;
    }

    static std::string DataTypeToSerialString(DataType dtype) {
#define TILECORE_EACH(name, bits) "DT_" #name,
        static const char* const NAMES[] = {TILECORE_DTYPES(TILECORE_EACH)};
#undef TILECORE_EACH
        return NAMES[unsigned(dtype) < DT_MAX ? dtype : DT_UNDEFINED];
    }

    static std::string FormatToSerialString(Format format) { return GetFormatName(format); }
    static AscendString DataTypeToAscendString(DataType dtype) { return DataTypeToSerialString(dtype).c_str(); }
    static AscendString FormatToAscendString(Format format) { return GetFormatName(format); }
};

template <typename A, typename B, typename Result>
bool MulOverflow(A a, B b, Result& result) { return __builtin_mul_overflow(a, b, &result); }
template <typename A, typename B, typename Result>
bool AddOverflow(A a, B b, Result& result) { return __builtin_add_overflow(a, b, &result); }

}  // namespace ge
