#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "util/error.h"

namespace cudaext {

static_assert(std::endian::native == std::endian::little, "CUDA hosts are little-endian");

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;
using Bytes = std::vector<u8>;
using ByteSpan = std::span<const u8>;

/// "0x1f".
std::string hex(u64 value);

/// The low `bits` bits of `value`, sign-extended. `bits` is 1 to 64.
constexpr i64 sign_extend(u64 value, unsigned bits) {
  return static_cast<i64>(value << (64 - bits)) >> (64 - bits);
}

/// A half-open range of addresses.
struct Range {
  u64 low = 0;
  u64 high = 0;
  bool contains(u64 address) const { return low <= address && address < high; }
  bool empty() const { return high <= low; }
  Range operator&(Range other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  bool operator==(const Range&) const = default;
};

/// A bounds-checked cursor. Reading past the end throws FormatError naming `subject`.
class Reader {
 public:
  Reader(ByteSpan data, const char* subject) : data_(data), subject_(subject) {}

  template <typename T>
  T get() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  ByteSpan take(u64 size);
  Reader slice(u64 size) { return {take(size), subject_}; }
  u64 uleb();
  i64 sleb();
  std::string_view text();
  void seek(u64 position);

  u64 position() const { return position_; }
  u64 left() const { return data_.size() - position_; }
  bool done() const { return left() == 0; }
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  ByteSpan data_;
  const char* subject_;
  u64 position_ = 0;
};

/// Appends little-endian values to a buffer.
class Writer {
 public:
  template <typename T>
  Writer& put(const T& value) {
    return append({reinterpret_cast<const u8*>(&value), sizeof value});
  }
  template <typename T>
  void patch(u64 position, const T& value) {
    std::memcpy(bytes.data() + position, &value, sizeof value);
  }
  Writer& byte(unsigned value) { return put(static_cast<u8>(value)); }
  Writer& append(ByteSpan data);
  Writer& uleb(u64 value);
  Writer& sleb(i64 value);
  Writer& text(std::string_view value);
  void align(u64 multiple) { bytes.resize((size() + multiple - 1) / multiple * multiple); }
  u64 size() const { return bytes.size(); }

  Bytes bytes;
};

/// The bytes of one value, for reading into.
template <typename T>
std::span<u8> bytes_of(T& value) {
  return {reinterpret_cast<u8*>(&value), sizeof value};
}

}  // namespace cudaext
