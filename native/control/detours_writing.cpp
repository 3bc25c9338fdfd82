#include "control/detours.h"
#include "detour/lender.h"
#include "detour/store_question.h"

// The choice of each stub and of its room, and their writing.

namespace cudaext {
namespace {

using detour::FunctionCode;
using detour::Lender;
using detour::Stub;

/// One lender writes about 700 instructions a second.
constexpr size_t kMostWords = 4096;
constexpr u64 kDefaultStack = 1024;

}  // namespace

Stub::Way Detours::way_for(Site site, const FunctionCode& code) const {
  const u64 next = site.second + kInstructionSize;
  if (!watches_.stores().contains(site) || !code.range().contains(next)) return Stub::Way::kRound;
  // A plain store does no harm if the driver has it made twice.
  const bool plain =
      code.at(site.second).memory_access().value_or(sass::Access{}).kind == sass::Access::kStore;
  if (watches_.stores().contains({site.first, next})) {
    const auto neighbour = entries_.find({site.first, next});
    return plain && neighbour != entries_.end() && neighbour->second.installed()
               ? Stub::Way::kChained
               : Stub::Way::kRound;
  }
  const u64 before = site.second - kInstructionSize;
  const bool hemmed_in =
      !code.can_copy(next) || (code.range().contains(before) && !code.can_displace(before));
  // A warp is run from the trap to the next instruction, which at an exit would undo all stubs.
  const bool by_trap =
      code.at(next).flow() != sass::Flow::kExit && (code.is_joined(next) || (plain && hemmed_in));
  return by_trap ? Stub::Way::kByTrap : Stub::Way::kRound;
}

/// A function that finds none takes its own gap back from kernels that are not running. Taking any
/// other would have two kernels write their stubs again at each launch.
Range Detours::take_room(const CodePlace& near, u64 size) {
  if (const std::optional<Range> found = room_.take(near, size)) return *found;
  const Range gap = room_.gap_after(near);
  remove_if([&](Site site, const Entry& entry) {
    if (site.first != near.module->origin().device || !gap.contains(entry.stub.low)) return false;
    const Function* owner = place_of(site).function;
    const auto runs_it = [&](const Warp& warp) {
      return program_.kernel_of(warp).function == owner;
    };
    return owner != nullptr && owner->kernel && std::ranges::none_of(device_.warps(), runs_it);
  });
  if (const std::optional<Range> found = room_.take(near, size)) return *found;
  throw Unavailable("there is no room for more code");
}

Stub Detours::place(Site site, Entry& entry, const FunctionCode& code,
                    std::span<const StackUse> stack, const Warp& lender) {
  const CodePlace place = place_of(site);
  detour::Question question;
  if (entry.lifted) {
    entry.readable = entry.lifted->loads ? detour::Readable(device_, program_.catalog, lender)
                                         : detour::Readable();
    entry.checked_launch = launches_.count(place);
    if (entry.lifted->loads && entry.readable.ranges().empty())
      entry.lifted = detour::lift(entry.subject.conditions, place, {});
    question = {entry.lifted->may_hold, {}, entry.readable.ranges()};
  } else {
    question = detour::may_hit(code.at(site.second), place, entry.subject.watches);
  }
  if (is_constant(question.truth, 1))
    throw Unavailable("it needs memory or arithmetic that a detour cannot safely use");
  const auto is_site = [&](u64 address) {
    return device_.breakpoints().contains({site.first, address}) ||
           watches_.stores().contains({site.first, address});
  };
  const auto is_diverted = [&](u64 address) {
    return std::ranges::any_of(entries_, [&](const auto& it) {
      return it.first.first == site.first && it.second.diverted.contains(address);
    });
  };
  Stub stub(code, site.second, question, way_for(site, code), is_site, is_diverted);
  // Stores often follow one another, and then each stub leads into the next.
  const auto before = entries_.find({site.first, site.second - kInstructionSize});
  const bool chained = entry.is_watch() && before != entries_.end() && before->second.is_watch();
  if (stub.diverted().empty() && !chained)
    throw Unavailable("the instruction before it cannot be moved");
  // A launch gets the larger of the default stack and its kernel's own need. The driver reads a
  // little beyond that, so it can only show that the program has lowered the default.
  for (const StackUse use : stack) {
    const u64 depth = use.here + stub.stack();
    if (depth > use.whole &&
        (depth > kDefaultStack || device_.presence({lender.id, lender.leader()}, Space::kLocal,
                                                   kTopOfStack - depth) != Presence::kPresent))
      throw Unavailable("its threads may have no stack to spare");
  }
  entry.stub = take_room(place, stub.size());
  entry.diverted = stub.diverted();
  entry.test = stub.test(entry.stub.low);
  entry.runs_next = stub.runs_next();
  if (entry.diverted.contains(site.second)) {
    watches_.diverted().insert(site);
    traps_[{site.first, code.trap().value_or(0)}] = entry.module;
  }
  return stub;
}

Stub::Placed Detours::link(Site site, const Stub& stub) {
  Entry& entry = entries_.at(site);
  return stub.at(entry.stub.low, [&](u64 address) {
    const auto found = entries_.find({site.first, address});
    if (found == entries_.end() || !found->second.installed()) return address;
    entry.leads_into.insert(address);
    return found->second.test;
  });
}

/// Room can run out. So the lender's own function goes first, and in it the wide stores, which a
/// vectorised kernel's whole blocks make. Then from the end, since a stub may need the next one's.
std::vector<Detours::Site> Detours::in_order_of_need(const Warp& lender) const {
  const CodePlace here = place_of({lender.id.device, lender.leader_pc()});
  const CodePlace kernel = program_.kernel_of(lender);
  std::map<std::tuple<bool, bool, u64>, Site, std::greater<>> ranked;
  u64 last_wide = 0;
  for (const auto& [site, entry] : entries_) {
    if (entry.installed() || !entry.refusal.empty() || !is_current(site, entry) ||
        !(may_lead(here, place_of(site)) || (entry.is_watch() && may_lead(kernel, place_of(site)))))
      continue;
    const auto store =
        entry.is_watch() ? program_.instruction(site.first, site.second) : std::nullopt;
    const bool wide = store && (site.second == last_wide + kInstructionSize ||
                                store->memory_access().value_or(sass::Access{}).size > sizeof(u32));
    if (wide) last_wide = site.second;
    ranked[{place_of(site).function == here.function, wide, site.second}] = site;
  }
  std::vector<Site> sites;
  sites.reserve(ranked.size());
  for (const auto& it : ranked) sites.push_back(it.second);
  return sites;
}

void Detours::install(const Warp& lender) {
  const u32 device = lender.id.device;
  const u64 store = lender.leader_pc();
  const CodePlace here = place_of({device, store});
  std::set<Site> planted = device_.breakpoints();
  std::map<const Function*, FunctionCode> codes;
  std::map<const Function*, std::vector<StackUse>> stacks;
  std::map<Site, Stub> stubs;
  u64 count = 0;
  for (const Site& site : in_order_of_need(lender)) {
    Entry& entry = entries_.at(site);
    if (count >= kMostWords && entry.tries >= kMostTries)
      entry.refusal = "there are too many detours to write";
    if (count >= kMostWords || !prepare(site, entry)) continue;
    try {
      const CodePlace at = place_of(site);
      const FunctionCode& code = codes.try_emplace(at.function, program_, at).first->second;
      std::vector<StackUse>& stack = stacks[at.function];
      if (stack.empty()) stack = at.module->cubin().stack_uses(*at.function);
      stubs.emplace(site, place(site, entry, code, stack, lender));
      count += (entry.stub.high - entry.stub.low) / kInstructionSize;
    } catch (const Unavailable& reason) {
      entry.refusal = reason.what();
    }
  }
  if (stubs.empty()) return;
  std::map<u64, detour::Word> words;
  Overlay overlay;
  for (const auto& [site, stub] : stubs) {
    Stub::Placed placed = link(site, stub);
    // A breakpoint that goes later would take a diversion with it.
    if (watches_.diverted().contains(site)) planted.erase(site);
    words.merge(placed.words);
    for (auto& [address, meaning] : placed.stand_ins)
      overlay[{device, address}] = std::move(meaning);
  }
  planted.erase({device, store});
  planted.erase({device, store + kInstructionSize});
  device_.set_breakpoints(planted);
  Lender writer(device_, FunctionCode(program_, here), lender);
  lending_ = true;
  failed_ = !writer.write(words);
  lending_ = false;
  trace("detour", failed_ ? "the self-test has failed"
                          : std::to_string(words.size()) + " instructions are written");
  if (failed_) return remove_all();
  device_.add_detour(std::move(overlay));
  for (const auto& it : stubs) filtered_.insert(it.first.second);
}

}  // namespace cudaext
