#include "session/engine.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "session/host_process.h"

namespace cudaext {

using namespace std::chrono_literals;

Engine::Engine(const std::string& directory)
    : stub(workspace, [this](std::string_view bytes) { connection_.send(bytes); }),
      connection_(directory),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd") {
  driver_thread_.impatient = [this](Seconds waited) { return impatient(waited); };
  thread_ = start_thread("cudaext-engine", [this] { serve(); });
}

Engine::~Engine() {
  closing_ = true;
  eventfd_write(wake_.get(), 1);
  thread_.join();
}

void Engine::enqueue(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  eventfd_write(wake_.get(), 1);
}

template <typename Work>
void Engine::guarded(Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    fail(error);
  }
}

void Engine::serve() {
  while (!closing_) {
    wait();
    if (!connection_.receive()) stub.hang_up();
    while (const std::optional<std::string> packet = connection_.packets.next()) {
      answering_ = true;
      guarded([&] { stub.handle(*packet); });
      answering_ = false;
    }
    std::unique_lock lock(mutex_);
    const auto tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (const auto& task : tasks) task();
    interrupted_ = false;
    watch_stall();
    guarded([&] {
      connecting_ = target_ && target_->control() != nullptr && !target_->live().connect();
      stub.tick();
    });
  }
  close_target();
}

void Engine::wait() {
  // A packet can have been taken in while we were waiting for the driver.
  const bool packet_waiting = connection_.packets.waiting().find('#') != std::string_view::npos;
  const auto now = Clock::now();
  std::chrono::milliseconds longest = driver_thread_.stuck() ? 100ms : 1h;
  if (connecting_) longest = 2ms;
  const auto until = packet_waiting ? now : std::clamp(stub.next_tick(), now, now + longest);
  std::array<pollfd, 2> sources{{{wake_.get(), POLLIN, 0}, {connection_.descriptor(), POLLIN, 0}}};
  poll(sources.data(), sources.size(),
       static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(until - now).count()));
  eventfd_t unused = 0;
  eventfd_read(wake_.get(), &unused);
}

bool Engine::impatient(Seconds waited) {
  if (waited < 1s) return false;
  // Any byte restarts gdb's own timer, which would otherwise give up on a reply out of step.
  connection_.send("+");
  connection_.receive();
  const std::string_view waiting = connection_.packets.waiting();
  const bool asked_to_stop = std::ranges::any_of(
      std::array{"$vCont;t", "$vCtrlC", "$vKill", "$D"},
      [&](const char* packet) { return waiting.find(packet) != std::string_view::npos; });
  // While gdb waits for a reply it cannot act on Ctrl-C, so it is not kept waiting for long.
  if (waited > 10s && (answering_ || waiting.find('#') != std::string_view::npos)) return true;
  return interrupted_ || closing_ || (waited > 3s && (asked_to_stop || has_unseen_interrupt(pid_)));
}

// A program whose driver has stalled will block at its next CUDA call, so no resume is left to
// run for longer than the driver's own deadline.
void Engine::watch_stall() {
  if (!driver_thread_.stuck() || !stub.focus_runs()) {
    running_since_ = Clock::now();
  } else if (Clock::now() - running_since_ > driver_thread_.timeout) {
    workspace.warnings.emplace_back(
        "The CUDA driver still has not answered, and the program may be waiting for it. "
        "\"kill\" ends the program.");
    stub.report_failure();
  }
}

void Engine::fail(const std::exception& error) {
  const bool expected = target_ && target_->control() != nullptr && !target_->process_lives();
  const bool was_open = target_ != nullptr;
  close_target();
  if (expected || !was_open) return stub.abandon_step();
  failure = error.what();
  workspace.warnings.push_back("GPU debugging has ended for this run: " + failure +
                               ". Host debugging goes on; \"run\" starts afresh.");
  stub.report_failure();
}

Target& Engine::target() {
  if (!target_) {
    throw Unavailable(failure.empty() ? "No GPU is being debugged. Run a CUDA program, or open a "
                                        "dump with \"cuda core FILE\"."
                                      : "GPU debugging has ended for this run: " + failure + ".");
  }
  return *target_;
}

CodePlace Engine::place(u64 address) {
  if (const LaneView* view = target_ ? target_->focus().view() : nullptr) {
    if (const CodePlace own = workspace.catalog.place(view->lane().warp.device, address))
      return own;
  }
  const std::vector<CodePlace> places = workspace.catalog.places(address);
  return places.empty() ? CodePlace{} : places.front();
}

void Engine::open_dump(Descriptor file) {
  close_target();
  failure.clear();
  target_ = std::make_unique<Target>(workspace, std::move(file));
  stub.set_target(target_.get());
}

Handshake Engine::load_driver(const std::string& library) {
  close_target();
  failure.clear();
  loaded_driver_ = std::make_unique<Driver>(driver_thread_, library, wake_.get());
  return loaded_driver_->handshake();
}

bool Engine::initialize_driver(u32 pid, bool attaching) {
  if (!loaded_driver_) throw Unavailable("the driver is not loaded");
  pid_ = pid;
  if (!(attaching ? loaded_driver_->initialize() : loaded_driver_->rehearse())) return false;
  target_ = std::make_unique<Target>(workspace, std::move(loaded_driver_), pid);
  target_->control()->in_transition = attaching;
  stub.set_target(target_.get());
  return true;
}

void Engine::close_target() {
  stub.set_target(nullptr);
  target_.reset();
  loaded_driver_.reset();
}

}  // namespace cudaext
