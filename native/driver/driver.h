#pragma once

#include <optional>

#include "driver/api_versions.h"
#include "driver/debug_api.h"

namespace cudaext {

/// What the debugged process must be told before the driver will talk to us.
struct Handshake {
  ApiVersion version;  ///< What we speak: the older of the driver's and our header's.
  ApiVersion driver;
  u32 client_pid = 0;
  u32 session = 0;
  u32 capabilities = 0;
};

/// A session with the debugger API of one libcuda, loaded into this process. The library keeps its
/// state in globals, so a process can have one at a time.
class Driver {
 public:
  /// Loads `library` and agrees on a version. `wake` is written to when events arrive.
  Driver(const std::string& library, CallWatch& watch, int wake);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  const DebugApi& api() const { return api_; }
  const Handshake& handshake() const { return handshake_; }
  /// Returns false if it is too early, which is normal while attaching.
  bool initialize();
  /// The same for a program that is held before its cuInit. The library connects to the program at
  /// once, and after that only every 500 ms. Yet the program must not be let go until we know that
  /// the library works, or it waits for ever. So this opens a session that no program will join.
  bool rehearse();
  bool rehearsing() const { return rehearsal_end_.has_value(); }
  /// Opens the real session once the program listens for it. Returns whether it has just done so.
  bool end_rehearsal();
  /// A complaint from initialize() that did not stop it.
  const std::string& warning() const { return warning_; }
  /// Whether events have arrived since this was last asked.
  static bool take_notification();

 private:
  Handshake load(u32 session);
  bool has_backend() const;
  void finalize();

  CallWatch& watch_;
  std::string library_;
  DebugApi api_;
  Handshake handshake_;
  std::string warning_;
  bool initialized_ = false;
  std::optional<Clock::time_point> rehearsal_end_;
};

}  // namespace cudaext
