#pragma once

#include <map>
#include <set>

#include "device/overlay.h"
#include "driver/driver.h"
#include "host/process_memory.h"

namespace cudaext {

/// What an engine that died now would leave on the GPUs.
enum class Grip : u8 {
  kNone,
  kHeld,     ///< A suspension.
  kPlanted,  ///< A thread could be at a breakpoint, or meet one.
};

/// The GPUs of a running process. Reading needs them suspended.
class LiveDevice final : public Device {
 public:
  /// `driver` must be initialised.
  LiveDevice(Driver& driver, const ProcessMemory& host);

  std::vector<DeviceInfo> devices() override { return devices_; }
  std::vector<ContextInfo> contexts() override { return contexts_; }
  const std::vector<Warp>& warps() override;
  std::optional<Warp> warp(WarpId id) override;
  Grid grid(u32 device, i64 id) override;
  std::vector<SmFault> faults() override;
  std::vector<u64> return_addresses(LaneId lane) override;
  u32 register_count(WarpId warp, RegisterFile file) override;
  u32 shared_size(WarpId warp) override;
  u32 read_register(LaneId lane, RegisterFile file, u32 number) override;
  void write_register(LaneId lane, RegisterFile file, u32 number, u32 value) override;
  void read(LaneId lane, Space space, u64 address, std::span<u8> out) override;
  void write(LaneId lane, Space space, u64 address, ByteSpan data) override;
  Range constant_bank(const Grid& grid, u32 bank) override;
  Presence presence(LaneId lane, Space space, u64 address) override;
  std::vector<u64> launch_stack(const Grid& grid) override;

  /// The devices that the driver will not let us debug.
  const std::vector<u32>& withheld() const { return withheld_; }

  /// The events that are waiting. Unless `acknowledge` follows, a synchronous one keeps the host
  /// thread that raised it blocked.
  struct Events {
    std::vector<CUDBGEvent> list;
    bool synchronous = false;
  };
  Events take_events();
  void acknowledge();
  void add_context(ContextInfo context);
  void remove_context(u64 context);
  Bytes image(u32 device, u64 handle, u64 size);
  std::vector<CUDBGLoadedFunctionInfo> loaded_functions(u32 device, u64 handle, u32 from, u32 to);
  void announce_launches(bool on);
  /// Whether every launch outside a graph is then announced.
  bool announces_reliably() const { return driver_.handshake().driver < kDescriptorAttachApi; }
  bool sends_suspensions() const { return sends_suspensions_; }
  /// Call it often, until the driver has ended its rehearsal and has its session with the program.
  void connect();

  /// The driver has suspended every device by itself, also those with no context.
  void note_suspension(bool faulted);
  /// Whether it has told of a fault since the devices last ran.
  bool fault_signalled() const { return fault_signalled_; }
  /// Both do nothing if the devices are already so.
  void suspend();
  void resume();
  bool suspended() const { return suspended_; }
  Grip grip() const { return grip_; }
  /// `tell` hears of a tighter grip beforehand, and of a looser one once the GPUs run.
  void on_grip(std::function<void(Grip)> tell) { tell_grip_ = std::move(tell); }

  /// Both return false if the driver cannot, which is routine. Neither may be given a warp that
  /// could wait for another: the driver would block until it had finished waiting.
  bool step(LaneId lane);
  bool run_until(WarpId sm, u64 slots, u64 address);

  using Site = std::pair<u32, u64>;  ///< Device and address.
  /// Makes the driver's breakpoints equal `wanted`; returns those that it could not set, and why.
  std::map<Site, std::string> set_breakpoints(const std::set<Site>& wanted);
  const std::set<Site>& breakpoints() const { return planted_; }
  /// For breakpoints that went away with their module.
  void forget_breakpoints(const std::function<bool(Site)>& gone) { std::erase_if(planted_, gone); }

  /// Has the driver put back its own copy of an instruction that has no breakpoint. That also makes
  /// the GPU see what has been written elsewhere.
  void restore_code(Site site);
  /// From now on, threads at these addresses are shown where they stand for.
  void add_detour(Overlay added);
  /// Given the address that each stands for.
  void forget_detours(const std::function<bool(Site)>& gone);
  bool in_detour(const Warp& warp) const;
  /// Whether a stub has sent it to its function's trap, and so has yet to run its instruction.
  bool is_trapped(const Warp& warp) const { return trapped_.contains(warp.id); }
  /// The highest address in `range` that a thread in such code may yet run.
  std::optional<u64> last_in_detour(u32 device, Range range);

  /// Whether the address is in an allocation on a GPU, and so all of its page is mapped.
  bool is_allocated(u64 address);

  void write_dump(const std::string& path);

 private:
  void resume_held();
  void set_grip(Grip grip);
  void hide_detours(Warp& warp);
  void hide_detours_in(const std::string& dump_path);
  /// Where a detour has put a register's value, if it has.
  std::optional<u64> saved_at(LaneId lane, RegisterFile file, u32 number);
  void remember_parked(Warp& warp);
  void add_unreported(std::vector<Warp>& all);
  void read_windows(Grid& grid);
  CUDBGResult read_piece(LaneId lane, Space space, u64 address, std::span<u8> out);
  CUDBGResult write_piece(LaneId lane, Space space, u64 address, ByteSpan data);
  bool reads_global(u64 address);
  std::vector<u32> busy_devices() const;
  std::vector<u32> read_predicates(LaneId lane, RegisterFile file);

  Driver& driver_;
  const DebugApi& api_;
  const ProcessMemory& host_;
  std::vector<DeviceInfo> devices_;
  std::vector<u32> withheld_;
  std::vector<ContextInfo> contexts_;
  std::set<Site> planted_;
  std::function<void(Grip)> tell_grip_ = [](Grip) {};
  Grip grip_ = Grip::kNone;
  std::set<u32> held_;  ///< The devices that the driver has suspended.
  bool suspended_ = false;
  bool all_held_ = false;
  bool fault_signalled_ = false;
  bool sends_suspensions_ = false;
  bool announcing_ = true;  // The driver's default.
  /// Warps that a breakpoint or a step has stopped. The driver forgets that of every warp on an SM
  /// as soon as one of them is stepped.
  std::set<WarpId> parked_;
  std::map<WarpId, Warp> last_seen_;  ///< Since the devices were suspended.
  Overlay overlay_;
  std::map<LaneId, u64> detoured_;  ///< The true PCs of the lanes that are in it.
  std::set<WarpId> trapped_;
  std::optional<std::vector<Warp>> warps_;
  std::map<std::pair<u32, i64>, Grid> grids_;
};

}  // namespace cudaext
