// The launch as a kernel sees it: its block, its workspace, its caches, and lists of tensors.
#pragma once

#include "tensor.h"

// The vendor's builds leave assertions out, and so must the reference for their results.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define ASCENDC_DEBUG_ASSERT(...)
#define KERNEL_LOG(...)
#define ascendc_assert(condition, ...) \
    ((condition) ? void() : ::tilecore::stop(::tilecore::Site::here(), "launch", "fails the assertion %s", #condition))
#ifndef assert
#define assert ascendc_assert
#endif

namespace AscendC {

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
#ifdef TILECORE_CUBE
constexpr int32_t CORE_TYPE = AIC;
#else
constexpr int32_t CORE_TYPE = AIV;
#endif

constexpr uint16_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, BLOCK_CUBE = 16;
constexpr int32_t ONE_BLOCK_SIZE = 32, DEFAULT_C0_SIZE = 32, DEFAULT_BLK_NUM = 8, MAX_REPEAT_TIMES = 255;
constexpr uint8_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8;

inline int64_t GetBlockIdx() { return tilecore::launch.block; }
inline int64_t GetBlockNum() { return tilecore::launch.blocks; }
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRatio() { return 1; }
inline int64_t GetTaskRation() { return 1; }
constexpr int16_t GetDataBlockSizeInBytes() { return tilecore::BLOCK; }
constexpr uint32_t GetVecLen() { return 256; }

// The entry's `workspace` is the user's part already.
inline GM_ADDR GetUserWorkspace(GM_ADDR) { return tilecore::launch.workspace; }
inline GM_ADDR GetSysWorkSpacePtr() { return tilecore::launch.workspace; }
inline void SetSysWorkspace(GM_ADDR) {}
inline void SetSysWorkSpace(GM_ADDR) {}

[[noreturn]] inline void Trap(TILECORE_SITE) { tilecore::stop(at, "launch", "calls Trap"); }

// Scalar accesses are never cached here. Two blocks that write one cache line are a race.
enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
template <typename T, CacheLine, DcciDst = DcciDst::CACHELINE_ALL, typename Tensor>
void DataCacheCleanAndInvalid(const Tensor&) {}
template <typename T>
void DataCachePreload(const GlobalTensor<uint64_t>&, T) {}
inline void ICachePreLoad(int64_t) {}

template <typename... Values>
void printf(const char* format, Values... values) {
    __builtin_printf(format, std::conditional_t<std::is_class_v<Values>, float, Values>(values)...);
}

template <typename... Values>
void PRINTF(const char* format, Values... values) { AscendC::printf(format, values...); }
template <typename... Any>
void DumpTensor(const Any&...) {}
template <typename... Any>
void DumpAccChkPoint(const Any&...) {}

template <typename T>
class TensorDesc {
public:
    const uint64_t* sizes = nullptr;
    uint64_t rank = 0, index = 0;
    T* data = nullptr;

    void SetShapeAddr(uint64_t*) {}
    uint64_t GetDim() const { return rank; }
    uint64_t GetIndex() const { return index; }
    uint64_t GetShape(uint32_t axis) const { return sizes[axis]; }
    T* GetDataPtr() const { return data; }
    GlobalTensor<T> GetDataObj() const { return {data, 0}; }
};

// A dynamic input: the byte offset of the pointers, each tensor's rank and sizes, then the pointers.
class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* data, uint32_t = -1, uint32_t = -1) { Init(data); }
    void Init(void* data, uint32_t = -1, uint32_t = -1) { words = static_cast<uint64_t*>(data); }
    uint32_t GetSize() const { return words[1] >> 32; }

    template <typename T>
    T* GetDataPtr(uint32_t index, TILECORE_SITE) const {
        if (index >= GetSize()) tilecore::stop(at, "bounds", "asks for tensor %u of a list of %u", index, GetSize());
        return reinterpret_cast<T*>(words[words[0] / sizeof(uint64_t) + index]);
    }

    template <typename T>
    void GetDesc(TensorDesc<T>& desc, uint32_t index, TILECORE_SITE) const {
        desc.data = GetDataPtr<T>(index, at), desc.index = index;
        const uint64_t* entry = words + 1;
        while (index--) entry += 1 + uint32_t(*entry);
        desc.rank = uint32_t(*entry), desc.sizes = entry + 1;
    }

private:
    uint64_t* words = nullptr;
};

}  // namespace AscendC

constexpr int32_t g_coreType = AscendC::CORE_TYPE;
#define ASCEND_IS_AIV constexpr(g_coreType == AscendC::AIV)
#define ASCEND_IS_AIC constexpr(g_coreType == AscendC::AIC)
#define ASCEND_IS_NOT_AIV constexpr(g_coreType != AscendC::AIV)
#define ASCEND_IS_NOT_AIC constexpr(g_coreType != AscendC::AIC)

inline int64_t get_block_idx() { return AscendC::GetBlockIdx(); }
inline int64_t get_block_num() { return AscendC::GetBlockNum(); }
inline const int64_t& block_idx = tilecore::launch.block;
inline const int64_t& block_num = tilecore::launch.blocks;
