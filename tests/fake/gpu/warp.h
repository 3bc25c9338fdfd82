#pragma once

#include <bit>
#include <memory>
#include <optional>

#include "gpu/module.h"

namespace fake {

constexpr u32 kLanes = 32;
constexpr u32 kAllLanes = ~0U;
constexpr u64 kLocalBottom = 0xfff9c0, kStackTop = 0xfffdc0;
constexpr u32 kReservedShared = 0x400;

template <typename T>
using Lanes = std::array<T, kLanes>;

/// The positions of a mask's set bits, for range-for.
struct Bits {
  u64 mask;
  Bits begin() const { return *this; }
  static Bits end() { return {0}; }
  u32 operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Bits&) const = default;
};

struct Grid {
  u64 id = 0;
  u32 tid = 0;
  Launch launch;
  std::shared_ptr<Module> module;
  Function* kernel = nullptr;
  u32 registers = 0;
  Bank parameters;         ///< Constant bank 0.
  bool announced = false;  ///< It may not start before the debugger has had its say.
  u64 next_block = 0, live_warps = 0;

  Bank bank(u32 number) const {
    const auto found = module->banks.find(number);
    if (found != module->banks.end()) return found->second;
    return number == 0 ? parameters : Bank{};
  }
};

struct Warp;

struct Block {
  Grid* grid = nullptr;
  Dim3 index;
  std::string shared;
  std::vector<Warp*> warps;  ///< The live ones.

  std::array<u32, 16> passed{};  ///< The threads that have arrived at each barrier and gone on.

  /// Releases each barrier that has as many warps as it counts, or else every live one.
  void check_barrier();
};

struct Fault {
  CUDBGException_t code = CUDBG_EXCEPTION_NONE;
  std::optional<u64> pc;
  explicit operator bool() const { return code != CUDBG_EXCEPTION_NONE; }
};

enum class Space : u8 { kGeneric, kGlobal, kShared, kLocal };

struct Warp {
  std::shared_ptr<Block> block;
  u32 sm = 0, slot = 0, first_thread = 0;

  u32 valid = 0, active = 0;
  u32 converging = 0;  ///< Lanes that wait for others of the warp, after a BSYNC or WARPSYNC.
  u32 at_barrier = 0;  ///< Lanes that wait for the block, after a BAR.
  u32 barrier = 0, barrier_threads = 0;  ///< That BAR's operands.
  u32 in_syscall = 0, unwound = 0, yields = 0;
  u64 pc = 0;              ///< Of the active lanes.
  Lanes<u64> parked_pc{};  ///< Of the others.
  Lanes<std::vector<u64>> returns;
  Function* function = nullptr;  ///< The last one that held `pc`.

  bool broken = false;
  bool reported = false;  ///< A bulk reply has had it where it is, since the device last ran.
  bool jumped = false;    ///< It came to `pc` by a branch or a return, and has not halted since.
  bool unchecked = true;  ///< It was started or released at `pc`, and has yet to trap there.
  bool stalled = false;   ///< It has had its one wait for the instruction after a breakpoint.
  u32 wait = 0;           ///< The turns that are left of that.
  Fault fault;

  std::array<Lanes<u32>, kZeroRegister + 1> registers{};
  std::array<u32, kZeroUniform + 1> uniforms{};
  std::array<u32, kTruePredicate + 1> predicates{}, uniform_predicates{};  ///< Lane masks.
  std::array<Lanes<u32>, 16> barriers{};
  Lanes<std::array<char, kWindowSize - kLocalBottom>> local{};

  Grid& grid() const { return *block->grid; }
  bool blocked() const { return valid != 0 && at_barrier == valid; }
  bool can_run() const { return valid != 0 && !blocked() && !broken && !fault; }
  /// Real dumps show a lane that waits for others of its warp at the instruction, not past it.
  u64 lane_pc(u32 lane) const {
    if ((active >> lane & 1) != 0) return pc;
    return parked_pc[lane] - (converging >> lane & 1) * kInstructionSize;
  }
  Dim3 thread(u32 lane) const { return grid().launch.block.unflatten(first_thread + lane); }

  /// The instruction at `pc`, or null.
  const Instruction* instruction();
  /// Makes `lanes` inactive, to go on at `address` later.
  void park(u32 lanes, u64 address);
  /// If no lane is active, activates some that can run, looking from lane `first` on.
  void choose_lanes(u32 first = 0);
  /// Turns a generic address into one of the other spaces.
  static Space resolve(const Memory& memory, Space space, u64& address);
  /// The bytes that `lane` sees at `address`, or null.
  char* find(const Memory& memory, u32 lane, Space space, u64 address, u64 size);
};

}  // namespace fake
