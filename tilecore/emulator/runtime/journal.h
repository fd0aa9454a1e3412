// What a kernel's run leaves behind: its distinct steps, their order, and its findings.
// journal.py reads it: one line of JSON, then an Entry for each step that was taken.
#pragma once

#include <stdarg.h>
#include <string.h>

#include <vector>

#include "process.h"
#include "tilecore/device.h"

namespace tilecore {

// A step or a buffer, as the items of a JSON list. Text is held by its address.
struct Words {
    struct Word {
        int64_t value;
        int64_t kind;  // '0' for a number, '"' for text, or a bracket
    };
    static constexpr int MOST = 640;
    int size = 0;
    Word words[MOST];

    Words& add(int64_t value, char kind) {
        if (size < MOST) words[size++] = {value, kind};
        return *this;
    }
    Words& operator<<(int64_t number) { return add(number, '0'); }
    Words& operator<<(const char* text) { return add(reinterpret_cast<int64_t>(text), '"'); }
    Words& operator<<(Site at) { return *this << at.file << at.line; }
    Words& open() { return add(0, '['); }
    Words& close() { return add(0, ']'); }

    Words& operator<<(const Shape& shape) {
        open();
        for (int axis = 0; axis < shape.rank; ++axis) *this << shape.axes[axis].size << shape.axes[axis].stride;
        return close();
    }
};

// Equal words get one number, so that a million passes of a loop are a few steps.
class Table {
public:
    int number(const Words& given) {
        uint64_t hash = 0;
        for (int at = 0; at < given.size; ++at) hash = (hash ^ hash >> 29 ^ given.words[at].value) * 0x9E3779B97F4A7C15;
        int& first = buckets[hash >> (64 - BITS)];
        size_t bytes = given.size * sizeof(Words::Word);
        for (int at = first; at; at = rows[at - 1].next) {
            if (rows[at - 1].size == given.size && !memcmp(rows[at - 1].words, given.words, bytes)) return at - 1;
        }
        rows.push_back({static_cast<Words::Word*>(memcpy(malloc(bytes), given.words, bytes)), given.size, first});
        return (first = rows.size()) - 1;
    }

    int64_t size() const { return rows.size(); }

    void write(const char* key) const {
        fprintf(answer, "\"%s\":[", key);
        for (const Row& row : rows) {
            fputs(&row == rows.data() ? "[" : ",[", answer);
            for (int at = 0; at < row.size; ++at) {
                auto [value, kind] = row.words[at];
                if (at && kind != ']' && row.words[at - 1].kind != '[') fputc(',', answer);
                if (kind == '0') fprintf(answer, "%lld", static_cast<long long>(value));
                else if (kind == '"') write_json_string(reinterpret_cast<const char*>(value));
                else fputc(kind, answer);
            }
            fputc(']', answer);
        }
        fputs("],", answer);
    }

private:
    static constexpr int BITS = 14;
    struct Row {
        Words::Word* words;
        int size, next;
    };
    std::vector<Row> rows;
    int buckets[1 << BITS] = {};
};

struct Entry {
    int32_t step, block;
    int64_t offset;  // of a transfer, in bytes
};

struct Journal {
    Table buffers, steps, places, findings;
    std::vector<Entry> entries;
    int64_t most_steps;
    const char* kernel_type = "";

    // The first finding of its kind at each line is kept. `buffer` stands for `{}` in the text.
    void find(const char* grade, const char* rule, Site at, int buffer, const char* format, va_list values) {
        Words place, finding;
        int64_t known = places.size();
        if (places.number(place << grade << rule << at) < known) return;
        char text[400];
        vsnprintf(text, sizeof text, format, values);
        findings.number(finding << grade << rule << at << launch.block << buffer << strdup(text));
    }

    // `ending` is "finished", "stopped" at a finding or a transfer far outside, "killed" or "endless".
    [[noreturn]] void write(const char* ending, Site last, int signal_number = 0) {
        fputc('{', answer);
        buffers.write("buffers"), steps.write("steps"), findings.write("findings");
        fprintf(answer, "\"most_steps\":%lld,", static_cast<long long>(most_steps));
        fprintf(answer, "\"ending\":\"%s\",\"kernel_type\":\"%s\",\"last\":[", ending, kernel_type);
        write_json_string(last.file);
        fprintf(answer, ",%d,%lld]}\n", last.line, static_cast<long long>(launch.block));
        fwrite(entries.data(), sizeof(Entry), entries.size(), answer);
        fflush(nullptr);
        if (signal_number) ::signal(signal_number, SIG_DFL), raise(signal_number);
        _exit(0);
    }
};

}  // namespace tilecore
