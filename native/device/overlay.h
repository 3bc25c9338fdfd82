#pragma once

#include <map>

#include "device/device.h"

namespace cudaext {

/// The first of a pair of registers.
constexpr u32 kLink = 2;

/// What one instruction of a detour stands for. A thread there is shown as it would be without it.
struct StandIn {
  u64 pc = 0;
  /// The pairs of registers whose values are below the stack pointer, the Nth at -8 * (N + 1).
  std::vector<u32> saved;
  bool predicates_saved = false;  ///< As bits, below those.
  /// Many stubs share it. The registers at kLink have the address that stands in for it.
  bool shared = false;
  u64 jumps_to = 0;  ///< For a jump into a stub.
};

/// By device and address.
using Overlay = std::map<std::pair<u32, u64>, StandIn>;

}  // namespace cudaext
