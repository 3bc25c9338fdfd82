#pragma once

#include <deque>
#include <functional>
#include <list>

#include "gpu/warp.h"

namespace fake {

constexpr u32 kSms = 8, kWarpsPerSm = 64;

/// Sends the reply to a request, now or later.
using Respond = std::function<void(u32 result, u64 value, std::string_view data)>;

struct Call {
  Request request;
  std::string data;
  Respond respond;

  u64 operator[](size_t index) const { return request.arguments.at(index); }
  void reply(u32 result = 0, u64 value = 0, std::string_view bytes = {}) const {
    respond(result, value, bytes);
  }
};

/// Thrown by a request's handler to reply with an error.
struct Refusal {
  u32 result;
};

inline void require(bool condition, u32 result) {
  if (!condition) throw Refusal{result};
}

struct Sm {
  std::array<std::unique_ptr<Warp>, kWarpsPerSm> warps;
  Fault fault;

  template <typename Test>
  u64 slots_where(Test test) const {
    u64 mask = 0;
    for (const auto& warp : warps) mask |= warp && test(*warp) ? u64{1} << warp->slot : 0;
    return mask;
  }
  u64 valid() const {
    return slots_where([](const Warp&) { return true; });
  }
  u64 broken() const { return slots_where(std::mem_fn(&Warp::broken)); }
};

struct Device {
  std::array<Sm, kSms> sms;
  std::list<Grid> grids;  ///< In launch order, until they finish.
  u64 last_grid = 0;
  u32 next_sm = 0;
  bool suspended = false;
};

struct Context {
  u32 device = 0, tid = 0;
  Status error = kSuccess;  ///< Sticky.
};

/// A step or a run to an address, which lasts as long as its warps take.
struct Motion {
  Call call;
  Sm* sm = nullptr;
  u64 slots = 0;
  std::optional<u64> target;
  u64 steps = 0, moved = 0;
};

class Gpu;

struct Debugger {
  u32 session = 0;
  std::optional<u32> withheld;
  std::function<void()> notify;
  std::shared_ptr<Gpu> gpu;  ///< An empty one while there is no application.
  std::deque<CUDBGEvent> async_events;
  bool announce_launches = true, stub_ready = false, detaching = false, awaits_detach = false;
};

/// The devices as one application sees them.
class Gpu {
 public:
  Gpu(u64 base, u32 device_count) : memory(base), devices(device_count) {}

  /// Does a little work. Returns whether there may be more.
  bool advance();

  /// Queues a synchronous event. Later events and actions wait until it is acknowledged.
  void announce(u64 context, const CUDBGEvent& event);
  void then(std::function<void()> action);
  std::optional<CUDBGEvent> take_event();
  void acknowledge();

  void announce_context(u64 id, CUDBGEventKind kind);
  void announce_module(const Module& module, CUDBGEventKind kind);
  void announce_functions(const Module& module);

  /// Takes a debugger, and tells it of everything that exists.
  void adopt(Debugger& client);
  /// The debugger has died. Its breakpoints stay, and so does a suspension.
  void lose_debugger();
  /// Lets the application run on without its debugger.
  void release();
  /// Drops a context's grids wherever they have got to.
  void cancel(u64 context);
  bool in_use(const Device& device) const;

  Memory memory;
  std::vector<Device> devices;
  std::map<u64, Context> contexts;
  std::map<u64, std::shared_ptr<Module>> modules;
  u64 last_handle = 0x5000;
  bool eager = false;
  bool cold = getenv("FAKE_CUDA_COLD") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  std::string output;       ///< For the application's stderr, at its next synchronization.
  std::list<Call> waiting;  ///< For grids to finish: {context, stream or 0}.
  std::optional<Motion> motion;

  Debugger* debugger = nullptr;
  u32 client_pid = 0, session = 0;  ///< The debugger that the application was told of.
  bool attaching = false;
  bool locked = false;  ///< By an application thread, which an attach must wait for.

 private:
  enum class Delivery : u8 { kUnsent, kSent, kRead };

  void post(const CUDBGEvent& event) const;
  void deliver();
  void answer_waiting();

  bool is_debugged(const Device& device) const;
  bool is_debugged(const Warp& warp) const;
  bool run(Device& device);

  bool run_warps(Device& device);
  bool run_warp(Sm& sm, u32 slot, std::optional<u64> target = {});
  void execute(Sm& sm, u32 slot);
  void report_stop(Device& device);
  void fail_contexts(Device& device);
  bool continue_step(Motion& step);
  void continue_motion();

  struct Pending {
    CUDBGEvent event{};
    std::function<void()> action;  ///< Instead of the event.
  };
  std::deque<Pending> script_;
  Delivery delivery_ = Delivery::kUnsent;
  bool orphaned_ = false;
};

/// Lets a device run, forgetting why it stopped.
void resume(Device& device);
/// The driver takes any warp that has halted just after a breakpoint to have hit it, and moves it
/// back. One that had jumped there then runs that instruction by mistake.
void halt(Sm& sm);

/// These throw Refusal.
void serve_application(Gpu& gpu, const Call& call);
void serve_debugger(Debugger& debugger, const Call& call);
/// The debugger's requests that read or write a suspended device.
void serve_inspection(Gpu& gpu, const Call& call);

Device& device_of(Gpu& gpu, const Call& call);
Sm& stopped_sm(Gpu& gpu, const Call& call);
Warp& stopped_warp(Gpu& gpu, const Call& call);
/// The instruction of a loaded function at `address`.
Instruction& instruction_at(Gpu& gpu, u64 device, u64 address);

inline CuDim3 api_dim(Dim3 value) { return {value.x, value.y, value.z}; }

}  // namespace fake
