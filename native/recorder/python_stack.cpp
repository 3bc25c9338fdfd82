// Python frames. PyTorch launches without the GIL, but a thread's own frames stay as they are while
// it is in a call.

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "recorder/recorder.h"

namespace cudaext::recorder {
namespace {

std::atomic<const PythonLayout*> layout = nullptr;
u64 (*this_thread)() = nullptr;
int (*line_of)(u64 code, int offset) = nullptr;
u64 code_type = 0;
pid_t own_pid = 0;

/// The states of the threads that have launched from Python. Any of them may have ended.
std::array<std::atomic<u64>, 16> launchers;
std::atomic<u32> next_launcher = 0;
/// The main thread's, if it is static as it is from 3.11. That can be read with no system call.
std::atomic<u64> lasting_state = 0;
/// `_engine_run_backward`, and where its frame was last seen.
std::atomic<u64> backward_code = 0, backward_frame = 0;

template <typename T = u64>
T own(u64 address) {
  return *reinterpret_cast<const T*>(address);
}

/// Reads what another thread may have freed, giving zeros if it has.
template <typename T = u64>
T foreign(u64 address) {
  T value{};
  const iovec to{&value, sizeof value}, from{reinterpret_cast<void*>(address), sizeof value};
  return process_vm_readv(own_pid, &to, 1, &from, 1, 0) == sizeof value ? value : T{};
}

u64 innermost_frame(u64 state, u64 (*read)(u64)) {
  const PythonLayout& at = *layout;
  const u64 holder = at.cframe != 0 ? read(state + at.cframe) : state;
  return holder != 0 ? read(holder + at.frame) : 0;
}

Offset store_string(u64 string) {
  const u8 state = own<u8>(string + 32);
  const u32 width = state >> 2 & 7;
  if ((state & 32) == 0) return 0;  // It is not compact.
  const PythonLayout& at = *layout;
  const u64 start = string + ((state & 64) != 0 ? at.ascii : at.wide);
  const u32 size = width * own<u32>(string + 16);
  u64 key = width;
  for (u32 index = 0; index < size; ++index) key = mix(key, own<u8>(start + index));
  return once(key, [&] { return store_text(reinterpret_cast<const void*>(start), size, width); });
}

Offset site_of(u64 frame, u64 code) {
  const PythonLayout& at = *layout;
  const int offset = at.bytecode != 0
                         ? static_cast<int>(own(frame + at.instruction) - code - at.bytecode)
                         : 2 * own<int>(frame + at.instruction);
  const u64 file = own(code + at.file), name = own(code + at.name), lines = own(code + at.lines);
  // Code that is freed can be followed by other code at the same addresses. A string's hash, where
  // it has one, and the table's bytes tell the two apart.
  u64 key = mix(mix(code, offset), own<u32>(code + at.first_line));
  key = mix(mix(mix(mix(key, file), own(file + 24)), name), lines);
  const u64 size = own(lines + 16);
  constexpr u64 kCompared = 64;
  for (u64 index = 0; index + 8 <= std::min(size, kCompared); index += 8)
    key = mix(key, own(lines + 32 + index));
  return once(mix(key, size), [&] {
    const int line = line_of(code, offset);
    const Site site{0, 0, store_string(file), store_string(name),
                    line > 0 ? static_cast<u32>(line) : 0};
    return store(&site, sizeof site);
  });
}

void walk(u64 frame, Entry& entry) {
  const PythonLayout& at = *layout;
  for (; frame != 0 && entry.depth < Entry::kFrames; frame = own(frame + at.previous)) {
    if (at.owner != 0 && own<u8>(frame + at.owner) >= 3) continue;
    const u64 code = own(frame + at.code) & ~u64{3};
    if (code == 0 || own(code + 8) != code_type) return;
    entry.stack[entry.depth++] = site_of(frame, code);
  }
}

void note_launcher(u64 state) {
  for (const std::atomic<u64>& known : launchers) {
    if (known.load(std::memory_order_relaxed) == state) return;
  }
  launchers[next_launcher++ % launchers.size()] = state;
  Dl_info library{};
  if (gettid() == own_pid && dladdr(reinterpret_cast<void*>(state), &library) != 0)
    lasting_state = state;
}

bool waits_in_backward(u64 frame, u64 (*read)(u64)) {
  const PythonLayout& at = *layout;
  const u64 code = read(frame + at.code) & ~u64{3};
  if (code == 0 || code == backward_code) return code != 0;
  constexpr std::string_view kName = "_engine_run_backward";
  const auto name = foreign<std::array<char, kName.size() + 1>>(foreign(code + at.name) + at.ascii);
  if (name.back() != 0 || kName != name.data()) return false;
  backward_code = code;
  return true;
}

/// Autograd's thread has no frames. The one thread that waits for it has, and they stay meanwhile.
u64 waiting_frame() {
  u64 found = 0;
  for (const u64 state : launchers) {
    if (state == 0) continue;
    const bool lasts = state == lasting_state;
    const u64 frame = innermost_frame(state, lasts ? own<u64> : foreign<u64>);
    const auto read = lasts && frame == backward_frame ? own<u64> : foreign<u64>;
    if (frame == 0 || !waits_in_backward(frame, read)) continue;
    if (found != 0) return 0;
    found = frame;
    backward_frame.store(frame, std::memory_order_relaxed);
  }
  return found;
}

template <typename T>
bool look_up(T& result, const char* name) {
  result = reinterpret_cast<T>(real_dlsym(RTLD_DEFAULT, name));
  return result != T{};
}

}  // namespace

void find_python(Ring& ring) {
  own_pid = getpid();
  for (std::atomic<u64>& state : launchers) state = 0;
  lasting_state = 0;
  const char* (*get_version)() = nullptr;
  if (!look_up(get_version, "Py_GetVersion")) return;
  const std::string_view version = get_version();
  u32 minor = 0;
  if (version.starts_with("3.") && version.find("free-threading") == std::string_view::npos)
    std::from_chars(version.data() + 2, version.data() + version.size(), minor);
  if (look_up(this_thread, "PyGILState_GetThisThreadState") &&
      look_up(line_of, "PyCode_Addr2Line") && look_up(code_type, "PyCode_Type")) {
    for (const PythonLayout& known : settings()->pythons) {
      if (minor != 0 && known.minor == minor) layout = &known;
    }
  }
  if (layout == nullptr) ring.unknown_python = store_text(version);
}

bool record_python_stack(Entry& entry) {
  if (layout == nullptr) return false;
  const u64 state = this_thread();
  if (state != 0) walk(innermost_frame(state, own<u64>), entry);
  if (entry.depth != 0) {
    note_launcher(state);
  } else if (const u64 frame = waiting_frame()) {
    walk(frame, entry);
    entry.flags |= Entry::kBorrowedStack;
  }
  return entry.depth != 0;
}

}  // namespace cudaext::recorder
