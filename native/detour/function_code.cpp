#include "detour/function_code.h"

#include "sass/operations.h"

namespace cudaext::detour {
namespace {

using sass::File;
using sass::Flow;

constexpr u32 kEndCollective = 0x11b, kBsync = 0x141, kFirstSlow = 0x100;
constexpr u64 kLongestCollective = 8 * kInstructionSize, kLongestFlight = 256 * kInstructionSize;

/// The registers that it writes; none, if that is not known.
std::vector<u32> written(const sass::Instruction& in) {
  std::vector<u32> found;
  if (may_write(in, File::kUniform, 0) && may_write(in, File::kGeneral, 0)) return found;
  for (u32 number = in.destination(); number < std::min(in.destination() + 4, sass::kZeroRegister);
       ++number) {
    if (may_write(in, File::kGeneral, number)) found.push_back(number);
  }
  return found;
}

}  // namespace

FunctionCode::FunctionCode(const Program& program, const CodePlace& place)
    : range_{place.module->address_of(place.function->code.low),
             place.module->address_of(place.function->code.high)},
      optimised_(place.module->level() != DebugLevel::kFull) {
  const Bytes bytes = program.code(place);
  for (Reader in(bytes, "a function"); in.left() >= kInstructionSize;)
    code_.emplace_back(in, place.module->architecture());
}

bool FunctionCode::can_displace(u64 address) const {
  for (u64 pc = address; pc < std::min(range_.high, address + kLongestCollective);
       pc += kInstructionSize) {
    if (at(pc).operation() == kEndCollective) return false;
  }
  const sass::Instruction& in = at(address);
  if (in.flow() == Flow::kBranch || in.flow() == Flow::kExit) return true;
  // Lanes that meet at two copies of it stay apart, which only optimised code minds.
  if (in.operation() == kBsync) return !optimised_;
  return in.operation() < 0x140 || (in.operation() >= 0x160 && in.flow() == Flow::kNext);
}

std::set<u32> FunctionCode::in_flight(u64 address) const {
  constexpr u64 kNoBoard = 7;
  std::set<u32> found, awaited;
  // One scoreboard also covers the instructions of its kind before it, which end in order.
  for (u64 pc = address; pc > range_.low && address - pc < kLongestFlight;) {
    const sass::Instruction& in = at(pc -= kInstructionSize);
    if (in.operation() < kFirstSlow) continue;
    if (in.bits(110, 3) != kNoBoard) awaited.insert(in.operation());
    if (awaited.contains(in.operation())) continue;
    for (u32 number = in.destination(); number < in.destination() + 4; ++number) {
      if (number < sass::kZeroRegister && may_write(in, File::kGeneral, number))
        found.insert(number);
    }
  }
  return found;
}

u32 FunctionCode::registers() const {
  u32 count = 0;
  for (const sass::Instruction& in : code_) {
    for (const u32 number : written(in)) count = std::max(count, number + 1);
  }
  return count;
}

bool FunctionCode::uses_warpgroups() const {
  return std::ranges::any_of(code_, sass::waits_for_warpgroup);
}

}  // namespace cudaext::detour
