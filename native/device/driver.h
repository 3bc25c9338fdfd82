#pragma once

#include <optional>

#include "device/api_versions.h"
#include "device/driver_thread.h"

namespace cudaext {

/// What the debugged process must be told before it initialises CUDA.
struct Handshake {
  ApiVersion version;  ///< What we speak: the older of the driver's and our header's.
  ApiVersion driver;
  u32 client_pid = 0;
  u32 session = 0;
  u32 capabilities = 0;
};

/// The debugger API of one libcuda, loaded into this process.
class Driver {
 public:
  /// Loads `library` and agrees on a version. `wake` is written to when events arrive.
  Driver(DriverThread& thread, const std::string& library, int wake);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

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

  /// Runs `work(api)` on the driver's thread, under the rules of DriverThread::call.
  template <typename Work>
  auto call(const char* what, Work work, double patience = 1) {
    return thread_.call(
        what, [api = api_, work = std::move(work)]() mutable { return work(*api); }, patience);
  }

  /// Calls one entry of the table with `arguments`, all of which are values.
  template <typename Entry, typename... Arguments>
  void invoke(const char* what, Entry CUDBGAPI_st::*entry, Arguments... arguments) {
    check(what, attempt(what, entry, arguments...));
  }
  template <typename Entry, typename... Arguments>
  CUDBGResult attempt(const char* what, Entry CUDBGAPI_st::*entry, Arguments... arguments) {
    return call(what, [=](const CUDBGAPI_st& api) { return (api.*entry)(arguments...); });
  }
  /// The same for an entry whose last argument points to its result.
  template <typename Result, typename Entry, typename... Arguments>
  Result query(const char* what, Entry CUDBGAPI_st::*entry, Arguments... arguments) {
    return call(what, [=](const CUDBGAPI_st& api) {
      Result result{};
      check(what, (api.*entry)(arguments..., &result));
      return result;
    });
  }

  /// Throws DriverError unless `result` is success.
  static void check(const char* what, CUDBGResult result);

 private:
  Handshake load(u32 session);
  void finalize();

  DriverThread& thread_;
  std::string library_;
  std::shared_ptr<const CUDBGAPI_st> api_;
  Handshake handshake_;
  std::string warning_;
  bool initialized_ = false;
  std::optional<Clock::time_point> rehearsal_end_;
};

}  // namespace cudaext
