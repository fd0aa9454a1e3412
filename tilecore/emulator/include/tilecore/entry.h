// What the vendor's build puts around a kernel: its TilingData, its tiling key and its kernel type.
// entry.py reads the kernel first with TILECORE_SCAN, and then defines TILECORE_RECORD and the call.
#pragma once

#include "device.h"
#include "key_names.h"
#include "library_tiling.h"

enum KernelMetaType : uint8_t {
    KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_AIC_ONLY, KERNEL_TYPE_MIX_AIV_1_0, KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1, KERNEL_TYPE_MIX_AIC_1_2, KERNEL_TYPE_AICORE, KERNEL_TYPE_VECTORCORE,
    KERNEL_TYPE_MIX_AICORE, KERNEL_TYPE_MIX_VECTOR_CORE,
};

namespace tilecore {

// A kernel with several structs may read only the start of the host's. Macros pad a record to 8 bytes.
template <typename Record>
const Record* record_at(const void* tiling, const char* name, TILECORE_SITE) {
    int64_t size = std::is_empty_v<Record> ? 0 : sizeof(Record), given = launch.tiling_bytes;
#ifdef TILECORE_ONE_RECORD
    bool agrees = given == size || given == (size + 7) / 8 * 8 || !size;
#else
    bool agrees = given >= size;
#endif
    if (!agrees) {
        fault(at, "record", "%s takes %ld bytes, but the host gave %ld: host and kernel disagree about the struct",
              name, long(size), long(given));
    }
    return static_cast<const Record*>(tiling);
}

// The vendor builds one kernel for each key that a TILING_KEY_IS names, and no other.
struct NamedKeys {
    static inline int count;
    static inline uint64_t keys[1024];
    static inline Site first = Site::here("", 0);

    static bool add(uint64_t key, Site at) {
        if (!count) first = at;
        return count < 1024 && (keys[count++] = key, true);
    }

    static void check() {
        for (int at = 0; at < count; ++at) {
            if (keys[at] == launch.tiling_key) return;
        }
        if (count) stop(first, "record", "no TILING_KEY_IS takes the tiling key %lu", (unsigned long)launch.tiling_key);
    }
};

template <uint64_t KEY, typename Place>
inline const bool is_named = NamedKeys::add(KEY, Place::site());

// A field of a template key, for a parameter of any integer or enum type.
struct KeyValue {
    uint64_t value;
    template <typename T>
    constexpr operator T() const { return T(value); }
};

// An entry's pointers are its tensors, then perhaps workspace, then perhaps tiling.
struct Roles {
    int tensors;
    bool has_workspace;

    int argument(int pointer) const { return pointer + (pointer >= tensors && !has_workspace); }
};

// What an entry takes by value lies in the TilingData, as in a struct.
struct Arguments {
    uint8_t** given;
    Roles roles;
    int pointers = 0;
    int64_t end = 0;

    template <typename T>
    T next() {
        if constexpr (std::is_pointer_v<T>) {
            return reinterpret_cast<T>(given[roles.argument(pointers++)]);
        } else {
            end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
            if (end > launch.tiling_bytes) {
                stop(Site::here("", 0), "record", "the kernel takes %ld bytes or more by value, but the TilingData has %ld",
                     long(end), long(launch.tiling_bytes));
            }
            return *reinterpret_cast<T*>(given[roles.tensors + 1] + end - sizeof(T));
        }
    }
};

template <typename... Parameters>
void call(void (*entry)(Parameters...), uint8_t** given, Roles roles) {
    struct InOrder {  // braces evaluate from left to right
        InOrder(void (*entry)(Parameters...), Parameters... values) { entry(values...); }
    };
    NamedKeys::check();
    Arguments arguments{given, roles};
    InOrder{entry, arguments.next<Parameters>()...};
}

template <typename... Any>
void ignore(const Any&...) {}  // in place of a launch

// The type for one key prevails over the default, in whichever order they are given.
inline void choose_kernel_type(const char* name, bool is_default) {
    static bool is_chosen;
    if (!(is_default && is_chosen)) set_kernel_type(name), is_chosen = !is_default;
}

}  // namespace tilecore

#define __tiling_data_ptr__

#ifdef TILECORE_SCAN
#undef __global__
#undef __cube__
#undef __mix__
#else

#define REGISTER_TILING_DEFAULT(...)
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)

#define TILECORE_RECORD_AT(tiling, ...) ::tilecore::record_at<__VA_ARGS__>(tiling, #__VA_ARGS__)
#define TILECORE_DEFAULT_AT(tiling, ...) TILECORE_RECORD_AT(tiling, __VA_ARGS__)
#define GET_TILING_DATA(name, tiling) auto name = *TILECORE_DEFAULT_AT(tiling, TILECORE_RECORD);
#define GET_TILING_DATA_WITH_STRUCT(Record, name, tiling) Record name = *TILECORE_RECORD_AT(tiling, Record);
#define GET_TILING_DATA_PTR_WITH_STRUCT(Record, name, tiling) \
    Record* name = const_cast<Record*>(TILECORE_RECORD_AT(tiling, Record));
#define GET_TILING_DATA_MEMBER(Record, member, name, tiling) auto name = TILECORE_RECORD_AT(tiling, Record)->member;

#define TILING_KEY_IS(key)                                                                         \
    ([] {                                                                                          \
        struct Place { static ::tilecore::Site site() { return ::tilecore::Site::here(); } };      \
        return ::tilecore::is_named<(key), Place>;                                                 \
    }() && ::tilecore::launch.tiling_key == uint64_t(key))

#define TILECORE_TEXT(...) #__VA_ARGS__
#define KERNEL_TASK_TYPE_DEFAULT(type) ::tilecore::choose_kernel_type(TILECORE_TEXT(type), true);
#define KERNEL_TASK_TYPE(key, type) \
    if (::tilecore::launch.tiling_key == uint64_t(key)) ::tilecore::choose_kernel_type(TILECORE_TEXT(type), false);

#endif
