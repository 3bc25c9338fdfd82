#pragma once

// The launch recorder is loaded into other people's programs. So it needs libc alone, throws
// nothing, and waits for no lock. When it cannot record, the program goes on without it.

#include <string_view>

#include "recorder/format.h"

namespace cudaext::recorder {

constexpr int kNotReady = 600;
constexpr u64 kLegacyStream = 1;
constexpr u64 kThreadsStream = 2;

// ring.cpp

/// Null if this process is not to be recorded.
const Settings* settings();
/// Whether the driver answers a fault of this process with a dump. It needs `settings`.
bool awaits_dumps();
/// This process's, made at the first call. Null if there is none.
Ring* ring();
/// The same, if it has been made.
Ring* existing_ring();
/// These give 0 when the heap is full.
Offset store(const void* data, u32 size);
Offset store_text(const void* characters, u32 size, u32 width = 1);
inline Offset store_text(std::string_view text) { return store_text(text.data(), text.size()); }
template <typename T>
const T& stored(Offset at) {
  return *reinterpret_cast<const T*>(&existing_ring()->heap[at]);
}
/// The place that remembers what was stored for a key: 0 at first. Null if there is no room.
std::atomic<Offset>* memo(u64 key);

template <typename Make>
Offset once(u64 key, Make make) {
  std::atomic<Offset>* place = memo(key);
  if (place == nullptr) return 0;
  if (*place == 0) *place = make();
  return *place;
}

constexpr u64 mix(u64 hash, u64 word) {
  hash = (hash ^ word) * 0x9e37'79b9'7f4a'7c15;
  return hash ^ hash >> 32;
}

// python_stack.cpp, native_stack.cpp

void find_python(Ring& ring);
/// False if the thread has no Python frames, and none stand for it.
bool record_python_stack(Entry& entry);
void record_native_stack(Entry& entry);

// calls.cpp

/// Every argument of the calls that are wrapped is an integer or a pointer.
using Arguments = std::array<u64, 11>;
using Function = int (*)(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64);

enum class Role : u8 {
  kLookUp,
  kLaunch,
  kLaunchCooperative,
  kLaunchConfigured,
  kReplay,
  kBeginCapture,
  kEndCapture,
  kDropStream,
  kWaitForStream,
  kWaitForContext,
  kQuery,
  kMayBlock,
  kCallBack,
  kUnload,
  kTearDown,
};

struct Wrapped {
  Function real;
  Role role;
  bool per_thread;  ///< Its null stream is the thread's own.
};
int call(const Wrapped& function, const Arguments& arguments);

// hooks.cpp

/// The driver's own function of that name, or null.
void* driver_function(const char* name);
/// What to hand the program in place of the driver's function `name`.
void* wrap(std::string_view name, void* real, bool per_thread);
void* real_dlsym(void* handle, const char* name);

// probe.cpp

void note_launch(u32 process, u64 context, u64 stream);
/// No question may be asked of a stream that is going, or while one is being captured.
void hold_probes();
void release_probes();

// event_thread.cpp

/// Whether the driver's thread that notices faults is doing anything but wait for events.
bool event_thread_is_busy();

// ending.cpp

/// Notes that the GPU may be at work now.
void note_activity();
/// Gives the driver time to notice a late fault. Does not return if it has.
void settle();

}  // namespace cudaext::recorder
