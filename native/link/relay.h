#pragma once

#include <future>

#include "link/engine_process.h"
#include "link/signal_tap.h"
#include "remote/connection.h"

namespace cudaext {

/// What gdb's side knows of an engine without asking.
struct EngineStatus {
  u32 pid = 0;  ///< Of its process; 0 if there is none.
  bool has_target = false;
  std::string failure;
  /// The process has ended in the middle of its work, and the driver knows no better.
  bool lost = false;
  bool connecting = false;  ///< It has, or had, yet to reach the program.
  bool detached = false;    ///< gdb has left the GPU inferior by `detach`, not by `kill`.
  bool doomed = false;
  Grip grip = Grip::kNone;
  bool at_rest = false;  ///< gdb has both threads stopped, and neither is part-way through a step.
  bool busy = false;     ///< It has yet to finish something that the user would not wait for.
};

/// Passes gdb's packets and the plugin's requests to an engine's process, and stands in for it.
///
/// gdb does not survive a stub that goes away, and takes no Ctrl-C while it waits for one. So an
/// Engine in gdb's own process takes the conversation over when the other dies, or is slow while
/// the user waits, and gives it back if the other returns. That Engine also serves dumps.
/// For one thread.
class Relay {
 public:
  Relay();

  std::string listen(const std::string& directory) { return connection_.listen(directory); }
  /// From any thread. It is up to date with all that gdb has been told.
  EngineStatus status() const;
  /// Waits until there is something to do, or `wake` is readable.
  void wait(int wake);
  void serve();

  void start(const std::string& executable, u32 program);
  /// Kills the process, if there is one, and forgets the run.
  void stop();
  /// From here on the process answers gdb.
  void hand_over();
  void guard(std::map<u64, u8> originals);
  /// Another engine has taken the lost one's traces out of the program, or tried to.
  void settle_loss(bool doomed);
  /// `reply` is null for a notice.
  void request(const std::string& name, const std::string& arguments,
               std::function<void(Reply)> reply);
  /// The user has pressed Ctrl-C, and requests must not keep the prompt from them.
  void hurry(bool on);

 private:
  enum class Speaker : u8 {
    kStandIn,
    kProcess,
    kStandInForNow,  ///< Until the process answers a ping.
  };
  struct Waiting {
    down::Request request;
    std::function<void(Reply)> reply;
  };

  void take_packet(const std::string& payload);
  void take(up::Output& output);
  void take(const up::Pulse& pulse);
  void take(Grip grip);
  void take_over(Speaker speaker);
  void lose(const std::string& cause);
  void trace_packet(const char* kind, std::string_view text) const;
  void say(std::string_view bytes);
  void finish(Reply reply);
  void begin_wait();
  void check_patience();
  void check_health();
  bool is_end_overlooked() const;
  void check_program();
  void publish_status();

  Connection connection_;
  Engine stand_in_;
  std::optional<EngineProcess> process_;
  u32 program_ = 0;
  EngineStatus status_, published_;
  mutable std::mutex publishing_;
  Speaker speaker_ = Speaker::kStandIn;
  u32 turn_ = 0;
  bool active_ = false;

  /// gdb's one thread waits for one of these at most.
  std::optional<std::string> packet_;
  std::optional<Waiting> waiting_;
  u64 last_request_ = 0, abandoned_ = 0;
  Clock::time_point waiting_since_, last_nudge_, asked_to_stop_;
  std::optional<Clock::time_point> give_up_at_, hurry_until_;
  std::optional<SignalTap> tap_;

  up::Pulse pulse_;
  Clock::time_point last_heard_, last_seen_program_;
};

}  // namespace cudaext
