#include "device/leaks.h"

#include <unistd.h>

#include <filesystem>
#include <utility>

namespace cudaext {
namespace {

bool is_device(const std::string& kind) { return kind.starts_with("/dev/nvidia"); }

/// The open descriptors of the kinds that the library leaks. gdb itself opens none of these.
std::map<int, std::string> snapshot() {
  namespace fs = std::filesystem;
  std::map<int, std::string> found;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", ignored)) {
    const std::string kind = fs::read_symlink(entry, ignored);
    if (is_device(kind) || kind == "anon_inode:[eventfd]" || kind == "anon_inode:[eventpoll]" ||
        kind == "anon_inode:[timerfd]") {
      found[std::stoi(entry.path().filename())] = kind;
    }
  }
  return found;
}

}  // namespace

void Leaks::before_initialize() { before_ = snapshot(); }

void Leaks::after_initialize() { initialized_ = snapshot(); }

void Leaks::after_finalize() {
  if (std::exchange(first_, false)) return;
  std::multimap<std::string, int> left;
  for (const auto& [number, kind] : snapshot()) {
    // A script's event loop has the same kinds, so those count only if initialize() opened them.
    if (before_.contains(number) || (!is_device(kind) && initialized_[number] != kind)) continue;
    left.emplace(kind, number);
    if (const auto replaced = left_.find(kind); replaced != left_.end()) {
      close(replaced->second);
      left_.erase(replaced);
    }
  }
  left_.merge(left);
}

}  // namespace cudaext
