#include "session/attachment.h"

#include <fcntl.h>

#include "host/host_library.h"

namespace cudaext {
namespace {

constexpr const char* kFlag = "cudbgIpcFlag";
constexpr const char* kError = "cudbgReportedDriverInternalErrorCode";
constexpr const char* kMustRun = "cudbgResumeForAttachDetach";
constexpr const char* kCapabilities = "cudbgDebuggerCapabilities";
constexpr const char* kInitialized = "cudbgDebuggerInitialized";
constexpr const char* kAttachDescriptor = "cudbgInitiateDebuggerAttachProcedureFd";
/// The bit of kMustRun that promises an event. Driver 580 sends none if there is no context.
constexpr u32 kEventFollows = 1;
constexpr std::chrono::milliseconds kLingering(100);
constexpr std::chrono::milliseconds kLongSilence(250);

}  // namespace

Attachment::Attachment(const DriverInProcess& library, const ProcessMemory& host,
                       Workspace& workspace, std::unique_ptr<Target>& target, CallWatch& watch,
                       int wake)
    : library_(library),
      host_(host),
      workspace_(workspace),
      target_(target),
      offsets_(exported_symbols(
          library.path, {kFlag, kError, kMustRun, kCapabilities, kInitialized, kAttachDescriptor,
                         "cudbgSessionId", "cudbgApiClientPid", "cudbgApiClientRevision",
                         "cudbgApiAttach", "cudbgApiDetach"})),
      driver_(std::make_unique<Driver>(library.path, watch, wake)) {}

u64 Attachment::address(const std::string& name) const {
  if (!offsets_.contains(name))
    throw Error(library_.path + " does not export " + name + "; is it the NVIDIA driver's?");
  return library_.base + offsets_.at(name);
}

u32 Attachment::read(const std::string& name) const {
  u32 value = 0;
  if (!host_.read(address(name), bytes_of(value))) throw_errno("cannot read the program's " + name);
  return value;
}

void Attachment::write(const std::string& name, u32 value) const {
  if (!host_.write(address(name), bytes_of(value)))
    throw_errno("cannot write the program's " + name);
}

void Attachment::introduce() {
  const Handshake& handshake = driver_->handshake();
  const u32 unwanted = library_.record_launch_stacks
                           ? 0
                           : CUDBG_DEBUGGER_CAPABILITY_COLLECT_CPU_CALL_STACK_FOR_KERNEL_LAUNCHES;
  write("cudbgApiClientPid", handshake.client_pid);
  write("cudbgApiClientRevision", handshake.version.revision);
  write("cudbgSessionId", handshake.session);
  write(kCapabilities, handshake.capabilities & ~unwanted);
}

void Attachment::open_target(bool attaching) {
  target_ = std::make_unique<Target>(workspace_, std::move(driver_), host_, attaching);
}

void Attachment::rehearse() {
  if (!driver_->rehearse())
    throw Error("the driver's debugger did not start; \"cuda doctor\" checks the set-up");
}

void Attachment::start() {
  introduce();
  open_target(false);
  write(kFlag, 1);
}

void Attachment::abandon() {
  if (host_.lives() && offsets_.contains(kFlag)) host_.write(address(kFlag), Bytes(sizeof(u32)));
}

Errand Attachment::enter(Phase phase, Errand errand) {
  phase_ = phase;
  since_ = Clock::now();
  trace("attachment", std::to_string(static_cast<int>(phase)));
  return errand;
}

Errand Attachment::await_event() {
  const auto last = std::max(since_, target_->control()->events().last_heard());
  return {Clock::now() - last > kLongSilence ? Errand::kYield : Errand::kRun};
}

void Attachment::begin_attach() {
  introduce();
  enter(Phase::kAsk, {});
}

Errand Attachment::ask() {
  write(kError, 0);
  // From CUDA 13.1 a thread of the driver's does it, once there is one, and no lock is in the way.
  const int descriptor =
      offsets_.contains(kAttachDescriptor) ? static_cast<int>(read(kAttachDescriptor)) : -1;
  if (descriptor < 0) {
    phase_ = Phase::kAsked;
    return {Errand::kCall, address("cudbgApiAttach")};
  }
  if (read(kInitialized) == 0) {
    const std::string path =
        "/proc/" + std::to_string(host_.pid()) + "/fd/" + std::to_string(descriptor);
    Descriptor(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC), "cannot open " + path)
        .write(Bytes(1));
  }
  phase_ = Phase::kAwaitThread;
  return {Errand::kRun};
}

Errand Attachment::after_asking() {
  const u32 code = read(kError);
  if (code == CUDBG_ERROR_ATTACH_NOT_POSSIBLE) {  // A thread may hold one of the driver's locks.
    phase_ = Phase::kAsk;
    return {Errand::kYield};
  }
  if (code != 0) throw Error("the driver refuses to attach (error " + hex(code) + ")");
  if (phase_ == Phase::kAwaitThread && read(kInitialized) == 0) return {Errand::kRun};
  enter(Phase::kConnect, {});
  return connect();
}

Errand Attachment::connect() {
  if (phase_ == Phase::kConnect) {
    if (!driver_->initialize()) return {Errand::kRun};
    open_target(true);
    const Driver& driver = target_->driver();
    const CUDBGResult result = driver.api().attempt(API(initializeAttachStub));
    if (driver.handshake().driver < kDescriptorAttachApi)
      DebugApi::check("initializeAttachStub", result);
    if (read(kMustRun) != 0) return enter(Phase::kReplay, {Errand::kRun});
  } else if (!target_->control()->events().attach_complete) {
    return await_event();
  }
  write(kFlag, 1);
  target_->control()->finish_attach();
  return enter(Phase::kIdle, {});
}

void Attachment::begin_detach() {
  target_->control()->begin_detach();
  enter(Phase::kLeave, {});
}

Errand Attachment::after_leaving() {
  const u32 flags = read(kMustRun);
  if (flags != 0) target_->driver().api().invoke(API(requestCleanupOnDetach), flags);
  write(kCapabilities, 0);
  write(kInitialized, 0);
  target_->control()->release();
  if (flags != 0)
    return enter((flags & kEventFollows) != 0 ? Phase::kCleanUp : Phase::kLinger, {Errand::kRun});
  abandon();
  return enter(Phase::kIdle, {});
}

Errand Attachment::next(Seconds timeout) {
  if (phase_ == Phase::kIdle) return {};
  if (!driver_ && !target_) throw Error("the driver has failed");
  if (Clock::now() - since_ > timeout) {
    const char* what = phase_ >= Phase::kLeave ? "detach" : "attach";
    throw Error(std::string("the driver did not ") + what + " within \"set cuda driver-timeout\"");
  }
  // The caller ends a program whose fault would be lost.
  if (phase_ >= Phase::kLeave && target_->control()->hides_fault()) return enter(Phase::kIdle, {});
  switch (phase_) {
    case Phase::kAsk:
      return ask();
    case Phase::kAsked:
    case Phase::kAwaitThread:
      return after_asking();
    case Phase::kLeave:
      target_->driver().api().invoke(API(clearAttachState));
      return enter(Phase::kLeft, {Errand::kCall, address("cudbgApiDetach")});
    case Phase::kLeft:
      return after_leaving();
    case Phase::kCleanUp:
    case Phase::kLinger:
      if (host_.lives() && !target_->control()->events().detach_complete &&
          (phase_ == Phase::kCleanUp || Clock::now() - since_ < kLingering))
        return await_event();
      abandon();
      return enter(Phase::kIdle, {});
    default:
      return connect();
  }
}

}  // namespace cudaext
