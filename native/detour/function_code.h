#pragma once

#include <set>

#include "detour/assembler.h"
#include "view/program.h"

namespace cudaext::detour {

/// One function's instructions as the driver has loaded them.
class FunctionCode {
 public:
  FunctionCode(const Program& program, const CodePlace& place);

  Range range() const { return range_; }
  /// The NOPs that nothing runs, at the end of its section. Its callees can lie between.
  Range padding() const { return {padding_.low, std::max(padding_.low, trap().value_or(0))}; }
  /// The first of two more, which are kept for a breakpoint. A section's last gives no hit.
  std::optional<u64> trap() const {
    const u64 size = 2 * kInstructionSize;
    return padding_.high - padding_.low < size ? std::nullopt : std::optional(padding_.high - size);
  }
  const sass::Instruction& at(u64 address) const {
    return code_.at((address - range_.low) / kInstructionSize);
  }
  /// Whether the instruction does the same at another address, a branch once it is retargeted.
  bool can_displace(u64 address) const;
  /// The same, where it also stays in its place for those that come another way.
  bool can_copy(u64 address) const;
  /// Whether a branch or a return leads there.
  bool is_joined(u64 address) const;
  /// The registers that an earlier instruction may have yet to write, with no scoreboard to say so.
  std::set<u32> in_flight(u64 address) const;
  /// Whether the stack pointer there is still what the first instruction loads from the constants.
  bool has_first_stack(u64 address) const;
  /// One more than the highest register that it is sure to have.
  u32 registers() const;
  bool uses_warpgroups() const;

 private:
  /// Whether each lane can go from there to its exit without the others.
  bool can_end_apart(u64 address) const;

  Range range_, padding_;
  bool optimised_;
  std::vector<sass::Instruction> code_;
};

}  // namespace cudaext::detour
