#pragma once

#include <deque>

#include "control/target.h"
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
  /// Ends a step that nothing is left to take. Until then gdb may hold all other threads.
  void abandon_step();
  void hang_up();

  bool focus_runs() const { return threads_[kFocusThread - 1].state == Thread::kRunning; }
  /// The cause of the focus thread's last stop, once.
  Stop::Cause take_cause() {
    unseen_.reset();
    return std::exchange(cause_, Stop::Cause::kNone);
  }
  /// The plugin has done the work of a service stop that gdb has yet to see.
  void overtake_service() {
    service_overtaken_ = service_pc_ != 0;
    host_stopping_ = false;
  }
  /// The host is about to stop: start nothing that would race with that.
  void expect_host_stop() { host_stopping_ = true; }
  bool was_detached() const { return detached_; }

  /// Whether the GPU can get no further until gdb next handles an event.
  bool waits_for_gdb() { return !focus_runs() || service_pc_ != 0; }
  /// A software watchpoint has gdb step every thread. Those with nothing to step then just run.
  bool watching = false;

 private:
  struct Thread {
    enum State : u8 { kAbsent, kRunning, kReported, kStopped } state = kAbsent;
  };
  std::string answer(const Request& request);
  std::string query(const std::string& name);
  std::string registers();
  std::string read_memory(u64 address, u64 size);
  std::string write_memory(u64 address, ByteSpan data);
  void resume(const std::vector<Request::Action>& actions);
  void resume_service(const Request::Action& action);
  void resume_focus(const Request::Action& action);
  void report(Stop stop);
  void queue_stop(i64 thread, u32 signal, const char* reason);
  void end_process();
  std::string thread_id(i64 thread) const;
  Thread& thread(i64 id) { return threads_[id - 1]; }
  RunControl* control() const { return target_ != nullptr ? target_->control() : nullptr; }
  RunControl::Service service();

  Workspace& workspace_;
  std::function<void(std::string_view)> send_;
  Target* target_ = nullptr;
  u32 pid_ = 0;
  bool attached_ = false;
  bool detached_ = false;
  bool acknowledging_ = true;
  bool present_ = false;  ///< The next connection finds the process there, stopped.
  std::array<Thread, 2> threads_;
  i64 selected_ = kFocusThread;
  u64 service_pc_ = 0;  ///< 0 unless the service thread is at, or leaving, its breakpoint.
  bool service_overtaken_ = false;
  bool host_stopping_ = false;
  Stop::Cause cause_ = Stop::Cause::kNone;
  /// Stop replies that gdb has not acknowledged, with their threads.
  std::deque<std::pair<i64, std::string>> stops_;
  bool notified_ = false;
  /// gdb drops a stop that has no signal if it was stopping all threads just then, for reasons of
  /// its own. So such a stop is repeated until the plugin has seen it.
  std::optional<Stop> unseen_;
  bool stepping_ = false;
  bool single_step_ = false;
  bool focus_has_run_ = false;
  bool failure_owed_ = false;
};

}  // namespace cudaext
