// For `--stall`. A program can sleep, or wait on a socket, while its kernel hangs. So a thread asks
// the driver, while the program does not, whether the stream of the last launch is still at work.

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "recorder/recorder.h"

namespace cudaext::recorder {
namespace {

constexpr useconds_t kPeriod = 200'000;

std::atomic<u32> prober = 0;  ///< The process that has the thread.
std::atomic<u64> last_context = 0, last_stream = 0;
std::atomic<int> holds = 0;
std::atomic<bool> asking = false;

void* probe(void* /*unused*/) {
  using Call = int (*)(u64);
  const auto set_context = reinterpret_cast<Call>(driver_function("cuCtxSetCurrent"));
  const auto query = reinterpret_cast<Call>(driver_function("cuStreamQuery"));
  Ring& ring = *existing_ring();
  for (u64 seen = 0; set_context != nullptr && query != nullptr; usleep(kPeriod)) {
    if (std::exchange(seen, ring.progress) != ring.progress) continue;
    asking = true;
    u64 stream = holds == 0 ? last_stream.load() : 0;
    if (stream != 0 && set_context(last_context) == 0) {
      if (query(stream) == kNotReady) {
        ++ring.not_ready;
      } else {
        last_stream.compare_exchange_strong(stream, 0);
      }
      set_context(0);
    }
    asking = false;
  }
  return nullptr;
}

void start_probing() {
  if (getenv("CUDAEXT_PROBE") == nullptr) return;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_t thread; pthread_create(&thread, nullptr, probe, nullptr) == 0)
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  atexit(hold_probes);
}

}  // namespace

void note_launch(u32 process, u64 context, u64 stream) {
  last_context.store(context, std::memory_order_relaxed);
  // Work in another thread's own stream also keeps the legacy one busy.
  last_stream.store(stream == kThreadsStream ? kLegacyStream : stream, std::memory_order_release);
  if (prober.load(std::memory_order_relaxed) != process && prober.exchange(process) != process)
    start_probing();
}

void hold_probes() {
  constexpr int kMostWaits = 2000;
  ++holds;
  last_stream = 0;
  for (int waits = 0; asking && prober == static_cast<u32>(getpid()) && waits < kMostWaits; ++waits)
    usleep(1000);
}

void release_probes() { --holds; }

}  // namespace cudaext::recorder
