#pragma once

#include <regex.h>

#include "device/live.h"
#include "view/program.h"

namespace cudaext {

/// Which launches the user wants to stop at or hear of. It outlives a run.
class LaunchPolicy {
 public:
  /// "none", "all", "application", "system", or an extended regular expression. Throws Error.
  void set_breaks(const std::string& setting);
  bool breaks_at(const Function& kernel, bool system) const;
  bool any_breaks() const { return setting_ != "none" || !once.empty(); }

  bool log = false;
  /// The plugin sets a breakpoint where a launch is about to stop, so that gdb reports a hit.
  bool marked = false;
  /// A kernel, by its unqualified name, to stop at the next launch of.
  std::string once;
  /// Graph launches are not announced, so nothing may rely on announcements once there are graphs.
  bool graphs = false;
  /// Changes whenever breaks_at() may have.
  u64 generation = 0;

 private:
  std::string setting_ = "none";
  std::shared_ptr<regex_t> pattern_;
};

/// Stops exactly once at each wanted launch: when thread 0 of block 0 reaches the kernel's entry.
///
/// That needs no grid ids, which graph replays use again. Every other warp hits the breakpoint as
/// well, so for a grid of many waves it is lifted until the kernel's next launch is announced.
class Launches {
 public:
  static constexpr u64 kLargeLaunch = 1 << 14;  ///< In threads.

  Launches(const Program& program, LaunchPolicy& policy, bool announced_reliably = true)
      : program_(program), policy_(policy), announced_reliably_(announced_reliably) {}

  const std::set<LiveDevice::Site>& sites();
  /// Returns a line for the launch log, or nothing.
  std::optional<std::string> announce(u32 device, i64 grid, u64 entry, Dim3 size, Dim3 block_size,
                                      bool system);
  /// Whether `warp`, which has just stopped, is the first of a launch to stop at.
  bool claim(const Warp& warp);
  /// Whether a launch has been seen of the kernel at `address`, or for a device function, of any
  /// kernel in its module.
  bool may_have_run(u64 address) const;
  /// Whether every launch of the module's kernels will be announced, if announcements are on.
  bool are_announced(Module& module) const {
    return announced_reliably_ && !policy_.graphs && !module.launches_from_device();
  }
  /// Changes with each announced launch that could reach `place`.
  u64 count(const CodePlace& place) const;
  bool ran_large(const Module& module, const Function& kernel) const {
    return large_.contains({module.id(), kernel.code.low});
  }

 private:
  const Program& program_;
  LaunchPolicy& policy_;
  bool announced_reliably_;
  std::set<LiveDevice::Site> sites_;
  std::optional<std::pair<u64, u64>> sites_generation_;
  std::set<LiveDevice::Site> lifted_;
  std::set<LiveDevice::Site> system_kernels_;
  std::map<LiveDevice::Site, std::set<i64>> awaited_;
  std::map<LiveDevice::Site, u64> launched_;
  std::map<u32, u64> launched_modules_;
  std::set<std::pair<u32, LinkAddress>> large_;
};

}  // namespace cudaext
