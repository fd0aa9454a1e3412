// Template tiling keys, as the host encodes them. key.py decodes them for the kernel.
#pragma once

#include "../key_names.h"
#include "context.h"

namespace tilecore {

struct KeyField {
    int bits;
    std::vector<uint64_t> values;  // of an unsigned field, which is stored as its place among them
};

// `given` is a list, or else a count of ranges, their ends, and single values.
inline KeyField unsigned_field(int bits, int form, std::vector<uint64_t> given) {
    if (form == ASCENDC_TPL_UI_LIST) return {bits, given};
    KeyField field{bits};
    size_t at = 1;
    for (; at < 2 * given.at(0); at += 2) {
        for (uint64_t value = given.at(at); value <= given.at(at + 1); ++value) field.values.push_back(value);
    }
    while (at < given.size()) field.values.push_back(given[at++]);
    return field;
}

template <typename... Values>
std::vector<uint64_t> numbers(Values... values) { return {uint64_t(values)...}; }

inline uint64_t encoded_key(const std::vector<KeyField>& fields, const std::vector<uint64_t>& values) {
    if (fields.size() != values.size()) return UINT64_MAX;
    uint64_t key = 0;
    int shift = 0;
    for (size_t at = 0; at < fields.size(); shift += fields[at++].bits) {
        const std::vector<uint64_t>& listed = fields[at].values;
        size_t place = 0;
        while (place < listed.size() && listed[place] != values[at]) ++place;
        if (shift + fields[at].bits > 64 || (place && place == listed.size())) return UINT64_MAX;
        key |= (listed.empty() ? values[at] : place) << shift;
    }
    return key;
}

}  // namespace tilecore

#define ASCENDC_TPL_ARGS_DECL(op, ...) static const std::vector<::tilecore::KeyField> tilecore_key_fields{__VA_ARGS__}
#define ASCENDC_TPL_UINT_DECL(name, bits, form, ...) ::tilecore::unsigned_field(bits, form, {__VA_ARGS__})
#define ASCENDC_TPL_BOOL_DECL(...) ::tilecore::KeyField{1}
#define ASCENDC_TPL_DTYPE_DECL(...) ::tilecore::KeyField{8}
#define ASCENDC_TPL_DATATYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) ::tilecore::encoded_key(tilecore_key_fields, ::tilecore::numbers(__VA_ARGS__))
#define ASCENDC_TPL_SEL_PARAM(context, ...) \
    do { (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__)); } while (0)

#define TILECORE_EACH(name, number) C_DT_##name,
enum C_DataType { TILECORE_DTYPES(TILECORE_EACH) };
#undef TILECORE_EACH
#define TILECORE_EACH(name, number) C_FORMAT_##name = number,
enum C_Format { TILECORE_FORMATS(TILECORE_EACH) };
#undef TILECORE_EACH
