// What the vendor's library calls share. Each is many instructions, which work in scratch UB
// and need their operands apart. Here each is one step, with the exact value and the same needs.
#pragma once

#include "dma.h"

namespace tilecore {

// The argument sharedTmpBuffer. Without it, a call takes the UB that no buffer has.
struct Scratch {
    const Local* given = nullptr;

    Scratch() = default;
    Scratch(const AscendC::LocalTensor<uint8_t>& tensor) : given(&tensor.place) {}
};

// Whether dst may be a source. The documents forbid the TOLERATED, but public operators rely on it.
enum class InPlace { FORBIDDEN, TOLERATED, ALLOWED };

// One library call. Name its results, then its sources, and its scratch when the values are done.
class Routine {
public:
    Step step;

    Routine(Call call, const char* kind, const char* op, InPlace in_place = InPlace::FORBIDDEN)
        : step(call.at, call.name, kind, PIPE_V, op), call(call), in_place(in_place) {}

    template <typename T>
    T* writes(const char* role, const AscendC::LocalTensor<T>& tensor, const Shape& shape) {
        claim(role, tensor.place, extent(shape) * sizeof(T), true);
        return step.writes(role, tensor, shape);
    }

    template <typename T>
    const T* reads(const char* role, const AscendC::LocalTensor<T>& tensor, const Shape& shape) {
        claim(role, tensor.place, extent(shape) * sizeof(T), false);
        return step.reads(role, tensor, shape);
    }

    // With `least` bytes the call works in pieces. It uses no more than `most`.
    // The documents give no figures for the 950.
    void uses(Scratch scratch, int64_t least, int64_t most, bool is_documented = !IS_950) {
        if (!least && !most) return;
        Local place = scratch.given ? *scratch.given : free_ub(call.at);
        int64_t offered = scratch.given ? place.bytes : max(0, place.bytes - launch.reserved_ub);
        if (offered < least) {
            // Public operators leave less free UB than the documents ask, but at least one repeat.
            bool is_missing = is_documented && (scratch.given || offered < 256);
            (is_missing ? fault : caution)(call.at, is_missing ? "capacity" : "instruction",
                                           "%s needs at least %ld bytes of scratch, but %s %ld", call.name, long(least),
                                           scratch.given ? "sharedTmpBuffer has" : "the free UB is only", long(offered));
        }
        int64_t bytes = min(place.bytes, max(least, most));
        if (!bytes) return;
        in_place = InPlace::FORBIDDEN;
        claim("sharedTmpBuffer", place, bytes, true);
        destroys("sharedTmpBuffer", place, bytes);
    }

    void destroys(const char* role, const Local& place, int64_t bytes) {
        spoil(step.operand(role, place, dtype_of<uint8_t>, bytes, BLOCK, true), bytes);
    }

private:
    struct Claim {
        const char* role;
        int64_t start, end;
        bool is_written;
    };
    Call call;
    InPlace in_place;
    Claim claims[6];
    int claimed = 0;

    static int64_t extent(const Shape& shape) {
        int64_t elements = 1;
        for (int at = 0; at < shape.rank; ++at) elements += (shape.axes[at].size - 1) * shape.axes[at].stride;
        return elements;
    }

    void claim(const char* role, const Local& place, int64_t bytes, bool is_written) {
        if (memory_of(place) != Memory::UB) {
            fault(call.at, "instruction", "%s of %s is in %s, not in UB", role, call.name, name_of(memory_of(place)));
        }
        Claim next = {role, place.address, place.address + bytes, is_written};
        for (const Claim* each = claims; each < claims + claimed; ++each) {
            int64_t shared = min(each->end, next.end) - max(each->start, next.start);
            InPlace rule = each->start == next.start && each->end == next.end ? in_place : InPlace::FORBIDDEN;
            if (shared <= 0 || !(each->is_written || is_written) || rule == InPlace::ALLOWED) continue;
            (rule == InPlace::TOLERATED ? caution : fault)(call.at, "instruction",
                "%s and %s of %s share %ld bytes; they must not overlap", each->role, role, call.name, long(shared));
        }
        claims[claimed++] = next;
    }
};

// The call, which the 910B lacks.
inline Call of_950(Site at, const char* name) {
    Call call = {at, name};
    return call.only_on_950("instruction"), call;
}

template <typename T>
constexpr bool is_half_or_float = is_one_of<T, half, float>;
template <typename T>
constexpr bool is_whole_number = std::is_integral_v<T> && !is_one_of<T, bool>;
template <typename T>
constexpr bool is_floating = is_one_of<T, half, bfloat16_t, float>;
template <typename T>
constexpr bool is_real_number = is_whole_number<T> || is_floating<T>;

}  // namespace tilecore
