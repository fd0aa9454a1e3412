// What the host's and the kernel's runtimes share: limits, the request, the answer, and traps.
// Include it in exactly one file of a program. process.py is the other side.
#pragma once

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

namespace tilecore {

// Each runtime defines it: report that the user's code cannot go on at this line, and exit.
[[noreturn]] void trapped(const char* file, int line, const char* what);

inline FILE* answer;

inline int64_t read_number() {
    long long number = 0;
    if (scanf("%lld", &number) != 1) _exit(99);
    return number;
}

// Bytes, as their count, one space, and hexadecimal digits. They get a closing zero.
inline char* read_bytes(size_t* size = nullptr) {
    size_t count = read_number();
    char* bytes = static_cast<char*>(calloc(count + 1, 1));
    for (size_t at = 0; at < count; ++at) {
        if (scanf("%2hhx", reinterpret_cast<unsigned char*>(bytes + at)) != 1) _exit(99);
    }
    if (size) *size = count;
    return bytes;
}

inline void write_json_string(const char* text) {
    fputc('"', answer);
    for (; *text; ++text) {
        unsigned char letter = *text;
        if (letter < ' ' || letter == '"' || letter == '\\') fprintf(answer, "\\u%04x", letter);
        else fputc(letter, answer);
    }
    fputc('"', answer);
}

inline void lower_limit(int resource, rlim_t soft, rlim_t hard) {
    rlimit now;
    getrlimit(resource, &now);
    rlimit wanted = {soft < now.rlim_cur ? soft : now.rlim_cur, hard < now.rlim_max ? hard : now.rlim_max};
    setrlimit(resource, &wanted);
}

constexpr rlim_t MOST_RENEWALS = 64;
inline rlim_t processor_seconds, waiting_seconds, last_second;

// A program that has finished a part of its work is slow, not stuck: its time starts again.
inline void renew_time() {
    rlimit allowed;
    getrlimit(RLIMIT_CPU, &allowed);
    rlim_t until = clock() / CLOCKS_PER_SEC + 1 + processor_seconds;
    allowed.rlim_cur = until < last_second ? until : last_second;
    setrlimit(RLIMIT_CPU, &allowed);
    alarm(waiting_seconds);
}

// This runs before the user's static objects are made, which may hang or crash too.
__attribute__((constructor(101))) static void start_process(int, char** arguments) {
    answer = fdopen(atoi(arguments[1]), "w");
    processor_seconds = atoll(arguments[2]), last_second = MOST_RENEWALS * processor_seconds;
    rlim_t bytes = atoll(arguments[3]);
    lower_limit(RLIMIT_CPU, processor_seconds, last_second + 2);
    lower_limit(RLIMIT_DATA, bytes, bytes);
    lower_limit(RLIMIT_FSIZE, bytes, bytes);
    lower_limit(RLIMIT_CORE, 0, 0);
    alarm(waiting_seconds = read_number());
}

struct CheckedLine {
    const char* file;
    uint32_t line, column;
};

}  // namespace tilecore

// The compiler calls these from the checks of compiler.py's TRAPS, so no sanitizer is linked.
extern "C" void __ubsan_handle_divrem_overflow(tilecore::CheckedLine* at, void*, void*) {
    tilecore::trapped(at->file, at->line, "divides by zero");
}

extern "C" void __ubsan_handle_missing_return(tilecore::CheckedLine* at) {
    tilecore::trapped(at->file, at->line, "reaches the end of a function without returning a value");
}
