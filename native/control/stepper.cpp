#include "control/stepper.h"

#include "query/lane_past.h"
#include "sass/forecast.h"
#include "view/call_stack.h"

namespace cudaext {
namespace {

using sass::Flow;
/// A driver call takes 15 to 35 ms, and a loop with no forecast costs one for each turn.
constexpr std::chrono::milliseconds kBudget(3000);
/// A block that takes this long to reach its barrier is probably waiting for another.
constexpr std::chrono::milliseconds kBarrierBudget(1500);

}  // namespace

Stepper::Stepper(Program& program, LiveDevice& device, const Warp& warp, u32 lane, Goal goal,
                 Plant plant, MustHit must_hit)
    : program_(program),
      device_(device),
      start_(warp),
      lane_{warp.id, lane},
      goal_(std::move(goal)),
      plant_(std::move(plant)),
      must_hit_(std::move(must_hit)),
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

/// A free run would pass over a breakpoint at the call or return that the lane is about to make.
bool Stepper::must_step(const Warp& warp) const {
  const Flow flow = program_.flow(warp.id.device, program_.shown_pc(warp, warp.leader()));
  return warp.id == lane_.warp && warp.runs(lane_.lane) && flow != Flow::kNext &&
         flow != Flow::kBranch && flow != Flow::kBarrier;
}

Stepper::Progress Stepper::advance() {
  moved_.clear();
  sent_to_.reset();
  const std::optional<Warp> warp = current();
  if (!warp) return Progress::kExited;
  const u32 gpu = lane_.warp.device;
  const u64 pc = program_.shown_pc(*warp, warp->leader());
  const Flow flow = program_.flow(gpu, pc);
  if (flow == Flow::kBarrier) give_up_ = std::min(give_up_, Clock::now() + kBarrierBudget);
  if ((Clock::now() > give_up_ && !must_step(*warp)) || warp->in_syscall != 0 ||
      device_.in_detour(*warp))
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
std::optional<std::set<u64>> Stepper::frontier_of(const Warp& warp, sass::Loops loops) const {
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
      found =
          sass::frontier(decode, start, is_stop, loops.own.contains(start) ? loops : sass::Loops{});
    }
    if (!found) return {};
    all.merge(*found);
    if (followed && !warp.runs(lane_.lane)) all.insert(start);
  }
  return all;
}

/// As frontier_of, but past those loops, if that is further and every lane is sure to get there
/// soon.
std::optional<std::set<u64>> Stepper::past(const Warp& warp, sass::Loops loops,
                                           const std::set<u64>& near) {
  const std::pair key(loops.own.low, loops.own.high);
  if (uncounted_.contains(key)) return {};
  std::optional<std::set<u64>> far = frontier_of(warp, loops);
  if (!far || far == near || far->contains(warp.leader_pc())) return {};
  sass::Forecast forecast(program_.decoder(warp.id.device), loops.own, *far);
  for (const u32 lane : bits_of(warp.valid)) {
    if (!loops.own.contains(warp.pc[lane]) || forecast.ends_soon(lane_now(program_, warp, lane)))
      continue;
    trace("step", "no forecast from " + hex(warp.pc[lane]) + " in " + hex(key.first) + "-" +
                      hex(key.second));
    uncounted_.insert(key);
    return {};
  }
  return far;
}

/// Past all of the function's loops, or else the one whose backward branch the warp is at.
std::optional<std::set<u64>> Stepper::farthest_stops(const Warp& warp) {
  std::optional<std::set<u64>> near = frontier_of(warp);
  const u64 pc = warp.leader_pc();
  const CodePlace place = program_.catalog.place(warp.id.device, pc);
  if (!near || !place) return near;
  const Range function{pc - place.offset(), place.module->address_of(place.function->code.high)};
  if (auto far = past(warp, {function, true}, *near)) return far;
  const auto branch = program_.instruction(warp.id.device, pc);
  if (!near->contains(pc) || !branch || branch->flow() != Flow::kBranch || branch->target(pc) > pc)
    return near;
  return past(warp, {{branch->target(pc), pc + kInstructionSize}}, *near).value_or(*near);
}

/// If every lane will return to a goal, the function's own returns need no halt.
std::set<u64> Stepper::past_returns(const Warp& warp, std::set<u64> stops) const {
  const u32 gpu = warp.id.device;
  const Function* own = program_.catalog.place(gpu, warp.leader_pc()).function;
  const auto is_own = [&](u64 pc) { return program_.catalog.place(gpu, pc).function == own; };
  const auto is_return = [&](u64 pc) {
    return is_own(pc) && !is_goal(pc) && program_.flow(gpu, pc) == Flow::kReturn &&
           program_.instruction(gpu, pc)->unconditional();
  };
  if (warp.id != lane_.warp || goal_.stops.empty() || std::ranges::none_of(stops, is_return))
    return stops;
  std::set<u64> further = stops;
  std::erase_if(further, is_return);
  for (const u32 lane : bits_of(warp.valid)) {
    if (!is_own(warp.pc[lane])) return stops;
    CallStack stack(program_, warp, lane, warp.pc[lane]);
    const std::vector<u64>& pcs = stack.pcs();
    if (pcs.size() < 2 || !goal_.stops.contains(pcs[1])) return stops;
    further.insert(pcs[1]);
  }
  return further;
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

/// In a diverged warp, the driver's step can wait for lanes that spin. `refused` says that the warp
/// could not be run to its stops.
bool Stepper::step_may_block(const Warp& warp, bool refused) const {
  const auto flow = [&](u32 lane) { return program_.flow(warp.id.device, warp.pc[lane]); };
  const auto exits = [&](u32 lane) { return flow(lane) == Flow::kExit; };
  if (uncounted_.empty() || warp.active == warp.valid || must_step(warp)) return false;
  trace("step", "diverged at " + hex(warp.leader_pc()) + (refused ? ", and refused" : ""));
  return refused || std::ranges::any_of(bits_of(warp.valid), exits);
}

/// The driver would move a warp that jumps to just after a breakpoint back onto it.
bool Stepper::step(const Warp& warp) {
  const u32 gpu = warp.id.device;
  const u64 pc = warp.leader_pc();
  const Flow flow = program_.flow(gpu, pc);
  if (flow != Flow::kBranch && flow != Flow::kReturn) return device_.step({warp.id, warp.leader()});
  const std::set<LiveDevice::Site> planted = device_.breakpoints();
  std::set<LiveDevice::Site> safe = planted;
  if (flow == Flow::kBranch) {
    safe.erase({gpu, program_.instruction(gpu, pc)->target(pc) - kInstructionSize});
  } else {
    std::erase_if(safe, [&](const LiveDevice::Site& site) {
      const auto in = program_.instruction(site.first, site.second);
      return in && in->is_call();
    });
  }
  device_.set_breakpoints(safe);
  const bool stepped = device_.step({warp.id, warp.leader()});
  device_.set_breakpoints(planted);
  return stepped;
}

bool Stepper::move(const Warp& warp) {
  const bool one_step =
      goal_.single && warp.id == lane_.warp && warp.runs(lane_.lane) && !calls_driver(warp);
  const std::optional<std::set<u64>> stops = one_step ? std::nullopt : farthest_stops(warp);
  if (stops && run_to({warp}, past_returns(warp, *stops))) return true;
  if (!one_step && step_may_block(warp, stops.has_value())) return false;
  if (calls_driver(warp) || !plant_({}) || !step(warp)) return false;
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
  std::map<WarpId, u64> waiting;
  for (const Warp& other : program_.block_of(warp)) {
    if (const auto arrival = program_.barrier_holding(other, other.leader())) {
      if (arrival->threads == 0) waiting[other.id] = other.leader_pc();
      continue;
    }
    // Run from a breakpoint that it has yet to hit, it would miss that.
    const bool unhit = !other.broken && must_hit_({gpu, other.leader_pc()});
    if (unhit || device_.in_detour(other)) return false;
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
  if (ready.empty() || !run_to(ready, beyond)) return false;
  if (barrier->given.threads == 0) program_.let_go.merge(waiting);
  return true;
}

void Stepper::note_moved(const std::vector<Warp>& warps) {
  for (const Warp& before : warps) {
    program_.let_go.erase(before.id);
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
