#include "control/detours.h"
#include "detour/lender.h"

// When a detour is due, and who can write it.

namespace cudaext {
namespace {

using detour::FunctionCode;
using detour::Lender;

/// Writing a detour takes about as long as judging this many lanes.
constexpr u64 kLanesWorthOne = Launches::kLargeLaunch;

}  // namespace

bool Detours::may_lead(const CodePlace& from, const CodePlace& site) {
  return from && from.module == site.module &&
         (from.function == site.function || !site.function->kernel);
}

bool Detours::is_open(const Entry& entry) const {
  return !failed_ && !entry.installed() && entry.refusal.empty() &&
         (entry.tries < kMostTries || entry.is_watch());
}

std::set<Detours::Site> Detours::ambushes() {
  review();
  std::set<Site> found;
  std::set<const Function*> done;
  for (auto& [site, entry] : entries_) {
    if (!is_open(entry) || entry.tries != 0) continue;
    const CodePlace place = place_of(site);
    if (entry.is_watch() && !done.insert(place.function).second) continue;
    const std::span<const Function> all = place.module->functions();
    for (const Function& kernel : place.function->kernel ? std::span(place.function, 1) : all) {
      const bool worth = workspace_.detours == true || entry.is_watch() ||
                         launches_.ran_large(*place.module, kernel);
      if (kernel.kernel && worth && place.module->is_loaded(kernel) && prepare(site, entry))
        found.emplace(site.first, place.module->address_of(kernel.code.low));
    }
  }
  return found;
}

/// Finds, with no driver call, most reasons for which there can be no detour.
bool Detours::prepare(Site site, Entry& entry) {
  const CodePlace place = place_of(site);
  if (!arch::has_detours(place.module->architecture())) {
    entry.refusal = "detours have not been tried on this generation of GPU";
  } else if (entry.is_watch()) {
    return entry.refusal.empty();
  } else if (entry.subject.conditions.empty()) {
    entry.refusal = "only gdb can evaluate it";
  } else {
    entry.lifted =
        detour::lift(entry.subject.conditions, place, {launches_.are_announced(*place.module), {}});
    if (is_constant(entry.lifted->may_hold, 1))
      entry.refusal = "it needs memory or arithmetic that a detour cannot safely use";
  }
  return entry.refusal.empty();
}

bool Detours::is_due(Site site, const Entry& entry, const Warp& warp) const {
  const Grid grid = device_.grid(site.first, warp.grid);
  return workspace_.detours == true || entry.is_watch() ||
         std::max(workspace_.breakpoints.tested(site.second),
                  grid.size.volume() * grid.block_size.volume()) >= kLanesWorthOne;
}

std::vector<Warp> Detours::lenders() {
  review();
  if (std::ranges::none_of(entries_, [&](const auto& it) { return is_open(it.second); })) return {};
  std::map<std::pair<const Function*, i64>, std::vector<Warp>> groups;
  for (const Warp& warp : device_.warps()) {
    if (warp.broken)
      groups[{place_of({warp.id.device, warp.leader_pc()}).function, warp.grid}].push_back(warp);
  }
  for (auto& group : groups) {
    std::vector<Warp>& warps = group.second;
    const Warp first = warps.front();
    const CodePlace here = place_of({first.id.device, first.leader_pc()});
    std::erase_if(warps, [&](const Warp& warp) {
      return std::popcount(warp.active) < Lender::kFewestLanes || warp.active != warp.valid ||
             device_.in_detour(warp);
    });
    bool due = false;
    for (auto& [site, entry] : entries_) {
      if (!is_open(entry) || !may_lead(here, place_of(site)) || !is_due(site, entry, first))
        continue;
      // A watchpoint is hopelessly slow without, so it never gives up, but tries ever more seldom.
      // A launch of a few threads does not count.
      entry.tries += entry.is_watch() && warps.empty() ? 0 : 1;
      due |=
          prepare(site, entry) && (entry.tries <= kMostTries || std::has_single_bit(entry.tries));
    }
    if (due && !warps.empty()) return warps;
  }
  return {};
}

std::set<u64> Detours::stores_for(const Warp& warp) const {
  const CodePlace here = place_of({warp.id.device, warp.leader_pc()});
  if (!here || here.module->origin().system) return {};
  const FunctionCode code(program_, here);
  std::set<u64> stores = Lender::stores(code);
  const Breakpoints& breakpoints = workspace_.breakpoints;
  std::erase_if(stores, [&](u64 store) {
    // The driver would move the lender back onto a breakpoint there, as it returns to its store.
    const u64 before = store - kInstructionSize;
    if (breakpoints.has(before) || watches_.stores().contains({warp.id.device, before}))
      return true;
    const u64 next = store + kInstructionSize;
    // Its breakpoint and the next are lifted, so a warp that was reported there could hit again.
    const auto is_spent = [&](u64 pc) {
      return breakpoints.has(pc) && breakpoints.was_reported(pc);
    };
    if (is_spent(store) || is_spent(next)) return true;
    // The instruction after the lender's is written to, and then restored.
    if (watches_.stores().contains({warp.id.device, next})) return false;
    const sass::Instruction& in = code.at(next);
    if (in.flow() == sass::Flow::kExit && breakpoints.has(next)) return true;
    return entries_.contains({warp.id.device, next + kInstructionSize}) ||
           (in.flow() == sass::Flow::kBranch &&
            entries_.contains({warp.id.device, in.target(next)}));
  });
  return stores;
}

}  // namespace cudaext
