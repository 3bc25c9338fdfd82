#include "sass/instruction.h"

#include <array>

#include "sass/operations.h"

namespace cudaext::sass {
namespace {

enum Control : u16 {
  kCallAbsolute = 0x143,
  kBra = 0x147,
  kExit = 0x14d,
  kRet = 0x150,
  kBpt = 0x15c,
};
/// The operations from 0x140 to 0x15f that never jump: BSYNC, BREAK, BSSY, YIELD, WARPSYNC, LEPC,
/// three forms of BMOV, and NANOSLEEP.
constexpr std::array<u32, 10> kStraight = {0x141, 0x142, 0x145, 0x146, kWarpSync,
                                           0x14e, 0x155, 0x156, 0x157, kNanosleep};
constexpr u32 kRegisterForm = 1;
constexpr u32 kClusterWaitForm = 6;

}  // namespace

u64 Instruction::bits(unsigned first, unsigned count) const {
  u64 value = first >= 64 ? high_ >> (first - 64) : low_ >> first;
  if (first > 0 && first < 64) value |= high_ << (64 - first);
  return count == 64 ? value : value & ((u64{1} << count) - 1);
}

Flow Instruction::flow() const {
  if (encoding_ == nullptr) return Flow::kUnknown;
  switch (operation()) {
    case kBra:
      return Flow::kBranch;
    case kCallAbsolute:
      return form() == kRegisterForm ? Flow::kIndirectCall : Flow::kCall;
    case kCallRelative:
      return form() == kRegisterForm ? Flow::kUnknown : Flow::kCall;
    case kRet:
      return Flow::kReturn;
    case kExit:
      return Flow::kExit;
    case kBpt:
      return Flow::kTrap;
    case kBar:
      return bits(77, 2) == 1 ? Flow::kNext : Flow::kBarrier;  // BAR.ARV does not wait.
    case kClusterBarrier:
      return form() == kClusterWaitForm ? Flow::kBarrier : Flow::kNext;
    default:
      const bool control = operation() >= 0x140 && operation() < 0x160;
      return control && std::ranges::count(kStraight, operation()) == 0 ? Flow::kUnknown
                                                                        : Flow::kNext;
  }
}

bool Instruction::is_call() const {
  return encoding_ != nullptr && (operation() == kCallAbsolute || operation() == kCallRelative);
}

bool Instruction::follows_guard() const {
  // A second predicate is in bits 87-90; BRA's other forms test convergence or uniform state.
  const bool plain = operation() != kBra || (form() == 4 && bits(32, 2) == 0);
  return bits(87, 4) == kTrue && plain;
}

bool Instruction::falls_through() const {
  const Flow kind = flow();
  const bool leaves = kind == Flow::kBranch || kind == Flow::kExit || kind == Flow::kReturn;
  return !leaves || !unconditional();
}

u64 Instruction::target(u64 pc) const {
  const bool split = encoding_ != nullptr && encoding_->split_targets;
  const u64 words = split ? bits(34, 48) << 8 | destination() : bits(34, 48);
  const u64 distance = sign_extend(words, split ? 56 : 48) * 4;
  return operation() == kCallAbsolute ? distance : pc + kSize + distance;
}

}  // namespace cudaext::sass
