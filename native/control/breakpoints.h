#pragma once

#include "view/program.h"

namespace cudaext {

/// What the plugin knows of a user's breakpoint that gdb's packets do not say.
struct UserSite {
  /// gdb decides for each lane (it has a condition, or is a dprintf), so each must be offered.
  bool per_lane = false;
  /// Bytecode that rules lanes out where gdb sends none; empty if there is none.
  Bytes filter;
  bool operator==(const UserSite&) const = default;
};

/// gdb's breakpoints on GPU code, and which of the stopped lanes count as hits.
///
/// A breakpoint with no condition is reported once for each time that the hardware stops, however
/// many lanes reached it. One with a condition is reported for each lane that meets it.
class Breakpoints {
 public:
  /// Whose hits are wanted. While a thread is being stepped, others stop only where they meet a
  /// condition; in a range step, only one that can be tested here.
  enum class Audience : u8 { kEveryone, kConditional, kTested };

  void insert(u64 address, std::vector<Bytes> conditions);
  void remove(u64 address);
  void remove_all() {
    inserted_.clear();
    lifted_.clear();
  }
  /// A mark is a breakpoint between instructions, which only gives gdb a reason for a stop.
  void expect_mark(u64 address) { marks_.try_emplace(address, false); }
  bool has_mark(u64 address) const { return marks_.contains(address) && marks_.at(address); }
  void forget_history() { tested_.clear(); }
  void set_user_sites(std::map<u64, UserSite> sites) { user_ = std::move(sites); }
  const std::map<u64, UserSite>& user_sites() const { return user_; }

  const std::map<u64, std::vector<Bytes>>& inserted() const { return inserted_; }
  std::set<u64> addresses() const;
  bool has(u64 address) const { return inserted_.contains(address); }
  bool is_conditional(u64 address) const;
  /// The bytecode that can rule its lanes out. It must be inserted.
  std::span<const Bytes> conditions(u64 address) const;
  /// gdb's own breakpoints, for `finish`, `until` and `next` over a call, are for one lane.
  bool is_momentary(u64 address) const { return has(address) && !user_.contains(address); }
  /// How many lanes have had their condition tested there.
  u64 tested(u64 address) const;
  bool was_reached(u64 address) const { return tested_.contains(address); }

  /// Records a warp that a breakpoint or a step has stopped, in place of what was known of it.
  void park(const Warp& warp);
  bool is_parked(WarpId id) const { return index_.contains(id); }
  /// The hardware is about to run: every warp that is parked leaves its breakpoint.
  void release();
  /// gdb has dealt with this lane where it is.
  void dismiss(LaneId lane);
  /// Whether gdb has seen a lane there in this stop.
  bool was_reported(u64 address) const;

  struct Search {
    std::optional<LaneId> hit;
    bool finished = true;  ///< False if it ran out of time, and should be asked again.
  };
  /// The next hit among the parked warps, or among `only` if that is given.
  Search next_hit(const Program& program, Audience audience,
                  const std::vector<Warp>* only = nullptr);
  /// Whether there will be one once gdb puts back the breakpoints that it lifts at each stop.
  bool hit_awaits(const Program& program, const std::vector<Warp>* only = nullptr);

 private:
  struct Parked {
    Warp warp;
    u32 dismissed = 0;  ///< Lanes that gdb has seen here.
    u32 ruled_out = 0;  ///< Lanes that failed the conditions in `judged_`.
  };
  std::optional<u32> judge(const Program& program, Parked& parked, Audience audience);

  std::map<u64, std::vector<Bytes>> inserted_;
  std::map<u64, std::vector<Bytes>> lifted_;
  std::map<u64, bool> marks_;  ///< Whether gdb has each inserted.
  std::map<u64, UserSite> user_;
  std::map<u64, u64> tested_;
  std::vector<Parked> parked_;
  std::map<WarpId, size_t> index_;
  std::set<std::tuple<u32, i64, u64>> reported_;  ///< Device, grid and address.
  std::pair<std::map<u64, std::vector<Bytes>>, std::map<u64, UserSite>> judged_;
  size_t cursor_ = 0;
  Audience searched_for_ = Audience::kEveryone;
};

}  // namespace cudaext
