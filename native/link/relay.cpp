#include "link/relay.h"

#include <sys/syscall.h>

#include <cmath>
#include <csignal>
#include <fstream>

#include "host/host_process.h"
#include "symbols/host_abi.h"

namespace cudaext {
namespace {

using namespace std::chrono_literals;
constexpr auto kGlance = 25ms;
/// Ctrl-C must bring the prompt within a second, of which these leave gdb its share.
constexpr auto kPatienceAfterCtrlC = 700ms;
constexpr auto kPatienceWithStop = 350ms;
constexpr auto kPatienceWithExit = 2s;
/// A dump can be tens of gigabytes.
constexpr double kPatienceWithDump = 40;

std::string whole(double seconds) { return std::to_string(std::lround(seconds)) + " s"; }

/// It does so in select, with no timeout. Its prompt and its other waits for a target use poll.
bool gdb_counts_stops() {
  std::ifstream call("/proc/self/syscall");  // The main thread's.
  long number = -1;
  std::array<u64, 5> arguments{};
  call >> number >> std::hex;
  for (u64& argument : arguments) call >> argument;
  return call && (number == SYS_select || number == SYS_pselect6) && arguments.back() == 0;
}

}  // namespace

Relay::Relay() : stand_in_([this](std::string_view bytes) { say(bytes); }) {}

void Relay::trace_packet(const char* kind, std::string_view text) const {
  if (tracing())
    trace(kind, std::string(text.substr(0, 120)) + " (process " + std::to_string(program_) + ")");
}

void Relay::say(std::string_view bytes) {
  if (bytes.empty()) return;
  publish_status();
  trace_packet("packet<", bytes);
  connection_.send(bytes);
}

void Relay::start(const std::string& executable, u32 program) {
  stop();
  process_.emplace(executable, program);
  program_ = program;
  status_.pid = process_->pid();
  last_heard_ = Clock::now();
  publish_status();
  trace("engine", std::to_string(status_.pid) + " serves process " + std::to_string(program));
}

void Relay::stop() {
  process_.reset();
  take_over(Speaker::kStandIn);
  stand_in_.close_target();
  stand_in_.failure.clear();
  stand_in_.stub.said.doomed = false;
  status_ = {};
  pulse_ = {};
  abandoned_ = 0;
  publish_status();
}

void Relay::hand_over() {
  if (!process_) return;
  speaker_ = Speaker::kProcess;
  process_->send(
      down::HandOver{++turn_, stand_in_.stub.said, stand_in_.workspace.breakpoints.inserted()});
}

void Relay::guard(std::map<u64, u8> originals) {
  if (process_) process_->send(down::Hooks{std::move(originals)});
}

void Relay::take_over(Speaker speaker) {
  trace("engine", "the stand-in answers gdb");
  speaker_ = speaker;
  ++turn_;
  if (speaker == Speaker::kStandInForNow) process_->send(down::Ping{});
  if (const std::optional<std::string> payload = std::exchange(packet_, {})) {
    tap_.reset();
    stand_in_.handle(*payload);
  }
}

void Relay::lose(const std::string& cause) {
  process_.reset();
  const bool already_told = !status_.failure.empty();
  const std::string failure = already_told ? status_.failure : cause;
  status_.pid = 0;
  status_.lost = status_.has_target;
  const bool begun = status_.has_target || speaker_ != Speaker::kStandIn;
  stand_in_.failure = failure;
  if (status_.connecting) {
    stand_in_.fail_unconnected(failure);
  } else if (begun && !already_told) {
    stand_in_.fail(failure);
  }
  // The program must stop once, to be freed of what the engine has left in it.
  stand_in_.stub.said.failure_owed |=
      status_.lost && stand_in_.stub.said.cause != Stop::Cause::kFailure;
  publish_status();
  take_over(Speaker::kStandIn);
  if (waiting_) finish(stand_in_.answer(waiting_->request.name, waiting_->request.arguments));
}

void Relay::settle_loss(bool doomed) {
  stand_in_.stub.said.doomed |= doomed;
  status_.lost = stand_in_.stub.said.failure_owed = false;
  publish_status();
}

void Relay::request(const std::string& name, const std::string& arguments,
                    std::function<void(Reply)> reply) {
  trace("request", name);
  active_ = true;
  if (!process_) {
    Reply answer = stand_in_.answer(name, arguments);
    publish_status();
    if (reply) reply(std::move(answer));
  } else if (!reply) {
    if (name == "configure") stand_in_.answer(name, arguments);
    process_->send(down::Request{0, name, arguments});
  } else {
    waiting_ = {{++last_request_, name, arguments}, std::move(reply)};
    begin_wait();
    if (speaker_ != Speaker::kStandInForNow) process_->send(waiting_->request);
  }
}

void Relay::finish(Reply reply) {
  publish_status();
  tap_.reset();
  trace("reply", reply.status == Reply::kDone ? "done" : reply.body);
  std::exchange(waiting_, {}).value().reply(std::move(reply));
}

void Relay::begin_wait() {
  waiting_since_ = last_nudge_ = Clock::now();
  give_up_at_ = hurry_until_;
}

void Relay::hurry(bool on) {
  const auto pressed = Clock::now() - asked_to_stop_ < 1s ? asked_to_stop_ : Clock::now();
  hurry_until_ = on ? std::optional(pressed + kPatienceAfterCtrlC) : std::nullopt;
}

void Relay::take_packet(const std::string& payload) {
  trace_packet("packet>", payload);
  active_ = true;
  if (speaker_ != Speaker::kProcess) return stand_in_.handle(payload);
  stand_in_.stub.overhear(payload);
  // gdb begins to stop all threads by listing them.
  const bool stops =
      payload.starts_with("vCont;t") || payload == "vCtrlC" || payload == "qfThreadInfo";
  const bool ends = payload.starts_with("vKill") || payload.starts_with('D');
  packet_ = payload;
  begin_wait();
  if (ends || (stops && stand_in_.stub.focus_runs())) asked_to_stop_ = waiting_since_;
  process_->send(down::Packet{payload});
}

void Relay::take(up::Output& output) {
  active_ = true;
  if (output.stranded) return lose(output.failure);
  if (output.request >= abandoned_) abandoned_ = 0;
  status_.has_target = output.has_target;
  status_.connecting = output.connecting;
  status_.failure = output.failure;
  stand_in_.stub.said.doomed = output.said.doomed;
  if (speaker_ == Speaker::kProcess && output.turn == turn_) {
    stand_in_.stub.said = std::move(output.said);
    if (output.answers_packet) {
      packet_.reset();
      tap_.reset();
    }
    say(output.bytes);
  }
  if (waiting_ && waiting_->request.id == output.request) finish(std::move(output.reply));
  if (output.answers_ping && speaker_ == Speaker::kStandInForNow) {
    hand_over();
    if (waiting_) process_->send(waiting_->request);
  }
}

void Relay::take(const up::Pulse& pulse) { pulse_ = pulse; }

void Relay::take(Grip grip) { status_.grip = grip; }

void Relay::publish_status() {
  status_.busy = process_ && (speaker_ == Speaker::kStandInForNow || abandoned_ != 0);
  const Conversation& said = stand_in_.stub.said;
  status_.detached = said.detached;
  status_.doomed = said.doomed;
  const auto stopped = [](auto thread) { return thread == Conversation::Thread::kStopped; };
  status_.at_rest = std::ranges::all_of(said.threads, stopped) && !said.single_step &&
                    said.service_pc <= host::kServicePc;
  if (!process_) {
    status_.has_target = stand_in_.has_target();
    status_.failure = stand_in_.failure;
  }
  const std::lock_guard lock(publishing_);
  published_ = status_;
}

EngineStatus Relay::status() const {
  const std::lock_guard lock(publishing_);
  return published_;
}

void Relay::check_patience() {
  const auto now = Clock::now();
  if ((!packet_ && !waiting_) || now - waiting_since_ < kGlance) return;
  if (!tap_) tap_.emplace();
  if (!give_up_at_ && (SignalTap::heard() || has_unseen_interrupt(program_))) {
    asked_to_stop_ = now;
    give_up_at_ = now + kPatienceAfterCtrlC;
  }
  // gdb stops the threads at Ctrl-C as at any other stop, so the two cannot be told apart.
  const bool stopping = waiting_since_ >= asked_to_stop_ && waiting_since_ - asked_to_stop_ < 1s;
  const bool overdue = give_up_at_ && now > *give_up_at_;
  if (packet_ && (overdue || (stopping && now - waiting_since_ > kPatienceWithStop))) {
    take_over(Speaker::kStandInForNow);
  } else if (overdue) {
    abandoned_ = speaker_ != Speaker::kStandInForNow ? waiting_->request.id : abandoned_;
    finish({Reply::kBusy, pulse_.call.empty()
                              ? "cudaext's engine is still busy"
                              : "the CUDA driver is still busy with " + pulse_.call});
  } else if (packet_ && now - last_nudge_ > 1s) {
    last_nudge_ = now;
    connection_.send("+");  // Any byte restarts gdb's timer, which would give up on the reply.
  }
}

void Relay::check_health() {
  const Seconds timeout(stand_in_.timeout_seconds);
  const double limit =
      timeout.count() * (pulse_.call == "generateCoredump" ? kPatienceWithDump : 1);
  const Seconds silence = Clock::now() - last_heard_;
  if (!pulse_.call.empty() && pulse_.seconds > limit) {
    lose("the CUDA driver did not answer " + pulse_.call + " within " + whole(limit) +
         "; check the GPU with nvidia-smi, or allow longer with \"set cuda driver-timeout\"");
  } else if (silence > timeout + 1s) {
    lose("cudaext's engine has not answered for " + whole(silence.count()));
  }
}

/// If a process dies as gdb stops all threads, gdb can wait for the stub for ever. It has either
/// shelved the exit, which it reports after any stop, or is still counting stops.
bool Relay::is_end_overlooked() const {
  if (program_ == 0 || stand_in_.has_target()) return false;
  if (stand_in_.stub.focus_runs())
    return kill(static_cast<pid_t>(program_), 0) != 0 && errno == ESRCH;
  return stand_in_.stub.is_held() && gdb_counts_stops() && has_ended(program_);
}

void Relay::check_program() {
  const auto now = Clock::now();
  if (now - last_seen_program_ < kGlance) return;
  if (!is_end_overlooked()) last_seen_program_ = now;
  if (now - last_seen_program_ < kPatienceWithExit) return;
  last_seen_program_ = now;
  process_.reset();
  status_.pid = 0;
  take_over(Speaker::kStandIn);
  if (stand_in_.stub.focus_runs()) {
    stand_in_.stub.report_failure();
  } else {
    stand_in_.stub.report_idle();
  }
}

void Relay::wait(int wake) {
  auto deadline = speaker_ != Speaker::kProcess ? stand_in_.next_tick() : Clock::time_point::max();
  std::array<pollfd, 3> sources{{{wake, POLLIN, 0}, {connection_.descriptor(), POLLIN, 0}, {-1}}};
  if (process_) {
    Channel& channel = process_->channel();
    sources[2] = {channel.descriptor(),
                  static_cast<short>(channel.flush() ? POLLIN : POLLIN | POLLOUT)};
    deadline = std::min(deadline, Clock::now() + (packet_ || waiting_ ? kGlance : 500ms));
  }
  if (stand_in_.stub.focus_runs() || stand_in_.stub.is_held())
    deadline = std::min(deadline, Clock::now() + 500ms);
  wait_for(sources, deadline, std::exchange(active_, false));
}

void Relay::serve() {
  const bool open = !process_ || process_->channel().receive();
  while (std::optional<std::string> message =
             process_ ? process_->channel().next() : std::nullopt) {
    last_heard_ = Clock::now();
    auto taken = unpack<up::Message>(std::move(*message));
    std::visit([this](auto& it) { take(it); }, taken);
  }
  if (process_ && !open) lose("cudaext's engine " + process_->how_it_ended());
  if (process_) check_health();
  if (process_) check_patience();
  check_program();

  if (!connection_.receive()) {
    packet_.reset();
    tap_.reset();
    stand_in_.stub.hang_up();
    if (speaker_ == Speaker::kProcess) hand_over();
  }
  while (const std::optional<std::string> payload = connection_.packets.next())
    take_packet(*payload);
  if (speaker_ != Speaker::kProcess) stand_in_.tick();
  publish_status();
}

}  // namespace cudaext
