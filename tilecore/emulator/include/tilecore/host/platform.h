// The chip as the host asks about it, from the hardware profile.
#pragma once

#include <cstdint>
#include <string>

enum class NpuArch : uint32_t {
    DAV_1001 = 1001, DAV_2002 = 2002, DAV_2102 = 2102, DAV_2201 = 2201, DAV_3002 = 3002, DAV_3003 = 3003,
    DAV_3004 = 3004, DAV_3102 = 3102, DAV_3113 = 3113, DAV_3510 = 3510, DAV_5102 = 5102, DAV_RESV = 0xFFFF,
};

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

struct PlatFormInfos {
    std::string name, family;  // as "Ascend910B2" and "Ascend910B"
    uint32_t arch, vector_cores, cube_cores, block_bytes, cache_line_bytes, vector_bytes, system_workspace_bytes;
    uint64_t bytes[9];  // by platform_ascendc::CoreMemType

    uint32_t GetCoreNum() const { return vector_cores; }
    uint32_t GetCoreNumByType(const std::string& type) const { return type == "VectorCore" ? vector_cores : cube_cores; }
    void GetLocalMemSize(LocalMemType memory, uint64_t& size) const { size = bytes[int(memory)]; }

    // A line of the vendor's platform file.
    bool GetPlatformRes(const std::string&, const std::string& key, std::string& value) const {
        if (key == "SoC_version") return value = name, true;
        if (key == "Short_SoC_version") return value = family, true;
        const struct { const char* key; uint64_t number; } LINES[] = {
            {"NpuArch", arch}, {"ai_core_cnt", cube_cores}, {"cube_core_cnt", cube_cores},
            {"vector_core_cnt", vector_cores}, {"ubblock_size", block_bytes}, {"l0_a_size", bytes[0]},
            {"l0_b_size", bytes[1]}, {"l0_c_size", bytes[2]}, {"l1_size", bytes[3]}, {"l2_size", bytes[4]},
            {"ub_size", bytes[5]}, {"vector_reg_width", vector_bytes},
        };
        for (auto line : LINES) {
            if (key == line.key) return value = std::to_string(line.number), true;
        }
        return false;
    }

    bool GetPlatformResWithLock(const std::string& section, const std::string& key, std::string& value) const {
        return GetPlatformRes(section, key, value);
    }
};

}  // namespace fe

namespace tilecore {
inline fe::PlatFormInfos chip;
}

namespace fe {

struct OptionalInfo {};
struct PlatformInfo {
    struct { std::string short_soc_version; } str_info;
};

struct PlatformInfoManager {
    static PlatformInfoManager Instance() { return {}; }
    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& info, OptionalInfo&) const {
        return info.str_info.short_soc_version = tilecore::chip.family, 0;
    }
};

}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_95 = ASCEND950, ASCEND910_55, AS31XM1,
    ASCEND031, ASCEND035, ASCEND310, ASCEND610, ASCEND610Lite, ASCEND910_93, BS9SX1A, BS9SX2A, MC61AM21A,
    MC62CM12A, KIRINX90, KIRIN9030, RESERVED_VERSION = 99999,
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(const fe::PlatFormInfos*) {}
    uint32_t GetCoreNum() const { return tilecore::chip.vector_cores; }
    uint32_t GetCoreNumAiv() const { return tilecore::chip.vector_cores; }
    uint32_t GetCoreNumAic() const { return tilecore::chip.cube_cores; }
    uint32_t GetCoreNumVector() const { return 0; }  // the separate vector cores of the 310P
    uint32_t GetVecRegLen() const { return tilecore::chip.vector_bytes; }
    uint32_t GetLibApiWorkSpaceSize() const { return tilecore::chip.system_workspace_bytes; }
    void GetCoreMemSize(CoreMemType memory, uint64_t& size) const { size = tilecore::chip.bytes[int(memory)]; }
    NpuArch GetCurNpuArch() const { return NpuArch(tilecore::chip.arch); }

    // The vendor's documents give the 910_93 as ASCEND910B too.
    SocVersion GetSocVersion() const {
        return GetCurNpuArch() == NpuArch::DAV_3510 ? SocVersion::ASCEND950 : SocVersion::ASCEND910B;
    }

    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        if (!cubes || !vectors || cubes > vectors) return slices;
        return (slices + vectors / cubes - 1) / (vectors / cubes);
    }

    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        return CalcTschBlockDim(slices, cubes, vectors);
    }
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC platform(&tilecore::chip);
        return &platform;
    }
};

}  // namespace platform_ascendc
