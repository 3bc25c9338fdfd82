#include "control/run_control.h"
#include "detour/lender.h"

// The part of run control that brings a warp to where it can write detours.

namespace cudaext {
namespace {

bool has_lanes_for_its_store(const Program& program, const Warp& warp) {
  const auto store = program.instruction(warp.id.device, warp.leader_pc());
  return store && detour::Lender::is_enough(warp.active, *store);
}

/// Just past a barrier, a warp can stop at a breakpoint before the others have come.
bool may_be_held(const Program& program, const Warp& warp) {
  const auto own = program.barrier_behind(warp, warp.leader());
  return own && std::ranges::any_of(program.block_of(warp), [&](const Warp& other) {
           const auto theirs = program.barrier_behind(other, other.leader());
           return !theirs || theirs->at != own->at;
         });
}

}  // namespace

bool RunControl::holds_hit(const std::vector<Warp>& warps) {
  std::vector<Warp> stopped;
  std::ranges::copy_if(warps, std::back_inserter(stopped),
                       [&](const Warp& warp) { return breakpoints_.is_parked(warp.id); });
  return breakpoints_.next_hit(program_, Breakpoints::Audience::kEveryone, &stopped)
      .hit.has_value();
}

/// Gives up at a hit, which the usual search then finds.
std::optional<Warp> RunControl::bring_to_store(Warp lender) {
  // The second is for each other warp of a full block to return from two calls, with some to spare.
  constexpr int kMostMoves = 24, kMostMovesOfOthers = 96;
  // Each watched store in a callee costs a move, so the lender takes the first that will do.
  const bool follows_calls = !watches_.stores().empty();
  std::set<u64> stores = detours_.stores_for(lender), stops = breakpoints_.addresses();
  const LaneId lane{lender.id, lender.leader()};
  int moves = 0, spare = follows_calls ? kMostMovesOfOthers : 0;
  while ((follows_calls || !stores.empty()) && moves < kMostMoves) {
    if (stores.contains(lender.pc[lane.lane]) && lender.runs(lane.lane) &&
        has_lanes_for_its_store(program_, lender) && !may_be_held(program_, lender)) {
      plant({});  // The way here has left breakpoints, and one at an exit must go first.
      detours_.remove_beside(lender);
      return lender;
    }
    const bool waits = program_.flow(lane.warp.device, lender.leader_pc()) == sass::Flow::kBarrier;
    if (!waits || spare-- <= 0) ++moves;
    stops.insert(stores.begin(), stores.end());
    start_stepper(lane, {{}, stops, false});
    const Stepper::Progress progress = advance();
    const bool hit = holds_hit(stepper_->moved()) || watches_.has_write();
    stepper_.reset();
    if (fault_ || hit || progress == Stepper::Progress::kExited ||
        progress == Stepper::Progress::kNeedsAll)
      break;
    lender = device_.warp(lane.warp).value_or(lender);
    if (follows_calls) stores = detours_.stores_for(lender);
  }
  return {};
}

void RunControl::write_detours() {
  constexpr size_t kMostBlocks = 4;
  const std::vector<Warp> lenders = detours_.lenders();
  for (size_t index = 0; index < std::min(kMostBlocks, lenders.size()); ++index) {
    // At a barrier, the whole block moves.
    const Warp& lender = lenders[index * lenders.size() / std::min(kMostBlocks, lenders.size())];
    const std::span block = program_.block_of(lender);
    if (holds_hit({block.begin(), block.end()})) continue;
    if (const std::optional<Warp> ready = bring_to_store(lender)) detours_.install(*ready);
    return;
  }
}

}  // namespace cudaext
