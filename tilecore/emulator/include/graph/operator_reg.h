// These macros have common names, so host.h does not bring them.
#pragma once

namespace tilecore {

// An operator's prototype, from op_graph. It repeats the definition, so nothing of it is kept.
struct Prototype {
    constexpr Prototype skip() const { return {}; }
};

}  // namespace tilecore

#define INPUT(...) skip()
#define OPTIONAL_INPUT(...) skip()
#define DYNAMIC_INPUT(...) skip()
#define OUTPUT(...) skip()
#define DYNAMIC_OUTPUT(...) skip()
#define ATTR(...) skip()
#define REQUIRED_ATTR(...) skip()
#define DATATYPE(...) skip()
#define REG_OP(name) inline constexpr auto tilecore_prototype_##name = ::tilecore::Prototype()
#define OP_END_FACTORY_REG(name) skip();
