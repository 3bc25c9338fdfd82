#include "link/signal_tap.h"

#include <unistd.h>

#include <atomic>

namespace cudaext {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM};
std::atomic<int> caught = 0;

void note(int signal) { caught = signal; }

}  // namespace

SignalTap::SignalTap() {
  struct sigaction ours {};
  ours.sa_handler = note;
  ours.sa_flags = SA_RESTART;
  for (size_t index = 0; index < kSignals.size(); ++index)
    sigaction(kSignals[index], &ours, &before_[index]);
}

SignalTap::~SignalTap() {
  for (size_t index = 0; index < kSignals.size(); ++index) {
    struct sigaction now {};
    sigaction(kSignals[index], nullptr, &now);
    if (now.sa_handler == note) sigaction(kSignals[index], &before_[index], nullptr);
  }
  if (const int signal = caught.exchange(0)) kill(getpid(), signal);
}

bool SignalTap::heard() {
  sigset_t pending;
  sigpending(&pending);
  return caught != 0 || sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

}  // namespace cudaext
