#pragma once

#include <deque>

#include "control/stop.h"

namespace cudaext {

/// All that a stub must know of what has passed between it and gdb, but for the breakpoints. It is
/// a value, so that another stub can take over.
struct Conversation {
  enum class Thread : u8 { kAbsent, kRunning, kReported, kStopped };

  u32 pid = 0;
  bool attached = false;
  bool detached = false;
  bool acknowledging = true;
  bool present = false;  ///< The next connection finds the process there, stopped.
  std::array<Thread, 2> threads{};
  i64 selected = 2;
  u64 service_pc = 0;  ///< 0 unless the service thread is at, or leaving, its breakpoint.
  bool service_overtaken = false;
  bool paused = false;  ///< gdb is about to stop, or to lift its breakpoints: start nothing.
  Stop::Cause cause = Stop::Cause::kNone;
  /// Stop replies that gdb has not acknowledged, with their threads.
  std::deque<std::pair<i64, std::string>> stops;
  bool notified = false;
  u32 resumes = 0;  ///< Of the focus thread.
  bool stepping = false;
  bool single_step = false;
  bool focus_has_run = false;
  bool failure_owed = false;
  /// A software watchpoint has gdb step every thread. Those with nothing to step then just run.
  bool watching = false;
  /// gdb resumes a dump along with the live processes, and it must not stop them.
  bool bystander = false;
  /// The program must not go on: it has not seen its GPU's fault, or it waits for a lost engine.
  bool doomed = false;

  bool operator==(const Conversation&) const = default;
};

}  // namespace cudaext
