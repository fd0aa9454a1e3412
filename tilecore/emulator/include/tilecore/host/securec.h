// The bounds-checked functions of C11's annex K, which CANN ships as securec.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>

using errno_t = int;
#define EOK 0

inline errno_t memset_s(void* to, size_t room, int byte, size_t count) {
    if (!to) return EINVAL;
    memset(to, byte, count < room ? count : room);
    return room && count <= room ? EOK : ERANGE;
}

inline errno_t memmove_s(void* to, size_t room, const void* from, size_t count) {
    if (!to || !from) return EINVAL;
    return room && count <= room ? (memmove(to, from, count), EOK) : ERANGE;
}

inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t count) { return memmove_s(to, room, from, count); }
inline errno_t strcpy_s(char* to, size_t room, const char* from) { return memcpy_s(to, room, from, strlen(from) + 1); }

inline errno_t strcat_s(char* to, size_t room, const char* from) {
    size_t used = strnlen(to, room);
    return strcpy_s(to + used, room - used, from);
}

template <typename... Values>
int snprintf_s(char* to, size_t room, size_t most, const char* format, Values... values) {
    size_t limit = most < room ? most + 1 : room;
    int count = snprintf(to, limit, format, values...);
    return size_t(count) < limit ? count : -1;
}

template <typename... Values>
int sprintf_s(char* to, size_t room, const char* format, Values... values) {
    return snprintf_s(to, room, room, format, values...);
}
