#pragma once

// How a GPU thread looks to gdb: the one file that knows the host architecture (x86-64).
// The symbol translator writes locations in these terms and the view serves them.

#include <elf.h>
#include <sys/user.h>

#include <array>

#include "util/bytes.h"

namespace cudaext::host {

constexpr u16 kMachine = EM_X86_64;
/// What code reads as. gdb's prologue and epilogue analysers leave a NOP alone.
constexpr u8 kFillerInstruction = 0x90;
constexpr u8 kBreakpointInstruction = 0xcc;

/// DWARF register numbers, for location expressions and CFI.
namespace dwarf {
constexpr u8 kFrameBase = 6;       ///< Generic address of the device frame's CFA.
constexpr u8 kFrameRecord = 7;     ///< Address of the frame record, below.
constexpr u8 kUnavailable = 12;    ///< Never readable: reading it makes gdb print <unavailable>.
constexpr u8 kSharedBase = 13;     ///< Generic address of the block's shared memory.
constexpr u8 kParameterBase = 14;  ///< kParameters, unless the launch is no longer known.
constexpr u8 kPc = 16;
}  // namespace dwarf

/// gdb's register numbers, for the remote protocol and agent bytecode.
namespace remote {
constexpr u32 kFrameBase = 6;
constexpr u32 kFrameRecord = 7;
constexpr u32 kSharedBase = 13;
constexpr u32 kParameterBase = 14;
constexpr u32 kPc = 16;
constexpr u32 kFlags = 17;
/// Where gdb looks for the two 8-byte halves of a returned value, by their class.
constexpr std::array<u32, 2> kIntegerResult = {0, 3};
constexpr std::array<u32, 2> kFloatResult = {40, 41};
/// A larger result is in memory, at the address in kIntegerResult[0].
constexpr u64 kLargestRegisterResult = 16;
/// Registers sent in a `g` reply.
constexpr u32 kCount = 42;
constexpr u32 size_of(u32 number) {
  if (number <= kPc) return 8;
  if (number >= 40) return 16;
  return number >= 24 && number < 32 ? 10 : 4;
}
}  // namespace remote

// Invented address windows. They lie above every address that a process or a GPU can map.
constexpr u64 kInvented = 0x7c00'0000'0000'0000;
constexpr u64 kWindowSize = 1 << 24;

/// Where gdb's threads rest when they stand for no GPU thread.
constexpr u64 kIdlePc = kInvented + 0x1000;
/// The service thread stops here when the plugin has work to do.
constexpr u64 kServicePc = kIdlePc + 0x10;
/// The caller of a frame whose real caller is not known.
constexpr u64 kUnknownCallerPc = kIdlePc + 0x20;
constexpr Range kIdleCode = {kIdlePc - 0x1000, kIdlePc + 0x1000};

/// threadIdx, blockIdx, blockDim, gridDim, clusterIdx, clusterDim (16 bytes apart), then warpSize.
constexpr u64 kBuiltins = kInvented + 1 * kWindowSize;
constexpr u64 kParameters = kInvented + 2 * kWindowSize;
/// R4 upward, where a device function leaves its result.
constexpr u64 kResult = kInvented + 3 * kWindowSize;
constexpr u64 kResultSize = 48;
/// Used when the program's own generic windows are not known.
constexpr u64 kLocalWindow = kInvented + 4 * kWindowSize;
constexpr u64 kSharedWindow = kInvented + 5 * kWindowSize;
/// Where the host is told that the names in GPU code are.
constexpr u64 kNames = kInvented + 6 * kWindowSize;
/// Where the bytecode of a watchpoint's condition finds the element before and after a write.
constexpr u64 kOldValue = kInvented + 7 * kWindowSize;
constexpr u64 kNewValue = kInvented + 8 * kWindowSize;

// One record for each physical frame. Depth counts from the kernel, so that a frame keeps its
// address, and with it gdb's frame id, while calls come and go below it.
//
//   +0  caller's PC     +8  caller's frame base     +64 * (n + 1)  register slot n
//   slot:  +0 value, up to 48 bytes     +48 nonzero if the value could be read
//
// A slot is as large as a line of gdb's memory cache, so no read spans two.
constexpr u64 kSlotSize = 64;
constexpr u64 kSlotValueSize = 48;
constexpr u64 kRecordSize = 1 << 24;
constexpr u64 kMaxDepth = 1 << 14;
constexpr u64 kRecordsTop = kInvented + (u64{1} << 48);
constexpr u64 record_address(u64 depth) { return kRecordsTop - (depth + 1) * kRecordSize; }
constexpr u64 slot_offset(u64 slot) { return (slot + 1) * kSlotSize; }

/// Sets a stopped host thread's registers to call `function`, and returns where on its stack the
/// return address belongs.
inline u64 prepare_call(user_regs_struct& registers, u64 function) {
  constexpr u64 kRedZone = 128;
  registers.rsp = ((registers.rsp - kRedZone) & ~u64{15}) - 8;
  registers.rip = function;
  registers.orig_rax = ~u64{0};  // Not in a system call, so nothing is restarted.
  return registers.rsp;
}
inline u64 program_counter(const user_regs_struct& registers) { return registers.rip; }
constexpr u32 kVectorRegisters = NT_X86_XSTATE;

}  // namespace cudaext::host
