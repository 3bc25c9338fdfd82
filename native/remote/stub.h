#pragma once

#include "control/target.h"
#include "remote/conversation.h"
#include "remote/packet.h"

namespace cudaext {

/// gdb's remote protocol, in non-stop mode, for a process of two threads.
///
/// The focus thread stands for whichever GPU thread is in focus, and running it runs the GPU. The
/// service thread stops at an internal breakpoint whenever the plugin has work to do, which is the
/// one moment at which gdb lets symbols be added while a program runs.
class Stub {
 public:
  static constexpr i64 kServiceThread = 1;
  static constexpr i64 kFocusThread = 2;

  Stub(Workspace& workspace, std::function<void(std::string_view)> send)
      : workspace_(workspace), send_(std::move(send)) {}

  /// Handles one packet and replies. If the target throws, the reply is an error.
  void handle(std::string_view payload);
  /// Keeps count of gdb's breakpoints from a packet that another stub answers.
  void overhear(std::string_view payload);
  /// Moves the target on, and reports what has stopped.
  void tick();
  Clock::time_point next_tick();

  /// Null when there is none; the threads then stand for nothing.
  void set_target(Target* target) { target_ = target; }
  /// Names the process that the next announce(), or if `stopped` gdb's next connection, brings into
  /// being.
  void prepare(u32 pid, bool attached, bool stopped);
  /// Tells gdb of the process in a way that does not stop it.
  void announce();
  /// Stops the focus thread, if it runs, to say that GPU debugging has ended.
  void report_failure();
  /// Tells gdb that there is no stop to wait for. If it is not waiting for one, it can abort later.
  void report_idle();
  /// Ends a step that nothing is left to take. Until then gdb may hold all other threads.
  void abandon_step();
  void hang_up();

  bool focus_runs() const { return said.threads[kFocusThread - 1] == Thread::kRunning; }
  /// Whether gdb has stopped the focus thread, but not gone on to its prompt, where it takes out
  /// its breakpoints.
  bool is_held() const;
  /// The cause of the focus thread's last stop, once.
  Stop::Cause take_cause();
  /// Whether gdb has been told of a breakpoint hit, and has kept that for its next resume.
  bool hit_is_pending() const { return untaken_ && untaken_->cause == Stop::Cause::kBreakpoint; }
  /// gdb drops such a hit if the thread's PC has changed, so it is then reported again.
  void before_focus_moves() {
    if (hit_is_pending()) unseen_ = untaken_;
  }
  /// The plugin has done the work of a service stop that gdb has yet to see.
  void overtake_service() {
    said.service_overtaken = said.service_pc != 0;
    said.paused = false;
  }
  /// Whether the GPU can get no further until gdb next handles an event.
  bool waits_for_gdb() const { return !focus_runs() || said.service_pc != 0; }

  /// Goes on from where another stub has brought gdb. What this one has said since it was last
  /// heard is void, and a stop among that is reported again.
  void adopt(const Conversation& conversation);

  Conversation said;

 private:
  using Thread = Conversation::Thread;
  std::string answer(const Request& request);
  std::string query(const std::string& name);
  std::string registers();
  std::string read_memory(u64 address, u64 size);
  std::string write_memory(u64 address, ByteSpan data);
  void resume(const std::vector<Request::Action>& actions);
  void resume_service(const Request::Action& action);
  void resume_focus(const Request::Action& action);
  Stop interrupt();
  void report(Stop stop);
  void queue_stop(i64 thread, u32 signal, const char* reason);
  u64 pc_of(i64 thread) const;
  void end_process();
  std::string thread_id(i64 thread) const;
  Thread& thread(i64 id) { return said.threads[id - 1]; }
  RunControl* control() const { return target_ != nullptr ? target_->control() : nullptr; }
  RunControl::Service service();

  Workspace& workspace_;
  std::function<void(std::string_view)> send_;
  Target* target_ = nullptr;
  /// Until gdb has taken up both threads, or this time, the driver's events wait and so does the
  /// program. Else the host could come to a stop at which gdb has no GPU yet.
  std::optional<Clock::time_point> threads_due_;
  /// gdb drops a stop that has no signal if it was stopping all threads just then, for reasons of
  /// its own. So such a stop is repeated until the plugin has seen it.
  std::optional<Stop> unseen_;
  std::optional<Stop> untaken_;  ///< The last stop, until the plugin sees it or gdb goes on.
};

}  // namespace cudaext
