// What the driver's event threads are doing. Nothing here allocates, since a signal handler may be
// ending the program.

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "recorder/recorder.h"

namespace cudaext::recorder {
namespace {

using Text = std::array<char, 32>;

/// The start of a thread's file, or nothing if it cannot be read.
std::string_view read_start(int threads, const char* thread, const char* name, Text& text) {
  std::array<char, sizeof(dirent64::d_name) + 16> path{};
  snprintf(path.data(), path.size(), "%s/%s", thread, name);
  const int file = openat(threads, path.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t size = read(file, text.data(), text.size());
  close(file);
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

bool is_busy_event_thread(int threads, const char* thread) {
  constexpr std::array kWaits{SYS_poll,     SYS_ppoll,      SYS_select,
                              SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait};
  pid_t id = 0;
  std::from_chars(thread, thread + strlen(thread), id);
  // It is our own when a callback ends the program.
  if (id == 0 || id == gettid()) return false;
  Text text{};
  if (read_start(threads, thread, "comm", text) != "cuda-EvtHandlr\n") return false;
  const std::string_view doing = read_start(threads, thread, "syscall", text);
  int number = -1;
  std::from_chars(doing.begin(), doing.end(), number);
  return !doing.empty() && std::ranges::find(kWaits, number) == kWaits.end();
}

}  // namespace

bool event_thread_is_busy() {
  const int threads = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (threads < 0) return false;
  alignas(dirent64) std::array<char, 1024> entries{};
  bool busy = false;
  for (ssize_t size = 0; (size = getdents64(threads, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size && !busy;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      busy = is_busy_event_thread(threads, entry->d_name);
      at += entry->d_reclen;
    }
  }
  close(threads);
  return busy;
}

}  // namespace cudaext::recorder
