#pragma once

#include "device/live.h"
#include "sass/reach.h"
#include "view/program.h"

namespace cudaext {

/// Moves one lane towards a goal while the rest of the GPU stays where it is.
///
/// Each advance is one driver call that is sure to return. Other lanes of the warp, and at a
/// barrier other warps of the block, move as far as they must for this lane to go on.
class Stepper {
 public:
  struct Goal {
    Range range;          ///< If not empty, the goal is anywhere outside it.
    std::set<u64> stops;  ///< It is also any of these.
    bool single = false;  ///< It is also wherever the next instruction leads.
  };
  enum class Progress : u8 {
    kMoving,
    kArrived,
    kExited,
    kNeedsAll,  ///< It is slow, or waits for others: let the whole GPU run, with free_run_stops().
  };
  /// Plants breakpoints at exactly these extra addresses; false if one is refused.
  using Plant = std::function<bool(const std::set<u64>&)>;
  /// Whether a warp that stands there must hit the breakpoint before it goes on.
  using MustHit = std::function<bool(LiveDevice::Site)>;

  Stepper(Program& program, LiveDevice& device, const Warp& warp, u32 lane, Goal goal, Plant plant,
          MustHit must_hit);

  Progress advance();
  /// Looks at the lane after something else has moved it.
  Progress check();
  /// Takes a warp that something else has stepped, as if an advance had.
  Progress record(const Warp& warp);
  /// The warps that the last advance moved, as they are now.
  const std::vector<Warp>& moved() const { return moved_; }
  /// Whether the last advance executed a trap instruction.
  bool trapped() const { return trapped_; }
  /// Whether the last advance was meant to end at `pc`, as any single step is.
  bool was_sent_to(u64 pc) const { return !sent_to_ || sent_to_ == pc; }
  std::set<u64> free_run_stops() const;
  /// After a free run: whether the lane is stopped at one of free_run_stops().
  bool caught();
  LaneId lane() const { return lane_; }
  const Goal& goal() const { return goal_; }

 private:
  /// The lane's warp, unless the lane has exited.
  std::optional<Warp> current() const;
  bool is_goal(u64 pc) const;
  bool calls_driver(const Warp& warp) const;
  std::optional<std::set<u64>> frontier_of(const Warp& warp, sass::Loops loops = {}) const;
  std::optional<std::set<u64>> past(const Warp& warp, sass::Loops loops, const std::set<u64>& near);
  std::optional<std::set<u64>> farthest_stops(const Warp& warp);
  std::set<u64> past_returns(const Warp& warp, std::set<u64> stops) const;
  bool run_to(const std::vector<Warp>& warps, const std::set<u64>& stops);
  bool must_step(const Warp& warp) const;
  bool step_may_block(const Warp& warp, bool refused) const;
  bool step(const Warp& warp);
  bool move(const Warp& warp);
  bool pass_barrier(const Warp& warp, u64 pc);
  void note_moved(const std::vector<Warp>& warps);

  Program& program_;
  LiveDevice& device_;
  Warp start_;
  LaneId lane_;
  Goal goal_;
  Plant plant_;
  MustHit must_hit_;
  u64 start_pc_;
  Clock::time_point give_up_;
  bool has_moved_ = false;
  bool trapped_ = false;
  std::optional<u64> sent_to_;
  std::vector<Warp> moved_;
  std::set<std::pair<u64, u64>> uncounted_;  ///< The stretches of code that had no forecast.
};

}  // namespace cudaext
