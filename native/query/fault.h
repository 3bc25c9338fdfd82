#pragma once

#include "view/program.h"

namespace cudaext {

/// A GPU fault, traced as far as the evidence goes.
struct Fault {
  enum class Certainty : u8 {
    kCertain,
    kLikely,
    kWarp,  ///< `lane` is only one of its warp.
    kNone,  ///< The warp has exited.
  };
  std::string name;
  u32 code = 0;    ///< A CUDBGException_t; 0 for a trap instruction.
  u32 signal = 0;  ///< gdb's number for the nearest host signal.
  Certainty certainty = Certainty::kNone;
  LaneId lane;
  std::optional<u64> pc;
  std::optional<u64> address;
  std::vector<std::string> details;  ///< Sentences for the user.
};

/// The first fault among the stopped devices. A warp that is stopped just past a trap instruction
/// has executed it, unless `stopped_by_us` says that it was put there.
std::optional<Fault> find_fault(Program& program,
                                const std::function<bool(const Warp&)>& stopped_by_us);

/// The fault that a warp is sure to have if it makes the store that it is stopped at.
std::optional<Fault> foresee_fault(Program& program, const Warp& warp);

}  // namespace cudaext
