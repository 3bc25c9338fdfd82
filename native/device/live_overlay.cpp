#include "device/dump_editor.h"
#include "device/live.h"
#include "sass/instruction.h"

// Threads that are inside detours, shown as if there were none.

namespace cudaext {

void LiveDevice::restore_code(Site site) {
  api_.invoke(API(setBreakpoint), site.first, site.second);
  api_.invoke(API(unsetBreakpoint), site.first, site.second);
}

void LiveDevice::add_detour(Overlay added) {
  added.merge(overlay_);
  overlay_ = std::move(added);
}

void LiveDevice::forget_detours(const std::function<bool(Site)>& gone) {
  std::erase_if(overlay_, [&](const auto& it) { return gone({it.first.first, it.second.pc}); });
}

void LiveDevice::hide_detours(Warp& warp) {
  if (overlay_.empty()) return;
  trapped_.erase(warp.id);
  std::optional<u64> link;  // Only one group of lanes can be there, since the trap halts it.
  for (const u32 lane : bits_of(warp.valid)) {
    detoured_.erase({warp.id, lane});
    auto found = overlay_.find({warp.id.device, warp.pc[lane]});
    if (found != overlay_.end() && found->second.shared) {
      trapped_.insert(warp.id);
      if (!link) link = read_pair({warp.id, lane}, RegisterFile::kGeneral, kLink);
      found = overlay_.find({warp.id.device, *link});
    }
    if (found == overlay_.end()) continue;
    detoured_[{warp.id, lane}] = found->first.second;
    warp.pc[lane] = found->second.pc;
    warp.in_syscall &= ~(1U << lane);
  }
  const auto faulted = overlay_.find({warp.id.device, warp.error_pc.value_or(0)});
  if (faulted != overlay_.end()) warp.error_pc = faulted->second.pc;
}

void LiveDevice::hide_detours_in(const std::string& dump_path) {
  DumpEditor dump(dump_path);
  dump.move_faults([&](u32 device, u64 pc) {
    const auto found = overlay_.find({device, pc});
    return found == overlay_.end() ? pc : found->second.pc;
  });
  warps();
  for (const auto& [lane, pc] : detoured_) {
    const StandIn& meaning = overlay_.at({lane.warp.device, pc});
    const auto restore = [&, lane = lane](RegisterFile file, u32 first, u32 count) {
      for (u32 number = first; number < first + count; ++number)
        dump.set_register(lane, file, number, read_register(lane, file, number));
    };
    dump.move_lane(lane, meaning.pc);
    for (const u32 pair : meaning.saved) restore(RegisterFile::kGeneral, pair, 2);
    restore(RegisterFile::kPredicate, 0, meaning.predicates_saved ? sass::kTrue : 0);
  }
  dump.save();
}

bool LiveDevice::in_detour(const Warp& warp) const {
  const auto next = detoured_.lower_bound({warp.id, 0});
  return next != detoured_.end() && next->first.warp == warp.id;
}

std::optional<u64> LiveDevice::last_in_detour(u32 device, Range range) {
  warps();
  std::set<u64> reached, ahead;
  for (const auto& [lane, pc] : detoured_) {
    if (lane.warp.device == device) ahead.insert(pc);
  }
  while (!ahead.empty()) {
    const u64 pc = ahead.extract(ahead.begin()).value();
    const auto found = overlay_.find({device, pc});
    if (found != overlay_.end() && reached.insert(pc).second)
      ahead.insert({pc + sass::kSize, found->second.jumps_to});
  }
  if (reached.lower_bound(range.low) == reached.lower_bound(range.high)) return {};
  return std::prev(overlay_.lower_bound({device, range.high}))->first.second;
}

std::optional<u64> LiveDevice::saved_at(LaneId lane, RegisterFile file, u32 number) {
  const auto at = detoured_.find(lane);
  const auto found =
      at == detoured_.end() ? overlay_.end() : overlay_.find({lane.warp.device, at->second});
  if (found == overlay_.end()) return {};
  const StandIn& meaning = found->second;
  const auto pair = std::ranges::find(meaning.saved, number / 2 * 2);
  if (file == RegisterFile::kGeneral
          ? pair == meaning.saved.end()
          : file != RegisterFile::kPredicate || !meaning.predicates_saved)
    return {};
  const u64 stack = read_register(lane, RegisterFile::kGeneral, sass::kStackPointer);
  if (file == RegisterFile::kPredicate) return stack - 8 * (meaning.saved.size() + 1);
  return stack - 8 * (pair - meaning.saved.begin() + 1) + number % 2 * u64{4};
}

}  // namespace cudaext
