#include "driver/driver.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace cudaext {
namespace {

// The driver's callback carries no pointer of ours.
std::atomic<int> wake_descriptor = -1;
std::atomic<bool> notified = false;
u32 sessions = 0;

constexpr std::chrono::milliseconds kLongestRehearsal(500);

void on_event(CUDBGEventCallbackData41*) {
  notified = true;
  eventfd_write(wake_descriptor, 1);
}

/// The header of CUDA 13.0 has no name for it. Drivers ignore what they do not support.
constexpr u32 kFlushPrintfOnSuspend = 1 << 6;
constexpr u32 kCapabilities =
    CUDBG_DEBUGGER_CAPABILITY_LAZY_FUNCTION_LOADING | CUDBG_DEBUGGER_CAPABILITY_SUSPEND_EVENTS |
    CUDBG_DEBUGGER_CAPABILITY_REPORT_EXCEPTIONS_IN_EXITED_WARPS |
    CUDBG_DEBUGGER_CAPABILITY_NO_CONTEXT_PUSH_POP_EVENTS |
    CUDBG_DEBUGGER_CAPABILITY_COLLECT_CPU_CALL_STACK_FOR_KERNEL_LAUNCHES | kFlushPrintfOnSuspend;

constexpr const char* kBackend = "libcudadebugger.so.1";
constexpr const char* kNoBackend =
    "libcudadebugger.so.1 is missing. Install your driver's libcudadebugger package; in a "
    "container, mount it beside libcuda.so.1";

template <typename T>
T* exported(void* handle, const std::string& library, const char* name) {
  void* address = dlsym(handle, name);
  if (address == nullptr) {
    throw Error(library + " has no debugger interface (" + name +
                " is missing). It may be the toolkit's stub; install the NVIDIA driver");
  }
  return reinterpret_cast<T*>(address);
}

/// CUDAEXT_API_VERSION=12.4 keeps to the calls of that release, to try them on a later driver.
ApiVersion usable_calls(ApiVersion version) {
  const char* text = getenv("CUDAEXT_API_VERSION");  // NOLINT(concurrency-mt-unsafe)
  if (text == nullptr) return version;
  ApiVersion wanted;
  char dot = 0;
  if (!(std::istringstream(text) >> wanted.major >> dot >> wanted.minor) || wanted < kOldestApi)
    throw Error("CUDAEXT_API_VERSION must be 12.4 or later");
  return std::min(version, wanted);
}

std::pair<CUDBGAPI_st, Handshake> open_api(const std::string& library, u32 session) {
  // Never closed: the driver leaves threads behind.
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Error(std::string("cannot load the CUDA driver (") +
                dlerror() +  // NOLINT(concurrency-mt-unsafe)
                "). Install the NVIDIA driver; in a container, pass the GPU in");
  }
  ApiVersion version;
  DebugApi::check("cudbgGetAPIVersion",
                  exported<decltype(cudbgGetAPIVersion)>(handle, library, "cudbgGetAPIVersion")(
                      &version.major, &version.minor, &version.revision));
  if (version < kOldestApi) {
    throw Error("the driver's debugger API is " + std::to_string(version.major) + "." +
                std::to_string(version.minor) + "." + std::to_string(version.revision) +
                ", which is too old. Upgrade to driver 550 or later");
  }
  const ApiVersion own = version;
  if (version.revision > CUDBG_API_VERSION_REVISION) {
    version = {CUDBG_API_VERSION_MAJOR, CUDBG_API_VERSION_MINOR, CUDBG_API_VERSION_REVISION};
  }
  const Handshake handshake{version, own, static_cast<u32>(getpid()), session, kCapabilities};
  *exported<u32>(handle, library, "cudbgApiClientPid") = handshake.client_pid;
  *exported<u32>(handle, library, "cudbgApiClientRevision") = version.revision;
  *exported<u32>(handle, library, "cudbgSessionId") = session;
  CUDBGAPI api = nullptr;
  const CUDBGResult result = exported<decltype(cudbgGetAPI)>(handle, library, "cudbgGetAPI")(
      version.major, version.minor, version.revision, &api);
  DebugApi::check("cudbgGetAPI", result);
  return {complete_table(api, usable_calls(version)), handshake};
}

/// The machine's GPUs, by PCI address, for telling which one is meant.
std::string pci_addresses() {
  namespace fs = std::filesystem;
  std::string names;
  std::error_code ignored;
  for (const auto& card : fs::directory_iterator("/proc/driver/nvidia/gpus", ignored)) {
    names += (names.empty() ? " (one of PCI " : ", ") + card.path().filename().string();
  }
  return names.empty() ? names : names + ")";
}

bool program_listens(const Handshake& handshake) {
  const std::string name = "@nv_target_process_" + std::to_string(handshake.client_pid) + "_" +
                           std::to_string(handshake.session);
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    if (line.ends_with(name)) return true;
  }
  return false;
}

}  // namespace

Driver::Driver(const std::string& library, CallWatch& watch, int wake)
    : watch_(watch), library_(library), api_({}, watch), handshake_(load(++sessions)) {
  // Never closed: the driver's threads can call back after it is finalised.
  wake_descriptor = fcntl(wake, F_DUPFD_CLOEXEC, 0);
}

Driver::~Driver() { finalize(); }

/// libcuda hands the work to this library, which containers often leave out. It asks for it by
/// name, so the one beside it is loaded first: the program's libcuda need not be the system's.
bool Driver::has_backend() const {
  if (getenv("CUDBG_INJECTION_PATH") != nullptr) return true;  // NOLINT(concurrency-mt-unsafe)
  const auto beside = std::filesystem::path(library_).parent_path() / kBackend;
  return watch_.during("dlopen", [&] {
    return dlopen(beside.c_str(), RTLD_LAZY) != nullptr || dlopen(kBackend, RTLD_LAZY) != nullptr;
  });
}

Handshake Driver::load(u32 session) {
  const bool complete = has_backend();
  try {
    const auto [table, handshake] =
        watch_.during("dlopen", [&] { return open_api(library_, session); });
    api_ = {table, watch_};
    return handshake;
  } catch (const DriverError&) {
    if (complete) throw;
    throw Error(kNoBackend);
  }
}

void Driver::finalize() {
  if (std::exchange(initialized_, false)) api_.attempt(API(finalize));
}

bool Driver::rehearse() {
  load(++sessions);
  if (!initialize()) return false;
  rehearsal_end_ = Clock::now() + kLongestRehearsal;
  return true;
}

bool Driver::end_rehearsal() {
  if (!rehearsal_end_ || (Clock::now() < *rehearsal_end_ && !program_listens(handshake_)))
    return false;
  rehearsal_end_.reset();
  finalize();
  load(handshake_.session);
  if (!initialize()) DebugApi::check("initialize", CUDBG_ERROR_UNINITIALIZED);
  return true;
}

bool Driver::initialize() {
  const CUDBGResult result = api_.attempt(API(initialize));
  if (result == CUDBG_ERROR_UNINITIALIZED || result == CUDBG_ERROR_ATTACH_NOT_POSSIBLE)
    return false;
  const std::string remedy =
      "Choose another GPU with CUDA_VISIBLE_DEVICES, or stop the display server on this one";
  if (result == CUDBG_ERROR_ALL_DEVICES_WATCHDOGGED) {
    throw Error("the driver withholds every GPU, from device 0 on, because it drives a display" +
                pci_addresses() + ". " + remedy);
  }
  if (result == CUDBG_ERROR_NO_DEVICE_AVAILABLE) {
    throw Error("the driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  if (result == CUDBG_ERROR_SOME_DEVICES_WATCHDOGGED) {
    warning_ = "drives a display, so the driver withholds it" + pci_addresses() + ". " + remedy;
  } else if (result != CUDBG_SUCCESS) {
    if (!has_backend()) throw Error(kNoBackend);
    DebugApi::check("initialize", result);
  }
  initialized_ = true;
  api_.invoke(API(setNotifyNewEventCallback41), on_event);
  notified = true;
  return true;
}

bool Driver::take_notification() { return notified.exchange(false); }

}  // namespace cudaext
