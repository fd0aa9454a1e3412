// Mmad: the product of L0A and L0B, into L0C.
#pragma once

#include "cube_loads.h"

namespace AscendC {

struct MmadParams {
    uint32_t m = 0, n = 0, k = 0;
    uint8_t unitFlag = 0;
    bool cmatrixSource = false, cmatrixInitVal = true;
    bool isBias = false, kDirectionAlign = false, disableGemv = false;
    bool enSsparse = false, enWinogradA = false, enWinogradB = false;  // these chips ignore them
    int32_t fmOffset = 0;

    MmadParams() = default;
    MmadParams(uint32_t m, uint32_t n, uint32_t k, uint8_t unitFlag, bool cmatrixSource, bool cmatrixInitVal)
        : m(m), n(n), k(k), unitFlag(unitFlag), cmatrixSource(cmatrixSource), cmatrixInitVal(cmatrixInitVal) {}
};

// The order in which Mmad makes its fractals changes no value.
inline void SetMMRowMajor() {}
inline void SetMMColumnMajor() {}

}  // namespace AscendC

namespace tilecore {

constexpr int64_t L0C_FRACTAL = SIDE * SIDE * 4;

// With unitFlag, each fractal of L0C passes between Mmad and Fixpipe by a flag of its own.
class UnitFlags {
public:
    // Logs the wait as one event between the two pipes, which orders more than the chip does.
    void pass(Call call, pipe_t pipe, int mode, const Local& place, Axis columns, int64_t rows) {
        if (!mode || !call.within("unitFlag", mode, 2, 3, "sync")) return;
        bool is_mmad = pipe == PIPE_M, waits = false;
        for (int64_t column = 0; column < columns.size; ++column) {
            for (int64_t row = 0; row < rows; ++row) {
                Flag& flag = flags[uint64_t((place.address + column * columns.stride) / L0C_FRACTAL + row) % MOST];
                if ((flag == FULL) == is_mmad) {
                    stop(call.at, "sync",
                         "%s waits for ever on its unitFlag: no %s with unitFlag 3 has %s that part of L0C", call.name,
                         is_mmad ? "Fixpipe" : "Mmad", is_mmad ? "emptied" : "filled");
                }
                waits |= flag != FREE;
                flag = is_mmad ? (mode == 3 ? FULL : FREE) : (mode == 3 ? EMPTIED : FULL);
            }
        }
        constexpr int ID = 1;  // a queue's flag for this buffer has 0
        pipe_t other = is_mmad ? PIPE_FIX : PIPE_M;
        if (waits) {
            signal(call.at, "set", other, pipe, ID, place.buffer);
            signal(call.at, "wait", other, pipe, ID, place.buffer);
        }
    }

    void clear() {
        for (Flag& flag : flags) flag = flag == FULL ? EMPTIED : flag;
    }

private:
    static constexpr int MOST = 1024;
    enum Flag : uint8_t { FREE, FULL, EMPTIED } flags[MOST] = {};
};

inline void check_memory(Call call, const char* role, const Local& place, Memory memory) {
    if (memory_of(place) == memory) return;
    stop(call.at, "instruction", "%s of %s is in %s; it must be in %s", role, call.name, name_of(memory_of(place)),
         name_of(memory));
}

// The step shows the matrix, by which it is priced, and then the whole fractals that hold it.
inline uint8_t* matrix_operand(Step& step, const char* role, Typed tensor, int64_t rows, int64_t columns,
                               const Shape& whole, int alignment, bool is_written) {
    step.operand(role, tensor.place, tensor.dtype, {{rows, columns}, {columns, 1}}, alignment, is_written);
    return step.operand(role, tensor.place, tensor.dtype, whole, alignment, is_written);
}

template <typename Sum>
Sum joined(Sum start, Sum sum) {
    if constexpr (std::is_integral_v<Sum>) return max(min(int64_t(start) + sum, INT32_MAX), INT32_MIN);
    else return start + sum;
}

// C starts from the bias if there is one, from itself if it `continues`, or else from zero.
template <typename Sum, typename A, typename B>
void multiply(Call call, const AscendC::LocalTensor<Sum>& dst, const AscendC::LocalTensor<A>& fm,
              const AscendC::LocalTensor<B>& filter, const Local* bias, bool continues,
              const AscendC::MmadParams& params) {
    constexpr int64_t WIDTH = sizeof(A);
    int64_t m = params.m, n = params.n, k = params.k, height = align_up(m, SIDE), length = align_up(n, SIDE);
    bool is_vector = m == 1 && !(IS_950 && params.disableGemv);  // then A is one plain row
    int64_t a_length = align_up(k, WIDTH == 4 && params.kDirectionAlign ? SIDE : BLOCK / WIDTH);
    Fractals a_layout = is_vector ? Fractals{FRACTAL, BLOCK} : IS_950 ? Fractals{FRACTAL, height * BLOCK}
                                                                      : Fractals{a_length * WIDTH * SIDE, FRACTAL};
    Fractals b_layout = {FRACTAL, length * BLOCK};

    state<UnitFlags>().pass(call, PIPE_M, params.unitFlag, dst.place, {length / SIDE, height * SIDE * 4},
                            height / SIDE);
    Step step(call.at, call.name, "mmad", PIPE_M);
    auto* c = reinterpret_cast<Sum*>(matrix_operand(step, "dst", dst, m, n, height * length, L0C_FRACTAL, true));
    uint8_t* a =
        matrix_operand(step, "fm", fm, m, k, a_layout.shape(1, is_vector ? 1 : height, k, WIDTH), FRACTAL, false);
    uint8_t* b = matrix_operand(step, "filter", filter, k, n, b_layout.shape(1, length, k, WIDTH), FRACTAL, false);
    const Sum* start = bias ? step.reads("bias", AscendC::LocalTensor<Sum>(*bias), n, 2 * BLOCK) : nullptr;
    if (continues) step.reads("dst", dst, height * length);

    Sum* __restrict wide = static_cast<Sum*>(__builtin_malloc(k * n * sizeof(Sum)));  // B, row by row
    for (int64_t column = 0; column < n; ++column) {
        for (int64_t at = 0; at < k; ++at) {
            wide[at * n + column] = *reinterpret_cast<B*>(b + b_layout.offset(column, at * WIDTH));
        }
    }
    for (int64_t row = 0; row < m; ++row) {
        Sum sums[4096];
        __builtin_memset(sums, 0, n * sizeof(Sum));
        for (int64_t at = 0; at < k; ++at) {
            Sum factor = *reinterpret_cast<A*>(a + a_layout.offset(row, at * WIDTH));
            for (int64_t column = 0; column < n; ++column) sums[column] += factor * wide[at * n + column];
        }
        for (int64_t column = 0; column < n; ++column) {
            Sum& result = c[(column / SIDE * height + row) * SIDE + column % SIDE];
            result = joined<Sum>(start ? start[column] : continues ? result : 0, sums[column]);
        }
        spoil(c + ((length - SIDE) * height + row * SIDE + SIDE - (length - n)), (length - n) * sizeof(Sum));
    }
    for (int64_t column = 0; column < length; column += SIDE) {
        spoil(c + column * height + m * SIDE, (height - m) * SIDE * sizeof(Sum));
    }
    __builtin_free(wide);
}

template <typename Sum, typename A, typename B>
constexpr bool multiplies() {
    if (is_one_of<A, fp8_e4m3fn_t, fp8_e5m2_t>) {
        return IS_950 && is_one_of<B, fp8_e4m3fn_t, fp8_e5m2_t> && is_one_of<Sum, float>;
    }
    if (is_one_of<A, half, bfloat16_t, float>) return is_one_of<A, B> && is_one_of<Sum, float>;
    return is_one_of<A, int8_t> && is_one_of<B, int8_t> && is_one_of<Sum, int32_t>;
}

template <typename Sum, typename A, typename B>
void mmad(Call call, const AscendC::LocalTensor<Sum>& dst, const AscendC::LocalTensor<A>& fm,
          const AscendC::LocalTensor<B>& filter, const Local* bias, bool continues, const AscendC::MmadParams& params) {
    check_memory(call, "dst", dst.place, Memory::L0C);
    check_memory(call, "fm", fm.place, Memory::L0A), check_memory(call, "filter", filter.place, Memory::L0B);
    if (bias) check_memory(call, "bias", *bias, Memory::BIAS);
    if (!call.within("m", params.m, 0, 4095, "instruction") || !call.within("n", params.n, 0, 4095, "instruction") ||
        !call.within("k", params.k, 0, 4095, "instruction") || !params.m || !params.n || !params.k) return;
    if constexpr (multiplies<Sum, A, B>()) {
        multiply(call, dst, fm, filter, bias, continues, params);
    } else {
        fault(call.at, "instruction", "Mmad does not take %s times %s into %s on this chip", dtype_of<A>.name,
              dtype_of<B>.name, dtype_of<Sum>.name);
    }
}

}  // namespace tilecore

namespace AscendC {

template <typename T, typename U, typename S>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, const MmadParams& params,
          TILECORE_SITE) {
    bool is_kept = !params.cmatrixInitVal || params.isBias, has_bias = is_kept && params.cmatrixSource;
    tilecore::Local table = has_bias ? tilecore::buffer_holding(at, tilecore::Memory::BIAS, 0) : tilecore::Local{};
    tilecore::mmad({at, "Mmad"}, dst, fm, filter, has_bias ? &table : nullptr, is_kept && !has_bias, params);
}

template <typename T, typename U, typename S, typename V>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, const LocalTensor<V>& bias,
          const MmadParams& params, TILECORE_SITE) {
    tilecore::Call{at, "the bias of Mmad"}.takes(tilecore::dtype_of<V>, std::is_same_v<T, V>);
    tilecore::mmad({at, "Mmad"}, dst, fm, filter, &bias.place, false, params);
}

}  // namespace AscendC
