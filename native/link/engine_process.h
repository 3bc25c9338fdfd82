#pragma once

#include "link/channel.h"

namespace cudaext {

/// A `cudaext-engine` that gdb has started. It is killed and reaped when this ends.
class EngineProcess {
 public:
  /// Throws Error.
  EngineProcess(const std::string& executable, u32 program);
  EngineProcess(const EngineProcess&) = delete;
  EngineProcess& operator=(const EngineProcess&) = delete;
  ~EngineProcess();

  pid_t pid() const { return pid_; }
  Channel& channel() { return *channel_; }
  void send(const down::Message& message) { channel_->send(pack(message)); }
  /// Call it once the channel has closed: "has died of signal 9".
  std::string how_it_ended();

 private:
  std::optional<int> reap(Seconds patience);

  pid_t pid_ = 0;
  bool reaped_ = false;
  std::optional<Channel> channel_;
};

}  // namespace cudaext
