// Reads requests as words on standard input, and prints each result as a line.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace driver {

using namespace tilecore;

inline char text[1 << 16];  // holds the strings of one request
inline size_t text_used;

inline long long Number() {
  long long value = 0;
  if (std::scanf("%lld", &value) != 1) std::exit(0);
  return value;
}

inline void Read(Int& value) { value = Number(); }
inline void Read(bool& value) { value = Number() != 0; }
inline void Read(double& value) {
  const long long bits = Number();
  std::memcpy(&value, &bits, sizeof value);
}
inline void Read(std::string_view& value) {
  const size_t start = text_used;
  for (long long left = Number(); left > 0; --left) {
    text[text_used++ % sizeof text] = static_cast<char>(Number());
  }
  value = std::string_view(text + start, text_used - start);
}
template <class T>
void Read(std::optional<T>& value);
template <class T>
void Read(List<T>& list) {
  list = {};
  for (long long left = Number(); left > 0; --left) {
    T item{};
    Read(item);
    list.Append(item);
  }
}
template <class T>
void Read(std::optional<T>& value) {
  value.reset();
  if (Number() != 0) Read(value.emplace());
}
inline void Read(Tensor& tensor) {
  tensor.dtype = static_cast<DType>(Number());
  Read(tensor.shape);
}

// With `repeats`, prints the nanoseconds of one call instead.
template <class Request, class Result>
void Answer(const Request& request, Result& result, long repeats) {
  const Status status = Tile(request, result);
  if (repeats > 0) {
    const auto start = std::chrono::steady_clock::now();
    for (long i = 0; i < repeats; ++i) {
      if (Tile(request, result) != status) std::abort();
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    std::printf("%f\n", time.count() / static_cast<double>(repeats));
    return;
  }
  std::printf("%d", static_cast<int>(status));
  if (status != Status::kOk) {
    std::printf(" %s\n", result.reason);
    return;
  }
  std::printf(" %s %llu %u %llu %u ", NameOf(result.strategy),
              static_cast<unsigned long long>(result.tiling_key), result.block_dim,
              static_cast<unsigned long long>(result.workspace_bytes), result.schedule_mode);
  for (const Ints& shape : result.outputs) {
    for (const Int size : shape) std::printf("%lld,", static_cast<long long>(size.value()));
    std::printf(";");
  }
  std::printf(" ");
  for (size_t i = 0; i < result.data_bytes; ++i) std::printf("%02x", result.data[i]);
  std::printf("\n");
}

}  // namespace driver
