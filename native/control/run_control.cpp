#include "control/run_control.h"

namespace cudaext {
namespace {

using Cause = Stop::Cause;
using Progress = Stepper::Progress;
using enum RunState::State;
using enum RunState::Event;
constexpr std::chrono::seconds kFaultCheckPeriod(2);

}  // namespace

RunControl::RunControl(LiveDevice& device, Program& program, Focus& focus, Workspace& workspace,
                       bool attaching)
    : device_(device),
      program_(program),
      focus_(focus),
      workspace_(workspace),
      breakpoints_(workspace.breakpoints),
      launches_(program, workspace.launches, device.announces_reliably()),
      events_(device, workspace, launches_,
              [this] {
                if (state_.in_transition()) return false;
                hold();
                return fault_.has_value();
              }),
      watches_(device, program, workspace),
      detours_(device, program, workspace, launches_, watches_),
      store_checks_(program, workspace.precise_faults),
      rewinds_(device, program, workspace),
      state_(attaching ? kAttaching : kStopped),
      inline_skip_(workspace.catalog),
      next_fault_check_(Clock::now() + kFaultCheckPeriod) {}

void RunControl::hold() {
  if (device_.suspended()) return;
  device_.suspend();
  detours_.forget_approaches();
  // Resuming wipes a fault, and the program then goes on as if all were well. So always look.
  fault_ = find_fault(program_, [&](const Warp& warp) {
    return device_.breakpoints().contains({warp.id.device, warp.leader_pc()});
  });
  examined_ = true;
  rewinds_.note(device_.warps());
  store_checks_.note(device_.warps());
  watches_.arm();
  for (const Warp& warp : device_.warps()) {
    if (!warp.broken) continue;
    breakpoints_.park(warp);
    if (launches_.claim(warp)) launch_queue_.push_back(warp.id);
  }
}

void RunControl::begin_detach() {
  hold();
  detours_.remove_all();
  device_.set_breakpoints({});
  device_.announce_launches(false);
  focus_.clear();
  stepper_.reset();
  state_.fire(kDetach);
}

bool RunControl::has_hit() {
  if (held_ || !launch_queue_.empty() || watches_.has_write()) return true;
  return device_.suspended() && breakpoints_.hit_awaits(program_);
}

void RunControl::release() {
  breakpoints_.release();
  watches_.release();
  program_.forget_stop();
  device_.resume();
  examined_ = false;
}

void RunControl::shown() {
  settle();
  shown_ = true;
  inline_skip_.end();
  mid_step_ = false;
  focus_.pretended_pc.reset();
  owner_warp_.reset();
  if (!focus_.lane()) return;
  owner_warp_ = focus_.view()->warp();
  owner_lane_ = focus_.lane()->lane;
  owner_stack_ = focus_.view()->stack().pcs();
}

void RunControl::proceed(u32 signal) {
  if (state_.is(kAtFault) && signal == 0) {  // The user has suppressed the signal.
    fault_.reset();
    state_.fire(kDiscard);
  }
  state_.fire(kContinue);
  step_owed_ = false;
  condition_pc_.reset();
  if (state_.is(kEnding)) return queue({Cause::kKilled, signal, {}});
  const auto stored = std::exchange(program_.stored, std::nullopt);
  // A warp that is shown at its store has not been seen where it really is.
  if (const auto lane = focus_.lane(); lane && (!stored || stored->first != lane->warp)) {
    // To learn of a step that another process's stop overtook, gdb sets a trap where it ended.
    if (!focus_.pretended_pc && breakpoints_.is_momentary(focus_.view()->pc()))
      return queue({Cause::kBreakpoint, Stop::kTrap, lane});
    breakpoints_.dismiss(*lane);
  }
  focus_.clear();

  const std::set<u64> addresses = breakpoints_.addresses();
  const bool for_one_lane = std::ranges::any_of(addresses, [&](u64 address) {
    return breakpoints_.is_momentary(address) && !workspace_.catalog.places(address).empty();
  });
  if (!for_one_lane || !owner_warp_) return;
  hold();
  const std::optional<Warp> warp = device_.warp(owner_warp_->id);
  if (!warp || !warp->same_block(*owner_warp_) || !warp->has(owner_lane_))
    return queue({Cause::kExited, 0, {}});
  start_stepper({warp->id, owner_lane_}, {{}, addresses, false});
  state_.fire(kStep);
}

void RunControl::repeat(const Stop& stop) {
  if (stop.lane) {
    const std::optional<Warp> warp = device_.warp(stop.lane->warp);
    if (!warp || !warp->has(stop.lane->lane)) return proceed(0);
  }
  state_.fire(kContinue);
  queue(stop);
}

void RunControl::retract() {
  if (state_.is(kAtFault)) state_.fire(kDiscard);
}

Stop RunControl::interrupt() {
  if (stepper_ && !held_) {
    hold();
    const Progress progress =
        ran_free_ && stepper_->caught() ? stepper_->check() : Progress::kMoving;
    if (progress == Progress::kArrived || stepper_->check() == Progress::kExited)
      finish_step(stepper_->check());
  }
  // Other stops keep until gdb resumes the thread, when it is sure to have their symbols.
  if (held_ && (held_->cause == Cause::kStep || held_->cause == Cause::kExited ||
                (stepper_ && held_->lane == stepper_->lane())))
    return deliver();
  Stop stop;
  if (stepper_ && stepper_->check() != Progress::kExited) {
    focus_.select(stepper_->lane());
    // gdb insists that a thread which is still stepping a range be inside it.
    const Range range = stepper_->goal().range;
    if (!range.empty() && !range.contains(focus_.view()->pc()))
      stop = {Cause::kStep, Stop::kTrap, {}};
  }
  stepper_.reset();
  free_run_stops_.clear();
  state_.fire(kStop);
  return stop;
}

void RunControl::queue(Stop stop) {
  held_ = stop;
  Focus trial(program_);
  if (stop.cause == Cause::kFault) trial.select(*fault_);
  if (stop.lane) trial.select(*stop.lane);
  if (LaneView* view = trial.view()) workspace_.require_symbols(view->stack());
}

Stop RunControl::deliver() {
  Stop stop = *std::exchange(held_, std::nullopt);
  condition_pc_.reset();
  mid_step_ = false;
  if (stop.cause == Cause::kWrite) {
    show_write(stop);
  } else if (stop.lane) {
    focus_.select(*stop.lane);
    breakpoints_.dismiss(*stop.lane);
    LaneView& view = *focus_.view();
    mid_step_ = stop.cause == Cause::kStep
                    ? !breakpoints_.has(view.pc())
                    : stop.cause == Cause::kBreakpoint && breakpoints_.is_momentary(view.pc());
    if (stop.cause == Cause::kBreakpoint && breakpoints_.is_conditional(view.pc()))
      condition_pc_ = view.pc();
    if (stop.cause == Cause::kLaunch && std::exchange(marked_, {}) == view.pc() &&
        breakpoints_.has(view.pc()))
      stop.signal = Stop::kTrap;
    const size_t depth = view.stack().pcs().size();
    if (stepper_ && stop.lane == stepper_->lane() && depth < owner_stack_.size() &&
        owner_stack_[owner_stack_.size() - depth] == view.pc()) {
      const size_t callee = owner_stack_.size() - depth - 1;
      const CodePlace left = workspace_.catalog.place(stop.lane->warp.device,
                                                      owner_stack_[callee] - (callee == 0 ? 0 : 1));
      if (left && left.module->layouts.contains(left.function))
        view.set_returned(left.module->layouts[left.function]);
    }
  }
  if (stop.cause == Cause::kFault) {
    focus_.select(*fault_);
    // gdb hides inlined calls that begin at the PC, as not yet entered. This one has been.
    const CodePlace place =
        workspace_.catalog.place(fault_->lane.warp.device, fault_->pc.value_or(0));
    if (const LineTable* lines = place ? place.module->readable_lines() : nullptr) {
      const LineTable::Row* row = lines->row_at(place.link);
      if (row != nullptr && row->address == place.link) focus_.pretended_pc = *fault_->pc + 1;
    }
  }
  stepper_.reset();
  free_run_stops_.clear();
  state_.fire(stop.cause == Cause::kFault ? kFault : kStop);
  shown_ = false;
  return stop;
}

// Under -G, go on to the end of the prologue, where `break KERNEL` stops too.
void RunControl::stop_at_launch(WarpId id) {
  std::optional<Warp> warp = device_.warp(id);
  if (!warp) return;
  const LaneId lane{id, warp->leader()};
  const CodePlace entry = workspace_.catalog.place(id.device, warp->pc[lane.lane]);
  if (entry && entry.module->layouts.contains(entry.function) &&
      entry.module->layouts[entry.function].body > entry.link) {
    const u64 body = entry.module->address_of(entry.module->layouts[entry.function].body);
    start_stepper(lane, {{}, {body}, false});
    for (Progress progress = Progress::kMoving; progress == Progress::kMoving && !fault_;) {
      progress = stepper_->advance();
      take_in_step();
    }
    stepper_.reset();
    warp = device_.warp(id);
  }
  if (!warp || fault_) return;
  const u64 pc = warp->pc[lane.lane];
  const bool also_hit =
      breakpoints_.has(pc) && !breakpoints_.is_conditional(pc) && !breakpoints_.is_momentary(pc);
  if (workspace_.launches.marked && !also_hit) workspace_.launch_mark = marked_ = pc;
  queue({Cause::kLaunch, also_hit ? Stop::kTrap : 0, lane});
}

void RunControl::tick_running() {
  const auto start = Clock::now();
  if (!device_.suspended()) {
    // A fault in a warp that has exited raises no event, so look now and then.
    if (start >= next_fault_check_) hold();
    plant(free_run_stops_);
    if (!device_.suspended() || fault_) return;
  }
  fault_ = store_checks_.check(start + kLongestTick);
  if (fault_ || !store_checks_.finished()) return;
  if (stepper_ && ran_free_) {
    const bool caught = stepper_->caught();
    const Progress progress = stepper_->check();
    if (progress == Progress::kExited || (caught && progress == Progress::kArrived))
      return finish_step(progress);
    if (caught) return state_.fire(kStep);
  }
  if (!launch_queue_.empty()) {
    const WarpId first = launch_queue_.front();
    launch_queue_.pop_front();
    return stop_at_launch(first);
  }
  arm_watches();
  if (!stepper_) write_detours();
  if (fault_ || watches_.has_write()) return;
  using Audience = Breakpoints::Audience;
  Audience audience = Audience::kEveryone;
  if (stepper_)
    audience = stepper_->goal().range.empty() ? Audience::kConditional : Audience::kTested;
  const Breakpoints::Search search = breakpoints_.next_hit(program_, audience);
  if (search.hit) return queue({Cause::kBreakpoint, Stop::kTrap, search.hit});
  if (!search.finished || !pass_stores()) return;
  detours_.guard_approaches();
  plant(free_run_stops_);
  if (!leave_atomics()) return;
  release();
  ran_free_ = true;
  next_fault_check_ =
      Clock::now() + std::max<Clock::duration>(kFaultCheckPeriod, 50 * (Clock::now() - start));
}

/// Announcements slow every launch, so they are on only while something depends on them.
void RunControl::watch_launches() {
  const LaunchPolicy& policy = workspace_.launches;
  const bool unexplained = std::ranges::any_of(breakpoints_.user_sites(), [&](const auto& site) {
    return !breakpoints_.was_reached(site.first) && !launches_.may_have_run(site.first);
  });
  // The host can run on to a launch before gdb has been given the kernel, and so its breakpoints.
  const bool unpublished = workspace_.publisher.has_work(workspace_.catalog);
  device_.announce_launches(policy.log || policy.any_breaks() || unexplained || unpublished ||
                            detours_.read_memory());
}

void RunControl::answer_events(Service service) {
  if (!state_.in_transition()) {
    // Without gdb's breakpoints, the GPU must not start what the host is about to launch.
    if (service == Service::kStopped) {
      hold();
    } else if (!stepper_ || state_.is(kChasing)) {
      plant(free_run_stops_);
    }
  }
  events_.acknowledge();
}

std::optional<Stop> RunControl::tick(Service service) {
  events_.pump();
  const auto gated = [&] {
    return service == Service::kBusy ||
           (service == Service::kAvailable && workspace_.needs_service());
  };
  if (gated()) return {};
  if (!state_.in_transition() && (events_.awaited() || state_.moving())) watch_launches();
  if (events_.awaited()) answer_events(service);
  if (!state_.moving()) return {};
  if (!held_ && !fault_ && !watches_.has_write())
    stepper_&& state_.is(kStepping) ? tick_stepping() : tick_running();
  if (!held_ && !fault_ && watches_.has_write()) stop_at_write();
  if (!held_ && fault_)
    queue({state_.is(kEnding) ? Cause::kKilled : Cause::kFault, fault_->signal, {}});
  if (held_ && !gated()) return deliver();
  return {};
}

Clock::time_point RunControl::next_tick(Service service) {
  if (!state_.moving() || service == Service::kBusy) return Clock::time_point::max();
  return device_.suspended() || held_ ? Clock::now() : next_fault_check_;
}

}  // namespace cudaext
