#pragma once

#include <functional>
#include <set>

#include "sass/instruction.h"

namespace cudaext::sass {

/// The instruction at an address, or nothing if that is not code that we know.
using Decode = std::function<std::optional<Instruction>(u64)>;

/// The backward branches that a run may take.
struct Loops {
  Range own;  ///< In the function where it starts.
  bool of_callees = false;
};

/// Where code that starts at `start` must be halted so that it is sure to stop soon, and no later
/// than at an address for which `is_stop` holds.
///
/// The driver's call that runs a single warp blocks until the warp stops, and cannot be
/// interrupted. So the frontier also holds everything that could make it wait: backward branches,
/// recursive and indirect calls, barriers, exits, and returns from the starting function.
/// The backward branches of `loops` are left out, for those that are known to end.
/// Returns nothing if the instruction at `start` is itself one whose successors are not known.
std::optional<std::set<u64>> frontier(const Decode& decode, u64 start,
                                      const std::function<bool(u64)>& is_stop, Loops loops = {});

/// Where breakpoints catch every way of leaving `code`: the addresses outside it that it leads
/// to, and those of its calls, returns and exits.
std::set<u64> exits(const Decode& decode, Range code);

}  // namespace cudaext::sass
