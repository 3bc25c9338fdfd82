#include "control/run_control.h"

// The part of run control that stops at writes to watched memory.
//
// The plugin sets a mark one byte into the instruction, and gdb is given that PC. So it judges the
// write, and runs its commands, as it would for any breakpoint.

namespace cudaext {

using Cause = Stop::Cause;

void RunControl::arm_watches() {
  if (!watches_.is_new()) return;
  hold();
  watches_.arm();
}

void RunControl::take_in_move(const Warp& warp) {
  breakpoints_.park(warp);
  store_checks_.note({&warp, 1});
  if (warp.exception != 0) fault_ = find_fault(program_, [](const Warp&) { return true; });
}

/// A warp that writes to watched memory has then made that step, and no other.
Stepper::Progress RunControl::advance() {
  const std::optional<Warp> own =
      watches_.stores().empty() ? std::nullopt : device_.warp(stepper_->lane().warp);
  std::vector<Warp> movers;
  if (own) movers = {*own};
  if (own && program_.flow(own->id.device, program_.shown_pc(*own, own->leader())) ==
                 sass::Flow::kBarrier) {
    const std::span block = program_.block_of(*own);
    movers.assign(block.begin(), block.end());
  }
  for (const Warp& warp : movers) {
    if (const std::optional<Warp> after = watches_.pass(warp))
      return take_in_move(*after), stepper_->record(*after);
  }
  const Stepper::Progress progress = stepper_->advance();
  take_in_step();
  return progress;
}

/// Returns whether the devices may run. If a warp has moved, it may be at a breakpoint.
bool RunControl::pass_stores() {
  const auto pause = Clock::now() + kLongestTick;
  while (!watches_.all_passed()) {
    if (const std::optional<Warp> after = watches_.pass_next()) return take_in_move(*after), false;
    if (watches_.has_write() || Clock::now() > pause) return false;
  }
  return true;
}

/// An atomic's result may have taken the place of a variable that is live before it.
u64 RunControl::shown_place(const Write& write) const {
  const auto in = program_.instruction(write.lane.warp.device, write.pc);
  const std::optional<sass::Access> access = in ? in->memory_access() : std::nullopt;
  if (access && access->destination == sass::kZeroRegister) return write.pc;
  return device_.warp(write.lane.warp).value_or(Warp{}).pc[write.lane.lane];
}

void RunControl::stop_at_write() {
  const Write& write = write_.emplace(watches_.take_write());
  const u64 mark = shown_place(write) + 1;
  breakpoints_.expect_mark(mark);
  workspace_.write_mark = {write, mark};
  diverted_lane_ = stepper_ ? std::optional(stepper_->lane()) : std::nullopt;
  queue({Cause::kWrite, Stop::kTrap, write.lane});
}

void RunControl::show_write(Stop& stop) {
  if (!write_) return;
  const u64 pc = shown_place(*write_);
  program_.stored = {write_->lane.warp, pc};
  focus_.select(write_->lane);
  focus_.pretended_pc = pc + 1;
  if (!breakpoints_.has_mark(pc + 1)) stop.signal = 0;
}

/// The warp is already past the store that it is shown at. Returns whether that ends this step.
bool RunControl::leave_write(Range range) {
  const auto stored = std::exchange(program_.stored, std::nullopt);
  const std::optional<LaneId> lane = focus_.lane();
  if (!stored || !lane) return false;
  // gdb has rejected the write, and steps off the mark.
  if (!shown_) return queue({Cause::kStep, Stop::kTrap, diverted_lane_.value_or(*lane)}), true;
  const u64 shown = focus_.view()->pc();
  focus_.select(*lane);
  if (focus_.view()->pc() == shown || range.contains(focus_.view()->pc())) return false;
  queue({Cause::kStep, Stop::kTrap, lane});
  return true;
}

}  // namespace cudaext
