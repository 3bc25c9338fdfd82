// The files, and the heap in the ring.

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "recorder/recorder.h"

namespace cudaext::recorder {
namespace {

using Path = std::array<char, PATH_MAX + 32>;

struct Memo {
  std::atomic<u64> key;
  std::atomic<Offset> value;
};

std::array<char, PATH_MAX> folder;
const Settings* shared_settings = nullptr;
std::atomic<Ring*> own_ring = nullptr;
std::atomic<bool> tried = false;
bool in_gdb = false;
std::array<Memo, 1 << 16> memos;

void* map_file(const Path& path, size_t size, bool create) {
  const int file =
      open(path.data(), O_CLOEXEC | (create ? O_RDWR | O_CREAT | O_EXCL : O_RDONLY), 0600);
  if (file < 0) return nullptr;
  // A page that the file system had no room for would kill the program when it was touched.
  struct stat status {};
  const bool whole = create
                         ? posix_fallocate(file, 0, size) == 0
                         : fstat(file, &status) == 0 && status.st_size == static_cast<off_t>(size);
  void* data = whole
                   ? mmap(nullptr, size, PROT_READ | (create ? PROT_WRITE : 0), MAP_SHARED, file, 0)
                   : MAP_FAILED;
  if (data == MAP_FAILED && create) unlink(path.data());
  close(file);
  return data == MAP_FAILED ? nullptr : data;
}

std::int32_t find_rank() {
  for (const auto& name : shared_settings->rank_variables) {
    const char* text = getenv(name.data());
    if (text == nullptr) continue;
    std::int32_t rank = -1;
    if (*std::from_chars(text, text + strlen(text), rank).ptr == 0 && rank >= 0) return rank;
  }
  return -1;
}

void describe_process(Ring& ring) {
  ring.pid = getpid();
  ring.rank = find_rank();
  Path program{};
  if (readlink("/proc/self/exe", program.data(), PATH_MAX) > 0)
    ring.program = store_text(program.data());
  for (const char* name : {"CUDA_INJECTION64_PATH", "NV_SANITIZER_INJECTION_PORT_BASE",
                           "NV_COMPUTE_PROFILER_PERFWORKS_DIR"}) {
    if (getenv(name) != nullptr) ring.rival = store_text(name);
  }
  find_python(ring);
  ring.magic = kMagic;
}

/// Under Yama, only ancestors may attach. A program that names another tracer later has its way.
void admit_tracer() {
  if (shared_settings->tracer != 0) prctl(PR_SET_PTRACER, shared_settings->tracer, 0, 0, 0);
}

/// Under `cudaext run`, every process has dumps but the one that gdb has. The variable is changed
/// in place, since setenv takes a lock that the child of a fork may find held.
void choose_mode() {
  const char* debugged = getenv("CUDAEXT_DEBUGGED");
  char* mode = getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
  if (debugged == nullptr || mode == nullptr || mode[0] == 0) return;
  pid_t pid = 0;
  std::from_chars(debugged, debugged + strlen(debugged), pid);
  in_gdb = pid == getpid();
  mode[0] = in_gdb ? '0' : '1';
}

void start_child() {
  choose_mode();
  admit_tracer();
  tried = false;
  if (own_ring.exchange(nullptr) == nullptr) return;
  for (Memo& each : memos) each.key = each.value = 0;
}

[[gnu::constructor]] void start() {
  const int saved = errno;
  const char* given = getenv("CUDAEXT_RECORD");
  if (given != nullptr && strlen(given) < folder.size()) {
    memcpy(folder.data(), given, strlen(given) + 1);
    Path path;
    snprintf(path.data(), path.size(), "%s/settings", given);
    const auto* found = static_cast<const Settings*>(map_file(path, sizeof(Settings), false));
    if (found != nullptr && found->magic == kMagic) {
      shared_settings = found;
      choose_mode();
      admit_tracer();
      pthread_atfork(nullptr, nullptr, start_child);
    }
  }
  errno = saved;
}

}  // namespace

const Settings* settings() { return shared_settings; }

bool awaits_dumps() { return shared_settings->hold_ms != 0 && !in_gdb; }

Ring* existing_ring() { return own_ring; }

Ring* ring() {
  if (own_ring == nullptr && shared_settings != nullptr && !tried.exchange(true)) {
    Path path;
    snprintf(path.data(), path.size(), "%s/%d.ring", folder.data(), getpid());
    unlink(path.data());  // That of an earlier image of this process.
    if (auto* made = static_cast<Ring*>(map_file(path, sizeof(Ring), true))) {
      made->heap_used = sizeof(u64);
      own_ring = made;
      describe_process(*made);
    }
  }
  return own_ring;
}

namespace {

Offset allocate(u32 size) {
  Ring& ring = *own_ring;
  size = (size + 7) / 8 * 8;
  // The count can run past the end, but not so far as to come round.
  if (size > ring.heap.size() / 16 || ring.heap_used > ring.heap.size()) return 0;
  const Offset at = ring.heap_used.fetch_add(size);
  return at + size <= ring.heap.size() ? at : 0;
}

}  // namespace

Offset store(const void* data, u32 size) {
  const Offset at = allocate(size);
  if (at != 0) memcpy(&own_ring.load()->heap[at], data, size);
  return at;
}

Offset store_text(const void* characters, u32 size, u32 width) {
  const Text header{size, width};
  const Offset at = allocate(sizeof header + size + 1);
  if (at == 0) return 0;
  u8* place = &own_ring.load()->heap[at];
  memcpy(place, &header, sizeof header);
  memcpy(place + sizeof header, characters, size);
  return at;
}

std::atomic<Offset>* memo(u64 key) {
  constexpr u64 kProbes = 64;
  key |= 1;
  for (u64 probe = 0; probe < kProbes; ++probe) {
    Memo& each = memos[((key >> 32) + probe) % memos.size()];
    u64 seen = each.key.load(std::memory_order_relaxed);
    if (seen == 0 && each.key.compare_exchange_strong(seen, key)) return &each.value;
    if (seen == key) return &each.value;
  }
  return nullptr;
}

}  // namespace cudaext::recorder
