#pragma once

#include <future>

#include "remote/connection.h"
#include "remote/stub.h"

namespace cudaext {

/// The thread that serves gdb's packets and the plugin's requests, and all that it owns.
class Engine {
 public:
  explicit Engine(const std::string& directory);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const std::string& socket_path() const { return connection_.path(); }

  /// Runs `work()` on the engine's thread. It must own what it touches, since its caller may be
  /// interrupted. Every driver call has a deadline, so it ends.
  template <typename Work>
  auto post(Work work) {
    auto task = std::make_shared<std::packaged_task<decltype(work())()>>(
        [this, work = std::move(work)]() mutable {
          try {
            return work();
          } catch (const DriverError& error) {
            fail(error);
            throw;
          } catch (const DriverStalled& error) {
            fail(error);
            throw;
          }
        });
    auto result = task->get_future();
    enqueue([task] { (*task)(); });
    return result;
  }
  /// The user has pressed Ctrl-C: give up on a driver call that is taking long. From any thread.
  void interrupt() { interrupted_ = true; }

  // The rest is for the engine's thread.

  /// Throws Unavailable if there is none.
  Target& target();
  bool has_target() const { return target_ != nullptr; }
  /// Devices can share addresses; that of the focus is preferred.
  CodePlace place(u64 address);
  void open_dump(Descriptor file);
  Handshake load_driver(const std::string& library);
  /// Returns false if it is too early.
  bool initialize_driver(u32 pid, bool attaching);
  void close_target();
  void set_timeout(Seconds timeout) { driver_thread_.timeout = timeout; }

  Workspace workspace;
  Stub stub;
  /// Why GPU debugging ended early; empty if it did not.
  std::string failure;

 private:
  void enqueue(std::function<void()> task);
  void serve();
  void wait();
  void watch_stall();
  bool impatient(Seconds waited);
  void fail(const std::exception& error);
  template <typename Work>
  void guarded(Work work);

  Connection connection_;
  Descriptor wake_;
  DriverThread driver_thread_;
  std::unique_ptr<Driver> loaded_driver_;
  std::unique_ptr<Target> target_;
  u32 pid_ = 0;
  bool connecting_ = false;
  bool answering_ = false;  ///< gdb is waiting for the reply to a packet.
  Clock::time_point running_since_;
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace cudaext
