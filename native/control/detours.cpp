#include "control/detours.h"

// Which sites have detours, and when those must go.

namespace cudaext {

std::optional<Detours::Subject> Detours::subject_at(Site site) const {
  const Breakpoints& breakpoints = workspace_.breakpoints;
  if (workspace_.detours == false || workspace_.precise_faults) return {};
  if (watches_.stores().contains(site))
    return breakpoints.has(site.second) ? std::nullopt
                                        : std::optional(Subject{{}, workspace_.watches});
  if (!breakpoints.is_conditional(site.second)) return {};
  const std::span conditions = breakpoints.conditions(site.second);
  return Subject{{conditions.begin(), conditions.end()}, {}};
}

bool Detours::is_current(Site site, const Entry& entry) const {
  const CodePlace place = place_of(site);
  return place && place.module->id() == entry.module && subject_at(site) == entry.subject &&
         (!entry.reads_memory() || launches_.are_announced(*place.module));
}

const Function* Detours::restored_with(Site site) const {
  const CodePlace place = place_of(site);
  return place && program_.flow(site.first, site.second) == sass::Flow::kExit ? place.function
                                                                              : nullptr;
}

std::function<bool(Detours::Site, const Detours::Entry&)> Detours::stale_for(
    const std::set<Site>& planted) const {
  std::vector<Site> changed;
  if (std::ranges::any_of(entries_, [](const auto& it) { return it.second.installed(); }))
    std::ranges::set_symmetric_difference(planted, device_.breakpoints(), back_inserter(changed));
  std::set<const Function*> restored;
  for (const Site& site : changed) restored.insert(restored_with(site));
  return [this, &planted, restored](Site site, const Entry& entry) {
    const auto is_planted = [&](u64 address) { return planted.contains({site.first, address}); };
    return !is_current(site, entry) || restored.contains(place_of(site).function) ||
           std::ranges::any_of(entry.diverted, is_planted) ||
           (entry.runs_next && is_planted(site.second + kInstructionSize));
  };
}

void Detours::review() {
  std::erase_if(entries_, [&](const auto& it) {
    return !it.second.installed() && !is_current(it.first, it.second);
  });
  std::set<Site> sites = watches_.stores();
  for (const u64 address : workspace_.breakpoints.addresses()) {
    if (!workspace_.breakpoints.is_conditional(address)) continue;
    for (const CodePlace& place : program_.catalog.places(address))
      sites.emplace(place.module->origin().device, address);
  }
  for (const Site& site : sites) {
    if (std::optional<Subject> subject = entries_.contains(site) ? std::nullopt : subject_at(site))
      entries_[site] = {place_of(site).module->id(), std::move(*subject)};
  }
}

bool Detours::read_memory() const {
  return std::ranges::any_of(entries_, [](const auto& it) { return it.second.reads_memory(); });
}

bool Detours::must_check_memory() const {
  return std::ranges::any_of(entries_, [&](const auto& it) {
    const auto& [site, entry] = it;
    return entry.reads_memory() && is_current(site, entry) &&
           entry.checked_launch != launches_.count(place_of(site));
  });
}

void Detours::check_memory() {
  for (auto& [site, entry] : entries_) {
    if (!entry.reads_memory() || !is_current(site, entry)) continue;
    entry.checked_launch = launches_.count(place_of(site));
    if (!entry.readable.is_still_mapped(device_)) remove(site, entry);
  }
}

bool Detours::any_stale(const std::set<Site>& planted) const {
  const auto is_stale = stale_for(planted);
  return std::ranges::any_of(entries_, [&](const auto& it) {
    return it.second.installed() && is_stale(it.first, it.second);
  });
}

void Detours::remove(Site site, Entry& entry) {
  watches_.diverted().erase(site);
  entry.leads_into.clear();
  remove_if([&](Site other, const Entry& it) {
    return other.first == site.first && it.leads_into.contains(site.second);
  });
  const CodePlace place = place_of(site);
  bool restores_all = false;
  for (const u64 address : std::exchange(entry.diverted, {})) {
    if (!place || place.module->id() != entry.module) break;
    device_.restore_code({site.first, address});
    restores_all |= restored_with({site.first, address}) != nullptr;
  }
  room_.release(site.first, std::exchange(entry.stub, {}));
  entry.tries = 0;
  if (restores_all)
    remove_if([&](Site other, const Entry&) { return place_of(other).function == place.function; });
}

void Detours::remove_if(const std::function<bool(Site, const Entry&)>& unwanted) {
  for (auto& [site, entry] : entries_) {
    if (entry.installed() && unwanted(site, entry)) remove(site, entry);
  }
}

void Detours::remove_stale(const std::set<Site>& planted) { remove_if(stale_for(planted)); }

void Detours::remove_all() {
  remove_if([](Site, const Entry&) { return true; });
}

// A kernel can call only its own module's functions.
void Detours::remove_ahead_of(const Warp& warp) {
  remove_if([&](Site site, const Entry&) {
    if (site.first != warp.id.device) return false;
    const CodePlace place = place_of(site);
    const CodePlace kernel = program_.kernel_of(warp);
    return !place || place.function == kernel.function ||
           (!place.function->kernel && place.module == kernel.module);
  });
}

bool Detours::may_break_at(Site site) const {
  const Function* restored = restored_with(site);
  return std::ranges::none_of(entries_, [&](const auto& it) {
    const auto& [other, entry] = it;
    return entry.installed() && other.first == site.first &&
           (entry.diverted.contains(site.second) ||
            (restored != nullptr && place_of(other).function == restored));
  });
}

void Detours::remove_beside(const Warp& lender) {
  const Function* own = place_of({lender.id.device, lender.leader_pc()}).function;
  remove_if([&](Site site, const Entry&) { return place_of(site).function == own; });
}

std::string Detours::describe(Site site, const Entry& entry) const {
  const std::string host = "on the host, since ";
  if (entry.reads_memory())
    return "on the GPU, and on the host where it reads what no parameter points into";
  if (entry.installed()) {
    const bool whole = !entry.lifted || entry.lifted->whole;
    return whole ? "on the GPU" : "on the GPU in part, and on the host where that part holds";
  }
  if (failed_) return host + "the GPU has failed the self-test for detours";
  if (!entry.refusal.empty()) return host + entry.refusal;
  if (entry.tries != 0) return host + "no warp could be brought to a store, to write its detour";
  if (filtered_.contains(site.second))
    return host + "its detour is out until the GPU next runs there";
  return host + (entry.is_watch() ? "no warp with enough lanes to write its detour has come"
                                  : "too few threads have come for a detour to pay");
}

std::string Detours::describe(u64 address) const {
  const auto found =
      std::ranges::find(entries_, address, [](const auto& it) { return it.first.second; });
  const std::string host = "on the host, since ";
  if (workspace_.detours == false) return host + "\"set cuda detours\" is off";
  if (workspace_.precise_faults) return host + "\"set cuda precise-faults\" is on";
  const bool watched = std::ranges::count(watches_.stores(), address, &Site::second) != 0;
  if (watched && workspace_.breakpoints.user_sites().contains(address))
    return host + "a breakpoint and a watchpoint share that store";
  if (found == entries_.end()) return host + "the GPU has not run since it was set";
  return describe(found->first, found->second);
}

std::map<std::string, u32> Detours::describe_stores() const {
  std::map<std::string, u32> counts;
  for (const Site& site : watches_.stores()) ++counts[describe(site.second)];
  return counts;
}

}  // namespace cudaext
