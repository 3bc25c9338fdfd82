// The three ways by which a program reaches the driver: linking, dlsym and cuGetProcAddress.

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "recorder/recorder.h"

// Each call, and the suffixes with which the driver exports it.
// clang-format off
#define WRAPPED(CALL, ALSO)                                                                       \
  CALL(cuGetProcAddress, kLookUp) ALSO(cuGetProcAddress, _v2)                                     \
  CALL(cuLaunchKernel, kLaunch) ALSO(cuLaunchKernel, _ptsz)                                       \
  CALL(cuLaunchKernelEx, kLaunchConfigured) ALSO(cuLaunchKernelEx, _ptsz)                         \
  CALL(cuLaunchCooperativeKernel, kLaunchCooperative) ALSO(cuLaunchCooperativeKernel, _ptsz)      \
  CALL(cuGraphLaunch, kReplay) ALSO(cuGraphLaunch, _ptsz)                                         \
  CALL(cuStreamBeginCapture, kBeginCapture) ALSO(cuStreamBeginCapture, _v2)                       \
  ALSO(cuStreamBeginCapture, _v2_ptsz)                                                            \
  CALL(cuStreamBeginCaptureToGraph, kBeginCapture) ALSO(cuStreamBeginCaptureToGraph, _ptsz)       \
  CALL(cuStreamEndCapture, kEndCapture) ALSO(cuStreamEndCapture, _ptsz)                           \
  CALL(cuStreamDestroy, kDropStream) ALSO(cuStreamDestroy, _v2)                                   \
  CALL(cuDevicePrimaryCtxRelease, kDropStream) ALSO(cuDevicePrimaryCtxRelease, _v2)               \
  CALL(cuStreamSynchronize, kWaitForStream) ALSO(cuStreamSynchronize, _ptsz)                      \
  CALL(cuCtxSynchronize, kWaitForContext)                                                         \
  CALL(cuStreamQuery, kQuery) ALSO(cuStreamQuery, _ptsz)                                          \
  CALL(cuEventQuery, kQuery)                                                                      \
  CALL(cuEventSynchronize, kMayBlock)                                                             \
  CALL(cuMemcpy, kMayBlock) ALSO(cuMemcpy, _ptds)                                                 \
  CALL(cuMemcpyAsync, kMayBlock) ALSO(cuMemcpyAsync, _ptsz)                                       \
  CALL(cuMemcpyDtoH, kMayBlock) ALSO(cuMemcpyDtoH, _v2) ALSO(cuMemcpyDtoH, _v2_ptds)              \
  CALL(cuMemcpyHtoD, kMayBlock) ALSO(cuMemcpyHtoD, _v2) ALSO(cuMemcpyHtoD, _v2_ptds)              \
  CALL(cuMemcpyDtoHAsync, kMayBlock) ALSO(cuMemcpyDtoHAsync, _v2) ALSO(cuMemcpyDtoHAsync, _v2_ptsz) \
  CALL(cuMemcpyHtoDAsync, kMayBlock) ALSO(cuMemcpyHtoDAsync, _v2) ALSO(cuMemcpyHtoDAsync, _v2_ptsz) \
  CALL(cuMemFree, kMayBlock) ALSO(cuMemFree, _v2)                                                 \
  CALL(cuLaunchHostFunc, kCallBack) ALSO(cuLaunchHostFunc, _ptsz)                                 \
  CALL(cuStreamAddCallback, kCallBack) ALSO(cuStreamAddCallback, _ptsz)                           \
  CALL(cuGraphAddHostNode, kCallBack)                                                             \
  CALL(cuModuleUnload, kUnload) CALL(cuLibraryUnload, kUnload)                                    \
  CALL(cuCtxDestroy, kTearDown) ALSO(cuCtxDestroy, _v2)                                           \
  CALL(cuDevicePrimaryCtxReset, kTearDown) ALSO(cuDevicePrimaryCtxReset, _v2)
// clang-format on

namespace cudaext::recorder {
namespace {

struct Known {
  std::string_view name;
  Role role;
};
#define ROW(name, role) {#name, Role::role},
#define NOTHING(name, suffix)
constexpr auto kKnown = std::to_array<Known>({WRAPPED(ROW, NOTHING)});

const Known* find_known(std::string_view name) {
  name.remove_suffix(name.size() - std::min(name.size(), name.find('_')));
  const auto* found = std::ranges::find(kKnown, name, &Known::name);
  return found == kKnown.end() ? nullptr : found;
}

constexpr size_t kSlots = 256;
std::array<Wrapped, kSlots> slots;
std::array<std::atomic<void*>, kSlots> taken;

template <size_t kSlot>
int trampoline(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h, u64 i, u64 j, u64 k) {
  return call(slots[kSlot], {a, b, c, d, e, f, g, h, i, j, k});
}
constexpr auto kTrampolines = []<size_t... kEach>(std::index_sequence<kEach...>) {
  return std::array<Function, kSlots>{trampoline<kEach>...};
}
(std::make_index_sequence<kSlots>());

bool is_ours(void* function) {
  Dl_info theirs{}, ours{};
  return dladdr(function, &theirs) != 0 && dladdr(reinterpret_cast<void*>(&is_ours), &ours) != 0 &&
         theirs.dli_fbase == ours.dli_fbase;
}

void* next_function(const char* name) {
  void* next = real_dlsym(RTLD_NEXT, name);
  return next != nullptr ? next : driver_function(name);
}

void* wrapping_dlsym(void* handle, const char* name) {
  void* found = real_dlsym(handle, name);
  // Our own export must not make a program think that it has a driver.
  if (found != nullptr && is_ours(found)) found = next_function(name);
  return wrap(name, found, false);
}

void* libc_dlsym() {
  static std::atomic<void*> function = nullptr;
  if (function == nullptr) function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return function;
}

int call_export(std::atomic<Function>& function, const char* name, const Arguments& a) {
  constexpr int kNotFound = 500;
  if (function == nullptr)
    function = reinterpret_cast<Function>(wrap(name, next_function(name), false));
  if (function == nullptr) return kNotFound;
  return function.load()(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

}  // namespace

void* real_dlsym(void* handle, const char* name) {
  // Not a tail call: RTLD_NEXT means the next after the caller.
  void* volatile found = reinterpret_cast<decltype(&real_dlsym)>(libc_dlsym())(handle, name);
  return found;
}

void* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver != nullptr ? real_dlsym(driver, name) : nullptr;
}

void* wrap(std::string_view name, void* real, bool per_thread) {
  // Another interposer's cuGetProcAddress can have come by way of dlsym.
  const auto* again = std::ranges::find(kTrampolines, reinterpret_cast<Function>(real));
  if (again != kTrampolines.end())
    real = reinterpret_cast<void*>(slots[again - kTrampolines.begin()].real);
  const Known* known = find_known(name);
  if (known == nullptr || real == nullptr || settings() == nullptr || is_ours(real)) return real;
  Role role = known->role;
  // This one takes a context, which need not be the thread's.
  if (role == Role::kWaitForContext && real != driver_function("cuCtxSynchronize"))
    role = Role::kMayBlock;
  const Wrapped wanted{reinterpret_cast<Function>(real), role,
                       per_thread || name.find("_pt") != std::string_view::npos};
  for (size_t index = 0; index < kSlots; ++index) {
    void* seen = nullptr;
    if (taken[index].compare_exchange_strong(seen, &slots)) {
      slots[index] = wanted;
      seen = taken[index] = real;
    }
    if (seen == real && slots[index].role == role && slots[index].per_thread == wanted.per_thread)
      return reinterpret_cast<void*>(kTrampolines[index]);
  }
  return real;
}

extern "C" {

[[gnu::used]] void* cudaext_choose_dlsym(void* handle, const char* name) {
  const bool wanted = name != nullptr && handle != RTLD_NEXT && strncmp(name, "cu", 2) == 0 &&
                      find_known(name) != nullptr;
  return wanted ? reinterpret_cast<void*>(&wrapping_dlsym) : libc_dlsym();
}

// dlsym looks at who has called it, so every other look-up reaches it by a jump.
asm(R"(
  .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  push %rdi
  push %rsi
  push %rax
  .cfi_adjust_cfa_offset 24
  call cudaext_choose_dlsym
  pop %rsi
  pop %rsi
  pop %rdi
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
)");

#define EXPORT(name, suffix)                                                                       \
  [[gnu::visibility("default")]] int name##suffix(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, \
                                                  u64 h, u64 i, u64 j, u64 k) {                    \
    static std::atomic<Function> function = nullptr;                                               \
    return call_export(function, #name #suffix, {a, b, c, d, e, f, g, h, i, j, k});                \
  }
#define EXPORT_PLAIN(name, role) EXPORT(name, )
WRAPPED(EXPORT_PLAIN, EXPORT)

}  // extern "C"

}  // namespace cudaext::recorder
