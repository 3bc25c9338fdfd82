#pragma once

// What the fake libcuda and the fake-gpu daemon say to each other. A connection carries one
// request and its reply, so that a thread that gdb has stopped in mid-call holds up nobody else.
// The connections of "hello" and "initialize" stay open, and end their sessions by closing.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace fake {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

using Arguments = std::array<u64, 8>;
enum class Role : u32 { kApplication, kDebugger };

struct Request {
  std::array<char, 40> name{};
  Role role{};
  u32 pid = 0, tid = 0;
  u32 size = 0;  ///< Of the data that follows.
  Arguments arguments{};
};

struct Reply {
  u32 result = 0;
  u32 size = 0;  ///< Of the data that follows.
  u64 value = 0;
};

struct Dim3 {
  u32 x = 1, y = 1, z = 1;
  u64 volume() const { return u64{x} * y * z; }
  Dim3 unflatten(u64 index) const {
    return {static_cast<u32>(index % x), static_cast<u32>(index / x % y),
            static_cast<u32>(index / x / y)};
  }
};

struct Parameter {
  u32 offset = 0, size = 0;
};

/// The data of a "launch" request. The kernel's parameters follow it.
struct Launch {
  u64 function = 0, stream = 0;
  u64 graph_grid = 0;  ///< The id that every replay uses; 0 outside graphs.
  Dim3 grid, block;
  u32 shared = 0, depth = 0;
  std::array<u64, 64> stack{};
};

/// Device addresses lie in one range of the application's address space, aligned to its size.
constexpr u64 kArenaSize = u64{4} << 30;
/// From this offset on, the host can use them too.
constexpr u64 kManagedOffset = u64{3} << 30;

/// The driver's and the runtime's error codes, which agree for all of these.
enum Status : u32 {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kFileNotFound = 301,
  kInvalidHandle = 400,
  kNotFound = 500,
  kIllegalAddress = 700,
  kAssert = 710,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kLaunchFailed = 719,
  kUnknown = 999,
};

template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// The value at `offset`, padded with zeros where `bytes` ends early.
template <typename T>
T value_at(std::string_view bytes, u64 offset = 0) {
  T value{};
  bytes.substr(std::min<u64>(offset, bytes.size()))
      .copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace fake
