#include "detour/function_code.h"

#include "sass/operations.h"

namespace cudaext::detour {
namespace {

using sass::File;
using sass::Flow;

constexpr u32 kNop = 0x118, kEndCollective = 0x11b, kBsync = 0x141, kFirstSlow = 0x100;
constexpr u32 kLoadConstant = 0x182;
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

/// Also true if that is not known.
bool needs_whole_warp(const sass::Instruction& in) {
  constexpr u32 kVote = 0x006, kShuffle = 0x189, kMatch = 0x1a1;
  return sass::among(in.operation(), {kVote, kShuffle, kMatch}) ||
         may_write(in, File::kUniform, in.destination()) ||
         may_write(in, File::kUniformPredicate, in.bits(81, 3));
}

/// They follow a branch to itself.
Range padding_of(const Program& program, const CodePlace& place) {
  const u32 section = section_of(place.link);
  const u64 end = place.module->address_of(link_address(section, 0)) +
                  place.module->cubin().code(section).size();
  for (u64 pc = end - kInstructionSize;; pc -= kInstructionSize) {
    const auto in = program.instruction(place.module->origin().device, pc);
    if (in && in->operation() == kNop) continue;
    const bool spins =
        in && in->flow() == Flow::kBranch && in->unconditional() && in->target(pc) == pc;
    return spins ? Range{pc + kInstructionSize, end} : Range{};
  }
}

}  // namespace

FunctionCode::FunctionCode(const Program& program, const CodePlace& place)
    : range_{place.module->address_of(place.function->code.low),
             place.module->address_of(place.function->code.high)},
      padding_(padding_of(program, place)),
      optimised_(place.module->level() != DebugLevel::kFull) {
  const Bytes bytes = program.code(place);
  for (Reader in(bytes, "a function"); in.left() >= kInstructionSize;)
    code_.emplace_back(in, place.module->architecture());
}

bool FunctionCode::can_end_apart(u64 address) const {
  for (u64 pc = address, farthest = address; pc < range_.high; pc += kInstructionSize) {
    const sass::Instruction& in = at(pc);
    if (in.flow() == Flow::kExit && in.unconditional() && pc >= farthest) return true;
    const bool ahead = in.flow() == Flow::kBranch && in.target(pc) >= address;
    if ((in.flow() != Flow::kNext && in.flow() != Flow::kExit && !ahead) || needs_whole_warp(in))
      return false;
    if (ahead) farthest = std::max(farthest, in.target(pc));
  }
  return true;
}

bool FunctionCode::can_displace(u64 address) const {
  for (u64 pc = address; pc < std::min(range_.high, address + kLongestCollective);
       pc += kInstructionSize) {
    if (at(pc).operation() == kEndCollective) return false;
    if (at(pc).flow() == Flow::kExit && at(pc).unconditional()) break;
  }
  const sass::Instruction& in = at(address);
  if (in.flow() == Flow::kBranch || in.flow() == Flow::kExit) return true;
  // While its detour comes or goes, lanes can meet at two copies of it. They then stay apart, which
  // only optimised code minds.
  if (in.operation() == kBsync) return !optimised_ || can_end_apart(address);
  return in.operation() < 0x140 || (in.operation() >= 0x160 && in.flow() == Flow::kNext);
}

bool FunctionCode::can_copy(u64 address) const {
  return range_.contains(address) && can_displace(address) &&
         (at(address).operation() != kBsync || !is_joined(address));
}

bool FunctionCode::is_joined(u64 address) const {
  for (u64 pc = range_.low; pc < range_.high; pc += kInstructionSize) {
    const sass::Instruction& in = at(pc);
    if (in.is_call() ? pc + kInstructionSize == address
                     : in.flow() == Flow::kBranch && in.target(pc) == address)
      return true;
  }
  return false;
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

bool FunctionCode::has_first_stack(u64 address) const {
  const auto sets_it = [](const sass::Instruction& in) {
    return may_write(in, File::kGeneral, sass::kStackPointer);
  };
  const std::span before = std::span(code_).first((address - range_.low) / kInstructionSize);
  return before.front().operation() == kLoadConstant && sets_it(before.front()) &&
         std::ranges::none_of(before.subspan(1), sets_it);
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
