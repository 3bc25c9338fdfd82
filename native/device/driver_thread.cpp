#include "device/driver_thread.h"

#include <cmath>

namespace cudaext {
namespace {

using namespace std::chrono_literals;

/// Most calls take 20 microseconds and come in long runs, so each side spins before it sleeps.
void spin_until(const std::atomic<bool>& flag, bool wanted) {
  for (const auto limit = Clock::now() + 200us; flag != wanted && Clock::now() < limit;) {
    std::this_thread::yield();
  }
}

}  // namespace

DriverThread::DriverThread()
    : thread_(start_thread("cudaext-driver", [shared = shared_] { serve(*shared); })) {}

DriverThread::~DriverThread() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->closing = true;
  }
  shared_->changed.notify_all();
  shared_->busy ? thread_.detach() : thread_.join();
}

void DriverThread::serve(Shared& shared) {
  while (true) {
    spin_until(shared.busy, true);
    std::unique_lock lock(shared.mutex);
    shared.changed.wait(lock, [&] { return shared.busy || shared.closing; });
    if (!shared.busy) return;
    lock.unlock();
    std::exchange(shared.job, nullptr)();
    lock.lock();
    shared.busy = false;
    lock.unlock();
    shared.changed.notify_all();
  }
}

void DriverThread::run(const char* what, std::function<void()> job, double patience) {
  if (shared_->busy) {
    throw DriverStalled("the CUDA driver still has not answered " + last_call_ +
                        "; restart gdb, and check the GPU with nvidia-smi");
  }
  last_call_ = what;
  std::unique_lock lock(shared_->mutex);
  shared_->job = std::move(job);
  shared_->busy = true;
  lock.unlock();
  shared_->changed.notify_all();

  const auto start = Clock::now();
  spin_until(shared_->busy, false);
  while (shared_->busy) {
    lock.lock();
    const bool done = shared_->changed.wait_until(lock, std::chrono::system_clock::now() + 50ms,
                                                  [&] { return !shared_->busy; });
    lock.unlock();
    const Seconds waited = Clock::now() - start;
    if (!done && (waited > timeout * patience || (impatient && impatient(waited)))) {
      throw DriverStalled("the CUDA driver did not answer " + last_call_ + " within " +
                          std::to_string(std::lround(waited.count())) +
                          " s; check the GPU with nvidia-smi, or allow longer with \"set cuda "
                          "driver-timeout\"");
    }
  }
}

}  // namespace cudaext
