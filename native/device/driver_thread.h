#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <string>

#include "util/error.h"
#include "util/thread.h"

namespace cudaext {

/// The one thread that calls the driver. Its caller waits with a deadline and can walk away.
class DriverThread {
 public:
  /// Called now and then during a wait, with its length so far. Returning true gives up.
  using Impatience = std::function<bool(Seconds)>;

  DriverThread();
  DriverThread(const DriverThread&) = delete;
  DriverThread& operator=(const DriverThread&) = delete;
  ~DriverThread();

  /// Runs `work` there and returns its result, or throws DriverStalled naming `what`. `work` must
  /// own all that it touches, since it may finish long after its caller has given up. Until it
  /// does, every call fails at once. One caller at a time.
  template <typename Work>
  auto call(const char* what, Work work, double patience = 1) {
    auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto result = task->get_future();
    run(
        what, [task] { (*task)(); }, patience);
    return result.get();
  }

  /// Whether a call that was given up on has yet to return.
  bool stuck() const { return shared_->busy; }

  Seconds timeout{15};
  Impatience impatient;

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<void()> job;
    std::atomic<bool> busy = false;
    bool closing = false;
  };
  static void serve(Shared& shared);
  void run(const char* what, std::function<void()> job, double patience);

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::thread thread_;
  std::string last_call_;
};

}  // namespace cudaext
