#include "control/run_control.h"

// The part of run control that takes gdb's steps, or pretends to.

namespace cudaext {

using Cause = Stop::Cause;
using Progress = Stepper::Progress;
using enum RunState::State;
using enum RunState::Event;

void RunControl::start_stepper(LaneId lane, Stepper::Goal goal) {
  const std::optional<Warp> warp = device_.warp(lane.warp);
  if (!warp) throw Unavailable("that thread has exited");
  arm_watches();
  detours_.remove_ahead_of(*warp);
  stepper_.emplace(
      program_, device_, *warp, lane.lane, std::move(goal),
      [this](const std::set<u64>& extra) { return plant(extra); },
      [this](LiveDevice::Site site) { return must_hit(site); });
}

// gdb leaves a breakpoint by stepping one instruction. Really doing that would carry off the
// warp's other lanes, which have yet to be tested, and at a barrier the block's. If gdb has
// rejected the hit by itself, a move of one byte satisfies it. If the user has seen the hit, this
// may be `stepi`: report the next instruction, and take the step when someone looks. Where that
// cannot be done, the step is real unless it could lose a hit.
bool RunControl::pretend_step() {
  const u64 pc = focus_.view()->pc();
  if (std::exchange(condition_pc_, std::nullopt) != pc ||
      !focus_.view()->warp().runs(focus_.lane()->lane))
    return false;
  const u64 next = pc + kInstructionSize;
  const sass::Flow flow = program_.flow(focus_.lane()->warp.device, pc);
  const bool at_barrier = flow == sass::Flow::kBarrier;
  const bool can_owe = (flow == sass::Flow::kNext || at_barrier) && !breakpoints_.has(next);
  const std::vector<Warp> own = {focus_.view()->warp()};
  // A warp that is stepped onto a condition has only this lane tested there.
  const bool meets_condition =
      std::ranges::any_of(sass::exits(program_.decoder(own.front().id.device), {pc, next}),
                          [&](u64 to) { return to != pc && breakpoints_.is_conditional(to); });
  if (shown_ && !can_owe && !at_barrier && !meets_condition &&
      !breakpoints_.hit_awaits(program_, &own))
    return false;
  step_owed_ = shown_ && can_owe;
  focus_.pretended_pc = step_owed_ ? next : pc + 1;
  held_ = {Cause::kStep, Stop::kTrap, {}};
  return true;
}

void RunControl::settle() {
  const std::optional<LaneId> lane = focus_.lane();
  if (!std::exchange(step_owed_, false) || !lane) return;
  start_stepper(*lane, {{}, {}, true});
  while (advance() == Progress::kMoving && !fault_ && !watches_.has_write()) continue;
  stepper_.reset();
  focus_.select(*lane);
  breakpoints_.dismiss(*lane);
}

void RunControl::step(Range range) {
  settle();
  state_.fire(kStep);
  if (state_.is(kEnding)) return;
  const std::optional<LaneId> lane = focus_.lane();
  if (held_) return;
  if (!lane) return queue({});
  if (shown_ && !range.empty()) watches_.drop_writes();  // Their threads are carried off.
  if (leave_write(range) || (range.empty() && pretend_step())) return;
  condition_pc_.reset();
  const u64 pc = focus_.view()->pc();
  if (!range.empty()) {
    inline_skip_.pass_calls_from(lane->warp.device, pc);
  } else if (mid_step_) {
    range = inline_skip_.widen(lane->warp.device, pc);
  }
  focus_.clear();
  start_stepper(*lane,
                {range, range.empty() ? std::set<u64>() : breakpoints_.addresses(), range.empty()});
}

void RunControl::finish_inlined(bool on) {
  inline_skip_.end();
  if (const std::optional<LaneId> lane = focus_.lane(); lane && on)
    inline_skip_.leave_call_at(lane->warp.device, focus_.view()->pc());
}

void RunControl::take_in_step() {
  bool faulted = stepper_->trapped();
  watches_.note(stepper_->moved());
  for (const Warp& warp : stepper_->moved()) {
    breakpoints_.park(warp);
    const u64 pc = warp.leader_pc();
    faulted |= warp.exception != 0;
    // Running to a stop, a warp can meet a trap instruction first.
    faulted |= warp.broken && !stepper_->was_sent_to(pc) &&
               !device_.breakpoints().contains({warp.id.device, pc}) &&
               program_.flow(warp.id.device, pc - kInstructionSize) == sass::Flow::kTrap;
  }
  if (!faulted && stepper_->check() != Progress::kExited) {
    store_checks_.note(stepper_->moved());
    fault_ = store_checks_.check();
    return;
  }
  fault_ = find_fault(program_, [&](const Warp& warp) {
    return !faulted || std::ranges::count(stepper_->moved(), warp.id, &Warp::id) == 0;
  });
}

void RunControl::finish_step(Progress progress) {
  const Stepper::Goal& goal = stepper_->goal();
  if (progress == Progress::kExited)
    return queue({Cause::kExited, goal.range.empty() ? 0 : Stop::kTrap, {}});
  const LaneId lane = stepper_->lane();
  const bool hit =
      !goal.single && breakpoints_.has(device_.warp(lane.warp).value_or(Warp{}).pc[lane.lane]);
  queue({hit ? Cause::kBreakpoint : Cause::kStep, Stop::kTrap, lane});
}

/// One step over a barrier would carry the block's other warps past their hits.
std::optional<LaneId> RunControl::hit_before_barrier() {
  if (!stepper_->goal().single) return {};
  const std::optional<Warp> own = device_.warp(stepper_->lane().warp);
  if (!own || program_.flow(own->id.device, own->leader_pc()) != sass::Flow::kBarrier) return {};
  std::vector<Warp> others;
  for (const Warp& other : program_.block_of(*own)) {
    if (other.id != own->id && breakpoints_.is_parked(other.id)) others.push_back(other);
  }
  return breakpoints_.next_hit(program_, Breakpoints::Audience::kTested, &others).hit;
}

void RunControl::tick_stepping() {
  ran_free_ = false;
  if (const auto hit = hit_before_barrier()) return queue({Cause::kBreakpoint, Stop::kTrap, hit});
  const Progress progress = advance();
  if (fault_ || watches_.has_write()) return;
  if (progress == Progress::kArrived || progress == Progress::kExited) return finish_step(progress);
  if (progress == Progress::kNeedsAll) {
    free_run_stops_ = stepper_->free_run_stops();
    state_.fire(kChase);
  } else if (!stepper_->goal().single) {
    const auto found =
        breakpoints_.next_hit(program_, Breakpoints::Audience::kTested, &stepper_->moved());
    if (found.hit) queue({Cause::kBreakpoint, Stop::kTrap, found.hit});
  }
}

}  // namespace cudaext
