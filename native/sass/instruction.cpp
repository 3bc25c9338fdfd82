#include "sass/instruction.h"

#include <array>

namespace cudaext::sass {
namespace {

enum Operation : u16 {
  kBar = 0x11d,
  kCallAbsolute = 0x143,
  kCallRelative = 0x144,
  kBra = 0x147,
  kExit = 0x14d,
  kRet = 0x150,
  kBpt = 0x15c,
  kClusterWait = 0x1c7,
};
/// The operations from 0x140 to 0x15f that never jump: BSYNC, BREAK, BSSY, YIELD, WARPSYNC, LEPC,
/// three forms of BMOV, and NANOSLEEP.
constexpr std::array<u32, 10> kStraight = {0x141, 0x142, 0x145, 0x146, 0x148,
                                           0x14e, 0x155, 0x156, 0x157, 0x15d};
constexpr u32 kRegisterForm = 1;

}  // namespace

bool is_known(u32 architecture) { return architecture >= 70 && architecture <= 121; }

u64 Instruction::bits(unsigned first, unsigned count) const {
  u64 value = first >= 64 ? high_ >> (first - 64) : low_ >> first;
  if (first > 0 && first < 64) value |= high_ << (64 - first);
  return count == 64 ? value : value & ((u64{1} << count) - 1);
}

Flow Instruction::flow() const {
  if (!is_known(architecture_)) return Flow::kUnknown;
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
    case kClusterWait:
      return Flow::kBarrier;
    default:
      const bool control = operation() >= 0x140 && operation() < 0x160;
      return control && std::ranges::count(kStraight, operation()) == 0 ? Flow::kUnknown
                                                                        : Flow::kNext;
  }
}

bool Instruction::follows_guard() const {
  // A second predicate is in bits 87-90; BRA's other forms test convergence or uniform state.
  const bool plain = operation() != kBra || (form() == 4 && bits(32, 2) == 0);
  return bits(87, 4) == kTrue && plain;
}

u64 Instruction::target(u64 pc) const {
  const bool split = architecture_ >= 90;  // From sm_90, the low bits are in the destination field.
  const u64 words = split ? bits(34, 48) << 8 | destination() : bits(34, 48);
  const u64 distance = sign_extend(words, split ? 56 : 48) * 4;
  return operation() == kCallAbsolute ? distance : pc + kSize + distance;
}

std::optional<u32> Instruction::barrier() const {
  if (operation() != kBar || form() != 5) return {};
  return bits(54, 4);
}

std::optional<Access> Instruction::memory_access() const {
  struct Shape {
    u32 operation;
    Access::Kind kind;
    Access::Space space;
    bool has_result;
  };
  static constexpr std::array<Shape, 16> kShapes = {{
      {0x180, Access::kLoad, Access::kGeneric, true},
      {0x181, Access::kLoad, Access::kGlobal, true},
      {0x183, Access::kLoad, Access::kLocal, true},
      {0x184, Access::kLoad, Access::kShared, true},
      {0x185, Access::kStore, Access::kGeneric, false},
      {0x186, Access::kStore, Access::kGlobal, false},
      {0x187, Access::kStore, Access::kLocal, false},
      {0x188, Access::kStore, Access::kShared, false},
      {0x18a, Access::kAtomic, Access::kGeneric, true},
      {0x18b, Access::kAtomic, Access::kGeneric, true},
      {0x18c, Access::kAtomic, Access::kShared, true},
      {0x18d, Access::kAtomic, Access::kShared, true},
      {0x18e, Access::kAtomic, Access::kGlobal, false},
      {0x1a6, Access::kAtomic, Access::kGlobal, false},
      {0x1a8, Access::kAtomic, Access::kGlobal, true},
      {0x1a9, Access::kAtomic, Access::kGlobal, true},
  }};
  const auto shape = std::ranges::find(kShapes, operation(), &Shape::operation);
  if (shape == kShapes.end() || !is_known(architecture_)) return {};
  const bool atomic = shape->kind == Access::kAtomic;
  const bool far = shape->space == Access::kGeneric || shape->space == Access::kGlobal;
  // Later atomics and sm_7x's generic accesses place their fields differently.
  if ((atomic && architecture_ > 90) || (shape->space == Access::kGeneric && architecture_ < 80)) {
    return {};
  }

  Access access{shape->kind, shape->space};
  static constexpr std::array<u32, 8> kSizes = {1, 1, 2, 2, 4, 8, 16, 16};
  static constexpr std::array<u32, 8> kIntegerAtomicSizes = {4, 4, 8, 4, 4, 8, 8, 4};
  if (operation() != 0x1a6) access.size = (atomic ? kIntegerAtomicSizes : kSizes)[bits(73, 3)];
  access.base = a();
  access.offset = sign_extend(bits(40, 24), 24);
  if (shape->has_result) access.destination = destination();
  if (shape->space == Access::kShared && architecture_ < 90 && bits(78, 2) != 0) {
    access.shift = bits(78, 2) + 1;
  }
  access.wide_base = far && bit(72);
  if (bit(91)) {  // There is a uniform register: an addend, or else a memory descriptor.
    const bool pair = far && bit(atomic && shape->has_result ? 70 : 90);
    access.wide_base = pair;
    if (!pair || architecture_ < 80)
      access.uniform = bits(shape->kind == Access::kLoad ? 32 : 64, 6);
  }
  return access;
}

}  // namespace cudaext::sass
