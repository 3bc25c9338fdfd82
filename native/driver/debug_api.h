#pragma once

#include <cudadebugger.h>

#include <atomic>
#include <memory>
#include <sstream>

#include "util/bytes.h"
#include "util/thread.h"
#include "util/trace.h"

/// Names an entry of the table, for DebugApi's calls.
#define API(entry) #entry, &CUDBGAPI_st::entry

namespace cudaext {

/// The call into NVIDIA's libraries that is in progress, for another thread to time.
struct CallWatch {
  std::atomic<const char*> name = nullptr;
  std::atomic<u64> serial = 0;

  template <typename Call>
  auto during(const char* what, Call call) {
    ++serial;
    name = what;
    const auto end = [](CallWatch* watch) { watch->name = nullptr; };
    const std::unique_ptr<CallWatch, decltype(end)> ender(this, end);
    return call();
  }
};

/// The only way to a driver's table. Every call is watched and traced. For one thread.
class DebugApi {
 public:
  DebugApi(const CUDBGAPI_st& table, CallWatch& watch) : table_(table), watch_(&watch) {}

  template <typename Entry, typename... Arguments>
  CUDBGResult attempt(const char* name, Entry CUDBGAPI_st::*entry, Arguments... arguments) const {
    const auto call = [&] { return (table_.*entry)(arguments...); };
    if (!tracing()) return watch_->during(name, call);
    std::ostringstream text;
    text << name << std::hex << std::showbase;
    (describe(text, arguments), ...);
    trace("driver>", text.view());
    const CUDBGResult result = watch_->during(name, call);
    trace("driver<", cudbgGetErrorString(result));
    return result;
  }
  /// Throws DriverError unless the call succeeds.
  template <typename Entry, typename... Arguments>
  void invoke(const char* name, Entry CUDBGAPI_st::*entry, Arguments... arguments) const {
    check(name, attempt(name, entry, arguments...));
  }
  /// The same for an entry whose last argument points to its result.
  template <typename Result, typename Entry, typename... Arguments>
  Result query(const char* name, Entry CUDBGAPI_st::*entry, Arguments... arguments) const {
    Result result{};
    invoke(name, entry, arguments..., &result);
    return result;
  }

  static void check(const char* name, CUDBGResult result) {
    if (result == CUDBG_SUCCESS) return;
    throw DriverError(
        std::string("the CUDA driver refused ") + name + " (" + cudbgGetErrorString(result) + ")",
        result);
  }

 private:
  template <typename Argument>
  static void describe(std::ostream& text, Argument argument) {
    if constexpr (!std::is_pointer_v<Argument>) text << ' ' << static_cast<u64>(argument);
  }

  CUDBGAPI_st table_;
  CallWatch* watch_;
};

}  // namespace cudaext
