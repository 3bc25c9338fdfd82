#pragma once

#include "control/workspace.h"
#include "device/live.h"
#include "view/program.h"

namespace cudaext {

/// Tells of a fault of the driver's, which cannot be undone.
///
/// The driver moves any warp that halts just after a breakpoint back onto it. If a branch had led
/// the warp there, it then runs an instruction that it should not. The only sign is that it has not
/// hit that breakpoint, as is also true, more seldom, of one that was about to.
class Rewinds {
 public:
  Rewinds(LiveDevice& device, Program& program, Workspace& workspace)
      : device_(device), program_(program), workspace_(workspace) {}

  /// Takes warps that have just halted.
  void note(std::span<const Warp> warps);

 private:
  bool may_harm(const CodePlace& place, u64 pc) const;

  LiveDevice& device_;
  Program& program_;
  Workspace& workspace_;
  std::set<std::pair<u32, LinkAddress>> seen_;  ///< With their modules.
};

}  // namespace cudaext
