#include "util/trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <iomanip>
#include <mutex>
#include <sstream>

#include "util/file.h"
#include "util/thread.h"

namespace cudaext {
namespace {

constexpr size_t kLongestText = 240;

std::mutex mutex;
Descriptor file;
std::atomic<bool> on = false;

}  // namespace

void trace_to(const std::string& path) {
  Descriptor opened;
  if (!path.empty()) {
    opened = {open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666),
              "cannot write " + path};
  }
  const std::lock_guard lock(mutex);
  file = std::move(opened);
  on = !path.empty();
}

bool tracing() { return on; }

void trace(std::string_view kind, std::string_view text) {
  if (!on) return;
  std::string shown(text.substr(0, kLongestText));
  std::ranges::replace_if(
      shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  std::ostringstream line;
  line << std::fixed << std::setprecision(6)
       << Seconds(std::chrono::system_clock::now().time_since_epoch()).count() << ' ' << getpid()
       << ' ' << kind << ' ' << shown << (text.size() > kLongestText ? "...\n" : "\n");
  const std::lock_guard lock(mutex);
  std::ignore = write(file.get(), line.view().data(), line.view().size());
}

}  // namespace cudaext
