#pragma once

#include <mutex>

#include "link/channel.h"

namespace cudaext {

/// The engine's process. One thread serves gdb and makes every driver call. Another tells gdb which
/// call that is in, and sees to it that the process ends with gdb whatever the driver does.
class Server {
 public:
  static constexpr int kChannel = 3;  ///< The descriptors that the process is started with.
  static constexpr int kMemory = 4;

  Server(Descriptor channel, ProcessMemory host);
  /// Ends the process once gdb has gone.
  [[noreturn]] void run();

 private:
  void take(const down::Packet& packet);
  void take(const down::Request& request);
  void take(const down::HandOver& hand_over);
  void take(const down::Hooks& hooks);
  void take(const down::Ping& ping);
  void report(bool always);
  [[noreturn]] void keep_watch();
  void restore_hooks();
  void leave_program();
  void end_program_if_unsafe() const;

  up::Output output_;
  Engine engine_;
  std::mutex mutex_;  ///< For what both threads use: the channel's queue and the hooks.
  Channel channel_;
  std::map<u64, u8> originals_;
  std::atomic<bool> doomed_ = false, planted_ = false;
};

}  // namespace cudaext
