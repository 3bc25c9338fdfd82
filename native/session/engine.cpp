#include "session/engine.h"

#include <sys/eventfd.h>

#include "session/requests.h"

namespace cudaext {
namespace {

using Handler = std::function<std::string(Engine&, const std::string&)>;

template <typename Result, typename... Arguments>
Handler handler_for(Result (*function)(Engine&, Arguments...)) {
  return [function](Engine& engine, const std::string& bytes) -> std::string {
    const auto call = [&](const auto&... arguments) { return function(engine, arguments...); };
    const auto arguments = unpack<std::tuple<std::decay_t<Arguments>...>>(bytes);
    if constexpr (std::is_void_v<Result>) {
      std::apply(call, arguments);
      return {};
    } else {
      return pack(std::apply(call, arguments));
    }
  };
}

const std::map<std::string, Handler>& handlers() {
  static const auto all = [] {
    std::map<std::string, Handler> found;
    requests::for_each([&](const char* name, auto function, requests::Kind) {
      found[name] = handler_for(function);
    });
    return found;
  }();
  return all;
}

}  // namespace

Engine::Engine(std::function<void(std::string_view)> send, ProcessMemory process)
    : host(std::move(process)),
      stub(workspace, std::move(send)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd") {}

template <typename Work>
void Engine::guarded(Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    on_error(error);
  }
  note_target();
}

void Engine::note_target() {
  stub.set_target(target_.get());
  if (control() != nullptr) stub.said.doomed = control()->hides_fault();
}

void Engine::handle(std::string_view packet) {
  guarded([&] { stub.handle(packet); });
}

void Engine::adopt(const Conversation& conversation) {
  guarded([&] { stub.adopt(conversation); });
}

Reply Engine::answer(const std::string& name, const std::string& arguments) {
  Reply reply;
  try {
    reply.body = handlers().at(name)(*this, arguments);
  } catch (const DriverError& error) {
    on_error(error);
    reply = {Reply::kError, error.what()};
  } catch (const Unavailable& error) {
    reply = {Reply::kUnavailable, error.what()};
  } catch (const std::exception& error) {
    reply = {Reply::kError, error.what()};
  }
  note_target();
  return reply;
}

void Engine::tick() {
  eventfd_t unused = 0;
  eventfd_read(wake_.get(), &unused);
  guarded([&] {
    if (control() != nullptr) target_->live().connect();
    stub.tick();
  });
}

Clock::time_point Engine::next_tick() {
  const auto due = stub.next_tick();
  return connecting() ? std::min(due, Clock::now() + std::chrono::milliseconds(2)) : due;
}

void Engine::on_error(const std::exception& error) {
  trace("error", error.what());
  // The complaints of a driver whose process is on its way out mean nothing.
  if (target_ && (control() == nullptr || host.lives())) return fail(error.what());
  close_target();
  stub.abandon_step();
}

void Engine::fail(const std::string& cause) {
  std::unique_ptr<Target> lost = take_target();
  if (lost && (stub.said.doomed || !lost->let_go())) held_target_ = std::move(lost);
  lost.reset();
  failure = cause;
  announce_failure(stub.said.doomed ? "The GPU has a fault that the program would never see, so "
                                      "going on ends the program."
                                    : "Host debugging goes on; \"run\" starts afresh.");
}

void Engine::fail_unconnected(const std::string& cause) {
  failure = cause;
  stub.said.doomed = true;
  announce_failure(
      "The program would wait for it in cuInit for ever, so going on ends the program.");
}

void Engine::announce_failure(const char* consequence) {
  workspace.warnings.push_back("GPU debugging has ended for this run: " + failure + ". " +
                               consequence);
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
  note_target();
}

Attachment& Engine::load_driver(const DriverInProcess& library) {
  close_target();
  return attachment_.emplace(library, host, workspace, target_, watch, wake_.get());
}

Attachment& Engine::attachment() {
  if (!attachment_) throw Unavailable(failure.empty() ? "the driver is not loaded" : failure);
  return *attachment_;
}

std::unique_ptr<Target> Engine::take_target() {
  note_target();
  stub.set_target(nullptr);
  if (attachment_) attachment_->abandon();
  attachment_.reset();
  return std::move(target_);
}

void Engine::close_target() {
  take_target();
  held_target_.reset();
}

}  // namespace cudaext
