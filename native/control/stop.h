#pragma once

#include <optional>

#include "device/device.h"

namespace cudaext {

/// Why the focus thread stopped.
struct Stop {
  enum class Cause : u8 {
    kNone,  ///< gdb asked it to, or it had nothing to step.
    kStep,
    kBreakpoint,
    kLaunch,
    kExited,  ///< The thread that was being stepped is gone.
    kFault,
    kFailure,  ///< GPU debugging has ended.
    kKilled,   ///< The user went on from a fault.
    kDump,     ///< The user tried to run a core dump.
    kWrite,    ///< To watched memory.
  };
  Cause cause = Cause::kNone;
  /// gdb's signal number. It stops for 0 without explanation, and decides for itself on kTrap.
  u32 signal = 0;
  std::optional<LaneId> lane;

  static constexpr u32 kTrap = 5;
};

}  // namespace cudaext
