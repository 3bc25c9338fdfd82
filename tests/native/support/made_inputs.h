#pragma once

#include <cudadebugger.h>

#include "device/device.h"

namespace cudaext::test {

inline ByteSpan bytes_in(std::string_view text) {
  return {reinterpret_cast<const u8*>(text.data()), text.size()};
}

/// A dump of a few hundred bytes, with one of each table. Grid 7 has one block, (2,0,0), of 64
/// threads. Only threads 32 and 33 are left, in warp 5 of SM 3, and they have faulted.
struct SmallDump {
  static constexpr u64 kPc = 0x7000'0100;
  static constexpr u64 kGlobal = 0x5000'0000;  ///< Two adjacent sections: {1, 2}, then {3, 4}.
  static constexpr u64 kSharedWindow = 0x10'0000'0000;  ///< {10, 11}
  static constexpr u64 kLocalWindow = 0x20'0000'0000;   ///< {20, 21}, at kStack in it
  static constexpr u64 kStack = 0xfff000;
  static constexpr u64 kParameters = 0x210;  ///< {30, 31}
  static constexpr WarpId kWarp = {0, 3, 5};

  enum Entries : u8 { kCurrent, kOldest, kLonger, kTooShort } entries = kCurrent;
  bool with_memory = true;
  u64 block_grid = 7;
  u32 devices = 1;
  u32 call_depth = 2;  ///< The return address at level n is kPc + 16 * (n + 1).
  u32 driver_frames = 0;
  Bytes module;

  Bytes build() const;
};

/// The record sizes of an API 13 driver.
CUDBGDeviceInfoSizes bulk_sizes();
/// A getDeviceInfo reply for `warps`, which are in hardware order, on a device of 64 SMs at most.
Bytes bulk_reply(const std::vector<Warp>& warps, const CUDBGDeviceInfoSizes& sizes = bulk_sizes());

/// `image` with other contents for one of its sections.
Bytes with_section(Bytes image, std::string_view name, ByteSpan contents);

}  // namespace cudaext::test
