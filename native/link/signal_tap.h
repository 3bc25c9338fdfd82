#pragma once

#include <array>
#include <csignal>

namespace cudaext {

/// Hears SIGINT and SIGTERM while gdb's thread waits for an engine, where gdb would only take note
/// of them. It passes them on when it ends. There can be one at a time.
class SignalTap {
 public:
  SignalTap();
  SignalTap(const SignalTap&) = delete;
  SignalTap& operator=(const SignalTap&) = delete;
  ~SignalTap();

  /// Also true of a signal that the plugin is holding back.
  static bool heard();

 private:
  std::array<struct sigaction, 2> before_{};
};

}  // namespace cudaext
