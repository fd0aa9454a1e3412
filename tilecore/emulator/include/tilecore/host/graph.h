// The graph engine's own shapes and operators.
#pragma once

#include <vector>

#include "types.h"

namespace ge {

class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& sizes) : sizes(sizes) {}
    size_t GetDimNum() const { return sizes.size(); }
    int64_t GetDim(size_t axis) const { return axis < sizes.size() ? sizes[axis] : 0; }
    std::vector<int64_t> GetDims() const { return sizes; }

    int64_t GetShapeSize() const {
        int64_t count = !sizes.empty();
        for (int64_t size : sizes) count *= size;
        return count;
    }

private:
    std::vector<int64_t> sizes;
};

// These two only let a definition's callbacks build, such as CheckSupport. None is ever called.
struct TensorDesc {
    Shape GetShape() const { return {}; }
    Shape GetOriginShape() const { return {}; }
    DataType GetDataType() const { return DT_UNDEFINED; }
    Format GetFormat() const { return FORMAT_ND; }
    Format GetOriginFormat() const { return FORMAT_ND; }
};

struct Operator {
    template <typename Key> TensorDesc GetInputDesc(const Key&) const { return {}; }
    template <typename Key> TensorDesc GetOutputDesc(const Key&) const { return {}; }
    TensorDesc GetInputDescByName(const char*) const { return {}; }
    TensorDesc GetOutputDescByName(const char*) const { return {}; }
    template <typename Key, typename T> graphStatus GetAttr(const Key&, T&) const { return GRAPH_FAILED; }
    graphStatus GetName(AscendString&) const { return GRAPH_FAILED; }
    std::string GetName() const { return {}; }
};

}  // namespace ge
