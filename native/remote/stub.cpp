#include "remote/stub.h"

#include "symbols/host_abi.h"

namespace cudaext {
namespace {

using Cause = Stop::Cause;
using Service = RunControl::Service;
constexpr const char* kError = "E01";
constexpr u64 kMaxTransfer = 1 << 15;

std::string two_digits(u8 value) { return to_hex(bytes_of(value)); }

}  // namespace

std::string Stub::thread_id(i64 thread) const { return "p" + to_hex(pid_) + "." + to_hex(thread); }

void Stub::prepare(u32 pid, bool attached, bool stopped) {
  end_process();
  present_ = stopped;
  pid_ = pid;
  attached_ = attached;
  detached_ = false;
}

// One thread at a time: gdb 18 aborts if a second stop is queued before it has resumed anything.
void Stub::announce() { queue_stop(kServiceThread, Stop::kTrap, "library:;"); }

void Stub::end_process() {
  threads_ = {};
  unseen_.reset();
  host_stopping_ = focus_has_run_ = failure_owed_ = false;
  service_pc_ = 0;
  workspace_.breakpoints.remove_all();
  // The one that gdb has been notified of is still to be acknowledged.
  stops_.resize(notified_ ? 1 : 0);
  if (notified_) stops_.front().first = 0;
}

void Stub::hang_up() {
  notified_ = false;
  acknowledging_ = true;
  end_process();
}

void Stub::handle(std::string_view payload) {
  if (acknowledging_) send_("+");
  try {
    send_(frame_packet(answer(parse_request(payload))));
  } catch (const std::exception& error) {
    // gdb cannot recover from a refusal to resume. The failure stops the thread instead.
    const bool resuming = payload.starts_with("vCont;");
    send_(frame_packet(resuming ? "OK" : kError));
    const bool routine = dynamic_cast<const Unavailable*>(&error) != nullptr ||
                         dynamic_cast<const AccessFailed*>(&error) != nullptr ||
                         dynamic_cast<const FormatError*>(&error) != nullptr;
    if (resuming || !routine) throw;
  }
}

std::string Stub::answer(const Request& request) {
  switch (request.kind) {
    case Request::kReadMemory:
      return read_memory(request.address, std::min(request.size, kMaxTransfer));
    case Request::kWriteMemory:
      return write_memory(request.address, request.data);
    case Request::kInsertBreakpoint:
      workspace_.breakpoints.insert(request.address, request.conditions);
      return "OK";
    case Request::kRemoveBreakpoint:
      workspace_.breakpoints.remove(request.address);
      return "OK";
    case Request::kSelectThread:
      selected_ = request.thread == kServiceThread ? kServiceThread : kFocusThread;
      return "OK";
    case Request::kThreadAlive:
      return thread(kServiceThread).state != Thread::kAbsent ? "OK" : kError;
    case Request::kResume:
      resume(request.actions);
      return "OK";
    default:
      return query(request.name);
  }
}

std::string Stub::query(const std::string& name) {
  const bool exists = thread(kServiceThread).state != Thread::kAbsent;
  if (name == "g") return registers();
  if (name == "qSupported") {
    if (present_) threads_.fill({Thread::kRunning});
    return "PacketSize=" + to_hex(2 * kMaxTransfer + 64) +
           ";QStartNoAckMode+;QNonStop+;multiprocess+;swbreak+;hwbreak+;ConditionalBreakpoints+;"
           "vContSupported+";
  }
  if (name == "vCont?") return "vCont;c;C;s;S;t;r";
  if (name == "qfThreadInfo" && exists) {
    const bool both = thread(kFocusThread).state != Thread::kAbsent;
    return "m" + thread_id(kServiceThread) + (both ? "," + thread_id(kFocusThread) : "");
  }
  if (name == "?" && std::exchange(present_, false)) {
    queue_stop(kFocusThread, 0, "");  // gdb aborts if given two here; it stops the other itself.
    notified_ = true;
    return stops_.front().second;
  }
  if (name == "qfThreadInfo" || name == "qsThreadInfo") return "l";
  if (name == "qAttached") return attached_ ? "1" : "0";
  if (name == "vStopped") {
    if (!stops_.empty() && notified_) {
      if (const i64 id = stops_.front().first) thread(id).state = Thread::kStopped;
      stops_.pop_front();
    }
    notified_ = !stops_.empty();
    return notified_ ? stops_.front().second : "OK";
  }
  if (name == "QStartNoAckMode") {
    acknowledging_ = false;

  } else if (name == "vKill" || name == "D") {
    detached_ = name == "D";
    end_process();
  } else if (name == "vCtrlC") {
    if (focus_runs()) {
      constexpr u32 kInterrupt = 2;
      Stop stop = control() != nullptr ? control()->interrupt() : Stop{};
      if (stop.signal == 0) stop.signal = kInterrupt;
      report(stop);
    }
  } else if (name == "vRun" || name == "vAttach" || name[0] == 'G' || name[0] == 'P') {
    return kError;
  } else if (name != "!" && name != "?" && name != "QNonStop" && name != "qSymbol" &&
             name[0] != 'H') {
    return "";
  }
  return "OK";
}

std::string Stub::registers() {
  LaneView* view =
      target_ != nullptr && selected_ == kFocusThread ? target_->focus().view() : nullptr;
  std::string reply;
  for (u32 number = 0; number < host::remote::kCount; ++number) {
    std::optional<u64> value;
    if (view != nullptr) {
      value = view->register_value(number);
      if (number == host::remote::kPc) value = target_->focus().pretended_pc.value_or(view->pc());
    } else if (number == host::remote::kPc) {
      value = selected_ == kServiceThread && service_pc_ != 0 ? service_pc_ : host::kIdlePc;
    } else if (number == host::remote::kFrameRecord) {
      value = host::record_address(0);
    } else if (number == host::remote::kFrameBase || number == host::remote::kFlags) {
      value = 0;
    }
    Bytes contents = Writer().put(value.value_or(0)).bytes;
    contents.resize(host::remote::size_of(number));
    reply += value ? to_hex(contents) : std::string(2 * contents.size(), 'x');
  }
  return reply;
}

std::string Stub::read_memory(u64 address, u64 size) {
  Bytes data(size, host::kFillerInstruction);
  if (host::kIdleCode.contains(address) || !workspace_.catalog.places(address).empty())
    return to_hex(data);
  if (target_ == nullptr || (focus_runs() && !watching)) return kError;
  // Unwinding, which gdb does at every stop, must not cost a step that may never be needed.
  const bool unwinding = address >= host::record_address(host::kMaxDepth) &&
                         address % host::kRecordSize < host::kSlotSize;
  if (!unwinding) target_->stopped();
  if (LaneView* view = target_->focus().view()) {
    view->read(address, data);
  } else if (address < host::kInvented) {
    target_->device().read({}, Space::kGlobal, address, data);
  } else {
    return kError;
  }
  return to_hex(data);
}

std::string Stub::write_memory(u64 address, ByteSpan data) {
  if (target_ == nullptr || focus_runs() || !workspace_.catalog.places(address).empty())
    return kError;
  Device& device = target_->stopped().device;
  if (LaneView* view = target_->focus().view()) {
    view->write(address, data);
  } else {
    device.write({}, Space::kGlobal, address, data);
  }
  return "OK";
}

void Stub::resume(const std::vector<Request::Action>& actions) {
  for (const i64 id : {kServiceThread, kFocusThread}) {
    const auto action = std::ranges::find_if(actions, [&](const Request::Action& candidate) {
      return candidate.thread == id || candidate.thread == Request::kAllThreads;
    });
    if (action == actions.end()) continue;
    if (thread(id).state != (action->verb == 't' ? Thread::kRunning : Thread::kStopped)) continue;
    thread(id).state = Thread::kRunning;
    id == kServiceThread ? resume_service(*action) : resume_focus(*action);
  }
}

void Stub::resume_service(const Request::Action& action) {
  if (action.verb == 'c' || (watching && action.verb != 't' && service_pc_ != host::kServicePc)) {
    service_pc_ = 0;
    if (thread(kFocusThread).state == Thread::kAbsent)
      queue_stop(kFocusThread, Stop::kTrap, "library:;");
  } else if (action.verb != 't' && service_pc_ == host::kServicePc) {
    ++service_pc_;
    queue_stop(kServiceThread, Stop::kTrap, "");
  } else {
    queue_stop(kServiceThread, 0, "");
  }
}

void Stub::resume_focus(const Request::Action& action) {
  if (action.verb == 't') return report(control() != nullptr ? control()->interrupt() : Stop{});
  cause_ = Cause::kNone;
  stepping_ = action.verb != 'c' && !(watching && (target_ == nullptr || !target_->focus().lane()));
  single_step_ = stepping_ && action.range.empty();
  focus_has_run_ = true;
  if (std::exchange(failure_owed_, false)) {
    report_failure();
  } else if (control() == nullptr) {
    // A dump cannot run. After a failure, the thread idles while the host goes on.
    if (target_ != nullptr) report({Cause::kDump, 0, {}});
    abandon_step();
  } else if (unseen_ && !stepping_) {
    control()->repeat(*std::exchange(unseen_, std::nullopt));
  } else if (!stepping_) {
    control()->proceed(action.signal);
  } else {
    control()->step(action.range);
  }
}

void Stub::report(Stop stop) {
  if (watching && stop.cause == Cause::kExited) stop.signal = 0;  // Or gdb would step on.
  if (stop.cause != Cause::kNone) cause_ = stop.cause;
  if (stop.signal == 0 && (stop.cause == Cause::kLaunch || stop.cause == Cause::kExited))
    unseen_ = stop;
  if (stop.cause == Cause::kKilled) {
    end_process();
    stops_.emplace_back(0, "X" + two_digits(stop.signal) + ";process:" + to_hex(pid_));
  } else {
    queue_stop(kFocusThread, stop.signal, stop.cause == Cause::kBreakpoint ? "swbreak:;" : "");
  }
}

void Stub::abandon_step() {
  if (focus_runs() && stepping_) report({Cause::kStep, Stop::kTrap, {}});
}

void Stub::report_failure() {
  if (focus_runs()) return report({Cause::kFailure, 0, {}});
  failure_owed_ = !focus_has_run_;  // The program is starting, and may be waiting for the driver.
}

void Stub::queue_stop(i64 id, u32 signal, const char* reason) {
  thread(id).state = Thread::kReported;
  stops_.emplace_back(id, "T" + two_digits(signal) + reason + "thread:" + thread_id(id) + ";");
}

Service Stub::service() {
  // While gdb steps a thread off a breakpoint, it leaves every other stop unhandled.
  const bool ignored = service_overtaken_ || (single_step_ && focus_runs());
  if (service_pc_ != 0) return ignored ? Service::kStopped : Service::kBusy;
  const bool ready = thread(kServiceThread).state == Thread::kRunning &&
                     workspace_.breakpoints.has(host::kServicePc);
  return ready ? Service::kAvailable : Service::kStopped;
}

void Stub::tick() {
  if (control() != nullptr && !host_stopping_) {
    if (const std::optional<Stop> stop = control()->tick(service())) report(*stop);
  }
  if (service() == Service::kAvailable && !host_stopping_ && workspace_.needs_service()) {
    service_pc_ = host::kServicePc;
    service_overtaken_ = false;
    queue_stop(kServiceThread, Stop::kTrap, "swbreak:;");
  }
  if (!stops_.empty() && !std::exchange(notified_, true)) {
    send_(frame_packet("Stop:" + stops_.front().second, '%'));
  }
}

Clock::time_point Stub::next_tick() {
  if (!stops_.empty() && !notified_) return Clock::now();
  return control() != nullptr && !host_stopping_ ? control()->next_tick(service())
                                                 : Clock::time_point::max();
}

}  // namespace cudaext
