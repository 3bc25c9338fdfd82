#pragma once

#include <optional>

#include "arch/generations.h"

namespace cudaext::sass {

constexpr u64 kSize = 16;  ///< Of every instruction.
constexpr u32 kZeroRegister = 255;
constexpr u32 kStackPointer = 1;
constexpr u32 kReturnRegister = 20;  ///< The first of a pair.
constexpr u32 kTrue = 7;

/// What an instruction does to the flow of control.
enum class Flow : u8 {
  kNext,          ///< Goes on to the next instruction.
  kBranch,        ///< May go to target().
  kCall,          ///< May call target().
  kIndirectCall,  ///< May call the address in register pair a().
  kReturn,
  kExit,
  kBarrier,  ///< Waits for other warps.
  kTrap,
  kUnknown,
};

/// A load, store or atomic operation.
struct Access {
  enum Kind : u8 { kLoad, kStore, kAtomic } kind = kLoad;
  enum Space : u8 { kGeneric, kGlobal, kShared, kLocal } space = kGeneric;
  u32 size = 4;
  // The address is (base << shift) + uniform + offset.
  u32 base = kZeroRegister;
  bool wide_base = false;  ///< A register pair.
  u32 shift = 0;
  std::optional<u32> uniform;  ///< A pair, in a 64-bit space.
  i64 offset = 0;
  u32 destination = kZeroRegister;
  std::optional<u32> source;  ///< The first register of what a store of up to 16 bytes writes.

  /// Whether its space has 64-bit addresses.
  bool far() const { return space == kGeneric || space == kGlobal; }
};

/// One 128-bit instruction (sm_75 and later).
///
///   bits 0-8 operation, 9-11 operand form, 12-14 guard predicate, 15 guard negated,
///   16-23 destination, 24-31 a, 32-63 b or an immediate, 64-71 c, 72-104 modifiers
class Instruction {
 public:
  Instruction(Reader& code, u32 architecture)
      : low_(code.get<u64>()), high_(code.get<u64>()), encoding_(arch::encoding(architecture)) {}

  /// Null for an architecture that is not known. Then nothing is known of the instruction.
  const arch::Encoding* encoding() const { return encoding_; }
  /// `count` bits, at most 64, starting at bit `first`.
  u64 bits(unsigned first, unsigned count) const;
  bool bit(unsigned index) const { return bits(index, 1) != 0; }
  u32 operation() const { return bits(0, 9); }
  u32 form() const { return bits(9, 3); }
  u32 guard() const { return bits(12, 3); }
  bool guard_negated() const { return bit(15); }
  bool guarded() const { return guard() != kTrue || guard_negated(); }
  u32 destination() const { return bits(16, 8); }
  u32 a() const { return bits(24, 8); }

  Flow flow() const;
  /// Also true for a call whose target is not known.
  bool is_call() const;
  /// Whether its guard alone decides if a branch, call, return or exit is taken.
  bool follows_guard() const;
  /// Whether it is taken by every lane that reaches it.
  bool unconditional() const { return !guarded() && follows_guard(); }
  /// Whether a lane may go on to the next instruction, at once or after a call.
  bool falls_through() const;
  /// Where a kBranch or kCall at `pc` leads.
  u64 target(u64 pc) const;
  std::optional<Access> memory_access() const;

 private:
  u64 low_;
  u64 high_;
  const arch::Encoding* encoding_;
};

}  // namespace cudaext::sass
