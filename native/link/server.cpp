#include "link/server.h"

#include <unistd.h>

#include "host/host_process.h"
#include "symbols/host_abi.h"

namespace cudaext {
namespace {

using namespace std::chrono_literals;
constexpr auto kPulse = 250ms;
/// How long the process may take to leave the program, once gdb has gone.
constexpr auto kLongestFarewell = 10s;

}  // namespace

Server::Server(Descriptor channel, ProcessMemory host)
    : engine_([this](std::string_view bytes) { output_.bytes += bytes; }, std::move(host)),
      channel_(std::move(channel)) {
  engine_.workspace.on_grip = [this](Grip grip) {
    planted_ = grip == Grip::kPlanted;
    const std::lock_guard lock(mutex_);
    channel_.send(pack(up::Message(grip)));
  };
}

void Server::take(const down::Packet& packet) {
  engine_.handle(packet.payload);
  output_.answers_packet = true;
  report(true);
}

void Server::take(const down::Request& request) {
  output_.reply = engine_.answer(request.name, request.arguments);
  output_.request = request.id;
  report(request.id != 0);
}

void Server::take(const down::HandOver& hand_over) {
  output_.turn = hand_over.turn;
  engine_.workspace.breakpoints.remove_all();
  for (const auto& [address, conditions] : hand_over.breakpoints)
    engine_.workspace.breakpoints.insert(address, conditions);
  engine_.adopt(hand_over.said);
  report(true);
}

void Server::take(const down::Hooks& hooks) {
  const std::lock_guard lock(mutex_);
  originals_ = hooks.originals;
}

void Server::take(const down::Ping&) {
  output_.answers_ping = true;
  report(true);
}

void Server::report(bool always) {
  doomed_ = engine_.stub.said.doomed;
  if (!always && output_.bytes.empty() && output_.said == engine_.stub.said &&
      output_.has_target == engine_.has_target() && output_.connecting == engine_.connecting() &&
      output_.failure == engine_.failure)
    return;
  output_.said = engine_.stub.said;
  output_.has_target = engine_.has_target();
  output_.connecting = engine_.connecting();
  output_.stranded = engine_.stranded();
  output_.failure = engine_.failure;
  const std::string message = pack(up::Message(output_));
  output_.bytes.clear();
  output_.answers_packet = output_.answers_ping = false;
  output_.request = 0;
  output_.reply = {};
  const std::lock_guard lock(mutex_);
  channel_.send(message);
}

void Server::run() {
  start_thread("cudaext-watch", [this] { keep_watch(); }).detach();
  for (bool active = false, open = true; open;) {
    std::unique_lock lock(mutex_);
    const short wanted = channel_.flush() ? POLLIN : POLLIN | POLLOUT;
    lock.unlock();
    std::array<pollfd, 2> sources{
        {{channel_.descriptor(), wanted, 0}, {engine_.wake(), POLLIN, 0}}};
    wait_for(sources, engine_.next_tick(), std::exchange(active, false));
    open = channel_.receive();
    while (std::optional<std::string> message = channel_.next()) {
      std::visit([this](const auto& it) { take(it); }, unpack<down::Message>(std::move(*message)));
      active = true;
    }
    if (!open) break;
    engine_.tick();
    report(false);
  }
  restore_hooks();
  leave_program();
  _exit(0);
}

void Server::keep_watch() {
  u64 serial = 0;
  Clock::time_point since;
  for (pollfd end{channel_.descriptor(), POLLRDHUP, 0}; poll(&end, 1, kPulse.count()) <= 0;) {
    const char* call = engine_.watch.name;
    if (const u64 now = engine_.watch.serial; std::exchange(serial, now) != now)
      since = Clock::now();
    const up::Pulse pulse{call != nullptr ? call : "", Seconds(Clock::now() - since).count()};
    const std::lock_guard lock(mutex_);
    if (channel_.flush()) channel_.send(pack(up::Message(pulse)));
  }
  restore_hooks();
  std::this_thread::sleep_for(
      std::min<Seconds>(Seconds(engine_.timeout_seconds), kLongestFarewell));
  end_program_if_unsafe();
  _exit(1);
}

void Server::end_program_if_unsafe() const {
  if ((doomed_ || planted_) && engine_.host.lives())
    kill(static_cast<pid_t>(engine_.host.pid()), SIGKILL);
}

void Server::restore_hooks() {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, original] : std::exchange(originals_, {})) {
    u8 now = 0;
    if (engine_.host.read(address, bytes_of(now)) && now == host::kBreakpointInstruction)
      engine_.host.write(address, Bytes{original});
  }
}

// A gdb that ends in good order has closed the target.
void Server::leave_program() {
  const auto pid = static_cast<pid_t>(engine_.host.pid());
  try {
    // The kernel closes a process's files before it lets go of those that it traces.
    while (engine_.control() != nullptr && engine_.host.lives() && is_traced(pid))
      std::this_thread::sleep_for(1ms);
    if (engine_.control() != nullptr && engine_.host.lives()) {
      engine_.attachment().begin_detach();
      const Seconds timeout(engine_.timeout_seconds);
      for (Errand errand; (errand = engine_.attachment().next(timeout)).kind != Errand::kDone;) {
        if (errand.kind == Errand::kCall) call_in_process(pid, errand.function, timeout);
        std::this_thread::sleep_for(1ms);
        engine_.tick();
      }
    }
  } catch (const std::exception& error) {
    trace("error", error.what());
  }
  engine_.close_target();
  doomed_ = engine_.stub.said.doomed;
  end_program_if_unsafe();
}

}  // namespace cudaext
