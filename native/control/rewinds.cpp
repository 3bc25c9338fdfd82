#include "control/rewinds.h"

#include "detour/function_code.h"
#include "query/rows.h"

namespace cudaext {
namespace {

std::string describe(const CodePlace& place, u64 pc) {
  const PlaceRow row = describe_place(place).value_or(PlaceRow{});
  return row.file ? hex(pc) + " (" + *row.file + ":" + std::to_string(row.line) + ")" : hex(pc);
}

}  // namespace

bool Rewinds::may_harm(const CodePlace& place, u64 pc) const {
  const detour::FunctionCode code(program_, place);
  const u64 next = pc + kInstructionSize;
  const bool idle = code.at(pc).flow() == sass::Flow::kBranch && code.at(pc).target(pc) == next;
  return !idle && code.is_joined(next);
}

std::vector<std::pair<Warp, u64>> Rewinds::beside_atomics() {
  const std::set<LiveDevice::Site>& planted = device_.breakpoints();
  std::set<LiveDevice::Site> atomics;
  for (const LiveDevice::Site& site : planted) {
    const auto in = program_.instruction(site.first, site.second);
    if (in && in->memory_access().value_or(sass::Access{}).kind == sass::Access::kAtomic)
      atomics.insert(site);
  }
  std::vector<std::pair<Warp, u64>> found;
  if (atomics.empty()) return found;
  for (const Warp& warp : device_.warps()) {
    const u64 pc = warp.leader_pc(), before = pc - kInstructionSize;
    const bool unhit = !warp.broken && planted.contains({warp.id.device, pc});
    if (unhit || warp.exception != 0 || warp.in_syscall != 0 || device_.in_detour(warp)) continue;
    const u64 at = atomics.contains({warp.id.device, before}) ? before : pc;
    if (atomics.contains({warp.id.device, at})) found.emplace_back(warp, at);
  }
  return found;
}

void Rewinds::leave(const std::vector<std::pair<Warp, u64>>& warps) {
  left_.clear();
  for (const auto& it : warps) left_[it.first.id] = it;
}

bool Rewinds::has_just_left(const Warp& warp) const {
  const auto found = left_.find(warp.id);
  if (found == left_.end()) return false;
  const auto& [then, atomic] = found->second;
  return then.same_block(warp) && then.active == warp.active && atomic == warp.leader_pc();
}

void Rewinds::note(std::span<const Warp> warps) {
  for (const Warp& warp : warps) {
    const u64 pc = warp.leader_pc();
    if (warp.broken || warp.exception != 0 ||
        !device_.breakpoints().contains({warp.id.device, pc}) || device_.in_detour(warp))
      continue;
    const CodePlace place = program_.catalog.place(warp.id.device, pc);
    if (place && has_just_left(warp) && repeated_.emplace(place.module->id(), place.link).second) {
      workspace_.warnings.push_back(
          "The CUDA driver seems to have moved threads back onto the atomic at " +
          describe(place, pc) +
          ", which they had just made. They will make it again, so this run's results may be "
          "wrong. It can do so while a breakpoint, a watchpoint or precise faults stop there.");
    }
    if (!place || !seen_.emplace(place.module->id(), place.link).second || !may_harm(place, pc))
      continue;
    workspace_.warnings.push_back(
        "The CUDA driver seems to have moved threads back onto the breakpoint at " +
        describe(place, pc) +
        ", which they had jumped past. They will run that instruction, so this run's results may "
        "be wrong. Break on another line, and run again. A watchpoint without detours, and precise "
        "faults, have a breakpoint at each store.");
  }
}

}  // namespace cudaext
