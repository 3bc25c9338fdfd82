// What is noted of each call that is wrapped.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "recorder/recorder.h"

// gdb has breakpoints on these, for `cuda break-launch at`. Their bodies differ so that they are
// neither dropped nor merged.
extern "C" [[gnu::visibility("default"), gnu::noinline]] void cudaext_before_launch(
    const char* kernel) {
  asm volatile("" : : "r"(kernel) : "memory");
}
extern "C" [[gnu::visibility("default"), gnu::noinline]] void cudaext_after_launch() {
  asm volatile("nop" : : : "memory");
}

namespace cudaext::recorder {
namespace {

constexpr int kCaptureSpoilt = 901;
constexpr u32 kMostParameters = 512;
constexpr size_t kCacheLine = 64;

/// Handles are used again after their module has gone.
std::atomic<u64> unloads = 0;
std::atomic<bool> has_captured = false;

struct ThreadState {
  bool busy;  ///< Another interposer's call, or the driver's own, has come back to us.
  u32 id, process;
  u64 last_wait;
};
[[gnu::tls_model("initial-exec")]] thread_local ThreadState self;

/// Calls one of the driver's functions. An old driver lacks some.
template <const auto& kName, typename... Given>
bool ask(Given... given) {
  static std::atomic<void*> function = nullptr;
  if (function == nullptr) function = driver_function(kName.data());
  return function != nullptr && reinterpret_cast<int (*)(Given...)>(function.load())(given...) == 0;
}
constexpr std::string_view kGetContext = "cuCtxGetCurrent", kIsCapturing = "cuStreamIsCapturing",
                           kFunctionName = "cuFuncGetName", kKernelName = "cuKernelGetName",
                           kFunctionParameter = "cuFuncGetParamInfo",
                           kKernelParameter = "cuKernelGetParamInfo";

struct Kernel {
  struct Parameter {
    u16 offset, size;
  };
  Offset name;
  u32 count;
  bool knows_parameters;
  std::array<Parameter, kMostParameters> parameters;  ///< Only `count` are stored.
};

Offset describe_kernel(u64 handle) {
  const char* name = nullptr;
  const bool is_function = ask<kFunctionName>(&name, handle);
  if (!is_function && !ask<kKernelName>(&name, handle)) name = nullptr;
  Kernel kernel{name != nullptr ? store_text(name) : 0};
  for (u64 index = 0, offset = 0, size = 0; index < kMostParameters; ++index) {
    if (!(is_function ? ask<kFunctionParameter>(handle, index, &offset, &size)
                      : ask<kKernelParameter>(handle, index, &offset, &size))) {
      kernel.knows_parameters = index != 0;
      break;
    }
    kernel.parameters[kernel.count++] = {static_cast<u16>(offset), static_cast<u16>(size)};
  }
  return store(&kernel, offsetof(Kernel, parameters) + kernel.count * sizeof(Kernel::Parameter));
}

/// The one buffer of parameters in a launch's `extra` list, and its size.
std::pair<const u8*, u64> packed_parameters(const u64* extra) {
  std::pair<const u8*, u64> found{};
  for (; extra != nullptr && extra[0] != 0; extra += 2) {
    if (extra[0] == 1) found.first = reinterpret_cast<const u8*>(extra[1]);
    if (extra[0] == 2 && extra[1] != 0) found.second = *reinterpret_cast<const u64*>(extra[1]);
  }
  return found;
}

void record_parameters(const Kernel& kernel, const u8* const* each, const u64* extra,
                       Entry& entry) {
  const auto [packed, packed_size] = packed_parameters(each == nullptr ? extra : nullptr);
  if (!kernel.knows_parameters || (each == nullptr && packed == nullptr)) return;
  u64 digest = 0;
  u32 total = 0;
  for (u32 index = 0; index < kernel.count; ++index) {
    const auto [offset, size] = kernel.parameters[index];
    const u8* data = each != nullptr ? each[index] : packed + offset;
    if (data == nullptr || (each == nullptr && u64{offset} + size > packed_size)) return;
    for (u32 at = 0; at < size; at += sizeof(u64), total += sizeof(u64)) {
      u64 word = 0;
      if (size - at >= sizeof word) {
        memcpy(&word, data + at, sizeof word);
      } else {
        memcpy(&word, data + at, size - at);
      }
      digest = mix(digest, word);
      if (total < entry.parameters.size()) memcpy(&entry.parameters[total], &word, sizeof word);
    }
  }
  entry.digest = digest;
  entry.parameters_size = total;
  entry.flags |= Entry::kKnowsParameters;
}

/// One entry, from its place in the ring to its serial.
class Record {
 public:
  Record(Ring& ring, Entry::Kind kind, u64 stream, bool captured)
      : serial_(++(captured ? ring.captured : ring.recorded)),
        entry((captured ? ring.in_graphs : ring.recent)[serial_ % Ring::kEntries]) {
    entry.serial = 0;
    memset(&entry.kind, 0, offsetof(Entry, stack) - offsetof(Entry, kind));
    if (self.process != ring.pid) self = {true, static_cast<u32>(gettid()), ring.pid};
    entry.kind = kind;
    entry.thread = self.id;
    entry.stream = stream;
    ask<kGetContext>(&entry.context);
    // A turn of the ring is longer than the caches keep it.
    const auto* next = reinterpret_cast<const u8*>(&ring.recent[(serial_ + 1) % Ring::kEntries]);
    for (size_t at = 0; at < sizeof(Entry); at += kCacheLine) __builtin_prefetch(next + at, 1);
  }
  void publish() { entry.serial.store(serial_, std::memory_order_release); }
  void refuse() {
    if (entry.serial == serial_) entry.kind = Entry::kRefused;
  }

 private:
  u64 serial_;

 public:
  Entry& entry;
};

u64 stream_of(const Wrapped& function, u64 given) {
  if (given != 0) return given;
  return function.per_thread ? kThreadsStream : kLegacyStream;
}

int forward(const Wrapped& function, const Arguments& a) {
  return function.real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

int wait(Ring& ring, const Wrapped& function, const Arguments& a) {
  const bool whole = function.role == Role::kWaitForContext;
  const u64 before = ring.recorded;
  const int result = forward(function, a);
  const u64 stream = whole ? 0 : stream_of(function, a[0]);
  // A program that waits again and again must not push its launches out of the ring.
  if (result != 0 || mix(before, stream) == self.last_wait) return result;
  Record record(ring, whole ? Entry::kWaitForContext : Entry::kWaitForStream, stream, false);
  record.entry.digest = before;
  record.publish();
  self.last_wait = mix(ring.recorded, stream);
  return result;
}

void drain(Ring& ring) {
  if (void* real = driver_function("cuCtxSynchronize"))
    wait(ring, {reinterpret_cast<Function>(real), Role::kWaitForContext}, {});
}

/// The start of a CUlaunchConfig.
struct Shape {
  std::array<u32, 3> grid, block;
  u32 shared;
  u64 stream;
};

/// Whether a Python frame is at the line that gdb wants. Its file is given by the end of its path.
bool is_wanted(const Entry& entry) {
  const u32 line = settings()->stop_line;
  if (line == 0) return false;
  const auto& tail = settings()->stop_file;
  const u32 count = std::min<u32>(settings()->stop_length, tail.size());
  return std::any_of(entry.stack.begin(), entry.stack.begin() + entry.depth, [&](Offset at) {
    if (at == 0 || stored<Site>(at).line != line || stored<Site>(at).file == 0) return false;
    const Text& file = stored<Text>(stored<Site>(at).file);
    const u32 length = file.size / file.width;
    const auto character = [&](u32 index) {
      u32 value = 0;
      memcpy(&value, reinterpret_cast<const u8*>(&file + 1) + index * file.width, file.width);
      return value;
    };
    if (count > length || (count < length && character(length - count - 1) != '/')) return false;
    for (u32 index = 0; index < count; ++index) {
      if (character(length - count + index) != tail[index]) return false;
    }
    return true;
  });
}

int launch(Ring& ring, const Wrapped& function, const Arguments& a) {
  const bool configured = function.role == Role::kLaunchConfigured;
  const bool replay = function.role == Role::kReplay;
  if (a[0] == 0) return forward(function, a);
  const auto word = [&](size_t index) { return static_cast<u32>(a[index]); };
  Shape shape{{}, {}, 0, a[1]};
  if (configured) {
    shape = *reinterpret_cast<const Shape*>(a[0]);
  } else if (!replay) {
    shape = {{word(1), word(2), word(3)}, {word(4), word(5), word(6)}, word(7), a[8]};
  }
  const u64 stream = stream_of(function, shape.stream);
  int capturing = 0;
  if (has_captured && stream != kLegacyStream) ask<kIsCapturing>(stream, &capturing);
  Entry stack{};
  if (!record_python_stack(stack)) record_native_stack(stack);
  // With nothing queued before or after it, the next launch of that kernel is this one.
  const bool wanted = !replay && capturing == 0 && is_wanted(stack);
  if (wanted) drain(ring);

  Record record(ring, replay ? Entry::kReplay : Entry::kLaunch, stream, capturing != 0);
  Entry& entry = record.entry;
  entry.stack = stack.stack;
  entry.depth = stack.depth;
  entry.flags = stack.flags;
  entry.grid = shape.grid;
  entry.block = shape.block;
  entry.shared = shape.shared;
  const u64 handle = replay ? 0 : a[configured ? 1 : 0];
  const auto describe = [&] { return describe_kernel(handle); };
  if (const Offset at = handle != 0 ? once(mix(mix(4, handle), unloads), describe) : 0) {
    const u64 extra = function.role == Role::kLaunchCooperative ? 0 : a[configured ? 3 : 10];
    entry.kernel = stored<Kernel>(at).name;
    record_parameters(stored<Kernel>(at), reinterpret_cast<const u8* const*>(a[configured ? 2 : 9]),
                      reinterpret_cast<const u64*>(extra), entry);
  }
  record.publish();

  if (wanted && entry.kernel != 0)
    cudaext_before_launch(reinterpret_cast<const char*>(&stored<Text>(entry.kernel) + 1));
  const int result = forward(function, a);
  if (result != 0 && !replay) record.refuse();  // Part of a graph can have run.
  if (result == 0 && capturing == 0) note_launch(ring.pid, entry.context, stream);
  if (wanted) {
    drain(ring);
    cudaext_after_launch();
  }
  return result;
}

bool tells_of_fault(int result) {
  return result == 700 || result == 702 || result == 710 || (result >= 714 && result <= 719);
}

/// `lasting` keeps probes off after a call that succeeds.
int unprobed(const Wrapped& function, const Arguments& arguments, bool lasting) {
  hold_probes();
  const int result = forward(function, arguments);
  if (result != 0 || !lasting) release_probes();
  return result;
}

int observe(Ring& ring, const Wrapped& function, const Arguments& arguments) {
  switch (function.role) {
    case Role::kLaunch:
    case Role::kLaunchCooperative:
    case Role::kLaunchConfigured:
    case Role::kReplay:
      return launch(ring, function, arguments);
    case Role::kWaitForStream:
    case Role::kWaitForContext:
      return wait(ring, function, arguments);
    case Role::kBeginCapture:
      has_captured = true;
      return unprobed(function, arguments, true);
    case Role::kEndCapture: {
      const int result = forward(function, arguments);
      // It ends a capture that has been spoilt, too.
      if (result == 0 || result == kCaptureSpoilt) release_probes();
      return result;
    }
    case Role::kCallBack:
      ring.callbacks = 1;
      break;
    case Role::kTearDown:
      settle();
      ++unloads;
      [[fallthrough]];
    case Role::kDropStream:
      return unprobed(function, arguments, false);
    case Role::kUnload:
      ++unloads;
      break;
    default:
      break;
  }
  return forward(function, arguments);
}

int look_up(const Wrapped& function, const Arguments& a) {
  constexpr u64 kPerThreadFlag = 2;
  const int result = forward(function, a);
  auto** found = reinterpret_cast<void**>(a[1]);
  if (result == 0 && a[0] != 0 && found != nullptr)
    *found = wrap(reinterpret_cast<const char*>(a[0]), *found, (a[3] & kPerThreadFlag) != 0);
  return result;
}

}  // namespace

int call(const Wrapped& function, const Arguments& arguments) {
  if (function.role == Role::kLookUp) return look_up(function, arguments);
  const int saved = errno;
  Ring* own = self.busy ? nullptr : ring();
  errno = saved;
  if (own == nullptr) return forward(function, arguments);
  self.busy = true;
  ++own->inside;
  const int result = observe(*own, function, arguments);
  --own->inside;
  self.busy = false;
  ++(result == kNotReady ? own->not_ready : own->progress);
  u32 none = 0;
  if (tells_of_fault(result)) own->error.compare_exchange_strong(none, result);
  if (function.role != Role::kUnload && function.role != Role::kTearDown &&
      function.role != Role::kDropStream)
    note_activity();
  return result;
}

}  // namespace cudaext::recorder
