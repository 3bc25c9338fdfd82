#include "control/run_control.h"

// The part of run control that keeps the device's breakpoints as everyone wants them.

namespace cudaext {

std::set<LiveDevice::Site> RunControl::wanted_sites(const std::set<u64>& extra) {
  std::set<LiveDevice::Site> sites = detours_.stops_for_stores();
  sites.merge(detours_.ambushes());
  for (const auto* more : {&launches_.sites(), &store_checks_.sites(), &watches_.entries()})
    sites.insert(more->begin(), more->end());
  std::set<u64> addresses = breakpoints_.addresses();
  addresses.insert(extra.begin(), extra.end());
  for (const u64 address : addresses) {
    // gdb also sends host addresses, when a breakpoint is given by address.
    for (const CodePlace& place : workspace_.catalog.places(address)) {
      sites.emplace(place.module->origin().device, address);
    }
  }
  // Other code may come to be loaded at a refused address.
  std::erase_if(refused_, [&](const LiveDevice::Site& site) {
    return !workspace_.catalog.place(site.first, site.second);
  });
  for (const LiveDevice::Site& site : refused_) sites.erase(site);
  return sites;
}

/// A step's own stops need no hit, and nor do watched stores, which advance() judges either way.
bool RunControl::must_hit(LiveDevice::Site site) {
  return device_.breakpoints().contains(site) &&
         (breakpoints_.has(site.second) || store_checks_.sites().contains(site) ||
          launches_.sites().contains(site));
}

void RunControl::catch_up() {
  if (state_.in_transition()) return;
  const std::set<LiveDevice::Site>& planted = device_.breakpoints();
  if (!std::ranges::includes(planted, launches_.sites()) || detours_.any_stale(planted)) hold();
}

bool RunControl::plant(const std::set<u64>& extra) {
  arm_watches();
  if (detours_.must_check_memory()) {
    hold();
    detours_.check_memory();
  }
  std::set<LiveDevice::Site> sites = wanted_sites(extra);
  if (sites != device_.breakpoints() || detours_.any_stale(sites)) {
    hold();
    // A store that loses its detour may need a breakpoint again.
    for (; detours_.any_stale(sites); sites = wanted_sites(extra)) detours_.remove_stale(sites);
  }
  for (const auto& [site, cause] : device_.set_breakpoints(sites)) {
    refused_.insert(site);
    workspace_.warnings.push_back("The GPU breakpoint at " + hex(site.second) +
                                  " will not fire: " + cause + ".");
  }
  return std::ranges::all_of(extra, [&](u64 address) {
    const std::vector<CodePlace> places = workspace_.catalog.places(address);
    return !places.empty() && !refused_.contains({places.front().module->origin().device, address});
  });
}

}  // namespace cudaext
