#include "detour/room.h"

namespace cudaext::detour {
namespace {

/// The driver leaves at least both.
constexpr u64 kMargin = 128, kGap = 2048;

/// Where the gap after each of a module's loaded sections of code starts, by where that does.
std::map<u64, u64> sections_of(const Module& module) {
  std::map<u64, u64> ends;
  for (const Function& function : module.functions()) {
    if (!module.is_loaded(function)) continue;
    u64& end = ends[module.address_of(link_address(section_of(function.code.low), 0))];
    end = std::max(end, (module.address_of(function.code.high) + 127) / 128 * 128 + kMargin);
  }
  return ends;
}

}  // namespace

std::vector<u64> Room::gaps(const CodePlace& near) const {
  std::vector<u64> own, drivers;
  std::map<u64, u64> all;
  for (const auto& module : catalog_.modules()) {
    if (module.get() != near.module &&
        (!module->origin().system || module->origin().context != near.module->origin().context))
      continue;
    for (const auto& [start, end] : sections_of(*module)) {
      all[start] = end;
      (module.get() == near.module ? own : drivers).push_back(end);
    }
  }
  for (u64 free_from = 0; const auto& [start, end] : all) {
    if (start < std::exchange(free_from, end + kGap))
      throw Unavailable("this driver leaves no room after functions");
  }
  const u64 address = near.module->address_of(near.link);
  std::ranges::sort(own, {}, [&](u64 gap) { return gap - address; });
  own.insert(own.end(), drivers.begin(), drivers.end());
  return own;
}

Range Room::gap_after(const CodePlace& near) const {
  const u64 gap = gaps(near).at(0);
  return {gap, gap + kGap};
}

std::optional<Range> Room::take(const CodePlace& near, u64 size) {
  if (size > kGap) throw Unavailable("it is too long");
  const u32 device = near.module->origin().device;
  for (const u64 gap : gaps(near)) {
    // A stub that has been taken out can still have threads in it.
    u64 start = gap;
    for (auto it = used_.lower_bound({device, gap}); it != used_.lower_bound({device, gap + kGap});
         ++it)
      start = it->second;
    if (const std::optional<u64> last = device_.last_in_detour(device, {gap, gap + kGap}))
      start = std::max(start, *last + kInstructionSize);
    if (start + size > gap + kGap) continue;
    used_[{device, start}] = start + size;
    return Range{start, start + size};
  }
  return {};
}

}  // namespace cudaext::detour
