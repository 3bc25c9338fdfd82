// The debugger API, in the debugger's process: each entry is a request of the same name.

#include <cudadebugger.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdio>
#include <random>
#include <thread>

#include "driver/client.h"

namespace fake {
namespace {

constexpr u32 kRevision = 163;
constexpr u64 kNoDeviceArgument = ~u64{0};

std::atomic<CUDBGNotifyNewEventCallback41> callback = nullptr;
thread_local bool in_callback = false;
int lifeline = -1;

std::optional<u32> setting(const char* name) {
  const std::string value(environment(name));
  if (value.empty()) return {};
  return strtoul(value.c_str(), nullptr, 0);
}

std::pair<u32, u32> version() {
  const std::string text(environment("FAKE_CUDA_VERSION"));
  if (text.empty()) return {13, 0};
  return {std::stoul(text), std::stoul(text.substr(text.find('.') + 1))};
}

/// Counts calls for a variable of the form ENTRY:N or ENTRY:N+, where ENTRY may be *.
class Trigger {
 public:
  explicit Trigger(const char* variable) : variable_(variable) {}

  bool fires(std::string_view entry) {
    const std::string rule(environment(variable_));
    const size_t colon = rule.find(':');
    const std::string wanted = rule.substr(0, colon);
    if (wanted != entry && wanted != "*") return false;
    const u64 first = colon == std::string::npos ? 1 : strtoul(&rule[colon + 1], nullptr, 10);
    const u64 call = ++calls_;
    return call == first || (call > first && rule.ends_with('+'));
  }

 private:
  const char* variable_;
  std::atomic<u64> calls_ = 0;
};

/// FAKE_CUDA_FLAKY=SEED fails one in eight reads of memory and of registers.
bool is_flaky(std::string_view entry) {
  static const std::optional<u32> seed = setting("FAKE_CUDA_FLAKY");
  static std::mt19937 random(seed.value_or(0));
  const bool reads = entry.starts_with("read") &&
                     (entry.ends_with("Memory") || entry.find("Register") != std::string::npos ||
                      entry.ends_with("Predicates"));
  return seed && reads && random() % 8 == 0;
}

/// Whether the variable is unset, or else names a file that is there, which is removed.
bool is_cued(const char* variable) {
  const std::string flag(environment(variable));
  return flag.empty() || unlink(flag.c_str()) == 0;
}

/// What happens to a call before the daemon hears of it.
CUDBGResult admit(std::string_view entry) {
  static Trigger failure("FAKE_CUDA_FAIL");
  static Trigger stall("FAKE_CUDA_STALL");
  if (in_callback) return CUDBG_ERROR_RECURSIVE_API_CALL;
  if (stall.fires(entry)) {
    while (true) pause();
  }
  if (const std::string slow(environment("FAKE_CUDA_SLOW"));
      slow.starts_with(std::string(entry) + ":") && is_cued("FAKE_CUDA_SLOW_IF"))
    usleep(1000 * std::stoul(slow.substr(slow.find(':') + 1)));
  const bool fails = failure.fires(entry) && is_cued("FAKE_CUDA_FAIL_IF");
  if (!fails && !is_flaky(entry)) return CUDBG_SUCCESS;
  (void)fprintf(stderr, "fake driver: failing %s\n", std::string(entry).c_str());
  return CUDBG_ERROR_INTERNAL;
}

CUDBGResult result_of(const std::optional<Answer>& answer) {
  return answer ? static_cast<CUDBGResult>(answer->result) : CUDBG_ERROR_COMMUNICATION_FAILURE;
}

/// Copies up to `size` bytes of the reply's data to `out`, and its value to `value`.
template <typename Value = u64>
CUDBGResult get(const char* entry, const Arguments& arguments, void* out = nullptr, u64 size = 0,
                Value* value = nullptr) {
  if (const CUDBGResult result = admit(entry); result != CUDBG_SUCCESS) return result;
  const auto answer = exchange(Role::kDebugger, entry, arguments);
  if (result_of(answer) != CUDBG_SUCCESS) return result_of(answer);
  answer->data.copy(static_cast<char*>(out), size);
  if (value != nullptr) *value = answer->value;
  return CUDBG_SUCCESS;
}

template <typename T>
CUDBGResult query(const char* entry, const Arguments& arguments, T* out) {
  return get(entry, arguments, out, sizeof *out);
}

CUDBGResult put(const char* entry, const Arguments& arguments, const void* data, u64 size) {
  if (const CUDBGResult result = admit(entry); result != CUDBG_SUCCESS) return result;
  return result_of(
      exchange(Role::kDebugger, entry, arguments, {static_cast<const char*>(data), size}));
}

void forward_events(int socket) {
  in_callback = true;
  for (char signal = 0; receive(socket, &signal, 1);) {
    CUDBGEventCallbackData41 data{};
    if (const auto notify = callback.load()) notify(&data);
  }
  close(socket);
}

void disconnect() {
  callback = nullptr;
  if (lifeline < 0) return;
  shutdown(lifeline, SHUT_RDWR);
  close(lifeline);
  lifeline = -1;
}

CUDBGResult initialize() {
  if (const CUDBGResult result = admit("initialize"); result != CUDBG_SUCCESS) return result;
  const auto withheld = setting("FAKE_CUDA_WITHHELD");
  const auto result = static_cast<CUDBGResult>(
      setting("FAKE_CUDA_INIT_RESULT")
          .value_or(withheld ? CUDBG_ERROR_SOME_DEVICES_WATCHDOGGED : CUDBG_SUCCESS));
  if (result != CUDBG_SUCCESS && result != CUDBG_ERROR_SOME_DEVICES_WATCHDOGGED) return result;
  disconnect();
  const auto answer =
      exchange(Role::kDebugger, "initialize",
               {cudbgSessionId, withheld ? 1U : 0U, withheld.value_or(0)}, {}, &lifeline);
  if (lifeline < 0) return answer ? result_of(answer) : CUDBG_ERROR_NO_DEVICE_AVAILABLE;
  // Like the real driver's, this thread inherits the caller's signal mask.
  std::thread(forward_events, fcntl(lifeline, F_DUPFD_CLOEXEC, 0)).detach();
  return result;
}

CUDBGResult finalize() {
  const CUDBGResult result = get("finalize", {});
  disconnect();
  return result;
}

void add_control(CUDBGAPI_st& api) {
  api.initialize = initialize;
  api.finalize = finalize;
  api.setNotifyNewEventCallback41 = [](CUDBGNotifyNewEventCallback41 function) {
    const CUDBGResult result = admit("setNotifyNewEventCallback41");
    if (result == CUDBG_SUCCESS) callback = function;
    return result;
  };
  api.getNextEvent = [](CUDBGEventQueueType queue, CUDBGEvent* event) {
    return query("getNextEvent", {queue}, event);
  };
  api.acknowledgeSyncEvents = [] { return get("acknowledgeSyncEvents", {}); };
  api.setKernelLaunchNotificationMode = [](CUDBGKernelLaunchNotifyMode mode) {
    return get("setKernelLaunchNotificationMode", {mode});
  };
  api.initializeAttachStub = [] { return get("initializeAttachStub", {}); };
  api.clearAttachState = [] { return get("clearAttachState", {}); };
  api.requestCleanupOnDetach = [](u32 flags) { return get("requestCleanupOnDetach", {flags}); };
  api.suspendDevice = [](u32 dev) { return get("suspendDevice", {dev}); };
  api.resumeDevice = [](u32 dev) { return get("resumeDevice", {dev}); };
  api.setBreakpoint = [](u32 dev, u64 at) { return get("setBreakpoint", {dev, at}); };
  api.unsetBreakpoint = [](u32 dev, u64 at) { return get("unsetBreakpoint", {dev, at}); };
  api.singleStepWarp = [](u32 dev, u32 sm, u32 wp, u32 hint, u32 steps, u32 flags, u64* moved) {
    return query("singleStepWarp", {dev, sm, wp, hint, steps, flags}, moved);
  };
  api.resumeWarpsUntilPC = [](u32 dev, u32 sm, u64 warps, u64 at) {
    return get("resumeWarpsUntilPC", {dev, sm, warps, at});
  };
}

void add_descriptions(CUDBGAPI_st& api) {
  api.getSupportedDebuggerCapabilities = [](CUDBGCapabilityFlags* out) {
    *out = static_cast<CUDBGCapabilityFlags>(0xf);
    return admit("getSupportedDebuggerCapabilities");
  };
  api.getNumDevices = [](u32* out) { return query("getNumDevices", {}, out); };
  api.getNumSMs = [](u32 dev, u32* out) { return query("getNumSMs", {dev}, out); };
  api.getNumWarps = [](u32 dev, u32* out) { return query("getNumWarps", {dev}, out); };
  api.getNumUniformRegisters = [](u32 dev, u32* out) {
    return query("getNumUniformRegisters", {dev}, out);
  };
  api.getDeviceName = [](u32 dev, char* out, u32 size) {
    return get("getDeviceName", {dev}, out, size);
  };
  api.getSmType = [](u32 dev, char* out, u32 size) { return get("getSmType", {dev}, out, size); };
  api.getElfImageByHandle = [](u32 dev, u64 handle, CUDBGElfImageType type, void* out, u64 size) {
    return get("getElfImageByHandle", {dev, handle, type}, out, size);
  };
  api.getLoadedFunctionInfo = [](u32 dev, u64 handle, CUDBGLoadedFunctionInfo* out, u32 from,
                                 u32 count) {
    return get("getLoadedFunctionInfo", {dev, handle, from, count}, out, count * sizeof *out);
  };
  api.getGridInfo = [](u32 dev, u64 grid, CUDBGGridInfo* out) {
    return query("getGridInfo", {dev, grid}, out);
  };
  api.getConstBankAddress = [](u32 dev, u64 grid, u32 bank, u64* address, u32* size) {
    return get("getConstBankAddress", {dev, grid, bank}, address, sizeof *address, size);
  };
  api.readCPUCallStack = [](u32 dev, u64 grid, u64* out, u32 room, u32* count) {
    return get("readCPUCallStack", {dev, grid}, out, room * sizeof *out, count);
  };
}

void add_state(CUDBGAPI_st& api) {
  api.getDeviceInfoSizes = [](u32 dev, CUDBGDeviceInfoSizes* out) {
    return query("getDeviceInfoSizes", {dev}, out);
  };
  api.getDeviceInfo = [](u32 dev, CUDBGDeviceInfoQueryType_t, void* out, u32 size, u32* used) {
    return get("getDeviceInfo", {dev, size}, out, size, used);
  };
  api.readValidWarps = [](u32 dev, u32 sm, u64* out) {
    return query("readValidWarps", {dev, sm}, out);
  };
  api.readBrokenWarps = [](u32 dev, u32 sm, u64* out) {
    return query("readBrokenWarps", {dev, sm}, out);
  };
  api.readWarpState = [](u32 dev, u32 sm, u32 wp, CUDBGWarpState* out) {
    return query("readWarpState", {dev, sm, wp}, out);
  };
  api.readWarpResources = [](u32 dev, u32 sm, u32 wp, CUDBGWarpResources* out) {
    return query("readWarpResources", {dev, sm, wp}, out);
  };
  api.readDeviceExceptionState = [](u32 dev, u64* out, u32 words) {
    return get("readDeviceExceptionState", {dev}, out, words * sizeof *out);
  };
  api.readSmException = [](u32 dev, u32 sm, CUDBGException_t* code, u64* pc, bool* has_pc) {
    const CUDBGResult result = get("readSmException", {dev, sm}, code, sizeof *code, pc);
    if (result == CUDBG_SUCCESS) *has_pc = *pc != 0;
    return result;
  };
  api.readCallDepth = [](u32 dev, u32 sm, u32 wp, u32 ln, u32* depth) {
    return get("readCallDepth", {dev, sm, wp, ln}, nullptr, 0, depth);
  };
  api.readAllVirtualReturnAddresses = [](u32 dev, u32 sm, u32 wp, u32 ln, u64* out, u32 room,
                                         u32* depth, u32* hidden) {
    *hidden = 0;
    const CUDBGResult result =
        get("readAllVirtualReturnAddresses", {dev, sm, wp, ln}, out, room * sizeof *out, depth);
    if (const auto level = setting("FAKE_CUDA_MISREAD"); level && *level < room) out[*level] += 16;
    return result;
  };
}

void add_registers(CUDBGAPI_st& api) {
  api.readRegister = [](u32 dev, u32 sm, u32 wp, u32 ln, u32 number, u32* out) {
    return query("readRegister", {dev, sm, wp, ln, number}, out);
  };
  api.writeRegister = [](u32 dev, u32 sm, u32 wp, u32 ln, u32 number, u32 value) {
    return put("writeRegister", {dev, sm, wp, ln, number}, &value, sizeof value);
  };
  api.readUniformRegisterRange = [](u32 dev, u32 sm, u32 wp, u32 first, u32 count, u32* out) {
    return get("readUniformRegisterRange", {dev, sm, wp, 0, first, count}, out,
               count * sizeof *out);
  };
  api.writeUniformRegister = [](u32 dev, u32 sm, u32 wp, u32 number, u32 value) {
    return put("writeUniformRegister", {dev, sm, wp, 0, number, 1}, &value, sizeof value);
  };
  api.readPredicates = [](u32 dev, u32 sm, u32 wp, u32 ln, u32 count, u32* out) {
    return get("readPredicates", {dev, sm, wp, ln, 0, count}, out, count * sizeof *out);
  };
  api.writePredicates = [](u32 dev, u32 sm, u32 wp, u32 ln, u32 count, const u32* in) {
    return put("writePredicates", {dev, sm, wp, ln, 0, count}, in, count * sizeof *in);
  };
  api.readUniformPredicates = [](u32 dev, u32 sm, u32 wp, u32 count, u32* out) {
    return get("readUniformPredicates", {dev, sm, wp, 0, 0, count}, out, count * sizeof *out);
  };
  api.writeUniformPredicates = [](u32 dev, u32 sm, u32 wp, u32 count, const u32* in) {
    return put("writeUniformPredicates", {dev, sm, wp, 0, 0, count}, in, count * sizeof *in);
  };
}

void add_memory(CUDBGAPI_st& api) {
  api.readCodeMemory = [](u32 dev, u64 at, void* out, u32 size) {
    return get("readCodeMemory", {dev, 0, 0, 0, at, size}, out, size);
  };
  api.readGlobalMemory = [](u64 at, void* out, u32 size) {
    return get("readGlobalMemory", {kNoDeviceArgument, 0, 0, 0, at, size}, out, size);
  };
  api.writeGlobalMemory = [](u64 at, const void* in, u32 size) {
    return put("writeGlobalMemory", {kNoDeviceArgument, 0, 0, 0, at, size}, in, size);
  };
  api.readPinnedMemory = [](u64 at, void* out, u32 size) {
    return get("readPinnedMemory", {kNoDeviceArgument, 0, 0, 0, at, size}, out, size);
  };
  api.writePinnedMemory = [](u64 at, const void* in, u32 size) {
    return put("writePinnedMemory", {kNoDeviceArgument, 0, 0, 0, at, size}, in, size);
  };
  api.readParamMemory = [](u32 dev, u32 sm, u32 wp, u64 at, void* out, u32 size) {
    return get("readParamMemory", {dev, sm, wp, 0, at, size}, out, size);
  };
  api.writeParamMemory = [](u32 dev, u32 sm, u32 wp, u64 at, const void* in, u32 size) {
    return put("writeParamMemory", {dev, sm, wp, 0, at, size}, in, size);
  };
  api.readSharedMemory = [](u32 dev, u32 sm, u32 wp, u64 at, void* out, u32 size) {
    return get("readSharedMemory", {dev, sm, wp, 0, at, size}, out, size);
  };
  api.writeSharedMemory = [](u32 dev, u32 sm, u32 wp, u64 at, const void* in, u32 size) {
    return put("writeSharedMemory", {dev, sm, wp, 0, at, size}, in, size);
  };
  api.readLocalMemory = [](u32 dev, u32 sm, u32 wp, u32 ln, u64 at, void* out, u32 size) {
    return get("readLocalMemory", {dev, sm, wp, ln, at, size}, out, size);
  };
  api.writeLocalMemory = [](u32 dev, u32 sm, u32 wp, u32 ln, u64 at, const void* in, u32 size) {
    return put("writeLocalMemory", {dev, sm, wp, ln, at, size}, in, size);
  };
  api.readGenericMemory = [](u32 dev, u32 sm, u32 wp, u32 ln, u64 at, void* out, u32 size) {
    return get("readGenericMemory", {dev, sm, wp, ln, at, size}, out, size);
  };
  api.writeGenericMemory = [](u32 dev, u32 sm, u32 wp, u32 ln, u64 at, const void* in, u32 size) {
    return put("writeGenericMemory", {dev, sm, wp, ln, at, size}, in, size);
  };
}

/// What drivers before 580 have in place of later calls.
void add_older_forms(CUDBGAPI_st& api) {
  api.readWarpState120 = [](u32 dev, u32 sm, u32 wp, CUDBGWarpState120* out) {
    return query("readWarpState", {dev, sm, wp}, out);
  };
  api.readWarpState127 = [](u32 dev, u32 sm, u32 wp, CUDBGWarpState127* out) {
    return query("readWarpState", {dev, sm, wp}, out);
  };
  api.getGridInfo120 = [](u32 dev, u64 grid, CUDBGGridInfo120* out) {
    return query("getGridInfo", {dev, grid}, out);
  };
  api.getNumRegisters = [](u32, u32* out) { return *out = 255, CUDBG_SUCCESS; };
  api.readSyscallCallDepth = [](u32, u32, u32, u32, u32* out) { return *out = 0, CUDBG_SUCCESS; };
  api.readVirtualReturnAddress = [](u32 dev, u32 sm, u32 wp, u32 ln, u32 level, u64* out) {
    std::vector<u64> all(level + 1);
    const CUDBGResult result = get("readAllVirtualReturnAddresses", {dev, sm, wp, ln}, all.data(),
                                   all.size() * sizeof *out);
    *out = all.back();
    return result;
  };
}

CUDBGAPI_st make_table() {
  // Callers clean up their own arguments, so one function can stand in for any entry.
  using Entry = CUDBGResult (*)();
  std::array<Entry, sizeof(CUDBGAPI_st) / sizeof(Entry)> slots{};
  slots.fill([] { return CUDBG_ERROR_NOT_SUPPORTED; });
  auto api = std::bit_cast<CUDBGAPI_st>(slots);
  for (const auto add :
       {add_control, add_descriptions, add_state, add_registers, add_memory, add_older_forms})
    add(api);
  return api;
}

/// The table of FAKE_CUDA_VERSION, which ends where that release's did.
CUDBGAPI_st release_table() {
  CUDBGAPI_st api = make_table();
  size_t size = sizeof api;
  if (version() < std::pair(12U, 9U)) size = offsetof(CUDBGAPI_st, getCbuWarpState);
  if (version() < std::pair(12U, 8U)) size = offsetof(CUDBGAPI_st, readWarpResources);
  if (version() < std::pair(12U, 7U)) size = offsetof(CUDBGAPI_st, getGridInfo);
  if (version() < std::pair(12U, 5U)) size = offsetof(CUDBGAPI_st, readAllVirtualReturnAddresses);
  std::memset(reinterpret_cast<char*>(&api) + size, 0, sizeof api - size);
  return api;
}

}  // namespace
}  // namespace fake

CUDBGResult cudbgGetAPIVersion(uint32_t* major, uint32_t* minor, uint32_t* rev) {
  std::tie(*major, *minor) = fake::version();
  *rev = fake::kRevision;
  return CUDBG_SUCCESS;
}

CUDBGResult cudbgGetAPI(uint32_t major, uint32_t minor, uint32_t rev, CUDBGAPI* api) {
  static const CUDBGAPI_st table = fake::release_table();
  if (std::pair(major, minor) > fake::version() || rev > fake::kRevision)
    return CUDBG_ERROR_INCOMPATIBLE_API;
  *api = &table;
  return CUDBG_SUCCESS;
}
