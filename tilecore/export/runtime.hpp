// What generated tilers share: integers and short lists that behave as Python's do.
// Nothing here allocates or throws. Whatever goes wrong is noted, and ends the call with a Status.
#ifndef TILECORE_RUNTIME_H_
#define TILECORE_RUNTIME_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <new>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace tilecore {

enum class Status {
  kOk,
  kBadShape,      // a negative size, or inputs that do not go together
  kBadAttribute,  // such as an axis that is out of range
  kBadSetting,
  kBadHardware,
  kOverflow,      // a size, a rank or an intermediate value is too large
  kNoTiling,      // every strategy declined
  kNotExported,   // the call differs from what was compiled in
  kPlannerFault,  // the planner divided by zero or indexed past a list
};

enum class DType {
  kAbsent,  // an optional input that is not given
  kBool, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kUint64,
  kFloat8E4m3fn, kFloat8E5m2, kFloat16, kBfloat16, kFloat32, kFloat64, kComplex64,
  kInt4, kFloat4E2m1fn, kFloat8E8m0fnu,
};

// ---- Stopping

// The first thing that stopped this thread's call. Whatever is computed after it is discarded.
struct Stop {
  Status status = Status::kOk;
  const char* reason = "";
  bool try_next = false;  // another strategy may still apply
};
inline thread_local Stop first_stop;

inline bool Stopped() { return first_stop.status != Status::kOk; }

// What a function returns once the call has stopped. T{} would clear every list's spare room.
template <class T>
T Blank() {
  if constexpr (std::is_class_v<T> && !std::is_trivially_default_constructible_v<T>) {
    T blank;
    return blank;
  } else {
    return T();
  }
}

template <class T = void>
[[gnu::cold]] T Fail(Status status, const char* reason) {
  if (!Stopped()) first_stop = {status, reason, false};
  return Blank<T>();
}

template <class T = void>
T Decline(const char* reason, Status status = Status::kNoTiling) {
  if (!Stopped()) first_stop = {status, reason, true};
  return Blank<T>();
}

inline void Require(bool holds, Status status, const char* reason) {
  if (!holds) Fail(status, reason);
}

// ---- Numbers

// An int64_t that notices overflow. As in Python, `/` rounds down and `%` has the divisor's sign.
class Int {
 public:
  constexpr Int(int64_t value = 0) : value_(value) {}
  template <class T, class = std::enable_if_t<std::is_floating_point_v<T>>>
  Int(T) = delete;
  int64_t value() const { return value_; }

  friend Int operator+(Int a, Int b) {
    int64_t sum;
    return __builtin_add_overflow(a.value_, b.value_, &sum) ? Overflow() : sum;
  }
  friend Int operator-(Int a, Int b) {
    int64_t difference;
    return __builtin_sub_overflow(a.value_, b.value_, &difference) ? Overflow() : difference;
  }
  friend Int operator*(Int a, Int b) {
    int64_t product;
    return __builtin_mul_overflow(a.value_, b.value_, &product) ? Overflow() : product;
  }
  friend Int operator/(Int a, Int b) {
    const bool is_power = b.value_ > 0 && (b.value_ & (b.value_ - 1)) == 0;  // as most units are
    if (is_power) return a.value_ >> __builtin_ctzll(b.value_);
    if (AreNarrow(a, b)) return uint32_t(a.value_) / uint32_t(b.value_);
    return WideQuotient(a, b);
  }
  friend Int operator%(Int a, Int b) {
    if (AreNarrow(a, b)) return uint32_t(a.value_) % uint32_t(b.value_);
    if (b.value_ == 0) return Fail<Int>(Status::kPlannerFault, "division by zero");
    const int64_t rest = b.value_ == -1 ? 0 : a.value_ % b.value_;
    return rest != 0 && (rest < 0) != (b.value_ < 0) ? rest + b.value_ : rest;
  }
  friend Int operator<<(Int a, Int bits) {
    if (bits.value_ < 0) return Fail<Int>(Status::kPlannerFault, "negative shift");
    if (bits.value_ > 62) return a.value_ == 0 ? 0 : Overflow();
    return a * (int64_t{1} << bits.value_);
  }
  friend Int operator>>(Int a, Int bits) {
    if (bits.value_ < 0) return Fail<Int>(Status::kPlannerFault, "negative shift");
    return a.value_ >> (bits.value_ > 63 ? 63 : bits.value_);
  }
  friend Int operator-(Int a) { return 0 - a; }
  friend Int operator~(Int a) { return ~a.value_; }
  friend Int operator&(Int a, Int b) { return a.value_ & b.value_; }
  friend Int operator|(Int a, Int b) { return a.value_ | b.value_; }
  friend Int operator^(Int a, Int b) { return a.value_ ^ b.value_; }

  Int& operator+=(Int b) { return *this = *this + b; }
  Int& operator-=(Int b) { return *this = *this - b; }
  Int& operator*=(Int b) { return *this = *this * b; }
  Int& operator/=(Int b) { return *this = *this / b; }

  friend bool operator==(Int a, Int b) { return a.value_ == b.value_; }
  friend bool operator!=(Int a, Int b) { return a.value_ != b.value_; }
  friend bool operator<(Int a, Int b) { return a.value_ < b.value_; }
  friend bool operator<=(Int a, Int b) { return a.value_ <= b.value_; }
  friend bool operator>(Int a, Int b) { return a.value_ > b.value_; }
  friend bool operator>=(Int a, Int b) { return a.value_ >= b.value_; }

 private:
  // Many processors divide 32 bits several times as quickly as 64.
  static bool AreNarrow(Int a, Int b) { return (a.value_ | b.value_) >> 32 == 0 && b.value_ != 0; }
  // Apart, so that the usual case is small enough to be inlined.
  [[gnu::noinline, gnu::cold]] static Int WideQuotient(Int a, Int b) {
    if (b.value_ == 0) return Fail<Int>(Status::kPlannerFault, "division by zero");
    if (b.value_ == -1) return -a;
    const bool inexact = a.value_ % b.value_ != 0;
    return a.value_ / b.value_ - (inexact && (a.value_ < 0) != (b.value_ < 0));
  }
  [[gnu::noinline, gnu::cold]] static int64_t Overflow() {
    return Fail<int64_t>(Status::kOverflow, "a value overflows int64");
  }
  int64_t value_;
};

template <class T = Int, class... Rest>
T Min(std::common_type_t<T> least, const Rest&... rest) {
  return ((least = T(rest) < least ? T(rest) : least), ...);
}
template <class T = Int, class... Rest>
T Max(std::common_type_t<T> most, const Rest&... rest) {
  return ((most = T(rest) > most ? T(rest) : most), ...);
}
inline Int Abs(Int a) { return a < 0 ? -a : a; }
inline std::tuple<Int, Int> DivMod(Int a, Int b) { return {a / b, a % b}; }
inline Int Gcd(Int a, Int b) { return b == 0 ? Abs(a) : Gcd(b, a % b); }
inline Int Lcm(Int a, Int b) { return a == 0 || b == 0 ? Int(0) : Abs(a / Gcd(a, b) * b); }

inline Int BitLength(Int a) {
  return a == 0 || Abs(a) == 0 ? 0 : 64 - __builtin_clzll(static_cast<uint64_t>(Abs(a).value()));
}

inline Int Power(Int base, Int exponent) {
  if (exponent < 0) return Fail<Int>(Status::kPlannerFault, "negative exponent");
  if (exponent <= 1) return exponent == 0 ? Int(1) : base;
  return Power(base * base, exponent / 2) * (exponent % 2 == 0 ? Int(1) : base);
}

inline Int Isqrt(Int a) {
  if (a < 0) return Fail<Int>(Status::kPlannerFault, "square root of a negative number");
  Int root = static_cast<int64_t>(std::sqrt(static_cast<double>(a.value()))) + 1;
  while (root > 0 && root > a / root) root -= 1;
  return root;
}

inline double Real(Int a) { return static_cast<double>(a.value()); }

inline double Divide(double a, double b) {
  return b == 0 ? Fail<double>(Status::kPlannerFault, "division by zero") : a / b;
}

// The quotient rounded once, even where a double cannot hold the operands.
inline double Ratio(Int a, Int b) {
  if (a == 0 || Max(BitLength(a), BitLength(b)) <= 53 || b == 0) return Divide(Real(a), Real(b));
  __extension__ using Wide = unsigned __int128;
  const int shift = static_cast<int>(127 - BitLength(a).value());
  const Wide top = static_cast<Wide>(Abs(a).value()) << shift;
  const Wide bottom = static_cast<Wide>(Max(1, Abs(b)).value());
  const double size = std::ldexp(static_cast<double>(top / bottom | (top % bottom != 0)), -shift);
  return (a < 0) != (b < 0) ? -size : size;
}

inline Int Truncate(double a) {
  if (!(std::fabs(a) < 0x1p63)) return Fail<Int>(Status::kOverflow, "a value overflows int64");
  return static_cast<int64_t>(a);
}

inline double Float32(double a) { return static_cast<float>(a); }

// ---- Lists

constexpr int kListCapacity = 72;    // of a list of numbers, tuples or large structs
constexpr int kStructCapacity = 512; // of a list of small structs, such as a planner's candidates
constexpr int kNestedCapacity = 24;  // of a list of lists, or of structs with several lists
constexpr int kHugeCapacity = 8;     // of a list of structs that hold lists of lists
constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

template <class T>
class List;
template <class T>
inline constexpr int kCapacityOf =
    sizeof(T) > 8192                             ? kHugeCapacity
    : std::is_aggregate_v<T> && sizeof(T) > 1024 ? kNestedCapacity
    : std::is_aggregate_v<T> && sizeof(T) <= 64  ? kStructCapacity
                                                 : kListCapacity;
template <class T>
inline constexpr int kCapacityOf<List<T>> = kNestedCapacity;

// A list in place. Only the items in use are initialised or copied. Index -1 is the last.
template <class T>
class List {
 public:
  List() {}
  List(std::initializer_list<T> items) { Extend(items); }
  List(const List& other) { Extend(other); }
  List& operator=(const List& other) {
    if (this == &other) return *this;
    size_ = 0;
    Extend(other);
    return *this;
  }

  Int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }

  const T& operator[](Int index) const {
    const int64_t at = Place(index);
    return at < 0 ? Nothing() : items_[at];
  }
  void Set(Int index, const T& item) {
    if (const int64_t at = Place(index); at >= 0) items_[at] = item;
  }
  template <class Item>
  void Set(Int row, Int index, const Item& item) {
    if (const int64_t at = Place(row); at >= 0) items_[at].Set(index, item);
  }
  void Append(const T& item) {
    if (size_ == kCapacityOf<T>) return Fail(Status::kOverflow, "a list is too long");
    new (items_ + size_++) T(item);
  }
  // Appends make(0) to make(count - 1), each built where it will stay.
  template <class Make>
  void Generate(int64_t count, Make make) {
    const int start = size_;
    if (count > kCapacityOf<T> - start) return Fail(Status::kOverflow, "a list is too long");
    for (int i = 0; i < count; ++i) {
      new (items_ + start + i) T(make(i));
      __asm__("");  // keeps this a loop: for a few items, a call of memmove costs more
    }
    size_ = start + static_cast<int>(count < 0 ? 0 : count);
  }
  void Insert(Int index, const T& item) {
    *this = Slice(*this, 0, index) + List{item} + Slice(*this, index, kEnd);
  }
  T Pop() {
    const T last = (*this)[-1];
    size_ -= size_ > 0;
    return last;
  }
  void Extend(const List& other) {
    Generate(other.size_, [&](int i) -> const T& { return other.items_[i]; });
  }
  template <class Items>
  void Extend(const Items& items) {
    for (const auto& item : items) Append(item);
  }

  friend List operator+(const List& first, const List& second) {
    List both = first;
    both.Extend(second);
    return both;
  }
  friend bool operator==(const List& a, const List& b) {
    bool same = a.size_ == b.size_;
    for (int i = 0; same && i < a.size_; ++i) same = a.items_[i] == b.items_[i];
    return same;
  }
  friend bool operator!=(const List& a, const List& b) { return !(a == b); }

 private:
  int64_t Place(Int index) const {
    if (static_cast<uint64_t>(index.value()) < static_cast<uint64_t>(size_)) return index.value();
    const int64_t at = index.value() + (index < 0 ? size_ : 0);
    if (at >= 0 && at < size_) return at;
    Fail(Status::kPlannerFault, "an index is out of range");
    return -1;
  }
  [[gnu::cold]] static const T& Nothing() {
    static const T nothing{};
    return nothing;
  }

  int size_ = 0;
  union {
    T items_[kCapacityOf<T>];
  };
};

using Ints = List<Int>;

// Python's range(). A long loop over it ends early once the call has stopped.
class Range {
 public:
  struct Cursor {
    uint64_t at, step, left;  // unsigned, since the step after the last may wrap
    Int operator*() const { return static_cast<int64_t>(at); }
    void operator++() {
      at += step;
      if (--left % 64 == 63 && Stopped()) left = 0;
    }
    bool operator!=(std::nullptr_t) const { return left != 0; }
  };
  explicit Range(Int stop) : Range(0, stop) {}
  Range(Int start, Int stop, Int step = 1) : first_{Bits(start), Bits(step), 0} {
    Require(step != 0, Status::kPlannerFault, "a range has step 0");
    if (step > 0 && start < stop) first_.left = (Bits(stop) - Bits(start) - 1) / Bits(step) + 1;
    if (step < 0 && start > stop) first_.left = (Bits(start) - Bits(stop) - 1) / -Bits(step) + 1;
  }
  Cursor begin() const { return first_; }
  std::nullptr_t end() const { return nullptr; }

 private:
  static uint64_t Bits(Int value) { return static_cast<uint64_t>(value.value()); }
  Cursor first_;
};

template <class Items>
using ItemOf = std::decay_t<decltype(*std::declval<const Items&>().begin())>;

template <class T, class Items>
List<T> ListOf(const Items& items) {
  List<T> list;
  list.Extend(items);
  return list;
}

template <class Items, class Function>
auto Map(const Items& items, Function function) {
  List<decltype(function(*items.begin()))> list;
  for (const auto& item : items) list.Generate(1, [&](int) { return function(item); });
  return list;
}

template <class Items, class Test>
auto Filter(const Items& items, Test test) {
  List<ItemOf<Items>> list;
  for (const auto& item : items) {
    if (test(item)) list.Append(item);
  }
  return list;
}

template <class T>
inline List<T> Slice(const List<T>& list, Int start, Int stop) {
  const int64_t size = list.size().value();
  const auto clip = [size](Int at) { return (at < 0 ? Max(0, at + size) : Min(at, size)).value(); };
  const T* first = list.begin() + clip(start);
  List<T> part;
  part.Generate(clip(stop) - clip(start), [first](int i) -> const T& { return first[i]; });
  return part;
}

template <class T>
List<T> Slice(const List<T>& list, Int start, Int stop, Int step) {
  const List<T> all = Slice(list, start, stop);
  return Map(Range(0, all.size(), step), [&](Int i) { return all[i]; });
}

template <class T>
inline List<T> Filled(Int count, const T& item) {
  List<T> list;
  list.Generate(count.value(), [&](int) -> const T& { return item; });
  return list;
}

template <class T>
List<T> Repeated(const List<T>& items, Int times) {
  List<T> list;
  for (int64_t i = 0; i < times && i <= kCapacityOf<T>; ++i) list.Extend(items);
  return list;
}

template <class T>
List<T> Reversed(const List<T>& list) {
  return Map(Range(list.size()), [&](Int i) { return list[-1 - i]; });
}

template <class T>
auto Enumerate(const List<T>& list, Int start = 0) {
  List<std::tuple<Int, T>> pairs;
  pairs.Generate(list.size().value(), [&](int i) { return std::tuple<Int, T>{start + i, list[i]}; });
  return pairs;
}

template <class... T>
auto Zip(const List<T>&... lists) {
  const Range places(Min(kEnd, lists.size()...));
  return Map(places, [&](Int i) { return std::tuple<T...>{lists[i]...}; });
}

template <class T>
Int CountOf(const List<T>& list, const std::common_type_t<T>& wanted) {
  Int count = 0;
  for (const T& item : list) count += item == wanted;
  return count;
}

template <class T>
bool Contains(const List<T>& list, const std::common_type_t<T>& wanted) {
  return CountOf(list, wanted) > 0;
}

template <class T>
Int IndexOf(const List<T>& list, const std::common_type_t<T>& wanted) {
  for (const Int i : Range(list.size())) {
    if (list[i] == wanted) return i;
  }
  return Fail<Int>(Status::kPlannerFault, "an item is not in its list");
}

inline bool AnyOf(const List<bool>& tests) { return Contains(tests, true); }
inline bool AllOf(const List<bool>& tests) { return !Contains(tests, false); }

inline Int SumOf(const Ints& list) {
  Int sum = 0;
  for (const Int item : list) sum += item;
  return sum;
}

inline Int ProductOf(const Ints& list) {
  Int product = 1;
  for (const Int item : list) product *= item;
  return product;
}

template <class T>
T MinOf(const List<T>& list) {
  T least = list[0];
  for (const T& item : list) least = Min<T>(least, item);
  return least;
}

template <class T>
T MaxOf(const List<T>& list) {
  T most = list[0];
  for (const T& item : list) most = Max<T>(most, item);
  return most;
}

template <class T>
T MinOf(const List<T>& list, const std::common_type_t<T>& if_empty) {
  return list.empty() ? if_empty : MinOf(list);
}

template <class T>
T MaxOf(const List<T>& list, const std::common_type_t<T>& if_empty) {
  return list.empty() ? if_empty : MaxOf(list);
}

// A list that is about to be unpacked into `count` names.
template <class T>
const List<T>& Exactly(Int count, const List<T>& list) {
  if (list.size() != count) Fail(Status::kPlannerFault, "a list has the wrong length");
  return list;
}

template <class T>
T Value(const std::optional<T>& optional) {
  return optional ? *optional : Fail<T>(Status::kPlannerFault, "a value is None");
}

// ---- Calls and records

inline bool Within(Int value, Int low, Int high) { return low <= value && value <= high; }

inline bool Within(const Ints& values, Int low, Int high) {
  return values.empty() || (low <= MinOf(values) && MaxOf(values) <= high);
}

// Narrows a planner's value into a field of TilingData, and declines if it does not fit.
template <class Field>
void Store(Field& field, Int value, const char* misfit = "") {
  field = static_cast<Field>(value.value());
  if (static_cast<int64_t>(field) != value || (std::is_unsigned_v<Field> && value < 0)) {
    Decline(misfit);
  }
}

inline void Store(float& field, double value, const char* = "") { field = static_cast<float>(value); }

template <class Field, size_t kLength, class T>
void Store(Field (&field)[kLength], const List<T>& values, const char* misfit = "") {
  if (values.size() != kLength) {
    return Fail(Status::kPlannerFault, "an array of the TilingData does not have its declared length");
  }
  for (size_t i = 0; i < kLength; ++i) Store(field[i], values.begin()[i], misfit);
}

struct Tensor {
  DType dtype = DType::kAbsent;
  Ints shape;
};

template <size_t kCount>
bool HaveDtypes(const Tensor (&tensors)[kCount], const DType (&dtypes)[kCount]) {
  for (size_t i = 0; i < kCount; ++i) {
    if (tensors[i].dtype != dtypes[i]) return false;
  }
  return true;
}

}  // namespace tilecore

#endif  // TILECORE_RUNTIME_H_
