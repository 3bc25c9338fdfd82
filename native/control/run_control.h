#pragma once

#include "control/detours.h"
#include "control/events.h"
#include "control/focus.h"
#include "control/inline_skip.h"
#include "control/rewinds.h"
#include "control/run_state.h"
#include "control/stepper.h"
#include "control/stop.h"
#include "control/store_checks.h"
#include "control/watches.h"

namespace cudaext {

/// Runs and stops a live GPU as gdb asks. Nothing here waits: requests change the state, and each
/// tick() does a bounded piece of the work.
///
/// gdb stops and restarts all threads for reasons of its own, and suspending the hardware takes
/// tens of milliseconds. So the hardware runs on after interrupt(), until someone needs to look.
class RunControl {
 public:
  /// What gdb's service thread is doing. While it runs, the plugin can be asked for symbols.
  enum class Service : u8 { kStopped, kAvailable, kBusy };

  RunControl(LiveDevice& device, Program& program, Focus& focus, Workspace& workspace,
             bool attaching);

  void proceed(u32 signal);
  /// Reports a stop again, instead of going on from it.
  void repeat(const Stop& stop);
  /// An empty range steps one instruction.
  void step(Range range);
  /// Whether the single steps that come next are those of `finish` in an inlined call.
  void finish_inlined(bool on);
  Stop interrupt();
  /// The last stop has not reached gdb. If it was a fault, the next resume reports it again.
  void retract();
  /// The next stop to report, if there is one.
  std::optional<Stop> tick(Service service);
  /// When tick() next has something to do without being woken.
  Clock::time_point next_tick(Service service);

  /// Suspends the devices, if they run, and takes in their faults and hits.
  void hold();
  /// Holds the devices, if a launch made before the next tick would meet the wrong breakpoints.
  void catch_up();
  /// The user sees the present stop, or has moved the focus within it.
  void shown();
  /// Takes a step that gdb has been told is already taken.
  void settle();

  void finish_attach() { state_.fire(RunState::kAttached); }
  /// Takes out the breakpoints, which the driver would leave behind.
  void begin_detach();
  /// Lets the devices run.
  void release();

  const std::optional<Fault>& fault() const { return fault_; }
  bool stop_waiting() const {
    return held_ || !launch_queue_.empty() || (fault_ && !state_.is(RunState::kAtFault));
  }
  /// Whether the GPU has a fault that the program would never hear of if the GPU were resumed.
  bool hides_fault() const {
    return fault_ || (device_.fault_signalled() && !examined_) || detours_.has_lost_lender();
  }
  /// Whether the next resume will stop at once, at a breakpoint or a launch.
  bool has_hit();
  EventPump& events() { return events_; }
  const Launches& launches() const { return launches_; }
  Detours& detours() { return detours_; }

 private:
  static constexpr std::chrono::milliseconds kLongestTick{50};

  std::set<LiveDevice::Site> wanted_sites(const std::set<u64>& extra);
  bool must_hit(LiveDevice::Site site);
  bool plant(const std::set<u64>& extra);
  void answer_events(Service service);
  void watch_launches();
  void start_stepper(LaneId lane, Stepper::Goal goal);
  bool pretend_step();
  std::optional<LaneId> hit_before_barrier();
  void tick_stepping();
  void tick_running();
  void write_detours();
  bool holds_hit(const std::vector<Warp>& warps);
  std::optional<Warp> bring_to_store(Warp lender);
  void arm_watches();
  Stepper::Progress advance();
  void take_in_move(const Warp& warp);
  bool pass_stores();
  std::set<u64> way_past(const Warp& warp, u64 atomic);
  void take_past(const std::vector<Warp>& warps, u64 atomic, const std::set<u64>& stops);
  bool leave_atomics();
  void stop_at_write();
  u64 shown_place(const Write& write) const;
  void show_write(Stop& stop);
  bool leave_write(Range range);
  void finish_step(Stepper::Progress progress);
  void take_in_step();
  void stop_at_launch(WarpId id);
  void queue(Stop stop);
  Stop deliver();

  LiveDevice& device_;
  Program& program_;
  Focus& focus_;
  Workspace& workspace_;
  Breakpoints& breakpoints_;
  Launches launches_;
  EventPump events_;
  Watches watches_;
  Detours detours_;
  StoreChecks store_checks_;
  Rewinds rewinds_;

  RunState state_;
  std::optional<Stepper> stepper_;
  InlineSkip inline_skip_;
  /// The last stop was one of gdb's own, so the next step is not off a breakpoint of the user's.
  bool mid_step_ = false;
  std::set<u64> free_run_stops_;
  bool ran_free_ = false;
  std::optional<Stop> held_;  ///< Found, and waiting for symbols or for gdb to resume the thread.
  std::deque<WarpId> launch_queue_;
  std::optional<Fault> fault_;
  bool examined_ = false;  ///< This suspension has been searched for a fault.
  std::set<LiveDevice::Site> refused_;
  std::set<WarpId> immovable_;  ///< The driver would not take them past their atomics.
  Clock::time_point next_fault_check_;

  /// The lane that the user last looked at, which gdb's own breakpoints are for.
  std::optional<Warp> owner_warp_;
  u32 owner_lane_ = 0;
  std::vector<u64> owner_stack_;
  std::optional<u64> marked_;        ///< Where the launch that is held has asked for a breakpoint.
  std::optional<u64> condition_pc_;  ///< The breakpoint with a condition that was just reported.
  std::optional<Write> write_;       ///< The one that is held, or was the last stop.
  std::optional<LaneId> diverted_lane_;  ///< Whose step that one has interrupted.
  bool shown_ = false;
  bool step_owed_ = false;
};

}  // namespace cudaext
