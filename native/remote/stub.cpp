#include "remote/stub.h"

#include "symbols/host_abi.h"

namespace cudaext {
namespace {

using Cause = Stop::Cause;
using Service = RunControl::Service;
constexpr const char* kError = "E01";
constexpr u64 kMaxTransfer = 1 << 15;
constexpr std::chrono::seconds kPatienceWithThreads{1};

std::string two_digits(u8 value) { return to_hex(bytes_of(value)); }

}  // namespace

std::string Stub::thread_id(i64 thread) const {
  return "p" + to_hex(said.pid) + "." + to_hex(thread);
}

void Stub::prepare(u32 pid, bool attached, bool stopped) {
  end_process();
  said.failure_owed = said.doomed && control() == nullptr;  // The engine is lost already.
  said.present = stopped;
  said.pid = pid;
  said.attached = attached;
  said.detached = false;
  said.cause = Cause::kNone;
}

// One thread at a time: gdb 18 aborts if a second stop is queued before it has resumed anything.
void Stub::announce() {
  threads_due_ = Clock::now() + kPatienceWithThreads;
  queue_stop(kServiceThread, Stop::kTrap, "library:;");
}

void Stub::end_process() {
  said.threads = {};
  threads_due_.reset();
  unseen_.reset();
  untaken_.reset();
  said.paused = said.focus_has_run = said.failure_owed = false;
  said.service_pc = 0;
  workspace_.breakpoints.remove_all();
  // The one that gdb has been notified of is still to be acknowledged.
  said.stops.resize(said.notified ? 1 : 0);
  if (said.notified) said.stops.front().first = 0;
}

void Stub::hang_up() {
  said.notified = false;
  said.acknowledging = true;
  end_process();
}

void Stub::handle(std::string_view payload) {
  if (said.acknowledging) send_("+");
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

void Stub::overhear(std::string_view payload) try {
  if (payload.starts_with("vKill") || payload.starts_with('D')) workspace_.breakpoints.remove_all();
  if (payload.starts_with('Z') || payload.starts_with('z')) answer(parse_request(payload));
} catch (const FormatError&) {
  return;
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
      said.selected = request.thread == kServiceThread ? kServiceThread : kFocusThread;
      return "OK";
    case Request::kThreadAlive:
      return thread(kServiceThread) != Thread::kAbsent ? "OK" : kError;
    case Request::kResume:
      resume(request.actions);
      return "OK";
    default:
      return query(request.name);
  }
}

std::string Stub::query(const std::string& name) {
  const bool exists = thread(kServiceThread) != Thread::kAbsent;
  if (name == "g") return registers();
  if (name == "qSupported") {
    if (said.present) said.threads.fill(Thread::kRunning);
    return "PacketSize=" + to_hex(2 * kMaxTransfer + 64) +
           ";QStartNoAckMode+;QNonStop+;multiprocess+;swbreak+;hwbreak+;ConditionalBreakpoints+;"
           "vContSupported+";
  }
  if (name == "vCont?") return "vCont;c;C;s;S;t;r";
  if (name == "qfThreadInfo" && exists) {
    const bool both = thread(kFocusThread) != Thread::kAbsent;
    return "m" + thread_id(kServiceThread) + (both ? "," + thread_id(kFocusThread) : "");
  }
  if (name == "?" && said.present) {
    queue_stop(kFocusThread, 0, "");  // gdb aborts if given two here; it stops the other itself.
    said.present = false;
    said.notified = true;
    return said.stops.front().second;
  }
  if (name == "qfThreadInfo" || name == "qsThreadInfo") return "l";
  if (name == "qAttached") return said.attached ? "1" : "0";
  if (name == "vStopped") {
    if (!said.stops.empty() && said.notified) {
      if (const i64 id = said.stops.front().first) thread(id) = Thread::kStopped;
      said.stops.pop_front();
    }
    said.notified = !said.stops.empty();
    return said.notified ? said.stops.front().second : "OK";
  }
  if (name == "QStartNoAckMode") {
    said.acknowledging = false;

  } else if (name == "vKill" || name == "D") {
    said.detached = name == "D";
    end_process();
  } else if (name == "vCtrlC") {
    if (focus_runs()) {
      constexpr u32 kInterrupt = 2;
      Stop stop = interrupt();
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
      target_ != nullptr && said.selected == kFocusThread ? target_->focus().view() : nullptr;
  std::string reply;
  for (u32 number = 0; number < host::remote::kCount; ++number) {
    std::optional<u64> value;
    if (number == host::remote::kPc) {
      value = pc_of(said.selected);
    } else if (view != nullptr) {
      value = view->register_value(number);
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
  if (target_ == nullptr || (focus_runs() && !said.watching)) return kError;
  // Unwinding, which gdb does at every stop, must not cost a step that may never be needed: that
  // would carry off other lanes' hits. Nor must what gdb reads as it gains symbols.
  const bool unwinding = address >= host::record_address(host::kMaxDepth) &&
                         address % host::kRecordSize < host::kSlotSize;
  if (control() != nullptr && !unwinding) control()->hold();
  if (!unwinding && said.selected == kFocusThread) target_->stopped();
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
    if (thread(id) != (action->verb == 't' ? Thread::kRunning : Thread::kStopped)) continue;
    thread(id) = Thread::kRunning;
    id == kServiceThread ? resume_service(*action) : resume_focus(*action);
  }
}

void Stub::resume_service(const Request::Action& action) {
  if (action.verb == 'c' ||
      (said.watching && action.verb != 't' && said.service_pc != host::kServicePc)) {
    said.service_pc = 0;
    if (thread(kFocusThread) == Thread::kAbsent) queue_stop(kFocusThread, Stop::kTrap, "library:;");
  } else if (action.verb != 't' && said.service_pc == host::kServicePc) {
    ++said.service_pc;
    queue_stop(kServiceThread, Stop::kTrap, "");
  } else {
    queue_stop(kServiceThread, 0, "");
  }
}

Stop Stub::interrupt() {
  if (control() != nullptr) return control()->interrupt();
  return said.stepping ? Stop{Cause::kStep, Stop::kTrap, {}} : Stop{};
}

void Stub::resume_focus(const Request::Action& action) {
  if (action.verb == 't') return report(interrupt());
  ++said.resumes;
  // gdb drops a stop that has no signal if it was busy with another thread's.
  const bool dropped = std::exchange(said.cause, Cause::kNone) == Cause::kFailure;
  said.failure_owed |= dropped;
  untaken_.reset();
  said.stepping =
      action.verb != 'c' && !(said.watching && (target_ == nullptr || !target_->focus().lane()));
  said.single_step = said.stepping && action.range.empty();
  // A doomed program gets one stop first, so that the host can be looked at.
  const bool starting = !std::exchange(said.focus_has_run, true);
  const bool stop_first = said.failure_owed && (starting || dropped);
  if (control() == nullptr && said.doomed && !stop_first) {
    constexpr u32 kKill = 9;
    report({Cause::kKilled, action.signal != 0 ? action.signal : kKill, {}});
  } else if (std::exchange(said.failure_owed, false)) {
    report_failure();
  } else if (control() == nullptr) {
    // A dump cannot run. After a failure, the thread idles while the host goes on.
    if (target_ != nullptr && !said.bystander) report({Cause::kDump, 0, {}});
    abandon_step();
  } else if (unseen_ && !said.stepping) {
    control()->repeat(*std::exchange(unseen_, std::nullopt));
  } else if (!said.stepping) {
    control()->proceed(action.signal);
  } else {
    if (said.watching) control()->finish_inlined(false);  // gdb must see every instruction.
    control()->step(action.range);
  }
}

void Stub::report(Stop stop) {
  if (said.watching && stop.cause == Cause::kExited) stop.signal = 0;  // Or gdb would step on.
  if (stop.cause != Cause::kNone) {
    said.cause = stop.cause;
    untaken_ = stop;
  }
  if (stop.signal == 0 &&
      (stop.cause == Cause::kLaunch || stop.cause == Cause::kExited || stop.cause == Cause::kWrite))
    unseen_ = stop;
  if (stop.cause == Cause::kKilled) {
    end_process();
    said.stops.emplace_back(0, "X" + two_digits(stop.signal) + ";process:" + to_hex(said.pid));
  } else {
    const bool hit =
        stop.cause == Cause::kBreakpoint || (stop.cause == Cause::kWrite && stop.signal != 0);
    queue_stop(kFocusThread, stop.signal, hit ? "swbreak:;" : "");
  }
}

Cause Stub::take_cause() {
  unseen_.reset();
  untaken_.reset();
  return std::exchange(said.cause, Cause::kNone);
}

void Stub::adopt(const Conversation& conversation) {
  const bool ran = focus_runs();
  const Conversation ours = std::exchange(said, conversation);
  said.watching = ours.watching;
  said.bystander = ours.bystander;
  said.doomed = ours.doomed;
  said.paused = false;
  // Until the first hand-over, a target has had no part in the conversation.
  if (control() == nullptr || ours.threads[kFocusThread - 1] == Thread::kAbsent) return;
  if (focus_runs() && said.resumes == ours.resumes) {  // gdb still waits for the same stop.
    if (!ran) report(untaken_.value_or(Stop{}));
    return;
  }
  if (!ran && !untaken_ && said.resumes == ours.resumes) return;  // It has stood all along.
  if (const Stop stop = ran ? control()->interrupt() : Stop{}; stop.lane) untaken_ = stop;
  if (untaken_) control()->retract();
  before_focus_moves();
  untaken_.reset();
  target_->focus().clear();  // gdb has been shown no GPU thread.
  if (focus_runs()) resume_focus({'c'});
}

void Stub::abandon_step() {
  if (focus_runs() && said.stepping) report({Cause::kStep, Stop::kTrap, {}});
}

void Stub::report_failure() {
  if (focus_runs()) return report({Cause::kFailure, 0, {}});
  said.failure_owed =
      !said.focus_has_run;  // The program is starting, and may be waiting for the driver.
}

bool Stub::is_held() const {
  return said.threads[kFocusThread - 1] == Thread::kStopped && said.stops.empty() &&
         workspace_.breakpoints.has(host::kServicePc);
}

void Stub::report_idle() { said.stops.emplace_back(0, "N"); }

void Stub::queue_stop(i64 id, u32 signal, const char* reason) {
  // With a second stub, gdb 13 can ask the wrong one for the PC of a thread that has just stepped.
  const bool known = thread(id) != Thread::kAbsent && !said.present;
  u64 pc = pc_of(id);
  const std::string expedited =
      known ? to_hex(host::remote::kPc) + ":" + to_hex(bytes_of(pc)) + ";" : "";
  thread(id) = Thread::kReported;
  said.stops.emplace_back(
      id, "T" + two_digits(signal) + reason + "thread:" + thread_id(id) + ";" + expedited);
}

u64 Stub::pc_of(i64 id) const {
  if (id == kServiceThread) return said.service_pc != 0 ? said.service_pc : host::kIdlePc;
  const LaneView* view = target_ != nullptr ? target_->focus().view() : nullptr;
  return view != nullptr ? target_->focus().pretended_pc.value_or(view->pc()) : host::kIdlePc;
}

Service Stub::service() {
  // While gdb steps a thread off a breakpoint, it leaves every other stop unhandled.
  const bool ignored = said.service_overtaken || (said.single_step && focus_runs());
  if (said.service_pc != 0) return ignored ? Service::kStopped : Service::kBusy;
  const bool ready =
      thread(kServiceThread) == Thread::kRunning && workspace_.breakpoints.has(host::kServicePc);
  return ready ? Service::kAvailable : Service::kStopped;
}

void Stub::tick() {
  if (threads_due_ && (said.focus_has_run || Clock::now() >= *threads_due_)) threads_due_.reset();
  if (control() != nullptr && !said.paused && !threads_due_) {
    if (const std::optional<Stop> stop = control()->tick(service())) report(*stop);
  }
  if (service() == Service::kAvailable && !said.paused && workspace_.needs_service()) {
    said.service_pc = host::kServicePc;
    said.service_overtaken = false;
    queue_stop(kServiceThread, Stop::kTrap, "swbreak:;");
  }
  if (!said.stops.empty() && !std::exchange(said.notified, true)) {
    send_(frame_packet("Stop:" + said.stops.front().second, '%'));
  }
}

Clock::time_point Stub::next_tick() {
  if (!said.stops.empty() && !said.notified) return Clock::now();
  if (threads_due_) return *threads_due_;
  return control() != nullptr && !said.paused ? control()->next_tick(service())
                                              : Clock::time_point::max();
}

}  // namespace cudaext
