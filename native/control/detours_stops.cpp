#include "control/detours.h"

// The breakpoints that stand in for those of watched stores.

namespace cudaext {

std::set<Detours::Site> Detours::stops_for_stores() {
  std::set<Site> sites = watches_.stores();
  std::erase_if(traps_, [&](const auto& it) {
    const CodePlace place = place_of(it.first);
    return sites.empty() || !place || place.module->id() != it.second;
  });
  std::erase_if(approached_, [&](const auto& it) { return !sites.contains(it.first); });
  for (const Site& site : watches_.diverted()) sites.erase(site);
  for (const auto& it : approached_) sites.erase(it.first);
  for (const auto& it : traps_) sites.insert(it.first);
  for (const auto& [site, stops] : approached_) {
    for (const u64 stop : stops) sites.emplace(site.first, stop);
  }
  return sites;
}

void Detours::guard_approaches() {
  approached_.clear();
  if (watches_.stores().empty()) return;
  // A stub can lead past an approach's breakpoints.
  std::set<const Function*> detoured;
  std::map<const Function*, detour::FunctionCode> codes;
  for (auto& [site, entry] : entries_) {
    const CodePlace place = place_of(site);
    if (entry.installed()) detoured.insert(place.function);
    if (!entry.is_watch() || !is_open(entry) || !is_current(site, entry)) continue;
    if (!entry.approach) {
      const auto& code = codes.try_emplace(place.function, program_, place).first->second;
      entry.approach = approach_to(code, site.second);
    }
    if (!entry.approach->stops.empty()) approached_[site] = entry.approach->stops;
  }
  if (approached_.empty()) return;
  std::set<Site> occupied;
  for (const Warp& warp : device_.warps()) {
    const bool is_inside = device_.in_detour(warp);
    for (const u32 lane : bits_of(warp.valid)) {
      occupied.emplace(warp.id.device, warp.pc[lane]);
      if (is_inside) detoured.insert(place_of({warp.id.device, warp.pc[lane]}).function);
    }
  }
  std::erase_if(approached_, [&](const auto& it) {
    const Site& site = it.first;
    const auto is_occupied = [&](u64 pc) { return occupied.contains({site.first, pc}); };
    return detoured.contains(place_of(site).function) ||
           std::ranges::any_of(entries_.at(site).approach->inside, is_occupied);
  });
}

}  // namespace cudaext
