// Control flow: branches, calls, divergence and barriers.

#include <sstream>
#include <stdexcept>

#include "gpu/execution.h"

namespace fake {

const Instruction* Warp::instruction() {
  if (!function->contains(pc)) {
    auto& all = grid().module->functions;
    const auto found =
        std::ranges::find_if(all, [&](auto& entry) { return entry.second.contains(pc); });
    if (found == all.end()) return nullptr;
    function = &found->second;
  }
  return &function->code[(pc - function->address) / kInstructionSize];
}

void Warp::park(u32 lanes, u64 address) {
  for (const u32 lane : Bits{lanes}) parked_pc[lane] = address;
  active &= ~lanes;
}

void Warp::choose_lanes(u32 first) {
  if (active != 0 || valid == 0) return;
  u32 ready = valid & ~converging & ~at_barrier;
  u32 leader = (first + std::countr_zero(std::rotr(ready, static_cast<int>(first)))) % kLanes;
  if (ready == 0) {
    // Those that they wait for have exited or left the loop. The innermost wait ends first.
    ready = converging != 0 ? converging : at_barrier;
    const auto rank = [&](u32 lane) { return std::pair(~returns[lane].size(), parked_pc[lane]); };
    leader = *Bits{ready};
    for (const u32 lane : Bits{ready}) leader = rank(lane) < rank(leader) ? lane : leader;
  }
  pc = parked_pc[leader];
  active = ready & lanes_where([&](u32 lane) {
             return parked_pc[lane] == pc && returns[lane].size() == returns[leader].size();
           });
  converging &= ~active;
}

void Block::check_barrier() {
  for (const Warp* waiter : warps) {
    if (!waiter->blocked()) continue;
    const u32 number = waiter->barrier;
    const auto here = [&](const Warp* it) { return it->blocked() && it->barrier == number; };
    const u64 wanted =
        waiter->barrier_threads != 0 ? waiter->barrier_threads : kLanes * warps.size();
    const u64 arrived = std::ranges::count_if(warps, here);
    if (kLanes * arrived + passed.at(number) < wanted) continue;
    passed.at(number) = 0;
    for (Warp* warp : warps) {
      if (!here(warp)) continue;
      warp->at_barrier = 0;
      warp->unchecked = true;
    }
  }
}

namespace {

/// Lanes that fall through go first.
void jump(Warp& warp, u32 lanes, u64 target) {
  if (lanes == warp.active) {
    warp.pc = target;
  } else {
    warp.park(lanes, target);
  }
}

void branch(Execution& e) {
  if (e.has("DIV") || e.has("CONV")) {
    const u32 wanted = e.in.operands.size() == 1 ? kAllLanes : e.get(0)[*Bits{e.lanes}];
    const bool diverged = (wanted & e.warp.valid & ~e.warp.active) != 0;
    if (diverged != e.has("DIV")) return;
  }
  jump(e.warp, e.in.predicates.empty() ? e.lanes : e.lanes & e.test(0), e.in.operands.back().value);
}

/// The sum of the operands: an address, a register pair, or a base and a pair.
Lanes<u64> targets(const Execution& e) {
  auto row = e.raw_pair(0);
  if (e.in.operands.size() == 1) return row;
  for (u64& target : row)
    target = (e.has("REL") ? static_cast<u32>(target) : target) + e.operand(1).value;
  return row;
}

std::string string_argument(const Execution& e, u32 lane, u32 reg) {
  u64 address = u64{e.warp.registers[reg + 1][lane]} << 32 | e.warp.registers[reg][lane];
  std::string text;
  for (const char* at = nullptr; (at = e.memory.find(address++, 1)) != nullptr && *at != 0;)
    text += *at;
  return text;
}

void fail_assertion(Execution& e) {
  std::ostringstream out;
  for (const u32 lane : Bits{e.lanes}) {
    const Dim3 block = e.warp.block->index, thread = e.warp.thread(lane);
    out << string_argument(e, lane, 6) << ':' << e.warp.registers[8][lane] << ": "
        << string_argument(e, lane, 10) << ": block: [" << block.x << ',' << block.y << ','
        << block.z << "], thread: [" << thread.x << ',' << thread.y << ',' << thread.z
        << "] Assertion `" << string_argument(e, lane, 4) << "` failed.\n";
  }
  e.output += out.str();
  e.warp.fault = {CUDBG_EXCEPTION_WARP_ASSERT};
  e.warp.in_syscall = e.lanes;
  e.warp.unwound = 0;
}

void call(Execution& e) {
  const auto to = targets(e);
  const u64 system = to[*Bits{e.lanes}] - e.memory.system_code();
  if (system < kWindowSize) {
    const auto which = static_cast<SystemCall>(system / kInstructionSize);
    if (which == SystemCall::kUnknown) throw std::logic_error("system call");
    if (which == SystemCall::kAssertFail) fail_assertion(e);
    return;
  }
  for (const u32 lane : Bits{e.lanes}) {
    e.warp.returns[lane].push_back(e.warp.pc);
    e.warp.park(1U << lane, to[lane]);
  }
  e.warp.choose_lanes(*Bits{e.lanes});
}

void leave(Execution& e) {
  const bool is_jump = e.warp.function->in_gap(e.warp.pc - kInstructionSize);  // A detour's.
  const auto to = targets(e);
  for (const u32 lane : Bits{e.lanes}) {
    if (!is_jump && !e.warp.returns[lane].empty()) e.warp.returns[lane].pop_back();
    e.warp.park(1U << lane, to[lane]);
  }
  e.warp.choose_lanes(*Bits{e.lanes});
}

void exit_lanes(Execution& e) {
  const u32 lanes = e.in.predicates.empty() ? e.lanes : e.lanes & e.test(0);
  e.warp.valid &= ~lanes;
  e.warp.active &= ~lanes;
}

/// Holds the executing lanes until all of `wanted` have got this far.
void converge(Execution& e, u32 wanted) {
  Warp& warp = e.warp;
  wanted &= warp.valid & ~warp.active;
  if (wanted == 0) return;
  const u32 here =
      warp.converging & lanes_where([&](u32 lane) { return warp.parked_pc[lane] == warp.pc; });
  if ((wanted & ~here) == 0) {
    warp.active |= wanted;
    warp.converging &= ~wanted;
  } else {
    warp.converging |= e.lanes;
    warp.park(e.lanes, warp.pc);
  }
}

// Each lane has its own copy of the convergence barriers, so diverged calls cannot mix theirs up.
Lanes<u32>& barrier(const Execution& e, size_t index) {
  return e.warp.barriers.at(e.operand(index).value);
}

void begin_divergence(Execution& e) {
  for (const u32 lane : Bits{e.lanes}) barrier(e, 0)[lane] = e.lanes;
}

void end_divergence(Execution& e) { converge(e, barrier(e, 0)[*Bits{e.lanes}]); }

void break_out(Execution& e) {
  const u32 lanes = e.in.predicates.empty() ? e.lanes : e.lanes & e.test(0);
  for (u32& members : barrier(e, 0)) members &= ~lanes;
}

void move_barrier(Execution& e) {
  if (e.operand(0).kind == Operand::Kind::kRegister) return e.put(barrier(e, 1));
  const auto saved = e.get(1);
  for (const u32 lane : Bits{e.lanes}) barrier(e, 0)[lane] = saved[lane];
}

void sync_warp(Execution& e) { converge(e, e.has("ALL") ? kAllLanes : e.get(0)[*Bits{e.lanes}]); }

void sync_block(Execution& e) {
  const u32 lane = *Bits{e.lanes}, first = e.get(0)[lane];
  const bool counted = e.in.operands.size() == 2;
  // One register can hold both operands.
  const bool packed = counted && e.operand(0).kind == Operand::Kind::kRegister &&
                      e.operand(1).kind == Operand::Kind::kRegister;
  if (e.has("ARV")) {
    e.warp.block->passed.at(first % 16) += kLanes;
    return e.warp.block->check_barrier();
  }
  e.warp.barrier = first % 16;
  e.warp.barrier_threads = counted ? e.get(1)[lane] >> (packed ? 16 : 0) : 0;
  e.warp.at_barrier |= e.lanes;
  e.warp.park(e.lanes, e.warp.pc);
  e.warp.choose_lanes();
  e.warp.block->check_barrier();
}

/// Rarely switches lanes: often enough for spin locks, seldom enough not to disturb stepping.
void yield(Execution& e) {
  constexpr u32 kPatience = 256;
  if (++e.warp.yields % kPatience != 0) return;
  const u32 others = e.warp.valid & ~e.warp.active & ~e.warp.converging & ~e.warp.at_barrier;
  if (others == 0) return;
  const u32 from = *Bits{e.warp.active};
  e.warp.park(e.warp.active, e.warp.pc);
  e.warp.choose_lanes((from + std::countr_zero(std::rotr(others, static_cast<int>(from)))) %
                      kLanes);
}

void load_pc(Execution& e) {
  e.set([address = e.operand(1).value](u32) { return address; });
}

void trap(Execution& e) { e.warp.broken = true; }
void nothing(Execution& /*unused*/) {}

}  // namespace

const Handlers& control_handlers() {
  static const Handlers handlers = {{"BRA", branch},
                                    {"CALL", call},
                                    {"RET", leave},
                                    {"EXIT", exit_lanes},
                                    {"BSSY", begin_divergence},
                                    {"BSYNC", end_divergence},
                                    {"BREAK", break_out},
                                    {"BMOV", move_barrier},
                                    {"WARPSYNC", sync_warp},
                                    {"BAR", sync_block},
                                    {"YIELD", yield},
                                    {"NANOSLEEP", yield},
                                    {"LEPC", load_pc},
                                    {"BPT", trap},
                                    {"NOP", nothing},
                                    {"ENDCOLLECTIVE", nothing},
                                    {"MEMBAR", nothing},
                                    {"ERRBAR", nothing},
                                    {"CGAERRBAR", nothing},
                                    {"CCTL", nothing},
                                    {"FENCE", nothing},
                                    {"DEPBAR", nothing}};
  return handlers;
}

}  // namespace fake
