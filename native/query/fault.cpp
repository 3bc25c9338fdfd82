#include "query/fault.h"

#include <cudadebugger.h>

#include "query/access.h"
#include "query/assertion.h"
#include "query/guilt.h"
#include "query/rows.h"
#include "view/call_stack.h"

namespace cudaext {
namespace {

// gdb's signal numbers, which are not the host's.
constexpr u32 kSigIll = 4;
constexpr u32 kSigAbrt = 6;
constexpr u32 kSigBus = 10;
constexpr u32 kSigSegv = 11;
/// What driver 580 reports for the stack check that -G compiles in.
constexpr u32 kStackCheck = 2;

constexpr std::string_view kOverflow = "Stack overflow";

struct Kind {
  u32 code;
  const char* name;
  u32 signal;
};
constexpr auto kKinds = std::to_array<Kind>({
    {0, "Trap instruction", kSigIll},
    {kStackCheck, "Stack overflow", kSigSegv},
    {4, "Illegal instruction", kSigIll},
    {5, "Out-of-range address", kSigSegv},
    {6, "Misaligned address", kSigBus},
    {7, "Invalid address space", kSigSegv},
    {8, "Invalid program counter", kSigSegv},
    {9, "Stack overflow", kSigSegv},
    {10, "Illegal address", kSigSegv},
    {12, "Assertion failed", kSigAbrt},
    {14, "Illegal address", kSigSegv},
    {17, "Out-of-range cluster address", kSigSegv},
    {18, "Cluster block not present", kSigSegv},
    {19, "Stack canary overwritten", kSigAbrt},
    {20, "Illegal tensor memory access", kSigSegv},
    {21, "Tensor memory leak", kSigAbrt},
    {22, "Call needs a newer driver", kSigIll},
    {23, "Misaligned program counter", kSigBus},
    {24, "Program counter overflow", kSigSegv},
    {25, "Misaligned register", kSigIll},
    {26, "Illegal instruction encoding", kSigIll},
    {27, "Illegal instruction parameter", kSigIll},
    {28, "Out-of-range register", kSigIll},
    {29, "Invalid constant address", kSigSegv},
    {30, "Illegal address", kSigSegv},
    {31, "Invalid barrier arrival", kSigIll},
    {32, "Cluster memory poisoned", kSigBus},
    {33, "API stack error", kSigSegv},
    {34, "Block not present", kSigSegv},
    {35, "Stack overflow", kSigSegv},
    {36, "Bulk tensor copy error", kSigSegv},
    {CUDBG_EXCEPTION_UNKNOWN, "Unknown GPU exception", kSigSegv},
});

Fault named(u32 code) {
  Fault fault;
  const auto kind = std::ranges::find(kKinds, code, &Kind::code);
  fault.code = code;
  fault.name = kind != kKinds.end() ? kind->name : "GPU exception " + std::to_string(code);
  fault.signal = kind != kKinds.end() ? kind->signal : kSigSegv;
  return fault;
}

bool past_trap(const Program& program, const Warp& warp) {
  return warp.broken &&
         program.flow(warp.id.device, warp.leader_pc() - kInstructionSize) == sass::Flow::kTrap;
}

/// The lanes that are guilty if their stacks have overflowed.
u32 may_overflow(const Program& program, const Warp& warp) {
  if (warp.exception == 0) return warp.active;
  if (warp.exception != CUDBG_EXCEPTION_WARP_OUT_OF_RANGE_ADDRESS) return 0;
  const auto faulted = program.instruction(warp.id.device, warp.error_pc.value_or(0));
  const std::optional<sass::Access> access = faulted ? faulted->memory_access() : std::nullopt;
  return access && access->space == sass::Access::kShared ? 0 : warp.valid;
}

void name_parents(const Program& program, const Grid& grid, Fault& fault) {
  if (!grid.parent) return;
  std::string line;
  for (const Grid& parent : ancestors(program.device, grid)) {
    line += (line.empty() ? " by " : ", and that by ") + kernel_name(program.catalog, parent) +
            " (grid " + std::to_string(parent.id) + ")";
  }
  fault.details.push_back("The kernel was launched on the device" + line + ".");
}

Fault in_warp(Program& program, const Warp& warp) {
  Fault fault = named(warp.exception);
  program.suspects.reset();
  if (!warp.error_pc && past_trap(program, warp)) program.trapped = warp.id;
  const u32 suspects =
      warp.exception == CUDBG_EXCEPTION_WARP_ASSERT && (warp.in_syscall & warp.active) != 0
          ? warp.in_syscall & warp.active
          : warp.active;
  fault.lane = {warp.id, suspects != 0 ? std::countr_zero(suspects) : warp.leader()};
  fault.pc = program.shown_pc(warp, fault.lane.lane);
  // Every lane that executes a trap or a failed assertion is guilty of it.
  const bool shared = program.trapped == warp.id || warp.exception == CUDBG_EXCEPTION_WARP_ASSERT;
  fault.certainty = shared || std::has_single_bit(suspects) ? Fault::Certainty::kCertain
                                                            : Fault::Certainty::kWarp;
  if (warp.exception == CUDBG_EXCEPTION_WARP_ASSERT) {
    add_assertion_text(program, warp, fault);
  } else if (const u32 overflowed = overflowed_lanes(program, warp, may_overflow(program, warp))) {
    fault.name = kOverflow;
    fault.lane.lane = std::countr_zero(overflowed);
    fault.certainty = Fault::Certainty::kCertain;
    if (warp.exception != 0) program.suspects = {warp.id, overflowed};
    fault.pc = program.shown_pc(warp, fault.lane.lane);
  } else if (warp.error_pc) {
    trace_access(program, warp, fault);
  } else if (!shared) {
    fault.details.emplace_back(
        "The GPU did not record the faulting instruction; it is at or before this one.");
    // These can arrive long after the lanes that caused them have stood aside.
    if (fault.signal == kSigSegv && fault.name != kOverflow && warp.valid != suspects)
      fault.certainty = Fault::Certainty::kWarp;
  }
  CallStack stack(program, warp, fault.lane.lane, *fault.pc);
  if (fault.name == kOverflow) {
    const size_t calls = stack.pcs().size() - 1;
    const bool whole = stack.place(calls) && stack.place(calls).function->kernel;
    fault.details.push_back(std::string("The thread is ") + (whole ? "" : "more than ") +
                            std::to_string(calls) +
                            " calls deep. cudaDeviceSetLimit(cudaLimitStackSize, ...) gives "
                            "threads more stack.");
  } else if (!stack.place(0) && stack.pcs().size() > 1 && fault.signal == kSigIll) {
    fault.details.push_back("It called address " + hex(*fault.pc) + ", where no code is known.");
  }
  if (fault.certainty == Fault::Certainty::kWarp) {
    fault.details.emplace_back(
        "The GPU marks the whole warp, and nothing shows which of its threads is guilty. "
        "\"set cuda precise-faults on\" or \"cudaext run --precise\" stops a bad store in its own "
        "thread, and compute-sanitizer checks every access.");
  }
  name_parents(program, program.device.grid(warp.id.device, warp.grid), fault);
  return fault;
}

/// The exception that one lane's access would raise, or 0.
u32 exception_of(const Program& program, const Warp& warp, u32 lane, const sass::Instruction& in,
                 std::map<u64, Presence>& pages) {
  const sass::Access access = in.memory_access().value_or(sass::Access{});
  const LaneId id{warp.id, lane};
  const std::optional<u64> ahead = address_ahead(program.device, id, in);
  if (!ahead) return 0;
  const u64 address = *ahead;
  if (address % access.size != 0) return CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS;
  // The other spaces are the SM's own, and fault at once.
  if (access.space == sass::Access::kGeneric &&
      program.device.grid(warp.id.device, warp.grid).resolve(address).space != Space::kGlobal)
    return 0;
  const auto [page, added] = pages.try_emplace(address / kGpuPageSize);
  if (added) page->second = program.device.presence(id, Space::kGlobal, address);
  return page->second == Presence::kAbsent ? CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS
                                           : CUDBG_EXCEPTION_NONE;
}

}  // namespace

std::optional<Fault> foresee_fault(Program& program, const Warp& warp) {
  const u64 pc = warp.leader_pc();
  const std::optional<sass::Instruction> in = program.instruction(warp.id.device, pc);
  if (!in || !in->memory_access() || !in->memory_access()->far()) return {};
  std::map<u64, Presence> pages;
  for (const u32 lane : bits_of(warp.active)) {
    Warp doomed = warp;
    doomed.exception =
        if_known([&] { return exception_of(program, warp, lane, *in, pages); }).value_or(0);
    if (doomed.exception == 0) continue;
    doomed.error_pc = pc;
    doomed.valid = doomed.active;
    Fault fault = in_warp(program, doomed);
    if (fault.certainty != Fault::Certainty::kCertain) return {};
    fault.details.emplace_back("The thread is stopped just before that access.");
    program.foreseen = warp.id;
    return fault;
  }
  return {};
}

std::optional<Fault> find_fault(Program& program,
                                const std::function<bool(const Warp&)>& stopped_by_us) {
  const std::vector<Warp>& warps = program.device.warps();
  for (const bool precise : {true, false}) {
    for (const Warp& warp : warps) {
      if (warp.exception != 0 && (warp.error_pc || !precise)) return in_warp(program, warp);
    }
  }
  for (const SmFault& sm : program.device.faults()) {
    Fault fault = named(sm.exception);
    fault.lane.warp = {sm.device, sm.sm, 0};
    fault.pc = sm.pc;
    fault.details.emplace_back(
        "The warp had exited by the time the fault was raised, so its thread and values are gone. "
        "\"set cuda precise-faults on\" or \"cudaext run --precise\" catches the thread in the "
        "act.");
    return fault;
  }
  for (const Warp& warp : warps) {
    if (warp.broken && !stopped_by_us(warp) && past_trap(program, warp))
      return in_warp(program, warp);
  }
  return {};
}

}  // namespace cudaext
