// The driver API's contexts, modules and memory. Handles are declared as the 64-bit integers that
// they are to the ABI, so that building needs no toolkit.

#include <cudadebugger.h>
#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>
#include <vector>

#include "driver/application.h"
#include "errors.h"

namespace fake {
namespace {

std::atomic<bool> initialized = false;
u64 device_count = 0;
u64 arena = 0;
/// A second mapping of device memory, since the host may not touch it at its own addresses.
char* backing = nullptr;
thread_local std::vector<u64> context_stack;

std::mutex primary_mutex;
std::array<u64, 64> primary_contexts;

/// The real driver's debugger connects to this name. Here it is only a sign of being ready.
void listen_for_debugger() {
  const std::string name = "nv_target_process_" + std::to_string(cudbgApiClientPid) + "_" +
                           std::to_string(cudbgSessionId);
  sockaddr_un address{AF_UNIX, {}};
  const size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  (void)bind(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), reinterpret_cast<sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + size);
}

u32 initialize() {
  if (cudbgIpcFlag != 0) listen_for_debugger();
  void* reserved =
      mmap(nullptr, 2 * kArenaSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return kOutOfMemory;
  const u64 padding = -reinterpret_cast<u64>(reserved) % kArenaSize;
  arena = reinterpret_cast<u64>(reserved) + padding;
  const u64 eager = environment("CUDA_MODULE_LOADING") == "EAGER" ? 1 : 0;
  int lifeline = -1;
  const auto answer = exchange(
      Role::kApplication, "hello",
      {arena, eager, cudbgIpcFlag != 0 ? cudbgApiClientPid : 0, cudbgSessionId}, {}, &lifeline);
  if (!answer || answer->result != kSuccess || answer->value == 0) return kNoDevice;
  device_count = std::min<u64>(answer->value, primary_contexts.size());
  const int file = open(answer->data.c_str(), O_RDWR | O_CLOEXEC);
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  backing = static_cast<char*>(mmap(nullptr, kArenaSize, kAccess, MAP_SHARED, file, 0));
  void* managed =
      mmap(static_cast<char*>(reserved) + padding + kManagedOffset, kArenaSize - kManagedOffset,
           kAccess, MAP_SHARED | MAP_FIXED, file, kManagedOffset);
  close(file);
  if (backing == MAP_FAILED || managed == MAP_FAILED) return kOutOfMemory;
  start_driver_thread();
  cudbgDebuggerInitialized = cudbgIpcFlag;
  initialized = true;
  while (ask("awaits_debugger", {}).value != 0) usleep(1000);
  return kSuccess;
}

u32 create_context(u64* context, int device) {
  const Answer answer = ask("createContext", {static_cast<u64>(device)});
  if (answer.result != kSuccess) return answer.result;
  *context = answer.value;
  cudbgAttachHandlerAvailable = 1;
  if (const std::string file{environment("FAKE_CUDA_LOCK")}; !file.empty()) {
    ask("lock", {1});
    std::ofstream(file).close();
    while (access(file.c_str(), F_OK) == 0) usleep(1000);
    ask("lock", {0});
  }
  return kSuccess;
}

u32 check_device(int device) {
  if (!initialized) return kNotInitialized;
  return static_cast<u64>(device) < device_count ? kSuccess : kInvalidDevice;
}

template <typename T>
u32 fetch(T* out, const Answer& answer) {
  if (answer.result == kSuccess) *out = static_cast<T>(answer.value);
  return answer.result;
}

/// The sm_90 cubin in a cubin, a fatbin or a fatbin's wrapper; empty if there is none.
std::string_view find_cubin(const char* image) {
  constexpr u32 kWrapper = 0x466243b1, kFatbin = 0xba55ed50;
  const auto field = []<typename T>(const char* at, T& value) {
    std::memcpy(&value, at, sizeof value);
  };
  u32 magic = 0;
  field(image, magic);
  if (magic == kWrapper) {
    field(image + 8, image);
    return find_cubin(image);
  }
  if (std::memcmp(image, ELFMAG, SELFMAG) == 0) {
    Elf64_Ehdr elf;
    field(image, elf);
    return {image, std::max(elf.e_shoff + elf.e_shnum * sizeof(Elf64_Shdr),
                            elf.e_phoff + elf.e_phnum * sizeof(Elf64_Phdr))};
  }
  if (magic != kFatbin) return {};
  struct Entry {
    u32 kind, header_size;
    u64 size;
    std::array<u32, 3> unused;
    u32 architecture;
  } entry{};
  u64 size = 0;
  field(image + 8, size);
  for (const char* at = image + 16; at < image + 16 + size; at += entry.header_size + entry.size) {
    field(at, entry);
    const std::string_view payload(at + entry.header_size, entry.size);
    if (entry.architecture == 90 && payload.starts_with(ELFMAG)) return payload;
  }
  return {};
}

u32 load_module(u64* module, const char* image) {
  const std::string_view cubin = find_cubin(image);
  if (!cubin.empty()) return fetch(module, ask("loadModule", {current_context()}, cubin));
  (void)fputs("fake libcuda: no uncompressed sm_90 cubin; use nvcc -arch=sm_90 --no-compress\n",
              stderr);
  return kInvalidImage;
}

/// Where this process can reach a host or device address; null if it is unmapped on the device.
char* reach(u64 address, u64 size) {
  if (address - arena >= kArenaSize) return reinterpret_cast<char*>(address);
  return ask("checkRange", {address, size}).result == kSuccess ? backing + (address - arena)
                                                               : nullptr;
}

u32 copy(u64 to, u64 from, u64 size, u64 stream) {
  return submit(stream, [=]() -> u32 {
    if (const u32 result = synchronize(stream); result != kSuccess || size == 0) return result;
    char* target = reach(to, size);
    const char* source = reach(from, size);
    if (target == nullptr || source == nullptr) return kInvalidValue;
    std::memmove(target, source, size);
    return kSuccess;
  });
}

template <typename T>
u32 fill(u64 to, T value, u64 count, u64 stream) {
  return submit(stream, [=]() -> u32 {
    if (const u32 result = synchronize(stream); result != kSuccess || count == 0) return result;
    char* target = to - arena < kArenaSize ? reach(to, count * sizeof value) : nullptr;
    if (target == nullptr) return kInvalidValue;
    std::fill_n(reinterpret_cast<T*>(target), count, value);
    return kSuccess;
  });
}

/// It has no dump of its own to write, so it copies one.
[[noreturn]] void dump_and_abort() {
  std::string path(environment("CUDA_COREDUMP_FILE"));
  if (path.ends_with("%p")) path.replace(path.size() - 2, 2, std::to_string(getpid()));
  std::ofstream(path) << std::ifstream(std::string(environment("FAKE_CUDA_DUMP"))).rdbuf();
  usleep(200'000);
  abort();
}

void dump_late() {
  prctl(PR_SET_NAME, "cuda-EvtHandlr");
  poll(nullptr, 0, 70);
  usleep(std::stoi(std::string(environment("FAKE_CUDA_DUMP_LATE"))) * 1000);
  dump_and_abort();
}

u32 destroy_context(u64 context) {
  ask("wait", {context});
  std::erase(context_stack, context);
  return ask("destroyContext", {context}).result;
}

}  // namespace

Answer ask(std::string_view name, const Arguments& arguments, std::string_view data) {
  if (!initialized) return {kNotInitialized};
  return exchange(Role::kApplication, name, arguments, data).value_or(Answer{kUnknown});
}

u64 current_context() { return context_stack.empty() ? 0 : context_stack.back(); }
bool is_initialized() { return initialized; }

u32 synchronize(u64 stream) {
  const Answer answer = ask("wait", {current_context(), stream});
  (void)fputs(answer.data.c_str(), stderr);
  if (answer.result >= 700 && environment("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") == "1" &&
      !environment("FAKE_CUDA_DUMP").empty()) {
    if (environment("FAKE_CUDA_DUMP_LATE").empty()) dump_and_abort();
    static const bool started = (std::thread(dump_late).detach(), true);
    return started ? u32{kSuccess} : answer.result;
  }
  return answer.result;
}

extern "C" {

u32 cuInit(u32 /*flags*/) {
  static const u32 result = initialize();
  return report(result, "cuInit");
}

u32 cuDriverGetVersion(int* version) {
  *version = 13000;
  return kSuccess;
}

u32 cuGetErrorName(u32 code, const char** name) {
  *name = error_text(code).driver_name;
  return kSuccess;
}

u32 cuGetErrorString(u32 code, const char** description) {
  *description = error_text(code).description;
  return kSuccess;
}

u32 cuDeviceGetCount(int* count) {
  *count = static_cast<int>(device_count);
  return report(check_device(0), "cuDeviceGetCount");
}

u32 cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return report(check_device(ordinal), "cuDeviceGet");
}

u32 cuDeviceGetAttribute(int* value, int attribute, int device) {
  // Threads a block, block and grid limits, shared memory a block, warp size, SMs, threads an SM,
  // and the compute capability.
  static const std::map<int, int> values = {
      {1, 1024},     {2, 1024}, {3, 1024}, {4, 64},    {5, INT32_MAX}, {6, 65535}, {7, 65535},
      {8, 48 << 10}, {10, 32},  {16, 8},   {39, 2048}, {75, 9},        {76, 0}};
  if (!values.contains(attribute)) return report(kInvalidValue, "cuDeviceGetAttribute");
  *value = values.at(attribute);
  return report(check_device(device), "cuDeviceGetAttribute");
}

u32 cuDevicePrimaryCtxRetain(u64* context, int device) {
  const std::lock_guard lock(primary_mutex);
  u32 result = check_device(device);
  if (result == kSuccess && primary_contexts[device] == 0) {
    result = create_context(&primary_contexts[device], device);
  }
  if (result == kSuccess) *context = primary_contexts[device];
  return report(result, "cuDevicePrimaryCtxRetain");
}

u32 cuDevicePrimaryCtxRelease_v2(int device) {
  return report(check_device(device), "cuDevicePrimaryCtxRelease");
}

u32 cuDevicePrimaryCtxReset_v2(int device) {
  const std::lock_guard lock(primary_mutex);
  u32 result = check_device(device);
  if (result == kSuccess && primary_contexts[device] != 0) {
    result = destroy_context(primary_contexts[device]);
    primary_contexts[device] = 0;
  }
  return report(result, "cuDevicePrimaryCtxReset");
}

u32 cuCtxCreate_v4(u64* context, void* /*parameters*/, u32 /*flags*/, int device) {
  const u32 result = create_context(context, device);
  if (result == kSuccess) context_stack.push_back(*context);
  return report(result, "cuCtxCreate");
}

u32 cuCtxCreate_v2(u64* context, u32 flags, int device) {
  return cuCtxCreate_v4(context, nullptr, flags, device);
}
u32 cuCtxDestroy_v2(u64 context) { return report(destroy_context(context), "cuCtxDestroy"); }

u32 cuCtxPushCurrent_v2(u64 context) {
  context_stack.push_back(context);
  return kSuccess;
}

u32 cuCtxPopCurrent_v2(u64* context) {
  if (context_stack.empty()) return report(kInvalidContext, "cuCtxPopCurrent");
  if (context != nullptr) *context = context_stack.back();
  context_stack.pop_back();
  return kSuccess;
}

u32 cuCtxSetCurrent(u64 context) {
  if (!context_stack.empty()) context_stack.pop_back();
  if (context != 0) context_stack.push_back(context);
  return kSuccess;
}

u32 cuCtxGetCurrent(u64* context) {
  *context = current_context();
  return kSuccess;
}

u32 cuCtxGetDevice(int* device) {
  return report(fetch(device, ask("getDevice", {current_context()})), "cuCtxGetDevice");
}
u32 cuCtxSynchronize() { return report(synchronize(), "cuCtxSynchronize"); }

u32 cuModuleLoadData(u64* module, const char* image) {
  return report(load_module(module, image), "cuModuleLoadData");
}

u32 cuModuleLoad(u64* module, const char* path) {
  const std::ifstream file(path);
  if (!file) return report(kFileNotFound, "cuModuleLoad");
  std::string image = (std::ostringstream() << file.rdbuf()).str();
  image.resize(std::max(image.size(), sizeof(Elf64_Ehdr)));
  return report(load_module(module, image.data()), "cuModuleLoad");
}

u32 cuModuleUnload(u64 module) {
  synchronize();
  return report(ask("unloadModule", {module}).result, "cuModuleUnload");
}

u32 cuModuleGetGlobal_v2(u64* address, u64* size, u64 module, const char* name) {
  const Answer answer = ask("getGlobal", {module}, name);
  if (address != nullptr) *address = answer.value;
  if (size != nullptr) *size = value_at<u64>(answer.data);
  return report(answer.result, "cuModuleGetGlobal");
}

u32 cuMemAlloc_v2(u64* address, u64 size) {
  return report(fetch(address, ask("allocate", {current_context(), size, 0})), "cuMemAlloc");
}

u32 cuMemAllocManaged(u64* address, u64 size, u32 /*flags*/) {
  return report(fetch(address, ask("allocate", {current_context(), size, 1})), "cuMemAllocManaged");
}

u32 cuMemFree_v2(u64 address) {
  const u32 result = synchronize();
  return report(result != kSuccess || address == 0 ? result : ask("free", {address}).result,
                "cuMemFree");
}

u32 cuMemcpy(u64 to, u64 from, u64 size) { return report(copy(to, from, size, 0), "cuMemcpy"); }
u32 cuMemcpyHtoD_v2(u64 to, u64 from, u64 size) {
  return report(copy(to, from, size, 0), "cuMemcpyHtoD");
}
u32 cuMemcpyDtoH_v2(u64 to, u64 from, u64 size) {
  return report(copy(to, from, size, 0), "cuMemcpyDtoH");
}
u32 cuMemcpyDtoD_v2(u64 to, u64 from, u64 size) {
  return report(copy(to, from, size, 0), "cuMemcpyDtoD");
}
u32 cuMemcpyAsync(u64 to, u64 from, u64 size, u64 stream) {
  return report(copy(to, from, size, stream), "cuMemcpyAsync");
}
u32 cuMemsetD8_v2(u64 to, u8 value, u64 count) {
  return report(fill(to, value, count, 0), "cuMemsetD8");
}
u32 cuMemsetD32_v2(u64 to, u32 value, u64 count) {
  return report(fill(to, value, count, 0), "cuMemsetD32");
}
u32 cuMemsetD8Async(u64 to, u8 value, u64 count, u64 stream) {
  return report(fill(to, value, count, stream), "cuMemsetD8Async");
}

}  // extern "C"
}  // namespace fake
