// Which warp runs when.

#include <iostream>
#include <utility>

#include "gpu/execution.h"
#include "gpu/gpu.h"

namespace fake {
namespace {

constexpr u32 kQuantum = 128;
/// How many more turns the other warps get to reach a breakpoint once one has.
constexpr u32 kGraceTurns = 64;
constexpr u64 kOddSlots = 0xaaaa'aaaa'aaaa'aaaa;

bool at_breakpoint(Warp& warp) {
  const Instruction* next = warp.instruction();
  return next != nullptr && next->breakpoint;
}

bool after_breakpoint(Warp& warp) {
  const Instruction* here = warp.instruction();
  return here != nullptr && warp.pc != warp.function->address && here[-1].breakpoint;
}

template <typename Test>
bool any_warp(const Device& device, Test test) {
  return std::ranges::any_of(device.sms, [&](const Sm& sm) { return sm.slots_where(test) != 0; });
}

bool has_fault(const Warp& warp) { return static_cast<bool>(warp.fault); }

Status status_of(const Fault& fault) {
  switch (fault.code) {
    case CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS:
    case CUDBG_EXCEPTION_WARP_OUT_OF_RANGE_ADDRESS:
      return kIllegalAddress;
    case CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS:
      return kMisalignedAddress;
    case CUDBG_EXCEPTION_WARP_ASSERT:
      return kAssert;
    case CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION:
      return kIllegalInstruction;
    default:
      return kLaunchFailed;
  }
}

bool start_block(Grid& grid, Sm& sm, u32 sm_index) {
  const u32 threads = grid.launch.block.volume();
  Bits free{~sm.valid()};
  if (std::popcount(free.mask) * kLanes < threads) return false;
  const auto block = std::make_shared<Block>();
  block->grid = &grid;
  block->index = grid.launch.grid.unflatten(grid.next_block++);
  block->shared.resize(std::max(grid.kernel->shared, kReservedShared) + grid.launch.shared);
  for (u32 first = 0; first < threads; first += kLanes, ++free) {
    Warp& warp = *(sm.warps[*free] = std::make_unique<Warp>());
    warp.block = block;
    warp.sm = sm_index;
    warp.slot = *free;
    warp.first_thread = first;
    warp.valid = warp.active = kAllLanes >> (kLanes - std::min(kLanes, threads - first));
    warp.function = grid.kernel;
    warp.pc = grid.kernel->address;
    block->warps.push_back(&warp);
    ++grid.live_warps;
  }
  return true;
}

bool must_follow(const Grid& later, const Grid& earlier) {
  const u64 a = later.launch.stream, b = earlier.launch.stream;
  return later.module->context == earlier.module->context && (a == b || a == 0 || b == 0);
}

void start_blocks(Device& device) {
  for (auto grid = device.grids.begin(); grid != device.grids.end(); ++grid) {
    const auto precedes = [&](const Grid& earlier) { return must_follow(*grid, earlier); };
    if (!grid->announced || std::any_of(device.grids.begin(), grid, precedes)) continue;
    if (grid->next_block == 0) device.next_sm = 0;
    for (u32 full = 0; full < kSms && grid->next_block < grid->launch.grid.volume();) {
      const u32 index = device.next_sm++ % kSms;
      full = start_block(*grid, device.sms[index], index) ? 0 : full + 1;
    }
  }
}

}  // namespace

void halt(Sm& sm) {
  for (const u32 slot : Bits{sm.valid()}) {
    Warp& warp = *sm.warps[slot];
    const bool waited = std::exchange(warp.wait, 0) != 0;
    if ((std::exchange(warp.jumped, false) || waited) && !warp.broken && !warp.fault &&
        after_breakpoint(warp)) {
      warp.pc -= kInstructionSize;
      warp.unchecked = waited;
    }
  }
}

/// Runs one instruction, whatever breakpoint is on it. Empties the slot if the warp exits.
void Gpu::execute(Sm& sm, u32 slot) {
  Warp& warp = *sm.warps[slot];
  const u64 pc = warp.pc;
  const Instruction* instruction = warp.instruction();
  warp.unchecked = warp.reported = false;
  if (instruction == nullptr) {
    sm.fault = warp.fault = {CUDBG_EXCEPTION_WARP_INVALID_PC, pc};
    return;
  }
  warp.pc += kInstructionSize;
  const u32 lanes = warp.active;
  Execution execution(warp, *instruction, memory, output);
  try {
    if (instruction->handler == nullptr) throw std::logic_error("opcode");
    if (execution.lanes != 0) instruction->handler(execution);
  } catch (const std::logic_error&) {
    const std::string complaint =
        "fake-gpu: UNKNOWN INSTRUCTION in " + warp.function->name + ": " + instruction->text + "\n";
    std::cerr << complaint;
    output += complaint;
    warp.fault = {CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION, pc};
  }
  if (execution.late_fault && !is_debugged(warp)) warp.fault = execution.late_fault;
  if (execution.late_fault) sm.fault = execution.late_fault;
  if (warp.fault) sm.fault = warp.fault;
  warp.jumped = warp.pc != pc + kInstructionSize && (warp.active & lanes) != 0;
  if (warp.active != 0) return;
  warp.choose_lanes();
  if (warp.valid == 0) {
    std::erase(warp.block->warps, &warp);
    --warp.grid().live_warps;
  }
  warp.block->check_barrier();
  if (warp.valid == 0) sm.warps[slot].reset();
}

/// Gives a warp one turn. Returns false if it could not take it. Warps trap on arriving at a
/// breakpoint, so one that was already there when the device stopped passes over it.
bool Gpu::run_warp(Sm& sm, u32 slot, std::optional<u64> target) {
  const std::unique_ptr<Warp>& warp = sm.warps[slot];
  if (!warp || !warp->can_run()) return false;
  if (warp->wait != 0) return --warp->wait, true;
  bool arrived = std::exchange(warp->unchecked, false);
  for (u32 done = 0; warp && warp->can_run(); ++done, arrived = true) {
    if (arrived && (warp->pc == target || at_breakpoint(*warp))) {
      warp->broken = true;
      warp->unchecked = false;
    } else if (cold && !target && done <= 1 && slot % 2 == 1 && after_breakpoint(*warp) &&
               !std::exchange(warp->stalled, true)) {
      warp->wait = 2 * kGraceTurns;
      break;
    } else if (done == 2 * kQuantum || (done >= kQuantum && (warp->jumped || slot % 2 == 0))) {
      // Real warps are often found where a jump has led, waiting for its instruction.
      warp->unchecked = false;
      break;
    } else {
      execute(sm, slot);
    }
  }
  return true;
}

bool Gpu::run_warps(Device& device) {
  bool moved = false;
  for (Sm& sm : device.sms) {
    for (u32 slot = 0; slot < kWarpsPerSm; ++slot) moved |= run_warp(sm, slot);
  }
  return moved;
}

bool Gpu::run(Device& device) {
  const size_t retired = device.grids.remove_if([this](const Grid& grid) {
    const bool finished = grid.live_warps == 0 && grid.next_block == grid.launch.grid.volume();
    return finished && memory.release(grid.parameters.address);
  });
  if (device.grids.empty()) return false;
  start_blocks(device);
  const bool moved = run_warps(device);
  if (!any_warp(device, [](const Warp& warp) { return warp.broken || warp.fault; }))
    return moved || retired != 0;
  if (!is_debugged(device) && !orphaned_) {
    fail_contexts(device);
    return true;
  }
  for (u32 turn = 0; turn < kGraceTurns && !any_warp(device, has_fault) && run_warps(device);)
    ++turn;
  report_stop(device);
  return false;
}

bool Gpu::is_debugged(const Device& device) const {
  return debugger != nullptr && debugger->withheld != static_cast<u32>(&device - devices.data());
}

bool Gpu::is_debugged(const Warp& warp) const {
  return is_debugged(devices[contexts.at(warp.grid().module->context).device]);
}

void Gpu::fail_contexts(Device& device) {
  for (Sm& sm : device.sms) {
    sm.fault = {};
    for (const auto& warp : sm.warps) {
      if (!warp || (!warp->broken && !warp->fault)) continue;
      const u64 context = warp->grid().module->context;
      contexts.at(context).error = status_of(warp->fault);
      cancel(context);
    }
  }
}

void Gpu::cancel(u64 context) {
  Device& device = devices[contexts.at(context).device];
  for (Sm& sm : device.sms) {
    for (auto& warp : sm.warps) {
      if (warp && warp->grid().module->context == context) warp.reset();
    }
  }
  device.grids.remove_if([&](const Grid& grid) {
    return grid.module->context == context && memory.release(grid.parameters.address);
  });
}

/// Returns whether the step has more to do.
bool Gpu::continue_step(Motion& step) {
  Sm& sm = *step.sm;
  const u32 slot = *Bits{step.slots};
  const std::unique_ptr<Warp>& warp = sm.warps[slot];
  if (!warp || warp->fault || warp->broken) return false;
  if (!warp->blocked()) {
    if (step.steps == 0) {
      warp->unchecked = !at_breakpoint(*warp);  // It hits one that is set under it later.
      return false;
    }
    --step.steps;
    execute(sm, slot);
    return true;
  }
  const u64 late = sm.slots_where(
      [&](const Warp& other) { return other.block == warp->block && other.can_run(); });
  for (const u32 other : Bits{late}) execute(sm, other);
  step.moved |= late;
  return late != 0;
}

void Gpu::continue_motion() {
  bool more = !motion->target;
  if (motion->target) {
    for (const u32 slot : Bits{motion->slots}) more |= run_warp(*motion->sm, slot, motion->target);
  } else {
    for (u32 done = 0; more && done < kQuantum; ++done) more = continue_step(*motion);
  }
  if (more) return;
  // The driver can end a run of several warps as some are about to hit a breakpoint.
  for (const u32 slot : Bits{motion->slots & (motion->slots - 1) & kOddSlots}) {
    Warp* warp = motion->sm->warps[slot].get();
    if (warp == nullptr || !warp->broken || !at_breakpoint(*warp)) continue;
    warp->broken = false;
    warp->unchecked = true;
  }
  halt(*motion->sm);
  motion->call.reply(CUDBG_SUCCESS, 0, bytes_of(motion->moved));
  motion.reset();
}

}  // namespace fake
