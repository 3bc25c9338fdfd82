#include "control/run_control.h"
#include "sass/sync.h"

// The part of run control that takes warps clear of a breakpoint on an atomic.
//
// A warp leaves a breakpoint from the next instruction. If the GPU halts again before it has
// fetched that, the driver moves it back, and it makes its atomic twice. So it is first taken one
// further, with the breakpoint lifted and the other warps held.

namespace cudaext {

/// Where a warp is clear, or has to be judged again. Empty if it cannot be taken there.
std::set<u64> RunControl::way_past(const Warp& warp, u64 atomic) {
  const u32 gpu = warp.id.device;
  const u64 next = atomic + kInstructionSize;
  const auto is_planted = [&](u64 pc) { return device_.breakpoints().contains({gpu, pc}); };
  const auto in = program_.instruction(gpu, next);
  const bool branches = in && in->flow() == sass::Flow::kBranch;
  if (!in || (!branches && in->flow() != sass::Flow::kNext) || waits_for_warpgroup(*in)) return {};
  if (warp.leader_pc() == atomic && (is_planted(next) || watches_.stores().contains({gpu, next})))
    return {next};
  std::set<u64> stops;
  if (in->falls_through()) stops.insert(next + kInstructionSize);
  if (!branches) return stops;
  const u64 target = in->target(next), before = target - kInstructionSize;
  if ((before != next && is_planted(before)) || (target <= next && is_planted(target))) return {};
  stops.insert(target);
  return stops;
}

/// The warps are on one SM and at one place.
void RunControl::take_past(const std::vector<Warp>& warps, u64 atomic, const std::set<u64>& stops) {
  const u32 gpu = warps.front().id.device;
  const u64 from = warps.front().leader_pc(), next = atomic + kInstructionSize;
  const auto is_free = [&](u64 pc) { return detours_.may_break_at({gpu, pc}); };
  const bool may_run = is_free(next) && std::ranges::all_of(stops, is_free) &&
                       !stops.contains(*stops.begin() + kInstructionSize);
  u64 slots = 0;
  for (const Warp& warp : warps) {
    // A run could go on with its other lanes, and for any time.
    if (may_run && warp.active == warp.valid) slots |= u64{1} << warp.id.slot;
  }
  const std::set<LiveDevice::Site> planted = device_.breakpoints();
  std::set<LiveDevice::Site> during = planted;
  during.erase({gpu, atomic});
  during.erase({gpu, from});
  if (slots != 0 && stops.size() > 1) during.emplace(gpu, *stops.rbegin());
  device_.set_breakpoints(during);
  if (slots != 0) device_.run_until(warps.front().id, slots, *stops.begin());
  for (const Warp& warp : warps) {
    std::optional<Warp> now = device_.warp(warp.id);
    for (u64 pc = from; pc <= next && !stops.contains(pc); pc += kInstructionSize) {
      if (now && now->leader_pc() == pc && now->active == warp.active && !device_.in_detour(*now) &&
          device_.faults().empty() && device_.step({warp.id, warp.leader()}))
        now = device_.warp(warp.id);
    }
    if (!now) continue;
    if (now->leader_pc() == from && now->active == warp.active) {
      immovable_.insert(warp.id);
    } else {
      watches_.note({&*now, 1});
      take_in_move(*now);
    }
  }
  device_.set_breakpoints(planted);
  if (!fault_ && !device_.faults().empty())
    fault_ = find_fault(program_, [](const Warp&) { return true; });
}

/// Returns whether the devices may run. If a warp has moved, it may be at a breakpoint.
bool RunControl::leave_atomics() {
  std::vector<Warp> group;
  std::set<u64> stops;
  u64 atomic = 0;
  const std::vector<std::pair<Warp, u64>> exposed = rewinds_.beside_atomics();
  for (const auto& [warp, at] : exposed) {
    if (immovable_.contains(warp.id) || (stepper_ && stepper_->lane().warp == warp.id)) continue;
    if (group.empty()) {
      stops = way_past(warp, atomic = at);
      if (!stops.empty()) group.push_back(warp);
    } else if (warp.id.device == group.front().id.device && warp.id.sm == group.front().id.sm &&
               warp.leader_pc() == group.front().leader_pc()) {
      group.push_back(warp);
    }
  }
  if (!group.empty()) return take_past(group, atomic, stops), false;
  immovable_.clear();
  rewinds_.leave(exposed);
  return true;
}

}  // namespace cudaext
