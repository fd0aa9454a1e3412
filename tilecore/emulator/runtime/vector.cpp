// The part of the vector calls that needs no dtype, so that it is built once: their rules, and the walk over lanes.
#include <cstdio>
#include <cstring>

#include "tilecore/vector/lanes.h"

namespace tilecore::simd {

namespace {

constexpr int CHUNK = 512;  // the most lanes that a loop is given
const char* const TYPE_NAMES[] = {"bool",    "int4",     "int8",    "uint8",   "int16",         "uint16",
                                  "int32",   "uint32",   "int64",   "uint64",  "float8_e4m3fn", "float8_e5m2",
                                  "float16", "bfloat16", "float32", "float64", "complex64"};
const char* const ROUND_MODES[] = {"CAST_NONE",  "CAST_RINT",  "CAST_FLOOR", "CAST_CEIL",
                                   "CAST_ROUND", "CAST_TRUNC", "CAST_ODD",   "CAST_HYBRID"};

const char* chip_of(const Call& call) { return call.on_950 ? "950" : "910B"; }

// "a, b or c", for the names whose bits are set.
struct Listed {
    char text[200] = "";

    Listed(unsigned set, const char* const* names) {
        for (int size = 0; set; set &= set - 1) {
            size += snprintf(text + size, sizeof text - size, "%s%s",
                             !size             ? ""
                             : set & (set - 1) ? ", "
                                               : " or ",
                             names[__builtin_ctz(set)]);
        }
    }
};

uint64_t low_bits(int64_t count) { return count <= 0 ? 0 : count >= 64 ? ~0ull : (1ull << count) - 1; }

// A mask past the last lane is defined to mean all of them.
int checked_mask(const Call& call, int64_t lanes, int per_repeat) {
    if (lanes <= per_repeat) return check_range(call, "mask", lanes, 0, per_repeat) ? lanes : 0;
    caution(call.at, "instruction", "mask of %s is %ld, but a repeat has %d lanes of this dtype", call.name,
            long(lanes), per_repeat);
    return per_repeat;
}

Lanes masked(const uint64_t* mask, int per_repeat, int64_t repeats) {
    uint64_t low = mask[0] & low_bits(per_repeat), high = mask[1] & low_bits(per_repeat - 64);
    if (!low && !high) return {per_repeat};
    int first = low ? __builtin_ctzll(low) : 64 + __builtin_ctzll(high);
    int end = high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll(low);
    bool has_gaps = __builtin_popcountll(low) + __builtin_popcountll(high) < end - first;
    return {per_repeat, repeats, first, end, end, false, has_gaps, {low, high}};
}

}  // namespace

const char* name_of(Types type) { return type ? TYPE_NAMES[__builtin_ctz(type)] : "another type"; }

void check_type(const Call& call, Types type, bool is_count_form) {
    Types taken = call.both | (call.on_950 ? call.only_950 : NONE);
    if (type & taken) {
        if (is_count_form || type & WORDS) return;
        return fault(call.at, "instruction", "%s of %s has only the count form", call.name, name_of(type));
    }
    if (!type && call.on_950) unsupported(call.at, "vector calls on complex32, hifloat8, fp4 or fp8_e8m0");
    auto* report = type & call.only_950 ? fault : stop;
    if (!taken) return report(call.at, "instruction", "%s exists only on the 950", call.name);
    report(call.at, "instruction", "%s takes %s on the %s, not %s", call.name, Listed(taken, TYPE_NAMES).text,
           chip_of(call), name_of(type));
}

void check_cast(const Call& call, Types from, Types to, unsigned modes, int mode) {
    if (modes >> mode & 1) return;
    if ((!from || !to || (from & to & C64)) && call.on_950)
        unsupported(call.at, "Cast of complex numbers, hifloat8 or fp4");
    if (!modes)
        return fault(call.at, "instruction", "the %s has no Cast from %s to %s", chip_of(call), name_of(from),
                     name_of(to));
    fault(call.at, "instruction", "Cast from %s to %s takes %s on the %s, not %s", name_of(from), name_of(to),
          Listed(modes, ROUND_MODES).text, chip_of(call), ROUND_MODES[mode & 7]);
}

void check_950(const Call& call, const char* form) {
    if (!call.on_950) fault(call.at, "instruction", "%s %s exists only on the 950", call.name, form);
}

bool check_range(const Call& call, const char* argument, int64_t value, int64_t least, int64_t most) {
    if (value >= least && value <= most) return true;
    fault(call.at, "instruction", "%s of %s is %ld, outside [%ld, %ld]", argument, call.name, long(value), long(least),
          long(most));
    return false;
}

bool check_apart(const Call& call, const char* role, const Local& place, int64_t bytes, const char* other_role,
                 const Local& other, int64_t other_bytes) {
    int64_t start = max(place.address, other.address), end = min(place.address + bytes, other.address + other_bytes);
    if (start >= end) return true;
    fault(call.at, "instruction", "%s and %s of %s must not overlap, but share bytes [%ld, %ld) of UB", role,
          other_role, call.name, long(start), long(end));
    return false;
}

int64_t checked_count(const Call& call, const char* argument, int64_t count, int64_t most) {
    if (!count && call.on_950) {
        caution(call.at, "instruction", "%s of %s is 0, which the 950 does not promise to skip", argument, call.name);
    }
    check_range(call, argument, count, 0, most);
    return count < 0 || count > INT32_MAX ? 0 : count;
}

void use_scratch(Step& step, const Call& call, const char* role, const Local& place, int64_t bytes,
                 const Local& result) {
    int64_t room = room_at(place);
    if (room < bytes) {
        fault(call.at, "capacity", "%s of %s needs %ld bytes, but has %ld", role, call.name, long(bytes),
              long(max(room, 0)));
    }
    if ((bytes = min(room, bytes)) <= 0) return;
    uint8_t* start = step.operand(role, place, dtype_of<uint8_t>, bytes, BLOCK, true);
    int64_t before = result.address - place.address, after = max(before + result.bytes, 0);
    spoil(start, min(before, bytes)), spoil(start + after, bytes - after);
}

Lanes counted(int64_t count, int per_repeat) {
    return {per_repeat, ceil_div(count, per_repeat), 0, int(min(count, per_repeat)), int((count - 1) % per_repeat + 1),
            true};
}

void set_mask(const Call& call, int64_t lanes, int per_repeat) {
    uint64_t* mask = state<VectorState>().mask;
    lanes = checked_mask(call, lanes, per_repeat);
    mask[0] = low_bits(lanes), mask[1] = low_bits(lanes - 64);
}

Lanes lanes_of(const Call& call, const Form& form, int bits) {
    VectorState& now = state<VectorState>();
    int per_repeat = REPEAT_BITS / bits;
    const Mask& given = form.mask;
    if (form.is_count && (form.sets_mask || call.on_950)) {
        now.reset_mask();
        return counted(checked_count(call, "count", given.count, INT32_MAX), per_repeat);
    }
    if (form.sets_mask && given.bits) now.mask[0] = given.bits[0], now.mask[1] = per_repeat > 64 ? given.bits[1] : 0;
    else if (form.sets_mask && now.is_counter) now.mask[0] = given.count, now.mask[1] = 0;
    else if (form.sets_mask) set_mask(call, given.count, per_repeat);
    if (now.is_counter)
        return counted(checked_count(call, "the count in the mask", now.mask[0], INT32_MAX), per_repeat);
    Lanes lanes = masked(now.mask, per_repeat, checked_count(call, "repeatTime", form.repeats, form.most_repeats));
    if (form.sets_mask && given.count > 128) lanes.end = lanes.last_end = min(given.count, per_repeat);  // 8-bit lanes
    return lanes;
}

namespace {

bool is_dense(const Operand& operand) { return operand.strides.repeat == Strides::DENSE; }

void check_strides(const Call& call, const Lanes& lanes, const Operand& operand, bool is_written) {
    const Strides& strides = operand.strides;
    auto check = [&](const char* field, int64_t stride, int64_t least, int64_t most) {
        if (stride >= least && stride <= most) return;
        (stride < 0 ? stop : fault)(call.at, "instruction", "%s%s of %s is %ld, outside [%ld, %ld]", operand.role,
                                    field, call.name, long(stride), long(least), long(most));
    };
    if (int64_t(lanes.end) * operand.bits > 8 * BLOCK)
        check("BlkStride", strides.block, is_written, strides.most_block);
    if (lanes.repeats > 1 && !is_dense(operand)) check("RepStride", strides.repeat, 0, strides.most_repeat);
}

// The mask as equal runs of lanes at equal distances. If it is not that, one run that covers it.
struct Runs {
    int count, length, period;
};

Runs runs_of(const Lanes& lanes) {
    Runs whole = {1, lanes.end - lanes.first, 0};
    if (!lanes.has_gaps) return whole;
    int length = 1, period;
    while (lanes.has(0, lanes.first + length)) ++length;
    for (period = length; !lanes.has(0, lanes.first + period);) ++period;
    for (int lane = 0; lane < align_up(whole.length, period) - period + length; ++lane) {
        if (lanes.has(0, lanes.first + lane) != (lane % period < length)) return whole;
    }
    return whole.length % period == length ? Runs{whole.length / period + 1, length, period} : whole;
}

void declare_repeats(Step& step, const Lanes& lanes, const Operand& operand, bool is_written, int64_t repeat,
                     int64_t repeats) {
    int width = operand.dtype.bytes, per_block = 8 * BLOCK / operand.bits, first = lanes.first,
        end = lanes.end_of(repeat);
    auto box = [&](int lane, Axis middle, int64_t count) {
        int64_t elements =
            ceil_div((lane + count) * operand.bits, 8 * width) - int64_t(lane) * operand.bits / (8 * width);
        Shape shape = {{repeats, repeats > 1 ? operand.pitch(lanes) / width : 0}, middle, {elements, 1}};
        if (count <= 0 || middle.size <= 0) return;
        step.operand(operand.role, moved(operand.place, operand.offset(lanes, repeat, lane)), operand.dtype, shape, 1,
                     is_written);
    };
    if (operand.strides.block == 1 || end <= per_block) {
        Runs runs = runs_of(lanes);
        if (runs.count > 1 && operand.bits >= 8) return box(first, {runs.count, runs.period}, runs.length);
        return box(first, {1, 0}, end - first);
    }
    int whole_first = min(align_up(first, per_block), end), whole_end = max(end / per_block * per_block, whole_first);
    box(whole_first, {(whole_end - whole_first) / per_block, operand.strides.block * BLOCK / width}, per_block);
    box(first, {1, 0}, whole_first - first);
    box(whole_end, {1, 0}, end - whole_end);
}

}  // namespace

uint8_t* declare(Step& step, const Call& call, const Lanes& lanes, const Operand& operand, bool is_written,
                 int alignment) {
    auto flat = [&](int64_t count, int alignment) {
        return step.operand(operand.role, operand.place, operand.dtype, count, alignment, is_written);
    };
    if (operand.kind == Operand::REGISTER) return reinterpret_cast<uint8_t*>(operand.value);
    if (operand.kind == Operand::VALUE) return (uint8_t*)&operand.value;
    if (operand.kind == Operand::FIRST_ELEMENT)
        return check_950(call, "with a tensor as its scalar"), flat(1, operand.dtype.bytes);
    if (memory_of(operand.place) != Memory::UB)
        stop(call.at, "instruction", "%s of %s is not in UB", operand.role, call.name);
    if (operand.bits == 4 && (lanes.first % 2 || lanes.last_end % 2)) {
        fault(call.at, "instruction", "%s of int4 needs whole bytes, but has lanes [%d, %d)", call.name, lanes.first,
              lanes.last_end);
    }
    check_strides(call, lanes, operand, is_written);
    if (lanes.is_counted && is_dense(operand))
        return flat(ceil_div(lanes.count() * operand.bits, 8 * operand.dtype.bytes), alignment);
    uint8_t* start = flat(0, alignment);
    int64_t whole = lanes.repeats - (lanes.last_end < lanes.end);
    declare_repeats(step, lanes, operand, is_written, 0, whole);
    if (whole < lanes.repeats) declare_repeats(step, lanes, operand, is_written, whole, 1);
    return start;
}

namespace {

// Visit the number in UB of each block that a repeat touches, and its first lane there.
template <typename Visit>
void each_block(const Lanes& lanes, const Operand& operand, int64_t repeat, Visit visit) {
    int per_block = 8 * BLOCK / operand.bits;
    for (int lane = lanes.first; lane < lanes.end_of(repeat); ++lane) {
        if (!lanes.has(repeat, lane)) continue;
        visit((operand.place.address + operand.offset(lanes, repeat, lane)) / BLOCK, lane);
        lane += per_block - 1 - lane % per_block;
    }
}

bool may_chain(const Call& call, const Operand& dst, const Operand& src) {
    bool is_listed = dst.bits == 32 || !strcmp(dst.dtype.name, "float16");
    return call.traits & CHAINS && is_listed && !strcmp(src.role, "src1") &&
           (!dst.strides.repeat || !src.strides.repeat);
}

}  // namespace

// Within a repeat, dst and a source are the same lanes or apart. No repeat reads what an earlier one wrote.
void check_overlap(const Call& call, const Lanes& lanes, const Operand& dst, const Operand& src) {
    if (dst.kind != Operand::LANES || src.place.buffer < 0) return;
    if (src.kind == Operand::FIRST_ELEMENT) {
        check_apart(call, dst.role, dst.place, dst.end_address(lanes) - dst.place.address, src.role, src.place,
                    src.dtype.bytes);
        return;
    }
    if (dst.end_address(lanes) <= src.place.address || src.end_address(lanes) <= dst.place.address) return;
    bool starts_together = dst.place.address == src.place.address;
    if (starts_together && is_dense(dst) && is_dense(src) && dst.bits <= src.bits) return;

    static struct Write { uint32_t call, repeat; int lane; } writes[1 << 16];  // the last to each block
    static uint32_t calls;
    ++calls;
    bool chains = may_chain(call, dst, src), is_told = false;
    for (int64_t repeat = 0; repeat < lanes.repeats && !is_told; ++repeat) {
        each_block(lanes, src, repeat, [&](int64_t block, int) {
            Write write = writes[uint16_t(block)];
            if (write.call != calls || chains || is_told) return;
            fault(call.at, "instruction",
                  "dst and %s of %s overlap: repeat %ld reads byte %ld of UB, which repeat %u wrote", src.role,
                  call.name, long(repeat), long(block * BLOCK), write.repeat);
            is_told = true;
        });
        each_block(lanes, dst, repeat,
                   [&](int64_t block, int lane) { writes[uint16_t(block)] = {calls, uint32_t(repeat), lane}; });
        if (dst.bits < src.bits && (starts_together || !strcmp(call.kind, "fold"))) continue;  // it shrinks in place
        each_block(lanes, src, repeat, [&](int64_t block, int lane) {
            Write write = writes[uint16_t(block)];
            if (write.call != calls || write.repeat != repeat || (write.lane == lane && dst.bits == src.bits) ||
                is_told)
                return;
            (dst.bits == src.bits ? fault : caution)(
                call.at, "instruction",
                "dst and %s of %s overlap in part: repeat %ld reads and writes byte %ld of UB in different lanes",
                src.role, call.name, long(repeat), long(block * BLOCK));
            is_told = dst.bits == src.bits;
        });
    }
}

static uint32_t sets_begun, seen_in[1 << 21];  // the last set that had each address
Seen::Seen() { ++sets_begun; }
bool Seen::has(int64_t address) const { return seen_in[address % (1 << 21)] == sets_begun; }
bool Seen::add(int64_t address) { return !has(address) && (seen_in[address % (1 << 21)] = sets_begun); }

void fill(void* to, const void* element, int width, int count) {
    uint64_t word = 0;
    memcpy(&word, element, width);
    for (int bits = 8 * width; bits < 64; bits *= 2) word |= word << bits;
    for (int byte = 0; byte < count * width; byte += 8) memcpy(static_cast<uint8_t*>(to) + byte, &word, 8);
}

const void* load(const Lanes& lanes, const Operand& operand, const uint8_t* start, int64_t repeat, int from, int count,
                 uint8_t* room) {
    constexpr uint64_t EACH_BYTE = 0x0101010101010101;
    const uint8_t* row = start + operand.offset(lanes, repeat, from);
    if (operand.bits == 1) {
        for (int byte = 0; byte * 8 < count; ++byte) {
            uint64_t eight = ((row[byte] * EACH_BYTE & 0x8040201008040201) + 0x7F * EACH_BYTE) >> 7 & EACH_BYTE;
            memcpy(room + 8 * byte, &eight, 8);
        }
    } else if (operand.bits == 4) {
        for (int lane = 0; lane < count; ++lane) {
            room[lane] = int8_t(start[operand.offset(lanes, repeat, from + lane)] << (lane % 2 ? 0 : 4)) >> 4;
        }
    } else if (operand.strides.block == 1) {
        return row;
    } else {
        for (int byte = 0; byte < count * operand.dtype.bytes; byte += BLOCK)
            memcpy(room + byte, row + byte * operand.strides.block, BLOCK);
    }
    return room;
}

namespace {

void store(const Lanes& lanes, const Operand& operand, uint8_t* start, int64_t repeat, int from, int count,
           const uint8_t* results) {
    int width = operand.dtype.bytes, lane = 0;
    uint8_t* row = start + operand.offset(lanes, repeat, from);
    if (!lanes.has_gaps && !lanes.first && operand.bits == 1) {
        for (uint64_t eight; lane + 8 <= count; lane += 8)
            memcpy(&eight, results + lane, 8), row[lane / 8] = eight * 0x0102040810204080 >> 56;
    } else if (!lanes.has_gaps && !lanes.first && operand.bits >= 8) {
        int bytes = count * width, run = operand.strides.block == 1 ? bytes : BLOCK;
        for (int byte = 0; byte < bytes; byte += run)
            memcpy(row + byte * operand.strides.block, results + byte, min(run, bytes - byte));
        return;
    }
    for (; lane < count; ++lane) {
        if (!lanes.has(repeat, from + lane)) continue;
        uint8_t* to = start + operand.offset(lanes, repeat, from + lane);
        int shift = lane * operand.bits % 8, field = low_bits(operand.bits) << shift;
        if (operand.bits < 8) *to = (*to & ~field) | (results[lane] << shift & field);
        else memcpy(to, results + lane * width, width);
    }
}

void saturate(uint16_t* lanes, int count, uint16_t infinity) {
    for (int lane = 0; lane < count; ++lane) {
        uint16_t size = lanes[lane] & 0x7FFF;
        lanes[lane] = size > infinity ? 0 : lanes[lane] - (size == infinity);
    }
}

// The bits of infinity in results that saturate, or else 0.
uint16_t saturated_at(const Call& call, const Operand& dst) {
    if (dst.bits != 16 || call.traits & MOVES || state<VectorState>().control & VectorState::KEEPS_INFINITY) return 0;
    return !strcmp(dst.dtype.name, "float16")    ? half::TOO_LARGE
           : !strcmp(dst.dtype.name, "bfloat16") ? bfloat16_t::TOO_LARGE
                                                 : 0;
}

}  // namespace

const Loop COPY = {[](const void*, int bytes, void* to, const void* const* from) { memcpy(to, from[0], bytes); },
                   nullptr};
const Loop UNDEFINED = {[](const void*, int bytes, void* to, const void* const*) { spoil(to, bytes); }, nullptr};

void map(const Call& call, const Lanes& given, Loop loop, std::initializer_list<Operand> operands) {
    if (!given.repeats) return;
    Step step = call.step();
    alignas(16) static uint8_t rooms[4][CHUNK * sizeof(uint64_t)];
    const Operand* operand = operands.begin();
    const void* from[] = {rooms[1], rooms[2], rooms[3]};
    uint8_t* starts[4];
    bool all_dense = given.is_counted;
    for (size_t at = 0; at < operands.size(); ++at) {
        starts[at] = declare(step, call, given, operand[at], at == 0);
        if (at) check_overlap(call, given, operand[0], operand[at]);
        if (operand[at].kind >= Operand::VALUE)
            fill(rooms[at], starts[at], operand[at].dtype.bytes, min(given.count(), CHUNK));
        all_dense &= is_dense(operand[at]);
    }
    Lanes lanes = all_dense ? counted(given.count(), CHUNK) : given;
    uint16_t infinity = saturated_at(call, operand[0]);
    // As on the chip, a repeat reads all that it needs before it writes.
    for (int64_t repeat = 0; repeat < lanes.repeats; ++repeat) {
        for (int lane = 0; lane < lanes.end_of(repeat); lane += CHUNK) {
            int count = min(lanes.end_of(repeat) - lane, CHUNK);
            for (size_t at = 1; at < operands.size(); ++at) {
                if (operand[at].kind < Operand::VALUE)
                    from[at - 1] = load(lanes, operand[at], starts[at], repeat, lane, count, rooms[at]);
            }
            loop.run(loop.function, loop.function ? count : count * operand[0].dtype.bytes, rooms[0], from);
            if (infinity) saturate(reinterpret_cast<uint16_t*>(rooms[0]), count, infinity);
            store(lanes, operand[0], starts[0], repeat, lane, count, rooms[0]);
        }
    }
}

}  // namespace tilecore::simd
