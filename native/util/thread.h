#pragma once

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <thread>

namespace cudaext {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Starts a thread that takes no signals, so that it cannot steal gdb's. Threads that it starts,
/// the driver's among them, inherit that.
template <typename Body>
std::thread start_thread(const char* name, Body body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(body));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace cudaext
