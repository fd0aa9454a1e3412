// A host unit test: it calls the exported tilers as a TilingFunc would.
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "abs_max_tiling.h"
#include "bias_swish_tiling.h"

namespace {

using tilecore::DType;
using tilecore::Status;

constexpr size_t kSystemWorkspace = 16 << 20;
int failures = 0;

void Expect(bool holds, const char* what) {
  std::printf("%s: %s\n", what, holds ? "ok" : "FAILED");
  failures += !holds;
}

// The TilingData as the vendor's unit tests print it.
template <class Result>
std::string Words(const Result& result) {
  std::string text;
  for (size_t at = 0; at + 8 <= result.data_bytes; at += 8) {
    long long word;
    std::memcpy(&word, result.data + at, sizeof word);
    text += std::to_string(word) + " ";
  }
  return text;
}

void TestBiasSwish() {
#include "bias_swish_tiling_cases/rows_fp16/expected.inc"
  bias_swish_tiling::Request request;
  bias_swish_tiling::Result result;
  request.inputs[0] = {DType::kFloat16, {64, 4096}};
  request.inputs[1] = {DType::kFloat16, {4096}};
  Expect(Tile(request, result) == Status::kOk && Words(result) == expectTilingData &&
             result.tiling_key == expectTilingKey && result.block_dim == expectBlockDim &&
             result.workspace_bytes + kSystemWorkspace == expectWorkspaces[0],
         "bias_swish equals Python");

  request.inputs[1].shape = {4095};
  Expect(Tile(request, result) == Status::kBadShape, "a bias of the wrong length is refused");
}

void TestAbsMax() {
  abs_max_tiling::Request request;
  abs_max_tiling::Result result;
  request.inputs[0] = {DType::kFloat16, {3, 5, 1000000}};
  request.attrs.axes = {0, -1};
  Expect(Tile(request, result) == Status::kOk && result.block_dim <= 30 &&
             result.outputs[0] == tilecore::Ints{5},
         "abs_max takes a new rank and new axes, within the project's 30 cores");

  request.inputs[0].dtype = DType::kFloat32;
  Expect(Tile(request, result) == Status::kNotExported, "a dtype without a case is refused");
}

}  // namespace

int main() {
  TestBiasSwish();
  TestAbsMax();
  return failures;
}
