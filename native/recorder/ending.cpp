// When it is to write a dump, the driver notices a bad store near a kernel's end up to 100 ms late,
// after the program has been told that all is well. So a program does not end at once.

#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "recorder/recorder.h"

namespace cudaext::recorder {
namespace {

constexpr useconds_t kPause = 5000;
constexpr u64 kLongestHoldMs = 10'000;
constexpr u64 kLongestSilenceMs = 20'000;
constexpr int kFaultExit = 3;

std::atomic<u64> last_active = 0;
std::atomic<bool> registered = false;

u64 now_ms() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

/// -1 if there is none.
off_t dump_size() {
  std::array<char, sizeof(Settings::dump_prefix) + 16> path{};
  snprintf(path.data(), path.size(), "%s%d", settings()->dump_prefix.data(), getpid());
  struct stat status {};
  return stat(path.data(), &status) == 0 ? status.st_size : -1;
}

/// The driver's event thread must have had the time to itself: it can be held up for seconds by
/// other processes' faults, or by the program's callbacks.
bool dump_begins(Ring& own) {
  if (own.recorded == 0) return dump_size() >= 0;
  const u64 limit = now_ms() + kLongestHoldMs;
  u64 end = last_active + settings()->hold_ms;
  for (bool was_busy = false; dump_size() < 0; usleep(kPause)) {
    const bool busy = event_thread_is_busy();
    if (!busy && now_ms() >= end) return false;
    if (now_ms() >= limit) {
      own.unsettled = 1;
      return false;
    }
    // Once may be just its regular look.
    if (busy && was_busy) end = now_ms() + settings()->hold_ms;
    was_busy = busy;
  }
  return true;
}

/// Found beforehand, since a child of vfork cannot.
void (*const next_exit)(int) = reinterpret_cast<void (*)(int)>(real_dlsym(RTLD_NEXT, "_exit"));

[[noreturn]] void leave(int code) {
  if (next_exit != nullptr) next_exit(code);
  for (;;) syscall(SYS_exit_group, code);
}

}  // namespace

void note_activity() {
  last_active.store(now_ms(), std::memory_order_relaxed);
  // The last to be registered runs first, so this comes before the runtime's own clean-up.
  if (!registered.load(std::memory_order_relaxed) && !registered.exchange(true)) atexit(settle);
}

void settle() {
  Ring* own = existing_ring();
  // After vfork, the ring is the parent's.
  if (own == nullptr || own->pid != static_cast<u32>(getpid()) || !awaits_dumps()) return;
  if (!dump_begins(*own)) return;
  // The driver ends the process once the dump is written.
  off_t size = -1;
  for (u64 grew = now_ms(); now_ms() < grew + kLongestSilenceMs; usleep(kPause)) {
    if (const off_t found = dump_size(); found != size) {
      size = found;
      grew = now_ms();
    }
  }
  leave(kFaultExit);
}

}  // namespace cudaext::recorder

// The workers of Python's multiprocessing end so.
extern "C" [[gnu::visibility("default")]] void _exit(int code) {
  cudaext::recorder::settle();
  cudaext::recorder::leave(code);
}
