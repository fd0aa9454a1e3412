// Direct launches. alone.py rewrites `kernel<...><<<blocks, ...>>>(...)` as `launched<&kernel<...>>(blocks, ...)(...)`.
// That lists the kernel before anything runs, so a block can call it without `main`.
#pragma once

#include "acl/acl.h"
#include "entry.h"

namespace tilecore {

constexpr uint64_t RUN_MAIN = UINT64_MAX;  // as the tiling key; any other is the number of a launch

// What `main` gives its first launch. It is the only tensor of that run.
struct Seen {
    int64_t blocks, number, workspace_bytes, size, tensor_bytes[64];
    uint8_t data[1 << 16];

    void append(const void* bytes, size_t count, size_t alignment) {
        size = (size + alignment - 1) / alignment * alignment;
        if (size + count <= sizeof data) __builtin_memcpy(data + size, bytes, count), size += count;
    }
};

struct Direct {
    static inline void (*kernels[256])(uint8_t**, Roles);
    static inline int count, pointers;
    static inline Seen* seen;
    static inline Roles roles;

    template <typename T>
    static void see(T value) {
        if constexpr (std::is_pointer_v<T>) {
            int role = roles.argument(pointers++);
            int64_t bytes = Allocation::bytes_at(value);
            if (role > roles.tensors) seen->append(value, bytes, 8);
            else if (role == roles.tensors) seen->workspace_bytes = bytes;
            else if (role < 64) seen->tensor_bytes[role] = bytes;
        } else {
            seen->append(&value, sizeof(T), alignof(T));
        }
    }
};

template <auto KERNEL>
inline const int number_of =
    (Direct::kernels[Direct::count] = [](uint8_t** given, Roles roles) { call(KERNEL, given, roles); }, Direct::count++);

template <typename... Parameters>
auto watcher(void (*)(Parameters...), int64_t blocks, int number) {
    return [=](Parameters... values) {
        (Direct::see(values), ...);
        Direct::seen->blocks = blocks, Direct::seen->number = number;
        __builtin__exit(0);
    };
}

template <auto KERNEL, typename... Rest>
auto launched(int64_t blocks, Rest...) { return watcher(KERNEL, blocks, number_of<KERNEL>); }

template <typename Main>
void run_direct(Main main, uint8_t** given, Roles roles) {
    if (launch.tiling_key < uint64_t(Direct::count)) return Direct::kernels[launch.tiling_key](given, roles);
    if (launch.tiling_key != RUN_MAIN) {
        stop(Site::here("", 0), "record", "the tiling key is the number of a launch, and the file has %d", Direct::count);
    }
    Direct::seen = reinterpret_cast<Seen*>(given[0]), Direct::roles = roles;
    char name[] = "main", *words[] = {name, nullptr};
    if constexpr (std::is_invocable_v<Main>) main();
    else main(1, words);
}

}  // namespace tilecore
