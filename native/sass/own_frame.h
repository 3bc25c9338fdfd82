#pragma once

#include <set>

#include "sass/instruction.h"

namespace cudaext::sass {

/// The offsets of the generic accesses in a function that can only be to the thread's own stack.
///
/// With -G, a variable whose address is taken is reached through a generic address, made by adding
/// constants to the stack pointer and the local window. Any other access is left out. `code` must
/// follow the ABI at calls, as it does with -G.
std::set<u64> own_frame_accesses(std::span<const Instruction> code, const arch::DriverBank& bank);

}  // namespace cudaext::sass
