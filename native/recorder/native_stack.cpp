// Native callers. Unwinding takes longer than a launch, so each stack is unwound once, and known
// again by the return addresses that are in it.

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include "recorder/recorder.h"

namespace cudaext::recorder {
namespace {

constexpr u32 kDepth = 24;
/// How many stacks can share one stack pointer.
constexpr u64 kWays = 256;

struct Stack {
  struct Frame {
    u64 address;
    u32 slot;  ///< Where that return address is, from the stack pointer.
    Offset site;
  };
  u64 depth;
  std::array<Frame, kDepth> frames;
};

/// The compiler's, which glibc loads for backtrace() too.
struct Unwinder {
  decltype(&_Unwind_Backtrace) trace;
  decltype(&_Unwind_GetIP) address;
  decltype(&_Unwind_GetCFA) stack_pointer;
};
Unwinder unwinder;
std::atomic<bool> tried = false;
std::atomic<bool> loaded = false;

bool load_unwinder() {
  if (tried.exchange(true)) return loaded;
  void* library = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto find = [&]<typename T>(T& function, const char* name) {
    function = reinterpret_cast<T>(real_dlsym(library, name));
    return function != nullptr;
  };
  return loaded = library != nullptr && find(unwinder.trace, "_Unwind_Backtrace") &&
                  find(unwinder.address, "_Unwind_GetIP") &&
                  find(unwinder.stack_pointer, "_Unwind_GetCFA");
}

/// 0 for an address in the recorder.
Offset site_at(u64 address) {
  Dl_info theirs{}, ours{};
  link_map* library = nullptr;
  dladdr(reinterpret_cast<void*>(&site_at), &ours);
  if (dladdr1(reinterpret_cast<void*>(address - 1), &theirs, reinterpret_cast<void**>(&library),
              RTLD_DL_LINKMAP) == 0) {
    const Site site{address};
    return store(&site, sizeof site);
  }
  if (theirs.dli_fbase == ours.dli_fbase) return 0;
  const auto file = [&] {
    return library->l_name[0] == 0 ? existing_ring()->program : store_text(library->l_name);
  };
  const Site site{address, address - library->l_addr, once(mix(1, library->l_addr), file)};
  return store(&site, sizeof site);
}

struct Walk {
  u64 base;
  Stack stack;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
  auto& [base, stack] = *static_cast<Walk*>(argument);
  const u64 address = unwinder.address(context);
  const u64 slot = unwinder.stack_pointer(context) - sizeof(u64);
  if (slot < base) return _URC_NO_REASON;
  // A signal's frame, or a change of stack.
  if (address == 0 || slot - base >= 1 << 23 || *reinterpret_cast<const u64*>(slot) != address)
    return _URC_END_OF_STACK;
  stack.frames[stack.depth++] = {address, static_cast<u32>(slot - base),
                                 once(mix(2, address), [&] { return site_at(address); })};
  return stack.depth < kDepth ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/// Each address that matches shows that the next one's slot is in the stack.
bool is_current(const Stack& stack, u64 base) {
  for (u64 index = 0; index < stack.depth; ++index) {
    const Stack::Frame& frame = stack.frames[index];
    if (*reinterpret_cast<const u64*>(base + frame.slot) != frame.address) return false;
  }
  return true;
}

void copy(const Stack& stack, Entry& entry) {
  for (u64 index = 0; index < stack.depth; ++index) {
    if (stack.frames[index].site != 0) entry.stack[entry.depth++] = stack.frames[index].site;
  }
}

}  // namespace

[[gnu::noinline]] void record_native_stack(Entry& entry) {
  const auto base = reinterpret_cast<u64>(__builtin_frame_address(0));
  std::atomic<Offset>* vacant = nullptr;
  for (u64 way = 0; way < kWays && vacant == nullptr; ++way) {
    std::atomic<Offset>* place = memo(mix(mix(3, base), way));
    if (place == nullptr) break;
    if (*place == 0) {
      vacant = place;
    } else if (is_current(stored<Stack>(*place), base)) {
      return copy(stored<Stack>(*place), entry);
    }
  }
  if (!load_unwinder()) return;
  Walk walk{base};
  unwinder.trace(add_frame, &walk);
  if (vacant != nullptr) *vacant = store(&walk.stack, sizeof walk.stack);
  copy(walk.stack, entry);
}

}  // namespace cudaext::recorder
