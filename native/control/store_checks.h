#pragma once

#include <deque>

#include "device/live.h"
#include "query/fault.h"

namespace cudaext {

/// Precise faults. A bad store's own fault arrives after its warp has gone on, or exited. So each
/// store has a breakpoint, at which its addresses are checked before it is made.
class StoreChecks {
 public:
  StoreChecks(Program& program, const bool& on) : program_(program), on_(on) {}

  const std::set<LiveDevice::Site>& sites();
  /// Takes warps that have just stopped.
  void note(std::span<const Warp> warps);
  /// Checks them until one is about to fault, or `pause` has come.
  std::optional<Fault> check(Clock::time_point pause = Clock::time_point::max());
  bool finished() const { return waiting_.empty(); }

 private:
  Program& program_;
  const bool& on_;
  std::optional<u64> generation_;
  std::map<std::pair<u32, LinkAddress>, std::vector<u64>> stores_;  ///< By module and function.
  std::set<LiveDevice::Site> sites_;
  std::deque<WarpId> waiting_;
};

}  // namespace cudaext
