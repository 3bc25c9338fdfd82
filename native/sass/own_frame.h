#pragma once

#include <map>
#include <set>
#include <vector>

#include "sass/instruction.h"

namespace cudaext::sass {

/// The offsets of the generic accesses in a function that can only be to the thread's own stack.
///
/// With -G, a variable whose address is taken is reached through a generic address, made by adding
/// constants to the stack pointer and the local window. Any other access is left out. `code` must
/// follow the ABI at calls, as it does with -G.
std::set<u64> own_frame_accesses(std::span<const Instruction> code, const arch::DriverBank& bank);

/// How a function rounds its stack pointer down, for a variable that is aligned to more than 8.
///
/// Its unwind rules do not tell of this. They are right for its own variables and return address,
/// but its caller's stack pointer is only in a register.
struct Realignment {
  u32 mask = 0;
  /// The registers that hold the caller's stack pointer, before the instruction at each offset.
  /// A callee that keeps to no ABI may have overwritten some.
  std::map<u64, std::vector<u32>> copies;
};
std::optional<Realignment> realignment(std::span<const Instruction> code,
                                       const arch::DriverBank& bank);

}  // namespace cudaext::sass
