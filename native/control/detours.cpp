#include "control/detours.h"

#include "detour/lender.h"
#include "detour/lift.h"
#include "detour/stub.h"

namespace cudaext {
namespace {

using detour::FunctionCode;
using detour::Lender;

constexpr int kMostTries = 3;
/// Writing a detour takes about as long as judging this many lanes.
constexpr u64 kLanesWorthOne = Launches::kLargeLaunch;

/// Whether a warp at `from` may be on its way to `site`.
bool may_lead(const CodePlace& from, const CodePlace& site) {
  return from && from.module == site.module &&
         (from.function == site.function || !site.function->kernel);
}

}  // namespace

bool Detours::is_current(Site site, const Entry& entry) const {
  const CodePlace place = program_.catalog.place(site.first, site.second);
  return place && place.module->id() == entry.module && workspace_.detours != false &&
         !workspace_.precise_faults && workspace_.breakpoints.is_conditional(site.second) &&
         std::ranges::equal(workspace_.breakpoints.conditions(site.second), entry.conditions);
}

bool Detours::is_stale(Site site, const Entry& entry, const std::set<Site>& planted) const {
  return !is_current(site, entry) || std::ranges::any_of(entry.diverted, [&](u64 address) {
    return planted.contains({site.first, address});
  });
}

bool Detours::is_open(const Entry& entry) const {
  return !failed_ && !entry.installed() && entry.refusal.empty() && entry.tries < kMostTries;
}

bool Detours::is_taken(Site site) const {
  return device_.breakpoints().contains(site) || std::ranges::any_of(entries_, [&](const auto& it) {
           return it.first.first == site.first && it.second.diverted.contains(site.second);
         });
}

void Detours::review() {
  std::erase_if(entries_, [&](const auto& it) {
    return !it.second.installed() && !is_current(it.first, it.second);
  });
  if (workspace_.detours == false || workspace_.precise_faults) return;
  for (const auto& inserted : workspace_.breakpoints.inserted()) {
    const u64 address = inserted.first;
    if (!workspace_.breakpoints.is_conditional(address)) continue;
    for (const CodePlace& place : program_.catalog.places(address)) {
      const Site site{place.module->origin().device, address};
      const auto [it, added] = entries_.try_emplace(site);
      const std::span conditions = workspace_.breakpoints.conditions(address);
      if (added) it->second = {place.module->id(), {conditions.begin(), conditions.end()}};
    }
  }
}

std::set<Detours::Site> Detours::ambushes() {
  review();
  std::set<Site> found;
  for (auto& [site, entry] : entries_) {
    if (!is_open(entry) || entry.tries != 0) continue;
    const CodePlace place = program_.catalog.place(site.first, site.second);
    const std::span<const Function> all = place.module->functions();
    for (const Function& kernel : place.function->kernel ? std::span(place.function, 1) : all) {
      const bool worth = workspace_.detours == true || launches_.ran_large(*place.module, kernel);
      if (kernel.kernel && worth && place.module->is_loaded(kernel) && prepare(site, entry))
        found.emplace(site.first, place.module->address_of(kernel.code.low));
    }
  }
  return found;
}

bool Detours::any_stale(const std::set<Site>& planted) const {
  return std::ranges::any_of(entries_, [&](const auto& it) {
    return it.second.installed() && is_stale(it.first, it.second, planted);
  });
}

void Detours::remove(Site site, Entry& entry) {
  const CodePlace place = program_.catalog.place(site.first, site.second);
  for (const u64 address : std::exchange(entry.diverted, {})) {
    if (place && place.module->id() == entry.module) device_.restore_code({site.first, address});
  }
  room_.release(site.first, std::exchange(entry.stub, {}));
  entry.tries = 0;
}

void Detours::remove_stale(const std::set<Site>& planted) {
  for (auto& [site, entry] : entries_) {
    if (entry.installed() && is_stale(site, entry, planted)) remove(site, entry);
  }
}

void Detours::remove_all() {
  for (auto& [site, entry] : entries_) {
    if (entry.installed()) remove(site, entry);
  }
}

void Detours::remove_ahead_of(const Warp& warp) {
  for (auto& [site, entry] : entries_) {
    if (!entry.installed() || site.first != warp.id.device) continue;
    const CodePlace place = program_.catalog.place(site.first, site.second);
    if (!place || !place.function->kernel ||
        site.second - place.offset() == device_.grid(site.first, warp.grid).entry)
      remove(site, entry);
  }
}

/// Finds, with no driver call, most reasons for which there can be no detour.
bool Detours::prepare(Site site, Entry& entry) {
  const CodePlace place = program_.catalog.place(site.first, site.second);
  if (!arch::has_detours(place.module->architecture())) {
    entry.refusal = "detours have not been tried on this generation of GPU";
  } else if (entry.conditions.empty()) {
    entry.refusal = "only gdb can evaluate it";
  } else if (is_constant(detour::lift(entry.conditions, place).may_hold, 1)) {
    entry.refusal = "it needs memory or arithmetic that a detour cannot safely use";
  }
  return entry.refusal.empty();
}

std::vector<Warp> Detours::lenders() {
  review();
  std::vector<Warp> found;
  for (auto& [site, entry] : entries_) {
    if (!is_open(entry) || !is_current(site, entry)) continue;
    const CodePlace place = program_.catalog.place(site.first, site.second);
    const bool worth =
        workspace_.detours == true || workspace_.breakpoints.tested(site.second) >= kLanesWorthOne;
    bool due = false;
    for (const Warp& warp : device_.warps()) {
      if (!warp.broken || warp.id.device != site.first ||
          !may_lead(program_.catalog.place(site.first, warp.leader_pc()), place))
        continue;
      const Grid grid = device_.grid(site.first, warp.grid);
      if (!worth && grid.size.volume() * grid.block_size.volume() < kLanesWorthOne) continue;
      due = true;
      if (std::popcount(warp.active) >= Lender::kFewestLanes && warp.active == warp.valid &&
          !device_.in_detour(warp))
        found.push_back(warp);
    }
    entry.tries += due ? 1 : 0;
    if (due && prepare(site, entry)) return found;
    found.clear();
  }
  return found;
}

std::set<u64> Detours::stores_for(const Warp& warp) const {
  const CodePlace place = program_.catalog.place(warp.id.device, warp.leader_pc());
  const FunctionCode code(program_, place);
  std::set<u64> stores = Lender::stores(code);
  // The instruction after the lender's is written to, and then restored.
  std::erase_if(stores, [&](u64 store) {
    const u64 next = store + kInstructionSize;
    const sass::Instruction& in = code.at(next);
    return entries_.contains({warp.id.device, next + kInstructionSize}) ||
           (in.flow() == sass::Flow::kBranch &&
            entries_.contains({warp.id.device, in.target(next)}));
  });
  return stores;
}

std::map<u64, detour::Word> Detours::place(Site site, Entry& entry, const Warp& lender,
                                           Overlay& overlay) {
  const CodePlace place = program_.catalog.place(site.first, site.second);
  const FunctionCode code(program_, place);
  const detour::Lifted lifted = detour::lift(entry.conditions, place);
  const detour::Stub stub(code, site.second, lifted.may_hold, [&](u64 address) {
    return is_taken({site.first, address});
  });
  const u64 depth = place.module->cubin().deepest_stack(*place.function) + stub.stack();
  if (depth >= kTopOfStack || device_.presence({lender.id, lender.leader()}, Space::kLocal,
                                               kTopOfStack - depth) != Presence::kPresent)
    throw Unavailable("its threads may have no stack to spare");
  entry.stub = room_.take(place, stub.size());
  entry.diverted = stub.diverted();
  entry.whole = lifted.whole;
  detour::Stub::Placed placed = stub.at(entry.stub.low);
  for (auto& [address, meaning] : placed.stand_ins)
    overlay[{site.first, address}] = std::move(meaning);
  return placed.words;
}

void Detours::install(const Warp& lender) {
  const u32 device = lender.id.device;
  const u64 store = lender.leader_pc();
  const CodePlace here = program_.catalog.place(device, store);
  std::set<Site> planted = device_.breakpoints();
  std::map<u64, detour::Word> words;
  Overlay overlay;
  std::set<u64> sites;
  for (auto& [site, entry] : entries_) {
    if (site.first != device || entry.installed() || !entry.refusal.empty() ||
        !is_current(site, entry) || !may_lead(here, program_.catalog.place(device, site.second)) ||
        !prepare(site, entry))
      continue;
    try {
      words.merge(place(site, entry, lender, overlay));
      sites.insert(site.second);
    } catch (const Unavailable& reason) {
      entry.refusal = reason.what();
    }
  }
  if (words.empty()) return;
  planted.erase({device, store});
  planted.erase({device, store + kInstructionSize});
  device_.set_breakpoints(planted);
  failed_ = !Lender(device_, FunctionCode(program_, here), lender).write(words);
  trace("detour", failed_ ? "the self-test has failed"
                          : std::to_string(words.size()) + " instructions are written");
  if (failed_) return remove_all();
  device_.add_detour(std::move(overlay));
  filtered_.merge(sites);
}

std::string Detours::describe(u64 address) const {
  const auto found =
      std::ranges::find(entries_, address, [](const auto& it) { return it.first.second; });
  const std::string host = "on the host, since ";
  if (workspace_.detours == false) return host + "\"set cuda detours\" is off";
  if (workspace_.precise_faults) return host + "\"set cuda precise-faults\" is on";
  if (found == entries_.end()) return host + "the GPU has not run since it was set";
  const Entry& entry = found->second;
  if (entry.installed())
    return entry.whole ? "on the GPU" : "on the GPU in part, and on the host where that part holds";
  if (failed_) return host + "the GPU has failed the self-test for detours";
  if (!entry.refusal.empty()) return host + entry.refusal;
  if (entry.tries >= kMostTries)
    return host + "no warp could be brought to a store, to write its detour";
  return host + (filtered_.contains(address) ? "its detour is out until the GPU next runs there"
                                             : "too few threads have come for a detour to pay");
}

}  // namespace cudaext
