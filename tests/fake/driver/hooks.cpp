// The symbols that a debugger reads, writes, calls or breaks on in the application.

#include <cudadebugger.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "driver/application.h"
#include "errors.h"

extern "C" {
uint32_t cudbgIpcFlag, cudbgRpcEnabled, cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId;
uint32_t cudbgDebuggerInitialized, cudbgDebuggerCapabilities, cudbgEnableLaunchBlocking;
int32_t cudbgInitiateDebuggerAttachProcedureFd = -1;
uint32_t cudbgAttachHandlerAvailable, cudbgResumeForAttachDetach;
uint32_t cudbgReportDriverApiErrorFlags, cudbgReportedDriverApiErrorSource;
uint64_t cudbgReportedDriverApiErrorCode, cudbgReportedDriverInternalErrorCode;
uint64_t cudbgReportedDriverApiErrorFuncNameAddr, cudbgReportedDriverApiErrorFuncNameSize;
uint64_t cudbgReportedDriverApiErrorNameAddr, cudbgReportedDriverApiErrorNameSize;
uint64_t cudbgReportedDriverApiErrorStringAddr, cudbgReportedDriverApiErrorStringSize;
}

namespace fake {
namespace {

thread_local const char* runtime_caller = nullptr;

void publish(const char* text, u64& address, u64& size) {
  address = reinterpret_cast<u64>(text);
  size = strlen(text);
}

void attach() {
  const bool replay =
      is_initialized() && ask("attach", {cudbgApiClientPid, cudbgSessionId}).result == kSuccess;
  cudbgResumeForAttachDetach = replay ? 1 : 0;
  if (replay) cudbgIpcFlag = cudbgDebuggerInitialized = 1;
}

}  // namespace

void start_driver_thread() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  if (environment("FAKE_CUDA_VERSION") >= "13.1") cudbgInitiateDebuggerAttachProcedureFd = ends[1];
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread([requests = ends[0]] {
    for (char request = 0; receive(requests, &request, 1);) attach();
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_setname_np(thread.native_handle(), "cuda00001400006");
  thread.detach();
}

u32 report(u32 result, const char* function) {
  if (result == kSuccess || cudbgIpcFlag == 0) return result;
  const bool runtime = runtime_caller != nullptr;
  const ErrorText& text = error_text(result);
  cudbgReportedDriverApiErrorCode = result;
  cudbgReportedDriverApiErrorSource = runtime ? CUDBG_REPORTED_DRIVER_API_ERROR_SOURCE_RUNTIME
                                              : CUDBG_REPORTED_DRIVER_API_ERROR_SOURCE_DRIVER;
  publish(runtime ? runtime_caller : function, cudbgReportedDriverApiErrorFuncNameAddr,
          cudbgReportedDriverApiErrorFuncNameSize);
  publish(runtime ? text.runtime_name : text.driver_name, cudbgReportedDriverApiErrorNameAddr,
          cudbgReportedDriverApiErrorNameSize);
  publish(text.description, cudbgReportedDriverApiErrorStringAddr,
          cudbgReportedDriverApiErrorStringSize);
  cudbgReportDriverApiError();
  return result;
}

}  // namespace fake

extern "C" {

/// The fake runtime names the function that this thread's failures belong to, or null.
void fakeCudaSetCaller(const char* function) { fake::runtime_caller = function; }

// The bodies differ so that they are neither dropped nor merged.
[[gnu::noinline]] void cudbgReportDriverApiError() { asm volatile("nop" ::: "memory"); }
[[gnu::noinline]] void cudbgReportDriverInternalError() { asm volatile("nop; nop" ::: "memory"); }

void cudbgApiAttach() {
  while (fake::environment("FAKE_CUDA_STALL") == "cudbgApiAttach") pause();
  if (!fake::environment("FAKE_CUDA_ATTACH_THREAD").empty()) std::thread([] {}).join();
  fake::attach();
}

void cudbgApiDetach() {
  cudbgResumeForAttachDetach = fake::is_initialized() ? 2 | cudbgAttachHandlerAvailable : 0;
}

}  // extern "C"
