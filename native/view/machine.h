#pragma once

#include <optional>

#include "util/bytes.h"

namespace cudaext {

/// What gdb, or its bytecode, can read of a thread.
class Machine {
 public:
  virtual ~Machine() = default;
  /// By gdb's register number; nothing if it is unavailable.
  virtual std::optional<u64> register_value(u32 number) = 0;
  /// Throws Unavailable or AccessFailed.
  virtual void read(u64 address, std::span<u8> out) = 0;
};

}  // namespace cudaext
