#pragma once

#include "query/fault.h"
#include "view/lane_view.h"

namespace cudaext {

/// The one GPU thread that gdb is shown.
class Focus {
 public:
  explicit Focus(const Program& program) : program_(program) {}

  /// Throws Unavailable, and changes nothing, if the lane is not resident.
  void select(LaneId lane) {
    const std::optional<Warp> warp = program_.device.warp(lane.warp);
    if (!warp || !warp->has(lane.lane)) throw Unavailable("that thread has exited");
    const u64 pc = program_.shown_pc(*warp, lane.lane);
    clear();
    view_.emplace(program_, *warp, lane.lane, pc);
  }
  /// The guilty lane, or what is left of it.
  void select(const Fault& fault) {
    if (fault.certainty != Fault::Certainty::kNone) return select(fault.lane);
    clear();
    if (fault.pc) view_.emplace(program_, Warp{fault.lane.warp}, 0, *fault.pc);
  }
  void clear() {
    view_.reset();
    pretended_pc.reset();
  }

  /// Null if no GPU thread is in focus.
  LaneView* view() { return view_ ? &*view_ : nullptr; }
  /// The lane, if there is one and it can still run.
  std::optional<LaneId> lane() const {
    return view_ && !view_->exited() ? std::optional(view_->lane()) : std::nullopt;
  }

  /// A PC to give gdb in place of the true one, until the user next looks.
  std::optional<u64> pretended_pc;

 private:
  const Program& program_;
  std::optional<LaneView> view_;
};

}  // namespace cudaext
