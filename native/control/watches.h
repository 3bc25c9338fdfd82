#pragma once

#include <deque>

#include "control/workspace.h"
#include "device/live.h"

namespace cudaext {

/// Finds the writes to watched memory.
///
/// Each store that could make one has a breakpoint, which a detour takes most warps round. A kernel
/// gets those when it is first seen to run, and until then has one at its entry. A warp is looked
/// at just before it leaves such a store, and if it writes to the range it is stepped over that
/// alone.
class Watches {
 public:
  using Site = LiveDevice::Site;

  Watches(LiveDevice& device, Program& program, Workspace& workspace)
      : device_(device), program_(program), workspace_(workspace) {}

  const std::set<Site>& stores();
  const std::set<Site>& entries() { return stores(), entries_; }
  /// The stores that lead into a stub themselves. They stop by its trap, and have no breakpoint.
  std::set<Site>& diverted() { return diverted_; }
  /// Whether the resident kernels must be looked for, since there is a new watchpoint.
  bool is_new() const { return !workspace_.watches.empty() && workspace_.watches != armed_for_; }
  /// Takes note of the kernels that are resident. The devices are suspended.
  void arm();

  /// Takes warps that a step has moved.
  void note(std::span<const Warp> warps);
  /// Looks at a warp that is about to move. Returns it as it is now, if it has been stepped.
  std::optional<Warp> pass(const Warp& warp);
  /// The same for the next of all warps, before the devices run.
  std::optional<Warp> pass_next();
  bool all_passed();
  /// The devices are about to run.
  void release();

  bool has_write();
  Write take_write();
  void drop_writes() { writes_.clear(); }

 private:
  using FunctionId = std::pair<u32, LinkAddress>;  ///< With its module.

  void add_sites(Module& module);
  const std::set<u64>& stack_accesses(Module& module, const Function& function);
  /// Has it make its store, and nothing more.
  std::optional<Warp> make_store(const Warp& warp);
  bool has_yet_to_stop(const Warp& warp) const;
  bool is_at_store(const Warp& warp) {
    return stores().contains({warp.id.device, warp.leader_pc()});
  }

  LiveDevice& device_;
  Program& program_;
  Workspace& workspace_;
  std::vector<Watch> armed_for_, sites_for_;
  std::set<FunctionId> armed_;
  std::map<FunctionId, std::set<u64>> stack_accesses_;
  std::optional<u64> generation_;
  std::set<Site> stores_, entries_, diverted_;
  std::set<u32> undecoded_;
  std::optional<std::deque<WarpId>> waiting_;
  std::set<WarpId> passed_;  ///< Where they are now.
  std::deque<Write> writes_;
};

}  // namespace cudaext
