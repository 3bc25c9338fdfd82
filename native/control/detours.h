#pragma once

#include "control/workspace.h"
#include "detour/function_code.h"
#include "detour/room.h"

namespace cudaext {

/// Keeps a detour at each conditional breakpoint that is worth one. They only spare warps a stop:
/// with or without them, the same lanes are judged to be hits.
class Detours {
 public:
  using Site = LiveDevice::Site;

  Detours(LiveDevice& device, Program& program, const Workspace& workspace,
          const Launches& launches)
      : device_(device),
        program_(program),
        workspace_(workspace),
        launches_(launches),
        room_(program.catalog, device) {}

  /// Where to stop a launch before it reaches a breakpoint, so that its detour can be written
  /// first.
  std::set<Site> ambushes();
  /// Whether one must be taken out before the driver's breakpoints become `planted`.
  bool any_stale(const std::set<Site>& planted) const;
  /// These need the devices suspended.
  void remove_stale(const std::set<Site>& planted);
  void remove_all();
  /// A step must be able to halt anywhere, so this removes those that the warp could meet.
  void remove_ahead_of(const Warp& warp);

  /// The stopped warps that could write a detour which is now due. Each call counts as a try.
  std::vector<Warp> lenders();
  /// Where such a warp must be to do so.
  std::set<u64> stores_for(const Warp& warp) const;
  void install(const Warp& lender);

  /// Where a breakpoint's condition is tested, as the end of a sentence.
  std::string describe(u64 address) const;
  /// Whether it has had a detour, and so may have been reached unseen.
  bool has_filtered(u64 address) const { return filtered_.contains(address); }

 private:
  struct Entry {
    u32 module = 0;
    std::vector<Bytes> conditions;
    int tries = 0;
    std::string refusal;
    bool whole = true;
    Range stub;
    std::set<u64> diverted;

    bool installed() const { return !stub.empty(); }
  };

  /// Keeps an entry for each conditional breakpoint.
  void review();
  bool is_current(Site site, const Entry& entry) const;
  bool is_stale(Site site, const Entry& entry, const std::set<Site>& planted) const;
  bool is_open(const Entry& entry) const;
  bool is_taken(Site site) const;
  void remove(Site site, Entry& entry);
  bool prepare(Site site, Entry& entry);
  std::map<u64, detour::Word> place(Site site, Entry& entry, const Warp& lender, Overlay& overlay);

  LiveDevice& device_;
  Program& program_;
  const Workspace& workspace_;
  const Launches& launches_;
  detour::Room room_;
  std::map<Site, Entry> entries_;
  std::set<u64> filtered_;
  bool failed_ = false;
};

}  // namespace cudaext
