#pragma once

#include "control/watches.h"
#include "detour/approach.h"
#include "detour/lift.h"
#include "detour/readable.h"
#include "detour/room.h"
#include "detour/stub.h"

namespace cudaext {

/// Keeps a detour at each conditional breakpoint that is worth one, and at each store that a
/// watchpoint concerns. They only spare warps a stop: with or without them, the same lanes are
/// hits.
class Detours {
 public:
  using Site = LiveDevice::Site;

  Detours(LiveDevice& device, Program& program, const Workspace& workspace,
          const Launches& launches, Watches& watches)
      : device_(device),
        program_(program),
        workspace_(workspace),
        launches_(launches),
        watches_(watches),
        room_(program.catalog, device) {}

  /// Where to stop a launch before it reaches a breakpoint, so that its detour can be written
  /// first.
  std::set<Site> ambushes();
  /// The watched stores, or else what stops a warp for each: its trap, or its approach.
  std::set<Site> stops_for_stores();
  /// Before the devices run: gives its approach to each store that is waiting for a detour, where
  /// no thread is past that.
  void guard_approaches();
  void forget_approaches() { approached_.clear(); }
  /// Whether one loads from global memory, which must be seen to be mapped at each launch.
  bool read_memory() const;
  bool must_check_memory() const;
  /// Whether one must be taken out before the driver's breakpoints become `planted`.
  bool any_stale(const std::set<Site>& planted) const;
  /// These need the devices suspended.
  void check_memory();
  void remove_stale(const std::set<Site>& planted);
  void remove_all();
  /// A step must be able to halt anywhere, so this removes those that the warp could meet.
  void remove_ahead_of(const Warp& warp);
  /// Whether a breakpoint can come and go there, and leave them all in place.
  bool may_break_at(Site site) const;
  /// A lender's own code must be as the driver knows it.
  void remove_beside(const Warp& lender);

  /// The stopped warps that could write a detour which is now due. Each call counts as a try,
  /// also if it is passed over.
  std::vector<Warp> lenders();
  /// Where such a warp must be to do so.
  std::set<u64> stores_for(const Warp& warp) const;
  void install(const Warp& lender);
  /// Whether one was left with our values in its registers, and so must never run on.
  bool has_lost_lender() const { return lending_; }

  /// Where a breakpoint's condition is tested, as the end of a sentence.
  std::string describe(u64 address) const;
  /// How many of the watched stores are tested in each place.
  std::map<std::string, u32> describe_stores() const;
  /// Whether it has had a detour, and so may have been reached unseen.
  bool has_filtered(u64 address) const { return filtered_.contains(address); }

 private:
  static constexpr u32 kMostTries = 3;

  /// What is tested at a site: one of these is empty.
  struct Subject {
    std::vector<Bytes> conditions;
    std::vector<Watch> watches;
    bool operator==(const Subject&) const = default;
  };
  struct Entry {
    u32 module = 0;
    Subject subject;
    u32 tries = 0;
    std::string refusal;
    std::optional<detour::Lifted> lifted;
    Range stub;
    u64 test = 0;
    std::set<u64> diverted;
    std::optional<detour::Approach> approach;
    std::set<u64> leads_into;  ///< The sites whose stubs it jumps to.
    bool runs_next = false;
    detour::Readable readable;
    u64 checked_launch = 0;

    bool installed() const { return !stub.empty(); }
    bool reads_memory() const { return installed() && !readable.ranges().empty(); }
    bool is_watch() const { return !subject.watches.empty(); }
  };

  /// Nothing if the site is to have no detour.
  std::optional<Subject> subject_at(Site site) const;
  /// Keeps an entry for each site that has a subject.
  void review();
  CodePlace place_of(Site site) const { return program_.catalog.place(site.first, site.second); }
  bool is_current(Site site, const Entry& entry) const;
  /// The function whose whole code the driver puts back when a breakpoint comes and goes there.
  const Function* restored_with(Site site) const;
  /// Tells which must go before the driver's breakpoints become `planted`, which it refers to.
  std::function<bool(Site, const Entry&)> stale_for(const std::set<Site>& planted) const;
  /// Whether a warp at `from` may be on its way to `site`.
  static bool may_lead(const CodePlace& from, const CodePlace& site);
  bool is_open(const Entry& entry) const;
  bool is_due(Site site, const Entry& entry, const Warp& warp) const;
  void remove(Site site, Entry& entry);
  void remove_if(const std::function<bool(Site, const Entry&)>& unwanted);
  bool prepare(Site site, Entry& entry);
  std::vector<Site> in_order_of_need(const Warp& lender) const;
  detour::Stub::Way way_for(Site site, const detour::FunctionCode& code) const;
  Range take_room(const CodePlace& near, u64 size);
  /// Gives the entry its room.
  detour::Stub place(Site site, Entry& entry, const detour::FunctionCode& code,
                     std::span<const StackUse> stack, const Warp& lender);
  detour::Stub::Placed link(Site site, const detour::Stub& stub);
  std::string describe(Site site, const Entry& entry) const;

  LiveDevice& device_;
  Program& program_;
  const Workspace& workspace_;
  const Launches& launches_;
  Watches& watches_;
  detour::Room room_;
  std::map<Site, Entry> entries_;
  std::set<u64> filtered_;
  std::map<Site, std::set<u64>> approached_;
  /// With their modules. They outlast their stubs, which may still have threads in them.
  std::map<Site, u32> traps_;
  bool failed_ = false, lending_ = false;
};

}  // namespace cudaext
