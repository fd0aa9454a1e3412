// As much of the runtime as a `main` needs to reach its launch. Device memory is plain memory.
#pragma once

#include <cstddef>
#include <cstdint>

using aclError = int;
using aclrtStream = void*;
using aclrtContext = void*;
using aclFloat16 = uint16_t;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000, ACL_ERROR_BAD_ALLOC = 200000;
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE,
};

namespace tilecore {

struct Allocation {
    const void* start;
    size_t bytes;
    const Allocation* next;
    static inline const Allocation* latest;

    static size_t bytes_at(const void* start) {
        const Allocation* each = latest;
        while (each && each->start != start) each = each->next;
        return each ? each->bytes : 0;
    }
};

}  // namespace tilecore

inline aclError aclrtMalloc(void** start, size_t bytes, aclrtMemMallocPolicy = ACL_MEM_MALLOC_HUGE_FIRST) {
    *start = __builtin_calloc(bytes, 1);
    tilecore::Allocation::latest = new tilecore::Allocation{*start, bytes, tilecore::Allocation::latest};
    return *start ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

inline aclError aclrtMallocHost(void** start, size_t bytes) { return aclrtMalloc(start, bytes); }

inline aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t count, aclrtMemcpyKind) {
    return count > room ? ACL_ERROR_INVALID_PARAM : (__builtin_memcpy(to, from, count), ACL_SUCCESS);
}

inline aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t count, aclrtMemcpyKind kind, aclrtStream) {
    return aclrtMemcpy(to, room, from, count, kind);
}

inline aclError aclrtMemset(void* to, size_t room, int32_t byte, size_t count) {
    return count > room ? ACL_ERROR_INVALID_PARAM : (__builtin_memset(to, byte, count), ACL_SUCCESS);
}

inline const char* aclGetRecentErrMsg() { return nullptr; }

#define TILECORE_SUCCEEDS(name) \
    template <typename... Any> aclError name(Any...) { return ACL_SUCCESS; }
TILECORE_SUCCEEDS(aclInit) TILECORE_SUCCEEDS(aclFinalize) TILECORE_SUCCEEDS(aclrtFree) TILECORE_SUCCEEDS(aclrtFreeHost)
TILECORE_SUCCEEDS(aclrtSetDevice) TILECORE_SUCCEEDS(aclrtResetDevice) TILECORE_SUCCEEDS(aclrtSynchronizeDevice)
TILECORE_SUCCEEDS(aclrtCreateContext) TILECORE_SUCCEEDS(aclrtDestroyContext) TILECORE_SUCCEEDS(aclrtCreateStream)
TILECORE_SUCCEEDS(aclrtDestroyStream) TILECORE_SUCCEEDS(aclrtSynchronizeStream)
#undef TILECORE_SUCCEEDS
