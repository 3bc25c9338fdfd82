#include "control/breakpoints.h"

#include "util/thread.h"
#include "view/agent.h"
#include "view/lane_view.h"

namespace cudaext {

std::set<u64> Breakpoints::addresses() const {
  std::set<u64> result;
  for (const auto& entry : inserted_) result.insert(entry.first);
  return result;
}

void Breakpoints::insert(u64 address, std::vector<Bytes> conditions) {
  if (marks_.contains(address)) {
    marks_[address] = true;
  } else {
    inserted_[address] = std::move(conditions);
  }
}

void Breakpoints::remove(u64 address) {
  if (marks_.contains(address)) marks_[address] = false;
  auto gone = inserted_.extract(address);
  if (gone && user_.contains(address)) lifted_[address] = std::move(gone.mapped());
}

bool Breakpoints::hit_awaits(const Program& program, const std::vector<Warp>* only) {
  std::erase_if(lifted_, [&](const auto& it) { return !user_.contains(it.first); });
  Breakpoints trial = *this;
  trial.inserted_.merge(trial.lifted_);
  return trial.next_hit(program, Audience::kEveryone, only).hit.has_value();
}

bool Breakpoints::is_conditional(u64 address) const {
  const auto inserted = inserted_.find(address);
  const auto user = user_.find(address);
  return inserted != inserted_.end() &&
         (!inserted->second.empty() || (user != user_.end() && user->second.per_lane));
}

std::span<const Bytes> Breakpoints::conditions(u64 address) const {
  // The plugin's filter goes first: gdb's bytecode for a reference compares its address.
  const auto user = user_.find(address);
  if (user != user_.end() && !user->second.filter.empty()) return {&user->second.filter, 1};
  return inserted_.at(address);
}

u64 Breakpoints::tested(u64 address) const {
  const auto found = tested_.find(address);
  return found == tested_.end() ? 0 : found->second;
}

void Breakpoints::park(const Warp& warp) {
  const auto [found, added] = index_.try_emplace(warp.id, parked_.size());
  if (added) parked_.emplace_back();
  parked_[found->second] = {warp, warp.broken ? 0 : ~0U, 0};
  cursor_ = std::min(cursor_, found->second);
}

void Breakpoints::release() {
  parked_.clear();
  index_.clear();
  reported_.clear();
  cursor_ = 0;
}

void Breakpoints::dismiss(LaneId lane) {
  const auto found = index_.find(lane.warp);
  if (found == index_.end()) return;
  Parked& parked = parked_[found->second];
  parked.dismissed |= 1U << lane.lane;
  if (parked.warp.runs(lane.lane))
    reported_.emplace(lane.warp.device, parked.warp.grid, parked.warp.pc[lane.lane]);
}

bool Breakpoints::was_reported(u64 address) const {
  return std::ranges::any_of(reported_, [&](const auto& it) { return std::get<2>(it) == address; });
}

std::optional<u32> Breakpoints::judge(const Program& program, Parked& parked, Audience audience) {
  const Warp& warp = parked.warp;
  const u64 pc = warp.leader_pc();
  const u32 lanes = warp.active & ~parked.dismissed & ~parked.ruled_out;
  const auto inserted = inserted_.find(pc);
  if (lanes == 0 || inserted == inserted_.end()) return {};
  if (!is_conditional(pc)) {
    if (audience != Audience::kEveryone || reported_.contains({warp.id.device, warp.grid, pc}))
      return {};
    tested_.try_emplace(pc);
    return std::countr_zero(lanes);
  }
  const std::span<const Bytes> conditions = this->conditions(pc);
  if (conditions.empty() && audience == Audience::kTested) return {};
  LaneView::SharedReads reads;
  for (const u32 lane : bits_of(lanes)) {
    ++tested_[pc];
    LaneView view(program, warp, lane, pc, reads);
    // A condition that cannot be evaluated goes to gdb, which says why.
    const auto holds = [&](const Bytes& code) { return evaluate(code, view) != 0U; };
    if (conditions.empty() || std::ranges::any_of(conditions, holds)) return lane;
    parked.ruled_out |= 1U << lane;
  }
  return {};
}

Breakpoints::Search Breakpoints::next_hit(const Program& program, Audience audience,
                                          const std::vector<Warp>* only) {
  if (judged_.first != inserted_ || judged_.second != user_) {
    for (Parked& parked : parked_) {
      const u64 pc = parked.warp.leader_pc();
      if (has(pc) && (judged_.first[pc] != inserted_[pc] ||
                      judged_.second[pc] != (user_.contains(pc) ? user_[pc] : UserSite{}))) {
        parked.ruled_out = 0;
      }
    }
    judged_ = {inserted_, user_};
    cursor_ = 0;
  }
  if (only != nullptr) {
    for (const Warp& warp : *only) {
      const auto lane = judge(program, parked_[index_.at(warp.id)], audience);
      if (lane) return {LaneId{warp.id, *lane}};
    }
    return {};
  }
  if (std::exchange(searched_for_, audience) != audience) cursor_ = 0;
  const auto pause = Clock::now() + std::chrono::milliseconds(50);
  for (; cursor_ < parked_.size(); ++cursor_) {
    if (Clock::now() > pause) return {{}, false};
    const auto lane = judge(program, parked_[cursor_], audience);
    if (lane) return {LaneId{parked_[cursor_].warp.id, *lane}};
  }
  cursor_ = audience == Audience::kEveryone ? cursor_ : 0;
  return {};
}

}  // namespace cudaext
