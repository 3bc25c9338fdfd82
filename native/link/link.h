#pragma once

#include "link/relay.h"

namespace cudaext {

/// gdb's door to an engine, near or far: a Relay on a thread of its own. For gdb's thread.
class Link {
 public:
  Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// Returns the path of a socket in `directory`, for gdb to connect to.
  std::string listen(const std::string& directory);
  EngineStatus status() const { return relay_.status(); }
  /// Runs `work` on the relay's thread and waits for it.
  void with_relay(const std::function<void(Relay&)>& work);
  /// Returns the packed result. Throws what the request threw, or Busy if the user has lost
  /// patience. The wait ends, since an engine that does not answer is killed.
  std::string ask(const std::string& name, const std::string& arguments);
  void tell(const std::string& name, const std::string& arguments);

 private:
  void post(std::function<void()> task);
  void serve();

  Relay relay_;
  Descriptor wake_;
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace cudaext
