#pragma once

#include "control/target.h"

namespace cudaext {

/// The libcuda that a process has loaded.
struct DriverInProcess {
  std::string path;  ///< As this process can open it.
  u64 base = 0;
  bool record_launch_stacks = false;
};

/// What only the process's tracer can do, and must do before an attach or a detach can go on.
struct Errand {
  enum Kind : u8 {
    kDone,
    kCall,   ///< Call `void function()` in the process.
    kRun,    ///< Let the process run for a moment.
    kYield,  ///< The same, and the driver may be waiting for a lock that the calling thread has.
  };
  Kind kind = kDone;
  u64 function = 0;
};

/// Brings the driver's debugger into a process and takes it out again: all of the handshake.
class Attachment {
 public:
  /// Loads the library. `target` is filled once the driver answers. Throws Error.
  Attachment(const DriverInProcess& library, const ProcessMemory& host, Workspace& workspace,
             std::unique_ptr<Target>& target, CallWatch& watch, int wake);

  /// For a process that is held at its first cuInit. Nothing in it changes before start().
  void rehearse();
  void start();
  /// For a stopped process that has initialised CUDA. Call next() until it is done.
  void begin_attach();
  /// For a process that no debugger traces any more. The same.
  void begin_detach();
  /// Throws Error, also if a phase takes longer than `timeout`.
  Errand next(Seconds timeout);
  /// Tells the process to send no more events.
  void abandon();

 private:
  enum class Phase : u8 {
    kIdle,
    kAsk,
    kAsked,
    kAwaitThread,
    kConnect,
    kReplay,
    kLeave,
    kLeft,
    kCleanUp,
    kLinger
  };

  Errand ask();
  Errand after_asking();
  Errand connect();
  Errand after_leaving();
  Errand await_event();
  Errand enter(Phase phase, Errand errand);
  void introduce();
  void open_target(bool attaching);
  u64 address(const std::string& name) const;
  u32 read(const std::string& name) const;
  void write(const std::string& name, u32 value) const;

  DriverInProcess library_;
  const ProcessMemory& host_;
  Workspace& workspace_;
  std::unique_ptr<Target>& target_;
  std::map<std::string, u64> offsets_;
  std::unique_ptr<Driver> driver_;  ///< Until the target takes it.
  Phase phase_ = Phase::kIdle;
  Clock::time_point since_;
};

}  // namespace cudaext
