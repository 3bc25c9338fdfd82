#pragma once

#include "control/workspace.h"
#include "device/live.h"
#include "view/program.h"

namespace cudaext {

/// Tells of a fault of the driver's, which cannot be undone.
///
/// The driver moves any warp that halts just after a breakpoint back onto it. If a branch had led
/// the warp there, it then runs an instruction that it should not, and if it had only just left,
/// it runs that twice. The only sign is that it has not hit that breakpoint, as is also true, more
/// seldom, of one that was about to.
class Rewinds {
 public:
  Rewinds(LiveDevice& device, Program& program, Workspace& workspace)
      : device_(device), program_(program), workspace_(workspace) {}

  /// Takes warps that have just halted.
  void note(std::span<const Warp> warps);
  /// The warps that would set off from just after a breakpoint on an atomic, with its address.
  std::vector<std::pair<Warp, u64>> beside_atomics();
  /// Takes those that do.
  void leave(const std::vector<std::pair<Warp, u64>>& warps);

 private:
  bool may_harm(const CodePlace& place, u64 pc) const;
  bool has_just_left(const Warp& warp) const;

  LiveDevice& device_;
  Program& program_;
  Workspace& workspace_;
  std::set<std::pair<u32, LinkAddress>> seen_, repeated_;  ///< With their modules.
  std::map<WarpId, std::pair<Warp, u64>> left_;
};

}  // namespace cudaext
