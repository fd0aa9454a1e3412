// TilingData that is declared by macros. A field is aligned to its own size, a struct and the
// whole to 8 bytes. The kernel gets a plain struct that is written from `fields`.
#pragma once

#include "context.h"

namespace optiling {

class TilingDef {
public:
    struct Field {
        const char *type, *name;
        size_t count;  // 0 unless it is an array
        size_t bytes, offset;
        ptrdiff_t member;  // from the object's start, so that a copy of the object holds too
        bool is_struct;
    };
    const char* tilecore_name;
    std::vector<Field> tilecore_fields;

    explicit TilingDef(const char* name) : tilecore_name(name) {}
    size_t GetDataSize() const { return (end + 7) / 8 * 8; }

    void SaveToBuffer(void* buffer, size_t room) const {
        tilecore::node.record = tilecore_name;
        if (room >= GetDataSize()) save(static_cast<char*>(buffer));
    }

    // From now on every change is saved at once.
    void SetDataPtr(void* buffer) {
        mirror = static_cast<char*>(buffer);
        for (const Field& field : tilecore_fields) {
            if (field.is_struct) tilecore_struct(field).SetDataPtr(mirror + field.offset);
        }
        tilecore::node.record = tilecore_name;
    }

    TilingDef& tilecore_struct(const Field& field) const { return *reinterpret_cast<TilingDef*>(address_of(field)); }

protected:
    bool tilecore_add(const char* type, const char* name, const void* member, size_t width, size_t count, bool is_struct = false) {
        size_t unit = is_struct ? 8 : width, offset = (end + unit - 1) / unit * unit, bytes = width * (count ? count : 1);
        ptrdiff_t place = static_cast<const char*>(member) - reinterpret_cast<char*>(this);
        tilecore_fields.push_back({type, name, count, bytes, offset, place, is_struct});
        return end = offset + bytes;
    }

    void tilecore_changed() const {
        if (mirror) save(mirror);
    }

private:
    size_t end = 0;
    char* mirror = nullptr;

    char* address_of(const Field& field) const { return (char*)this + field.member; }

    void save(char* buffer) const {
        for (const Field& field : tilecore_fields) {
            if (field.is_struct) tilecore_struct(field).save(buffer + field.offset);
            else memcpy(buffer + field.offset, address_of(field), field.bytes);
        }
    }
};

}  // namespace optiling

namespace tilecore {

// As the kernel spells it, whatever alias the host has for it.
template <typename T>
constexpr const char* type_name() {
    if (std::is_same_v<T, bool>) return "bool";
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float" : "double";
    constexpr const char* NAMES[][2] = {
        {"uint8_t", "int8_t"}, {"uint16_t", "int16_t"}, {"uint32_t", "int32_t"}, {"uint64_t", "int64_t"}};
    return NAMES[__builtin_ctz(sizeof(T))][std::is_signed_v<T>];
}

// The name is the operator's, with "_KEY" after it for the record of one key.
struct Recorded {
    const char* name;
    optiling::TilingDef* (*make)();
    const Recorded* next;
    static inline const Recorded* latest;

    Recorded(const char* name, optiling::TilingDef* (*make)()) : name(name), make(make), next(latest) { latest = this; }
};

}  // namespace tilecore

#define BEGIN_TILING_DATA_DEF(Name)                                               \
    class Name : public ::optiling::TilingDef {                                   \
    public:                                                                       \
        Name() : TilingDef(#Name) {}                                              \
        explicit Name(void* buffer) : Name() { if (buffer) SetDataPtr(buffer); }
#define END_TILING_DATA_DEF };

#define TILING_DATA_FIELD_DEF(Type, name)                                         \
    Type name##_ = {};                                                            \
    bool tilecore_has_##name = tilecore_add(::tilecore::type_name<Type>(), #name, &name##_, sizeof(Type), 0); \
    void set_##name(Type tilecore_value) { name##_ = tilecore_value, tilecore_changed(); }                    \
    Type get_##name() const { return name##_; }

#define TILING_DATA_FIELD_DEF_ARR(Type, count, name)                              \
    Type name##_[count] = {};                                                     \
    bool tilecore_has_##name = tilecore_add(::tilecore::type_name<Type>(), #name, name##_, sizeof(Type), count); \
    void set_##name(const Type* tilecore_values) { memmove(name##_, tilecore_values, sizeof name##_), tilecore_changed(); } \
    Type* get_##name() const { return const_cast<Type*>(name##_); }

#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
    Type name;                                   \
    bool tilecore_has_##name = tilecore_add(name.tilecore_name, #name, &name, name.GetDataSize(), 0, true);

#define REGISTER_TILING_DATA_CLASS(op, Name) \
    TILECORE_STATIC(::tilecore::Recorded)(#op, []() -> ::optiling::TilingDef* { return new Name; });
