#include "control/stepper.h"

#include "query/lane_past.h"
#include "sass/forecast.h"

namespace cudaext {
namespace {

using sass::Flow;
/// A driver call takes 15 to 35 ms, and a loop with no forecast costs one for each turn.
constexpr std::chrono::milliseconds kBudget(3000);
/// A block that takes this long to reach its barrier is probably waiting for another.
constexpr std::chrono::milliseconds kBarrierBudget(1500);

}  // namespace

Stepper::Stepper(const Program& program, LiveDevice& device, const Warp& warp, u32 lane, Goal goal,
                 Plant plant)
    : program_(program),
      device_(device),
      start_(warp),
      lane_{warp.id, lane},
      goal_(std::move(goal)),
      plant_(std::move(plant)),
      start_pc_(program.shown_pc(warp, lane)),
      give_up_(Clock::now() + kBudget) {
  if (goal_.single) goal_.range = {start_pc_, start_pc_ + kInstructionSize};
}

std::optional<Warp> Stepper::current() const {
  std::optional<Warp> warp = device_.warp(lane_.warp);
  if (warp && warp->same_block(start_) && warp->has(lane_.lane)) return warp;
  return {};
}

bool Stepper::is_goal(u64 pc) const {
  return goal_.stops.contains(pc) || (!goal_.range.empty() && !goal_.range.contains(pc));
}

Stepper::Progress Stepper::check() {
  const std::optional<Warp> warp = current();
  if (!warp) return Progress::kExited;
  const u64 pc = program_.shown_pc(*warp, lane_.lane);
  has_moved_ |= pc != start_pc_;
  const bool settled = warp->runs(lane_.lane) && pc == warp->pc[lane_.lane];
  return has_moved_ && settled && (goal_.single || is_goal(pc)) ? Progress::kArrived
                                                                : Progress::kMoving;
}

Stepper::Progress Stepper::record(const Warp& warp) {
  moved_ = {warp};
  return check();
}

Stepper::Progress Stepper::advance() {
  moved_.clear();
  sent_to_.reset();
  const std::optional<Warp> warp = current();
  if (!warp) return Progress::kExited;
  const u32 gpu = lane_.warp.device;
  const u64 pc = program_.shown_pc(*warp, warp->leader());
  const Flow flow = program_.flow(gpu, pc);
  // A free run would pass over a breakpoint at the call or return that the lane is about to make.
  const bool must_step = warp->runs(lane_.lane) && flow != Flow::kNext && flow != Flow::kBranch &&
                         flow != Flow::kBarrier;
  if (flow == Flow::kBarrier) give_up_ = std::min(give_up_, Clock::now() + kBarrierBudget);
  if ((Clock::now() > give_up_ && !must_step) || warp->in_syscall != 0 || device_.in_detour(*warp))
    return Progress::kNeedsAll;
  if (!(flow == Flow::kBarrier ? pass_barrier(*warp, pc) : move(*warp))) return Progress::kNeedsAll;
  if (flow != Flow::kBarrier && warp->runs(lane_.lane)) {
    has_moved_ = true;
    trapped_ = flow == Flow::kTrap && !program_.instruction(gpu, pc)->guarded();
  }
  return check();
}

/// Whether the warp is about to call printf, malloc or the like, which have no code that we see.
bool Stepper::calls_driver(const Warp& warp) const {
  const u64 pc = warp.leader_pc();
  const auto call = program_.instruction(warp.id.device, pc);
  if (!call || (call->flow() != Flow::kCall && call->flow() != Flow::kIndirectCall)) return false;
  u64 target = call->target(pc);
  if (call->flow() == Flow::kIndirectCall) {
    target = device_.read_pair({warp.id, warp.leader()}, RegisterFile::kGeneral, call->a());
  }
  const CodePlace callee = program_.catalog.place(warp.id.device, target);
  return !callee || callee.module->origin().system;
}

/// Diverged lanes take over when the active ones wait for them, so they need halting too.
std::optional<std::set<u64>> Stepper::frontier_of(const Warp& warp, Range loop) const {
  const sass::Decode decode = program_.decoder(warp.id.device);
  const bool ours = warp.id == lane_.warp;
  std::set<u64> starts;
  for (const u32 lane : bits_of(warp.valid)) starts.insert(warp.pc[lane]);
  std::set<u64> all;
  for (const u64 start : starts) {
    const bool followed = ours && start == warp.pc[lane_.lane];
    std::optional<std::set<u64>> found;
    if (start == warp.leader_pc() && calls_driver(warp)) {
      found = {start + kInstructionSize};
    } else {
      const auto is_stop = [&](u64 pc) { return followed && is_goal(pc); };
      found = sass::frontier(decode, start, is_stop, loop.contains(start) ? loop : Range{});
    }
    if (!found) return {};
    all.merge(*found);
    if (followed && !warp.runs(lane_.lane)) all.insert(start);
  }
  return all;
}

/// As frontier_of, but past the end of the loop whose backward branch the warp is at, if every lane
/// is sure to get there soon.
std::optional<std::set<u64>> Stepper::farthest_stops(const Warp& warp) {
  std::optional<std::set<u64>> near = frontier_of(warp);
  const u64 pc = warp.leader_pc();
  if (!near || !near->contains(pc) || uncounted_.contains(pc)) return near;
  const auto branch = program_.instruction(warp.id.device, pc);
  if (!branch || branch->flow() != Flow::kBranch || branch->target(pc) > pc) return near;
  const Range loop{branch->target(pc), pc + kInstructionSize};
  std::optional<std::set<u64>> far = frontier_of(warp, loop);
  if (!far || far->contains(pc)) return near;
  sass::Forecast forecast(program_.decoder(warp.id.device), loop, *far);
  for (const u32 lane : bits_of(warp.valid)) {
    if (!loop.contains(warp.pc[lane]) || forecast.ends_soon(lane_now(program_, warp, lane)))
      continue;
    uncounted_.insert(pc);
    return near;
  }
  return far;
}

bool Stepper::run_to(const std::vector<Warp>& warps, const std::set<u64>& stops) {
  // The driver refuses to run a warp to where it already is. The other stops are breakpoints.
  const auto target = std::ranges::find_if(stops, [&](u64 stop) {
    return std::ranges::none_of(warps, [&](const Warp& warp) { return warp.leader_pc() == stop; });
  });
  if (target == stops.end()) return false;
  std::set<u64> others = stops;
  others.erase(*target);
  u64 slots = 0;
  for (const Warp& warp : warps) slots |= u64{1} << warp.id.slot;
  if (!plant_(others) || !device_.run_until(warps.front().id, slots, *target)) return false;
  sent_to_ = *target;
  note_moved(warps);
  return true;
}

bool Stepper::move(const Warp& warp) {
  const bool one_step =
      goal_.single && warp.id == lane_.warp && warp.runs(lane_.lane) && !calls_driver(warp);
  const std::optional<std::set<u64>> stops = one_step ? std::nullopt : farthest_stops(warp);
  if (stops && run_to({warp}, *stops)) return true;
  if (calls_driver(warp) || !plant_({}) || !device_.step({warp.id, warp.leader()})) return false;
  note_moved({warp});
  return true;
}

// The driver can step over a barrier, but blocks until the last warp arrives, which may be never.
// So bring the block's other warps up to it first.
bool Stepper::pass_barrier(const Warp& warp, u64 pc) {
  const u32 gpu = warp.id.device;
  const auto barrier = block_barrier(*program_.instruction(gpu, pc));
  if (!barrier || barrier->source) return false;
  std::vector<Warp> behind;
  std::vector<Warp> ready;
  std::set<u64> stops;
  std::set<u64> beyond;
  for (const Warp& other : program_.block_of(warp)) {
    if (program_.waits_at_barrier(other, other.leader())) continue;
    if (device_.in_detour(other)) return false;
    if (program_.flow(gpu, other.leader_pc()) == Flow::kBarrier) {
      ready.push_back(other);
      beyond.insert(other.leader_pc() + kInstructionSize);
    } else if (std::optional<std::set<u64>> found = farthest_stops(other)) {
      behind.push_back(other);
      stops.merge(*found);
    } else {
      return move(Warp(other));
    }
  }
  if (!behind.empty()) return run_to(behind, stops) || move(behind.front());
  return !ready.empty() && run_to(ready, beyond);
}

void Stepper::note_moved(const std::vector<Warp>& warps) {
  for (const Warp& before : warps) {
    if (const std::optional<Warp> after = device_.warp(before.id)) moved_.push_back(*after);
  }
}

std::set<u64> Stepper::free_run_stops() const {
  std::set<u64> stops = goal_.stops;
  if (goal_.range.empty()) return stops;
  stops.merge(sass::exits(program_.decoder(lane_.warp.device), goal_.range));
  // A lane that is already at its goal, but held there, may pass a breakpoint planted under it.
  const std::optional<Warp> warp = current();
  if (warp && is_goal(warp->pc[lane_.lane])) {
    const u64 pc = warp->pc[lane_.lane];
    stops.insert(pc);
    stops.merge(sass::exits(program_.decoder(lane_.warp.device), {pc, pc + kInstructionSize}));
  }
  return stops;
}

bool Stepper::caught() {
  const std::optional<Warp> warp = current();
  if (!warp || !warp->broken || !warp->runs(lane_.lane)) return false;
  has_moved_ = true;
  give_up_ = Clock::now() + kBudget;
  return true;
}

}  // namespace cudaext
